"""dtype, and atol=auto."""

import numpy as np
import pytest
import torch

import shark
from tests import graphs
from tests.pipeline.test_reproducers import replay
from tests.programs import BF16

QUANTISED = """(float[batch,16] x0) => (float[batch,16] x1) {
    q = QuantizeLinear(x0, scale, zero)  d = DequantizeLinear(q, scale, zero)
    m0 = MatMul(d, w0)  x1 = Tanh(m0) }"""


class Normed(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Linear(32, 32), torch.nn.Linear(32, 32)

    def forward(self, x):
        wide = self.first(x).float()
        return self.second((wide * wide.square().mean(-1, keepdim=True).rsqrt()).to(x.dtype))


@pytest.mark.parametrize(("dtype", "decibels"), [("f32", 135), ("f16", 68), ("bf16", 50)])
def test_a_variant_is_judged_beside_the_frameworks_own_rounding(suite, dtype, decibels):
    torch.manual_seed(0)
    example = torch.randn(4, 32)
    cells = {"atol": "auto"} if dtype == "f32" else {}  # the narrow types need no telling
    [result] = shark.check(Normed(), example, dtype=dtype, **cells, cache=suite.cache)
    assert (result.data_type, result.rule) == (dtype, "atol=auto")
    assert result.accuracy[0].framework_snr_db == pytest.approx(decibels, abs=7)


@pytest.mark.long
def test_lost_accuracy_is_red_with_both_distances_in_the_message_reproducer_and_layers(suite):
    graphs.dense(suite.root / "m.onnx", layers=2)
    suite.row("right", framework="onnx", source="m.onnx", atol="auto")
    suite.row("m", framework="onnx", source="m.onnx", atol="auto", flags=" ".join(BF16))
    right, wrong = (suite.case(name, "--save_repro") for name in ("right", "m"))
    assert (right.outcome, wrong.stage) == ("passed", "compare"), right.message
    assert "\nIREE: SNR 5" in wrong.message and "\nthe framework: SNR 1" in wrong.message
    assert [replay(suite.root / x.reproducer).returncode for x in (right, wrong)] == [0, 1]
    assert "no layer is at fault" in suite.shark("layers", "right").output
    found = suite.shark("layers", "m").output
    assert "at fault: product0" in found and "the framework" in found


def test_a_gate_that_the_row_wrote_holds_and_a_wide_miss_is_not_called_rounding(suite):
    graph = "(float[8,16] x) => (float[8,16] y) { m = MatMul(x, w0)  y = Softmax(m) }"
    graphs.parsed(suite.root / "m.onnx", graph, w0=graphs.dense(suite.root / "dense.onnx"))
    suite.row("near", framework="onnx", source="m.onnx", min_snr=170)
    suite.row("wide", framework="onnx", source="m.onnx", rtol=1e-3, flags=" ".join(BF16))
    near, wide = (suite.case(name) for name in ("near", "wide"))
    assert [(x.stage, x.ring) for x in (near, wide)] == [("compare", "typical")] * 2
    assert "below min_snr=170" in near.message and "rounding" not in wide.message


def test_an_entry_is_made_again_when_its_row_turns_to_auto(suite):
    graphs.dense(suite.root / "m.onnx")
    suite.row("m", framework="onnx", source="m.onnx")
    assert suite.shark("build").status == 0
    suite.row("m", framework="onnx", source="m.onnx", atol="auto")
    assert "without the wider reference" in suite.shark("status").output


def test_a_quantised_model_is_judged_against_its_original_unless_it_is_too_coarse(suite):
    def check(name, scale):
        constants = {"scale": np.float32(scale), "zero": np.int8(0), "w0": weights}
        graphs.parsed(suite.root / name.partition("?")[0], QUANTISED, **constants)
        return suite.shark("check", name, "--atol=auto", "--inputs=batch=4").results[0]

    weights = graphs.dense(suite.root / "m.onnx")
    fine = check("m_int8.onnx", 0.05)
    assert fine["outcome"] == "passed" and 25 < fine["accuracy"][0]["framework_snr_db"] < 45
    alone = check("other.onnx", 0.05)["accuracy"][0]  # its weights are not quantised
    assert alone["framework_snr_db"] == pytest.approx(fine["accuracy"][0]["framework_snr_db"], 1e-3)
    assert "absent.onnx does not exist" in check("other.onnx?original=absent.onnx", 1)["message"]
    coarse = check("other.onnx?original=m.onnx", 2)
    assert coarse["cause"] == "setup" and "rounding is too coarse" in coarse["message"]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--dtype=f16"], "can change type, not onnx"),
        (["--dtype=int8"], "allowed: f32, f16, bf16"),
        (["--atol=inf"], "give min_cosine with it"),
        (["--min_cosine=99"], "up to 1"),
    ],
)
def test_cells_that_cannot_work_are_refused(suite, words, complaint):
    graphs.dense(suite.root / "m.onnx")
    ran = suite.shark("check", "m.onnx", *words)
    assert ran.status == 2 and complaint in ran.output
