"""The user's files that a model is made from: code, weights and data."""

import contextlib
import os
import site
import sys
import sysconfig
import time
from collections.abc import Iterable
from pathlib import Path

from shark.errors import StageError
from shark.frontends import data
from shark.frontends.protocol import Request
from shark.schema.source import Source, parse_source
from shark.system.files import sha256_of

_Stamp = tuple[int, int, int]


def _stamp(path: Path) -> _Stamp | None:
    with contextlib.suppress(OSError, ValueError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_ctime_ns
    return None


def own_files(source: Source, data_cell: str, home: Path) -> set[Path]:
    """Those that a row names as its source or its data, or that lie in such a folder."""
    found = []
    if source.scheme == "file":
        found += [home / source.name, *(home / source.name).rglob("*")]
    if data_cell and (path := home / data_cell).is_dir():
        found += data.members(path) or path.iterdir()
    elif data_cell:
        found.append(path)
    return {path for path in found if path.is_file()}


class Watch:
    """Notes each file that this process reads from now on, as it was when it was first read."""

    def __init__(self, request: Request) -> None:
        self._home, self._source = (
            Path(request.home),
            parse_source(request.source, Path(request.home)),
        )
        self._data = request.data
        self._started = time.time_ns()
        self._saved = self._saved_files()
        self._read = {path: _stamp(path) for path in self._saved}
        self._written: set[Path] = set()
        sys.dont_write_bytecode = True  # a stale .pyc would hide a quick edit of a recipe
        sys.addaudithook(self._note)

    def digests(self, named: Iterable[Path]) -> dict[str, str]:
        """Each file's SHA-256, if it still holds what was read. A saved model may name others."""
        paths = {*self._saved, *self._saved_files(), *(self._home / path for path in named)}
        if self._source.scheme in ("py", "file"):
            paths |= self._users_files()
        if self._source.scheme == "py":
            paths.add(Path(str(sys.modules[self._source.name.partition(":")[0]].__file__)))
        before, digests = dict(self._read), {}
        for path in sorted(paths):
            name = os.path.relpath(path, self._home)
            if path.is_file():
                digests[name] = sha256_of(path)
            now = _stamp(path)
            changed = before[path] != now if path in before else now and now[2] > self._started
            if changed and path not in self._written:
                raise StageError(f"{name} changed while it was being imported: run again", "setup")
        return digests

    def _note(self, event: str, arguments: tuple[object, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str | Path):
            path, flags = self._home / arguments[0], arguments[2]
            if isinstance(flags, int) and flags & (os.O_WRONLY | os.O_RDWR):
                self._written.add(path)
            elif path not in self._read:
                self._read[path] = _stamp(path)

    def _saved_files(self) -> set[Path]:
        return own_files(self._source, self._data, self._home)

    def _users_files(self) -> set[Path]:
        """Those that were read beside the list, other than installed packages and hidden files."""
        home = self._home
        modules = (vars(module).get("__file__") for module in list(sys.modules.values()) if module)
        installed = [
            sysconfig.get_path("stdlib"),
            *site.getsitepackages(),
            str(Path(__file__).parents[1]),
        ]
        return {
            path
            for path in [*self._read, *(home / name for name in modules if name)]
            if path.is_relative_to(home)
            and path.suffix != ".pyc"
            and not any(path.is_relative_to(folder) for folder in installed)
            and not any(part[0] == "." and part != ".." for part in path.relative_to(home).parts)
            and not any(part.endswith(".egg-info") for part in path.parts)
            and path.is_file()
        }
