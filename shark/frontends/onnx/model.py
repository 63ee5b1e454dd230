"""An ONNX model: goldens, timings and profiles from ONNX Runtime, and IREE's importer."""

import ast
import collections
import contextlib
import dataclasses
import functools
import json
import math
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as ort

from shark.errors import StageError, UsageError
from shark.frontends import specs
from shark.frontends.conditions import Outline
from shark.frontends.model import Dataflow, Exported, Keep, Native, Outputs, torch_layer
from shark.frontends.onnx import files, graph, steps
from shark.frontends.onnx.wide import WideGraph
from shark.frontends.watch import GraphModel, Watch
from shark.schema.inputs import TYPE_OF_DTYPE, InputSpec
from shark.schema.result import Kernel, Trace, is_heavy
from shark.schema.tensors import Array, in_numpy, type_of
from shark.text import excerpt

_TAPPED_AT_ONCE = 400  # nodes, which bounds the memory that their values take
_REFUSALS = (
    ort.Fail,
    ort.InvalidGraph,
    ort.InvalidArgument,
    ort.NotImplemented,
    ort.RuntimeException,
)
_ONLY_TENSORS = (
    "only tensors of numbers go in and out. Export the model with such inputs and outputs "
    "(skl2onnx takes options={'zipmap': False}), or cut it there with onnx.utils.extract_model"
)
_PROVIDERS = {"cuda": "CUDAExecutionProvider", "rocm": "MIGraphXExecutionProvider"}
# A node in the blocked layout has outputs of its own, and is named after the one that it replaces.
_BLOCKED = re.compile(r"(_bn)?_nchwc(_token_\d+)?$")


def _element_type(value: Any) -> str:
    kind = value.type.WhichOneof("value")
    if kind != "tensor_type":
        kind = str(kind).removesuffix("_type")
        raise UsageError(f"unsupported: {value.name!r} is of kind {kind}; {_ONLY_TENSORS}")
    number = value.type.tensor_type.elem_type
    element = number and TYPE_OF_DTYPE.get(onnx.helper.tensor_dtype_to_np_dtype(number).name)
    if not element:
        name = onnx.TensorProto.DataType.Name(number).lower()
        raise UsageError(
            f"unsupported: {value.name!r} has elements of type {name}; {_ONLY_TENSORS}"
        )
    return str(element)


