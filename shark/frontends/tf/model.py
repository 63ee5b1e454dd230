"""A TensorFlow model: StableHLO for the static program, and ONNX for the dynamic one."""

import contextlib
import dataclasses
import functools
import logging
import logging.handlers
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from shark.errors import StageError, UsageError
from shark.frontends import reference
from shark.frontends.conditions import Outline
from shark.frontends.model import Dataflow, Exported, Keep, Native, Operation, Outputs
from shark.frontends.tf import steps
from shark.frontends.watch import GraphModel, Watch
from shark.schema.inputs import TYPES, InputSpec
from shark.schema.tensors import Array, widened

_RANDOM = re.compile("Random(?!Get)|Multinomial|TruncatedNormal|StandardNormal|StatefulUniform")
_WRITES = re.compile(
    r"Assign\w*VariableOp|Resource(Scatter|Apply|SparseApply|StridedSliceAssign|CountUpTo)"
)
_STATE_AT_ONE_SIZE = "it changes its variables, which only the static program keeps"
# XLA's note of the result that is an argument's new value.
_ALIAS = re.compile(r"parameter_number = (\d+) : i64\}, output_index = array<i64:? ?(\d*)>")


def _operators(function: Any) -> set[str]:
    graph = function.graph.as_graph_def()
    nodes = [*graph.node, *(x for each in graph.library.function for x in each.node_def)]
    return {node.op for node in nodes}


def changes_variables(function: Any) -> bool:
    return bool(function.variables) and any(map(_WRITES.match, _operators(function)))


@contextlib.contextmanager
def _as_written() -> Iterator[None]:
    """On the CPU, and without Grappler's rewrites."""
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    try:
        with tf.device("/CPU:0"):
            yield
    finally:
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": False})


class TensorFlowModel(GraphModel):
    redraws = False  # a seed can be a constant or a variable, and XLA has generators of its own
    arguments: Sequence[str] = ()  # of a function that is called by keyword

    def __init__(
        self, call: Callable[..., Any], spec: InputSpec, variables: Sequence[Any], owner: Any
    ) -> None:
        self.call, self.spec = call, spec
        self.owner = owner  # keeps the variables alive
        self._traces: dict[str, Any] = {}
        self._last_stepper: tuple[Any, Any] = None, None  # each size has a trace of its own
        self.param_count = sum(int(np.prod(variable.shape)) for variable in variables)

    def argument_names(self) -> Sequence[str]:
        return self.arguments or super().argument_names()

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
        """The static function, with its variables as constants if it changes none."""
        traced = self._traced()
        if self.stateful:
            return traced
        return convert_variables_to_constants_v2(
            traced,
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
        """Only a trace tells whether it has state."""
        key = str(self._signature("static"))
        if key not in self._traces:
            self._traces[key] = self._flat("static").get_concrete_function()
            self.stateful = changes_variables(self._traces[key])
            self.no_dynamic = _STATE_AT_ONE_SIZE if self.stateful else ""
        return self._traces[key]

    def random_operators(self) -> list[str]:
        return sorted(filter(_RANDOM.search, _operators(self._traced())))

    @contextlib.contextmanager
    def keeping_state(self) -> Iterator[None]:
        variables = self._traced().variables
        values = [(variable, variable.numpy()) for variable in variables if self.stateful]
        try:
            yield
        finally:
            for variable, value in values:
                variable.assign(value)

    def outline(self) -> Outline:
        """A trace at one size would have constants where the model reads its inputs' sizes."""
        with reference.ignoring_rejections():
            return steps.outline(self._dynamic_trace())
        return steps.outline(self._traced())

    def _dynamic_trace(self) -> Any:
        return (
            self._flat("dynamic").get_concrete_function() if self.spec.dynamic else self._traced()
        )

    def _stepped(self, inputs: Sequence[Array], watch: Watch | None) -> Mapping[str, Any]:
        with _as_written():
            function = self._graph.get_concrete_function(*inputs)
            if function is not self._last_stepper[0]:
                self._last_stepper = function, steps.Stepper(function)
            outputs: Mapping[str, Any] = self._last_stepper[1].run(inputs, watch)
        return outputs

    def step_through(self, inputs: Sequence[Array], watch: Watch) -> Mapping[str, Any]:
        return self._stepped(inputs, watch)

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

    def run_wide(self, inputs: Sequence[Array], keep: Keep | None = None) -> Outputs:
        if keep:  # layers go by their names in the dynamic program, which is made from ONNX
            return self._wide_layers(inputs, keep)
        with self.keeping_state():
            outputs = self._stepped(inputs, None)
        return {name: widened(np.asarray(tensor)) for name, tensor in outputs.items()}

    def _wide_layers(self, inputs: Sequence[Array], keep: Keep) -> Outputs:
        from shark.frontends.onnx.wide import WideGraph

        feed = {f"input{n}": array for n, array in enumerate(inputs)}
        return WideGraph(self._to_onnx("dynamic")).answer(feed, keep)

    def export(self, shape: str, folder: Path) -> Exported:
        if shape == "dynamic":  # TensorFlow's own routes to StableHLO fail on a dynamic batch
            from shark.frontends.onnx.model import export_graph

            tensors = enumerate(self.spec.tensors)
            renamed = tuple(dataclasses.replace(each, name=f"input{n}") for n, each in tensors)
            spec = dataclasses.replace(self.spec, tensors=renamed)
            return export_graph(self._to_onnx(shape), spec, shape, folder, is_converted=True)
        from shark.frontends.weights import split_constants

        frozen = self.frozen()
        compiled = tf.function(lambda *inputs: frozen(*inputs), jit_compile=True, autograph=False)
        text = compiled.experimental_get_compiler_ir(*self._signature(shape))(stage="stablehlo")
        if self.stateful:
            text = _with_variables(text, compiled.get_concrete_function(*self._signature(shape)))
        return split_constants(text, "stablehlo", shape, folder)

    def _to_onnx(self, shape: str) -> Any:
        if self.stateful:
            raise StageError("unsupported: the model changes its variables, and ONNX has none")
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


def _with_variables(text: str, function: Any) -> str:
    """XLA takes what a function captures as further arguments, and returns those that change."""
    from shark.frontends.weights import bind_state

    variables = {id(variable.handle): variable for variable in function.variables}
    values = [np.asarray(variables.get(id(x), x).numpy()) for x in function.captured_inputs]
    updates = {int(argument): int(result or 0) for argument, result in _ALIAS.findall(text)}
    # IREE has no MHLO, in which XLA copies each new value.
    return bind_state(text.replace("= mhlo.copy ", "= stablehlo.convert "), values, updates)


def _erfc(graph: Any, node: Any, _name: str, _arguments: Any) -> Any:
    """As 1 - erf. Keras's GELU is made of it, and tf2onnx lacks it."""
    from tf2onnx.utils import map_onnx_to_numpy_type

    dtype = map_onnx_to_numpy_type(graph.get_dtype(node.input[0]))
    one = graph.make_const(f"{node.name}/one", np.array(1, dtype))
    erf = graph.make_node("Erf", list(node.input), name=f"{node.name}/erf")
    node.type = "Sub"
    graph.replace_inputs(node, [one.output[0], erf.output[0]])
    return node
