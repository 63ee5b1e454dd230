"""The search for a case's fastest flags."""

import dataclasses
import itertools
import re
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack

from shark.bench import paired, quiet
from shark.diagnose.tune import search_space
from shark.errors import StageError
from shark.pipeline.trial import Trial
from shark.runs.pairing import contender
from shark.schema.case import Case
from shark.settings import Settings
from shark.toolchain import flagsets
from shark.toolchain.flagsets import FlagSet

# After so many pairs of processes, a candidate that is not this fast against the best is dropped.
_HURDLES = {1: 1.15, 2: 1.03, 3: 1.0, 5: 0.98}
_PATIENCE, _LEAST_DEADLINE_S = 4, 20  # a stage may take so many times the starting flags' time


def search(case: Case, settings: Settings, budget: float, say: Callable[[str], None]) -> FlagSet:
    """A greedy walk from the row's flags. Its winner is a guess until a fresh run confirms it."""
    with (trial := Trial(case, settings)).reporting(), quiet.working():
        call = trial.check()
        with (call.folder / call.program.mlir).open("rb") as mlir:
            convolutions = any(re.search(rb"(?i)\.(depthwise_)?conv(?!ert)", line) for line in mlir)
    usual = max(
        trial.module.record.cost.seconds if trial.module.record.cost else 0,
        trial.journal.seconds["run"],
    )
    patience = min(max(_PATIENCE * usual, _LEAST_DEADLINE_S), trial.journal.timeout)
    end, best = time.monotonic() + budget, flagsets.of_case(case)
    with ExitStack() as held:
        leader = held.enter_context(contender(case, settings, None))
        for move in search_space.moves(best, convolutions):
            if (left := end - time.monotonic()) <= 0:
                say("the budget is spent")
                break
            candidate = search_space.step(best, move)
            label = f"{'without' if best.has(move) else 'with'} {move}"
            tried = candidate.applied(case)
            row = dataclasses.replace(tried.row, timeout=min(patience, left))
            try:
                sampler = held.enter_context(
                    contender(dataclasses.replace(tried, row=row), settings, None)
                )
                ratio, kept = _screen(leader, sampler)
            except StageError as error:
                if error.cause in ("machine", "harness") and "SIGKILL" not in str(error):
                    raise
                if error.cause == "timeout" and left < patience:
                    say(f"{label}: not judged; the budget is spent")
                    break
                say(f"{label}: {str(error).splitlines()[0].removeprefix(f'{case} ')[:160]}")
                continue
            say(f"{label}: {ratio - 1:+.1%}, {'kept' if kept else 'dropped'}")
            if kept:
                # The leader is timed for the rest of the search, under the row's own deadline.
                best, leader = candidate, held.enter_context(contender(tried, settings, None))
    return best


def _screen(leader: paired.Sampler, candidate: paired.Sampler) -> tuple[float, bool]:
    ratios = []
    with quiet.timing():
        for base, new in itertools.islice(paired.alternate(leader, candidate), max(_HURDLES)):
            ratios.append(new / base)
            if (ratio := statistics.median(ratios)) > _HURDLES.get(len(ratios), ratio):
                return ratio, False
    return ratio, True
