"""The search for a case's fastest flags."""

import dataclasses
import itertools
import re
import signal
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack

from shark.bench import paired
from shark.diagnose.tune import search_space
from shark.errors import StageError
from shark.pipeline import checked_module, compiled_module
from shark.pipeline.benchmark import profile_of
from shark.pipeline.context import Context, case_context, command_context
from shark.schema.case import Case
from shark.schema.result import Profile
from shark.settings import Settings
from shark.system import quiet
from shark.text import first_line
from shark.toolchain import flagsets
from shark.toolchain.flagsets import FlagSet
from shark.toolchain.module import Module

_CONVOLUTION = rb"(?i)\.(depthwise_)?conv(?!ert)"
# After so many pairs of processes, a candidate that is not this fast against the best is dropped.
_HURDLES = {1: 1.15, 2: 1.03, 3: 1.0, 5: 0.98}
_PATIENCE, _LEAST_DEADLINE_S = 4, 20  # a stage may take so many times the starting flags' time


@dataclasses.dataclass(frozen=True)
class _Leader:
    flags: FlagSet
    sampler: paired.Sampler
    profile: Profile


class _Search:
    def __init__(self, case: Case, settings: Settings, held: ExitStack) -> None:
        self._case, self._settings, self._held = case, settings, held
        context = held.enter_context(command_context(case, settings))
        module = checked_module(case, context)
        with module.mlir.open("rb") as mlir:
            self.convolutions = any(re.search(_CONVOLUTION, line) for line in mlir)
        usual = max(module.cost.seconds if module.cost else 0, context.journal.seconds["run"])
        self.patience = min(max(_PATIENCE * usual, _LEAST_DEADLINE_S), context.journal.timeout)
        start = flagsets.of_case(case)
        self._seen = {_identity(module): start}
        self.best = self._leader(start, module, context)

    def attempt(self, candidate: FlagSet, deadline: float) -> str:
        """Says how it went. Raises StageError if it fails: a wrong answer is never timed."""
        tried = candidate.applied(self._case)
        tried = dataclasses.replace(tried, row=dataclasses.replace(tried.row, timeout=deadline))
        context = self._held.enter_context(case_context(tried, self._settings))
        module = compiled_module(tried, context)
        if (identity := _identity(module)) in self._seen:
            return f"skipped: the same module and run flags as with {self._seen[identity]}"
        self._seen[identity] = candidate
        module = checked_module(tried, context)
        ratio, kept = _screen(self.best.sampler, paired.sampler(module, context.journal))
        if kept:  # it is timed for the rest of the search, under the row's own deadline
            context.journal.timeout = self._case.row.timeout or self._settings.stage_timeout
            self.best = self._leader(candidate, module, context)
        return f"{ratio - 1:+.1%}, {'kept' if kept else 'dropped'}"

    def _leader(self, flags: FlagSet, module: Module, context: Context) -> _Leader:
        with context.journal.stage("benchmark"), context.cache.scratch() as scratch:
            profile = profile_of(module, scratch, context)
        return _Leader(flags, paired.sampler(module, context.journal), profile)


def search_flags(
    case: Case, settings: Settings, budget: float, say: Callable[[str], None]
) -> FlagSet:
    """A greedy walk from the row's flags. Its winner is a guess until a fresh run confirms it."""
    with ExitStack() as held:
        search, tried = _Search(case, settings, held), list[FlagSet]()
        start = time.monotonic()

        def untried() -> list[FlagSet]:
            """Each new leader's profile orders them anew."""
            moves = search_space.moves(search.best.flags, search.convolutions, search.best.profile)
            return [move for move in moves if move not in tried]

        while (moves := untried()) and (left := start + budget - time.monotonic()) > 0:
            tried.append(move := moves[0])
            label = f"{'without' if search.best.flags.has(move) else 'with'} {move}"
            try:
                candidate = search_space.step(search.best.flags, move)
                outcome = search.attempt(candidate, min(search.patience, left))
            except StageError as error:
                # A candidate that takes all the memory is killed, and costs only itself.
                if error.cause in ("machine", "harness") and error.signal != signal.SIGKILL:
                    raise
                outcome = f"failed at {error.stage or 'benchmark'}: {first_line(error)[:160]}"
                if error.cause == "timeout" and left < search.patience:
                    outcome = "not judged"
            spent, more = time.monotonic() - start, len(moves) - 1
            left = max(min(spent / len(tried) * more, budget - spent), 0)
            say(f"{len(tried)}/{len(tried) + more}, about {left:.0f} s left: {label}: {outcome}")
        if moves:
            say("the budget is spent")
        return search.best.flags


def _identity(module: Module) -> tuple[str, frozenset[str]]:
    return module.sha256, frozenset(module.run_flags)


def _screen(leader: paired.Sampler, candidate: paired.Sampler) -> tuple[float, bool]:
    ratios = []
    with quiet.timing():
        for base, new in itertools.islice(paired.alternate(leader, candidate), max(_HURDLES)):
            ratios.append(new / base)
            if (ratio := statistics.median(ratios)) > _HURDLES.get(len(ratios), ratio):
                return ratio, False
    return ratio, True
