"""A night's reduced reproducers, stored beside its results."""

import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from shark.runs import record
from shark.runs.archive import Stored
from shark.schema.night import FORMAT, ReducedFolder, ReducedIndex
from shark.store.remote import Remote
from shark.system.files import FormatError, decode, encode

FOLDER = "reduced"
MAX_BYTES = 20 << 20  # a larger one is not much of a bug report, and stays on its machine


def store(
    found: Sequence[tuple[Sequence[str], Path, int]], results: Path, url: str, night: str
) -> None:
    """Each has its cases, its folder and its count of lines. `night` is the upload's name."""
    items = []
    shutil.rmtree(results / FOLDER, ignore_errors=True)
    for cases, folder, lines in found:
        files = sorted(path for path in folder.iterdir() if path.is_file())
        if sum(path.stat().st_size for path in files) <= MAX_BYTES:
            shutil.copytree(folder, results / FOLDER / folder.name)
            items.append(ReducedFolder((*cases,), folder.name, tuple(x.name for x in files), lines))
    (results / record.REDUCED).write_bytes(encode(ReducedIndex(FORMAT, tuple(items))))
    if url:
        remote = Remote(url, writing=True)
        names = [f"{FOLDER}/{item.folder}/{file}" for item in items for file in item.files]
        for name in (*names, record.REDUCED, record.SUMMARY):
            remote.upload(results / name, f"{night}/{name}")


def read(stored: Stored) -> list[ReducedFolder]:
    """Results may come from anyone, so a name that would leave its folder is left out."""
    name = f"{stored.folder}{record.REDUCED}"
    try:
        data = stored.remote.read(name, MAX_BYTES)
        items = decode(data, ReducedIndex, FORMAT, name).items if data else ()
    except FormatError as error:
        print(f"warning: {error}; it is skipped", file=sys.stderr)
        return []
    return [
        x for x in items if not any(re.search(r"[/\\]|^\.\.$", n) for n in (x.folder, *x.files))
    ]
