"""Edge and extreme inputs: which are made, and that a fault which only they show is red."""

import contextlib
import shutil

import numpy as np
import pytest

from shark.errors import UsageError
from shark.frontends import build, specs
from shark.frontends.inputs import edge_values, prepare, sequences
from shark.frontends.onnx.model import OnnxModel
from shark.frontends.protocol import Request
from shark.schema.inputs import InputSpec, parse_inputs
from shark.store import manifests
from shark.store.cache import Cache
from tests import graphs

VECTOR = "(float[4,9] x) => (float[4,9] y) {{ {} }}"
MATRIX = "(float[h,w] x) => (float[h,w] y) {{ {} }}"
NUMBERS = {"zero": np.float32(0), "one": np.float32(1), "limit": np.float32(80)}
COUNTS = {"two": np.int64([2]), "unit": np.int64([1])}


def model_of(folder, text, **weights):
    used = {x: y for x, y in {**NUMBERS, **COUNTS}.items() if x in text}
    return OnnxModel(graphs.parsed(folder / "m.onnx", text, **used, **weights))


def request(folder, inputs="", extreme=False):
    cells = {"name": "m", "framework": "onnx", "source": "", "home": str(folder)}
    return Request(**cells, inputs=inputs, extreme=extreme)


def chosen(folder, text, inputs="", extreme=False, **weights):
    model = model_of(folder, text, **weights)
    [cell] = prepare.apply_row([model], request(folder, inputs)).values()
    return sequences.choose(model, prepare.fit_spec(model, cell), extreme), model


def planted(suite, text, faulty, extreme=False, cells=(), **weights):
    """A row whose goldens are those of one graph, and whose MLIR is that of another."""
    model, cache = model_of(suite.root, text, **weights), Cache(suite.root / "maker")
    wrong = model_of(suite.root, faulty, **weights)
    model.export = wrong.export
    with cache.scratch() as scratch, contextlib.ExitStack() as held:
        manifest = build.write_entry([model], request(suite.root, "", extreme), scratch)
        with cache.filling(slot := cache.built_slot("m_onnx")):
            entry = manifests.seal(cache, scratch, manifest, slot, held)
    shutil.rmtree(suite.tank / "m_onnx", ignore_errors=True)
    shutil.copytree(entry.path, suite.tank / "m_onnx")
    suite.row("m", framework="onnx", **dict(cells))


@pytest.mark.parametrize(
    ("fault", "label"),
    [
        ("n = Min(x, limit)\n y = Neg(n)", "hundreds"),
        ("z = Equal(x, zero)\n n = Where(z, one, x)\n y = Neg(n)", "zeros"),
        ("r = Round(x)\n z = Equal(x, r)\n n = Where(z, zero, x)\n y = Neg(n)", "one value"),
    ],
)
def test_a_fault_at_some_values_is_red_and_names_its_set(suite, fault, label):
    planted(suite, VECTOR.format("y = Neg(x)"), VECTOR.format(fault))
    result = suite.case("m")
    assert (result.outcome, result.stage, result.ring) == ("failed", "compare", "edge")
    assert f"({label}" in result.message and "the typical inputs passed" in result.message
    assert all(x.passed for x in result.accuracy if x.ring == "typical")


def test_a_fault_at_odd_sizes_is_red_and_the_same_model_without_it_says_what_ran(suite):
    odd = """s = Shape<start=1>(x)\n m = Mod(s, two)\n f = Cast<to=1>(m)
        n = Neg(x)\n y = Add(n, f)"""
    planted(suite, MATRIX.format("y = Neg(x)"), MATRIX.format(odd))
    result = suite.case("m", shape="dynamic")
    assert (result.outcome, result.ring) == ("failed", "edge") and "w=1)" in result.message

    planted(suite, MATRIX.format("y = Neg(x)"), MATRIX.format("y = Neg(x)"))
    result = suite.case("m", shape="dynamic")
    assert result.outcome == "passed" and result.checked.sizes == {"h": (1, 131), "w": (1, 257)}
    count = sum(result.checked.sets.values())
    low, high = result.checked.values
    assert low < -250 and high > 250
    assert result.message == f"{count} inputs, h 1..131, w 1..257, values {low:.0f}..{high:.0f}"


def test_a_fault_on_infinity_is_red_only_with_extreme(suite):
    fault = "i = IsInf(x)\n n = Where(i, zero, x)\n y = Neg(n)"
    planted(suite, VECTOR.format("y = Neg(x)"), VECTOR.format(fault), extreme=True)
    assert suite.case("m").outcome == "passed"
    result = suite.case("m", "--extreme")
    assert (result.outcome, result.ring) == ("failed", "extreme")
    assert "the typical and edge inputs passed" in result.message


def test_extreme_imports_an_entry_again_that_was_made_without_it(suite):
    graphs.parsed(suite.root / "m.onnx", VECTOR.format("y = Neg(x)"))
    assert "extreme" not in suite.shark("check", "m.onnx").results[0]["checked"]["sets"]
    assert suite.shark("check", "m.onnx", "--extreme").results[0]["checked"]["sets"]["extreme"] > 5


def test_sizes_are_crossed(tmp_path):
    calls, _ = chosen(tmp_path, MATRIX.format("y = Neg(x)"))
    shapes = {each.shapes[0] for each in calls["dynamic"].sets}
    assert shapes >= {(1, 1), (1, 7), (7, 1), (7, 7), (1, 257), (131, 1), (131, 257)}
    assert {each.shapes[0] for each in calls["static"].sets} == {(1, 64)}


