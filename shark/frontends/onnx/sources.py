"""The kinds of source that load into ONNX."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from shark.errors import UsageError
from shark.frontends.model import Example, Model, Outputs, call_recipe
from shark.frontends.onnx.model import OnnxModel
from shark.schema.source import Source
from shark.schema.tensors import Array


def load(source: Source, path: Path) -> Model:
    if source.scheme == "py":
        made, example = call_recipe(source)
        model = OnnxModel(made if isinstance(made, onnx.ModelProto) else _read(Path(made)))
        model.examples = [Example(example)] if example else []
        return model
    if not path.is_dir():
        return OnnxModel(_read(path))
    if len(files := list(path.glob("*.onnx"))) != 1:
        raise UsageError(f"{path} must hold one .onnx file, and holds {len(files)}")
    model = OnnxModel(_read(files[0]))
    folders = sorted(path.glob("test_data_set_*"), key=lambda x: (len(x.name), x.name))
    if folders:
        model.adopt([_test_data(folder, model) for folder in folders])
    return model


def with_example(path: Path, inputs: Sequence[Array]) -> Model:
    model = OnnxModel(_read(path))
    if len(inputs) != len(model.spec.tensors):
        raise UsageError(f"{path} has {len(model.spec.tensors)} inputs, not {len(inputs)}")
    model.adopt([Example(inputs)])
    model.examples_only = False
    return model


def _read(path: Path) -> Any:
    try:
        proto = onnx.load(path)
    except DecodeError as error:
        raise UsageError(f"{path} is not an ONNX model: {error}") from error
    if not proto.graph.output:
        raise UsageError(f"{path} is not an ONNX model: it has no outputs")
    return proto


def _test_data(folder: Path, model: OnnxModel) -> Example:
    def arrays(role: str, names: Sequence[str]) -> Outputs:
        found = len(list(folder.glob(f"{role}_*.pb")))
        if found != len(names):
            raise UsageError(f"{folder} has {found} {role} files, and the model {len(names)}")
        return {
            name: onnx.numpy_helper.to_array(onnx.load_tensor(folder / f"{role}_{index}.pb"))
            for index, name in enumerate(names)
        }

    inputs = arrays("input", [tensor.name for tensor in model.spec.tensors])
    outputs = arrays("output", model.output_names) if any(folder.glob("output_*.pb")) else None
    return Example(list(inputs.values()), outputs)
