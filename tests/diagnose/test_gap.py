"""IREE's time beside another engine's, layer by layer."""

import itertools
import json
import os
import shutil
import subprocess

import pytest

from shark.bench import gap
from shark.schema.result import Kernel, Trace
from shark.toolchain.tools import Tools


def trace(between, *kernels):
    made = tuple(Kernel(name, seconds, tuple(layers.split())) for name, seconds, layers in kernels)
    return Trace(between + sum(x.seconds for x in made), made)


def chain(layers):
    return {after: before for before, after in itertools.pairwise(["", *layers.split()])}


def test_layers_are_grouped_where_either_side_fuses_them_and_the_rest_is_owned_up_to():
    ours = trace(
        1,
        *[("matmul", 1, name) for name in "qk"],
        ("softmax", 6, "mix"),
        *[("matmul", 2, f"up{n}") for n in (0, 1)],
        ("matmul", 5, "ours_alone"),
        ("copy", 2, ""),
    )
    theirs = trace(
        0,
        ("Attention", 3, "mix q k"),
        *[kernel for n in (0, 1) for kernel in (("Gemm", 2, f"up{n}"), ("Gelu", 1, f"act{n}"))],
    )
    found = gap.compare("other", ours, theirs, chain("q k mix up0 act0 up1 act1 ours_alone"))
    lines = [(x.layers, x.repeats, x.lost_seconds) for x in found.lines]
    assert lines == [(("mix", "q", "k"), 1, 5), (("up0", "act0"), 2, -2)]
    assert (found.iree_unmatched, found.other_unmatched) == (pytest.approx(8 / 20), 0)


@pytest.mark.slow
@pytest.mark.long
def test_the_layer_that_loses_is_first_and_becomes_a_benchmark_that_runs_elsewhere(suite):
    graphs = pytest.importorskip("tests.graphs")
    text = """(float[1, 64, 64, 64] x) => (float[1, 4, 32, 32] y) {
        [slow] a = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (x, w)
        [after] b = Relu (a)
        [quick] y = Conv (b, v)
    }"""
    graphs.parsed(suite.root / "m.onnx", text, w=(128, 64, 3, 3), v=(4, 128, 1, 1))
    suite.row(
        "m",
        framework="onnx",
        source="m.onnx",
        atol="0.01",
        flags="--iree-llvmcpu-target-cpu=generic",
    )
    assert "make one with --against" in suite.shark("analyze", "m", "--extract=1").output
    assert suite.shark("analyze", "m", "--against=torch").status == 2
    ran = suite.shark("analyze", "m", "--against=onnxruntime")
    assert ran.status == 0 and "not matched" in ran.output, ran.output
    folder = suite.root / "shark_analysis/m_onnx_static_cpu"
    found = json.loads((folder / "gap.json").read_text())["gap"]
    assert [line["layers"][0] for line in found["lines"]] == ["slow", "quick"]
    assert (folder / "gap.png").read_bytes().startswith(b"\x89PNG")

    assert "close: slow" in suite.shark("analyze", "m", "--extract=slov").output
    assert suite.shark("analyze", "m", "--extract=1").status == 0
    moved = shutil.move(folder / "layer_slow", suite.root / "sent")
    shutil.rmtree(suite.cache)
    assert (moved / "layer.mlir").read_text().count("onnx.Conv") == 1
    tools = [str(Tools().path(x).parent) for x in ("iree-compile", "iree-benchmark-module")]
    env = {"PATH": os.pathsep.join([*tools, os.defpath])}
    rerun = subprocess.run([moved / "benchmark.sh"], env=env, capture_output=True, text=True)
    assert "BM_main" in rerun.stdout, rerun.stderr
