"""An ONNX model's files: its graph, in an opset that runs, and its external weights.

A graph is handed to ONNX's libraries as one message of under 2 GB. So the weights of a model near
that size stay on disk, and its graph has their absolute paths.
"""

import copy
import math
import re
from pathlib import Path, PurePosixPath
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import external_data_helper as external

from shark.errors import UsageError
from shark.frontends.data.arrays import require_file
from shark.frontends.onnx.graph import SMALL, dims_of, opset_of
from shark.text import excerpt

# How optimum, transformers.js, sentence-transformers and ONNX's model zoo name a quantised copy.
_QUANTISED_ENDING = re.compile(r"[._-](quant\w*|q?u?int[48]\w*|q[48]\w*|bnb4|qdq)(?=\.onnx$)")
_MOST_IN_GRAPH = 1 << 30  # bytes of external weights
_OLDEST_RUN = 7  # the first opset that ONNX Runtime has kernels for


def read(path: Path) -> tuple[Any, list[Path]]:
    """The model, and the other files that its weights are in."""
    proto = _read_graph(path)
    tensors = _external_tensors(proto)
    files = {_locate(tensor, path): None for tensor in tensors}
    is_large = sum(external.ExternalDataInfo(x).length or 0 for x in tensors) > _MOST_IN_GRAPH
    large = {x.name for x in proto.graph.initializer if is_large and math.prod(x.dims) > SMALL}
    for tensor in tensors:
        if tensor.name not in large:
            _load(tensor)
    return runnable(proto), list(files)


def _locate(tensor: Any, model: Path) -> Path:
    """Check where a weight is, and note that in full."""
    place = external.ExternalDataInfo(tensor)
    file = model.parent / _within_folder(place.location, model)
    if not file.is_file():
        raise UsageError(f"{model} keeps weights in {file}, which does not exist")
    start, size = place.offset or 0, require_file(file).stat().st_size
    length = size - start if place.length is None else place.length
    if not 0 <= start <= start + length <= size:
        raise UsageError(f'{file} has {size} bytes, too few for the weight "{tensor.name}"')
    del tensor.external_data[:]
    for key, value in (("location", file.absolute()), ("offset", start), ("length", length)):
        tensor.external_data.add(key=key, value=str(value))
    return file


def _load(tensor: Any) -> None:
    """ONNX's own loader refuses the links that DVC and the hub's cache make."""
    place = external.ExternalDataInfo(tensor)
    with Path(place.location).open("rb") as content:
        content.seek(place.offset or 0)
        tensor.raw_data = content.read(place.length)
    tensor.data_location = onnx.TensorProto.DEFAULT
    del tensor.external_data[:]


def on_disk(proto: Any) -> list[Any]:
    return list(filter(external.uses_external_data, proto.graph.initializer))


def load_weights(proto: Any) -> None:
    """After which the model may be too large for ONNX's libraries."""
    for tensor in on_disk(proto):
        _load(tensor)


def to_array(tensor: Any) -> Any:
    if external.uses_external_data(tensor):
        _load(tensor := copy.copy(tensor))
    return onnx.numpy_helper.to_array(tensor)


def from_root(proto: Any) -> Any:
    """With its weights' paths relative to "/". ONNX Runtime takes no absolute one."""
    if on_disk(proto):
        proto = copy.deepcopy(proto)
    for tensor in on_disk(proto):
        for entry in tensor.external_data:
            if entry.key == "location":
                entry.value = str(Path(entry.value).resolve().relative_to("/"))
    return proto


def runnable(proto: Any) -> Any:
    """The model in the oldest opset that ONNX Runtime runs, if its own is older still."""
    if not 0 < (opset := opset_of(proto)) < _OLDEST_RUN:
        return proto
    # The converter asks for every size, though it needs only ranks.
    fixed, weights = copy.deepcopy(proto), proto.graph.initializer
    for value in fixed.graph.input:
        for dim in value.type.tensor_type.shape.dim:
            dim.dim_value = dim.dim_value if dim.dim_value > 0 else 64
    del fixed.graph.value_info[:]
    for value in fixed.graph.output:
        value.type.tensor_type.ClearField("shape")
    listed, declare = {x.name for x in fixed.graph.input}, onnx.helper.make_tensor_value_info
    fixed.graph.input.extend(
        declare(x.name, x.data_type, x.dims) for x in weights if x.name not in listed
    )
    try:
        newer = onnx.version_converter.convert_version(_without_axes(fixed), _OLDEST_RUN)
    except (RuntimeError, onnx.version_converter.ConvertError) as error:
        raise UsageError(
            f"the model has opset {opset}, which ONNX can neither run nor convert; "
            f"export it again with a newer one: {excerpt(str(error), 2)}"
        ) from error
    for part in ("input", "output", "value_info"):
        newer.graph.ClearField(part)
        getattr(newer.graph, part).extend(getattr(proto.graph, part))
    newer.ir_version = max(newer.ir_version, 4)  # from 4, weights need not be listed as inputs
    return newer


def _without_axes(proto: Any) -> Any:
    """Old operators may broadcast from an `axis`, as Caffe2's scales do. The converter cannot."""
    graph = onnx.shape_inference.infer_shapes(proto).graph
    ranks = {x.name: len(dims_of(x)) for x in (*graph.input, *graph.value_info, *graph.output)}
    for position, node in reversed(list(enumerate(proto.graph.node))):
        attributes = {each.name: each for each in node.attribute}
        if {"axis", "broadcast"} <= attributes.keys() and all(map(ranks.get, node.input)):
            whole, part = (ranks[name] for name in node.input)
            axes = range(part, whole - attributes["axis"].i % whole)
            node.attribute.remove(attributes["axis"])
            if axes:
                narrow, node.input[1] = node.input[1], f"{node.output[0]}/aligned"
                align = onnx.helper.make_node("Unsqueeze", [narrow], node.input[1:], axes=axes)
                proto.graph.node.insert(position, align)
    return proto


def external_files(path: Path) -> set[str]:
    """From the model's folder."""
    tensors = _external_tensors(_read_graph(path))
    return {_within_folder(external.ExternalDataInfo(x).location, path) for x in tensors}


def usual_original(name: str) -> str:
    """The name of the file that a quantised file was likely made from, or "" if there is none."""
    original = _QUANTISED_ENDING.sub("", name)
    return original if original != name else ""


def _read_graph(path: Path) -> Any:
    try:
        proto = onnx.load(require_file(path), "protobuf", load_external_data=False)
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
