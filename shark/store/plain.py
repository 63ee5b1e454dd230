"""The plain layout of existing SHARK tanks, converted to an entry."""

import hashlib
import zipfile
import zlib
from pathlib import Path

import numpy as np

from shark.errors import StageError
from shark.schema import tensors
from shark.schema.entry import FORMAT, Absence, InputSet, Manifest, Program, Tensor
from shark.schema.row import Row
from shark.schema.tensors import Array
from shark.system.files import FormatError

MAX_NPZ_BYTES = 4 << 30


def plain_files(row: Row) -> dict[str, str]:
    """The local name of each file of a plain entry, and its name in the tank."""
    stem = row.folder.removesuffix(f"_{row.framework}")
    data = ("hash.npy", "function_name.npy", "inputs.npz", "golden_out.npz")
    return {
        **{name: name for name in data},
        "static.mlir": f"{row.folder}.mlir",
        "dynamic.mlir": f"{stem}_dynamic_{row.framework}.mlir",
    }


def convert(folder: Path, row: Row) -> Manifest:
    """Check the downloaded files, and unpack the archives beside them."""
    for local, remote in plain_files(row).items():
        if local != "dynamic.mlir" and not (folder / local).exists():
            raise FormatError(f"the entry {row.folder} is incomplete: it has no {remote}")
    with (folder / "static.mlir").open("rb") as mlir:
        if hashlib.file_digest(mlir, "blake2b").hexdigest() != _text(folder / "hash.npy"):
            raise FormatError(
                f"hash.npy of {row.folder} is not the BLAKE2b digest of {row.folder}.mlir: "
                "the entry is damaged, or one was changed without the other"
            )
    sets = (InputSet(_unpack(folder, "inputs", "input"), _unpack(folder, "golden_out", "golden")),)
    function = _text(folder / "function_name.npy")
    programs = {
        shape: Program(f"{shape}.mlir", function, "auto", None, sets)
        for shape in ("static", "dynamic")
        if (folder / f"{shape}.mlir").exists()
    }
    absence = Absence(f"the entry has no {plain_files(row)['dynamic.mlir']}")
    absent = {} if "dynamic" in programs else {"dynamic": absence}
    return Manifest(FORMAT, row.name, row.framework, programs, absent, plain=True)


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            value = np.lib.format.read_array(file, allow_pickle=False).item()
        return value.decode() if isinstance(value, bytes) else str(value)
    except (ValueError, MemoryError) as error:
        raise FormatError(f"{path.name} must hold one string: {error}") from error


def _unpack(folder: Path, archive: str, role: str) -> tuple[Tensor, ...]:
    try:
        with zipfile.ZipFile(folder / f"{archive}.npz") as npz:
            if sum(member.file_size for member in npz.infolist()) > MAX_NPZ_BYTES:
                raise ValueError(f"it expands to more than {MAX_NPZ_BYTES >> 30} GiB")
            if damaged := npz.testzip():
                raise ValueError(f"the checksum of {damaged} is wrong")
            names = [name.removesuffix(".npy") for name in npz.namelist()]
            if all(name.startswith("arr_") for name in names):
                names.sort(key=lambda name: (len(name), name))
            return tuple(
                tensors.save(folder, f"{role}{index}.bin", name, _array(npz, name))
                for index, name in enumerate(names)
            )
    except (ValueError, KeyError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise FormatError(f"cannot read {archive}.npz: {error}") from error
    except StageError as error:
        raise FormatError(f"{archive}.npz: {error}") from error


def _array(npz: zipfile.ZipFile, name: str) -> Array:
    with npz.open(f"{name}.npy") as file:
        array: Array = np.lib.format.read_array(file, allow_pickle=False)
    # NumPy saves bfloat16 as two anonymous bytes.
    return array.view(tensors.dtype_of("bf16")) if array.dtype == "V2" else array
