"""Making a valid program from a plan, by trying calls on the framework. It runs in a worker."""

import contextlib
import dataclasses
import itertools
import math
import random
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from shark.errors import StageError
from shark.hunt.plan import Plan
from shark.hunt.tables import Sample, Table, table_of
from shark.schema.hunt import Chain, Operand, Step
from shark.schema.tensors import Array, type_of
from shark.text import first_line

_SIZES = (1, 2, 3, 4, 5, 6, 7, 8, 9, 13, 16, 17, 33)
_MOST_VALUES, _MOST_WRITTEN = 20_000, 100  # in a tensor, and in one that the recipe spells out
_TRIES, _TRIES_TO_JOIN, _CHOICES = 40, 4, 3
_DYNAMIC_SHARE = 0.4
Shape = tuple[int, ...]


@dataclasses.dataclass(frozen=True)
class _Draft:
    chain: Chain
    arrays: Mapping[str, Array]  # of its inputs and results, by name


def operators(framework: str) -> dict[str, int]:
    return table_of(framework).operators()


def draw(plan: Plan) -> Chain:
    table, rng = table_of(plan.framework), random.Random(plan.seed)
    empty = _Draft(Chain(framework=plan.framework, steps=()), {})
    complaints: list[str] = []
    valid = _extensions(table, empty, plan.operator, _TRIES, rng, complaints)
    if not (choices := list(itertools.islice(valid, _CHOICES))):
        raise StageError(f"no valid call: {max(complaints, key=complaints.count)}")
    draft = max(choices, key=lambda each: len({*each.chain.steps[0].traits} - {*plan.tried}))
    for operator in plan.followers:
        if len(draft.chain.steps) < plan.length:
            draft = next(_extensions(table, draft, operator, _TRIES_TO_JOIN, rng, []), draft)
    if rng.random() < _DYNAMIC_SHARE:
        return dataclasses.replace(draft.chain, free_sizes=_free_sizes(table, draft, rng))
    return draft.chain


def _extensions(
    table: Table,
    draft: _Draft,
    operator: str,
    tries: int,
    rng: random.Random,
    complaints: list[str],
) -> Iterator[_Draft]:
    """With one more step. Each refusal makes the next call more like the table's own."""
    steps = draft.chain.steps
    for refusals in range(tries):
        boldness = max(0, 1 - 1.25 * refusals / tries)
        try:
            with np.errstate(all="ignore"):
                element = steps[-1].results[0].type if steps else ""
                sample = table.sample(operator, element, boldness, rng)
                extended = _extended(table, draft, operator, sample, boldness, rng)
        except Exception as error:  # each framework has its own types for refusing a call
            complaints.append(first_line(str(error)) or type(error).__name__)
        else:
            yield extended


def _extended(
    table: Table, draft: _Draft, operator: str, sample: Sample, boldness: float, rng: random.Random
) -> _Draft:
    chain, number = draft.chain, len(draft.chain.steps)
    if "data" not in sample.roles:
        raise ValueError("it takes no tensor")
    main = sample.roles.index("data")
    before = chain.steps[-1].results[0] if chain.steps else None
    shapes = _shapes(sample, main, before.shape if before else None, boldness, rng)
    names, operands, constants, arrays = [], {}, [], dict(draft.arrays)
    for position, (own, role) in enumerate(zip(sample.arrays, sample.roles, strict=True)):
        is_noise = (role == "data" and boldness > 0) or own.size > _MOST_WRITTEN
        array = _noise(own, shapes[position], rng) if is_noise else own
        operand = _operand(f"x{number}{position}", array, is_noise)
        alike = [x for x in chain.inputs if (x.type, x.shape) == (operand.type, operand.shape)]
        if before and position == main:
            operand = before
        elif role == "data" and alike and rng.random() < 0.3:  # as in a residual connection
            operand = rng.choice(alike)
        elif position != main and _is_constant(role, array, rng):
            operand = _operand(f"c{number}{position}", array, False)
            constants.append(table.constant(operand))
            names.append(operand.name)
            continue
        names.append(operand.name)
        operands[operand.name] = operand
        arrays.setdefault(operand.name, array)
    first = operands[names[main]]
    step = Step(
        operator=operator,
        call=sample.write(names),
        constants=tuple(constants),
        operands=tuple(operands.values()),
        results=tuple(_named(number, [np.zeros(())] * sample.results)),
        traits=(first.type, f"rank {len(first.shape)}", *sample.traits),
    )
    opset = chain.opset or sample.opset
    answer = table.answer(step, [arrays[name] for name in operands], opset)
    outputs = answer if isinstance(answer, list) else [answer]
    _require_telling(outputs, is_joined=bool(before))
    gives_list = isinstance(answer, list) and not sample.results
    step = dataclasses.replace(step, results=tuple(_named(number, outputs)), gives_list=gives_list)
    arrays |= {result.name: array for result, array in zip(step.results, outputs, strict=True)}
    return _Draft(dataclasses.replace(chain, steps=(*chain.steps, step), opset=opset), arrays)


