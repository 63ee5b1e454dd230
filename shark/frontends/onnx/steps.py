"""An ONNX graph run one node at a time, each by ONNX Runtime, so that every value can be seen."""

import collections
import math
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx.inliner
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from shark.frontends import conditions
from shark.frontends.conditions import IF_WAYS, LOOP_WAYS, NO_TRIPS, SOME_TRIPS, Fork, Outline
from shark.frontends.model import Keep, Operation
from shark.frontends.onnx import files
from shark.frontends.onnx.graph import all_nodes
from shark.frontends.watch import PARTIAL, PASSES_ON, PICKS, Watch, ranks
from shark.schema.tensors import Array, dtype_of

Values = Sequence[Any]  # arrays, lists of them for sequences, and None for what is left out
Kernel = Callable[[Values], list[Any]]
_Scope = MutableMapping[str, Any]


class Node:
    def __init__(self, proto: Any) -> None:
        self.proto, self.operator = proto, proto.op_type
        self.name = proto.name or f"{proto.op_type}_{proto.output[0]}"
        self.inputs, self.outputs = list(proto.input), list(proto.output)
        self.attributes = {x.name: helper.get_attribute_value(x) for x in proto.attribute}
        self.graphs = {x.name: Graph(x.g) for x in proto.attribute if x.HasField("g")}
        self.operation = Operation(self.name, self._watched_as(), self.inputs, self.outputs)
        self.kernels: dict[object, Kernel] = {}

    def _watched_as(self) -> str:
        if self.operator == "MaxPool" and any(self.outputs[1:]):
            return "MaxPoolWithArgmax"
        if self.attributes.get("reduction", b"none") != b"none":
            return f"{self.operator}Reducing"
        # The model asks for one of the ties by name, so no other will do.
        return "ReduceMax" if self.attributes.get("select_last_index") else self.operator


class Graph:
    def __init__(self, proto: Any) -> None:
        self.stored = {tensor.name: tensor for tensor in proto.initializer}
        self.nodes = []
        for node in proto.node:
            if node.op_type == "Constant" and (tensor := _constant(node)):
                self.stored[node.output[0]] = tensor
            else:
                self.nodes.append(Node(node))
        self.inputs = [value.name for value in proto.input if value.name not in self.stored]
        self.outputs = [value.name for value in proto.output]
        self.output_types = [value.type.tensor_type for value in proto.output]
        self.last_reader = {
            name: node for node in self.nodes for x in all_nodes([node.proto]) for name in _reads(x)
        }


def _constant(node: Any) -> Any:
    name, value = node.attribute[0].name, helper.get_attribute_value(node.attribute[0])
    if name.startswith(("value_float", "value_int")):
        return numpy_helper.from_array(np.array(value, "f4" if "float" in name else "i8"))
    return value if name == "value" else None


def _reads(node: Any) -> list[str]:
    """A subgraph may return an outer value as it is."""
    returned = (x.name for each in node.attribute if each.HasField("g") for x in each.g.output)
    return [*node.input, *returned]


