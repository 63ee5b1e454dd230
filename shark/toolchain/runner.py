"""Calling a compiled module with iree-run-module."""

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path

from shark.errors import StageError
from shark.schema import tensors
from shark.schema.entry import InputSet, Tensor
from shark.schema.inputs import TYPES
from shark.schema.tensors import Array
from shark.system import process
from shark.system.journal import Journal
from shark.text import first_line
from shark.toolchain.diagnostics import DeviceLost, OutputsUnwritten, run_failure
from shark.toolchain.module import Module

TOOL = "iree-run-module"


def run_module(module: Module, each: InputSet, scratch: Path, journal: Journal) -> list[Array]:
    """The outputs as the module gives them, whatever the goldens lead one to expect.

    Those that later sets take as inputs are left in `scratch`.
    """
    outputs = _outputs(module, each, scratch, journal)
    for tensor, array in zip(reversed(each.carried), reversed(outputs), strict=False):
        if (array.shape, array.dtype) != (tensor.shape, tensors.dtype_of(tensor.type)):
            got = tensors.describe(tensors.type_of(array), array.shape)
            wanted = tensors.describe(tensor.type, tensor.shape)
            raise StageError(f'the output "{tensor.name}" is {got}, and should be {wanted}')
        tensors.save(scratch, tensor.file, tensor.name, array)
    return outputs


def _outputs(module: Module, each: InputSet, scratch: Path, journal: Journal) -> list[Array]:
    argv = module.command(TOOL, each, scratch)

    manifest = module.entry.manifest
    users_call = manifest.plain or manifest.framework == "mlir"

    def call(*flags: str) -> process.Finished:
        return run_tool(TOOL, [*argv, *flags], journal, users_call)

    def write(suffix: str, count: int) -> list[Path]:
        files = [scratch / f"output{index}.{suffix}" for index in range(count)]
        for file in files:
            file.unlink(missing_ok=True)
        call(*(f"--output=@{file}" for file in files))
        return files

    try:
        if all(tensors.in_numpy(x.output_type or x.type) for x in (*each.goldens, *each.carried)):
            with contextlib.suppress(OutputsUnwritten):
                return [tensors.load_npy(file) for file in write("npy", each.output_count)]
        # .npy cannot carry these outputs, or their number is another: ask, then take raw bytes.
        results = _results(call("--output_max_element_count=0").stdout)
        files = write("bin", len(results))
        return [
            tensors.load(scratch, Tensor("", element, shape, file.name))
            for (element, shape), file in zip(results, files, strict=True)
        ]
    except (FileNotFoundError, ValueError, EOFError) as error:
        raise StageError(f"iree-run-module left an output absent or cut short: {error}") from error


def run_tool(
    tool: str, argv: Sequence[object], journal: Journal, users_call: bool = False
) -> process.Finished:
    """Run one of the runtime's tools, and raise unless it succeeds. A lost device is retried."""
    try:
        return _run_once(tool, argv, journal, users_call)
    except DeviceLost as error:
        journal.warn(
            f"{journal.label}: retried once, after the device was lost: {first_line(error)}"
        )
    return _run_once(tool, argv, journal, users_call)


def _run_once(
    tool: str, argv: Sequence[object], journal: Journal, users_call: bool
) -> process.Finished:
    finished = process.run(argv, journal, name=tool)
    if finished.status:
        raise run_failure(finished, tool, users_call)
    return finished


def _results(listing: str) -> list[tuple[str, tuple[int, ...]]]:
    results = []
    for kind, value in re.findall(r"^result\[\d+\]: (.*)\n?((?!result).*)", listing, re.MULTILINE):
        match = re.match(r"((?:\d+x)*)s?(\w+)=", value)
        if kind != "hal.buffer_view" or not match or match[2] not in TYPES:
            raise StageError(f"unsupported: the function returns {kind} {value[:60]}".strip())
        results.append((match[2], tuple(int(dim) for dim in match[1].split("x") if dim)))
    return results
