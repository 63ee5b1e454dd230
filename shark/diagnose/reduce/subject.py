"""What is to be reduced, a case of a list or the one that a reproducer records, and its failure."""

import dataclasses
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from shark.diagnose.candidates import INPUT_TYPE
from shark.errors import SharkError, StageError, UsageError
from shark.pipeline.compile import compile_module, plan_module
from shark.pipeline.context import Context
from shark.pipeline.device import find_device
from shark.pipeline.import_ import program_of, validate_goldens
from shark.pipeline.obtain import obtain
from shark.pipeline.reproducer import (
    CASE_FILE,
    FLAG_FILE,
    CaseFile,
    Judging,
    read_case_file,
)
from shark.pipeline.reproducer.calls import FailingCalls, failing_calls
from shark.schema.case import Build, Case
from shark.schema.entry import FORMAT, Entry, File, Manifest, Recipe
from shark.schema.failure import Failure
from shark.schema.result import CaseResult
from shark.schema.row import Row, Tolerance
from shark.settings import Settings
from shark.system.files import FormatError, sha256_of
from shark.toolchain.builds import build_named, device_names
from shark.toolchain.devices import BACKENDS
from shark.toolchain.module import Module
from shark.verify.failures import describe_failure, is_reducible, same_failure

_NOT_EXPORTERS = ("iree-compile", "iree-base-runtime", "iree-run-module", "shark-tank")


class NotReducible(SharkError):
    """The case has no failure that can be reduced."""


@dataclass(frozen=True)
class Subject:
    case: Case
    settings: Settings
    entry: Entry | None = None  # None: it is fetched or imported, as in any run
    recorded: CaseResult | None = None  # how it failed before, and so must fail now


@dataclass(frozen=True, kw_only=True)
class Original:
    module: Module  # compiled, unless that is what fails
    failure: Failure
    calls: FailingCalls  # with no numbers, if it does not compile


def observe(subject: Subject, context: Context) -> Original:
    """Take the case through its stages, to the failure that is then kept."""
    case, row = subject.case, subject.case.row
    if subject.entry:
        entry, program = subject.entry, program_of(subject.entry, case.shape)
    else:
        entry = obtain(row, [case.shape], context)
        program = validate_goldens(entry, case.shape, row, context.settings.extreme)
    module = plan_module(entry, program, find_device(case, context), case, context)
    try:
        module = compile_module(module, row, context)
    except StageError as error:
        calls = FailingCalls(numbers=(), error=error)
    else:
        nothing = "there is nothing to reduce"
        if case.shape == "static" and not subject.recorded:
            nothing += "; for the dynamic case, add --dynamic"
        if not case.build.runner:
            raise NotReducible(f"{case} compiles, so {nothing}")
        if not (found := failing_calls(module, case, context)):
            raise NotReducible(f"{case} passes, so {nothing}")
        calls = found
    if not (failure := calls.failure(program)):
        raise calls.error
    recorded = subject.recorded
    several = recorded.failed_sets if recorded and len(recorded.failed_sets) > 1 else ()
    if not subject.entry and calls.numbers and calls.numbers[-1] in several:
        recorded = None  # it is one of several, and the record may describe another
    _require_reducible(case, failure, recorded)
    return Original(module=module, failure=failure, calls=calls)


def _require_reducible(case: Case, now: Failure, recorded: CaseResult | None) -> None:
    if not is_reducible(now):
        raise NotReducible(f"{case} has a failure that cannot be reduced: {describe_failure(now)}")
    if not recorded:
        return
    before = recorded.failure  # an early reproducer has only the stage
    if now.stage != recorded.stage or (before and not same_failure(before, now)):
        known = describe_failure(before) if before else f"a failure at {recorded.stage}"
        raise NotReducible(
            f"{case} fails in another way here"
            f"\n  recorded: {known}\n  now:      {describe_failure(now)}"
        )


def is_reproducer(name: str) -> bool:
    files = (Path(name, file) for file in (CASE_FILE, "repro.sh"))
    return any(map(os.path.isfile, files))  # unlike Path's, it takes a source of any length


