"""A TFLite model: goldens from the reference kernels, and TOSA for IREE."""

import contextlib
import functools
import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from shark.errors import MissingFramework, UsageError
from shark.frontends import specs
from shark.frontends.conditions import Outline
from shark.frontends.inputs.draw import draw
from shark.frontends.model import Dataflow, Exported, Keep, Model, Native, Operation, Outputs
from shark.frontends.tflite import flat, steps
from shark.frontends.watch import GraphModel, Watch
from shark.schema.inputs import TYPE_OF_DTYPE
from shark.schema.tensors import Array, widened
from shark.system import packages

# The default kernels round differently: up to 34 steps on int8 MobileNetV2.
_REFERENCE = {"experimental_op_resolver_type": OpResolverType.BUILTIN_REF}
_SIZED_BY_VALUES = {"WHILE", "IF", "WHERE", "UNIQUE"}


def _invoke(interpreter: Any, inputs: Sequence[Array]) -> Outputs:
    pairs = list(zip(interpreter.get_input_details(), inputs, strict=True))
    if resized := [(x, array) for x, array in pairs if tuple(x["shape"]) != array.shape]:
        for detail, array in resized:
            interpreter.resize_tensor_input(detail["index"], array.shape, strict=True)
        interpreter.allocate_tensors()
    for detail, array in pairs:
        interpreter.set_tensor(detail["index"], array)
    interpreter.invoke()
    return {x["name"]: interpreter.get_tensor(x["index"]) for x in interpreter.get_output_details()}


def _refuse_flex(content: bytes) -> None:
    custom = (
        bytes(code.customCode or b"").decode() for code in flat.read(content).operatorCodes or ()
    )
    if names := sorted(name for name in custom if name.startswith("Flex")):
        raise UsageError(
            f"unsupported: the model has {', '.join(names)}, and only TensorFlow runs a Flex "
            "operator. Check the SavedModel or Keras file that it was converted from, or convert "
            "it without SELECT_TF_OPS"
        )


def _dims(detail: Any) -> list[int | None]:
    return [int(size) if size >= 0 else None for size in detail["shape_signature"]]


def _element_type(detail: Any) -> str:
    if (name := detail["dtype"].__name__) not in TYPE_OF_DTYPE:
        raise UsageError(
            f"unsupported: {detail['name']!r} holds no numbers; convert the model without the "
            "layers that turn text into numbers"
        )
    return TYPE_OF_DTYPE[name]


def _real(array: Array, detail: Any) -> Array:
    scale, zero = detail["quantization"]
    return ((array.astype(np.float64) - zero) * scale).astype(np.float32) if scale else array


def _in_steps(array: Array, detail: Any) -> Array:
    scale, zero = detail["quantization"]
    if not scale:
        return array
    limits = np.iinfo(detail["dtype"])
    steps: Array = np.clip(array / scale + zero, limits.min, limits.max)
    return steps


def _through_onnx(model: "TFLiteModel") -> Callable[[Sequence[Array]], Outputs]:
    """The interpreter has no f64 kernels."""
    if not packages.version("tf2onnx"):
        raise MissingFramework(f"atol=auto needs tf2onnx: {packages.install_command('tf')}")
    import tf2onnx

    from shark.frontends.onnx.wide import WideGraph

    with tempfile.TemporaryDirectory() as scratch:
        model.save_for_timing(path := Path(scratch, "model.tflite"))
        proto = tf2onnx.convert.from_tflite(str(path), opset=17)[0]
    graph, names = WideGraph(proto), [value.name for value in proto.graph.input]
    return lambda inputs: graph.answer(dict(zip(names, inputs, strict=True)))


