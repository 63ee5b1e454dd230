"""`shark test`: pytest on the packaged test, whatever project the current folder belongs to."""

import contextlib
import io
import os
import re
from collections.abc import Sequence
from typing import Any

import pytest

from shark import settings as options
from shark.errors import UsageError
from shark.schema.case import Case
from shark.settings import Settings

_OURS = "|".join(name.replace("_", "[-_]") for name in options.names())
_NEEDS_NO_XDIST = re.compile(rf"[^-@]|-[qvxkm]|--({_OURS})(=|$)")


def main(words: Sequence[str], *plugins: object) -> int:
    # Other installed plugins cost start-up time, and some own --device or --ci.
    loaded = ["--disable-plugin-autoload", "-pshark.plugin"]
    if "PYTEST_ADDOPTS" in os.environ or not all(map(_NEEDS_NO_XDIST.match, words)):
        loaded.append("-pxdist.plugin")
    loaded += ["-pno:unraisableexception"]  # it searches for garbage at exit
    isolated = [f"--config-file={os.devnull}", "--rootdir=.", "--noconftest", "--assert=plain"]
    isolated += ["--no-header"]  # it would only show the above
    # By module name, which holds on a worker that has the suite installed elsewhere.
    argv = ["--pyargs", "shark.plugin.test_models", *loaded, *isolated, *words]
    return int(pytest.main(argv, plugins))


class _Selection:
    settings: Settings
    cases: list[Case]

    def pytest_collection_finish(self, session: Any) -> None:
        self.settings = options.from_options(session.config.option)
        self.cases = [item.callspec.params["case"] for item in session.items]


def select(words: Sequence[str]) -> tuple[list[Case], Settings]:
    """The cases that `shark test` would run with these words, and how. Nothing is run."""
    selection, said = _Selection(), io.StringIO()
    with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
        status = main([*words, "--collect-only", "-qqq", "-pno:faulthandler"], selection)
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
        raise UsageError(said.getvalue().strip().removeprefix("ERROR: "))
    return selection.cases, selection.settings
