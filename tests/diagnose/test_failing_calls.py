"""Reproducers, `reduce` and `layers`, on failures of one edge set, or of a later call."""

import dataclasses
import json
import re
import subprocess

import numpy as np
import pytest

from shark.pipeline import run_case
from shark.schema import tensors
from shark.schema.case import Build, Case
from shark.schema.entry import (
    FORMAT,
    Entry,
    File,
    InputSet,
    Manifest,
    Program,
    Ranking,
    Rounding,
    Signature,
)
from shark.schema.failure import Failure, KnownFailure
from shark.schema.row import Row
from shark.settings import from_words
from shark.system.files import sha256_of
from shark.toolchain.tools import Tools
from tests import graphs
from tests.diagnose.test_layers import culprit, written
from tests.diagnose.test_reduce import (
    MISTAKING,
    PLAIN,
    fails_with_wrapped_tools,
    operations,
    reduce,
)
from tests.pipeline.test_reproducers import replay
from tests.programs import X, identity
from tests.suite import needs_framework

T = "tensor<4xf32>"
# cos(x) - sin(x). A fault in the constant shows only past a tile of 16.
SIZED = """func.func @forward(%x: tensor<?xf32>) -> tensor<?xf32> {
  %a = math.sin %x : tensor<?xf32>
  %b = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%a : tensor<?xf32>) {
  ^bb0(%value: f32):
    %i = linalg.index 0 : index
    %tile = arith.constant 1616 : index
    %early = arith.cmpi ne, %i, %tile : index
    %negated = arith.negf %value : f32
    %kept = arith.select %early, %negated, %value : f32
    linalg.yield %kept : f32
  } -> tensor<?xf32>
  %c = math.cos %x : tensor<?xf32>
  %d = arith.addf %b, %c : tensor<?xf32>
  return %d : tensor<?xf32>
}"""
# It keeps the least of its inputs' sines so far, and of zero.
LOWEST = f"""util.global private mutable @lowest = dense<0.0> : {T}
func.func @forward(%x: {T}) -> {T} {{
  %before = util.global.load @lowest : {T}
  %a = math.sin %x : {T}
  %now = arith.minimumf %before, %a : {T}
  util.global.store %now, @lowest : {T}
  %b = math.cos %x : {T}
  %c = arith.addf %before, %b : {T}
  %d = math.tanh %c : {T}
  return %d : {T}
}}"""
OVERWRITING = f"""func.func @forward(%x: {T}, %y: {T}) -> {T} {{
  %a = math.sin %x : {T}
  %b = arith.addf %a, %y : {T}
  %buffer = hal.tensor.export %y : {T} -> !hal.buffer_view
  %c = hal.tensor.alias %b : {T} to %buffer : !hal.buffer_view
  %d = math.tanh %c : {T}
  return %d : {T}
}}"""


def failed(suite, mlir, calls, stateful=False, row=None, changed=lambda number, each: each):
    """The result of a case whose first set is typical. Each call is its inputs and its golden."""
    (folder := suite.root / "entry").mkdir(exist_ok=True)
    (folder / "m.mlir").write_text(mlir)
    sets = []
    for number, (*inputs, golden) in enumerate(calls):
        each = InputSet(
            inputs=tuple(
                tensors.save(folder, f"x{number}_{n}.bin", "x", x) for n, x in enumerate(inputs)
            ),
            goldens=(tensors.save(folder, f"y{number}.bin", "y", golden),),
            label=f"set {number}",
            ring="edge" if number else "typical",
            continues=number > 0,
        )
        sets.append(changed(number, each))
    signatures = {"forward": Signature(stateful=stateful)}
    program = Program("m.mlir", "forward", "auto", None, tuple(sets), signatures=signatures)
    files = {"m.mlir": File(sha256_of(folder / "m.mlir"), 0)}
    entry = Entry(folder, Manifest(FORMAT, "m", "mlir", {"static": program}, files=files))
    settings = from_words([*suite.options(), "--save_repro"])
    case = Case(row or Row("m", "mlir"), "static", Build(iree=settings.iree_dir))
    return run_case(case, settings, entry=entry)


def labels(folder):
    return [x["label"] for x in json.loads((folder / "case.json").read_text())["program"]["sets"]]


def sized_calls():
    inputs = [np.linspace(1, 2, size, dtype=np.float32) for size in (8, 1, 3, 16, 17, 5, 33)]
    return [(x, np.cos(x) - np.sin(x)) for x in inputs]


