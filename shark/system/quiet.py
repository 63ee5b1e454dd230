"""While a case is timed, nothing else of the suite runs on this machine.

All other work holds one lock shared, and a timing holds it alone. Both pass through a gate, which
a timing closes while it waits, so that new work cannot keep it waiting for ever.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from shark.system.files import locked


@contextmanager
def _turn(shared: bool) -> Iterator[None]:
    stem = Path(tempfile.gettempdir(), f"shark-quiet-{os.getuid()}")
    with ExitStack() as held:
        with locked(stem.with_suffix(".gate")):
            held.enter_context(locked(stem.with_suffix(".lock"), shared=shared))
        yield


@contextmanager
def working() -> Iterator[None]:
    with _turn(shared=True):
        yield


@contextmanager
def timing() -> Iterator[None]:
    with _turn(shared=False):
        yield
