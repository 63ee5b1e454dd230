"""A bundle: the module that passed, with all that an application needs to run it."""

import dataclasses
import shutil
from collections.abc import Sequence
from pathlib import Path

from shark.errors import UsageError
from shark.pipeline import attempt_case
from shark.pipeline.bundle.describe import describe, readme
from shark.pipeline.context import case_context
from shark.pipeline.outcome import result_of, with_log
from shark.pipeline.reproducer import carry_file
from shark.schema import tensors
from shark.schema.bundle import DESCRIPTION, Bundle
from shark.schema.case import Case
from shark.schema.entry import Entry, InputSet, Tensor
from shark.schema.result import CaseResult
from shark.schema.row import Tolerance
from shark.schema.tensors import Array
from shark.settings import Settings
from shark.system.files import encode
from shark.system.log import collecting_warnings
from shark.system.outputs import OutputFolder
from shark.toolchain.module import Argument, Binary, Call, Module, buffer_type

_MODULE, _README, _EXAMPLE = "module.vmfb", "README.md", "example.py"
_RUN_FLAGS, _CHECK_FLAGS = "run.flags", "check.flags"


def write_bundle(
    case: Case, settings: Settings, folder: Path, entry: Entry | None = None
) -> CaseResult:
    """Check the case, whatever its marks say. Unless it passes, the folder is left as it was.

    The message of a pass says what was written. A case that could not be checked is refused.
    """
    output = OutputFolder(folder, "bundle")
    output.require_free(_MODULE, DESCRIPTION, _README, _EXAMPLE, _RUN_FLAGS, _CHECK_FLAGS)
    if not case.build.runner:
        raise UsageError(
            f"a bundle holds a module that was checked, and {case.device} is only compiled for: "
            "give the device a `runner` and a `runtime_dir` in devices.toml"
        )
    with collecting_warnings() as warnings, case_context(case, settings) as context:
        attempt = attempt_case(case, entry, context)
        result = with_log(result_of(attempt, context), attempt, settings.cache_dir / "last_run")
        result = dataclasses.replace(result, warnings=(*warnings, *result.warnings))
        if result.outcome == "skipped":
            raise UsageError(f"{case} was not checked, so there is no bundle: {result.message}")
        if result.red:
            return result
        assert attempt.module and attempt.outputs
        with context.cache.scratch() as staged:
            bundle = _write(staged, attempt.module, attempt.outputs.sets[0], result)
            output.replace_with(staged)
    lines = [result.message, f"bundle: {folder}", f"it runs on {bundle.runs_on}"]
    if case.row.data:
        lines.append(f"its sample is a copy of the first input in {case.row.data}")
    if case.shape == "static" and "dynamic" in attempt.module.entry.manifest.programs:
        lines.append("it takes one size of input; a dynamic bundle (--dynamic) takes others too")
    return dataclasses.replace(result, message="\n".join(lines))


def _write(folder: Path, module: Module, outputs: Sequence[Array], result: CaseResult) -> Bundle:
    binary = _copy_binary(folder, module)
    first = module.program.sets[0]
    inputs = [
        tensors.save(folder, f"input{n}.bin", each.name, tensors.load(module.entry.path, each))
        for n, each in enumerate(first.inputs)
    ]
    names = {n: golden.name for n, golden in zip(first.positions, first.goldens, strict=True)}
    saved = [
        tensors.save(folder, f"output{n}.bin", names.get(n, ""), array)
        for n, array in enumerate(outputs)
    ]
    call = Call(
        module.program.function_of(first),
        tuple(Argument(buffer_type(each), Path(each.file)) for each in inputs),
    )
    _write_flags(folder / _RUN_FLAGS, binary.command((), call))
    _write_flags(folder / _CHECK_FLAGS, _expectations(first, saved))
    bundle = describe(module, binary, inputs, saved, result)
    (folder / DESCRIPTION).write_bytes(encode(bundle))
    (folder / _README).write_text(readme(bundle), encoding="utf-8")
    shutil.copyfile(Path(__file__).with_name(_EXAMPLE), folder / _EXAMPLE)
    return bundle


def _copy_binary(folder: Path, module: Module) -> Binary:
    """The copy, by its paths within the folder. It names a driver, and no card of this machine."""
    shutil.copyfile(module.path, folder / _MODULE)
    archives = []
    for scope, path in module.archives:
        archives.append((scope, Path(shutil.copyfile(path, folder / path.name).name)))
    return dataclasses.replace(
        module.binary,
        path=Path(_MODULE),
        device=dataclasses.replace(module.device, uri=module.device.uri.partition("://")[0]),
        run_flags=tuple(carry_file(flag, folder) for flag in module.run_flags),
        archives=tuple(archives),
    )


def _expectations(each: InputSet, saved: Sequence[Tensor]) -> list[str]:
    """They are the module's own outputs, which another machine should give to within rounding."""
    outputs = [f"{buffer_type(x)}=@{x.file}" for x in saved] + ["(ignored)"] * len(each.carried)
    return [*(f"--expected_output={x}" for x in outputs), f"--expected_rtol={Tolerance.rtol}"]


def _write_flags(path: Path, flags: Sequence[str]) -> None:
    path.write_text("".join(f"{flag}\n" for flag in flags), encoding="utf-8")
