"""What the suite says as it works: warnings and progress, through the `shark` logger."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TextIO

from shark.text import redact

log = logging.getLogger("shark")

_FIRST_S, _NEW_STEP_S, _SAME_STEP_S = 10, 5, 30  # the least silence before a line of progress
_collected: ContextVar[list[str] | None] = ContextVar("warnings", default=None)
# For a thread whose many short jobs are reported together, by another.
hides_progress: ContextVar[bool] = ContextVar("hides_progress", default=False)


class _Handler(logging.Handler):
    """Each warning is said once, and no line shows a URL's secrets."""

    stream: TextIO | None = None  # None is standard error, wherever that is at the time

    def __init__(self) -> None:
        super().__init__()
        self.warned: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        message, collected = redact(record.getMessage()), _collected.get()
        if record.levelno < logging.WARNING:
            if not hides_progress.get():
                self._say(f"  {message}")
        elif collected is not None:
            if message not in collected:
                collected.append(message)
        elif message not in self.warned:
            self.warned.append(message)
            self._say(f"warning: {message}")

    def _say(self, line: str) -> None:
        """In one write, so that no other output comes between a line and its end."""
        print(f"{line}\n", end="", file=self.stream or sys.stderr, flush=True)


_handler = _Handler()
log.addHandler(_handler)
log.setLevel(logging.WARNING)
log.propagate = False


@contextmanager
def showing_progress(stream: TextIO | None = None) -> Iterator[None]:
    """For a command. The Python API shows warnings only."""
    before = log.level, _handler.stream
    log.setLevel(logging.INFO)
    _handler.stream = stream
    try:
        yield
    finally:
        log.setLevel(before[0])
        _handler.stream, _handler.warned = before[1], []


@contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """This thread's warnings go into a list, for a result, and are not printed."""
    collected: list[str] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)


@dataclass(frozen=True)
class Waypoint:
    name: str
    number: int = 1
    count: int = 1
    behind: float | None = None  # the share of the work before it, if steps are not all alike


@dataclass
class Progress:
    """How far a long job has come, and how long it has left. A short one says nothing."""

    job: str
    expected: float | None = None  # the seconds that it took last time, or its budget
    started: float = field(default_factory=time.monotonic)
    step: Waypoint | None = None
    _said: tuple[float, Waypoint | None] | None = None

    def report(self, step: Waypoint | None = None) -> None:
        """Call it as often as you like. It logs a line if it has been silent for long enough."""
        now = time.monotonic()
        if step and step != self.step:
            self.step = step
            behind = (step.number - 1) / step.count if step.behind is None else step.behind
            if behind:
                self.expected = (now - self.started) / behind
        since, pause = self.started, _FIRST_S
        if self._said:
            since = self._said[0]
            pause = _SAME_STEP_S if self._said[1] == self.step else _NEW_STEP_S
        if now - since >= pause:
            self._said = (now, self.step)
            log.info(self._line(now - self.started))

    def _line(self, spent: float) -> str:
        parts = [self.job]
        if self.step and self.step.count > 1:
            parts = [f"{self.job} {self.step.number}/{self.step.count}"]
        if self.step:
            parts.append(self.step.name)
        parts.append(f"{spent:.0f} s so far")
        if self.expected:
            left = self.expected - spent
            parts.append(f"about {left:.0f} s left" if left >= 1 else "longer than expected")
        return ", ".join(parts)