class TFLiteModel(GraphModel):
    no_dynamic = "TFLite models are converted at one size"
    clamps_overflow = True
    redraws = False  # a new interpreter starts a seeded operator again

    def __init__(self, content: bytes, original: Model | None = None) -> None:
        """`original` is the model that this one was converted from."""
        self.content = content
        self.reference = self._interpreter(**_REFERENCE)
        self._inputs = self.reference.get_input_details()
        _refuse_flex(content)
        self._operators = self.reference._get_ops_details()
        inputs = [(x["name"], _element_type(x), _dims(x)) for x in self._inputs]
        self.spec = specs.declared(inputs)
        self.original = original
        details = self.reference.get_tensor_details()
        self.quantised = any(x["quantization_parameters"]["scales"].size for x in details)
        self._names = {each["index"]: each["name"] for each in details}
        if len(signatures := list(self.reference._get_full_signature_list().values())) == 1:
            own = {**signatures[0]["inputs"], **signatures[0]["outputs"]}
            self.aliases = {name: self._names[index] for name, index in own.items()}
        self._flat = flat.read(content)
        stored = (x for x in self._flat.subgraphs[0].tensors if flat.is_constant(self._flat, x))
        self.param_count = sum(math.prod(dims) for x in stored if (dims := flat.indices(x.shape)))
        self.bit_true = self.quantised and flat.is_all_integer(self._flat)
        self.stateful = flat.has_state(self._flat)
        self._calls: list[Sequence[Array]] = []  # those that made its present state

    def _interpreter(self, **options: Any) -> Any:
        try:
            interpreter = Interpreter(model_content=self.content, **options)
        except ValueError as error:
            raise UsageError(f"not a TFLite model: {error}") from error
        try:
            interpreter.allocate_tensors()
        except RuntimeError as error:
            _refuse_flex(self.content)
            raise UsageError(f"the TFLite interpreter cannot run the model: {error}") from error
        return interpreter

    def _after_calls(self, interpreter: Any, inputs: Sequence[Array]) -> Outputs:
        """An interpreter's variables cannot be set, so a new one makes the earlier calls again."""
        for earlier in self._calls:
            _invoke(interpreter, earlier)
        return _invoke(interpreter, inputs)

    def run(self, inputs: Sequence[Array]) -> Outputs:
        outputs = self._after_calls(self._interpreter(**_REFERENCE), inputs)
        if self.stateful:
            self._calls = [*self._calls, inputs]
        return outputs

    @contextlib.contextmanager
    def keeping_state(self) -> Iterator[None]:
        calls = self._calls
        try:
            yield
        finally:
            self._calls = calls

    @functools.cached_property
    def _stepper(self) -> steps.Stepper:
        return steps.Stepper(self._flat)

    def outline(self) -> Outline:
        return steps.outline(self._stepper)

    def step_through(self, inputs: Sequence[Array], watch: Watch) -> Outputs:
        stepper = steps.Stepper(self._flat) if self.stateful else self._stepper
        for earlier in self._calls:
            stepper.run(earlier, Watch(earlier))
        outputs = stepper.run(inputs, watch)
        if self.stateful:
            self._calls = [*self._calls, inputs]
        names = (detail["name"] for detail in self.reference.get_output_details())
        return dict(zip(names, outputs, strict=True))

    @functools.cached_property
    def _without_hybrids(self) -> bytes | None:
        return flat.without_hybrids(self.content) if self.quantised else None

    def run_unrounded(self, inputs: Sequence[Array]) -> Outputs:
        """The interpreter has no f64 kernels, and the way round that takes seconds to start."""
        if self._without_hybrids:
            interpreter = Interpreter(model_content=self._without_hybrids, **_REFERENCE)
            interpreter.allocate_tensors()
            return {name: widened(x) for name, x in self._after_calls(interpreter, inputs).items()}
        if not self.original:
            raise UsageError("a TFLite model has no wider reference of its own")
        return self._by_original(self.original.run_unrounded, inputs)

    @functools.cached_property
    def _in_f64(self) -> Callable[[Sequence[Array]], Outputs]:
        return _through_onnx(self)

    def run_wide(self, inputs: Sequence[Array], keep: Keep | None = None) -> Outputs:
        if self.original:
            return self._by_original(self.original.run_wide, inputs)
        if self._without_hybrids:
            return self.run_unrounded(inputs)
        if self.quantised:
            raise UsageError(
                "atol=auto needs this quantised model's float original: "
                "end the source with ?original=FILE"
            )
        return self._by_original(self._in_f64, inputs)

    def _by_original(
        self, run: Callable[[Sequence[Array]], Outputs], inputs: Sequence[Array]
    ) -> Outputs:
        """Quantised outputs are given in steps of their scale, and not rounded."""

        def real(arrays: Sequence[Array]) -> list[Array]:
            return [_real(x, detail) for x, detail in zip(arrays, self._inputs, strict=True)]

        original = self.original or self
        with original.keeping_state():
            for earlier in self._calls if self.original else ():
                original.run(real(earlier))
            answers = run(real(inputs)).values()
        outputs = zip(answers, self.reference.get_output_details(), strict=True)
        return {detail["name"]: _in_steps(array, detail) for array, detail in outputs}

    def quantise(self, inputs: Sequence[Array]) -> list[Array]:
        """The original's inputs, as this model takes them."""
        pairs = zip(inputs, self._inputs, strict=True)
        return [
            _in_steps(array, x).round().astype(x["dtype"]) if x["quantization"][0] else array
            for array, x in pairs
        ]

    def dataflow(self) -> Dataflow:
        shapes = {x["name"]: x["shape"].tolist() for x in self.reference.get_tensor_details()}
        operations = [
            Operation(
                str(each["index"]),
                each["op_name"],
                [self._names.get(index, "") for index in each["inputs"]],
                [self._names.get(index, "") for index in each["outputs"]],
            )
            for each in self._operators
        ]
        return Dataflow(operations, lambda name: shapes.get(name, ()))

    def random_operators(self) -> list[str]:
        names = {operator["op_name"] for operator in self._operators}
        return sorted(x for x in names if "RANDOM" in x.upper() or "MULTINOMIAL" in x.upper())

    def export(self, shape: str, folder: Path) -> Exported:
        import tosa_converter_for_tflite as converter

        from shark.frontends.weights import bind_state, split_constants

        content = self._at_one_size()
        state = flat.functional(content) if self.stateful else None
        with tempfile.TemporaryDirectory() as scratch:
            tosa = Path(scratch, "model.mlirbc")  # IREE cannot parse the converter's text
            (source := Path(scratch, "model.tflite")).write_bytes(
                state.content if state else content
            )
            converter.tflite_flatbuffer_to_tosa_mlir(
                str(source),
                str(tosa),
                converter.TosaConverterOutputFormat.Bytecode,
                converter.TosaConverterDebugInfo.Enable,
            )
            mlir: bytes | str = tosa.read_bytes()
        if state:
            mlir = bind_state(mlir, state.initial, state.updates)
        return split_constants(mlir, "tosa", shape, folder)

    def _at_one_size(self) -> bytes:
        """The model with the sizes of a run in place of those that it leaves open."""
        operators = {each["op_name"] for each in self._operators}
        is_open = any(None in _dims(each) for each in self._inputs)
        if not is_open or operators & _SIZED_BY_VALUES:
            return self.content
        interpreter = self._interpreter(**_REFERENCE, experimental_preserve_all_tensors=True)
        _invoke(interpreter, draw(self.spec, 0))
        shapes = {each["index"]: each["shape"] for each in interpreter.get_tensor_details()}
        fixed = flat.read(self.content)
        for index, tensor in enumerate(fixed.subgraphs[0].tensors):
            if tensor.shapeSignature is not None:
                tensor.shape, tensor.shapeSignature = shapes[index], None
        return flat.write(fixed)

    def tap(self, inputs: Sequence[Array], shape: str, keep: Keep) -> None:
        interpreter = self._interpreter(**_REFERENCE, experimental_preserve_all_tensors=True)
        _invoke(interpreter, inputs)
        for operator in interpreter._get_ops_details():
            # A loop's unused results have no tensor, and nor has an assignment.
            if outputs := [index for index in operator["outputs"] if index >= 0]:
                arrays = [interpreter.get_tensor(index) for index in outputs]
                keep(self._names[outputs[0]].partition(";")[0], arrays)

    def native(self, threads: int, device: str, tf32: bool) -> Native:
        return Native(functools.partial(_invoke, self._interpreter(num_threads=threads)), "cpu")

    def save_for_timing(self, path: Path) -> None:
        path.write_bytes(self.content)