class Stepper:
    def __init__(self, proto: Any) -> None:
        self._model = onnx.inliner.inline_local_functions(proto) if proto.functions else proto
        self.graph = Graph(self._model.graph)
        self._constants: dict[Graph, dict[str, Array]] = {}
        self._sessions: dict[bytes, Any] = {}

    def run(
        self, feed: Mapping[str, Array], watch: Watch | None, keep: Keep | None = None
    ) -> dict[str, Any]:
        """`keep` is given the results of each node of the main graph."""
        self._watch, self._keep = watch, keep
        inputs = [feed[name] for name in self.graph.inputs]
        return dict(zip(self.graph.outputs, self._graph(self.graph, inputs, {}, ""), strict=True))

    def load(self, tensor: Any) -> Array:
        return np.asarray(files.to_array(tensor))

    def _graph(self, graph: Graph, inputs: Values, outer: _Scope, within: str) -> list[Any]:
        if graph not in self._constants:
            self._constants[graph] = {name: self.load(x) for name, x in graph.stored.items()}
        own = dict(zip(graph.inputs, inputs, strict=True))
        scope = collections.ChainMap(own, self._constants[graph], outer)
        for node in graph.nodes:
            operands = [scope[name] if name else None for name in node.inputs]
            results = self._node(node, operands, scope, within + node.name)
            named = {name: x for name, x in zip(node.outputs, results, strict=False) if name}
            own.update(named)
            if self._keep and graph is self.graph:
                self._keep(node.name, [np.asarray(x) for x in named.values()])
            for name in node.inputs:
                if graph.last_reader[name] is node and name not in graph.outputs:
                    own.pop(name, None)
        return [scope[name] for name in graph.outputs]

    def _node(self, node: Node, operands: Values, scope: _Scope, name: str) -> list[Any]:
        if node.operator == "If":
            way = IF_WAYS[not operands[0].item()]
            self._take(name, way)
            within = conditions.inside(name, way)
            return self._graph(node.graphs[f"{way}_branch"], [], scope, within)
        if node.operator == "Loop":
            return self._loop(node, operands, scope, name)
        if node.operator == "Scan":
            return self._scan(node, operands, scope, name)
        return self._watched(node, operands)

    def _take(self, fork: str, way: str) -> None:
        if self._watch:
            self._watch.take(fork, way)

    def _loop(self, node: Node, operands: Values, scope: _Scope, name: str) -> list[Any]:
        most, going, *carried = operands
        going = np.array(True) if going is None else going
        body, within = node.graphs["body"], conditions.inside(name, SOME_TRIPS)
        trips: list[Values] = []
        while going.item() and (most is None or len(trips) < most.item()):
            count = np.array(len(trips), np.int64)
            going, *results = self._graph(body, [count, going, *carried], scope, within)
            carried, scanned = results[: len(carried)], results[len(carried) :]
            trips.append(scanned)
            if self._watch:
                self._watch.go_round(len(trips))
        self._take(name, SOME_TRIPS if trips else NO_TRIPS)
        if trips:
            return [*carried, *map(np.stack, zip(*trips, strict=True))]
        return [*carried, *map(_empty, body.output_types[1 + len(carried) :])]

    def _scan(self, node: Node, operands: Values, scope: _Scope, name: str) -> list[Any]:
        def setting(key: str, position: int) -> int:
            return int(node.attributes[key][position]) if key in node.attributes else 0

        def turned(array: Array, side: str, position: int) -> Array:
            return array[::-1] if setting(f"scan_{side}_directions", position) else array

        states = len(operands) - node.attributes["num_scan_inputs"]
        carried, trips = operands[:states], []
        scanned = [
            turned(np.moveaxis(x, setting("scan_input_axes", n), 0), "input", n)
            for n, x in enumerate(operands[states:])
        ]
        within = conditions.inside(name, SOME_TRIPS)
        for slices in zip(*scanned, strict=True):
            inputs = [*carried, *map(np.asarray, slices)]
            results = self._graph(node.graphs["body"], inputs, scope, within)
            carried = results[:states]
            trips.append(results[states:])
        stacked = [
            np.moveaxis(turned(np.stack(x), "output", n), 0, setting("scan_output_axes", n))
            for n, x in enumerate(zip(*trips, strict=True))
        ]
        return [*carried, *stacked]

    def _watched(self, node: Node, operands: Values) -> list[Any]:
        watch, kind = self._watch, node.operation.kind
        if not watch:
            return self.apply(node, operands)
        given = [x for x in operands if x is not None]
        if kind in PARTIAL:
            watch.before(kind, given, node.attributes.get("axis", 0))
        results = self.apply(node, operands)
        if kind in PARTIAL:
            watch.after(kind, given, results[0])
        if kind in PICKS:
            axis = node.attributes.get("axis", -1 if kind == "topk" else 0)
            results[PICKS[kind]] = watch.choose(operands[0], axis, results[PICKS[kind]])
            watch.hold(results[PICKS[kind]])
        elif kind in ("hardmax", "maxpoolwithargmax"):
            places = np.flatnonzero(results[0]) if kind == "hardmax" else results[1].ravel()
            watch.choose(operands[0].ravel(), 0, places)
            if watch.other_ties:
                results[-1] = self.apply(node, [ranks(operands[0])])[-1].astype(results[-1].dtype)
        elif kind in PASSES_ON:
            watch.pass_on(operands[0], results[0])
        return results

    def apply(self, node: Node, operands: Values) -> list[Any]:
        """The node's results. Its kernel is chosen once for each set of types."""
        types = tuple(getattr(x, "dtype", type(x)) for x in operands)
        if types not in node.kernels:
            node.kernels[types] = self.kernel(node, operands)
        return node.kernels[types](operands)

    def kernel(self, node: Node, operands: Values) -> Kernel:
        """ONNX Runtime takes and gives only NumPy's own types. An empty sequence has none."""
        is_plain = all(x is None or _in_numpy(x) for x in operands)
        if is_plain and node.attributes.get("to", 0) < onnx.TensorProto.BFLOAT16:
            return self.runtime_kernel(node.proto, operands)
        return self.evaluator_kernel(node.proto)

    def runtime_kernel(self, proto: Any, operands: Values) -> Kernel:
        node = _renamed(proto)
        inputs = [_declared(name, x) for name, x in _feed(node, operands).items()]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        model = helper.make_model(
            helper.make_graph([node], "step", inputs, outputs),
            opset_imports=self._model.opset_import,
            ir_version=max(self._model.ir_version, 4),
        ).SerializeToString()
        if model not in self._sessions:
            options = onnxruntime.SessionOptions()
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            # Each of hundreds of sessions would keep threads and memory of its own.
            options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
            options.log_severity_level = 4
            providers = ["CPUExecutionProvider"]
            self._sessions[model] = onnxruntime.InferenceSession(model, options, providers)
        return _calling(self._sessions[model], node)

    def evaluator_kernel(self, proto: Any) -> Kernel:
        """By ONNX's own evaluator, in NumPy."""
        node = _renamed(proto)
        inputs, outputs = (
            [onnx.ValueInfoProto(name=name) for name in names if name]
            for names in (node.input, node.output)
        )
        opsets = {each.domain: each.version for each in self._model.opset_import}
        graph = helper.make_graph([node], "step", inputs, outputs)
        return _calling(ReferenceEvaluator(graph, opsets), node)


