"""Reading and rewriting a TFLite model's flatbuffer."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

from shark.errors import UsageError
from shark.schema.tensors import Array

_TYPES = {
    number: name.lower() for name, number in vars(schema.TensorType).items() if name.isupper()
}
VARIABLE_OPERATORS = ("VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE", "CALL_ONCE")


def read(content: bytes) -> Any:
    return flatbuffer_utils.read_model_from_bytearray(bytearray(content))


def write(flat: Any) -> bytes:
    return bytes(flatbuffer_utils.convert_object_to_bytearray(flat))


def operator_name(flat: Any, operator: Any) -> str:
    return str(flatbuffer_utils.opcode_to_name(flat, operator.opcodeIndex))


def type_name(tensor: Any) -> str:
    """As NumPy has it, if it does."""
    return str(_TYPES[tensor.type])


def indices(numbers: Any) -> list[int]:
    return [] if numbers is None else [int(number) for number in numbers]


def is_constant(flat: Any, tensor: Any) -> bool:
    return (
        flat.buffers[tensor.buffer].data is not None and len(flat.buffers[tensor.buffer].data) > 0
    )


def contents(flat: Any, tensor: Any) -> Array:
    data = bytes(flat.buffers[tensor.buffer].data)
    return np.frombuffer(data, type_name(tensor)).reshape(indices(tensor.shape))


def variable_name(handle: Any) -> bytes:
    """Of a VAR_HANDLE operator."""
    return bytes(handle.builtinOptions.sharedName)


def _operators(flat: Any) -> Iterator[tuple[Any, Any]]:
    """Each with its subgraph."""
    return ((graph, x) for graph in flat.subgraphs for x in graph.operators or ())


def _tensors(graph: Any, numbers: Any) -> list[Any]:
    return [graph.tensors[number] for number in indices(numbers) if number >= 0]


def _is_float(tensor: Any) -> bool:
    return "float" in type_name(tensor)


def is_all_integer(flat: Any) -> bool:
    """But for the conversions at its two ends."""
    return not any(
        any(map(_is_float, _tensors(graph, operator.inputs)))
        for graph, operator in _operators(flat)
        if operator_name(flat, operator) != "QUANTIZE"
    )


def without_hybrids(content: bytes) -> bytes | None:
    """The model with float weights where it would round float activations to match int8 ones.

    None if it has no such operator.
    """
    flat, changed = read(content), False
    for graph, operator in _operators(flat):
        operands = _tensors(graph, operator.inputs)
        if not any(_is_float(x) and not is_constant(flat, x) for x in operands):
            continue
        operator.inputs = indices(operator.inputs)
        for position, number in enumerate(operator.inputs):
            if number >= 0 and _is_quantised_weight(flat, graph.tensors[number]):
                graph.tensors.append(_dequantised(flat, graph.tensors[number]))
                operator.inputs[position], changed = len(graph.tensors) - 1, True
    return write(flat) if changed else None


def _is_quantised_weight(flat: Any, tensor: Any) -> bool:
    has_scale = tensor.quantization is not None and tensor.quantization.scale is not None
    return has_scale and type_name(tensor) in ("int8", "uint8") and is_constant(flat, tensor)


def _dequantised(flat: Any, tensor: Any) -> Any:
    steps, given = contents(flat, tensor), tensor.quantization
    along = [-1 if axis == given.quantizedDimension else 1 for axis in range(steps.ndim)]
    values = (steps - np.reshape(given.zeroPoint, along)) * np.reshape(given.scale, along)
    buffer, weight = schema.BufferT(), copy.copy(tensor)
    buffer.data = np.frombuffer(values.astype(np.float32).tobytes(), np.uint8)
    flat.buffers.append(buffer)
    weight.type, weight.quantization = schema.TensorType.FLOAT32, None
    weight.buffer = len(flat.buffers) - 1
    return weight


def has_state(flat: Any) -> bool:
    return any(
        operator_name(flat, operator) in ("READ_VARIABLE", "ASSIGN_VARIABLE")
        or any(tensor.isVariable for tensor in _tensors(graph, operator.inputs))
        for graph, operator in _operators(flat)
    )


@dataclass(frozen=True)
class Functional:
    """A model that takes its variables as its last inputs, and gives their next values last."""

    content: bytes
    initial: list[Array]
    updates: dict[int, int]  # by an input's position, that of the output which follows it


def functional(content: bytes) -> Functional:
    """The converter's own form of a variable is one that IREE does not read."""
    flat = read(content)
    main, initial = flat.subgraphs[0], dict[bytes, Array]()
    main.inputs, main.outputs = indices(main.inputs), indices(main.outputs)
    variables: dict[int, bytes] = {}  # by their handles
    first: dict[bytes, int] = {}  # the tensor that holds a variable as the call begins
    latest: dict[bytes, int] = {}
    reads: dict[int, int] = {}  # the tensor that stands for the result of each read
    kept = []
    for operator in main.operators:
        name, outputs = operator_name(flat, operator), indices(operator.outputs)
        operator.inputs = [reads.get(x, x) for x in indices(operator.inputs)]
        if name == "CALL_ONCE":
            start = flat.subgraphs[operator.builtinOptions.initSubgraphIndex]
            initial |= _assigned(flat, start)
            start.operators, start.tensors = [], []
        elif name == "VAR_HANDLE":
            variables[outputs[0]] = variable_name(operator)
        elif name == "ASSIGN_VARIABLE":
            latest[variables[operator.inputs[0]]] = operator.inputs[1]
        elif name == "READ_VARIABLE":
            variable = variables[operator.inputs[0]]
            if variable not in latest:
                first[variable] = latest[variable] = outputs[0]
            reads[outputs[0]] = latest[variable]
        else:
            _require_no_state(name, main, operator)
            kept.append(operator)
    if not first.keys() <= initial.keys():
        raise UsageError("unsupported: the model reads a variable that has no first value")
    updates = {len(main.inputs) + n: len(main.outputs) + n for n in range(len(first))}
    main.inputs += first.values()
    main.outputs = [*(reads.get(x, x) for x in main.outputs), *(latest[x] for x in first)]
    main.operators, flat.signatureDefs = kept, None
    for graph in flat.subgraphs[1:]:
        if graph.name == main.name:  # a copy, in the place of another signature
            graph.operators, graph.tensors, graph.inputs, graph.outputs = [], [], [], []
    if has_state(flat):
        raise UsageError("unsupported: a loop or a branch of the model has a variable")
    return Functional(write(flat), [initial[variable] for variable in first], updates)


def _assigned(flat: Any, graph: Any) -> dict[bytes, Array]:
    """The constants that a subgraph gives to variables."""
    handles, found = {}, {}
    for operator in graph.operators:
        name = operator_name(flat, operator)
        if name == "VAR_HANDLE":
            handles[operator.outputs[0]] = variable_name(operator)
        elif name == "ASSIGN_VARIABLE" and is_constant(flat, graph.tensors[operator.inputs[1]]):
            found[handles[operator.inputs[0]]] = contents(flat, graph.tensors[operator.inputs[1]])
    return found


def _require_no_state(name: str, graph: Any, operator: Any) -> None:
    for tensor in _tensors(graph, operator.inputs):
        if tensor.isVariable or type_name(tensor) == "resource":
            raise UsageError(
                f'unsupported: {name} changes the variable "{tensor.name.decode()}", '
                "and its conversion to TOSA would not keep the change for the next call"
            )
