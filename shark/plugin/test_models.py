"""The test that `shark test` collects."""

from collections.abc import Callable

from shark.schema.case import Case


def test_module(case: Case, check: Callable[[Case], None]) -> None:
    check(case)
