"""A mark stands for one failure, which --update_xfails records beside the list."""

import contextlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from shark.catalog.read import read_rows
from shark.runs.update_xfails import update_list
from shark.schema.case import Build, cases_of
from tests.programs import UNCOMPILABLE, X, binary, identity, make_entry

OFF = np.float32([0, 0, 0.1, 0])


@pytest.fixture
def marks(suite):
    return lambda: json.loads((suite.root / "all_models.marks.json").read_text())["cases"]


def update(suite):
    return suite.test("-k", "static", "--update_xfails", "--update_tank")


@pytest.mark.slow
def test_another_error_or_a_crash_is_not_the_known_failure(suite, marks):
    suite.entry("m", UNCOMPILABLE)
    assert update(suite).status == 1
    [known] = marks()["m_torch_static_cpu"]
    assert (known["mark"], known["failure"]["kind"]) == ("compile", "error")
    same = suite.case("m")
    assert same.outcome == "xfailed" and same.xfail_reason.startswith("cpu static: ")

    for fault in ("echo 'error: something new' >&2; exit 1", "kill -SEGV $$"):
        suite.wrap("iree-compile", f'case $* in *=start*) exec "$REAL" "$@";; esac; {fault}')
        other = suite.case("m")
        assert other.outcome == "failed" and other.xfail_reason == same.xfail_reason
        assert f"known: error at compile: {known['failure']['diagnostic']}" in other.message
    assert "now:   signal at compile: SIGSEGV" in other.message

    assert update(suite).status == 1
    crash = suite.case("m")
    assert crash.outcome == "xfailed" and "SIGSEGV" in crash.xfail_reason
    assert len(marks()["m_torch_static_cpu"]) == 1


def test_a_mismatch_may_drift_but_not_get_far_worse(suite):
    def outcome(first, second=X + 1):
        (suite.root / "kept.csv").write_bytes(suite.list.read_bytes())
        suite.entry("m", identity("4xf32", "4xf32"), [first, second], [X, X + 1])
        (suite.root / "kept.csv").replace(suite.list)
        return suite.case("m", "--update_tank")

    suite.entry("m", identity("4xf32", "4xf32"), [X + OFF, X + 1], [X, X + 1])
    update(suite)
    assert [outcome(X + n * OFF).outcome for n in (1, 0.2, 2, 20)] == [*["xfailed"] * 3, "failed"]
    assert "is off by up to 0.1" in outcome(X + 20 * OFF).message
    assert "has a NaN" in outcome(X * np.nan).message
    assert outcome(X + OFF, X + 1 + OFF).outcome == "failed"
    assert outcome(X).outcome == "xpassed"


def test_the_cells_decide_and_a_headerless_list_has_records_too(suite, marks):
    def headerless(cell):
        suite.list.write_text(f"m,linalg,torch,1e-3,1e-4,default,None,{cell},False,False,mine\n")

    suite.entry("m", binary("arith.mulf"))
    headerless("True")
    before = suite.list.read_text()
    assert update(suite).status == 0 and suite.list.read_text() == before
    assert marks()["m_torch_static_cpu"][0]["mark"] == "True"
    suite.wrap("iree-run-module", "exit 1")
    assert suite.case("m").outcome == "failed"
    headerless("run")  # a mark with no record means what it says
    assert suite.case("m").outcome == "xfailed"
    headerless("False")
    assert "known:" not in suite.case("m").message


@pytest.mark.slow
def test_a_fixed_case_loses_its_record_and_others_keep_theirs(suite, marks):
    for name in "ab":
        suite.entry(name, goldens=[3 * X])
    update(suite)
    listed = suite.list.read_bytes()
    suite.entry("a")
    suite.list.write_bytes(listed)
    suite.test("-k", "a_torch", "--update_xfails", "--update_tank")
    assert list(marks()) == ["b_torch_static_cpu"]


def test_a_damaged_file_of_marks_is_refused(suite):
    suite.entry("m")
    (suite.root / "all_models.marks.json").write_text('{"format": 1, "cas')
    ran = suite.shark("list")
    assert ran.status == 2 and "all_models.marks.json is damaged" in ran.output


def crashes_instead(suite, name):
    """The outcome of a row that is marked for an error at compile, once the compiler crashes."""
    suite.wrap("iree-compile", "kill -SEGV $$")
    return suite.case(name).outcome


def test_a_renamed_row_is_still_held_to_its_failure(suite, marks):
    suite.entry("old", UNCOMPILABLE)
    update(suite)
    made = make_entry(suite.root, "new", UNCOMPILABLE)
    shutil.copytree(made.path, suite.tank / "new_torch")
    suite.list.write_text(suite.list.read_text().replace("old,", "new,", 1))
    kept = suite.case("new")
    assert kept.outcome == "xfailed" and not kept.warnings
    update(suite)
    assert list(marks()) == ["new_torch_static_cpu"]
    suite.list.write_text(suite.list.read_text().replace("new,", "old,", 1))
    assert crashes_instead(suite, "old") == "failed"


def test_a_deleted_rows_records_do_not_go_to_a_row_that_has_its_own(suite, marks):
    suite.entry("kept", UNCOMPILABLE)
    suite.entry("gone", UNCOMPILABLE, dynamic=UNCOMPILABLE)
    suite.test("--update_xfails")
    assert "gone_torch_dynamic_cpu" in marks()
    lines = suite.list.read_text().splitlines(keepends=True)
    suite.list.write_text("".join(x for x in lines if not x.startswith("gone")))
    update(suite)
    assert list(marks()) == ["kept_torch_static_cpu"]


@pytest.mark.parametrize("writes", [0, 1, 2])
def test_an_update_that_is_killed_leaves_no_mark_without_its_record(suite, monkeypatch, writes):
    suite.entry("m", UNCOMPILABLE)
    [case] = [x for x in cases_of(read_rows(suite.list), [Build()]) if x.shape == "static"]
    result, replace, done = suite.case("m"), Path.replace, []

    def replace_or_die(source, target):
        if len(done) == writes:
            raise KeyboardInterrupt
        done.append(replace(source, target))

    with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
        patch.setattr(Path, "replace", replace_or_die)
        update_list(suite.list, [(case, result)])
    assert suite.case("m").outcome == ("xfailed" if writes == 2 else "failed")
    assert crashes_instead(suite, "m") == "failed"


def test_a_mark_that_was_never_recorded_says_so(suite):
    suite.entry("m", UNCOMPILABLE, cells={"xfail_cpu": "compile"})
    assert "--update_xfails ties each to its failure" in suite.case("m").warnings[0]
