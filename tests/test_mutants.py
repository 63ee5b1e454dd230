"""The mutation campaign, on a program small enough to know its every verdict."""

import json

import numpy as np
import pytest

from benchmarks.mutants import probes
from benchmarks.mutants.__main__ import main
from benchmarks.mutants.conditional import CONDITIONAL
from benchmarks.mutants.mutations import UNCHANGED, bundle, draw, find_mutations
from benchmarks.mutants.mutators import FAULTS
from shark.schema.entry import InputSet, Program, Signature, Tensor

# min(max(x + x, 0), 1e20). The entry's inputs are all positive, so they never try the max.
RELU = """#same = affine_map<(i) -> (i)>
func.func @forward(%x: tensor<4xf32>) -> tensor<4xf32> {
  %zero = arith.constant 0.0 : f32
  %huge = arith.constant 1.0e20 : f32
  %empty = tensor.empty() : tensor<4xf32>
  %y = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel"]}
      ins(%x : tensor<4xf32>) outs(%empty : tensor<4xf32>) {
  ^bb0(%in: f32, %out: f32):
    %twice = arith.addf %in, %in : f32
    %positive = arith.maximumf %twice, %zero : f32
    %capped = arith.minimumf %positive, %huge : f32
    linalg.yield %capped : f32
  } -> tensor<4xf32>
  return %y : tensor<4xf32>
}"""

# A padded convolution that starts from a bias, then a residual and a mask.
BLOCK = """!image = tensor<1x4x4x2xf32>
#all = affine_map<(n, h, w, c) -> (n, h, w, c)>
func.func @forward(%x: !image, %mask: tensor<1x4x4x2xi1>) -> !image {
  %zero = arith.constant 0.0 : f32
  %filter = arith.constant dense<0.5> : tensor<3x3x2x2xf32>
  %bias = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %empty = tensor.empty() : !image
  %padded = tensor.pad %x low[0, 1, 1, 0] high[0, 1, 1, 0] {
  ^bb0(%n: index, %h: index, %w: index, %c: index):
    tensor.yield %zero : f32
  } : !image to tensor<1x6x6x2xf32>
  %start = linalg.broadcast ins(%bias : tensor<2xf32>) outs(%empty : !image) dimensions = [0, 1, 2]
  %conv = linalg.conv_2d_nhwc_hwcf {dilations = dense<1> : vector<2xi64>,
      strides = dense<1> : vector<2xi64>}
      ins(%padded, %filter : tensor<1x6x6x2xf32>, tensor<3x3x2x2xf32>)
      outs(%start : !image) -> !image
  %y = linalg.generic {indexing_maps = [#all, #all, #all, #all],
      iterator_types = ["parallel", "parallel", "parallel", "parallel"]}
      ins(%x, %conv, %mask : !image, !image, tensor<1x4x4x2xi1>) outs(%empty : !image) {
  ^bb0(%skip: f32, %branch: f32, %keep: i1, %out: f32):
    %sum = arith.addf %skip, %branch : f32
    %kept = arith.select %keep, %sum, %zero : f32
    linalg.yield %kept : f32
  } -> !image
  return %y : !image
}"""

# tanh(max(x, x * x)), at any size.
DYNAMIC = """!matrix = tensor<?x?xf32>
func.func @forward(%x: !matrix) -> !matrix {
  %y = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]} ins(%x : !matrix) outs(%x : !matrix) {
  ^bb0(%in: f32, %out: f32):
    %square = arith.mulf %in, %in : f32
    %larger = arith.maximumf %in, %square : f32
    %tanh = math.tanh %larger : f32
    linalg.yield %tanh : f32
  } -> !matrix
  return %y : !matrix
}"""


