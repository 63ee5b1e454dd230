"""How far a long job has come, and how long it has left."""

import time
from dataclasses import dataclass, field

_FIRST_S, _NEW_STEP_S, _SAME_STEP_S = 10, 5, 30  # the least silence before a line


@dataclass(frozen=True)
class Waypoint:
    name: str
    number: int  # from 1
    count: int
    behind: float | None = None  # the share of the work before it, if steps are not all alike


@dataclass
class Progress:
    job: str
    expected: float | None = None  # the seconds that it took last time
    started: float = field(default_factory=time.monotonic)
    step: Waypoint | None = None
    _said: tuple[float, Waypoint | None] | None = None

    def advance(self, step: Waypoint, now: float) -> None:
        if step == self.step:
            return
        self.step = step
        behind = (step.number - 1) / step.count if step.behind is None else step.behind
        if behind:
            self.expected = (now - self.started) / behind

    def line(self, now: float) -> str:
        spent, step = now - self.started, self.step
        parts = [f"{self.job} {step.number}/{step.count}, {step.name}" if step else self.job]
        parts.append(f"{spent:.0f} s so far")
        if self.expected:
            left = self.expected - spent
            parts.append(f"about {left:.0f} s left" if left >= 1 else "longer than expected")
        return ", ".join(parts)

    def due(self, now: float) -> bool:
        """Whether it is time for a line. If so, the line counts as said."""
        if self._said:
            since, pause = (
                self._said[0],
                _SAME_STEP_S if self._said[1] == self.step else _NEW_STEP_S,
            )
        else:
            since, pause = self.started, _FIRST_S
        if now - since < pause:
            return False
        self._said = (now, self.step)
        return True
