"""Whether a candidate fails as the original does, and trying several at a time within a budget."""

import collections
import dataclasses
import math
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent import futures
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np

from shark.diagnose.candidates import Candidate, Failing, RightValue, TrialRunner
from shark.diagnose.reference import (
    Reference,
    are_ties,
    is_poor,
    one_step_off,
    peak_of,
    second_builds_values,
)
from shark.errors import StageError
from shark.graph import CannotEdit, Cut, EditorCrashed
from shark.schema import tensors
from shark.schema.entry import Ring
from shark.schema.failure import Failure
from shark.schema.result import Accuracy
from shark.schema.row import Tolerance
from shark.schema.tensors import Array
from shark.system.files import sha256_of
from shark.system.journal import Journal
from shark.system.log import Progress, Waypoint, log
from shark.text import first_line
from shark.toolchain.module import Module
from shark.toolchain.runner import Answer
from shark.verify.compare import accuracy_of
from shark.verify.failures import failure_of, same_failure

T = TypeVar("T")

_TICK_SECONDS = 1
# No tool may take more than this share of the budget, unless it is meant to time out.
_SHARE_OF_BUDGET, _LEAST_SECONDS = 1 / 3, 30
# Later layers can enlarge an error, so a part counts with one that is this many times smaller.
_MILDER = 32
# Two right builds can differ by this share, through the order of their sums alone.
_ROUNDING = {"f64": 2**-46, "f32": 2**-18, "cf32": 2**-18, "f16": 2**-9, "bf16": 2**-6}


@dataclass(frozen=True)
class Severity:
    """A row's tolerance says nothing of the values inside a model, so they are held to this."""

    share: float  # the original's largest error over its largest value, and at most 1
    finite: bool  # the original had no NaN or infinity that its golden lacks

    def atol(self, golden: Array) -> float:
        rounding = _ROUNDING.get(tensors.type_of(golden), 0)
        share = min(max(self.share / _MILDER, rounding), self.share / 2)
        return float(f"{share * peak_of(golden):.2g}")

    def shown_by(self, actual: Array, golden: Array, atol: float) -> bool:
        if (actual.shape, actual.dtype) != (golden.shape, golden.dtype):
            return False
        found = accuracy_of(actual, golden, Tolerance(0, atol))
        # As for a mark, a NaN where there was a number is another failure.
        return not found.passed and not (self.finite and found.max_error is None)


def severity_of(wrong: Accuracy, golden: Array) -> Severity:
    error, peak = wrong.max_error, peak_of(golden)
    share = min(1.0, error / peak) if error is not None and peak else 1.0
    return Severity(share, finite=error is not None)


@dataclass(frozen=True)
class Judge:
    """Several threads may use it at once, each with a journal of its own."""

    trials: TrialRunner
    failure: Failure
    reference: Reference | None  # None if nothing is run
    severity: Severity | None  # None unless the failure is a mismatch
    ring: Ring = "typical"  # of the input set that fails
    overwrites: bool = False  # the failure is that the call changes an input

    @property
    def by_framework(self) -> bool:
        """Then only the layers have right values, and only while no edit changes them."""
        return bool(self.reference and not self.reference.module)

    def examine(self, candidate: Candidate, journal: Journal) -> Failing | None:
        module, answer = self.trials.planned(candidate), Answer([])
        if self.overwrites and candidate.watched is None:
            return None
        try:
            module = self.trials.compile(candidate, journal)
            if self.reference:
                answer = self.trials.answers(candidate, journal)[-1]
        except StageError as error:
            failure = failure_of(error, error.stage or "run", ())
            if error.cause in ("machine", "harness"):
                log.warning(f"a trial could not be judged: {first_line(error)}")
            if failure and same_failure(self.failure, failure):
                return Failing(candidate=candidate, module=module.path, error=error)
            return None
        if candidate.watched in answer.overwritten:
            outputs = self.trials.saved(answer.outputs)
            return Failing(candidate=candidate, module=module.path, outputs=outputs)
        return self.mismatched(candidate, module.path, answer.outputs, journal)

    def mismatched(
        self, candidate: Candidate, module: Path, outputs: Sequence[Array], journal: Journal
    ) -> Failing | None:
        """Likewise, for one that has given these outputs."""
        if not self.severity:
            return None
        if self.by_framework:
            goldens = [candidate.right.get(value) for value in candidate.graph.outputs]
        else:
            goldens = [*self.right_outputs(candidate, journal)]
        for position in candidate.judged if len(goldens) == len(outputs) else ():
            if not (right := goldens[position]):
                continue
            if (atol := self.missed_atol(outputs[position], right, candidate.atol)) is not None:
                return Failing(
                    candidate=dataclasses.replace(candidate, judged=(position,), atol=atol),
                    module=module,
                    outputs=self.trials.saved(outputs),
                    right=right,
                )
        return None

    def missed_atol(self, actual: Array, right: RightValue, least: float = 0) -> float | None:
        """If a value shows the mismatch, the atol that it is held to and misses."""
        assert self.severity
        golden = tensors.load(Path(), right.golden)
        atol = max(least, self.severity.atol(golden))
        if not self.by_framework:
            # An edit can lead to NaNs, with which backends are free to differ.
            edited_into_nan = least and np.isnan(tensors.widened(golden)).any()
            shown = self.severity.shown_by(actual, golden, atol)
            if not shown or edited_into_nan:
                return None
            return None if right.accuracy(actual, Tolerance(0, atol)).passed else atol
        # No build has shown that the goldens can be met, so rounding must be ruled out here.
        try:
            accuracy = right.accuracy(actual, Tolerance(0, atol))
        except StageError:
            return None
        ties = are_ties(one_step_off(actual.view(golden.dtype), golden), accuracy)
        new_nan = self.severity.finite and accuracy.max_error is None
        return None if accuracy.passed or ties or new_nan or not is_poor(accuracy) else atol

    def outputs(
        self, candidate: Candidate, journal: Journal, build: Module | None = None
    ) -> list[Array]:
        """None at all if the build cannot give them."""
        try:
            return self.trials.run(candidate, journal, build)
        except StageError:
            return []

    def right_outputs(self, candidate: Candidate, journal: Journal) -> list[RightValue]:
        """The second build's. With none they are the case's own, which will do for weights."""
        build = self.reference.module if self.reference else None
        ring = self.ring if build and self.severity else "typical"
        try:
            return second_builds_values(self.trials, candidate, build, ring, journal)
        except StageError:
            return []


