"""A mark: one word of an xfail cell, which says that a case is known to fail."""

from dataclasses import dataclass

MARK_STAGES = ("import", "compile", "run", "compare", "timeout")


@dataclass(frozen=True)
class Mark:
    stage: str | None = None  # None is `True`: any stage, but not a timeout
    shape: str | None = None
    software: bool = False

    @property
    def word(self) -> str:
        """The mark without its prefixes."""
        return self.stage or "True"

    def applies(self, shape: str, software: bool) -> bool:
        return self.shape in (None, shape) and (software or not self.software)

    def __str__(self) -> str:
        parts = (self.shape, "software" if self.software else None, self.word)
        return ":".join(part for part in parts if part)
