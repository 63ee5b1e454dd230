"""A TFLite model run one operator at a time, each as a model of its own."""

import copy
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from shark.frontends import conditions
from shark.frontends.conditions import IF_WAYS, LOOP_WAYS, NO_TRIPS, SOME_TRIPS, Fork, Outline
from shark.frontends.model import Operation
from shark.frontends.tflite import flat as flats
from shark.frontends.tflite.flat import indices
from shark.frontends.watch import PARTIAL, PASSES_ON, PICKS, Watch
from shark.schema.tensors import Array

_Values = Sequence[Any]  # arrays, and the names of variables


class Node:
    def __init__(self, flat: Any, graph: Any, operator: Any) -> None:
        self.flat, self.graph, self.operator = flat, graph, operator
        self.type, self.options = flats.operator_name(flat, operator), operator.builtinOptions
        self.inputs = [number for number in indices(operator.inputs) if number >= 0]
        self.outputs = indices(operator.outputs)
        named = graph.tensors[self.outputs[0]].name if self.outputs else None
        self.name = (named or b"").decode().partition(";")[0] or self.type
        self.kind = Operation(self.name, self.type, (), ()).kind

    @property
    def subgraphs(self) -> list[int]:
        if self.type == "IF":
            return [self.options.thenSubgraphIndex, self.options.elseSubgraphIndex]
        if self.type == "WHILE":
            return [self.options.condSubgraphIndex, self.options.bodySubgraphIndex]
        return []

    def is_stored(self, number: int) -> bool:
        return self.is_variable(number) or flats.is_constant(self.flat, self.graph.tensors[number])

    def is_variable(self, number: int) -> bool:
        return bool(self.graph.tensors[number].isVariable)

    def run(self, values: "_Scope") -> list[Array]:
        interpreter, given = self._alone
        for detail, number in zip(interpreter.get_input_details(), given, strict=True):
            interpreter.resize_tensor_input(detail["index"], values[number].shape)
        interpreter.allocate_tensors()
        for detail, number in zip(interpreter.get_input_details(), given, strict=True):
            interpreter.set_tensor(detail["index"], values[number])
        interpreter.invoke()
        return [interpreter.get_tensor(x["index"]) for x in interpreter.get_output_details()]

    @functools.cached_property
    def _alone(self) -> tuple[Any, list[int]]:
        """An interpreter of just this operator, and the tensors that it is to be given."""
        own = {old: new for new, old in enumerate(dict.fromkeys([*self.inputs, *self.outputs]))}
        given = [number for number in dict.fromkeys(self.inputs) if not self.is_stored(number)]
        model, graph, operator = schema.ModelT(), schema.SubGraphT(), copy.copy(self.operator)
        model.version, model.subgraphs, model.buffers = (
            self.flat.version,
            [graph],
            [schema.BufferT()],
        )
        model.operatorCodes, operator.opcodeIndex = (
            [self.flat.operatorCodes[operator.opcodeIndex]],
            0,
        )
        graph.tensors, graph.operators = [copy.copy(self.graph.tensors[x]) for x in own], [operator]
        for tensor in graph.tensors:
            model.buffers.append(self.flat.buffers[tensor.buffer])
            tensor.buffer = len(model.buffers) - 1
        operator.inputs = [own.get(number, -1) for number in indices(operator.inputs)]
        operator.outputs = graph.outputs = [own[number] for number in self.outputs]
        graph.inputs = [own[number] for number in given]
        resolver = {"experimental_op_resolver_type": OpResolverType.BUILTIN_REF}
        return Interpreter(model_content=flats.write(model), **resolver), given


class _Scope(dict[int, Any]):
    """A subgraph's values, with its constants read as they are needed."""

    def __init__(self, flat: Any, graph: Any, inputs: _Values) -> None:
        super().__init__(zip(indices(graph.inputs), inputs, strict=True))
        self._flat, self._graph = flat, graph

    def __missing__(self, number: int) -> Array:
        return flats.contents(self._flat, self._graph.tensors[number])


