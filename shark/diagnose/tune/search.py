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
from shark.pipeline import checked_module
from shark.pipeline.context import command_context
from shark.runs.pairing import contender
from shark.schema.case import Case
from shark.settings import Settings
from shark.system import quiet
from shark.text import first_line
from shark.toolchain import flagsets
from shark.toolchain.flagsets import FlagSet

# After so many pairs of processes, a candidate that is not this fast against the best is dropped.
_HURDLES = {1: 1.15, 2: 1.03, 3: 1.0, 5: 0.98}
_PATIENCE, _LEAST_DEADLINE_S = 4, 20  # a stage may take so many times the starting flags' time


def search_flags(
    case: Case, settings: Settings, budget: float, say: Callable[[str], None]
) -> FlagSet:
    """A greedy walk from the row's flags. Its winner is a guess until a fresh run confirms it."""
    with command_context(case, settings) as context:
        module = checked_module(case, context)
        with module.mlir.open("rb") as mlir:
            convolutions = any(re.search(rb"(?i)\.(depthwise_)?conv(?!ert)", line) for line in mlir)
    usual = max(module.cost.seconds if module.cost else 0, context.journal.seconds["run"])
    patience = min(max(_PATIENCE * usual, _LEAST_DEADLINE_S), context.journal.timeout)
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
                # A candidate that takes all the memory is killed, and costs only itself.
                if error.cause in ("machine", "harness") and error.signal != signal.SIGKILL:
                    raise
                if error.cause == "timeout" and left < patience:
                    say(f"{label}: not judged; the budget is spent")
                    break
                say(f"{label}: {first_line(error).removeprefix(f'{case} ')[:160]}")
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
