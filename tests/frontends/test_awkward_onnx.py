"""Ordinary ONNX models on which a harness can give the wrong verdict."""

import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests import graphs, hub
from tests.programs import BF16
from tests.suite import typical

F32, I64 = np.float32, np.int64
# Each with the number of shapes that it passes at.
PASSING = {
    "the optimiser would change the answer": (
        1,
        """(float[4,16] x) => (float[4,16] y) {
            a = QuantizeLinear(x, coarse, zero)  b = DequantizeLinear(a, coarse, zero)
            c = QuantizeLinear(b, fine, zero)  y = DequantizeLinear(c, fine, zero) }""",
        {"coarse": F32(0.047), "fine": F32(0.031), "zero": np.int8(0)},
    ),
    "a dimension is the sum of two others": (
        2,
        """(float[batch,new] x, float[batch,old] past, int64[batch,"old + new"] mask)
            => (float[batch,"old + new"] y) {
            all = Concat<axis=1>(past, x)  kept = Cast<to=1>(mask)  y = Mul(all, kept) }""",
        {},
    ),
    "an input indexes another": (
        1,
        "(float[4,8] cache, int32[4] beams) => (float[4,8] y) { y = Gather(cache, beams) }",
        {},
    ),
    "the weights fix a free dimension": (
        2,
        "(float[n,c,h,w] x) => (float[n,4,?,?] y) { y = Conv<kernel_shape=[3,3]>(x, filter) }",
        {"filter": (4, 3, 3, 3)},
    ),
    "an output's declared size is wrong": (
        2,
        "(float[batch,8] x) => (float[1,3] y) <float[1,3] m> { m = MatMul(x, w)  y = Tanh(m) }",
        {"w": (8, 3)},
    ),
    "an input has to be positive": (
        1,
        "(float[2,8] x, float[2,8] z) => (float[2,8] y) { l = Log(x)  y = Div(l, z) }",
        {},
    ),
    "the importer knows sizes that the graph does not": (
        2,
        "(float[n,3,4,4] x) => (float[n,3,4,4] y) { y = MeanVarianceNormalization(x) }",
        {},
    ),
    "an input is a shape": (
        1,
        "(float[2,6] x, int64[2] to) => (float[3,4] y) { t = Tanh(x)  y = Reshape(t, to) }",
        {},
    ),
}
FUSED = """(float[1,4,8] x, float[1,4,8] r) => (float[1,4,3] y) {
    n = com.microsoft.SkipLayerNormalization(x, r, g, b)  y = MatMul(n, w) }"""
PRODUCT = "(float[2,64] x) => (float[2,64] y) { y = MatMul(x, w) }"


@pytest.mark.parametrize("kind", PASSING)
def test_it_passes(suite, kind):
    shapes, text, weights = PASSING[kind]
    graphs.parsed(suite.root / "m.onnx", text, **weights)
    ran = suite.shark("check", "m.onnx")
    assert [x["outcome"] for x in ran.results].count("passed") == shapes, ran.output
    assert ran.status == 0 and ("is declared as [1, 3]" in ran.output) == ("declared" in kind)
    assert all(each["snr_db"] != 0 and each["cosine"] for each in typical(ran.results[0]))


def test_an_operator_that_iree_lacks_is_named(suite):
    graphs.parsed(suite.root / "m.onnx", FUSED, g=(8,), b=(8,), w=(8, 3))
    result = suite.shark("check", "m.onnx").results[0]
    assert result["outcome"] == "failed" and "SkipLayerNormalization" in result["message"]


@pytest.mark.slow
def test_an_answer_that_a_raised_opset_changes_is_not_put_down_to_iree(suite):
    """ONNX's converter makes a Resize of opset 10 round the other way."""
    text = "(float[1,1,5,7] x) => (float[1,1,?,?] y) { r = Resize(x, by)  y = Abs(r) }"
    graphs.parsed(suite.root / "m.onnx", text, opset=10, by=F32([1, 1, 0.6, 0.6]))
    suite.row("m", framework="onnx", source="m.onnx")
    result = suite.case("m")
    assert (result.stage, result.cause) == ("compare", "setup")
    assert "the export changes the answer" in result.message

    negated = """sed 's/"onnx.Abs"/"onnx.Neg"/' "$1" > "$TMPDIR/m.mlir"; shift"""
    suite.wrap("iree-compile", f'{negated}; exec "$REAL" "$TMPDIR/m.mlir" "$@"')
    result = suite.case("m")
    assert (result.stage, result.cause) == ("compare", "error")
    assert "export" not in result.message


def test_an_answer_that_varies_is_refused_and_no_mark_excuses_it(suite):
    text = "(float[4,16] x) => (float[4,16] y) { s = RandomUniformLike(x)  y = PRelu(x, s) }"
    graphs.parsed(suite.root / "m.onnx", text)
    suite.row("m", framework="onnx", source="m.onnx", xfail_cpu="True")
    result = suite.case("m")
    assert (result.outcome, result.stage, result.cause) == ("failed", "import", "setup")
    assert "RandomUniformLike" in result.message


