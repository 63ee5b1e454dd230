"""The Python API. `shark` exports all of it."""

import copy
import dataclasses
import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from shark.catalog.read import adhoc_row
from shark.errors import CheckFailed, StageError, UsageError
from shark.frontends.protocol import request_of
from shark.frontends.proven import why_outside
from shark.frontends.specs import describe_arrays
from shark.pipeline import run_case
from shark.pipeline.compile import compile_module, plan_module
from shark.pipeline.context import Context, case_context, row_context
from shark.pipeline.device import find_device
from shark.pipeline.import_ import program_of
from shark.pipeline.obtain import obtain
from shark.report.terminal import failure
from shark.schema.case import Case
from shark.schema.entry import Entry, Signature
from shark.schema.names import SHAPES
from shark.schema.result import CaseResult
from shark.schema.row import Row, Tolerance
from shark.schema.tensors import Array, describe, type_of
from shark.settings import Settings, from_words
from shark.store import manifests
from shark.system import machine_lock
from shark.toolchain.builds import builds_of
from shark.toolchain.module import Module

__all__ = ["CaseResult", "CompiledModel", "check", "compile"]


def check(
    model: Any,
    *example: Any,
    inputs: str = "",
    framework: str = "",
    device: str = "cpu",
    flags: Sequence[str] = (),
    rtol: float = Tolerance.rtol,
    atol: float | Literal["auto"] = Tolerance.atol,
    min_snr: float | None = None,
    cache: str | os.PathLike[str] | None = None,
    data: str | os.PathLike[str] = "",
    dtype: str = "",
    min_cosine: float | None = None,
    extreme: bool = False,
) -> list[CaseResult]:
    """Compile and run a model, and raise CheckFailed unless it gives its framework's answers.

    `model` is a torch module, or anything that the list's `source` column takes, such as the path
    of an ONNX file. `example` is one set of arrays or tensors; `inputs` describes them instead, as
    the list's column does. Returns the static result, and the dynamic one if there is one.
    """
    gates = {"rtol": rtol, "atol": atol, "min_snr": min_snr, "min_cosine": min_cosine}
    if (rtol, atol) == (Tolerance.rtol, Tolerance.atol):  # as empty cells, which `dtype` may fill
        gates |= {"rtol": None, "atol": None}
    row = _row(model, framework, inputs, flags, data=os.fspath(data), dtype=dtype, **gates)
    settings = dataclasses.replace(_settings(device, cache), extreme=extreme)
    results = []
    with row_context(row, settings) as context:
        entry = _entry(model, example, row, context)
        for shape in SHAPES:
            result = run_case(Case(row, shape, builds_of(settings)[0]), settings, entry=entry)
            if result.outcome == "passed":
                results.append(result)
            elif result.red or not results:
                raise CheckFailed(failure(result))
    return results


class CompiledModel:
    """Made by `compile`. Call it on NumPy arrays: it returns one array, or a tuple of several.

    A model with state keeps it from call to call.
    """

    def __init__(self, module: Module) -> None:
        from shark.toolchain.loaded import Loaded

        self._example = module.program.sets[0]
        function = module.program.function_of(self._example)
        self._signature = module.program.signatures.get(function, Signature())
        self._known = {tuple(x.shape for x in each.inputs) for each in module.program.sets}
        self._loaded = Loaded(
            module.path,
            module.archives,
            function,
            module.device.uri,
            module.run_flags,
        )

    def __call__(self, *inputs: Any) -> Any:
        arrays = [np.asarray(each) for each in inputs]
        if [type_of(x) for x in arrays] != [x.type for x in self._example.inputs]:
            wanted = ", ".join(describe(x.type, x.shape) for x in self._example.inputs)
            given = describe_arrays(arrays)
            raise UsageError(f"the model takes inputs such as ({wanted}), not ({given})")
        if (shapes := tuple(array.shape for array in arrays)) not in self._known:
            if problem := why_outside(self._signature, shapes):
                raise UsageError(f"the model does not take ({describe_arrays(arrays)}): {problem}")
            self._known.add(shapes)
        outputs: list[Array] = self._loaded(arrays)
        for position, golden in zip(self._example.positions, self._example.goldens, strict=True):
            if golden.type.startswith("ui"):  # IREE's integers are signless
                outputs[position] = outputs[position].view(f"u{outputs[position].itemsize}")
        return outputs[0] if len(outputs) == 1 else tuple(outputs)