class OnnxModel(GraphModel):
    def __init__(self, proto: Any, original: Path | None = None) -> None:
        """`original` is the float model that this one was made from."""
        self.proto, self.original = proto, original
        names = collections.Counter(node.name for node in proto.graph.node)
        for node in proto.graph.node:  # a node's name becomes its location in the MLIR
            if not node.name or names[node.name] > 1:
                node.name = f"{node.op_type}_{node.output[0]}"
        weights = {tensor.name: tensor for tensor in proto.graph.initializer}
        self.param_count = sum(math.prod(x.dims) for x in weights.values())
        self.output_names = [value.name for value in proto.graph.output if _element_type(value)]

        inputs = [value for value in proto.graph.input if value.name not in weights]
        self.spec = specs.declared([(x.name, _element_type(x), graph.dims_of(x)) for x in inputs])
        self.quantised = bool(graph.quantised_operators(proto))
        self.bit_true = self.quantised and graph.is_bit_true(proto)

    def dataflow(self) -> Dataflow:
        return graph.dataflow(self.proto, self.spec)

    def correct_declarations(self, answers: Sequence[tuple[Sequence[Array], Outputs]]) -> None:
        outputs = [each for _, each in answers]
        if answers and (names := graph.untyped(self.proto)):
            graph.declare(self.proto, self._values(names, [x for x, _ in answers]))
        self.warn(*graph.correct_sizes(self.proto, self.spec, outputs))

    def _values(self, names: Sequence[str], sets: Sequence[Sequence[Array]]) -> list[Outputs]:
        """Some of the graph's inner values, for each input set."""
        outputs = self.proto.graph.output
        outputs.extend(onnx.ValueInfoProto(name=x) for x in names if x not in self.output_names)
        session = self._session()
        del outputs[len(self.output_names) :]
        return [dict(zip(names, session.run(names, self._feed(x)), strict=True)) for x in sets]

    def _session(
        self, threads: int = 0, provider: str = "CPUExecutionProvider", *, optimised: bool = False
    ) -> Any:
        options = onnxruntime.SessionOptions()
        if not optimised:  # its rewrites change the answers of some quantised graphs
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        try:
            return _start_session(self.proto, options, provider)
        except _REFUSALS as error:
            problem = f"ONNX Runtime cannot load the model: {excerpt(str(error), 3)}"
            advice = ["it makes the goldens, so export the model in a form that it runs"]
            raise StageError(problem, "setup", advice=advice) from error

    @functools.cached_property
    def _reference(self) -> Any:
        return self._session()

    def _feed(self, inputs: Sequence[Array]) -> dict[str, Array]:
        for array in inputs:
            if not in_numpy(type_of(array)):
                raise UsageError(f"unsupported: ONNX Runtime takes no {array.dtype} from NumPy")
        return dict(zip((tensor.name for tensor in self.spec.tensors), inputs, strict=True))

    def _call(self, session: Any, inputs: Sequence[Array]) -> Outputs:
        outputs = session.run(self.output_names, self._feed(inputs))
        return dict(zip(self.output_names, outputs, strict=True))

    def run(self, inputs: Sequence[Array]) -> Outputs:
        return self._call(self._reference, inputs)

    @functools.cached_property
    def _stepper(self) -> steps.Stepper:
        return steps.Stepper(self.proto)

    def outline(self) -> Outline:
        return steps.outline(self._stepper.graph)

    def step_through(self, inputs: Sequence[Array], watch: Watch) -> Outputs:
        return self._stepper.run(self._feed(inputs), watch)

    @functools.cached_property
    def _unrounded(self) -> WideGraph:
        return WideGraph(self.proto)

    def run_unrounded(self, inputs: Sequence[Array]) -> Outputs:
        return self._unrounded.answer(self._feed(inputs))

    @functools.cached_property
    def _wide(self) -> WideGraph:
        if not self.original:
            return self._unrounded
        proto, others = files.read(self.original)
        self.files = [*self.files, self.original, *others]
        return WideGraph(proto)

    def run_wide(self, inputs: Sequence[Array], keep: Keep | None = None) -> Outputs:
        outputs = self._wide.answer(self._feed(inputs), keep)
        return {name: outputs[name] for name in self.output_names}

    def random_operators(self) -> list[str]:
        return graph.random_operators(self.proto)

    def export(self, shape: str, folder: Path) -> Exported:
        return export_graph(self.proto, self.spec, shape, folder)

    def tap(self, inputs: Sequence[Array], shape: str, keep: Keep) -> None:
        from shark.frontends.onnx.export import as_imported

        self.proto = as_imported(self.proto, self.spec, shape)
        nodes = [x for x in self.proto.graph.node if x.name and x.op_type != "Constant"]
        for start in range(0, len(nodes), _TAPPED_AT_ONCE):
            group = nodes[start : start + _TAPPED_AT_ONCE]
            [values] = self._values([x for node in group for x in node.output if x], [inputs])
            for node in group:
                arrays = [values[name] for name in node.output if name]
                if all(getattr(x, "dtype", np.dtype(object)).name in TYPE_OF_DTYPE for x in arrays):
                    keep(node.name, arrays)

    def traces(
        self, inputs: Sequence[Array], threads: int, calls: int, names_from: str
    ) -> list[Trace]:
        return _profile_calls(self.proto, self._feed(inputs), threads, calls, names_from)

    def save_for_timing(self, path: Path) -> None:
        if files.on_disk(self.proto):
            raise UsageError("the model is too large to be sent as one ONNX file")
        path.write_bytes(self.proto.SerializeToString())

    def native(self, threads: int, device: str, tf32: bool) -> Native:
        session = None
        if (provider := _PROVIDERS.get(device)) in onnxruntime.get_available_providers():
            with contextlib.suppress(RuntimeError, StageError):  # built for a GPU that is not here
                options: Any = (provider, {"use_tf32": int(tf32)} if device == "cuda" else {})
                session = self._session(threads, options, optimised=True)
        session = session or self._session(threads, optimised=True)
        place = device if provider in session.get_providers() else "cpu"
        return Native(functools.partial(self._call, session), place)


