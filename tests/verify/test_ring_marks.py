"""Marks for failures that only edge or extreme inputs show."""

import dataclasses
import json

import pytest

from shark.catalog.read import read_rows
from shark.errors import StageError, UsageError
from shark.runs import changes
from shark.runs.update_xfails import update_list
from shark.schema.case import Build, Case
from shark.schema.cells import marks
from shark.schema.entry import RINGS
from shark.schema.result import Accuracy, Checked
from shark.verify.failures import failure_of
from shark.verify.marks import judge
from tests import stored_runs
from tests.suite import needs_framework

CLAMPED = """func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
  %limit = arith.constant dense<LIMIT> : tensor<64xf32>
  %0 = arith.minimumf %x, %limit : tensor<64xf32>
  %1 = arith.negf %0 : tensor<64xf32>
  return %1 : tensor<64xf32>
}"""
SETS = {"noise": "typical", "zeros": "edge", "n=1": "edge", "NaN": "extreme", "inf": "extreme"}


def accuracy(label, output, wrong, snr):
    figures = dict.fromkeys(["max_error", "atol_needed", "cosine"], 1.0)
    return Accuracy(
        *(list(SETS).index(label), output, "y", "f32", (4,), not wrong, False, int(wrong)),
        **{**figures, "snr_db": snr, "label": label, "ring": SETS[label]},
    )


def result(*wrong, extreme=False, snr=()):
    """Of two outputs on each set. `wrong` has labels, each perhaps with an output's number."""
    rings = RINGS if extreme else RINGS[:2]
    wrong = [each if isinstance(each, tuple) else (each, 0) for each in wrong]
    found = [
        accuracy(
            label, n, (label, n) in wrong, dict(snr).get(label, 50 if (label, n) in wrong else 120)
        )
        for label, ring in SETS.items()
        for n in (0, 1)
        if ring in rings
    ]
    checked = Checked(dict.fromkeys(rings, 2), {}, None)
    if not wrong:
        return stored_runs.result("m", checked=checked)
    failure = failure_of(StageError("wrong"), "compare", found)
    facts = {"stage": "compare", "cause": "error", "reached": "run", "message": "wrong"}
    return stored_runs.result(
        "m", "failed", failure=failure, ring=failure.ring, checked=checked, **facts
    )


@pytest.fixture
def listed(suite):
    class Listed:
        def case(self):
            return Case(read_rows(suite.list)[0], "static", Build())

        def outcome(self, found):
            return judge(self.case(), found).outcome

        def update(self, found):
            update_list(suite.list, [(self.case(), judge(self.case(), found))])
            assert not judge(self.case(), found).red
            return " ".join(mark.word for mark in self.case().marks if mark.shape != "dynamic")

    suite.row("m")
    return Listed()


def test_an_edge_mark_stands_for_its_own_sets_and_outputs_and_no_others(listed):
    assert listed.update(result("zeros")) == "edge:compare"
    for wrong in (["zeros", "noise"], ["noise"], ["zeros", "n=1"], ["zeros", ("zeros", 1)]):
        assert listed.outcome(result(*wrong)) == "failed"
    assert "new:   edge: n=1, output 0" in judge(listed.case(), result("zeros", "n=1")).message
    assert listed.outcome(result()) == "xpassed"
    assert listed.update(result("zeros", "n=1")) == "edge:compare"
    assert listed.outcome(result("n=1")) == "xfailed"
    assert listed.update(result("zeros", "noise")) == "compare"
    assert listed.outcome(result("noise", "n=1")) == "xfailed"
    assert listed.outcome(result("zeros")) == "failed"  # so that the mark is narrowed again
    assert listed.update(result("zeros")) == "edge:compare"


def test_a_set_that_all_but_failed_may_fail_on_another_cpu(listed):
    listed.update(result("zeros", snr={"n=1": 55}))
    assert listed.outcome(result("zeros", "n=1")) == "xfailed"


