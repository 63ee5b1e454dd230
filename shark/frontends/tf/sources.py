"""The kinds of source that load into TensorFlow."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from shark.errors import StageError, UsageError
from shark.frontends import specs
from shark.frontends.model import (
    Example,
    call_recipe,
    options_of,
)
from shark.frontends.tf.calibration import calibrate
from shark.frontends.tf.model import TensorFlowModel
from shark.schema.inputs import TYPE_OF_DTYPE, InputSpec
from shark.schema.source import Source


def load(source: Source, path: Path) -> TensorFlowModel:
    keras.utils.set_random_seed(0)
    if source.scheme == "py":
        return wrap(*call_recipe(source))
    if source.scheme == "keras":
        return _application(source)
    if not path.is_dir():
        return wrap(keras.saving.load_model(path, compile=False))
    if not (path / "saved_model.pb").exists():
        raise UsageError(f"{path} is not a SavedModel: it has no saved_model.pb")
    saved = tf.saved_model.load(str(path))
    if not saved.signatures:
        raise UsageError(f"{path} was saved without a signature")
    function = saved.signatures.get("serving_default") or next(iter(saved.signatures.values()))
    declared = dict(sorted(function.structured_input_signature[1].items()))

    def call(*inputs: Any) -> Any:
        return function(**dict(zip(declared, inputs, strict=True)))

    return TensorFlowModel(call, _declared(declared), function.variables, saved)


def wrap(model: Any, example: Sequence[Any] = ()) -> TensorFlowModel:
    """A Keras model, or any function of tensors."""
    arrays = [np.asarray(each) for each in example]
    spec = InputSpec(tuple(specs.like(f"input{n}", array) for n, array in enumerate(arrays)))
    call = model
    if isinstance(model, keras.Model):

        def call(*inputs: Any) -> Any:
            return model(inputs[0] if len(inputs) == 1 else list(inputs), training=False)

        if not arrays and getattr(model, "inputs", None):
            spec = _declared({tensor.name: tensor for tensor in model.inputs})
    wrapped = TensorFlowModel(call, spec, getattr(model, "variables", ()), model)
    wrapped.examples = [Example(arrays)] if arrays else []
    return wrapped


def _declared(tensors: dict[str, Any]) -> InputSpec:
    for name, tensor in tensors.items():
        if (kind := tf.as_dtype(tensor.dtype).name) not in TYPE_OF_DTYPE:
            raise StageError(f"unsupported: {name!r} has elements of type {kind}")
    return specs.declared(
        [
            (name, TYPE_OF_DTYPE[tf.as_dtype(x.dtype).name], [*x.shape])
            for name, x in tensors.items()
        ]
    )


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
