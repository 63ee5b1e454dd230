"""Which snapshots of a tank offered a cached entry: format 1.

A tank's entries are cached once, by content, whichever snapshots have them. This note beside each
tells a run which of them is its own snapshot's, when the tank is down or has moved on.
"""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

from shark.system.files import FormatError, decode, encode, write_atomically

FORMAT = 1
_NOTE = ".offered.json"
_EARLIER_NOTE = ".upstream"  # of a plain entry in a cache that had a folder for each snapshot


@dataclass(frozen=True)
class Sighting:
    version: str  # of the offer
    run: str = ""  # that last fetched it


@dataclass(frozen=True)
class _Sightings:
    format: int
    by_snapshot: dict[str, Sighting]


def read(item: Path) -> dict[str, Sighting]:
    try:
        return decode((item / _NOTE).read_bytes(), _Sightings, FORMAT, str(item)).by_snapshot
    except FormatError:
        return {}
    except FileNotFoundError:
        with contextlib.suppress(FileNotFoundError):
            return {"latest": Sighting((item / _EARLIER_NOTE).read_text().partition(" ")[0])}
        return {"latest": Sighting(item.name)}


def write(item: Path, by_snapshot: dict[str, Sighting]) -> None:
    last_used = item.stat().st_mtime_ns  # pruning goes by it
    write_atomically(item / _NOTE, encode(_Sightings(FORMAT, by_snapshot)))
    os.utime(item, ns=(last_used, last_used))