@pytest.mark.slow
def test_a_mutant_is_red_its_control_green_and_a_miss_is_told_from_an_equivalent(suite, capsys):
    suite.entry("relu", RELU)
    log = suite.root / "trials.jsonl"
    words = [f"--models={suite.list}", "--kind=operator", f"--trials={log}", *suite.options()]
    assert main(words) == 1  # there is a miss
    verdicts = {
        f"{trial['mutation']['operation'].split()[0]} {trial['mutation']['change']}": trial[
            "verdict"
        ]
        for trial in map(json.loads, log.read_text().splitlines())
    }
    assert verdicts == {
        "the is unchanged": "equivalent",
        "arith.addf becomes arith.subf": "red",
        "arith.addf becomes arith.mulf": "red",
        "arith.maximumf becomes arith.minimumf": "red",
        "arith.maximumf becomes arith.addf": "missed",
        "arith.maximumf is left out": "missed",
        "arith.minimumf becomes arith.maximumf": "red",
        "arith.minimumf is left out": "equivalent",
    }
    assert "4 of 6 mutants that change the answer are red (66.67%). 0 of 1 controls" in (
        capsys.readouterr().out
    )


@pytest.mark.parametrize("kind", FAULTS)
def test_each_kind_of_fault_gives_other_valid_programs(kind):
    mutations = find_mutations(BLOCK, [kind])
    programs = {bundle(BLOCK, [each], "forward") for each in [UNCHANGED, *mutations]}
    assert len(programs) == len(mutations) + 1 > 1


@pytest.mark.parametrize("kind", [*CONDITIONAL, "tail"])
def test_each_conditional_fault_fits_a_dynamic_program_and_bundles(kind):
    mutations = find_mutations(DYNAMIC, [kind])
    programs = {bundle(DYNAMIC, [each, each], "forward") for each in [UNCHANGED, *mutations]}
    assert len(programs) == len(mutations) + 1 > 1


@pytest.mark.slow
def test_the_probes_show_what_single_calls_on_positive_values_miss(suite):
    suite.entry("relu", RELU)
    log = suite.root / "trials.jsonl"
    kinds = [f"--kind={kind}" for kind in ("state", "overwrite", "equal", "negative")]
    main([f"--models={suite.list}", "--count=5", *kinds, f"--trials={log}", *suite.options()])
    verdicts = {}
    for trial in map(json.loads, log.read_text().splitlines()):
        verdicts.setdefault(trial["mutation"]["kind"], set()).add(trial["verdict"])
    assert (verdicts["state"], verdicts["overwrite"]) == ({"missed"}, {"red"})
    assert verdicts["control"] == verdicts["equal"] == {"equivalent"}


def test_the_probes_take_each_size_that_a_range_holds(tmp_path):
    np.ones((4, 4), np.float32).tofile(tmp_path / "x.bin")
    only = InputSet((Tensor("x", "f32", (4, 4), "x.bin"),), ())
    signature = Signature(dims=(("h", "w"),), ranges={"h": (1, None), "w": (3, 9)})
    program = Program("", "f", "auto", None, (only,), signatures={"f": signature})
    shapes = {each.inputs[0].shape for each in probes.write_probes(program, tmp_path)}
    assert {1, 3, 32, 67} < {h for h, _ in shapes} and {w for _, w in shapes} == {3, 4, 5, 8, 9}


def test_the_draw_follows_its_seed_and_a_larger_one_starts_alike():
    assert [each.kind for each in draw(BLOCK, FAULTS, len(FAULTS), 0)] == list(FAULTS)
    assert draw(BLOCK, FAULTS, 20, 0) == draw(BLOCK, FAULTS, 30, 0)[:20]
    assert draw(BLOCK, FAULTS, 20, 0) != draw(BLOCK, FAULTS, 20, 1)


def test_rounding_is_no_change_of_answer_and_a_nan_is_one():
    wanted = np.array([1, 0, -3, np.inf], np.float32)
    assert 0 < probes.distance(wanted + np.float32(3e-7), wanted) < probes.THRESHOLD
    assert probes.distance(wanted + np.float32(1e-4), wanted) > probes.THRESHOLD
    assert probes.distance(np.where(wanted == 0, np.nan, wanted), wanted) == np.inf
    assert probes.distance(np.array([1, 2]), np.array([1, 3])) == np.inf