class OutOfBudget(Exception):
    """The search must stop where it is."""


@dataclass(frozen=True, kw_only=True)
class Search:
    judge: Judge
    found: list[Failing]  # each is smaller than the one before
    budget: float
    jobs: int
    progress: Progress  # whose clock is the budget's
    tried: dict[object, bool] = field(default_factory=dict)  # whether each trial failed

    @property
    def trials(self) -> TrialRunner:
        return self.judge.trials

    @property
    def best(self) -> Candidate:
        return self.found[-1].candidate

    @property
    def runs(self) -> bool:
        return self.best.inputs is not None

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.progress.started

    def journal(self) -> Journal:
        """For a tool that is run between trials."""
        return self.trials.journal(min(self._longest(), self._time_left()))

    def edited(self, base: Candidate, edit: str, *arguments: object) -> Candidate | None:
        return self._editing(self.trials.edited, base, edit, *arguments)

    def cut(self, base: Candidate, cut: Cut) -> Candidate | None:
        return self._editing(self.trials.cut, base, cut)

    def attempt(self, step: str, candidate: Candidate | None) -> bool:
        """Whether it fails."""
        return bool(self.first(step, [(True, candidate)]))

    def first(self, step: str, candidates: Iterable[tuple[T, Candidate | None]]) -> T | None:
        """Keep the first candidate that fails, and return its key. Later ones may start early."""
        waiting = ((key, x) for key, x in candidates if x and self.tried.get(_identity(x), True))
        running: collections.deque[tuple[T, Candidate, Journal, futures.Future[Failing | None]]]
        running = collections.deque()
        with futures.ThreadPoolExecutor(self.jobs) as pool:
            try:
                while True:
                    while len(running) < self.jobs and (each := next(waiting, None)):
                        self._time_left()
                        journal = self.trials.journal(self._longest())
                        trial = pool.submit(self.judge.examine, each[1], journal)
                        running.append((*each, journal, trial))
                    if not running:
                        return None
                    key, candidate, _, trial = running[0]
                    failing = self._wait(step, trial)
                    self.tried[_identity(candidate)] = bool(failing)
                    if failing:
                        self.found.append(failing)
                        return key
                    running.popleft()
            finally:
                for _, _, journal, _ in running:
                    journal.timeout = journal.time_left = 0  # which ends its tool

    def _wait(self, step: str, trial: futures.Future[Failing | None]) -> Failing | None:
        doing = f"trial {len(self.tried) + 1}, on {self.best.graph.lines:,} lines: {step}"
        while True:
            self.progress.report(Waypoint(doing))
            if futures.wait([trial], min(_TICK_SECONDS, self._time_left())).done:
                return trial.result()

    def _editing(
        self, edit: Callable[..., Candidate], base: Candidate, *arguments: object
    ) -> Candidate | None:
        # The editor is ours, so the case's deadline, which may be very short, is not its own.
        self.trials.editor.seconds = min(self._share(), self._time_left())
        try:
            return edit(base, *arguments)
        except CannotEdit as error:
            self._time_left()
            if isinstance(error, EditorCrashed) or base.mlir == self.trials.module.mlir:
                log.warning(str(error))
            return None

    def _time_left(self) -> float:
        if (left := self.budget - self.seconds) <= 0:
            raise OutOfBudget
        return left

    def _longest(self) -> float:
        return math.inf if self.judge.failure.kind == "timeout" else self._share()

    def _share(self) -> float:
        return max(self.budget * _SHARE_OF_BUDGET, _LEAST_SECONDS)


def _identity(candidate: Candidate) -> object:
    flags = candidate.flags, candidate.run_flags
    return sha256_of(candidate.mlir), flags, candidate.inputs, candidate.earlier, candidate.judged
