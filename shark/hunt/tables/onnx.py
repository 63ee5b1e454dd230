"""ONNX's operators: its node cases, with other attributes and types as its schemas allow."""

import collections
import dataclasses
import random
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
import onnx.parser
import onnx.printer
from onnx import helper
from onnx.backend.test.case.node import collect_testcases
from onnx.defs import OpSchema
from onnx.reference import ReferenceEvaluator

from shark.frontends import reference, specs
from shark.frontends.model import Model, Outputs
from shark.frontends.onnx import graph
from shark.frontends.onnx.model import OnnxModel
from shark.hunt.recipes import onnx_text
from shark.hunt.tables import Role, Sample, Table, choose_type
from shark.schema.hunt import Chain, Operand, Step
from shark.schema.inputs import TYPE_OF_DTYPE, TYPES, InputSpec
from shark.schema.tensors import Array, dtype_of, type_of, widened

_OPSETS = (17, 19, 20, 21, 21, 22)  # those that exporters write
_TYPE_NAMES = {"float": "f32", "double": "f64", **TYPE_OF_DTYPE, "bfloat16": ""}
_FLOATS = (0.01, 0.25, 0.5, 1.5, 2.0, 3.0)
_Attribute = OpSchema.AttrType


class _Onnx(Table):
    framework = "onnx"

    def __init__(self) -> None:
        self._cases: dict[str, list[Any]] = collections.defaultdict(list)
        # The values that the cases give each attribute, by its operator and its name.
        self._values: dict[tuple[str, str], list[Any]] = collections.defaultdict(list)
        with warnings.catch_warnings(action="ignore"):
            cases = sorted(collect_testcases(), key=lambda case: case.name)
        for case in filter(_is_plain, cases):
            [node] = case.model.graph.node
            self._cases[node.op_type].append(case)
            for each in node.attribute:
                self._values[node.op_type, each.name].append(helper.get_attribute_value(each))

    def operators(self) -> dict[str, int]:
        return {
            name: 2 + 2 * len(onnx.defs.get_schema(name).attributes) + min(len(cases), 20) // 2
            for name, cases in self._cases.items()
        }

    def sample(self, operator: str, element: str, boldness: float, rng: random.Random) -> Sample:
        case = rng.choice(self._cases[operator])
        [node], schema = case.model.graph.node, onnx.defs.get_schema(operator)
        given = dict(
            zip((x.name for x in case.model.graph.input), case.data_sets[0][0], strict=True)
        )
        slots = list(node.input)
        if len(slots) > schema.min_input and rng.random() < boldness / 4:
            slots.pop()
        formals = [schema.inputs[min(n, len(schema.inputs) - 1)] for n, x in enumerate(slots) if x]
        arrays = [np.asarray(given[name]) for name in slots if name]
        roles = [_role(each, formals[0]) for each in formals]
        if element or rng.random() < boldness:
            arrays = _retyped(arrays, formals, schema, element, rng)
        rank = arrays[0].ndim
        for position, array in enumerate(arrays):
            if roles[position] != "data" and rng.random() < boldness * 0.7:
                arrays[position] = _other_setting(formals[position].name, array, rank, rng)
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        for name, declared in sorted(schema.attributes.items()):
            if rng.random() < boldness / 2:
                others = [*self._others(operator, declared, attributes.get(name), rank, rng), None]
                attributes[name] = rng.choice(others)
        if attributes.get("auto_pad") not in (None, b"NOTSET"):  # no checker refuses both
            attributes["pads"] = None
        attributes = {name: x for name, x in attributes.items() if x is not None}

        def write(names: Sequence[str]) -> str:
            left = iter(names)
            inputs = [name and next(left) for name in slots]
            text = onnx.printer.to_text(helper.make_node(operator, inputs, ["y"], **attributes))
            return str(text).partition("=")[2].strip()

        own = case.model.opset_import[0].version
        return Sample(
            arrays=arrays,
            roles=roles,
            write=write,
            traits=[f"{name}={_kind_of(value)}" for name, value in attributes.items()],
            opset=rng.choice([*_OPSETS, *range(_OPSETS[-1] + 1, own + 1)]),
            results=len(node.output),
        )

    def _others(
        self, operator: str, declared: Any, own: Any, rank: int, rng: random.Random
    ) -> Iterator[Any]:
        """Values for an attribute. Whether one is valid is for the two references to say."""
        name, known = declared.name, self._values.get((operator, declared.name), [])
        if declared.type == _Attribute.STRING:  # another operator's word, if this one names it too
            words = {x for (_, y), some in self._values.items() if y == name for x in some}
            named = {x.encode() for x in re.findall(r"\w+", declared.description)}
            yield from sorted({*known, *words & named})
        elif declared.type == _Attribute.FLOAT:
            yield from _FLOATS
        elif declared.type == _Attribute.INT and name == "axis":
            yield from range(-rank, rank)
        elif declared.type == _Attribute.INT and name in ("to", "dtype"):
            yield helper.np_dtype_to_tensor_dtype(dtype_of(choose_type(TYPES, rng)))
        elif declared.type == _Attribute.INT:
            values = {*known, declared.default_value.i}
            yield from (0, 1) if values <= {0, 1} else sorted({*values, max(values) + 1})
        elif declared.type == _Attribute.INTS:
            usual = [0] * 2 * (rank - 2) if name == "pads" else [1] * (rank - 2)
            for _ in range(3 if own or usual else 0):
                yield _other_setting(name, np.array(own or usual), rank, rng).tolist()
        else:
            yield from known

    def constant(self, operand: Operand) -> str:
        element = helper.np_dtype_to_tensor_dtype(dtype_of(operand.type))
        tensor = helper.make_tensor("", element, operand.shape, operand.values)
        node = helper.make_node("Constant", [], [operand.name], value=tensor)
        return str(onnx.printer.to_text(node)).strip()

    def answer(self, step: Step, arrays: Sequence[Array], opset: int) -> Array | list[Array]:
        """A call is valid if ONNX's checker takes it, and both references give one answer."""
        feed = {each.name: array for each, array in zip(step.operands, arrays, strict=True)}
        operands = tuple(dataclasses.replace(x, shape=feed[x.name].shape) for x in step.operands)

        def parsed(results: Sequence[Operand]) -> Any:
            alone = dataclasses.replace(step, operands=operands, results=tuple(results))
            chain = Chain(framework="onnx", steps=(alone,), opset=opset)
            return onnx.parser.parse_model(onnx_text(chain))

        second = [np.asarray(x) for x in ReferenceEvaluator(parsed(step.results)).run(None, feed)]
        proto = parsed(
            [
                dataclasses.replace(result, type=type_of(array), shape=array.shape)
                for result, array in zip(step.results, second, strict=True)
            ]
        )
        onnx.checker.check_model(proto, full_check=True)
        first = list(OnnxModel(proto).run(list(feed.values())).values())
        for one, other in zip(first, second, strict=True):
            if not reference.same(widened(one), widened(other), 0.01):
                raise ValueError("ONNX Runtime and ONNX's evaluator disagree")
        return first

    def second_answer(self, model: Model, inputs: Sequence[Array]) -> Outputs:
        assert isinstance(model, OnnxModel)
        feed = {each.name: array for each, array in zip(model.spec.tensors, inputs, strict=True)}
        outputs = list(map(np.asarray, ReferenceEvaluator(model.proto).run(None, feed)))
        _require_inferred_sizes(model, inputs, outputs)
        return dict(zip(model.output_names, outputs, strict=True))


