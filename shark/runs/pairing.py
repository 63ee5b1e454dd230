"""Variants of one case, each checked and then ready to be timed against another."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from shark.bench import paired
from shark.errors import StageError
from shark.pipeline import checked_module
from shark.pipeline.context import case_context
from shark.schema.case import Case
from shark.settings import Settings


@contextmanager
def contender(case: Case, settings: Settings, out: TextIO | None) -> Iterator[paired.Sampler]:
    """Raises StageError unless the case passes: a wrong answer is never timed."""
    with case_context(case, settings, out) as context:
        try:
            module = checked_module(case, context)
        except StageError as error:
            raise error.within(f"{case} failed at {error.stage}") from error
        yield paired.sampler(module, context.journal)


def race(
    base: tuple[Case, Settings],
    new: tuple[Case, Settings],
    threshold: float,
    budget: float,
    out: TextIO | None,
) -> paired.Paired:
    with contender(*base, out) as first, contender(*new, out) as second:
        return paired.decide(first, second, threshold, budget)
