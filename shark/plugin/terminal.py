"""Where progress goes during a run of pytest."""

import io
import os

import pytest


class Terminal(io.TextIOWrapper):
    """Standard error as it was before pytest captured it. No line follows on from pytest's dots."""

    def __init__(self, config: pytest.Config) -> None:
        super().__init__(os.fdopen(os.dup(2), "wb"))
        self._config, self._dots = config, 0

    def write(self, text: str) -> int:
        is_shown = self._config.pluginmanager.has_plugin("terminalreporter")
        dots = self._config.get_terminal_writer().width_of_current_line if is_shown else 0
        if dots not in (0, self._dots):
            super().write("\n")
        self._dots = dots
        return super().write(text)
