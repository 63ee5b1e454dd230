"""One case's mutants, each through the suite as it is, to a verdict."""

import dataclasses
import hashlib
from dataclasses import dataclass

from benchmarks.mutants import probes
from benchmarks.mutants.mutations import UNCHANGED, Mutation, bundle, draw, function_for
from benchmarks.mutants.mutators import CONTROL, KINDS
from shark.errors import StageError, UsageError
from shark.pipeline import run_case
from shark.pipeline.compile import plan_module
from shark.pipeline.context import command_context
from shark.pipeline.device import find_device
from shark.pipeline.import_ import program_of, validate_goldens
from shark.pipeline.obtain import obtain
from shark.schema.entry import Entry, File
from shark.toolchain.compiler import compile_file

# A mutant that changes the answer is red or missed.
RED, MISSED = "red", "missed"
# One that does not is equivalent, or red all the same.
EQUIVALENT, RED_ANYWAY = "equivalent", "red anyway"
# It did not reach the comparison.
BROKEN = "broken"
# By whether the answer changed, and whether the case was red.
_VERDICTS = {
    (True, True): RED,
    (True, False): MISSED,
    (False, True): RED_ANYWAY,
    (False, False): EQUIVALENT,
}
_MUTANTS = "mutants.mlir"
_FLAGS = (
    # It gives the same module, and for a small program takes a quarter less processor time.
    "--mlir-disable-threading",
    # Hoisting would have a bundle's mutants share what they compute from weights, and then one
    # mutant's fault shows in the others.
    "--iree-opt-const-expr-hoisting=false",
)


@dataclass(frozen=True)
class Plan:
    """What to try on each case."""

    seed: int = 0
    kinds: tuple[str, ...] = KINDS
    bundle: int = 25  # how many mutants are compiled together, at most


@dataclass(frozen=True)
class Trial:
    entry: str
    mutation: Mutation
    verdict: str
    # From the unmutated module: on the first probe that is over the threshold, or else the most.
    distance: float | None = None
    probe: int | None = None  # that first one
    message: str = ""  # the suite's


def run_campaign(case, settings, count, plan):
    """Yields a Trial for the unchanged program, `count` mutants, and a control for each ten."""
    row = dataclasses.replace(case.row, flags=(*case.row.flags, *_FLAGS))
    case = dataclasses.replace(case, row=row)
    with command_context(case, settings) as context, context.cache.scratch() as folder:
        subject = _Subject(case, context, folder)
        yield Trial(subject.name, UNCHANGED, EQUIVALENT, 0.0)
        seed = f"{plan.seed} {subject.name}"
        mutations = draw(subject.mlir, [CONTROL], -(-count // 10), seed)
        mutations += draw(subject.mlir, plan.kinds, count, seed)
        for start in range(0, len(mutations), plan.bundle):
            yield from subject.trials(mutations[start : start + plan.bundle])


class _Subject:
    """A case that passes, with its program in linalg, where every framework's dialect ends up."""

    def __init__(self, case, context, folder):
        self._case, self._context, self._folder = case, context, folder
        self.name = f"{case.row.name} ({case.row.framework}, {case.shape})"
        self._entry = obtain(case.row, [case.shape], context)
        self._device = find_device(case, context)
        self._program = validate_goldens(self._entry, case.shape, case.row)
        if any(mark.ring == "edge" for mark in case.marks):  # IREE's own fault would show there
            typical = tuple(each for each in self._program.sets if each.ring == "typical")
            self._program = dataclasses.replace(self._program, sets=typical)
        if len(self._program.functions) > 1:
            raise UsageError(f"{self.name} has several functions; mutants are made for one")
        for file in self._program.files:
            (folder / file).symlink_to(self._entry.path / file)
        self.mlir = self._lowered()
        [unchanged] = self._entries([UNCHANGED])
        result = run_case(case, context.settings, entry=unchanged)
        if result.outcome != "passed":
            raise StageError(f"the unmutated program does not pass: {result.message}", "setup")
        self._reference = probes.Reference(self._module(unchanged), folder, context)

    def trials(self, mutations):
        """A bundle is halved if it does not compile, or if its mutants disturb one another."""
        if len(mutations) == 1:
            yield self._trial(mutations[0], *self._entries(mutations))
            return
        *mutants, unchanged = self._entries([*mutations, UNCHANGED])
        witness = self._trial(UNCHANGED, unchanged)
        if witness.verdict == EQUIVALENT and witness.distance == 0:
            yield from map(self._trial, mutations, mutants)
            return
        half = len(mutations) // 2
        yield from self.trials(mutations[:half])
        yield from self.trials(mutations[half:])

    def _trial(self, mutation, entry):
        result = run_case(self._case, self._context.settings, entry=entry)
        if result.outcome != "passed" and result.stage != "compare":
            return Trial(self.name, mutation, BROKEN, message=f"{result.stage}: {result.message}")
        distance, probe = self._reference.first_change(self._module(entry), result.failed_sets[:1])
        verdict = _VERDICTS[probe is not None, result.outcome != "passed"]
        return Trial(self.name, mutation, verdict, distance, probe, result.message)

    def _module(self, entry):
        program = program_of(entry, self._case.shape)
        return plan_module(entry, program, self._device, self._case, self._context)

    def _lowered(self):
        module, journal = self._module(self._entry), self._context.journal
        flags = [*module.compile_flags, "--compile-to=input", "--mlir-print-debuginfo"]
        with journal.stage("compile"):
            compile_file(module.tools, module.mlir, flags, self._folder / _MUTANTS, journal)
        return (self._folder / _MUTANTS).read_text(encoding="utf-8")

    def _entries(self, mutations):
        """The entry with each mutant for its function. They share their MLIR, and so a module."""
        [function], manifest = self._program.functions, self._entry.manifest
        text = bundle(self.mlir, mutations, function).encode()
        (self._folder / _MUTANTS).write_bytes(text)
        files = {**manifest.files, _MUTANTS: File(hashlib.sha256(text).hexdigest(), len(text))}
        sets = tuple(dataclasses.replace(each, function="") for each in self._program.sets)
        program = dataclasses.replace(self._program, mlir=_MUTANTS, dialect="linalg", sets=sets)
        signature = program.signatures.get(function)
        for number in range(len(mutations)):
            name = function_for(function, number)
            signatures = {name: signature} if signature else {}
            mutant = dataclasses.replace(program, function=name, signatures=signatures)
            programs = {self._case.shape: mutant}
            yield Entry(self._folder, dataclasses.replace(manifest, programs=programs, files=files))
