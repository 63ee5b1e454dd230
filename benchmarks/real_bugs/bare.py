"""Showing a bug with IREE's own tools and the framework, and nothing of the suite."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.real_bugs.corpus import MODEL_FILES, Entry

CPU_FLAGS = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
)
RIGHT = {"rtol": 1e-3, "atol": 1e-4}
WRONG = {"rtol": 1e-2, "atol": 1e-2}  # far beyond rounding, f16's included


def install(release: str, folder: Path) -> None:
    if folder.exists():
        return
    partial = folder.with_name(f"{release}.partial")
    wanted = [f"iree-base-{part}=={release}" for part in ("compiler", "runtime")]
    options = ["--quiet", "--upgrade", "--no-deps", "--no-compile", "--only-binary=:all:"]
    pip = [sys.executable, "-m", "pip", "install", *options]
    subprocess.run([*pip, "--target", partial, *wanted], check=True)
    partial.rename(folder)


def import_model(entry: Entry, folder: Path) -> tuple[str, list[np.ndarray]]:
    """The model in `folder` as MLIR, and the framework's answer to the witness."""
    path, witness = folder / MODEL_FILES[entry.bug.framework], entry.bug.witness
    match entry.bug.framework:
        case "onnx":
            import onnxruntime

            options = onnxruntime.SessionOptions()
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            session = onnxruntime.InferenceSession(path, options)
            names = [each.name for each in session.get_inputs()]
            answer = session.run(None, dict(zip(names, witness, strict=True)))
            importer = [sys.executable, "-m", "iree.compiler.tools.import_onnx", path]
            return subprocess.check_output(importer, text=True), answer
        case "torch":
            import torch
            from iree.turbine import aot

            program = torch.export.load(path)
            answer = program.module()(*map(torch.tensor, witness)).detach().numpy()
            return aot.export(program).mlir_module.get_asm(), [answer]
        case "jax":
            import jax

            function, example = entry.make_model()
            return jax.jit(function).lower(*example).as_text(), [np.asarray(function(*witness))]
    text, function, _ = entry.make_model()
    return text, [function(*witness)]


def verdict(entry: Entry, mlir: str, answer: list[np.ndarray], release: Path) -> str:
    """What a release makes of the witness: `right`, `wrong`, or why it is neither."""
    with tempfile.TemporaryDirectory() as scratch:
        try:
            outputs = _run(entry, mlir, answer, release, Path(scratch))
        except subprocess.SubprocessError as error:
            return f"no result: {error}"
    pairs = list(zip(outputs, answer, strict=True))
    if all(_agree(actual, expected, RIGHT) for actual, expected in pairs):
        return "right"
    if all(_agree(actual, expected, WRONG) for actual, expected in pairs):
        return "slightly off"
    return "wrong"


def _run(
    entry: Entry, mlir: str, answer: list[np.ndarray], release: Path, folder: Path
) -> list[np.ndarray]:
    def call(tool: str, *arguments: str) -> None:
        argv = [release / "iree" / tool, *arguments]
        subprocess.run(argv, cwd=folder, check=True, capture_output=True, timeout=120)

    modules = {"model": mlir}
    if entry.bug.calls > 1:
        modules["caller"] = _caller(entry.bug.witness, answer[0], entry.bug.calls)
    arguments = ["--device=local-task", "--function=main"]
    for name, text in modules.items():
        (folder / f"{name}.mlir").write_text(text)
        call("compiler/_mlir_libs/iree-compile", f"{name}.mlir", *CPU_FLAGS, "-o", f"{name}.vmfb")
        arguments.append(f"--module={name}.vmfb")
    for index, array in enumerate(entry.bug.witness):
        (folder / f"input{index}.bin").write_bytes(array.tobytes())
        arguments.append(f"--input={_type(array)}=@input{index}.bin")
    outputs = [folder / f"output{index}.npy" for index in range(len(answer))]
    call("_runtime_libs/iree-run-module", *arguments, *(f"--output=@{path}" for path in outputs))
    return [np.load(path) for path in outputs]


def _caller(inputs: list[np.ndarray], output: np.ndarray, calls: int) -> str:
    """A module that calls the model several times, since iree-run-module makes only one call."""
    names = [f"%x{index}" for index in range(len(inputs))]
    types = [f"tensor<{_type(array)}>" for array in inputs]
    result = f"tensor<{_type(output)}>"
    signature = f"({', '.join(types)}) -> {result}"
    parameters = ", ".join(f"{name}: {kind}" for name, kind in zip(names, types, strict=True))
    call = f"func.call @module.main({', '.join(names)}) : {signature}"
    lines = [
        "module @caller {",
        f"func.func private @module.main{signature}",
        f"func.func @main({parameters}) -> {result} {{",
        *(f"%y{index} = {call}" for index in range(calls)),
        f"return %y{calls - 1} : {result}",
        "}}",
    ]
    return "\n".join(lines)


def _type(array: np.ndarray) -> str:
    element = f"{'f' if array.dtype.kind == 'f' else 'i'}{8 * array.itemsize}"
    return "x".join([*map(str, array.shape), element])


def _agree(actual: np.ndarray, expected: np.ndarray, tolerance: dict[str, float]) -> bool:
    if actual.shape != expected.shape:
        return False
    actual = actual.view(expected.dtype)  # IREE's integers have no sign
    if expected.dtype.kind != "f":
        return np.array_equal(actual, expected)
    return np.allclose(actual, expected, equal_nan=True, **tolerance)
