"""The `data` column: a row's own inputs, and perhaps goldens. docs/mlir.md has the forms."""

from pathlib import Path

from shark.errors import UsageError
from shark.frontends.data.arrays import as_type, read_npy_file, read_npz
from shark.frontends.data.folder import describes_calls, members, read_calls, read_folder
from shark.frontends.data.sets import Data, DataSet, arrange

__all__ = ["Data", "DataSet", "arrange", "as_type", "is_data", "members", "read_data"]


def is_data(path: Path) -> bool:
    """Whether it holds tensors, and not text, images or audio."""
    if path.is_dir():
        return bool(members(path))
    return path.suffix in (".npy", ".npz") or describes_calls(path)


def read_data(path: Path) -> Data:
    """Raises UsageError, unless there is at least one input set."""
    if not path.exists():
        raise UsageError(f"the data {path} does not exist")
    if path.is_dir():
        data = read_folder(path)
    elif path.suffix == ".npz":
        data = Data((DataSet(path.name, arrays=read_npz(path)),), files=(path,))
    elif path.suffix == ".npy":
        data = Data((DataSet(path.name, arrays={"input_0": read_npy_file(path)}),), files=(path,))
    elif describes_calls(path):
        data = read_calls(path, path.name)
    else:
        data = Data(())
    if not data.sets:
        raise UsageError(
            f"the data {path} has no input set; expected a flag file with --input= lines, an .npz, "
            "a folder of input_N.npy and output_N.npy, or a folder of any of those"
        )
    return data
