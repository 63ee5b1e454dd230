"""From what the stages returned to a case's result."""

import dataclasses
import platform
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shark.errors import MissingFramework, SharkError, Skip, Stage, StageError
from shark.pipeline.commands import command_for
from shark.pipeline.compare import Mismatch, SetsFailed
from shark.pipeline.context import Context
from shark.pipeline.run import RunOutputs
from shark.schema.agreement import Agreement
from shark.schema.case import Case
from shark.schema.entry import Entry, Program
from shark.schema.frameworks import FRAMEWORKS
from shark.schema.result import (
    LOGS,
    RESULTS_KIND,
    Accuracy,
    CaseResult,
    Checked,
    Gap,
    Limit,
    Profile,
    Timing,
    blank_result,
    memory_cell,
)
from shark.settings import Settings
from shark.system import machine
from shark.system.log import log
from shark.system.outputs import OutputFolder
from shark.text import redact, without_constants
from shark.toolchain.devices import Device
from shark.toolchain.module import Module
from shark.verify import marks
from shark.verify.checked import coverage, describe
from shark.verify.failures import failure_of, is_reducible


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """What each stage of a case returned. From the stage that raised `error` on, it is None."""

    case: Case
    device: Device | None = None
    entry: Entry | None = None
    program: Program | None = None
    module: Module | None = None  # with no `cost` if it was planned and did not compile
    outputs: RunOutputs | None = None
    accuracy: tuple[Accuracy, ...] | None = None
    timings: tuple[Timing, ...] | None = None
    profile: Profile | None = None
    error: SharkError | None = None
    gap: Gap | None = None
    largest: tuple[Timing, ...] = ()
    limits: tuple[Limit, ...] = ()
    agreement: Agreement | None = None

    @property
    def reached(self) -> Stage | None:
        """The last stage that was completed."""
        if (self.timings or self.profile or self.gap) and not self.error:
            return "benchmark"
        if self.accuracy:
            return "compare"
        if self.outputs and not (self.error and self.error.stage == "run"):
            return "run"
        if self.module and self.module.cost:
            return "compile"
        if self.program:
            return "import"
        return "fetch" if self.device and self.entry else None


def result_of(attempt: Attempt, context: Context) -> CaseResult:
    """The result as it is before the row's marks are applied: passed, failed or skipped."""
    journal, error = context.journal, attempt.error
    accuracy = error.accuracy if isinstance(error, SetsFailed) else attempt.accuracy or ()
    checked = None
    if attempt.entry and attempt.program and attempt.outputs:
        checked = coverage(attempt.entry, attempt.program, accuracy)
    return dataclasses.replace(
        blank_result(attempt.case),
        host=platform.node(),
        machine=(attempt.device and attempt.device.machine) or machine.kind(),
        reached=attempt.reached,
        sizes=attempt.program.sizes if attempt.program and attempt.outputs else 0,
        accuracy=accuracy,
        checked=checked,
        timings=attempt.timings or (),
        profile=attempt.profile,
        gap=attempt.gap,
        agreement=attempt.agreement,
        largest=attempt.largest,
        limits=attempt.limits or _unchecked_limits(attempt),
        seconds=journal.seconds,
        commands=tuple(journal.commands),
        **_what_ran(attempt),
        **_how_it_ended(attempt, checked, context.settings),
    )


def _unchecked_limits(attempt: Attempt) -> tuple[Limit, ...]:
    """Those of a case that compiled and did not fail, on a device that cannot be timed."""
    row, module = attempt.case.row, attempt.module
    failed = attempt.error and not isinstance(attempt.error, Skip)
    if failed or not module or not (row.max_latency or row.max_memory):
        return ()
    why = module.runner.untimed if module.runner and attempt.outputs else "it was not run"
    found = []
    if row.max_latency:
        found.append(Limit(column="max_latency", allowed=str(row.max_latency), verdict="unchecked"))
    if row.max_memory:
        allowed = memory_cell(row.max_memory)
        found.append(Limit(column="max_memory", allowed=allowed, verdict="unchecked"))
    for each in found:
        log.warning(f"{each.column}={each.allowed} is unchecked on {attempt.case.device}: {why}")
    return tuple(dataclasses.replace(each, detail=why) for each in found)


