"""Variants of one case, each checked and then ready to be timed against another."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from shark.bench import paired, quiet
from shark.pipeline.trial import Trial
from shark.schema.case import Case
from shark.settings import Settings


@contextmanager
def contender(case: Case, settings: Settings, out: TextIO | None) -> Iterator[paired.Sampler]:
    """Raises StageError unless the case passes: a wrong answer is never timed."""
    trial = Trial(case, settings, out)
    with trial.held:
        with trial.naming_errors(), quiet.working():
            call = trial.check()
        yield paired.sampler(call, trial.journal)


def race(
    base: tuple[Case, Settings],
    new: tuple[Case, Settings],
    threshold: float,
    budget: float,
    out: TextIO | None,
) -> paired.Paired:
    with contender(*base, out) as first, contender(*new, out) as second:
        return paired.decide(first, second, threshold, budget)