@pytest.mark.long
@pytest.mark.slow
def test_a_set_that_fails_alone_goes_alone_and_is_reduced_at_its_size(suite):
    suite.wrap("iree-compile", MISTAKING.format("s/constant 1616/constant 16/"))
    result = failed(suite, SIZED, sized_calls())
    whole = suite.root / result.reproducer
    assert (result.ring, result.failed_sets, labels(whole)) == ("edge", (4, 6), ["set 4"])
    assert {x.name for x in whole.glob("*.bin")} == {"x4_0.bin", "y4.bin", "actual4_0.bin"}
    assert replay(whole, "--skip-compile").returncode == 1 and replay(whole).returncode == 0
    folder = reduce(suite, whole, "--against", PLAIN)
    assert not {"math.sin", "math.cos"} & {*operations(folder)}
    assert fails_with_wrapped_tools(suite, folder) and replay(folder).returncode == 0


def test_a_set_that_a_mark_stands_for_gives_way_to_a_new_one(suite):
    known = Failure(
        "compare", "error", "wrong values", ring="edge", sets=("edge: set 4, output 0",)
    )
    marks = {("static", "cpu"): (KnownFailure("edge:compare", False, known),)}
    row = Row("m", "mlir", known_failures=marks)
    result = failed(suite, SIZED.replace("1616", "16"), sized_calls(), row=row)
    assert labels(suite.root / result.reproducer) == ["set 6"]


def lowest_calls(inputs):
    lowest = np.zeros(4, np.float32)
    for x in inputs:
        yield x, np.tanh(lowest + np.cos(x))
        lowest = np.minimum(lowest, np.sin(x))


@pytest.mark.slow
@pytest.mark.parametrize("stateful", [True, False], ids=["state", "something left behind"])
@pytest.mark.long
def test_a_later_call_comes_with_the_calls_that_it_needs(suite, stateful):
    # Zeros leave nothing behind. Positive sines should not either, and do.
    inputs = [0 * X, 0 * X, X / 2, X / 3, X / 4]
    assert failed(suite, LOWEST, lowest_calls(inputs), stateful).outcome == "passed"
    assert replay(suite.root / "shark_tmp/m_mlir_static_cpu", "--skip-compile").returncode == 0
    suite.wrap("iree-compile", MISTAKING.format("s/arith.minimumf/arith.maximumf/"))
    whole = suite.root / failed(suite, LOWEST, lowest_calls(inputs), stateful).reproducer
    assert labels(whole) == [f"set {n}" for n in ((0, 1, 2, 3) if stateful else (3, 3))]
    ran = replay(whole, "--skip-compile", tools=["iree-run-module"])
    assert ran.returncode == 1 and "[FAILED]" in ran.stdout + ran.stderr
    if stateful:
        folder = reduce(suite, whole, "--against", PLAIN)
        assert operations(folder) == ["arith.minimumf"] and len(labels(folder)) == 1
        assert fails_with_wrapped_tools(suite, folder) and replay(folder).returncode == 0
    else:
        assert replay(whole).returncode == 0


@pytest.mark.slow
def test_an_overwritten_input_is_shown_by_the_readme_and_reduced(suite):
    result = failed(suite, OVERWRITING, [(X, X, np.tanh(np.sin(X) + X))] * 2)
    whole = suite.root / result.reproducer
    assert "overwrites its input 1" in result.message and labels(whole) == ["set 0"]
    assert "changed its input, x0_1.bin" in replay(whole, "--skip-compile").stderr
    folder = reduce(suite, whole)
    assert not {"math.sin", "math.tanh"} & {*operations(folder)}
    commands = (folder / "README.md").read_text().partition("```sh\n")[2].partition("```")[0]
    path = f"{PLAIN}:{Tools().path('iree-run-module').parent}:/usr/bin:/bin"
    ran = subprocess.run(["sh", "-ec", commands], cwd=folder, env={"PATH": path}, stdout=-1)
    assert ran.returncode == 1 and b"differ" in ran.stdout
    (whole / "m.mlir").write_text(OVERWRITING.replace("math.tanh %c", "math.tanh %b"))
    assert replay(whole).returncode == 0