def test_a_range_runs_at_both_ends_and_listed_sizes_as_listed(tmp_path):
    calls, _ = chosen(tmp_path, MATRIX.format("y = Neg(x)"), "h=3/8 w=1000..160000")
    heights, widths = map(set, zip(*(x.shapes[0] for x in calls["dynamic"].sets), strict=True))
    assert heights == {3, 8} and (min(widths), max(widths)) == (1000, 160000)
    assert any(width % 2 for width in widths)
    assert calls["dynamic"].signature.ranges["w"] == (1000, 160000)


def test_sizes_that_the_model_refuses_give_way_and_an_end_that_is_left_out_is_named(tmp_path):
    text = "(float[n] x) => (float[?,8] y) { y = Reshape(x, shape) }"
    calls, model = chosen(tmp_path, text, "n=64/1..1000", shape=np.int64([-1, 8]))
    sizes = {each.shapes[0][0] for each in calls["dynamic"].sets}
    assert sizes >= {8, 24, 1000} and not any(size % 8 for size in sizes)
    assert any("n=1, an end of its range, is unchecked" in text for text in model.warnings)


@pytest.mark.parametrize("word", ["n=9..3", "n=600/1..512", "n=1..", "n=1..5..9"])
def test_a_range_that_makes_no_sense_is_refused(word):
    with pytest.raises(UsageError, match="n="):
        parse_inputs(word)


def test_the_static_case_has_the_first_size_of_a_range():
    spec = specs.complete(InputSpec(), parse_inputs("x:f32[a,b] a=128/1..512 b=1000..160000"))
    assert spec.sizes_at(0) == {"a": 128, "b": 1000}


def values_of(calls, place=0):
    return np.concatenate([x.inputs[place].reshape(-1) for x in calls["static"].sets])


def test_an_input_is_narrowed_only_where_the_framework_needs_it(tmp_path):
    power = "(float[8,1] x) => (float[8,3] y) { y = Pow(x, e) }"
    calls, _ = chosen(tmp_path, power, e=np.float32([1, 2, 3]))
    assert values_of(calls).min() < -100 and not calls["static"].signature.narrowed

    calls, _ = chosen(tmp_path, power, e=np.float32([1, 2, 0.5]))
    assert values_of(calls).min() >= 0 and values_of(calls).max() > 100
    assert list(calls["static"].signature.narrowed) == ["x"]


def test_the_values_that_a_row_gives_hold_in_every_ring(tmp_path):
    text = "(float[9] x, int64[9] n) => (float[9] y) { f = Cast<to=1>(n)\n y = Mul(x, f) }"
    calls, _ = chosen(tmp_path, text, "x:f32[9]=2..30 n:i64[9]=5..70", extreme=True)
    assert (values_of(calls).min(), values_of(calls).max()) == (2, 30)
    assert (values_of(calls, 1).min(), values_of(calls, 1).max()) == (5, 70)


def test_indices_are_first_last_and_negative_and_masks_are_padded_on_either_side(tmp_path):
    text = """(int64[2,8] ids, int64[2,8] mask) => (float[2,8] y) {
        g = Gather(table, ids)\n f = Cast<to=1>(mask)\n y = Mul(g, f) }"""
    calls, _ = chosen(tmp_path, text, table=(5000,))
    ids = values_of(calls)
    assert {0, 4999} <= set(ids) and -5000 <= ids.min() < 0 and ids.max() == 4999
    ends = {(row[0], row[-1]) for each in calls["static"].sets for row in each.inputs[1]}
    assert ends == {(0, 0), (0, 1), (1, 0), (1, 1)}


def test_a_large_model_has_several_edges_in_each_set(tmp_path):
    calls, _ = chosen(tmp_path, "(float[300,1000] x) => (float[300,1000] y) { y = Neg(x) }")
    edges = [each.inputs[0] for each in calls["static"].sets if each.ring == "edge"]
    assert len(edges) == 2 and not edges[0][1].any() and edges[1].min() == -300


# The variance as a difference of two large numbers: right, but for a thousand times the rounding.
MAGNIFIER = """(float[4,64] x) => (float[4,1] y) {{
    s = Add(x, offset)\n q = Mul(s, s)\n a = ReduceMean<axes=[1]>(q)
    m = ReduceMean<axes=[1]>(s)\n b = Mul(m, m)\n v = Sub(a, b)\n {} }}"""


def test_a_model_that_magnifies_rounding_passes_unless_its_row_has_a_tolerance_or_it_is_wrong(
    suite,
):
    right, offset = MAGNIFIER.format("y = Identity(v)"), np.float32(100)
    reordered = right.replace("a = ReduceMean<axes=[1]>(q)", "a = MatMul(q, mean)")
    weights = {"offset": offset, "mean": np.full((64, 1), 1 / 64, np.float32)}
    planted(suite, right, reordered, **weights)
    result = suite.case("m")
    assert result.outcome == "passed" and "rounding" in {x.passed_by for x in result.accuracy}

    suite.row("m", framework="onnx", rtol="1e-4")
    result = suite.case("m")
    assert (result.outcome, result.ring) == ("failed", "typical")
    assert "within onnx's own rounding" in result.message

    planted(suite, right, MAGNIFIER.format("y = Add(v, v)"), **weights)
    result = suite.case("m")
    assert result.outcome == "failed" and "within onnx's own rounding" not in result.message
    assert "would pass" not in result.message


def test_integers_whose_example_has_no_repeats_get_edge_values_too():
    tensor = specs.like("seconds", example := np.int64([7, 3, 90, 41]))
    made = edge_values.values_for(edge_values.NEGATIVE, tensor, example, np.random.default_rng(0))
    assert tensor.distinct == 0 and made.max() < 0
