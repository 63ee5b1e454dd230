"""The `data` column: a row's own inputs, and perhaps goldens. docs/models.md has the forms.

Each file of a folder is used, refused or named.
"""

import dataclasses
import fnmatch
import functools
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from shark.errors import UsageError
from shark.frontends.data.arrays import (
    Data,
    DataSet,
    is_lfs_pointer,
    printable,
    read_npy_file,
    read_npz,
    require_file,
)
from shark.frontends.data.call_files import describes_calls, read_calls
from shark.frontends.data.tables import is_table, read_table
from shark.schema import contents
from shark.schema.source import Source

ARRAYS = (".npy", ".npz")
# Some of these cannot be decoded. They are listed so that they fail, and are not passed over.
MEDIA = {
    "text": ".txt",
    "image": ".png .jpg .jpeg .jfif .webp .bmp .tif .tiff .gif .avif .heic .jp2 .ppm .pgm",
    "audio": ".wav .flac .ogg .opus .mp3 .aif .aiff .au .m4a .aac .wma .mp4 .webm",
}
FILE_SUFFIXES = tuple(" ".join(MEDIA.values()).split())
_LITTER = (".*", "*~", "~$*", "__macosx", "__pycache__", "thumbs.db", "desktop.ini")
# These may quote a command's flags, and are no flag files.
_DOCUMENTS = ("readme*", "licen[cs]e*", "*.md", "*.rst", "*.log", "*.sh", "*.py", "*.mlir*")


def files_in(folder: Path, above: tuple[os.stat_result, ...] = ()) -> Iterator[Path]:
    """All but litter, to any depth and through links. 2 comes before 10.

    A dangling link, or a folder that cannot be listed, counts as a file.
    """
    here = folder.stat()
    if any(os.path.samestat(here, each) for each in above):
        return
    for path in sorted(folder.iterdir(), key=_natural):
        if _matches(path, _LITTER):
            continue
        if not path.is_dir() or not os.access(path, os.R_OK | os.X_OK):
            yield path
        else:
            yield from files_in(path, (*above, here))


def _natural(path: Path) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path.name)]


def _matches(path: Path, patterns: tuple[str, ...]) -> bool:
    return bool(_any_of(patterns).match(path.name.lower()))


@functools.cache
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)))


def holds_tensors(path: Path) -> bool:
    """Whether a file of a folder is read as tensors. One whose content cannot be seen may be."""
    if _matches(path, _DOCUMENTS) and path.suffix.lower() not in ARRAYS:
        return False
    if not path.is_file() or not os.access(path, os.R_OK) or is_lfs_pointer(path):
        return True
    return path.suffix.lower() in ARRAYS or describes_calls(path)


def media_kind(path: Path) -> str:
    """Its key in MEDIA, or nothing for any other file."""
    kind = next((kind for kind in MEDIA if path.suffix.lower() in MEDIA[kind].split()), "")
    return "" if holds_tensors(path) else kind


def data_files(path: Path, media: bool) -> list[Path]:
    """Those that the `data` cell stands for. `media`: the model can take text, images or audio."""
    if not path.is_dir():
        return [path] if path.exists() else []
    found = [
        file
        for file in files_in(path)
        if holds_tensors(file) or (media and media_kind(file) and not _matches(file, _DOCUMENTS))
    ]
    for file in found:
        if printable(name := file.relative_to(path)) != str(name):
            raise UsageError(f"the name of {printable(file)} is not UTF-8; rename it")
    return found


def row_files(source: Source, data: str, home: Path) -> set[Path]:
    """Those that a row names as its source or its data, and those that these hold or list."""
    found: list[Path] = []
    if source.holds == contents.PRETRAINED:
        found += filter(Path.is_file, contents.pretrained_files(home / source.name))
    elif source.scheme == "file" and source.name:
        path = home / source.name
        found += filter(Path.is_file, files_in(path) if path.is_dir() else [path])
    if data:
        found += data_files(home / data, media=source.has_processor(home))
    if data and is_table(home / data) and source.has_processor(home):
        listed = (record.file for record in read_table(home / data, FILE_SUFFIXES))
        found += (file for file in listed if file and os.path.isfile(file))  # noqa: PTH113
    return set(found)


def read_data(path: Path, download: bool = True) -> Data:
    """Its tensors. Raises UsageError, unless there is at least one input set.

    Unless `download`, goldens that are given by URL are left out.
    """
    if not path.exists():
        raise UsageError(f"the data {path} does not exist")
    if path.is_dir():
        data = _read_folder(path)
    elif path.suffix.lower() == ".npz":
        data = Data((DataSet(path.name, arrays=read_npz(path)),), files=(path,))
    elif path.suffix.lower() == ".npy":
        data = Data((DataSet(path.name, arrays={"input_0": read_npy_file(path)}),), files=(path,))
    elif describes_calls(require_file(path)):
        data = read_calls(path, path.name)
    else:
        data = Data(())
    if not data.sets:
        raise UsageError(
            f"the data {path} has no input set; expected a flag file with --input= lines, an .npz, "
            "a folder of input_N.npy and output_N.npy, or a folder of any of those. "
            "Texts, images and sounds need a model that comes with its tokenizer or processor: "
            "one on the hub, or a folder from save_pretrained"
        )
    return dataclasses.replace(data, sets=tuple(map(_downloaded, data.sets))) if download else data


def _downloaded(each: DataSet) -> DataSet:
    arrays = {key: download() for key, download in each.remote.items()}
    return dataclasses.replace(each, arrays={**each.arrays, **arrays}, remote={})


def _read_folder(folder: Path) -> Data:
    """Each flag file and each .npz is an input set, and so are the .npy files of one folder.

    A file that a flag file names belongs to that, and to no other set.
    """
    files = [require_file(path) for path in data_files(folder, media=False)]
    flag_files = {
        path: read_calls(path, str(path.relative_to(folder)))
        for path in files
        if path.suffix.lower() not in ARRAYS
    }
    named = {file.resolve() for data in flag_files.values() for file in data.files[1:]}
    parts = [data for path, data in flag_files.items() if path.resolve() not in named]
    sets = [each for data in parts for each in data.sets]
    arrays = [path for path in files if path not in flag_files and path.resolve() not in named]
    return Data(
        (*sets, *_array_sets(folder, arrays)),
        tuple({(s, x.resolve()): (s, x) for data in parts for s, x in data.parameters}.values()),
        tuple(dict.fromkeys(itertools.chain(files, *(data.files for data in parts)))),
        tuple(dict.fromkeys(flag for data in parts for flag in data.other_flags)),
    )


def _array_sets(folder: Path, files: Sequence[Path]) -> list[DataSet]:
    groups: dict[Path, dict[str, Path]] = {}
    for path in files:
        group = groups.setdefault(path.parent if path.suffix.lower() == ".npy" else path, {})
        if (other := group.setdefault(path.stem, path)) != path:
            raise UsageError(f"both {other} and {path} give the array {path.stem}")
    sets = []
    for place, group in groups.items():
        label = folder.resolve().name if place == folder else str(place.relative_to(folder))
        if place.is_file():
            sets.append(DataSet(label, arrays=read_npz(place)))
        else:
            sets.append(DataSet(label, arrays={x: read_npy_file(group[x]) for x in group}))
    return sets
