"""What an ONNX model tells of a run: its f64 answer, branches and ties, and what is undefined."""

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import quantize_dynamic

from shark.frontends import specs
from shark.frontends.model import Example
from shark.frontends.onnx.model import OnnxModel
from tests import graphs
from tests.frontends.test_rings import chosen, model_of, planted, values_of

RNG = np.random.default_rng(0)
NESTED = """(float[3] x, int64 rate, int64 trips) => (float[3] y) <bool yes = {1}> {
    kilo = Div(rate, thousand)  c = Equal(kilo, sixteen)
    y = If(c) <
        then_branch = a () => (float[3] t) {
            t = Loop(trips, yes, x) <body = b (int64 i, bool go, float[3] v)
                => (bool on, float[3] u) { on = Identity(go)  u = Add(v, x) }> },
        else_branch = e () => (float[3] f) { f = Clip(x, zero, limit) }> }"""
RATES = {"thousand": np.int64(1000), "sixteen": np.int64(16)}
TWO_RATES = """(float[4,9] x, int64 rate) => (float[4,9] y) {{ c = Equal(rate, k)
    y = If(c) <then_branch = a () => (float[4,9] t) {{ t = {}(x) }},
               else_branch = e () => (float[4,9] f) {{ f = Tanh(x) }}> }}"""


def noise(*shape):
    return RNG.standard_normal(shape, np.float32)


@pytest.mark.parametrize(
    "node",
    [
        "y = Conv<group=2, strides=[2,1], dilations=[1,2], pads=[1,0,2,1]>(x, w)",
        'y = Conv<group=2, strides=[2,3], auto_pad="SAME_LOWER">(x, w)',
        "y = Erf(x)",
        "y = Tan(x)",
        "y = LRN<size=3, alpha=1.0>(x)",
        "p = AveragePool<kernel_shape=[2,2]>(x)\n y = Softmax(p)",
    ],
)
def test_the_reference_differs_by_rounding_also_where_onnx_runtime_has_no_f64(tmp_path, node):
    model = model_of(tmp_path, f"(float[2,4,7,8] x) => (float[] y) {{ {node} }}", w=(6, 2, 3, 3))
    inputs = [noise(2, 4, 7, 8)]
    own, wide = model.run(inputs)["y"], model.run_unrounded(inputs)["y"]
    assert wide.dtype == np.float64 and (wide != wide.astype(np.float32)).any()
    np.testing.assert_allclose(own, wide, 1e-5, 1e-5)


def test_nested_branches_are_named_found_and_followed_in_f64(tmp_path):
    model, x = model_of(tmp_path, NESTED, **RATES), noise(3)
    ways = ["If_y (then)", "If_y (else)"]
    none, some = (f"If_y (then) > Loop_t ({trips} trips)" for trips in ("no", "some"))
    assert list(model.branches()) == [*ways, none, some]
    assert model.compared_constants()[0] == 16000 and 80 in model.compared_constants()
    for rate, trips, taken in [
        (8, 2, {ways[1]}),
        (16000, 0, {ways[0], none}),
        (16000, 2, {ways[0], some}),
    ]:
        inputs = [x, np.array(rate), np.array(trips)]
        assert model.observe(inputs).branches == taken
        np.testing.assert_allclose(model.run(inputs)["y"], model.run_unrounded(inputs)["y"], 1e-6)
    assert not chosen(tmp_path, NESTED, **RATES)[0]["static"].signature.untaken


def test_a_fault_in_one_branch_is_red_and_a_pass_counts_the_branches(suite):
    right, wrong = TWO_RATES.format("Neg"), TWO_RATES.format("Abs")
    planted(suite, right, wrong, k=np.int64(16000))
    result = suite.case("m")
    assert (result.stage, result.ring) == ("compare", "edge") and "rate=16000" in result.message
    planted(suite, right, right, k=np.int64(16000))
    assert "2 of 2 branches" in suite.case("m").message


def test_ties_are_tried_from_the_other_end_unless_the_model_asks_for_one(tmp_path):
    text = """(float[1,1,4] x) => (float[] v, int32[] top, int64[] most, int64[] last,
        float[] hot, int64[] pool) {
        v, i = TopK(x, two)  top = Cast<to=6>(i)  most = ArgMax<axis=2, keepdims=0>(x)
        last = ArgMax<axis=2, select_last_index=1>(x)  hot = Hardmax(x)
        p, pool = MaxPool<kernel_shape=[4]>(x) }"""
    model, inputs = model_of(tmp_path, text), [np.float32([[[5, 1, 5, 5]]])]
    assert [x.output for x in model.observe(inputs).choices] == ["top", "most", "", ""]
    other = {x: y.ravel().tolist() for x, y in model.run_with_other_ties(inputs).items()}
    assert other == {
        **{"v": [5, 5], "top": [3, 2], "most": [3], "last": [3]},
        **{"hot": [0, 0, 0, 1], "pool": [3]},
    }