class Stepper:
    """It keeps its variables from one run to the next."""

    def __init__(self, flat: Any) -> None:
        self.flat = flat
        self.nodes = [
            [Node(flat, each, x) for x in each.operators or ()] for each in flat.subgraphs
        ]
        self._variables: dict[bytes, Array] = {}

    def run(self, inputs: Sequence[Array], watch: Watch) -> list[Array]:
        self._watch = watch
        return self._graph(0, inputs, "")

    def _graph(self, number: int, inputs: _Values, within: str) -> list[Any]:
        graph = self.flat.subgraphs[number]
        values = _Scope(self.flat, graph, inputs)
        for node in self.nodes[number]:
            if node.subgraphs:
                results = self._fork(node, [values[x] for x in node.inputs], within + node.name)
            elif node.type in flats.VARIABLE_OPERATORS:
                results = self._variable(node, [values[x] for x in node.inputs])
            else:
                results = _watched(node, values, self._watch)
            values.update(zip(node.outputs, results, strict=True))
        return [values[output] for output in indices(graph.outputs)]

    def _fork(self, node: Node, operands: _Values, name: str) -> _Values:
        if node.type == "IF":
            way = int(not operands[0].item())
            self._watch.take(name, IF_WAYS[way])
            within = conditions.inside(name, IF_WAYS[way])
            return self._graph(node.subgraphs[way], operands[1:], within)
        (test, body), trips = node.subgraphs, 0
        within = conditions.inside(name, SOME_TRIPS)
        while self._graph(test, operands, within)[0].item():
            operands, trips = self._graph(body, operands, within), trips + 1
            self._watch.go_round(trips)
        self._watch.take(name, SOME_TRIPS if trips else NO_TRIPS)
        return operands

    def _variable(self, node: Node, operands: _Values) -> _Values:
        if node.type == "VAR_HANDLE":
            return [flats.variable_name(node.operator)]
        if node.type == "READ_VARIABLE":
            return [self._variables[operands[0]]]
        if node.type == "ASSIGN_VARIABLE":
            self._variables[operands[0]] = operands[1]
        elif not self._variables:
            self._graph(node.options.initSubgraphIndex, [], "")
        return []


def _watched(node: Node, values: _Scope, watch: Watch) -> list[Array]:
    operands = [values[number] for number in node.inputs] if node.kind in PARTIAL else []
    if operands:
        watch.before(node.kind, operands)
    results = node.run(values)
    if operands:
        watch.after(node.kind, operands, results[0])
    given = (values[number] for number in node.inputs if not node.is_variable(number))
    if any(map(_has_largest_float, results)) and not any(map(_has_largest_float, given)):
        watch.undefined = node.kind
    if node.kind in PICKS:
        axis, position = -1 if node.kind == "topk" else operands[1].item(), PICKS[node.kind]
        results[position] = watch.choose(operands[0], axis, results[position])
        watch.hold(results[position])
    elif node.kind in PASSES_ON:
        watch.pass_on(values[node.inputs[0]], results[0])
    return results


def _has_largest_float(array: Array) -> bool:
    """An operator with no fused activation still clamps its result to these."""
    return array.dtype == np.float32 and bool((np.abs(array) == np.finfo(np.float32).max).any())


def outline(stepper: Stepper) -> Outline:
    found = Outline(_named(0, stepper.flat.subgraphs[0].inputs))
    _lay_out(stepper, 0, "", found)
    return found


def _named(subgraph: int, tensors: Any) -> list[str]:
    return [f"{subgraph}:{number}" for number in indices(tensors)]


def _lay_out(stepper: Stepper, number: int, within: str, found: Outline) -> None:
    def call(subgraph: int, inputs: list[str], outputs: list[str], inside: str) -> None:
        found.link(inputs, _named(subgraph, flat.subgraphs[subgraph].inputs))
        found.link(_named(subgraph, flat.subgraphs[subgraph].outputs), outputs)
        _lay_out(stepper, subgraph, inside, found)

    flat = stepper.flat
    for index, tensor in enumerate(flat.subgraphs[number].tensors):
        is_few = (
            flats.is_constant(flat, tensor) and math.prod(indices(tensor.shape)) <= conditions.FEW
        )
        if is_few and flats.type_name(tensor) in np.sctypeDict:
            found.constants[f"{number}:{index}"] = flats.contents(flat, tensor)
    for node in stepper.nodes[number]:
        inputs, outputs = _named(number, node.inputs), _named(number, node.outputs)
        name = within + node.name
        if node.type == "WHILE":
            going = f"{number}:{name}"
            found.forks.append(Fork(name, LOOP_WAYS, [going]))
            found.link(inputs, outputs)
            call(node.subgraphs[0], inputs, [going], conditions.inside(name, SOME_TRIPS))
            call(node.subgraphs[1], outputs, outputs, conditions.inside(name, SOME_TRIPS))
        elif node.type == "IF":
            found.forks.append(Fork(name, IF_WAYS, inputs[:1]))
            found.link(inputs[:1] * len(outputs), outputs)
            for subgraph, way in zip(node.subgraphs, IF_WAYS, strict=True):
                call(subgraph, inputs[1:], outputs, conditions.inside(name, way))
        else:
            found.operations.append(Operation(node.name, node.type, inputs, outputs))
