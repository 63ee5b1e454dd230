"""The Python API. `shark` exports all of it."""

import dataclasses
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from shark.bench.engines import PYTHON
from shark.catalog.read import adhoc_row
from shark.compiled import CompiledModel
from shark.errors import CheckFailed, UsageError
from shark.frontends.live import LiveModel, is_array, is_source, live_model
from shark.frontends.protocol import request_of
from shark.pipeline import run_case
from shark.pipeline.compile import compile_module, plan_module
from shark.pipeline.context import Context, case_context, row_context
from shark.pipeline.device import find_device
from shark.pipeline.import_ import program_of
from shark.pipeline.obtain import obtain
from shark.report.terminal import failure
from shark.schema.case import Case
from shark.schema.entry import Entry
from shark.schema.names import SHAPES
from shark.schema.result import NATIVE, CaseResult
from shark.schema.row import COLUMNS, Row, Tolerance
from shark.settings import Settings, from_words
from shark.store import manifests
from shark.system import machine_lock
from shark.toolchain.builds import builds_of

__all__ = ["CaseResult", "CompiledModel", "bundle", "check", "compile"]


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
    export: str = "",
    min_agreement: float | None = None,
    max_latency: str = "",
    max_memory: str = "",
    grad: bool = False,
    benchmark: bool = False,
    **named: Any,
) -> list[CaseResult]:
    """Compile and run a model, and raise CheckFailed unless it gives its framework's answers.

    `model` is a torch module, a function in torch or JAX, or anything that the list's `source`
    column takes. `example` and `named` are the arguments of one call; `inputs` describes them
    instead, as the list's column does. With `benchmark`, each result has its `timings`.
    Returns the static result, and the dynamic one if there is one.
    """
    keywords = {
        "inputs": inputs,
        "data": data,
        "dtype": dtype,
        "export": export,
        "flags": flags,
        "rtol": rtol,
        "atol": atol,
        "min_snr": min_snr,
        "min_cosine": min_cosine,
        "min_agreement": min_agreement,
        "max_latency": max_latency,
        "max_memory": max_memory,
    }
    row, live = _subject(model, example, keywords | named, framework, grad)
    settings = dataclasses.replace(_settings(device, cache), extreme=extreme, benchmark=benchmark)
    if benchmark and live:  # the framework is timed in a fresh process, which has no such model
        settings = dataclasses.replace(settings, engines=(PYTHON, NATIVE))
    results = []
    with row_context(row, settings) as context:
        entry = _entry(live, row, context)
        for shape in SHAPES:
            result = run_case(Case(row, shape, builds_of(settings)[0]), settings, entry=entry)
            if result.outcome == "passed":
                results.append(result)
            elif result.red or not results:
                raise CheckFailed(failure(result))
    return results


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
    export: str = "",
    grad: bool = False,
    **named: Any,
) -> CompiledModel:
    """Compile a model and load it into this process. Its answers are not checked.

    With `dynamic`, a named dimension takes any size that the exported program is right for.
    """
    if gate := next(filter(_is_cell, named.items()), None):
        raise UsageError(f"compile checks nothing, so it takes no {gate[0]}; use shark.check")
    keywords = {"inputs": inputs, "data": data, "dtype": dtype, "export": export, "flags": flags}
    row, live = _subject(model, example, keywords | named, framework, grad)
    settings = _settings(device, cache)
    case = Case(row, "dynamic" if dynamic else "static", builds_of(settings)[0])
    if case.build.runner != "local":
        raise UsageError(
            f"this process cannot load a module for {device}, which does not run on this machine "
            "itself; use shark.check or shark.bundle, "
            "or `shark check --compile_only` for the module alone"
        )
    with case_context(case, settings) as context:
        entry = _entry(live, row, context)
        with machine_lock.shared():
            found = find_device(case, context)
            entry = entry or obtain(row, [case.shape], context)
            plan = plan_module(entry, program_of(entry, case.shape), found, case, context)
            return CompiledModel(compile_module(plan, row, context))


def bundle(
    model: Any,
    *example: Any,
    to: str | os.PathLike[str],
    dynamic: bool = False,
    framework: str = "",
    device: str = "cpu",
    cache: str | os.PathLike[str] | None = None,
    extreme: bool = False,
    grad: bool = False,
    **keywords: Any,
) -> CaseResult:
    """Check a model, and write the module that passed into the folder `to`, ready to ship.

    It takes the columns and examples that `check` does. If that raises, nothing is written.
    """
    from shark.pipeline.bundle import write_bundle

    row, live = _subject(model, example, keywords, framework, grad)
    settings = dataclasses.replace(_settings(device, cache), extreme=extreme)
    case = Case(row, "dynamic" if dynamic else "static", builds_of(settings)[0])
    with row_context(row, settings) as context:
        result = write_bundle(case, settings, Path(to), _entry(live, row, context))
    if result.red:
        raise CheckFailed(f"{failure(result)}\nno bundle was written")
    return result


def _settings(device: str, cache: str | os.PathLike[str] | None) -> Settings:
    settings = from_words([f"--device={device}", f"--local_tank_cache={cache or ''}"], tank_url="")
    if len(settings.device) != 1:
        raise UsageError(f"{device!r} names several devices; give one")
    return settings


def _is_cell(keyword: tuple[str, Any]) -> bool:
    """A model's own argument may be called `inputs` or `data`."""
    name, value = keyword
    is_example = is_array(value) and name in ("inputs", "data", "flags")
    return name in COLUMNS and COLUMNS[name].is_option and not is_example


def _subject(
    model: Any, example: Sequence[Any], keywords: Mapping[str, Any], framework: str, grad: bool
) -> tuple[Row, LiveModel | None]:
    """`keywords` are cells and named arguments. A source needs no model in this process."""
    values = dict(filter(_is_cell, keywords.items()))
    named = {name: value for name, value in keywords.items() if name not in values}
    # The defaults are as empty cells, which `dtype` may fill.
    default = {"rtol": Tolerance.rtol, "atol": Tolerance.atol}
    if all(values.get(name, usual) == usual for name, usual in default.items()):
        values |= dict.fromkeys(default)
    else:
        values = default | values
    cells = {name: _text(value) for name, value in values.items() if value is not None}
    if is_source(model):
        source, mark, options = os.fspath(model).partition("?")
        if grad and not source.endswith("#grad"):
            source += "#grad"
        row = adhoc_row({**cells, "source": source + mark + options, "framework": framework})
        has_example = example or named
        return row, live_model(model, example, named, row.framework, grad) if has_example else None
    live = live_model(model, example, named, framework, grad)
    return adhoc_row({**cells, "model_name": live.name, "framework": live.framework}), live


def _text(value: Any) -> str:
    """As a cell has it."""
    if isinstance(value, str | os.PathLike):
        return str(os.fspath(value))
    return shlex.join(value) if isinstance(value, Sequence) else repr(float(value))


def _entry(live: LiveModel | None, row: Row, context: Context) -> Entry | None:
    if not live:
        return None
    from shark.frontends.build import write_entry
    from shark.frontends.worker import framework_failure

    cache = context.cache
    request = request_of(row, context.settings.extreme)
    slot = cache.entry_slot("python", row.folder)
    with machine_lock.shared(), cache.scratch() as scratch:
        try:
            manifest = write_entry([live.load()], request, scratch)
        except Exception as error:
            raise CheckFailed(f"{row.name} failed at import: {framework_failure(error)}") from error
        with cache.filling(slot):
            return manifests.seal(cache, scratch, manifest, slot, context.held)
