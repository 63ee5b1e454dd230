"""The clock and the log of one case. No decision is taken from what it has noted."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO

from shark.errors import Stage, StageError, at_stage


@dataclass
class Journal:
    label: str = ""
    timeout: float = math.inf  # for each stage
    out: TextIO | None = None  # where long steps report progress
    folders: tuple[Path, ...] = ()  # where tools write, besides the temporary folder
    step: str = "fetch"  # what those reports name
    time_left: float = field(init=False)  # spent by tools and downloads, not by waiting for a lock
    seconds: dict[str, float] = field(default_factory=dict)
    commands: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.time_left = self.timeout

    @contextmanager
    def stage(self, stage: Stage) -> Iterator[None]:
        """Start a stage's clock. An error that leaves the block is this stage's."""
        self.step, self.time_left = stage, self.timeout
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

    def timed_out(self, what: str, log: str = "") -> StageError:
        diagnostic = f"{what} was stopped at the deadline of {self.timeout:g} s"
        return StageError(diagnostic, "timeout", log=log)
