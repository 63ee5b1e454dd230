"""Calling a compiled module with iree-run-module."""

import re
from pathlib import Path

import numpy as np

from shark.errors import StageError
from shark.schema import tensors
from shark.schema.entry import InputSet, Tensor
from shark.schema.inputs import TYPES
from shark.schema.tensors import Array
from shark.system import process
from shark.system.journal import Journal
from shark.text import excerpt
from shark.toolchain.module import Module


def run_module(module: Module, each: InputSet, scratch: Path, journal: Journal) -> list[Array]:
    """The outputs as the module gives them, whatever the goldens lead one to expect."""
    argv = module.command("iree-run-module", each)

    def write(suffix: str, count: int) -> tuple[process.Finished, list[Path]]:
        files = [scratch / f"output{index}.{suffix}" for index in range(count)]
        for file in files:
            file.unlink(missing_ok=True)
        return process.run([*argv, *(f"--output=@{file}" for file in files)], journal), files

    try:
        if all(tensors.in_numpy(golden.type) for golden in each.goldens):
            finished, files = write("npy", len(each.goldens))
            if "outputting results" not in finished.stderr:
                require_success(finished)
                return [np.load(file) for file in files]
        # .npy cannot carry these outputs, or their number is another: ask, then take raw bytes.
        listing = require_success(
            process.run([*argv, "--output_max_element_count=0"], journal)
        ).stdout
        results = _results(listing)
        finished, files = write("bin", len(results))
        require_success(finished)
        return [
            tensors.load(scratch, Tensor("", element, shape, file.name))
            for (element, shape), file in zip(results, files, strict=True)
        ]
    except (FileNotFoundError, ValueError, EOFError) as error:
        raise StageError(f"iree-run-module left an output absent or cut short: {error}") from error


def require_success(finished: process.Finished, tool: str = "iree-run-module") -> process.Finished:
    if not finished.status:
        return finished
    # A status reads "file.c:12: CODE; what happened; while doing this; the whole signature".
    text = re.sub(r"^\S+\.\w+:\d+: |; `a?sync func .*", "", finished.stderr, flags=re.MULTILINE)
    message = excerpt(text, 3) or f"{tool} exited with status {finished.status}"
    if "[vkSignalSemaphore] VK_ERROR_DEVICE_LOST" in text and "creating VM context" in text:
        # It comes and goes, so a mark for it would be red on most runs.
        hint = "this is a race while the weights load, seen on lavapipe: run the case again"
        raise StageError(f"{message}\n{hint}", "machine")
    raise StageError(message, "setup" if "FLAGS ERROR" in text or "flag" in text[:80] else "error")


def _results(listing: str) -> list[tuple[str, tuple[int, ...]]]:
    results = []
    for kind, value in re.findall(r"^result\[\d+\]: (.*)\n?((?!result).*)", listing, re.MULTILINE):
        match = re.match(r"((?:\d+x)*)s?(\w+)=", value)
        if kind != "hal.buffer_view" or not match or match[2] not in TYPES:
            raise StageError(f"unsupported: the function returns {kind} {value[:60]}".strip())
        results.append((match[2], tuple(int(dim) for dim in match[1].split("x") if dim)))
    return results
