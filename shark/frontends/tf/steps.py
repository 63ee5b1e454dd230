"""A TensorFlow function run one operation at a time, so that every value can be seen or widened."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context, execute
from tensorflow.python.ops.control_flow_util_v2 import get_func_graph

from shark.frontends import conditions
from shark.frontends.conditions import IF_WAYS, LOOP_WAYS, NO_TRIPS, SOME_TRIPS, Fork, Outline
from shark.frontends.model import Operation
from shark.frontends.watch import PARTIAL, PASSES_ON, PICKS, Watch, ranks

_NARROW = (tf.float32, tf.float16, tf.bfloat16)
_Tensors = Sequence[Any]


class Graph:
    def __init__(self, graph: Any) -> None:
        self.inputs = [tensor.name for tensor in graph.inputs]
        self.outputs = [tensor.name for tensor in graph.outputs]
        self.nodes = [Node(op) for op in graph.get_operations() if op.type != "Placeholder"]
        self.last_reader = {name: node for node in self.nodes for name in node.operation.inputs}


class Node:
    def __init__(self, op: Any) -> None:
        self.op, self.type = op, op.type.removeprefix("Stateless").removeprefix("Stateful")
        inputs, outputs = ([x.name for x in tensors] for tensors in (op.inputs, op.outputs))
        # TensorFlow's Max and Min reduce.
        operator = f"Reduce{op.type}" if op.type in ("Max", "Min") else op.type
        self.operation = Operation(op.name, operator, inputs, outputs)
        self.graphs = [Graph(get_func_graph(op, None, x.name)) for x in self._functions()]
        self.value = tf.constant(tf.get_static_value(op.outputs[0])) if op.type == "Const" else None
        own = op.op_def.attr if self.value is None and not self.graphs else ()
        self.attributes = {x.name: _attribute(op.get_attr(x.name), x.type) for x in own}
        self.has_wide_kernel = op.type != "Bitcast" and all(
            tensor.dtype != tf.resource for tensor in op.inputs
        )

    def _functions(self) -> list[Any]:
        if self.type == "Case":
            return list(self.op.get_attr("branches"))
        names = {
            "If": ["then_branch", "else_branch"],
            "While": ["cond", "body"],
            "PartitionedCall": ["f"],
        }
        return [self.op.get_attr(name) for name in names.get(self.type, [])]

    @property
    def ways(self) -> Sequence[str]:
        return IF_WAYS if self.type == "If" else conditions.case_ways(len(self.graphs))


def _attribute(value: Any, kind: str) -> Any:
    if kind == "list(shape)":
        return list(map(tf.TensorShape, value))
    return tf.TensorShape(value) if kind == "shape" else value


class Stepper:
    def __init__(self, function: Any) -> None:
        """`function` is a concrete one."""
        self._function, self.graph = function, Graph(function.graph)

    def run(self, inputs: Sequence[Any], watch: Watch | None) -> Any:
        """With no `watch`, it runs in f64."""
        self._watch = watch
        arguments = [*map(tf.constant, inputs), *self._function.captured_inputs]
        results = self._graph(self.graph, arguments, "")
        return tf.nest.pack_sequence_as(self._function.structured_outputs, results)

    def _graph(self, graph: Graph, inputs: _Tensors, within: str) -> list[Any]:
        values = dict(zip(graph.inputs, inputs, strict=True))
        for node in graph.nodes:
            read, written = node.operation.inputs, node.operation.outputs
            results = self._node(node, [values[name] for name in read], within)
            values.update(zip(written, results, strict=True))
            for name in read:
                if graph.last_reader[name] is node and name not in graph.outputs:
                    values.pop(name, None)
        return [values[name] for name in graph.outputs]

    def _node(self, node: Node, operands: _Tensors, within: str) -> _Tensors:
        name = within + node.operation.name
        if node.value is not None:
            return [node.value]
        if node.type == "Identity":
            return operands
        if node.type == "PartitionedCall":
            return self._graph(node.graphs[0], operands, within)
        if node.type in ("If", "Case"):
            number = int(operands[0]) if node.type == "Case" else int(not operands[0])
            way = number if 0 <= number < len(node.graphs) else -1
            self._take(name, node.ways[way])
            within = conditions.inside(name, node.ways[way])
            return self._graph(node.graphs[way], operands[1:], within)
        if node.type == "While":
            (test, body), trips = node.graphs, 0
            within = conditions.inside(name, SOME_TRIPS)
            while self._graph(test, operands, within)[0]:
                operands, trips = self._graph(body, operands, within), trips + 1
                if self._watch:
                    self._watch.go_round(trips)
            self._take(name, SOME_TRIPS if trips else NO_TRIPS)
            return operands
        return _watched(node, operands, self._watch) if self._watch else _in_f64(node, operands)

    def _take(self, fork: str, way: str) -> None:
        if self._watch:
            self._watch.take(fork, way)


def _execute(node: Node, operands: _Tensors, attributes: dict[str, Any]) -> list[Any]:
    flat = tuple(x for pair in attributes.items() for x in pair)
    count = len(node.operation.outputs)
    return list(execute.execute(node.op.type, count, list(operands), flat, context.context()) or ())


def _in_f64(node: Node, operands: _Tensors) -> list[Any]:
    """Or else at its own type: for a variable, or where there is no f64 kernel."""
    if node.has_wide_kernel:
        attributes = {name: _wide_type(value) for name, value in node.attributes.items()}
        try:
            return _execute(node, [_as(x, _wide_type(x.dtype)) for x in operands], attributes)
        except tf.errors.OpError:
            node.has_wide_kernel = False
    pairs = zip(operands, node.op.inputs, strict=True)
    return _execute(node, [_as(x, declared.dtype) for x, declared in pairs], node.attributes)


def _wide_type(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_wide_type, value))
    return tf.float64 if isinstance(value, tf.DType) and value in _NARROW else value


def _as(tensor: Any, dtype: Any) -> Any:
    return tensor if tensor.dtype == dtype else tf.cast(tensor, dtype)


def _watched(node: Node, operands: _Tensors, watch: Watch) -> list[Any]:
    kind = node.operation.kind
    arrays = list(map(np.asarray, operands)) if kind in PARTIAL else []
    if arrays:
        watch.before(kind, arrays)
    results = _execute(node, operands, node.attributes)
    if arrays:
        watch.after(kind, arrays, np.asarray(results[0]))
    if kind in PICKS:
        axis, position = -1 if kind == "topk" else int(arrays[1]), PICKS[kind]
        results[position] = tf.constant(
            watch.choose(arrays[0], axis, np.asarray(results[position]))
        )
        watch.hold(results[position])
    elif kind == "maxpoolwithargmax":
        watch.choose(arrays[0].ravel(), 0, np.ravel(results[1]))
        if watch.other_ties:
            keys = tf.constant(ranks(arrays[0]))
            results[1] = _execute(node, [keys], {**node.attributes, "T": keys.dtype})[1]
    elif kind in PASSES_ON:
        watch.pass_on(operands[0], results[0])
    return results


def outline(function: Any) -> Outline:
    graph = Graph(function.graph)
    count = len(graph.inputs) - len(function.captured_inputs)
    found = Outline(graph.inputs[:count])
    variables = {id(variable.handle): variable for variable in function.variables}
    for name, captured in zip(graph.inputs[count:], function.captured_inputs, strict=True):
        _note_constant(name, variables.get(id(captured), captured), found)
    _lay_out(graph, "", "", found)
    return found


def _note_constant(name: str, value: Any, found: Outline) -> None:
    is_number = value.dtype.is_floating or value.dtype.is_integer
    if is_number and math.prod(value.shape) <= conditions.FEW:
        found.constants[name] = np.asarray(value.numpy())


def _lay_out(graph: Graph, scope: str, within: str, found: Outline) -> None:
    """Each function has names of its own for its values, so they are given a `scope`."""
    for node in graph.nodes:
        own, name = node.operation, within + node.operation.name
        inputs, outputs = ([scope + x for x in names] for names in (own.inputs, own.outputs))
        if node.value is not None:
            _note_constant(outputs[0], node.value, found)
        elif node.type == "ReadVariableOp":
            found.link(inputs, outputs)
        elif not node.graphs:
            found.operations.append(Operation(own.name, own.operator, inputs, outputs))
        parts = [(each, f"{scope}{own.name}/{n}/") for n, each in enumerate(node.graphs)]
        if node.type == "PartitionedCall":
            _lay_out_call(*parts[0], within, (inputs, outputs), found)
        elif node.type == "While":
            going, within_loop = f"{scope}{own.name}/going", conditions.inside(name, SOME_TRIPS)
            found.forks.append(Fork(name, LOOP_WAYS, [going]))
            found.link(inputs, outputs)
            _lay_out_call(*parts[0], within_loop, (inputs, [going]), found)
            _lay_out_call(*parts[1], within_loop, (outputs, outputs), found)
        elif parts:
            found.forks.append(Fork(name, node.ways, inputs[:1]))
            found.link(inputs[:1] * len(outputs), outputs)
            for part, way in zip(parts, node.ways, strict=True):
                _lay_out_call(*part, conditions.inside(name, way), (inputs[1:], outputs), found)


def _lay_out_call(
    graph: Graph, scope: str, within: str, ends: tuple[list[str], list[str]], found: Outline
) -> None:
    inputs, outputs = ends
    found.link(inputs, [scope + name for name in graph.inputs])
    found.link([scope + name for name in graph.outputs], outputs)
    _lay_out(graph, scope, within, found)
