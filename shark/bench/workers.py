"""Fresh processes for an engine that is timed from Python.

Loading takes far longer than timing does, so each is forked from a server that has imported the
engine's libraries, once for the whole run. Threads, sessions and devices are made in the forks.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from shark.frontends import protocol
from shark.frontends.protocol import Request
from shark.system.forks import Server
from shark.system.journal import Journal
from shark.toolchain.devices import Device

T = TypeVar("T")

TASKS = "shark.bench.timed"
# Each of these would start a thread as the model loads.
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}


@dataclass(frozen=True)
class Workers:
    server: Server | None  # None where a fork would not be sound
    journal: Journal
    env: Mapping[str, str] | None = None

    def wait(self) -> None:
        """Until the model is loaded. Several may load at once, and none while anything is timed."""
        if self.server:
            self.server.ready(self.journal)

    def call(
        self, task: str, returns: type[T], scratch: Path, arguments: Sequence[object]
    ) -> tuple[T, int | None]:
        """What a function of `timed.py` returns, and the peak memory of its process."""
        value, finished = protocol.call_and_measure(
            f"{TASKS}:{task}",
            returns,
            scratch,
            self.journal,
            *arguments,
            env=self.env,
            server=self.server,
        )
        return value, finished.peak_bytes


def importing(modules: Sequence[str], device: Device, journal: Journal) -> Workers:
    if device.environment():  # a GPU's driver does not survive a fork
        return Workers(None, journal, device.environment())
    preload = [("importlib:import_module", name) for name in (TASKS, *modules)]
    return Workers(protocol.server_for(preload, journal, _ONE_THREAD), journal)


@contextmanager
def loading(workers: Workers, preload: str, request: Request) -> Iterator[Workers]:
    """Those that have the model too, until the block ends. `wait` for them."""
    if not workers.server:
        yield workers
        return
    server = workers.server.loading(f"{TASKS}:{preload}", msgspec.json.encode(request).decode())
    try:
        yield Workers(server, workers.journal)
    finally:
        server.close()
