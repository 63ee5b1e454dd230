"""shark bundle: what it writes runs with IREE's runtime alone, and is the module that passed."""

import hashlib
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from shark.toolchain.tools import Tools
from tests.boards import arm, arm_runtime  # noqa: F401
from tests.graphs import parsed
from tests.programs import X, binary
from tests.suite import x86_only

# ruff: noqa: F811

WEIGHTED = "(float[batch,64] x) => (float[batch,64] y) { y = MatMul(x, w) }"
KINDS = """func.func @forward(%x: tensor<4xf32>)
    -> (tensor<4xi1>, tensor<4xbf16>, tensor<4xi8>, tensor<f32>) {
  %two = arith.constant dense<2.5> : tensor<4xf32>
  %hundreds = arith.constant dense<60.0> : tensor<4xf32>
  %over = arith.cmpf ogt, %x, %two : tensor<4xf32>
  %narrow = arith.truncf %x : tensor<4xf32> to tensor<4xbf16>
  %large = arith.mulf %x, %hundreds : tensor<4xf32>
  %bytes = arith.fptoui %large : tensor<4xf32> to tensor<4xi8>
  %first = tensor.extract_slice %x[0] [1] [1] : tensor<4xf32> to tensor<f32>
  return %over, %narrow, %bytes, %first : tensor<4xi1>, tensor<4xbf16>, tensor<4xi8>, tensor<f32>
}"""


def run_in(folder, *command):
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def run_module(folder, *flag_files, tool=None):
    flags = (f"--flagfile={name}.flags" for name in ("run", *flag_files))
    return run_in(folder, *(tool or [Tools().path("iree-run-module")]), *flags)


def described(folder):
    return json.loads((folder / "bundle.json").read_text())


def assert_runs(folder):
    assert "result[0]" in run_module(folder).stdout
    checked = run_module(folder, "check")
    assert "[SUCCESS]" in checked.stdout, checked
    example = run_in("/", sys.executable, "-I", folder / "example.py")
    assert example.returncode == 0, example.stderr
    assert example.stdout.count("from the sample's output: 0\n") == len(
        described(folder)["sample"]["outputs"]
    )


@pytest.mark.slow
def test_a_bundle_is_the_module_that_passed_and_runs_wherever_it_is_moved(suite):
    parsed(suite.root / "m.onnx", WEIGHTED, w=(64, 64))
    words = ["m.onnx", "--inputs=batch=2/1..9", "--run_flags=--device_allocator=caching"]
    ran = suite.shark("bundle", *words, "--dynamic", "-o", "made")
    assert ran.status == 0 and "this kind of CPU alone" in ran.output, ran.output
    passed = suite.shark("check", *words).result("m.onnx", "dynamic")
    shutil.rmtree(suite.cache)
    folder = (suite.root / "made").rename(suite.root / "an @ and a space")
    bundle = described(folder)
    assert hashlib.sha256((folder / "module.vmfb").read_bytes()).hexdigest() == passed["module"]
    assert bundle["compile_flags"] == passed["flags"] and bundle["weights"]
    assert "--device_allocator=caching\n" in (folder / "run.flags").read_text()
    [function] = bundle["functions"]
    assert function["inputs"] == [
        {"name": "x", "type": "f32", "dtype": "float32", "shape": ["batch", 64]}
    ]
    assert function["ranges"] == {"batch": [1, 9]}
    assert "batch is from 1 to 9" in (folder / "README.md").read_text()
    assert_runs(folder)
    np.ones((2, 64), np.float32).tofile(folder / "input0.bin")
    assert run_module(folder, "check").returncode == 1


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
@pytest.mark.slow
def test_outputs_of_any_type_are_run_and_checked(suite, device, request):
    import ml_dtypes

    if device == "vulkan":
        request.getfixturevalue("vulkan")
        suite.entry("m")
    else:
        goldens = [X > 2.5, X.astype(ml_dtypes.bfloat16), (X * 60).astype(np.uint8), X[0]]
        suite.entry("m", KINDS, sets=[([X], goldens)])
    ran = suite.shark("bundle", "m", "--device", device)
    assert ran.status == 0, ran.output
    assert_runs(folder := suite.root / "shark_bundle")
    (folder / "output0.bin").write_bytes(bytes((folder / "output0.bin").stat().st_size))
    assert run_module(folder, "check").returncode == 1


def test_a_model_that_fails_is_refused_whatever_its_mark_and_the_last_bundle_stays(suite):
    suite.entry("m")
    assert suite.shark("bundle", "m").status == 0
    before = {path: path.read_bytes() for path in (suite.root / "shark_bundle").iterdir()}
    suite.entry("m", binary("arith.mulf"), cells={"xfail_cpu": "compare"})
    ran = suite.shark("bundle", "m", "--update_tank")
    assert ran.status == 1 and "failed at compare" in ran.output and "no bundle" in ran.output
    assert before == {path: path.read_bytes() for path in (suite.root / "shark_bundle").iterdir()}


@pytest.mark.parametrize(
    ("words", "why"),
    [
        (["--device=android-arm64"], "only compiled for"),
        (["--dynamic"], "was not checked"),
        (["-o", "."], "README.md is not the suite's"),
    ],
)
def test_what_was_not_checked_or_would_replace_a_file_is_refused(suite, words, why):
    suite.entry("m")
    (suite.root / "README.md").write_text("mine")
    ran = suite.shark("bundle", "m", *words)
    assert ran.status == 2 and why in ran.output, ran.output
    assert not list(suite.root.glob("**/bundle.json"))
    assert (suite.root / "README.md").read_text() == "mine"


@x86_only
@pytest.mark.slow
def test_a_bundle_for_arm_runs_under_qemu(suite, arm):
    suite.entry("m")
    ran = suite.shark("bundle", "m", "--device=arm64")
    assert ran.status == 0 and "CPU alone" not in ran.output, ran.output
    assert "aarch64" in described(folder := suite.root / "shark_bundle")["runs_on"]
    runtime, prefix = arm
    tool = [*prefix, next(runtime.glob("**/_runtime_libs/iree-run-module"))]
    assert "[SUCCESS]" in run_module(folder, "check", tool=tool).stdout
    assert run_module(folder, "check").returncode != 0
