"""The one rule for what changed, its report, and the commands that must agree by it."""

import dataclasses
import json
import shutil
from pathlib import Path

import pytest

from shark.report.comparison import changes_data, changes_text, headline
from shark.runs import changes
from shark.runs.nightly.bases import parse_night
from shark.runs.nightly.close import judge_night
from shark.runs.record import read_run
from shark.schema.changes import CaseChange, Changes, Figure, Latency, RatioEstimate, Toolchain
from shark.schema.failure import Distance, Failure
from shark.schema.night import Reference, TimedCase, Trial
from shark.schema.result import Accuracy
from shark.system.files import FormatError, encode
from tests import stored_runs
from tests.builds import build
from tests.programs import DOUBLE, UNCOMPILABLE
from tests.stored_runs import result

CASE = "m_torch_static_cpu"


def failed(stage="compile", cause="error", outcome="failed", error=None, said="no"):
    failure = Failure(stage, "error", said, {"0": Distance(error, None)} if error else {})
    return result("m", outcome, stage=stage, cause=cause, failure=failure)


PASSED, XPASSED = result("m"), result("m", "xpassed", reached="compare")
SKIPPED, COMPILED = result("m", "skipped"), result("m", "skipped", reached="compile")
KNOWN = failed(outcome="xfailed")


def records(suite, base, new):
    return [
        read_run(stored_runs.write(suite.root / str(day), results, day))
        for day, results in enumerate((base, new), 1)
    ]


@pytest.mark.parametrize(
    ("base", "new", "finding", "red"),
    [
        (PASSED, PASSED, "passes", False),
        (failed(), PASSED, "fixed", False),
        (KNOWN, PASSED, "fixed", False),
        (failed(), failed(said="reworded"), "fails on both sides", False),
        (failed(), failed(cause="crash"), "new failure", True),
        (failed(), failed("compare"), "new failure", True),
        (failed("compare", error=1), failed("compare", error=2), "fails on both sides", False),
        (failed("compare", error=1), failed("compare", error=100), "new failure", True),
        (SKIPPED, failed(), "new failure", True),
        (KNOWN, XPASSED, "mark no longer holds", True),
        (KNOWN, failed("run"), "mark no longer holds", True),
        (XPASSED, XPASSED, "fails on both sides", False),
        (XPASSED, KNOWN, "newly marked", False),
        (PASSED, SKIPPED, "vanished", True),
        (PASSED, COMPILED, "vanished", True),
        (failed("compare"), COMPILED, "vanished", True),
        (COMPILED, COMPILED, "compiles", False),
        (SKIPPED, PASSED, "newly checked", False),
        (PASSED, failed(cause="setup"), "not checked", True),
        (PASSED, failed(cause="machine"), "not checked", True),
        (failed("fetch"), failed("fetch"), "not checked", False),
        (failed(cause="setup"), PASSED, "not compared", False),
        (failed("import"), PASSED, "not compared", False),
        (failed(cause="machine"), failed(), "not compared", True),
    ],
)
def test_findings(suite, base, new, finding, red):
    before, after = records(suite, [base, result("other")], [new, result("other")])
    found = changes.between(before, after)
    assert (found.cases[0].finding, found.red) == (finding, red)
    night = judge_night(after, before, {}, [], 0.05)
    assert night.changes == found and bool(night.problems) == (red or new.red)


def off_by(amount):
    return f"""func.func @forward(%x: tensor<4xf32>) -> tensor<4xf32> {{
  %off = arith.constant dense<{amount}> : tensor<4xf32>
  %0 = arith.addf %x, %x : tensor<4xf32>
  %1 = arith.addf %0, %off : tensor<4xf32>
  return %1 : tensor<4xf32>
}}"""


CRASH = 'case "$1" in */m_torch/*) kill -SEGV $$;; esac'


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mark", "base", "new", "script", "finding"),
    [
        ("", UNCOMPILABLE, UNCOMPILABLE, CRASH, "new failure"),
        ("", off_by(1.0), off_by(100.0), "", "new failure"),
        ("compile", UNCOMPILABLE, DOUBLE, "", "mark no longer holds"),
        ("compile", UNCOMPILABLE, UNCOMPILABLE, "", "known failure"),
    ],
    ids=["error to crash", "a worse mismatch", "a known failure passes", "no change"],
)
def test_compare_gate_and_the_nightly_agree(suite, mark, base, new, script, finding):
    suite.entry("m", cells={"xfail_cpu": mark})
    suite.entry("other")
    sides = build(suite, "base", {"m": base}), build(suite, "new", {"m": new}, script=script)
    gate = suite.shark("gate", "--device=cpu", "-k", "static", "--json=gate.json", *sides)
    compare = suite.shark("compare", "shark_gate/base", "shark_gate/new", "--json=compare.json")
    shutil.copytree(suite.root / "shark_gate/base", suite.root / "runs/2026-01-01_abc")
    words = ["--upload_url=runs", "--ci_sha=def", "--reduce_budget=0", "--close", "shark_gate/new"]
    night = suite.shark("nightly", *words)
    red = int(finding != "known failure")
    assert (gate.status, compare.status, night.status) == (red, red, red), night.output
    gated, compared, verdict = (
        json.loads((suite.root / name).read_text())
        for name in ("gate.json", "compare.json", "shark_nightly/results/verdict.json")
    )
    for document in (gated, compared, verdict["changes"]):
        assert {case["id"]: case["finding"] for case in document["cases"]}[CASE] == finding


