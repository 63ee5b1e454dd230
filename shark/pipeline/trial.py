"""A case under way: the stages from fetch to compare."""

import dataclasses
import functools
import platform
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TextIO

from shark.errors import Cause, Skip, StageError
from shark.pipeline.compile import Module, Modules
from shark.pipeline.obtain import Entries
from shark.schema import tensors
from shark.schema.case import Case, Row
from shark.schema.entry import Entry, Program
from shark.schema.result import FORMAT, Accuracy, CaseResult
from shark.settings import Settings
from shark.system import machine
from shark.system.journal import Journal
from shark.toolchain import flags
from shark.toolchain.devices import BACKENDS, Device
from shark.toolchain.runner import Invocation, run_module
from shark.urls import redact
from shark.verify import compare, goldens


@functools.lru_cache(maxsize=8)
def stores(settings: Settings) -> tuple[Entries, Modules]:
    return Entries(settings), Modules(settings)


def blank_result(case: Case) -> CaseResult:
    row = case.row
    return CaseResult(
        *(FORMAT, case.id, row.name, row.framework, case.shape, case.device, "skipped"),
        source=row.source,
        param_count=row.param_count,
        tags=row.tags,
        notes=row.notes,
        rtol=row.tolerance.rtol,
        atol=row.tolerance.atol,
    )


def load_goldens(entry: Entry, program: Program, row: Row) -> list[compare.Named]:
    # A plain entry's arrays may all be parts of its first output.
    count = None if entry.manifest.plain else row.judged_outputs
    return [
        [(each.name, tensors.load(entry.path, each)) for each in one.goldens[:count]]
        for one in program.sets
    ]


def prove_goldens(entry: Entry, sets: Sequence[compare.Named], row: Row, journal: Journal) -> None:
    """Done on every run, since a row's tolerance can change while its entry stays."""
    if weakness := next(goldens.weaknesses(sets, row.tolerance), None):
        if entry.manifest.goldens_by == "user":
            journal.warn(f"{row.name}: weak goldens: {weakness}")
            return
        raise StageError(
            f"the entry is refused, since its goldens cannot fail: {weakness}\n"
            "lower atol, or give the model weights and inputs that move its outputs",
            "setup",
        )


