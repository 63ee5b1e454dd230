"""Input sets that take the branches which a model's other sets leave out."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from shark.frontends import reference
from shark.frontends.inputs import edge_values
from shark.frontends.inputs.edge_sizes import MOST_VALUES, count_values
from shark.frontends.inputs.rings import Rings
from shark.frontends.inputs.sets import SetWithOutputs
from shark.frontends.model import Model
from shark.schema.inputs import TensorSpec
from shark.schema.tensors import Array, is_float

_MOST_TRIALS = 600
_SWITCH_VALUES = 8  # an input this small is a setting, and the others are what a branch works on
_WITHIN_A_BRANCH = (edge_values.NEGATIVE, edge_values.HUNDREDS, edge_values.STEPS)


def taken_by(model: Model, inputs: Sequence[Array]) -> frozenset[str]:
    with reference.ignoring_rejections(), model.keeping_state():
        return model.observe(inputs).branches
    return frozenset()


def covering(rings: Rings, known: Sequence[SetWithOutputs], sizes: bool) -> list[SetWithOutputs]:
    """Further sets, each for a branch that no other takes. With `sizes`, they may have any.

    A set that takes a new branch is changed in its turn, which reaches the conditions within.
    """
    model = rings.model
    if not (wanted := set(model.branches())):
        return []
    starts: list[SetWithOutputs] = []
    found: list[SetWithOutputs] = []
    for start in known:
        if (taken := taken_by(model, start.inputs)) & wanted or not starts:
            starts.append(start)
            wanted -= taken
    trials = itertools.chain(
        _at_compared_sizes(rings) if sizes else (),
        (trial for start in starts for trial in _with_one_change(rings, start)),
    )
    for each, setting in itertools.islice(trials, _MOST_TRIALS):
        if not wanted:
            break
        if each and (taken := taken_by(model, each.inputs)) & wanted:
            wanted -= taken
            starts.append(each)
            found += [each, *(_with_setting(rings, each, setting) if setting else ())]
    return found


_Trial = tuple[SetWithOutputs | None, TensorSpec | None]  # and the setting that it changed


def _numbers(constants: Sequence[float]) -> list[float]:
    near = (x + step for x in constants for step in (0, 1, -1))
    return list(dict.fromkeys([*near, 0, 1, -1, 2, 5, *(2 * x for x in constants), 100, -100]))


def _at_compared_sizes(rings: Rings) -> Iterator[_Trial]:
    spec = rings.dynamic_spec()
    for size, name in itertools.product(_numbers(rings.constants), spec.ranges):
        if size >= 1 and size == int(size) and count_values(spec, {name: int(size)}) <= MOST_VALUES:
            yield rings.at(spec, {name: int(size)}), None


def _with_one_change(rings: Rings, start: SetWithOutputs) -> Iterator[_Trial]:
    """One input at a time is moved to each number that a condition may compare it with."""
    tensors = rings.model.spec.tensors
    places = sorted(range(len(tensors)), key=lambda place: start.inputs[place].size)
    for place, number in itertools.product(places, _numbers(rings.constants)):
        tensor, now = tensors[place], start.inputs[place]
        is_setting = now.size <= _SWITCH_VALUES
        if tensor.values or not now.size or not (is_float(tensor.type) or number == int(number)):
            continue
        # Noise about that number checks more than the number throughout, which `==` needs.
        ways = [np.full(now.shape, number)]
        if is_float(tensor.type) and not is_setting:
            ways = [now + number, now * number, *ways]
        for values in ways:
            if _is_allowed(values, tensor):
                inputs = [*start.inputs]
                inputs[place] = edge_values.cast(values, tensor)
                label = f"{tensor.name}{'=' if values is ways[-1] else ' about '}{number:g}"
                exact = is_setting and values is ways[-1]
                setting = dataclasses.replace(tensor, values=(number,)) if is_setting else None
                yield rings.answered(inputs, label, exact=exact), setting


def _is_allowed(values: Array, tensor: TensorSpec) -> bool:
    low, high = (0, 1) if tensor.mask else tensor.range or (-np.inf, np.inf)
    is_bound = tensor.mask or tensor.values_by == "row" or tensor.is_index
    return not is_bound or bool(low <= values.min() and values.max() <= high)


def _with_setting(rings: Rings, found: SetWithOutputs, setting: TensorSpec) -> list[SetWithOutputs]:
    """The other sets all went another way, so this branch gets some edge values of its own."""
    spec = rings.model.spec
    settings = [
        dataclasses.replace(tensor, values=tuple(array.reshape(-1).tolist()))
        for tensor, array in zip(spec.tensors, found.inputs, strict=True)
        if tensor.name == setting.name or (array.size == 1 and len(spec.tensors) > 2)
    ]
    more = rings.of_edges(_WITHIN_A_BRANCH, spec.replacing(settings))
    return [dataclasses.replace(x, label=f"{found.label}, {x.label}") for x in more]
