"""The kinds of source that load into ONNX."""

from collections.abc import Sequence
from pathlib import Path

import onnx

from shark.errors import UsageError
from shark.frontends import specs
from shark.frontends.model import Example, Model, Outputs, call_recipe
from shark.frontends.onnx import files, graph
from shark.frontends.onnx.model import OnnxModel
from shark.schema.source import Source
from shark.schema.tensors import Array


def load(source: Source, path: Path) -> Model:
    if source.scheme == "py":
        made, example = call_recipe(source)
        is_proto = isinstance(made, onnx.ModelProto)
        model = OnnxModel(files.runnable(made)) if is_proto else _read(Path(made))
        model.files = []  # the recipe may have just written them
        model.examples = specs.examples_of(example, model.spec)
        return model
    if not path.is_dir():
        return _read(path, dict(source.options).get("original", ""))
    if len(found := list(path.glob("[!.]*.onnx"))) != 1:
        raise UsageError(
            f"{path} must hold one .onnx file, and holds {len(found)}; give the file's own path"
        )
    model = _read(found[0])
    if folders := sorted(path.glob("test_data_set_*"), key=lambda x: (len(x.name), x.name)):
        model.examples = [_test_data(folder, model) for folder in folders]
        model.spec, model.examples_only = specs.spec_of_examples(model.examples, model.spec), True
    return model


def with_example(path: Path, inputs: Sequence[Array]) -> Model:
    model = _read(path)
    model.examples = specs.examples_of(inputs, model.spec)
    return model


def _read(path: Path, original: str = "") -> OnnxModel:
    proto, others = files.read(path)
    if original and not (path.parent / original).is_file():
        raise UsageError(f"the original {path.parent / original} does not exist")
    usual = files.usual_original(path.name) if graph.quantised_operators(proto) else ""
    found = path.parent / (original or usual)
    model = OnnxModel(proto, found if found.is_file() else None)
    model.files = others
    return model


def _test_data(folder: Path, model: OnnxModel) -> Example:
    def arrays(role: str, names: Sequence[str]) -> Outputs:
        found = len(list(folder.glob(f"{role}_*.pb")))
        if found != len(names):
            raise UsageError(f"{folder} has {found} {role} files, and the model {len(names)}")
        tensors = [onnx.load_tensor(folder / f"{role}_{index}.pb") for index in range(found)]
        by_name = {tensor.name: tensor for tensor in tensors}
        if by_name.keys() != set(names):  # they have no names, or other ones: go by their numbers
            by_name = dict(zip(names, tensors, strict=True))
        return {name: onnx.numpy_helper.to_array(by_name[name]) for name in names}

    inputs = arrays("input", [tensor.name for tensor in model.spec.tensors])
    outputs = arrays("output", model.output_names) if any(folder.glob("output_*.pb")) else None
    return Example(list(inputs.values()), outputs)