def _what_ran(attempt: Attempt) -> dict[str, Any]:
    row, device, entry, module = attempt.case.row, attempt.device, attempt.entry, attempt.module
    fields: dict[str, Any] = {}
    if device:
        fields.update(device_name=device.name, software=device.software, portable=device.portable)
    if entry:
        fields.update(entry=entry.digest, revision=entry.manifest.recipe.revision)
        fields.update(param_count=entry.manifest.param_count or row.param_count)
    if entry and (program := entry.manifest.programs.get(attempt.case.shape)):
        fields.update(dialect=row.dialect if program.dialect == "auto" else program.dialect)
        fields.update(export=program.export)
        # A reduced program that fails before the comparison has no goldens.
        if first := next((golden for each in program.sets for golden in each.goldens), None):
            fields.update(data_type=first.output_type or first.type)
    if module:
        fields.update(flags=module.compile_flags, run_flags=module.run_flags, module=module.sha256)
        cost = module.cost
        # The compiler's count leaves out every buffer whose size is dynamic.
        if cost and (attempt.case.shape == "dynamic" or module.program.sizes > 1):
            cost = dataclasses.replace(cost, transient_bytes=None)
        fields.update(compiler=module.tools.compiler_version(), compile=cost)
    return fields


def _how_it_ended(attempt: Attempt, checked: Checked | None, settings: Settings) -> dict[str, Any]:
    case, error = attempt.case, attempt.error
    if not error and not attempt.accuracy:
        done = "timed" if attempt.timings else "run"
        return {"outcome": "skipped", "message": f"{done}, and not checked: it has no goldens"}
    if not error:
        assert checked and attempt.entry and attempt.program
        message = describe(checked, attempt.entry)
        if case.shape == "dynamic" and attempt.program.sizes < 2:
            message += ", run at one size only"
        return {"outcome": "passed", "message": message}
    stage, message = error.stage or "fetch", redact(str(error))
    if isinstance(error, Skip):
        needed = isinstance(error, MissingFramework) and not marks.expects_import_failure(case)
        if needed and settings.ci:
            return {"outcome": "failed", "stage": stage, "message": message, "cause": "machine"}
        return {"outcome": "skipped", "message": message}
    failure = None
    fields: dict[str, Any] = {"ring": "typical"} if stage in ("run", "compare") else {}
    if isinstance(error, SetsFailed) and attempt.program:
        failed = [attempt.program.sets[number] for number in error.numbers]
        failure = failure_of(error, stage, error.accuracy, failed)
        fields = {"ring": error.ring, "failed_sets": error.numbers}
    elif isinstance(error, StageError):
        failure = failure_of(error, stage, ())
    layers = isinstance(error, Mismatch) and error.cause == "error" and _has_layers(attempt)
    if failure and is_reducible(failure) and (case.row.line or case.row.source):
        message += f"\nreduce it: {command_for('reduce', case, settings)}"
    if any(each.verdict == "over" for each in attempt.limits):
        message += (
            f"\nits outputs are right; search for flags: {command_for('tune', case, settings)}"
        )
    if layers:
        message += f"\nfind the layer: {command_for('layers', case, settings)}"
    return {
        "outcome": "failed",
        "stage": stage,
        "message": message,
        "cause": error.cause,
        "failure": failure,
        **fields,
    }


def _has_layers(attempt: Attempt) -> bool:
    """Whether `shark layers` can follow the framework through this case's program."""
    row, program = attempt.case.row, attempt.program
    return bool(row.source and FRAMEWORKS[row.framework].runs and program and not program.carried)


def with_log(result: CaseResult, attempt: Attempt, folder: Path) -> CaseResult:
    """Keep all that a failed tool said, under `folder`."""
    if not isinstance(attempt.error, StageError) or not attempt.error.log:
        return result
    name, text = f"{LOGS}/{attempt.case.folder}.log", redact(without_constants(attempt.error.log))
    try:
        OutputFolder(folder, RESULTS_KIND).write(name, text.encode())
    except (OSError, SharkError) as error:
        log.warning(f"the log of {attempt.case} could not be kept: {error}")
        return result
    message = f"{result.message}\nfull log: {folder / name}"
    return dataclasses.replace(result, log=name, message=message)
