"""Importing and checking many files, with the framework loaded once."""

import os
import pkgutil
import sys

import pytest

from shark.frontends.worker import framework_failure


@pytest.fixture
def importing_here(suite, monkeypatch):
    """Models are imported in the test's own process, for tests that are not about the worker."""

    def call_here(task, _returns, _scratch, _journal, *arguments, **_):
        try:
            return pkgutil.resolve_name(task)(*arguments)
        except Exception as error:
            raise framework_failure(error) from error

    monkeypatch.setattr("shark.pipeline.import_.call_worker", call_here)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(os, "environ", os.environ.copy())


@pytest.fixture
def check(suite, importing_here):
    """It gives each shape's outcome, or else the failure."""

    def check(*words):
        ran = suite.shark("check", *words)
        if ran.status == 2:
            return [f"setup: {ran.output}"]
        return [
            f"{x['cause']}: {x['message']}" if x["cause"] else x["outcome"] for x in ran.results
        ]

    return check


def is_refused(outcomes, *words):
    return all(x.startswith("setup: ") and all(word in x for word in words) for x in outcomes)


STATIC, BOTH = ["passed", "skipped"], ["passed", "passed"]
