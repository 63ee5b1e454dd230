"""An ONNX model's files: its graph, its external weights, and its float original."""

import re
from pathlib import Path, PurePosixPath
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import external_data_helper as external

from shark.errors import UsageError

# How optimum, transformers.js, sentence-transformers and ONNX's model zoo name a quantised copy.
_QUANTISED_ENDING = re.compile(r"[._-](quant\w*|q?u?int[48]\w*|q[48]\w*|bnb4|qdq)(?=\.onnx$)")


def read(path: Path) -> tuple[Any, list[Path]]:
    """The model with its weights loaded, and the other files that those came from."""
    proto = _graph(path)
    files = {}
    for tensor in _external_tensors(proto):
        location = next(each for each in tensor.external_data if each.key == "location")
        file = files[location.value] = path.parent / _within_folder(location.value, path)
        if not file.is_file():
            raise UsageError(f"{path} keeps weights in {file}, which does not exist")
        folder = path.parent
        if path.is_symlink():  # a cache of links, such as the hub's. ONNX itself follows none.
            folder, location.value = file.resolve().parent, file.resolve().name
        external.load_external_data_for_tensor(tensor, str(folder))
    return proto, list(files.values())


def external_files(path: Path) -> set[str]:
    """From the model's folder."""
    tensors = _external_tensors(_graph(path))
    return {_within_folder(external.ExternalDataInfo(x).location, path) for x in tensors}


def usual_original(name: str) -> str:
    """The name of the file that a quantised file was likely made from, or "" if there is none."""
    original = _QUANTISED_ENDING.sub("", name)
    return original if original != name else ""


def _graph(path: Path) -> Any:
    try:
        proto = onnx.load(path, "protobuf", load_external_data=False)
    except DecodeError as error:
        raise UsageError(f"{path} is not an ONNX model: {error}") from error
    if not proto.graph.output:
        raise UsageError(f"{path} is not an ONNX model: it has no outputs")
    return proto


def _external_tensors(proto: Any) -> list[Any]:
    return list(filter(external.uses_external_data, external._get_all_tensors(proto)))


def _within_folder(location: str, model: Path) -> str:
    if PurePosixPath(location).is_absolute() or ".." in PurePosixPath(location).parts:
        raise UsageError(f"{model} keeps weights outside its folder, in {location}")
    return location
