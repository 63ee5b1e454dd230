"""A TensorFlow model: StableHLO for the static program, and ONNX for the dynamic one."""

import dataclasses
import functools
import inspect
import logging
import logging.handlers
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from shark.errors import StageError, UsageError
from shark.frontends import seeding
from shark.frontends.model import (
    Example,
    Exported,
    Keep,
    Model,
    Native,
    Outputs,
    call_recipe,
    options_of,
)
from shark.schema.inputs import TYPE_OF_DTYPE, TYPES, InputSpec
from shark.schema.source import Source
from shark.schema.tensors import Array


def load(source: Source, path: Path) -> "TensorFlowModel":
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


def wrap(model: Any, example: Sequence[Any] = ()) -> "TensorFlowModel":
    """A Keras model, or any function of tensors."""
    arrays = [np.asarray(each) for each in example]
    spec = InputSpec(tuple(seeding.like(f"input{n}", array) for n, array in enumerate(arrays)))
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
    return seeding.declared(
        [
            (name, TYPE_OF_DTYPE[tf.as_dtype(x.dtype).name], [*x.shape])
            for name, x in tensors.items()
        ]
    )


def _application(source: Source) -> "TensorFlowModel":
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
    for layer in network.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
            layer.beta.assign(keras.random.normal(layer.beta.shape, 1.0, 0.1))
    # Fresh moving averages give logits near 1e-11. One training step sets them from a batch.
    network(*seeding.calibration_batch(model.spec), training=True)
    return model


class TensorFlowModel(Model):
    def __init__(
        self, call: Callable[..., Any], spec: InputSpec, variables: Sequence[Any], owner: Any
    ) -> None:
        self.call, self.spec = call, spec
        self.owner = owner  # keeps the variables alive
        self.param_count = sum(int(np.prod(variable.shape)) for variable in variables)

    def _named(self, *inputs: Any) -> dict[str, Any]:
        result = self.call(*inputs)
        if isinstance(result, dict):
            return dict(sorted(result.items()))
        return {f"output{index}": each for index, each in enumerate(tf.nest.flatten(result))}

    def _signature(self, shape: str) -> list[Any]:
        free = self.spec.dynamic if shape == "dynamic" else {}
        return [
            tf.TensorSpec(
                [None if d in free else n for d, n in zip(x.dims, self.spec.shape(x), strict=True)],
                TYPES[x.type],
                name=f"input{index}",
            )
            for index, x in enumerate(self.spec.tensors)
        ]

    def _flat(self, shape: str) -> Any:
        return tf.function(
            lambda *inputs: list(self._named(*inputs).values()),
            input_signature=self._signature(shape),
            autograph=False,
        )

    def frozen(self) -> Any:
        """The static function, with its variables as constants."""
        return convert_variables_to_constants_v2(self._flat("static").get_concrete_function())

    @functools.cached_property
    def _graph(self) -> Any:
        return tf.function(self._named, autograph=False)

    def run(self, inputs: Sequence[Array]) -> Outputs:
        return {name: np.asarray(tensor) for name, tensor in self._graph(*inputs).items()}

    def export(self, shape: str, folder: Path) -> Exported:
        if shape == "dynamic":  # TensorFlow's own routes to StableHLO fail on a dynamic batch
            from shark.frontends.onnx.export import export_proto

            proto = self._to_onnx(shape)
            return export_proto(proto, self._onnx_spec(), shape, folder)
        from shark.frontends.weights import split_constants

        frozen = self.frozen()
        compiled = tf.function(lambda *inputs: frozen(*inputs), jit_compile=True, autograph=False)
        text = compiled.experimental_get_compiler_ir(*self._signature(shape))(stage="stablehlo")
        return split_constants(text, "stablehlo", shape, folder)

    def _onnx_spec(self) -> InputSpec:
        renamed = (
            dataclasses.replace(x, name=f"input{n}") for n, x in enumerate(self.spec.tensors)
        )
        return InputSpec(tuple(renamed), self.spec.sizes)

    def _to_onnx(self, shape: str) -> Any:
        import tf2onnx

        # tf2onnx logs an operator that it cannot convert, and carries on.
        errors = logging.handlers.BufferingHandler(1000)
        errors.setLevel(logging.ERROR)
        logging.getLogger("tf2onnx").addHandler(errors)
        proto, _ = tf2onnx.convert.from_function(
            self._flat(shape), self._signature(shape), opset=17
        )
        if errors.buffer:
            raise StageError(f"tf2onnx: {errors.buffer[0].getMessage()}")
        return proto

    def tap(self, inputs: Sequence[Array], shape: str, keep: Keep) -> None:
        if shape == "dynamic":  # that program is made from ONNX, and has its nodes and layouts
            from shark.frontends.onnx.model import OnnxModel

            return OnnxModel(self._to_onnx(shape)).tap(inputs, shape, keep)
        if not isinstance(self.owner, keras.Model):
            raise UsageError(
                "a SavedModel has no layers to compare; use the .keras file, or --dynamic"
            )

        def tapped(name: str, call: Callable[..., Any]) -> Callable[..., Any]:
            @functools.wraps(call)
            def run(*arguments: Any, **options: Any) -> Any:
                output = call(*arguments, **options)
                keep(name, [np.asarray(each) for each in tf.nest.flatten(output)[:1]])
                return output

            return run

        for layer in self.owner._flatten_layers(include_self=False):
            layer.call = tapped(layer.name, layer.call)
        self.call(*map(tf.constant, inputs))
        return None

    def native(self, threads: int, device: str, tf32: bool) -> Native:
        # TensorFlow fixes its threads at start-up, from TF_NUM_INTRAOP_THREADS.
        tf.config.experimental.enable_tensor_float_32_execution(tf32)
        on_gpu = device in ("cuda", "rocm") and tf.config.list_physical_devices("GPU")

        def call(inputs: Sequence[Array]) -> Outputs:
            with tf.device("/GPU:0" if on_gpu else "/CPU:0"):
                return self.run(inputs)

        return Native(call, device if on_gpu else "cpu")

    def save_onnx(self, shape: str, path: Path) -> None:
        path.write_bytes(self._to_onnx(shape).SerializeToString())