def _is_constant(role: str, array: Array, rng: random.Random) -> bool:
    share = {"data": 0.25 if array.ndim else 0.6, "setting": 0.4, "constant setting": 1}[role]
    return array.size <= _MOST_WRITTEN and rng.random() < share


def _require_telling(outputs: Sequence[Array], is_joined: bool) -> None:
    if not outputs or not all(0 < each.size <= 10 * _MOST_VALUES for each in outputs):
        raise ValueError("its answer is empty, or too large")
    if not all(np.isfinite(each).all() for each in outputs):
        raise ValueError("its answer is not finite")
    if is_joined and len(np.unique(outputs[0])) < 2:
        raise ValueError("its answer would hide the steps before it")
    if not outputs[0].any():
        raise ValueError("its answer is all zeros")


def _shapes(
    sample: Sample, main: int, wanted: Shape | None, boldness: float, rng: random.Random
) -> list[Shape]:
    """Other shapes for the data, in which sizes that were equal mostly stay so."""
    own = sample.arrays[main].shape
    sizes = {x: x for array in sample.arrays for x in array.shape}
    for size in sizes:
        if rng.random() < boldness * (0.7 if size > 1 else 0.3):
            sizes[size] = rng.choice(_SIZES)
    if wanted is None:
        changed = [sizes[size] for size in own]
        if changed and rng.random() < boldness / 2:
            changed[rng.randrange(len(changed))] = rng.choice(_SIZES)
        while rng.random() < boldness * (0.15 if changed else 0.7):
            changed.insert(0, rng.choice(_SIZES[:6]))
        wanted = tuple(changed)
    else:
        sizes |= zip(reversed(own), reversed(wanted), strict=False)
    shapes = []
    for position, (array, role) in enumerate(zip(sample.arrays, sample.roles, strict=True)):
        shape = wanted if array.shape == own else tuple(sizes[size] for size in array.shape)
        if position != main and rng.random() < boldness / 4:  # it is to be broadcast
            shape = tuple(rng.choice((1, size)) for size in shape[rng.randint(0, len(shape)) :])
        shapes.append(shape if role == "data" else array.shape)
    if max(map(math.prod, shapes)) > _MOST_VALUES:
        raise ValueError("its operands are too large")
    return shapes


def _span(array: Array) -> tuple[float, float]:
    values = array.real.astype(float)[np.isfinite(array)]
    low, high = (values.min(), values.max()) if values.size else (-2, 2)
    if array.dtype.kind == "b":
        return 0, 1
    return float(f"{min(low, high / 2):.3g}"), float(f"{max(high, low / 2) or 1:.3g}")


def _noise(like: Array, shape: Shape, rng: random.Random) -> Array:
    low, high = _span(like)
    values = np.random.default_rng(rng.getrandbits(32)).uniform(low, high, shape)
    return np.asarray(np.round(values, 0 if like.dtype.kind in "iub" else 3)).astype(like.dtype)


def _operand(name: str, array: Array, is_noise: bool) -> Operand:
    operand = Operand(name=name, type=type_of(array), shape=array.shape, span=_span(array))
    if is_noise:
        return operand
    if not np.isfinite(array).all():
        raise ValueError("an operand is not finite")
    if array.dtype.kind in "iub":
        return dataclasses.replace(operand, values=tuple(map(int, array.flat)))
    return dataclasses.replace(operand, values=tuple(float(f"{float(x):.6g}") for x in array.flat))


def _named(number: int, outputs: Sequence[Array]) -> Iterator[Operand]:
    return (_operand(f"y{number}{position}", x, True) for position, x in enumerate(outputs))


def _free_sizes(table: Table, draft: _Draft, rng: random.Random) -> tuple[int, ...]:
    """Up to two sizes of the inputs that may change, and those of results that then follow."""
    chain, free = draft.chain, list[int]()
    sizes = sorted({size for each in chain.inputs for size in each.shape if size > 1})
    for size in rng.sample(sizes, min(len(sizes), rng.choice((1, 2, 2)))):
        arrays = {
            each.name: np.resize(draft.arrays[each.name], [x + (x == size) for x in each.shape])
            for each in chain.inputs
        }
        with contextlib.suppress(Exception), np.errstate(all="ignore"):
            changed = []
            for step in chain.steps:
                arrays |= table.results(step, arrays, chain.opset)
                for result in step.results:
                    pairs = zip(result.shape, arrays[result.name].shape, strict=True)
                    changed += [before for before, now in pairs if before != now]
            free += [size, *(each for each in changed if each > 1 and each not in sizes)]
    return tuple(sorted({*free}))
