"""The local cache: folders that appear whole, and stay while a run uses them.

    entries/<origin>/<name>_<framework>/<digest of the manifest>/
    modules/<name>_<framework>_<shape>_<device>/<key of the compile>/
    baselines/<name>_<framework>_<shape>_<form>/<key of the conversion>/
    releases/<version of IREE>/

Each innermost folder is an *item*, and its parent a *slot*. A run holds a shared lock on each item
that it uses, and an exclusive lock on a slot while it fills it.
"""

import contextlib
import glob
import hashlib
import os
import re
import shutil
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from shark.schema.values import RELEASE
from shark.system.files import locked, sha256_of, write_atomically

NO_LIMIT = sys.maxsize
_LOCK = ".lock"
# The cache may be given a folder that holds other things. Its own have such names, and a lock.
_ITEMS = ("entries/*/*/*", "modules/*/*", "baselines/*/*", "releases/*")
_OWN_NAME = re.compile(rf"[0-9a-f]{{64}}|{RELEASE.pattern}")
_GROWN = ".grown"  # there from the time that an item is added, until the size is checked
_ALWAYS_READ_BYTES = 256 << 10
_NOTE_BYTES = 256
_CLOCK_TICK_NS = 20_000_000
_ABANDONED_S = 60


@dataclass(frozen=True)
class Item:
    path: Path
    size: int
    last_used: float


@dataclass(frozen=True)
class Cache:
    root: Path

    def entry_slot(self, origin: str, folder: str) -> Path:
        return self.root.joinpath("entries", origin, folder)

    def built_slot(self, folder: str) -> Path:
        """For the entries that were imported on this machine."""
        return self.entry_slot("built", folder)

    def module_slot(self, name: str) -> Path:
        return self.root.joinpath("modules", name)

    def baseline_slot(self, name: str) -> Path:
        return self.root / "baselines" / name

    def filling(self, slot: Path) -> AbstractContextManager[None]:
        if not slot.is_dir():
            slot.mkdir(parents=True, exist_ok=True)
        return locked(slot / _LOCK)

    def items(self, slot: Path) -> list[Path]:
        """The slot's items, most recently used first."""
        found = {}
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), os.scandir(slot) as listed:
            for each in listed:
                with contextlib.suppress(FileNotFoundError):
                    if not each.name.startswith("."):
                        found[slot / each.name] = each.stat().st_mtime_ns
        return sorted(found, key=found.__getitem__, reverse=True)

    def hold(self, item: Path, held: ExitStack) -> bool:
        """Keep an item from being pruned until `held` closes. False if it is not there."""
        try:
            held.enter_context(locked(item / _LOCK, shared=True))
            os.utime(item, ns=(time.time_ns(),) * 2)
        except FileNotFoundError:
            return False
        return True

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder on the cache's file system, removed afterwards or after a kill."""
        parent = self.root / "tmp"
        parent.mkdir(parents=True, exist_ok=True)
        self._sweep()
        folder = parent / uuid.uuid4().hex
        folder.mkdir()
        try:
            with locked(folder / _LOCK, shared=True):
                yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def commit(self, scratch: Path, item: Path, held: ExitStack) -> None:
        """Turn a scratch folder into an item, and hold it. The caller is filling the slot."""
        if self.hold(item, held):  # the same content again, which heals any damage
            for path in scratch.glob("[!.]*"):
                if not (path.is_dir() and (item / path.name).exists()):
                    path.replace(item / path.name)
        else:
            scratch.rename(item)
            self.hold(item, held)
            (self.root / _GROWN).touch()

    def digest(self, path: Path | str) -> str:
        """A file's SHA-256. A large file is read again only if its inode has changed."""
        before = os.stat(path)  # noqa: PTH116
        if before.st_size <= _ALWAYS_READ_BYTES:
            return hashlib.sha256(_read(path, before.st_size)).hexdigest()
        note, stamp = f"{self.root}/digests/{before.st_dev}-{before.st_ino}", _stamp(before)
        with contextlib.suppress(OSError):
            noted, _, digest = _read(note, _NOTE_BYTES).decode(errors="replace").rpartition(" ")
            if noted == stamp and len(digest) == 64:
                return digest
        # A write within the tick of the last one would leave the stamp as it is.
        time.sleep(min(max(before.st_ctime_ns + _CLOCK_TICK_NS - time.time_ns(), 0) / 1e9, 0.02))
        digest = sha256_of(Path(path))
        if _stamp(Path(path).stat()) == stamp:
            Path(note).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(Path(note), f"{stamp} {digest}".encode())
        return digest

    def contents(self) -> list[Item]:
        """Every entry and module, least recently used first."""
        found = []
        locks = (lock for pattern in _ITEMS for lock in self.root.glob(f"{pattern}/{_LOCK}"))
        for path in (lock.parent for lock in locks if _OWN_NAME.fullmatch(lock.parent.name)):
            with contextlib.suppress(FileNotFoundError):
                files = (file.stat() for file in path.rglob("*") if file.is_file())
                size = sum(x.st_size // x.st_nlink for x in files)  # entries share their weights
                found.append(Item(path, size, path.stat().st_mtime))
        return sorted(found, key=lambda item: item.last_used)

    def prune(self, limit: int) -> list[Item]:
        """Remove what was used longest ago, until `limit` bytes remain or all else is in use."""
        self._sweep()
        contents, removed = self.contents(), []
        excess = sum(item.size for item in contents) - limit
        for item in contents:
            if excess > 0 and self._remove(item.path):
                removed.append(item)
                excess -= item.size
        # A file that a removed item shared now counts wholly for those that stay.
        return [*removed, *self.prune(limit)] if removed else []

    def forget(self, folder: str) -> None:
        """Remove what was imported and compiled here for one row, unless it is in use."""
        for slot in (self.built_slot(folder), *self.root.glob(f"modules/{glob.escape(folder)}_*")):
            for item in self.items(slot):
                self._remove(item)

    def trim(self, limit: int) -> list[Item]:
        """As `prune`, but it costs nothing unless an item has been added since the last time."""
        if limit == NO_LIMIT:
            return []
        try:
            (self.root / _GROWN).unlink()
        except (FileNotFoundError, NotADirectoryError):
            return []
        return self.prune(limit)

    def _remove(self, item: Path) -> bool:
        try:
            with locked(item.parent / _LOCK, wait=False), locked(item / _LOCK, wait=False):
                (self.root / "tmp").mkdir(exist_ok=True)
                trash = item.rename(self.root / "tmp" / uuid.uuid4().hex)
        except (BlockingIOError, FileNotFoundError):
            return False
        shutil.rmtree(trash, ignore_errors=True)
        return True

    def _sweep(self) -> None:
        """Remove the scratch folders of processes that were killed."""
        for folder in self.root.glob("tmp/" + "[0-9a-f]" * 32):
            with contextlib.suppress(OSError):
                age = time.time() - folder.stat().st_mtime
                if age > _ABANDONED_S and (folder / _LOCK).exists():
                    with locked(folder / _LOCK, wait=False):
                        shutil.rmtree(folder)


def _read(path: Path | str, expected_bytes: int) -> bytes:
    """A warm case reads some twenty small files, and a file object would double their cost."""
    file = os.open(path, os.O_RDONLY)
    try:
        return b"".join(iter(lambda: os.read(file, expected_bytes + 4096), b""))
    finally:
        os.close(file)


def _stamp(stat: os.stat_result) -> str:
    return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