def _require_inferred_sizes(
    model: OnnxModel, inputs: Sequence[Array], outputs: Sequence[Array]
) -> None:
    """Before opset 22, ONNX's rule for the size of a pool is not what its references do."""
    spec = InputSpec(tuple(map(specs.like, (x.name for x in model.spec.tensors), inputs)))
    inferred = onnx.shape_inference.infer_shapes(graph.without_weights(model.proto, spec, ()))
    for value, array in zip(inferred.graph.output, outputs, strict=True):
        if not graph.allows(graph.dims_of(value), array.shape):
            raise ValueError("ONNX's shape inference gives another size than its evaluator")


def _is_plain(case: Any) -> bool:
    """Whether it is one standard operator, on tensors of numbers that are not empty."""
    nodes, (inputs, outputs) = case.model.graph.node, case.data_sets[0]
    arrays = [x for x in (*inputs, *outputs) if isinstance(x, np.ndarray | np.generic)]
    return (
        len(nodes) == 1
        and not nodes[0].domain
        and all(nodes[0].output)
        and len(inputs) > 0
        and len(arrays) == len(inputs) + len(outputs)
        and all(x.size and x.dtype.name in TYPE_OF_DTYPE for x in arrays)
    )


def _role(formal: Any, first: Any) -> Role:
    is_data = formal.differentiation_category == OpSchema.DifferentiationCategory.Differentiable
    if is_data or formal.type_str == first.type_str:
        return "data"
    return "setting" if formal.name == "indices" else "constant setting"


def _retyped(
    arrays: Sequence[Array], formals: Sequence[Any], schema: Any, element: str, rng: random.Random
) -> list[Array]:
    """With another type for the first operand that has a choice, and those that must match it."""
    for formal in formals:
        allowed = {_TYPE_NAMES.get(x[len("tensor(") : -1], "") for x in formal.types} - {""}
        if len(allowed) > 1:
            dtype = dtype_of(element if element in allowed else choose_type(allowed, rng))
            pairs = zip(arrays, formals, strict=True)
            return [_as(x, dtype) if y.type_str == formal.type_str else x for x, y in pairs]
    return list(arrays)


def _as(array: Array, dtype: Any) -> Array:
    """Small floats are spread out first, or as integers they would all be 0."""
    if array.dtype.kind == "f" and dtype.kind in "iu":
        array = np.clip(array * 5, 0 if dtype.kind == "u" else -100, 100)
    return np.asarray(array).astype(dtype)


def _other_setting(name: str, array: Array, rank: int, rng: random.Random) -> Array:
    """Axes, paddings, strides, scales and the like, with some of their numbers changed."""
    values = array.ravel().tolist()
    if name == "perm":
        rng.shuffle(values)
    elif name in ("axes", "axis"):
        axes = rng.sample(range(rank), rng.randint(1, rank) if array.ndim else 1)
        values = [axis - rank * (rng.random() < 0.3) for axis in axes]
        return np.array(values if array.ndim else values[0], array.dtype)
    elif array.dtype.kind == "f":
        values = [
            x if x == 1 or rng.random() < 0.5 else x * rng.choice(_FLOATS[2:]) for x in values
        ]
    elif array.dtype.kind == "i":
        values = [x + rng.choice((0, 0, 0, 1, 1, 2, -1)) for x in values]
    return np.reshape(values, array.shape).astype(array.dtype)


def _kind_of(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(each, int) for each in value):
        return str(sorted({*value}))
    return value.decode() if isinstance(value, bytes) else str(value) if type(value) is int else ""


TABLE = _Onnx()