def _in_numpy(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.type.__module__ == "numpy"


def _declared(name: str, like: Array) -> Any:
    element = helper.np_dtype_to_tensor_dtype(like.dtype)
    return helper.make_tensor_value_info(name, element, None)


def _renamed(proto: Any) -> Any:
    """So that nodes which do the same share a session."""
    inputs = [name and f"input{n}" for n, name in enumerate(proto.input)]
    outputs = [name and f"output{n}" for n, name in enumerate(proto.output)]
    node = helper.make_node(proto.op_type, inputs, outputs, domain=proto.domain)
    node.attribute.extend(proto.attribute)
    return node


def _feed(node: Any, operands: Values) -> dict[str, Any]:
    return {name: x for name, x in zip(node.input, operands, strict=True) if name}


def _calling(session: Any, node: Any) -> Kernel:
    def call(operands: Values) -> list[Any]:
        results = iter(session.run(None, _feed(node, operands)))
        return [_as_value(next(results)) if name else None for name in node.output]

    return call


def _as_value(result: Any) -> Any:
    return np.asarray(result) if isinstance(result, np.generic) else result


def _empty(declared: Any) -> Array:
    """What a loop with no trips has gathered."""
    shape = [0, *(dim.dim_value for dim in declared.shape.dim)]
    dtype = helper.tensor_dtype_to_np_dtype(declared.elem_type) if declared.elem_type else None
    return np.zeros(shape, dtype or dtype_of("f32"))


def outline(graph: Graph) -> Outline:
    found = Outline(graph.inputs)
    _lay_out(graph, "", found)
    return found


def _lay_out(graph: Graph, within: str, found: Outline) -> None:
    for value, tensor in graph.stored.items():
        if math.prod(tensor.dims) <= conditions.FEW:
            found.constants[value] = numpy_helper.to_array(tensor)
    for node in graph.nodes:
        name = within + node.name
        found.operations.append(node.operation)
        if node.operator == "If":
            found.forks.append(Fork(name, IF_WAYS, node.inputs))
            for way in IF_WAYS:
                branch = node.graphs[f"{way}_branch"]
                found.link(branch.outputs, node.outputs)
                _lay_out(branch, conditions.inside(name, way), found)
        elif body := node.graphs.get("body"):
            counted = int(node.operator == "Loop")  # its body is given the trip's number
            if counted:
                found.forks.append(Fork(name, LOOP_WAYS, node.inputs[:2]))
            found.link(node.inputs, body.inputs)
            found.link(body.outputs, body.inputs[counted:])
            found.link(body.outputs[counted:], node.outputs)
            _lay_out(body, conditions.inside(name, SOME_TRIPS), found)
        elif node.operator == "Clip":  # before opset 11, its limits are attributes
            limits = {f"{name}.{key}": np.array(x) for key, x in node.attributes.items()}
            found.constants |= limits
            found.operations.append(Operation(name, "Clip", [node.inputs[0], *limits], []))
