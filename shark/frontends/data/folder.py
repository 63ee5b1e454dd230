"""A folder of data. Its input sets are in it, and in the folders directly inside it."""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path

from shark.frontends.data.arrays import read_npy_file, read_npz
from shark.frontends.data.flag_file import is_flag_file, read_flag_file
from shark.frontends.data.sets import Data, DataSet
from shark.frontends.data.torch_ops import FILE_NAME, read_torch_ops

_ARRAYS = (".npy", ".npz")


def describes_calls(path: Path) -> bool:
    return path.name == FILE_NAME or is_flag_file(path)


def read_calls(path: Path, label: str) -> Data:
    return read_torch_ops(path, label) if path.name == FILE_NAME else read_flag_file(path, label)


def members(folder: Path) -> list[Path]:
    """The files that can add to a folder's input sets, in their order: 2 comes before 10."""
    found = (
        path
        for path in (*folder.glob("[!.]*"), *folder.glob("[!.]*/[!.]*"))
        if path.is_file() and (path.suffix in _ARRAYS or describes_calls(path))
    )
    return sorted(found, key=lambda path: [_natural(part) for part in path.parts])


def _natural(name: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def read_folder(folder: Path) -> Data:
    """Each flag file and each .npz is an input set, and so are the .npy files of one folder.

    A file that a flag file names belongs to that, and makes no set of its own.
    """
    files = members(folder)
    flag_files = {
        path: read_calls(path, str(path.relative_to(folder)))
        for path in files
        if path.suffix not in _ARRAYS
    }
    named = {file.resolve() for data in flag_files.values() for file in data.files[1:]}
    parts = [data for path, data in flag_files.items() if path.resolve() not in named]
    sets = [each for data in parts for each in data.sets]
    sets += _array_sets(folder, files, named)
    return Data(
        tuple(sets),
        tuple({(s, x.resolve()): (s, x) for data in parts for s, x in data.parameters}.values()),
        tuple(dict.fromkeys(itertools.chain(files, *(data.files for data in parts)))),
        tuple(dict.fromkeys(flag for data in parts for flag in data.other_flags)),
    )


def _array_sets(folder: Path, files: Sequence[Path], named: set[Path]) -> list[DataSet]:
    groups: dict[Path, list[Path]] = {}
    for path in files:
        if path.suffix in _ARRAYS:
            groups.setdefault(path.parent if path.suffix == ".npy" else path, []).append(path)
    sets = []
    for place, paths in groups.items():
        label = folder.resolve().name if place == folder else str(place.relative_to(folder))
        if place.is_file():
            sets.append(DataSet(label, arrays=read_npz(place)))
        elif not any(path.resolve() in named for path in paths):
            sets.append(DataSet(label, arrays={path.stem: read_npy_file(path) for path in paths}))
    return sets