def test_without_valid_inputs_the_cell_is_printed_and_works_once_it_is_filled_in(suite):
    text = """(float[n] x) => (float[7,?] y) {
        table = Reshape(x, rows)  y = Add(table, w) }"""
    graphs.parsed(suite.root / "m.onnx", text, rows=I64([7, -1]), w=(1, 1009))
    result = suite.shark("check", "m.onnx", "--inputs=x:f32[n] n=5").results[0]
    assert (result["stage"], result["cause"]) == ("import", "setup")
    [cell] = shlex.split(result["message"].splitlines()[-2])
    assert cell == "x:f32[n] n=5"
    assert suite.shark("check", "m.onnx", f"--inputs={cell.replace('5', '7063')}").status == 0


def test_every_output_is_made_to_move_or_is_named(suite):
    text = """(float[8] x) => (float[8] y, float[8] rare, float[8] fixed) {
        y = Tanh(x)  over = Sub(x, high)  rare = Relu(over)  fixed = Identity(w) }"""
    graphs.parsed(suite.root / "m.onnx", text, high=F32(9), w=(8,))
    result = suite.shark("check", "m.onnx").results[0]
    [warning] = [each for each in result["warnings"] if "every input set" in each]
    assert result["outcome"] == "passed" and '"fixed" is the same' in warning
    assert any(x["name"] == "rare" and x["cosine"] for x in result["accuracy"])


def with_external_weights(path):
    model = graphs.parsed(path, PRODUCT, w=(64, 64))
    onnx.save(model, path, save_as_external_data=True, location="weights.bin")
    return path.with_name("weights.bin")


def test_external_weights_are_watched(suite):
    weights = with_external_weights(suite.root / "m.onnx")
    suite.row("m", framework="onnx", source="m.onnx")
    before = suite.case("m")
    weights.write_bytes(weights.read_bytes()[4:] + bytes(4))
    assert "weights.bin has changed" in suite.shark("status").output
    after = suite.case("m")
    assert (before.outcome, after.outcome) == ("passed", "passed") and before.entry != after.entry
    weights.unlink()
    assert "weights.bin, which does not exist" in suite.case("m").message


@pytest.mark.parametrize("link", [Path.hardlink_to, Path.symlink_to])
def test_external_weights_may_be_a_link_as_dvc_makes_them(suite, link):
    weights = with_external_weights(suite.root / "model/m.onnx")
    link(weights, stored := weights.rename(suite.root / "0a1b"))
    assert suite.shark("check", "model/m.onnx").status == 0
    stored.write_bytes(stored.read_bytes()[:-4])
    assert 'too few for the weight "w"' in suite.shark("check", "model/m.onnx").output


def test_external_weights_behind_the_hubs_links(suite, monkeypatch):
    with_external_weights(suite.root / "saved/onnx/m.onnx")
    hub.store(monkeypatch, suite.root / "hub", "org/tiny", suite.root / "saved")
    assert suite.shark("check", "hf:org/tiny/onnx/m.onnx").status == 0
    assert suite.shark("check", "hf:org/tiny/onnx/m.onnx?typo=1").status == 2


def test_test_data_goes_by_name_and_a_wrong_golden_is_not_irees_fault(suite):
    text = "(float[4] a, float[4] b) => (float[4] y) { y = Sub(a, b) }"
    graphs.parsed(suite.root / "zoo/m.onnx", text)
    (folder := suite.root / "zoo/test_data_set_0").mkdir()
    a, b = F32([1, 2, 3, 4]), F32([5, 3, 1, 0])

    def check(**files):
        for file, (name, array) in files.items():
            tensor = numpy_helper.from_array(array, name)
            (folder / f"{file}.pb").write_bytes(tensor.SerializeToString())
        return suite.shark("check", "zoo").results[0]

    assert check(input_0=("b", b), input_1=("a", a), output_0=("y", a - b))["outcome"] == "passed"
    wrong = check(output_0=("y", b - a))
    assert (wrong["stage"], wrong["cause"]) == ("compare", "setup")


RECIPE = """
import numpy as np

def make():
    return "m.onnx", {"x0": np.full((5, 16), 0.25, np.float32)}
"""


def test_a_recipes_own_inputs_are_used_at_any_size_or_refused(suite):
    graphs.dense(suite.root / "m.onnx")
    (suite.root / "recipe.py").write_text(RECIPE)
    suite.row("m", framework="onnx", source="py:recipe:make")
    assert suite.case("m").accuracy[0].shape == (5, 16)
    suite.row("m", framework="onnx", source="py:recipe:make", inputs="batch=1/2")
    assert (5, 16) in [each.shape for each in suite.case("m", shape="dynamic").accuracy]
    suite.row("m", framework="onnx", source="py:recipe:make", inputs="x0:f32[1,16]")
    assert "f32[5,16], which does not fit f32[1,16]" in suite.case("m").message


def test_a_source_that_is_edited_during_its_import_is_noticed(suite):
    graphs.dense(suite.root / "m.onnx")
    edit = "import os\ndef make():\n    os.system('echo >> recipe.py')\n    return 'm.onnx'"
    (suite.root / "recipe.py").write_text(edit)
    suite.row("m", framework="onnx", source="py:recipe:make")
    assert "recipe.py changed while it was being imported" in suite.case("m").message
    assert not list(suite.cache.glob("entries/built/*/[!.]*"))


def test_the_hint_of_a_mismatch_runs_as_it_is_printed(suite):
    graphs.dense(suite.root / "my model.onnx")
    ran = suite.shark("check", "my model.onnx", f"--flags={' '.join(BF16)}", "--inputs=batch=3")
    hint = shlex.split(ran.results[0]["message"].partition("find the layer: shark ")[2])
    assert "at fault: product0" in suite.shark(*hint, options=False).output
