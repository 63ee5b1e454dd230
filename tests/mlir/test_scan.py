"""shark scan, on the layouts that IREE's own suites have."""

import json
import os
import sys

import numpy as np
import pytest

from shark.catalog.read import read_rows
from tests.programs import DOUBLE, X, binary

ONNX = """func.func @test_add(%x: !torch.vtensor<[2],ui8>) -> !torch.vtensor<[2],ui8>
    attributes {torch.onnx_meta.ir_version = 7 : si64, torch.onnx_meta.opset_version = 17 : si64} {
  %0 = torch.operator "onnx.Add"(%x, %x)
      : (!torch.vtensor<[2],ui8>, !torch.vtensor<[2],ui8>) -> !torch.vtensor<[2],ui8>
  return %0 : !torch.vtensor<[2],ui8>
}"""
FLAGS = "--input=4xf32=1\n--expected_output=4xf32=2\n"


def lay_out(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            np.save(root / name, content)
        else:
            (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def described(expected):
    formula = {"Formula": {"shape": [4], "dtype": "float32", "coeff": 2, "offset": -1}}
    call = {"function_name": "forward", "seed": 9, "rtol": 0.01, "atol": 0.002, "mode": "compare"}
    return json.dumps({**call, "flat_args": [formula], "expected_output": [expected]})


@pytest.mark.slow
def test_a_peers_suite_runs_as_it_lies(suite):
    np.random.seed(9)
    drawn = (2 * np.random.rand(4) - 1).astype(np.float32)
    files = {
        "onnx/test_add/model.mlir": ONNX,
        "onnx/test_add/input_0.bin": bytes([1, 100]),
        "onnx/test_add/output_0.bin": bytes([2, 200]),
        "onnx/test_add/run_module_io_flags.txt": (
            "--input=2xi8=@input_0.bin\n--expected_output=2xi8=@output_0.bin\n"
        ),
        "torch/AB/test.mlir": DOUBLE,
        "torch/AB/run_module_io.json": described({"url": None, "value": "expected_result_0.npy"}),
        "torch/AB/expected_result_0.npy": drawn * 2,
        "torch/far/test.mlir": DOUBLE,
        "torch/far/run_module_io.json": described({"url": "http://127.0.0.1/a.npy", "value": None}),
        "sets/model.mlir": DOUBLE,
        "sets/one/input_0.npy": X,
        "sets/one/output_0.npy": X * 2,
        "flat/add.mlir": DOUBLE,
        "flat/add_half.mlir": binary(kind="4xbf16"),
        "flat/add_flags.txt": "--flagfile=add_inputs.txt\n--expected_output=4xf32=2",
        "flat/add_inputs.txt": "--input=4xf32=1",
        "flat/add_loose.txt": FLAGS + "--expected_f32_threshold=1.5f",
        "flat/add_half.flags": FLAGS.replace("f32", "bf16"),
        "flat/alone.mlir": DOUBLE,
        "flat/stray.txt": FLAGS,
        "misfit/model.mlir": binary(kind="5xf32"),
        "misfit/flags.txt": FLAGS,
        "garbled/model.mlir": "not MLIR",
        "garbled/flags.txt": FLAGS,
        ".hidden/model.mlir": DOUBLE,
    }
    lay_out(suite.root / "peer", files)
    ran = suite.shark("scan", "peer", "-o", "lists/peer.csv")
    assert ran.status == 0, ran.output
    rows = read_rows(suite.root / "lists/peer.csv")
    assert {row.name: (row.data, row.atol) for row in rows} == {
        "flat/add/add_flags": ("../peer/flat/add_flags.txt", 1e-4),
        "flat/add/add_loose": ("../peer/flat/add_loose.txt", 1.5),
        "flat/add_half": ("../peer/flat/add_half.flags", 0.01),
        "onnx/test_add": ("../peer/onnx/test_add/run_module_io_flags.txt", 1e-4),
        "sets": ("../peer/sets", 1e-4),
        "torch/AB": ("../peer/torch/AB/run_module_io.json", 0.002),
        "torch/far": ("../peer/torch/far/run_module_io.json", 0.002),
    }
    skipped = dict(x.split(": ", 1) for x in ran.output.splitlines() if x.startswith("skipped"))
    reasons = {
        "flat/alone.mlir": "no data",
        "flat/stray.txt": "several MLIR files",
        "misfit/flags.txt": "expected f32[5], found f32[4]",
        "garbled/model.mlir": "cannot parse",
        "garbled/flags.txt": "garbled/model.mlir, which is skipped",
    }
    assert len(skipped) == len(reasons)
    assert all(reason in skipped[f"skipped {name}"] for name, reason in reasons.items())

    written = (suite.root / "lists/peer.csv").read_bytes()
    again = suite.shark("scan", "peer/sets", "-o", "lists/peer.csv")
    assert again.status == 2 and "--force" in again.output
    assert (suite.root / "lists/peer.csv").read_bytes() == written
    for name in ("onnx/test_add", "torch/AB"):
        checked = suite.shark("check", name, "--models=lists/peer.csv")
        assert checked.status == 0, checked.output


def test_a_folder_without_cases_gives_no_list(suite):
    ran = suite.shark("scan", "tank")
    assert ran.status == 2 and "no .mlir" in ran.output
    assert not suite.list.exists()


def test_every_file_is_in_a_case_or_is_named(suite):
    arrays = {"input_0.npy": X, "output_0.npy": X * 2}
    files = {
        "upper/MODEL.MLIR": DOUBLE,
        "upper/flags.txt": FLAGS,
        "upper/titled.txt": f"Second set\n{FLAGS}",
        "upper/pointer.flags": "version https://git-lfs.github.com/spec/v1\n",
        "upper/._flags.txt": b"\0\5\26\7",
        "upper/t.tiff": b"II*\0",
        "upper/loose.npy": X,
        **{f"upper/far/down/here/{name}": array for name, array in arrays.items()},
        "homeless/flags.txt": FLAGS,
        "../outside/model.mlir": DOUBLE,
        "../outside/flags.txt": "--flagfile=inputs.txt\n--expected_output=4xf32=2",
        "../outside/inputs.txt": "--input=4xf32=1",
    }
    lay_out(suite.root / "peer", files)
    (suite.root / "peer/linked").symlink_to("../outside")
    (suite.root / "peer/upper/gone.npz").symlink_to("nowhere")
    ran = suite.shark("scan", "peer")
    listed = {row.data for row in read_rows(suite.list)}
    assert listed == {"peer/upper/flags.txt", "peer/upper/far", "peer/linked/flags.txt"}
    skipped = [x.split()[1] for x in ran.output.splitlines() if x.startswith("skipped")]
    names = ("titled.txt", "pointer.flags", "loose.npy", "gone.npz")
    assert sorted(skipped) == sorted(["homeless/flags.txt:", *(f"upper/{x}:" for x in names)])
    assert "neither MLIR nor data: upper/t.tiff\n" in ran.output and "._" not in ran.output


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS allows no such name")
def test_a_folder_with_a_latin_1_name_is_named_and_the_rest_is_listed(suite):
    for folder in ("good", os.fsdecode(b"caf\xe9")):
        lay_out(suite.root / "peer" / folder, {"model.mlir": DOUBLE, "flags.txt": FLAGS})
    ran = suite.shark("scan", "peer")
    assert ran.status == 0 and r"caf\xe9/model.mlir: its path is not UTF-8" in ran.output
    assert [row.name for row in read_rows(suite.list)] == ["good"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_mlir_may_have_a_byte_order_mark(suite, encoding):
    lay_out(suite.root, {"m.mlir": DOUBLE.encode(encoding), "flags.txt": FLAGS})
    ran = suite.shark("check", "m.mlir", "--data=flags.txt")
    assert ran.status == 0, ran.output
