"""Everything that the suite raises on purpose. An error carries its stage and its cause."""

import errno
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from signal import Signals
from typing import Literal

Stage = Literal["fetch", "import", "compile", "run", "compare", "benchmark"]

# Only the first three are the model's or the compiler's doing, so only they can be expected.
Cause = Literal[
    "error",  # a tool said what is wrong, or the values differ
    "crash",  # a tool died of its own fault
    "timeout",
    "setup",  # the row, its entry or the options cannot give a meaningful check
    "machine",  # a full disk, a kill from outside, a missing device or framework
    "harness",  # a bug in the suite
    "intermittent",  # it failed in the resident runner, and passed when it was run again
]


class SharkError(Exception):
    """The base of the suite's errors. The message is written for the user."""

    cause: Cause = "error"
    stage: Stage | None = None  # filled in by `at_stage`, as the error leaves its stage


class UsageError(SharkError):
    """A list, option or argument is wrong. Commands exit with status 2."""

    cause: Cause = "setup"


class StageError(SharkError):
    """A stage of a case failed. `diagnostic` says why, and `advice` what to do next."""

    def __init__(
        self,
        diagnostic: str,
        cause: Cause = "error",
        *,
        advice: Sequence[str] = (),
        signal: Signals | None = None,
        log: str = "",
    ) -> None:
        super().__init__("\n".join([diagnostic, *advice]))
        self.diagnostic = diagnostic
        self.cause = cause
        self.signal = signal  # the one that ended a tool
        self.log = log  # all that the tool said

    def within(self, subject: str) -> "StageError":
        """The same failure, with its message led by what it happened to."""
        wider = StageError(f"{subject}: {self}", self.cause, signal=self.signal, log=self.log)
        wider.stage = self.stage
        return wider


class Skip(SharkError):
    """A case cannot be tried here."""


class MissingFramework(Skip):
    """An entry must be imported, and its framework is not installed."""


class CheckFailed(SharkError, AssertionError):
    """A model given to the Python API did not compile, run or match its framework."""


@contextmanager
def at_stage(stage: Stage) -> Iterator[None]:
    """Whatever is raised inside comes out as a SharkError that knows its stage."""
    try:
        yield
    except Exception as error:
        ours = as_shark_error(error)
        ours.stage = ours.stage or stage
        if ours is error:
            raise
        raise ours from error


def as_shark_error(error: Exception) -> SharkError:
    """Any other exception is either the machine's doing or a bug in the suite."""
    if isinstance(error, SharkError):
        return error
    if disk_is_full(error):
        return StageError(f"the disk is full: {error}", "machine")
    if isinstance(error, OSError | MemoryError):
        return StageError(f"{type(error).__name__}: {error}", "machine")
    trace = "".join(traceback.format_exception(error))
    return StageError(f"a bug in the suite: {error!r}\n{trace}", "harness")


def disk_is_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