@pytest.mark.parametrize(("off", "status"), [(0, 0), (0.01, 0), (1, 1), (np.nan, 1)])
@pytest.mark.slow
def test_the_script_allows_an_edge_set_its_own_rounding(suite, off, status):
    def with_rounding(number, each):
        return dataclasses.replace(each, rounding=(Rounding(0.001, 0, 0.001),)) if number else each

    calls = [(X, X), (X, X + np.float32(off))]
    result = failed(suite, identity("4xf32"), calls, changed=with_rounding)
    folder = suite.root / result.reproducer
    assert (result.red, replay(folder, "--skip-compile").returncode) == (bool(status), status)
    if off != 0.01:  # only a verdict that depends on rounding needs Python
        (folder / "compare.pyz").unlink()
        ran = replay(folder, "--skip-compile")
        assert ran.returncode == status and "compare.pyz" not in ran.stderr


@pytest.mark.parametrize(("given", "status"), [([0, 2], 0), ([2, 0], 0), ([0, 1], 1)])
@pytest.mark.slow
def test_the_script_takes_any_order_of_ties(suite, given, status):
    def with_keys(_, each):
        keys = tensors.save(suite.root / "entry", "keys.bin", "", np.float32([5, 1, 5]))
        return dataclasses.replace(each, rankings=(Ranking(0, keys, 0),))

    calls = [(np.int64(given), np.int64([0, 2]))]
    result = failed(suite, identity("2xi64"), calls, changed=with_keys)
    replayed = replay(suite.root / result.reproducer, "--skip-compile")
    assert (result.red, replayed.returncode) == (bool(status), status), replayed.stderr
    assert ("ties do not explain it" in replayed.stderr) == bool(status)


@pytest.mark.long
@pytest.mark.slow
def test_rounding_on_an_edge_set_is_not_taken_for_the_fault(suite):
    # `nothing` is zero but for rounding. The fault is in `excess`, which noise leaves at zero.
    nodes = {
        "small": "u = Mul(x, scale)",
        "rising": "a = Tanh(u)",
        "doubled": "v = Add(u, u)",
        "logistic": "l = Sigmoid(v)",
        "twice": "t = Add(l, l)",
        "centred": "b = Sub(t, one)",
        "nothing": "d = Sub(a, b)",
        "sum": "s = Add(d, x)",
        "above": "o = Sub(s, limit)",
        "excess": "e = Relu(o)",
        "capped": "y = Sub(s, e)",
    }
    weights = {"scale": 0.01, "one": 1, "limit": 77}
    body = "\n".join(f"[{name}] {node}" for name, node in nodes.items())
    text = f"(float[3,37] x) => (float[3,37] y) {{ {body} }}"
    graphs.parsed(suite.root / "m.onnx", text, **{n: np.float32(x) for n, x in weights.items()})
    suite.row("m", framework="onnx", source="m.onnx")
    suite.wrap("iree-compile", MISTAKING.format("s/onnx.Relu/onnx.HardSigmoid/"))
    ran = suite.shark("layers", "m", "--all")
    assert culprit(suite) == "excess" and "edge input set" in ran.output, ran.output
    assert re.search(r"^~ +nothing", ran.output, re.MULTILINE)
    small = written(suite, "layer_onnx_static_cpu")
    assert fails_with_wrapped_tools(suite, small) and replay(small).returncode == 0
    folder = reduce(suite, "m", "--against=framework")
    assert re.findall(r'"onnx\.(?!Constant)(\w+)"', (folder / "reduced.mlir").read_text()) == [
        "Relu"
    ]


RECURRENT = """
import torch
class make(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.squash, self.b = torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 3)
        self.register_buffer("hidden", torch.zeros(1, 8))

    def forward(self, x):
        self.hidden = self.squash(self.hidden) + self.a(x)
        return self.b(self.hidden)
"""


@pytest.mark.long
@needs_framework("torch")
@pytest.mark.slow
def test_a_layer_that_reads_only_state_is_found_on_the_call_that_shows_it(suite):
    (suite.root / "recipe.py").write_text(RECURRENT)
    suite.row("m", source="py:recipe:make", inputs="x:f32[1,4]")
    suite.wrap("iree-compile", MISTAKING.format("s/aten.tanh/aten.erf/"))
    ran = suite.shark("layers", "m")
    assert culprit(suite) == "squash" and "on input set 1" in ran.output, ran.output
    small = written(suite, "layer_torch_static_cpu")
    assert len(labels(small)) == 2
    assert fails_with_wrapped_tools(suite, small) and replay(small).returncode == 0
