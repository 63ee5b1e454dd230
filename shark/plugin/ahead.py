"""Which of pytest's tests may have their cases run before their turn."""

from collections.abc import Sequence

import pytest

from shark.plugin.test_models import test_module
from shark.schema.case import Case

_CONDITIONS = {"skip", "skipif", "xfail"}


def cases_to_run_ahead(config: pytest.Config, items: Sequence[pytest.Item]) -> list[Case]:
    """None under a debugger or with -n, which says itself how many cases run at once."""
    by_hand = config.getoption("usepdb", False) or config.getoption("trace", False)
    by_xdist = hasattr(config, "workerinput") or config.getoption("numprocesses", None) is not None
    if by_hand or by_xdist or not all(map(_only_checks, items)):
        return []
    wanted = (x for x in items if not any(mark.name in _CONDITIONS for mark in x.iter_markers()))
    cases = (item.callspec.params["case"] for item in wanted if isinstance(item, pytest.Function))
    return [case for case in cases if isinstance(case, Case)]


def _only_checks(item: pytest.Item) -> bool:
    """Another test, or another fixture, may prepare something that a case needs."""
    return (
        isinstance(item, pytest.Function)
        and item.function is test_module
        and set(item.fixturenames) <= {"case", "check", "request"}
    )