class Trial:
    """A case under way. Its result fills in stage by stage, so a failure keeps what came before."""

    def __init__(self, case: Case, settings: Settings, out: TextIO | None = None) -> None:
        self.case, self.settings = case, settings
        self.entries, self.modules = stores(settings)
        self.journal = Journal(str(case), case.row.timeout or settings.stage_timeout, out)
        self.held = ExitStack()
        self._facts: dict[str, Any] = {"host": platform.node(), "machine": machine.kind()}
        # Each is set once its stage is done.
        self.entry: Entry
        self.wanted: list[compare.Named]
        self.module: Module
        self.call: Invocation | None = None  # before the compile, whose module may never exist
        self.options: list[str] = []
        self.outputs: list[list[tensors.Array]] = []

    def note(self, **facts: Any) -> None:
        self._facts.update(facts)

    def fail(self, message: str, cause: Cause) -> None:
        self.note(
            outcome="failed", stage=self.journal.current, message=redact(message), cause=cause
        )

    def finish(self) -> CaseResult:
        journal = self.journal
        self.note(commands=tuple(journal.commands), warnings=tuple(map(redact, journal.warnings)))
        return dataclasses.replace(blank_result(self.case), seconds=journal.seconds, **self._facts)

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        try:
            yield
        except StageError as error:
            message = f"{self.case} failed at {self.journal.current}: {error}"
            raise StageError(message, error.cause) from error

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """For a command that drives the stages itself: errors name the case, warnings are shown."""
        try:
            with self.held, self.naming_errors():
                yield
        finally:
            for warning in self.journal.warnings:
                self.journal.say(f"warning: {warning}")

    def compile(self, entry: Entry | None = None, prove: bool = True) -> Invocation:
        """Every stage up to compile. `prove`: refuse goldens that cannot fail."""
        device = self._device()
        program = self.program(entry)
        self.wanted = load_goldens(self.entry, program, self.case.row)
        if prove:
            prove_goldens(self.entry, self.wanted, self.case.row, self.journal)
        self.note(reached="import")
        return self._compile(program, device)

    def check(self, entry: Entry | None = None) -> Invocation:
        """Every stage up to compare. Returns the call that passed."""
        call = self.compile(entry)
        if self.settings.compile_only:
            raise Skip(f"compiled for {call.device.target or call.device.kind}, and not run")
        self.verify(call)
        return call

    def _device(self) -> Device:
        self.journal.current = "run"
        if not (device := self.modules.device(self.case)):
            absent = f"no {self.case.device} device was found; {BACKENDS[self.case.kind].remedy}"
            raise StageError(absent, "machine") if self.settings.device else Skip(absent)
        self.note(device_name=device.name, software=device.software)
        if device.software and device.target:
            self.journal.warn(f"{device.name} runs a module for {device.target} wrongly")
        return device

    def program(self, entry: Entry | None = None) -> Program:
        """The fetch and import stages."""
        case, journal = self.case, self.journal
        journal.current = "fetch"
        self.entry = entry = entry or self.entries.obtain(
            case.row, [case.shape], journal, self.held
        )
        manifest = entry.manifest
        self.note(entry=entry.digest, revision=manifest.recipe.revision, reached="fetch")
        self.note(param_count=manifest.param_count or case.row.param_count)
        journal.current = "import"
        if not (program := manifest.programs.get(case.shape)):
            absence = manifest.absent.get(case.shape)
            if absence and absence.failed:
                raise StageError(absence.reason)
            raise Skip(f"no {case.shape} case: {absence.reason if absence else 'no such program'}")
        dialect = case.row.dialect if program.dialect == "auto" else program.dialect
        self.note(dialect=dialect, data_type=program.sets[0].goldens[0].type)
        return program

    def _compile(self, program: Program, device: Device) -> Invocation:
        case, modules = self.case, self.modules
        with self.journal.stage("compile"):
            self.options = options = modules.flags(case, self.entry, device)
            runtime = tuple(flags.run_flags(device, modules.flag_set(case).run_flags))
            self.note(flags=tuple(options), run_flags=runtime, compiler=modules.version)
            for flag in flags.idle_flags(device, options):
                self.journal.warn(f"{case.row.name}: {flag} has no effect on {case.kind}")
            module = modules.path(case, self.entry, options)
            self.call = Invocation(modules.tools, module, self.entry.path, program, device, runtime)
            self.module = modules.obtain(case, self.entry, options, self.journal, self.held)
        self.note(reached="compile", compile=self.module.record.cost)
        return self.call

    def verify(self, call: Invocation) -> None:
        """The run and compare stages."""
        row, program = self.case.row, call.program
        with self.journal.stage("run"), self.modules.cache.scratch() as scratch:
            self.outputs = [run_module(call, x, scratch, self.journal) for x in program.sets]
            unsteady = self._repeat(call, scratch)
        self.note(reached="run", sizes=program.sizes)
        with self.journal.stage("compare"):
            accuracy = [x for n, each in enumerate(self.outputs) for x in self.compare(each, n)]
            self.note(accuracy=tuple(accuracy))
            if failures := [each for each in accuracy if not each.passed]:
                sets = {
                    number: f"input set {number}: "
                    + ", ".join(tensors.describe(x.type, x.shape) for x in each.inputs)
                    for number, each in enumerate(program.sets)
                }
                raise StageError(compare.explain(failures, row.tolerance, sets))
            if unsteady:
                raise StageError(unsteady)
        self.note(reached="compare")
        if self.case.shape == "dynamic" and program.sizes < 2:
            self.note(message="run at one size only: a plain entry has one input set")

    def _repeat(self, call: Invocation, scratch: Path) -> str:
        """How the first repeat that differs does so, if any does."""
        for turn in range(2, self.settings.repeat + 1):
            for number, each in enumerate(call.program.sets):
                again = run_module(call, each, scratch, self.journal)
                if change := compare.difference(self.outputs[number], again):
                    return f"run {turn} of input set {number} is not the first run's: {change}"
        return ""

    def compare(self, actuals: Sequence[tensors.Array], number: int = 0) -> list[Accuracy]:
        """Outputs against the goldens of an input set."""
        wanted = self.wanted[number]
        count = self.case.row.judged_outputs
        if self.entry.manifest.plain:
            wanted = compare.restack(actuals[:count], wanted)
        tolerance = self.case.row.tolerance
        return compare.compare_outputs(actuals[:count], wanted[:count], tolerance, number)