def from_reproducer(folder: Path, settings: Settings) -> Subject:
    """`settings` give the tools and the cache, and may choose among devices of the case's kind."""
    folder = folder.absolute()
    try:
        record = read_case_file(folder)
    except (FileNotFoundError, FormatError) as error:
        raise UsageError(f"{folder} is not a whole reproducer: {error}") from error
    result, program = record.result, record.program
    if not result.stage:
        raise UsageError(f"{folder} is the reproducer of a case that did not fail")
    needed = [program.mlir] if result.stage == "compile" else program.files
    if missing := [name for name in needed if not (folder / name).is_file()]:
        raise UsageError(f"{folder} is not a whole reproducer: it lacks {', '.join(missing[:3])}")
    flags = [_with_copied_file(flag, folder) for flag in result.flags]
    device = _device_of(result, flags, folder, settings)
    backend, judging = BACKENDS[device.kind], record.judging or _inferred_judging(record, settings)
    values = dict(flag.partition("=")[::2] for flag in flags)
    usual = (f"{INPUT_TYPE}=", f"{backend.target_flag}=")
    own = [x for x in flags if not x.startswith(usual) and x not in device.own_flags]
    row = Row(
        result.model,
        result.framework,
        rtol=Tolerance.rtol if result.rtol is None else result.rtol,
        atol="auto" if judging.atol == "auto" else float(judging.atol),
        min_snr=judging.min_snr,
        min_cosine=judging.min_cosine,
        first_output_only=judging.first_output_only,
        has_tolerance=judging.has_tolerance,
        timeout=judging.timeout if result.cause == "timeout" else None,
    )
    mlir = folder / program.mlir
    exporters = {name: x for name, x in record.versions.items() if name not in _NOT_EXPORTERS}
    program = dataclasses.replace(program, dialect=values.get(INPUT_TYPE, "auto"))
    manifest = Manifest(
        format=FORMAT,
        model=row.name,
        framework=row.framework,
        programs={result.shape: program},
        recipe=Recipe(result.source, revision=result.revision, exporter=exporters),
        plain=judging.plain,
        quantised=judging.quantised,
        files={program.mlir: File(sha256_of(mlir), mlir.stat().st_size)},
    )
    build = dataclasses.replace(
        device,
        target=values.get(backend.target_flag, ""),  # it stands, even if it is none
        iree=settings.iree_dir or device.iree,
        runner="" if result.stage == "compile" else device.runner,
        flags=tuple(flag for flag in own if flag not in backend.flags),
        run_flags=result.run_flags,
        device_run_flags=(),
    )
    settings = dataclasses.replace(settings, device=(build.label,))  # so an absent one is an error
    return Subject(Case(row, result.shape, build), settings, Entry(folder, manifest), result)


def _device_of(result: CaseResult, flags: Sequence[str], folder: Path, settings: Settings) -> Build:
    """The one that is asked for, or the recorded one if it is known here, or its kind.

    It has only those of its own flags that were recorded, since a reduction drops some.
    """
    is_known = not result.device_kind or result.device in device_names(settings)
    name = (*settings.device, result.device if is_known else result.kind)[0]
    device = build_named(name, settings) if result.kind in BACKENDS else None
    if not device or device.kind != result.kind:
        raise UsageError(f"{folder} is a reproducer for {result.kind}, and not for {name}")
    triple, features = (f"--iree-llvmcpu-target-{key}=" for key in ("triple", "cpu-features"))
    return dataclasses.replace(
        device,
        triple=device.triple if triple + device.triple in flags else "",
        features=device.features if features + device.features in flags else "",
        device_flags=tuple(flag for flag in device.device_flags if flag in flags),
    )


def _inferred_judging(record: CaseFile, settings: Settings) -> Judging:
    """For an early reproducer, whose result has to tell what its row was."""
    result, first = record.result, record.program.sets[0]
    atol = "auto" if first.references else str(math.inf)
    # An output that failed with no value outside the tolerance was under min_snr.
    low = [x.snr_db for x in result.accuracy if not x.passed and not x.mismatches and x.snr_db]
    return Judging(
        atol=atol if result.atol is None else str(result.atol),
        min_snr=max(low) + 1 if low and not first.references else None,
        min_cosine=None,
        first_output_only=len(first.goldens) == 1,
        plain=False,
        timeout=result.seconds.get(result.stage or "", settings.stage_timeout),
    )


def _with_copied_file(flag: str, folder: Path) -> str:
    """The result has the path at which a flag's file was. The reproducer has a copy."""
    for path in folder.glob(f"{FLAG_FILE}*"):
        name = re.escape(path.name.removeprefix(FLAG_FILE))
        if found := re.search(rf"(?<==)([^=]*/)?{name}(?=@|$)", flag):
            return f"{flag[: found.start()]}{path}{flag[found.end() :]}"
    return flag
