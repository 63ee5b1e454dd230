"""Two modules timed in alternation, so that the machine's state falls on both alike."""

import math
import random
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from shark.bench import significance
from shark.schema.changes import Shift, Verdict
from shark.system import quiet
from shark.system.journal import Journal
from shark.toolchain import timer
from shark.toolchain.module import Module

_PROCESS_S, _MAX_CALLS = 0.1, 200  # many short processes tell more than a few long ones

Sampler = Callable[[], float]


@dataclass(frozen=True)
class Paired:
    verdict: Verdict
    shift: Shift
    pairs: list[tuple[float, float]]  # seconds a call: base, new


def sampler(module: Module, journal: Journal) -> Sampler:
    """Each sample is the median call of a fresh process, after one call to warm up."""
    count = 1

    def sample() -> float:
        nonlocal count
        journal.time_left = journal.timeout
        seconds = statistics.median(
            timer.time_calls(timer.benchmark_command(module), 1 + count, journal).samples[1:]
        )
        count = min(math.ceil(_PROCESS_S / seconds), _MAX_CALLS)
        return seconds

    return sample


def alternate(base: Sampler, new: Sampler) -> Iterator[tuple[float, float]]:
    """Without end. A random order makes each pair a fair coin when nothing has changed."""
    while True:
        if random.getrandbits(1):
            yield base(), new()
        else:
            second = new()
            yield base(), second


def decide(base: Sampler, new: Sampler, threshold: float, budget: float) -> Paired:
    """Sample until there is a verdict, or until one more pair would overrun the budget."""
    pairs: list[tuple[float, float]] = []
    with quiet.timing():
        start = time.monotonic()
        for pair in alternate(base, new):
            pairs.append(pair)
            shift = significance.paired_shift([math.log(b / a) for a, b in pairs])
            verdict = significance.paired_verdict(shift, threshold)
            spent = time.monotonic() - start
            if verdict != "inconclusive" or spent + spent / len(pairs) > budget:
                break
    return Paired(verdict, shift, pairs)
