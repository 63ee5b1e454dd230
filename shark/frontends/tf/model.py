"""A TensorFlow model: StableHLO for the static program, and ONNX for the dynamic one."""

import contextlib
import dataclasses
import functools
import logging
import logging.handlers
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from shark.errors import StageError, UsageError
from shark.frontends import reference
from shark.frontends.model import Dataflow, Exported, Keep, Model, Native, Operation, Outputs
from shark.schema.inputs import TYPES, InputSpec
from shark.schema.tensors import Array

_RANDOM = re.compile("Random(?!Get)|Multinomial|TruncatedNormal|StandardNormal|StatefulUniform")


@contextlib.contextmanager
def _as_written() -> Iterator[None]:
    """On the CPU, and without Grappler's rewrites."""
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    try:
        with tf.device("/CPU:0"):
            yield
    finally:
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": False})


class TensorFlowModel(Model):
    redraws = False  # a seed can be a constant or a variable, and XLA has generators of its own

    def __init__(
        self, call: Callable[..., Any], spec: InputSpec, variables: Sequence[Any], owner: Any
    ) -> None:
        self.call, self.spec = call, spec
        self.owner = owner  # keeps the variables alive
        self._traces: dict[str, Any] = {}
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
        return convert_variables_to_constants_v2(
            self._traced(),
            lower_control_flow=False,
            aggressive_inlining=True,  # XLA needs whole loops
        )

    @functools.cached_property
    def _graph(self) -> Any:
        return tf.function(self._named, autograph=False)

    def _call(self, inputs: Sequence[Array]) -> Outputs:
        return {name: np.asarray(tensor) for name, tensor in self._graph(*inputs).items()}

    def run(self, inputs: Sequence[Array]) -> Outputs:
        with _as_written():
            return self._call(inputs)

    def _traced(self) -> Any:
        key = str(self._signature("static"))
        if key not in self._traces:
            self._traces[key] = self._flat("static").get_concrete_function()
        return self._traces[key]

    def random_operators(self) -> list[str]:
        graph = self._traced().graph.as_graph_def()
        nodes = [*graph.node, *(x for each in graph.library.function for x in each.node_def)]
        return sorted({node.op for node in nodes if _RANDOM.search(node.op)})

    @contextlib.contextmanager
    def keeping_state(self) -> Iterator[None]:
        values = [(variable, variable.numpy()) for variable in self._traced().variables]
        try:
            yield
        finally:
            for variable, value in values:
                variable.assign(value)

    def dataflow(self) -> Dataflow:
        if all(tensor.type[0] in "fb" for tensor in self.spec.tensors):
            return Dataflow()  # freezing is slow, and it is indices that need it
        try:
            with reference.catching_rejections():
                graph = self.frozen().graph
        except reference.InputsRejected:  # it does not trace at these sizes
            return Dataflow()
        own = {f"input{n}:0": tensor.name for n, tensor in enumerate(self.spec.tensors)}
        values = {x.name: x for op in graph.get_operations() for x in op.outputs}

        def operation(op: Any) -> Operation:
            axis = tf.get_static_value(op.inputs[2]) if op.type == "GatherV2" else 0
            return Operation(
                name=op.name,
                operator=op.type,
                inputs=[own.get(each.name, each.name) for each in op.inputs],
                outputs=[each.name for each in op.outputs],
                axis=int(axis or 0),
            )

        return Dataflow(
            [operation(op) for op in graph.get_operations()],
            lambda name: list(values[name].shape) if name in values and values[name].shape else (),
            lambda name: tf.get_static_value(values[name]) if name in values else None,
        )

    @functools.cached_property
    def _wide(self) -> Any:
        from shark.frontends.onnx.wide import WideGraph

        return WideGraph(self._to_onnx("dynamic"))

    def run_wide(self, inputs: Sequence[Array], keep: Keep | None = None) -> Outputs:
        """Through ONNX, since a saved graph cannot change its type."""
        outputs: Outputs = self._wide.answer({f"input{n}": x for n, x in enumerate(inputs)}, keep)
        return outputs

    def export(self, shape: str, folder: Path) -> Exported:
        if shape == "dynamic":  # TensorFlow's own routes to StableHLO fail on a dynamic batch
            from shark.frontends.onnx.export import export_proto

            tensors = enumerate(self.spec.tensors)
            renamed = tuple(dataclasses.replace(each, name=f"input{n}") for n, each in tensors)
            spec = InputSpec(renamed, self.spec.sizes)
            return export_proto(self._to_onnx(shape), spec, shape, folder)
        from shark.frontends.weights import split_constants

        frozen = self.frozen()
        compiled = tf.function(lambda *inputs: frozen(*inputs), jit_compile=True, autograph=False)
        text = compiled.experimental_get_compiler_ir(*self._signature(shape))(stage="stablehlo")
        return split_constants(text, "stablehlo", shape, folder)

    def _to_onnx(self, shape: str) -> Any:
        import tf2onnx  # slow, and only the dynamic program needs it

        # It walks sets of nodes. Hashed by address, they would give another graph in each process.
        tf2onnx.graph.Node.__hash__ = lambda node: hash(node.name)
        # tf2onnx logs an operator that it cannot convert, and carries on.
        errors = logging.handlers.BufferingHandler(1000)
        errors.setLevel(logging.ERROR)
        logging.getLogger("tf2onnx").addHandler(errors)
        own: dict[str, Any] = {"Erfc": (_erfc, [])}
        function, signature = self._flat(shape), self._signature(shape)
        proto, _ = tf2onnx.convert.from_function(function, signature, 17, custom_op_handlers=own)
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
        with _as_written():
            self.call(*map(tf.constant, inputs))
        return None

    def native(self, threads: int, device: str, tf32: bool) -> Native:
        # TensorFlow fixes its threads at start-up, from TF_NUM_INTRAOP_THREADS.
        tf.config.experimental.enable_tensor_float_32_execution(tf32)
        on_gpu = device in ("cuda", "rocm") and tf.config.list_physical_devices("GPU")

        def call(inputs: Sequence[Array]) -> Outputs:
            with tf.device("/GPU:0" if on_gpu else "/CPU:0"):
                return self._call(inputs)

        return Native(call, device if on_gpu else "cpu")

    def save_onnx(self, shape: str, path: Path) -> None:
        path.write_bytes(self._to_onnx(shape).SerializeToString())


def _erfc(graph: Any, node: Any, _name: str, _arguments: Any) -> Any:
    """As 1 - erf. Keras's GELU is made of it, and tf2onnx lacks it."""
    from tf2onnx.utils import map_onnx_to_numpy_type

    dtype = map_onnx_to_numpy_type(graph.get_dtype(node.input[0]))
    one = graph.make_const(f"{node.name}/one", np.array(1, dtype))
    erf = graph.make_node("Erf", list(node.input), name=f"{node.name}/erf")
    node.type = "Sub"
    graph.replace_inputs(node, [one.output[0], erf.output[0]])
    return node
