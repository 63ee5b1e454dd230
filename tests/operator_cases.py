"""ONNX's own operator cases, made at run time, and IREE's verdict on them without the suite."""

import importlib
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from shark.toolchain.devices import BACKENDS
from shark.toolchain.tools import Tools

_WRITERS = {
    "tensor_type": numpy_helper.from_array,
    "sequence_type": numpy_helper.from_list,
    "optional_type": numpy_helper.from_optional,
}


def collect(*modules):
    """The cases that these modules of ONNX make when imported. All of them take half a minute."""
    from onnx.backend.test.case import node

    with warnings.catch_warnings(action="ignore"):
        for name in modules:
            importlib.import_module(f"{node.__name__}.{name}")
        found = node._NodeTestCases if modules else node.collect_testcases()
    return sorted(found, key=lambda case: case.name)


def write(case, folder):
    """The layout of ONNX's own test data."""
    (data := folder / "test_data_set_0").mkdir(parents=True)
    onnx.save(case.model, folder / "model.onnx")
    sides = zip(
        ("input", "output"),
        (case.model.graph.input, case.model.graph.output),
        case.data_sets[0],
        strict=True,
    )
    for role, declared, values in sides:
        for index, (info, value) in enumerate(zip(declared, values, strict=True)):
            if not isinstance(value, onnx.TensorProto):
                value = np.asarray(value) if np.isscalar(value) else value
                value = _WRITERS[info.type.WhichOneof("value")](value, info.name)
            (data / f"{role}_{index}.pb").write_bytes(value.SerializeToString())


def bare_verdict(folder, rtol, atol, seconds=None):
    """The stage at which IREE's own importer, compiler and runner fail, or None.

    Each tool's time is added to the Counter `seconds`.
    """

    def fails(*command):
        start = time.perf_counter()
        try:
            return subprocess.run(command, cwd=folder, capture_output=True, timeout=60).returncode
        except subprocess.TimeoutExpired:
            return True
        finally:
            if seconds is not None:
                seconds[Path(command[0]).name] += time.perf_counter() - start

    def tensors(role):
        paths = sorted(folder.glob(f"*/{role}_*.pb"), key=lambda x: (len(x.name), x.name))
        return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]

    model = onnx.load(folder / "model.onnx")
    upgrade = ["--opset-version=17"] * any(
        not x.domain and x.version < 17 for x in model.opset_import
    )
    importer = [
        sys.executable,
        "-m",
        "iree.compiler.tools.import_onnx",
        "model.onnx",
        "-o",
        "m.mlir",
    ]
    if fails(*importer, *upgrade) and fails(*importer):
        return "import"
    flags = [*BACKENDS["cpu"].flags, "--iree-llvmcpu-target-cpu=host"]
    if any(x.dtype in (np.float64, np.complex128) for x in tensors("input") + tensors("output")):
        flags += ["--iree-input-demote-f64-to-f32=false"]
    if fails(Tools().path("iree-compile"), "m.mlir", *flags, "-o", "m.vmfb"):
        return "compile"
    words, goldens = [], tensors("output")
    for index, array in enumerate(tensors("input")):
        (folder / f"in{index}.bin").write_bytes(array.tobytes())
        words.append(
            f"--input={'x'.join([*map(str, array.shape), _element(array)])}=@in{index}.bin"
        )
    words = [Tools().path("iree-run-module"), "--module=m.vmfb", "--device=local-task", *words]
    if fails(*words, *(f"--output=@out{index}.bin" for index in range(len(goldens)))):
        return "run"
    listing = subprocess.run(
        [*words, "--output_max_element_count=0"], cwd=folder, capture_output=True
    )
    for index, (golden, line) in enumerate(
        zip(goldens, listing.stdout.split(b"\n")[2::2], strict=False)
    ):
        actual = np.frombuffer((folder / f"out{index}.bin").read_bytes(), golden.dtype)
        if tuple(int(x) for x in line.split(b"=")[0].split(b"x") if x.isdigit()) != golden.shape:
            return "compare"
        pair = actual, golden.reshape(-1)
        exact = golden.dtype.kind in "iub"
        if not (
            np.array_equal(*pair)
            if exact
            else np.allclose(*(x.astype(complex) for x in pair), rtol, atol, True)
        ):
            return "compare"
    return None


def _element(array):
    from shark.schema.inputs import TYPE_OF_DTYPE

    return TYPE_OF_DTYPE[array.dtype.name]
