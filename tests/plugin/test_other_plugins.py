"""pytest's own options and other plugins cannot make a failing case green, or lose its record."""

import subprocess
import sys

import pytest

from tests.programs import X

pytestmark = pytest.mark.slow


def fails_on_call(suite, number):
    count = f"echo >>calls; [ $(wc -l <calls) -eq {number} ] && kill -SEGV $$"
    suite.wrap("iree-run-module", f'{count}; exec "$REAL" "$@"')


def test_runxfail_counts_a_known_failure_as_any_other(suite):
    suite.entry("known", goldens=[3 * X], cells={"xfail_cpu": "compare"})
    suite.entry("mended", cells={"xfail_cpu": "compare"})
    assert suite.test("-k", "known").status == 0
    ran = suite.test("--runxfail")
    assert ran.status == 1 and "1 failed, 1 passed" in ran.output and not ran.run["green"]
    assert [ran.result(name)["outcome"] for name in ("known", "mended")] == ["failed", "passed"]
    assert suite.test("--runxfail", "--update_xfails").status == 4


@pytest.mark.parametrize(("call", "status"), [(1, 1), (9, 0)])
def test_a_rerun_does_not_hide_a_fault_that_comes_and_goes(suite, call, status):
    pytest.importorskip("pytest_rerunfailures")
    suite.entry("m")
    fails_on_call(suite, call)
    ran = suite.test("-ppytest_rerunfailures", "--reruns=2")
    assert (ran.status, ran.run["green"], "1 passed" in ran.output) == (status, *[not status] * 2)


@pytest.mark.parametrize(("call", "outcome", "more"), [(2, "failed", "-n1"), (9, "passed", "-q")])
def test_a_repeated_case_has_one_line_with_its_worst_result(suite, call, outcome, more):
    pytest.importorskip("pytest_repeat")
    suite.entry("a-b")
    fails_on_call(suite, call)
    ran = suite.test("-ppytest_repeat", "--count=3", "-k", "static", more)
    assert [(x["model"], x["outcome"]) for x in ran.results] == [("a-b", outcome)]
    assert (ran.status == 0) == ran.run["green"] == (outcome == "passed") and ran.run["finished"]


def test_a_dynamic_case_that_cannot_exist_is_not_counted_as_skipped(suite):
    suite.entry("m")
    ran = suite.test()
    assert " 1 passed in " in ran.output and "skipped" not in ran.output
    assert "no dynamic case" in ran.output and len(ran.results) == 2


def test_another_tests_output_stays_with_pytest(suite):
    (suite.root / "test_mine.py").write_text(
        "from shark.system.log import log\n"
        "def test_mine(): log.info('some progress'); log.warning('a warning')\n"
    )
    command = [sys.executable, "-m", "pytest", "-p", "shark.plugin", "test_mine.py"]
    for words, shown in ([], False), (["-s"], True):
        ran = subprocess.run([*command, *words], cwd=suite.root, capture_output=True, text=True)
        assert ran.returncode == 0 and "some progress" not in ran.stderr
        assert ("warning: a warning" in ran.stderr) == shown
