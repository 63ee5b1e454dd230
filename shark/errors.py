"""Everything that the suite raises on purpose."""

from typing import Literal

Stage = Literal["fetch", "import", "compile", "run", "compare", "benchmark"]

# Only the first three are the model's or the compiler's doing, so only they can be expected.
Cause = Literal[
    "error",  # a tool said what is wrong, or the values differ
    "crash",  # a tool died of its own fault
    "timeout",
    "setup",  # the row or the options cannot give a meaningful check
    "machine",  # a full disk, a kill from outside, a missing device or framework
    "harness",  # a bug in the suite
]


class SharkError(Exception):
    """The base of the suite's errors. The message is written for the user."""


class UsageError(SharkError):
    """A list, option or argument is wrong. Commands exit with status 2."""


class StageError(SharkError):
    """A stage of a case failed. The first line of the message says why."""

    def __init__(self, message: str, cause: Cause = "error") -> None:
        super().__init__(message)
        self.cause: Cause = cause


class Skip(SharkError):
    """A case cannot be tried here."""


class MissingFramework(Skip):
    """An entry must be imported, and its framework is not installed."""


class CheckFailed(SharkError, AssertionError):
    """A model given to the Python API did not compile, run or match its framework."""
