"""The corpus of real bugs, and the rule by which one counts as caught."""

import ast

from packaging.version import Version

from benchmarks.real_bugs import corpus
from benchmarks.real_bugs.bug import names_to_set_aside
from benchmarks.real_bugs.measure import why_missed


def test_the_corpus_is_well_formed():
    entries = [entry for part in corpus.PARTS for entry in corpus.load(part)]
    bugs = [entry.bug for entry in entries]
    assert len({bug.name for bug in bugs}) == len({bug.fault for bug in bugs}) == len(bugs) >= 40
    assert {x.bug.name for x in entries if x.part == "aside"} == names_to_set_aside(bugs)
    for bug in bugs:
        assert bug.witness and bug.kind in ("ordinary", "extreme")
        assert not bug.fixed or Version(bug.broken) < Version(bug.fixed)
    for source in {entry.source for entry in entries}:
        functions = [
            x for x in ast.parse(source.read_text()).body if isinstance(x, ast.FunctionDef)
        ]
        models = {x.name for x in functions if not x.name.startswith("_")}
        assert models == {entry.bug.name for entry in entries if entry.source == source}


def case(shape, stage=None, cause="error"):
    outcome = "failed" if stage else "passed"
    return {"id": shape, "shape": shape, "outcome": outcome, "stage": stage, "cause": cause}


def test_a_bug_is_caught_only_by_a_case_that_blames_iree_and_passes_with_the_fix():
    red = [case("static"), case("dynamic", "compare")]
    assert why_missed(red, None) is None
    assert why_missed(red, [case("static"), case("dynamic")]) is None
    assert "with the fix" in why_missed(red, red)
    assert why_missed([case("static")], None) == "static passed"
    assert "at compile" in why_missed([case("static", "compile")], None)
    assert "harness" in why_missed([case("static", "run", "harness")], None)
    assert why_missed([], None) == "refused"