def test_a_comparison_of_nothing_is_red_but_a_first_night_is_not(suite):
    unparsed = failed(cause="setup")
    before, after = records(suite, [unparsed], [PASSED])
    ran = suite.shark("compare", "1", "2")
    assert ran.status == 1 and "nothing was checked" in ran.output and "fixed" not in ran.output
    assert judge_night(after, before, {}, [], 0.05).problems == (changes.NOTHING_COMPARED,)
    before, after = records(suite, [result("other")], [PASSED])
    night = judge_night(after, before, {}, [("other", "torch")], 0.05)
    assert (night.problems, night.changes) == ((), None)


def test_a_night_that_cannot_time_in_pairs_falls_back_on_stored_timings(suite):
    old = Reference("2026-01-01", "a", Toolchain("", "x", "y"), (), ())
    lost = Latency(CASE, "incomparable", None, None, note="its build is lost")
    for seconds, verdict in ((3, "slower"), (1, "incomparable")):
        before, after = records(suite, [result("m", seconds=1)], [result("m", seconds=seconds)])
        night = judge_night(after, before, {CASE: TimedCase(old, Trial(old, lost))}, [], 0.05)
        [latency] = night.changes.latencies
        assert (latency.verdict, bool(night.problems)) == (verdict, verdict == "slower")
        assert "its build is lost" in latency.note


def timed(verdict, high=1.02, ratio=1, base=1, new=1):
    estimate = RatioEstimate(ratio, (0.9, high))
    latency = Latency("m", verdict, base, new, estimate, pairs=((base, new),))
    return CaseChange("m", "passes", "passed", "passed", latency=latency)


def test_the_headline_counts_the_cases_that_it_speaks_of():
    assert headline(Changes(cases=(timed("not slower"),))) == "No regression in 1 case"
    cases = (timed("inconclusive", 1.08), timed("inconclusive", 1.31), *[timed("no change")] * 5)
    assert headline(Changes(cases=cases)) == (
        "Undecided in 2 of 7 cases; 2 timings are undecided, "
        "and a slowdown of up to 31.0% could be hiding"
    )


def test_the_two_times_agree_with_the_change_beside_them():
    case = timed("no change", ratio=1.005, base=1.78e-5, new=1.56e-5)
    assert "+0.5% (-10.0% to +2.0%), 0.0178 ms → 0.0179 ms" in changes_text(Changes(cases=(case,)))


def test_one_compile_is_no_measure_of_a_change():
    def of(base, new):
        figures = (Figure("m", "compile time", "s", base, new),)
        return Changes(cases=(dataclasses.replace(timed("no change"), figures=figures),))

    for found in (of(1.2, 4), of(50, 80)):
        assert "compile time" not in changes_text(found) and not changes_data(found)["figures"]
    assert "one compile each, and so not judged" in changes_text(of(10, 200))


@pytest.mark.parametrize(("error", "shown"), [(None, []), (0.5, [0.5])])
def test_an_error_that_is_not_finite_is_not_shown_as_zero(error, shown):
    def off(max_error):
        output = Accuracy(0, 0, "y", "f32", (1,), False, False, 1, max_error, None, None, None)
        return result("m", accuracy=(output,))

    assert [figure.new for figure in changes.case_change(off(0.1), off(error)).figures] == shown


def test_a_report_fits_a_comment():
    broken = CaseChange("m", "new failure", "passed", "failed", "@team " * 200, "shark ```")
    text = changes_text(Changes(cases=(broken,) * 5000), markdown=True)
    assert len(text) < 65_536 and "more, in the JSON file" in text
    assert " @team" not in text and "``````sh" in text


def test_a_verdict_that_release_acbca88_stored_opens_whole():
    data = (Path(__file__).parent / "acbca88/verdict.json").read_bytes()
    night = parse_night(data, "verdict.json")
    without_p = lambda each: {key: each[key] for key in each if key != "p"}  # noqa: E731
    stored, again = json.loads(data, object_hook=without_p), json.loads(encode(night))
    assert (again["problems"], again["cases"]) == (stored["problems"], stored["cases"])
    by_kind = json.loads(encode(changes_data(night.changes)))
    for kind in stored["changes"].keys() - {"format"}:
        assert sorted(by_kind[kind], key=str) == sorted(stored["changes"][kind], key=str) != []
    assert parse_night(encode(night), "verdict.json") == night
    with pytest.raises(FormatError, match="format 3"):
        parse_night(encode(dataclasses.replace(night, format=3)), "verdict.json")
