"""The kinds of source that load into TensorFlow."""

import inspect
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from shark.errors import StageError, UsageError
from shark.frontends import specs
from shark.frontends.inputs import draw
from shark.frontends.model import Example, call_recipe, options_of
from shark.frontends.tf import files
from shark.frontends.tf.model import TensorFlowModel, changes_variables
from shark.schema.inputs import TYPE_OF_DTYPE, InputSpec
from shark.schema.source import Source


def load(source: Source, path: Path) -> list[TensorFlowModel]:
    keras.utils.set_random_seed(0)
    if source.scheme == "py":
        return [wrap(*call_recipe(source))]
    if source.scheme == "keras":
        return [_application(source)]
    if source.kind == ".pb":
        return [_signature(*files.frozen_graph(path), owner=None)]
    if source.kind != "folder":
        return [wrap(files.keras_model(path, source.kind))]
    if not (path / "saved_model.pb").exists():
        raise UsageError(f"{path} is not a SavedModel: it has no saved_model.pb")
    saved = files.saved_model(path)
    signatures = dict(saved.signatures) if source.function else _distinct(saved.signatures)
    if not source.function:
        _require_own_state(signatures)
    models = {
        name: _signature(
            function, dict(sorted(function.structured_input_signature[1].items())), saved
        )
        for name, function in signatures.items()
    }
    if len(models) > 1 or source.function:
        for name, model in models.items():
            model.function = name
    return list(models.values())


def _require_own_state(signatures: Mapping[str, Any]) -> None:
    """Each function is exported with a copy of its variables."""
    for (name, function), (other_name, other) in itertools.permutations(signatures.items(), 2):
        shared = {x.ref() for x in function.variables} & {x.ref() for x in other.variables}
        if shared and changes_variables(function):
            raise StageError(
                f"unsupported: {name} changes variables, and shares some with {other_name}, "
                "which would not see the change",
                "setup",
                advice=["to check one function alone, end the source with #NAME"],
            )


def _distinct(signatures: Mapping[str, Any]) -> dict[str, Any]:
    """The default comes first. Keras saves one function under two names, which count as one."""
    found: dict[object, str] = {}
    for name in sorted(signatures, key=lambda name: (name != "serving_default", name)):
        library = signatures[name].graph.as_graph_def().library.function
        called = {x.signature.name for x in library if "signature_wrapper" not in x.signature.name}
        found.setdefault(frozenset(called) or name, name)
    return {name: signatures[name] for name in found.values()}


def _signature(function: Any, declared: dict[str, Any], owner: Any) -> TensorFlowModel:
    """A function of keywords. If it does not tell even an input's rank, the row tells them all."""

    def call(*inputs: Any) -> Any:
        names = [tensor.name for tensor in model.spec.tensors]
        if len(inputs) != len(declared):
            raise UsageError(f"inputs: the model takes {', '.join(declared)}")
        in_order = names if set(names) == declared.keys() else declared
        return function(**dict(zip(in_order, inputs, strict=True)))

    has_ranks = all(tensor.shape.rank is not None for tensor in declared.values())
    spec = _declared(declared) if has_ranks else InputSpec()
    model = TensorFlowModel(call, spec, getattr(function, "variables", ()), owner)
    return model


def wrap(model: Any, example: Sequence[Any] = ()) -> TensorFlowModel:
    """A Keras model, or any function of tensors."""
    is_keras = isinstance(model, keras.Model)
    tensors = getattr(model, "inputs", None) if is_keras else None
    by_name = example[0] if len(example) == 1 and isinstance(example[0], Mapping) else None
    declared = _declared({tensor.name: tensor for tensor in tensors}) if tensors else None
    names = [f"input{n}" for n in range(len(example))]
    if by_name and declared:
        names = [tensor.name for tensor in declared.tensors]
        example = specs.examples_of(example, declared)[0].inputs
    elif by_name:
        names, example = list(by_name), list(by_name.values())
    arrays = [np.asarray(each) for each in example]

    def call(*inputs: Any) -> Any:
        if by_name and not declared:
            named = dict(zip(by_name, inputs, strict=True))
            return model(named, training=False) if is_keras else model(**named)
        if not is_keras:
            return model(*inputs)
        structure = getattr(model, "_inputs_struct", None)
        if isinstance(structure, dict):
            return model(keras.tree.pack_sequence_as(structure, list(inputs)), training=False)
        return model(inputs[0] if len(inputs) == 1 else list(inputs), training=False)

    spec = InputSpec(tuple(map(specs.like, names, arrays))) if arrays else declared
    wrapped = TensorFlowModel(call, spec or InputSpec(), getattr(model, "variables", ()), model)
    wrapped.examples = [Example(arrays)] if arrays else []
    if by_name and not declared and not is_keras:
        wrapped.arguments = list(inspect.signature(model).parameters)
    if declared and arrays:
        wrapped.aliases = {x.name: name for x, name in zip(declared.tensors, names, strict=False)}
    return wrapped


def _declared(tensors: dict[str, Any]) -> InputSpec:
    described = []
    for name, tensor in tensors.items():
        if (kind := tf.as_dtype(tensor.dtype).name) not in TYPE_OF_DTYPE:
            raise UsageError(
                f"unsupported: {name!r} has elements of type {kind}; save the model from where "
                "its inputs are numbers, without the layers that decode or tokenize"
            )
        described.append((name, TYPE_OF_DTYPE[kind], list(tensor.shape)))
    return specs.declared(described)


def _application(source: Source) -> TensorFlowModel:
    make = getattr(keras.applications, source.name, None)
    if not inspect.isfunction(make):
        raise UsageError(f"keras.applications has no model {source.name!r}")
    # Logits, since a softmax over a thousand classes leaves every value below atol.
    options: dict[str, Any] = {"weights": None, "classifier_activation": None, **options_of(source)}
    if "include_preprocessing" in inspect.signature(make).parameters:
        options.setdefault("include_preprocessing", False)
    if "input_shape" in options:
        options["input_shape"] = tuple(options["input_shape"])
    network = make(**options)
    model = wrap(network)
    calibrate(network, model.spec)
    return model


def calibrate(network: Any, spec: InputSpec) -> None:
    """Give a fresh network a scale at which every layer shows in the outputs."""
    for layer in network.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
            layer.beta.assign(keras.random.normal(layer.beta.shape, 1.0, 0.1))
    # Fresh moving averages give logits near 1e-11. One training step sets them from a batch.
    network(*draw.calibration_batch(spec), training=True)
