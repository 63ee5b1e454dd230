"""From what the stages returned to a case's result."""

import dataclasses
import platform
from dataclasses import dataclass
from typing import Any

from shark.errors import MissingFramework, SharkError, Skip, Stage
from shark.pipeline.compare import Mismatch
from shark.pipeline.context import Context
from shark.pipeline.run import RunOutputs
from shark.schema.case import Case
from shark.schema.entry import Entry, Program
from shark.schema.result import Accuracy, CaseResult, Profile, Timing, blank_result
from shark.system import machine
from shark.text import redact
from shark.toolchain.devices import Device
from shark.toolchain.module import Module
from shark.verify import marks


@dataclass(frozen=True)
class Attempt:
    """What each stage of a case returned. From the stage that raised `error` on, it is None."""

    case: Case
    device: Device | None
    entry: Entry | None
    program: Program | None
    module: Module | None  # with no `cost` if it was planned and did not compile
    outputs: RunOutputs | None
    accuracy: tuple[Accuracy, ...] | None
    timings: tuple[Timing, ...] | None
    profile: Profile | None
    error: SharkError | None

    @property
    def reached(self) -> Stage | None:
        """The last stage that was completed."""
        completed: dict[Stage, object] = {
            "benchmark": not self.error and (self.timings or self.profile),
            "compare": self.accuracy,
            "run": self.outputs,
            "compile": self.module and self.module.cost,
            "import": self.program,
            "fetch": self.device and self.entry,
        }
        return next((stage for stage, output in completed.items() if output), None)


def result_of(attempt: Attempt, context: Context) -> CaseResult:
    """The result as it is before the row's marks are applied: passed, failed or skipped."""
    journal, error = context.journal, attempt.error
    return dataclasses.replace(
        blank_result(attempt.case),
        host=platform.node(),
        machine=machine.kind(),
        reached=attempt.reached,
        sizes=attempt.program.sizes if attempt.program and attempt.outputs else 0,
        accuracy=error.accuracy if isinstance(error, Mismatch) else attempt.accuracy or (),
        timings=attempt.timings or (),
        profile=attempt.profile,
        seconds=journal.seconds,
        commands=tuple(journal.commands),
        warnings=tuple(map(redact, journal.warnings)),
        **_what_ran(attempt),
        **_how_it_ended(attempt, context.settings.ci),
    )


def _what_ran(attempt: Attempt) -> dict[str, Any]:
    row, device, entry, module = attempt.case.row, attempt.device, attempt.entry, attempt.module
    fields: dict[str, Any] = {}
    if device:
        fields.update(device_name=device.name, software=device.software)
    if entry:
        fields.update(entry=entry.digest, revision=entry.manifest.recipe.revision)
        fields.update(param_count=entry.manifest.param_count or row.param_count)
    if entry and (program := entry.manifest.programs.get(attempt.case.shape)):
        fields.update(dialect=row.dialect if program.dialect == "auto" else program.dialect)
        fields.update(data_type=program.sets[0].goldens[0].type)
    if module:
        fields.update(flags=module.compile_flags, run_flags=module.run_flags)
        fields.update(compiler=module.tools.compiler_version(), compile=module.cost)
    return fields


def _how_it_ended(attempt: Attempt, ci: bool) -> dict[str, Any]:
    case, error = attempt.case, attempt.error
    if not error:
        one_size = case.shape == "dynamic" and attempt.program and attempt.program.sizes < 2
        message = "run at one size only: a plain entry has one input set" if one_size else ""
        return {"outcome": "passed", "message": message}
    failed = {"outcome": "failed", "stage": error.stage or "fetch", "message": redact(str(error))}
    if isinstance(error, MissingFramework) and ci and not marks.expects_import_failure(case):
        return {**failed, "cause": "machine"}
    if isinstance(error, Skip):
        return {"outcome": "skipped", "message": str(error)}
    return {**failed, "cause": error.cause}
