"""A run is green only if its own lines show it."""

import json

import pytest

from tests import stored_runs
from tests.stored_runs import result
from tests.suite import wait_for


def verdicts(suite, folder):
    """Whether merge, report and compare take the run for green."""
    suite.shark("report", folder, "-o", "site")
    shown = json.loads((suite.root / "site/verification.json").read_text())["green"]
    suite.shark("upload", folder, "--upload_url=up")
    later = stored_runs.write(suite.root / "later", [result("a")], day=2)
    as_base = "has no green run" not in suite.shark("compare", "up", later).output
    return [suite.shark("merge", folder, "-o", "merged").status == 0, bool(shown), as_base]


def test_a_sound_run_is_green(suite):
    folder = stored_runs.write(suite.root / "run", [result("a"), result("b")])
    assert verdicts(suite, folder) == [True] * 3


@pytest.mark.parametrize("outcome", ["failed", "xpassed", "skipped"])
def test_green_in_run_json_is_not_believed(suite, outcome):
    folder = stored_runs.write(suite.root / "run", [result("a", outcome)], green=True)
    assert verdicts(suite, folder) == [False] * 3


@pytest.mark.parametrize("damage", [lambda x: x[: len(x) // 2], lambda x: x + x, lambda x: b""])
def test_lines_that_are_lost_or_repeated(suite, damage):
    folder = stored_runs.write(suite.root / "run", [result("a"), result("b"), result("c")])
    path = folder / "results.jsonl"
    path.write_bytes(damage(path.read_bytes()))
    assert verdicts(suite, folder) == [False] * 3


@pytest.mark.slow
def test_a_second_run_into_one_folder_is_refused(suite):
    suite.entry("m")
    suite.wrap("iree-run-module", 'touch held; until [ -e go ]; do sleep 0.05; done; "$REAL" "$@"')
    first = suite.start_test()
    try:
        wait_for((suite.root / "held").exists)
        second, check = suite.test(), suite.shark("check", "m", "--results_dir=shark_results")
        merge = suite.shark("merge", "shark_results")
    finally:
        (suite.root / "go").touch()
    assert (second.status, check.status, merge.status) == (4, 2, 2)
    assert all("another run is writing" in each.output for each in (second, check, merge))
    ran = suite.finish(first)
    assert ran.status == 0 and len(ran.results) == 2


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_a_run_that_deselects_every_case_leaves_the_record(suite, workers):
    suite.entry("m")
    stored_runs.write(suite.root / "shark_results", [result("m")])
    ran = suite.test("-k", "typo", workers)
    assert ran.status == 5 and "nothing was checked" in ran.output and len(ran.results) == 1