def export_graph(
    proto: Any, spec: InputSpec, shape: str, folder: Path, *, is_converted: bool = False
) -> Exported:
    """`is_converted`: the graph was made from another framework's model."""
    from shark.frontends.onnx.export import as_imported, export_proto

    imported = as_imported(proto, spec, shape)
    exported = export_proto(imported, shape, folder)
    if not is_converted and graph.opset_of(imported) == graph.opset_of(proto):
        return exported
    model = functools.cache(lambda: OnnxModel(imported))
    return dataclasses.replace(exported, run=lambda inputs: list(model().run(inputs).values()))


def _start_session(proto: Any, options: Any, provider: Any) -> Any:
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", "/")
    return onnxruntime.InferenceSession(
        files.from_root(proto).SerializeToString(), options, [provider]
    )


def _profile_calls(
    proto: Any, feed: Mapping[str, Array], threads: int, calls: int, names_from: str
) -> list[Trace]:
    """Traced back from the graph that ONNX Runtime optimised to the model's layers."""
    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
        options.optimized_model_filepath = f"{folder}/optimised.onnx"
        weights_apart = "session.optimized_model_external_initializers_file_name"
        options.add_session_config_entry(weights_apart, "weights")
        session = _start_session(proto, options, "CPUExecutionProvider")
        for _ in range(calls):
            session.run(None, feed)
        events = json.loads(Path(session.end_profiling()).read_bytes())
        optimised = onnx.load(options.optimized_model_filepath, load_external_data=False)
    layers = {
        name: tuple(dict.fromkeys(x for node in nodes for x in _layer_names(node, names_from)))
        for name, nodes in _origins(proto.graph, optimised.graph).items()
    }
    found, kernels = list[Trace](), list[Kernel]()
    for event in events:  # each is written as it ends
        if event["name"] == "model_run":
            found.append(Trace(event["dur"] * 1e-6, tuple(kernels)))
            kernels = []
        elif (node := event["name"].removesuffix("_kernel_time")) in layers:
            kernels.append(Kernel(event["args"]["op_name"], event["dur"] * 1e-6, layers[node]))
    return found


def _layer_names(node: Any, names_from: str) -> list[str]:
    """As IREE's locations have them."""
    if names_from != "torch":
        return [node.name]
    notes = {each.key: each.value for each in node.metadata_props}
    *modules, own = ast.literal_eval(notes.get("pkg.torch.onnx.name_scopes", "['']"))
    paths = modules[-1:] or [""]
    # Torch's exporter folds a batch norm away, and leaves its convolution with the norm's name.
    if "FuseBatchNorm" in notes.get("pkg.onnxscript.rewriter.rule_name", ""):
        paths.insert(0, node.input[1].rpartition(".")[0])
    return [torch_layer(path) or own for path in paths]


def _origins(graph: Any, optimised: Any) -> dict[str, list[Any]]:
    """For each optimised node, the model's nodes that it stands for. The main one is first."""
    maker = {name: node for node in graph.node for name in node.output}
    first_output = {node.name: node.output[0] for node in graph.node}

    def ends(node: Any) -> list[str]:
        named = [
            _BLOCKED.sub("", node.name),
            first_output.get(node.name.partition("/MatMulAdd")[0]),
        ]
        return [x for x in node.output if x in maker] or [x for x in named if x in maker]

    kept = {name for node in optimised.node for name in ends(node)}
    kept |= {tensor.name for tensor in optimised.initializer}
    found: dict[str, list[Any]] = {}
    made: dict[str, list[Any]] = {}  # by each optimised value
    for node in optimised.node:
        nodes, todo = [], [maker[name] for name in ends(node)]
        while todo:
            if (origin := todo.pop(0)) not in nodes:
                nodes.append(origin)
                if not (_BLOCKED.search(node.name) and is_heavy(origin.op_type)):
                    todo += [maker[x] for x in origin.input if x in maker and x not in kept]
        if is_heavy(node.op_type):
            nodes.sort(key=lambda origin: not is_heavy(origin.op_type))
        # One that only changes a layout counts for the node that made its input.
        found[node.name] = nodes or next((made[x][:1] for x in node.input if x in made), [])
        made |= dict.fromkeys(node.output, found[node.name])
    return found