def compile(
    model: Any,
    *example: Any,
    inputs: str = "",
    framework: str = "",
    device: str = "cpu",
    flags: Sequence[str] = (),
    dynamic: bool = False,
    cache: str | os.PathLike[str] | None = None,
    data: str | os.PathLike[str] = "",
    dtype: str = "",
) -> CompiledModel:
    """Compile a model and load it into this process. Its answers are not checked.

    With `dynamic`, a named dimension takes any size that the exported program is right for.
    """
    row = _row(model, framework, inputs, flags, data=os.fspath(data), dtype=dtype)
    settings = _settings(device, cache)
    case = Case(row, "dynamic" if dynamic else "static", builds_of(settings)[0])
    if case.build.runner != "local":
        raise UsageError(
            f"this process cannot load a module for {device}, which does not run on this machine "
            "itself; use shark.check, or `shark check --compile_only` for the module alone"
        )
    with case_context(case, settings) as context:
        entry = _entry(model, example, row, context)
        with machine_lock.shared():
            found = find_device(case, context)
            entry = entry or obtain(row, [case.shape], context)
            plan = plan_module(entry, program_of(entry, case.shape), found, case, context)
            return CompiledModel(compile_module(plan, row, context))


def _settings(device: str, cache: str | os.PathLike[str] | None) -> Settings:
    settings = from_words([f"--device={device}", f"--local_tank_cache={cache or ''}"], tank_url="")
    if len(settings.device) != 1:
        raise UsageError(f"{device!r} names several devices; give one")
    return settings


def _is_source(model: Any) -> bool:
    return isinstance(model, str | os.PathLike)


def _row(
    model: Any, framework: str, inputs: str, flags: Sequence[str], **cells: float | str | None
) -> Row:
    given = {
        name: value if isinstance(value, str) else repr(float(value))
        for name, value in cells.items()
        if value is not None
    }
    if _is_source(model):
        given |= {"source": os.fspath(model), "framework": framework}
    elif "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module):
        given |= {"model_name": type(model).__name__, "framework": "torch"}
    else:
        raise UsageError(f"expected a torch module or a path, not {type(model).__name__}")
    words = flags if isinstance(flags, str) else shlex.join(flags)
    return adhoc_row({**given, "inputs": inputs, "flags": words})


def _entry(model: Any, example: Sequence[Any], row: Row, context: Context) -> Entry | None:
    """The entry of a model that only this process can see. None for one that has a source."""
    if _is_source(model) and not example:
        return None
    from shark.frontends.build import write_entry
    from shark.frontends.worker import framework_failure

    cache = context.cache
    request = request_of(row, context.settings.extreme)
    slot = cache.entry_slot("python", row.folder)
    with machine_lock.shared(), cache.scratch() as scratch:
        try:
            manifest = write_entry([_wrap(model, example, row)], request, scratch)
        except Exception as error:
            raise CheckFailed(f"{row.name} failed at import: {framework_failure(error)}") from error
        with cache.filling(slot):
            return manifests.seal(cache, scratch, manifest, slot, context.held)


def _wrap(model: Any, example: Sequence[Any], row: Row) -> Any:
    if not _is_source(model):
        from shark.frontends.torch.model import TorchModel

        return TorchModel(copy.deepcopy(model), example)  # exporting marks a module's weights
    if row.framework != "onnx" or not Path(model).is_file():
        raise StageError("example arrays go with a torch module or an ONNX file; use inputs=")
    from shark.frontends.onnx.sources import with_example

    return with_example(Path(model), [np.asarray(each) for each in example])
