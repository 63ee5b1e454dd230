"""The clock and the log of one case. No decision is taken from what it has noted."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO

from shark.errors import Stage, StageError, at_stage
from shark.system.progress import Progress, Waypoint


@dataclass
class Journal:
    label: str = ""
    timeout: float = math.inf  # for each stage
    out: TextIO | None = None  # where long steps report progress
    folders: tuple[Path, ...] = ()  # where tools write, besides the temporary folder
    progress: Progress = field(default_factory=lambda: Progress("fetch"))
    _look: Callable[[], Waypoint | None] | None = None
    time_left: float = field(init=False)  # spent by tools and downloads, not by waiting for a lock
    seconds: dict[str, float] = field(default_factory=dict)
    commands: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.time_left = self.timeout

    @contextmanager
    def stage(self, stage: Stage) -> Iterator[None]:
        """Start a stage's clock. An error that leaves the block is this stage's."""
        self.progress, self.time_left = Progress(stage), self.timeout
        start = time.perf_counter()
        try:
            with at_stage(stage):
                yield
        finally:
            spent = time.perf_counter() - start
            self.seconds[stage] = round(self.seconds.get(stage, 0) + spent, 4)

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def say(self, message: str) -> None:
        if self.out:
            print(f"  {self.label}: {message}", file=self.out, flush=True)

    def report(self, step: Waypoint | None = None) -> None:
        """Say how far the stage has come, if it has been silent for long enough."""
        if not self.out:
            return
        now = time.monotonic()
        if step := step or (self._look and self._look()):
            self.progress.advance(step, now)
        if self.progress.due(now):
            self.say(self.progress.line(now))

    @contextmanager
    def following(self, look: Callable[[], Waypoint | None]) -> Iterator[None]:
        """While a tool runs, `look` tells its step from what it has written."""
        self._look = look
        try:
            yield
        finally:
            self._look = None

    def timed_out(self, what: str, log: str = "") -> StageError:
        diagnostic = f"{what} was stopped at the deadline of {self.timeout:g} s"
        return StageError(diagnostic, "timeout", log=log)