def test_an_extreme_mark_holds_only_under_extreme_and_outlasts_other_updates(listed):
    assert listed.update(result("NaN", extreme=True)) == "extreme:compare"
    assert [listed.outcome(result(extreme=x)) for x in (False, True)] == ["passed", "xpassed"]
    assert listed.outcome(result("zeros", "NaN", extreme=True)) == "failed"
    assert listed.update(result("zeros")) == "extreme:compare edge:compare"
    assert listed.update(result()) == "extreme:compare"
    assert listed.outcome(result("NaN", "inf", extreme=True)) == "failed"
    assert listed.update(result(extreme=True)) == ""


def test_an_edge_mark_does_not_switch_off_the_extreme_sets(listed):
    listed.update(result("zeros"))
    assert listed.outcome(result("zeros", extreme=True)) == "xfailed"
    assert listed.outcome(result("zeros", "NaN", extreme=True)) == "failed"
    listed.update(result("zeros", "NaN", extreme=True))
    listed.update(result("zeros", "n=1"))
    assert listed.outcome(result("zeros", "NaN", extreme=True)) == "xfailed"


def test_an_entry_with_typical_inputs_only_says_nothing_of_an_edge_mark(listed):
    listed.update(result("zeros"))
    old = dataclasses.replace(result(), checked=Checked({"typical": 2}, {}, None))
    assert listed.outcome(old) == "passed" and listed.update(old) == "edge:compare"


def test_a_record_of_format_1_is_of_typical_inputs(suite, listed):
    suite.row("m", xfail_cpu="compare")
    outputs = {"0 y": {"max_error": 1.0, "snr_db": 50}}
    failure = {
        "stage": "compare",
        "kind": "error",
        "diagnostic": "wrong values",
        "outputs": outputs,
    }
    cases = {"m_torch_static_cpu": [{"mark": "compare", "software": False, "failure": failure}]}
    (suite.root / "all_models.marks.json").write_text(json.dumps({"format": 1, "cases": cases}))
    assert listed.outcome(result("noise", ("zeros", 1))) == "xfailed"
    assert listed.outcome(result("noise", ("noise", 1))) == "failed"


@pytest.mark.parametrize("cell", ["edge:compile", "edge:extreme:run", "edge:skip", "typical:run"])
def test_only_stages_that_have_inputs_have_rings(cell):
    with pytest.raises(UsageError, match="edge: or extreme: before"):
        marks(cell)
    assert [str(mark) for mark in marks("edge:dynamic:run")] == ["dynamic:edge:run"]


@pytest.mark.parametrize(
    ("base", "new", "finding"),
    [
        (["zeros"], ["zeros"], "fails on both sides"),
        (["zeros"], ["zeros", "noise"], "new failure"),
        (["zeros"], ["zeros", "n=1"], "new failure"),
        (["zeros", "noise"], ["zeros"], "fails on both sides"),
    ],
)
def test_a_failure_that_spreads_is_a_new_one(base, new, finding):
    assert changes.finding(result(*base), result(*new)) == finding


@pytest.mark.slow
@needs_framework("onnx")
def test_a_run_marks_a_fault_that_only_large_values_show(suite):
    from tests.graphs import parsed

    parsed(suite.root / "m.onnx", "(float[64] x) => (float[64] y) { y = Neg(x) }")
    suite.row("m", framework="onnx", source="m.onnx")

    def wrong_above(limit):
        (mlir := suite.root / "clamped.mlir").write_text(CLAMPED.replace("LIMIT", limit))
        auto = "--iree-input-type=auto"
        swap = f"""case "$1" in */static.mlir) shift; set -- '{mlir}' "$@" {auto};; esac"""
        suite.wrap("iree-compile", f'# {limit}\n{swap}\nexec "$REAL" "$@"')
        return suite.case("m", "--tank_url=")

    assert (first := wrong_above("30.0")).ring == "edge", first.message
    ran = suite.test("--tank_url=", "--update_xfails")
    assert "FAIL edge:compare" in ran.output and "xfail_cpu is now edge:compare" in ran.output
    assert wrong_above("30.0").outcome == "xfailed"
    worse = wrong_above("0.5")
    assert worse.outcome == "failed" and "now typical inputs fail" in worse.message
    assert wrong_above("1.0e+30").outcome == "xpassed"