@pytest.mark.parametrize(
    ("kind", "body", "defined", "undefined"),
    [
        ("int32", "y = Div(a, b)", (-7, 2), (7, 0)),
        ("int32", "y = Mod(a, b)", (-(2**31), 1), (-(2**31), -1)),
        ("int32", "y = ReduceSumSquare(a)", (300, 0), (70000, 0)),
        ("uint8", 'y = BitShift<direction="LEFT">(a, b)', (3, 7), (3, 8)),
        ("float", "y = Cast<to=2>(a)", (255.5, 0), (256, 0)),
        ("float", "q = Div(a, b)\n y = ArgMax(q)", (0, 1), (0, 0)),
        (
            "float",
            """go = Less(a, b)
            y = Loop(most, go, a) <body = g (int64 i, bool c, float[1] v) => (bool on, float[1] u)
                { u = Add(v, v)  on = Less(u, b) }>""",
            (1, 9),
            (0, 9),
        ),
    ],
)
def test_inputs_with_no_specified_answer_are_told_apart(tmp_path, kind, body, defined, undefined):
    text = f"({kind}[1] a, {kind}[1] b) => (float[] y) {{ {body} }}"
    model = model_of(tmp_path, text, most=np.int64(2**62))
    dtype = np.float32 if kind == "float" else kind
    assert not model.why_undefined([np.array([x], dtype) for x in defined])
    assert model.why_undefined([np.array([x], dtype) for x in undefined])


def test_the_overlap_of_two_empty_boxes_is_not_specified(tmp_path):
    text = "(float[1,2,4] b, float[1,1,2] s) => (int64[] y) { y = NonMaxSuppression(b, s, most) }"
    model = model_of(tmp_path, text, most=np.int64([2]))
    box, line, scores = [1, 1, 2, 2], [1, 1, 1, 2], np.float32([[[0.9, 0.8]]])
    assert not model.why_undefined([np.float32([[box, line]]), scores])
    assert model.why_undefined([np.float32([[line, line]]), scores])


def test_models_that_iree_has_got_wrong_are_given_the_inputs_that_show_it(tmp_path):
    pool = "y = AveragePool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1>(x)"
    calls, _ = chosen(tmp_path, f"(float[n,2,h,w] x) => (float[n,2,?,?] y) {{ {pool} }}")
    odd = {(x.inputs[0].shape[2] % 2, x.inputs[0].shape[3] % 2) for x in calls["dynamic"].sets}
    assert len(odd) == 4
    powers = "(float[8,1] x) => (float[8,3] y) { y = Pow(x, e) }"
    assert values_of(chosen(tmp_path, powers, e=np.float32([1, 2, 3]))[0]).min() < -1
    energy = "(float[4,33] x) => (float[4,1] y) { y = ReduceLogSumExp<axes=[1]>(x) }"
    assert values_of(chosen(tmp_path, energy)[0]).max() > 89


def test_data_of_one_size_leaves_the_saved_dimensions_free(tmp_path):
    model = model_of(tmp_path, "(float[batch,seq,4] x) => (float[batch,seq,4] y) { y = Neg(x) }")
    model.prepare(specs.spec_of_examples([Example([noise(3, 10, 4)])], model.spec))
    assert "[?,?,4]" in model.export("dynamic", tmp_path).mlir.read_text()
    assert "[3,10,4]" in model.export("static", tmp_path).mlir.read_text()


def test_only_exact_quantised_graphs_are_bit_true(tmp_path):
    steps = """(float[4] x) => (float[4] y) {{
        t = {}(x)  q = QuantizeLinear(t, one)  y = DequantizeLinear(q, one) }}"""
    assert model_of(tmp_path, steps.format("Identity")).bit_true
    assert not model_of(tmp_path, steps.format("Exp")).bit_true


def test_a_dynamically_quantised_model_passes_and_a_wrong_weight_fails(suite, monkeypatch):
    graphs.dense(suite.root / "float.onnx", layers=2)
    quantize_dynamic(suite.root / "float.onnx", suite.root / "steps.onnx")
    right = onnx.load(suite.root / "steps.onnx")
    right.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 4
    wrong = onnx.ModelProto.FromString(right.SerializeToString())
    tensor = next(x for x in wrong.graph.initializer if x.name == "w1_quantized")
    weights = onnx.numpy_helper.to_array(tensor).copy()
    weights.flat[np.abs(weights).argmax()] = 0
    tensor.CopyFrom(onnx.numpy_helper.from_array(weights, tensor.name))

    monkeypatch.setattr("tests.frontends.test_rings.model_of", lambda _, proto: OnnxModel(proto))
    planted(suite, right, right)
    result = suite.case("m")
    assert result.outcome == "passed", result.message
    planted(suite, right, wrong)
    assert suite.case("m").stage == "compare"
