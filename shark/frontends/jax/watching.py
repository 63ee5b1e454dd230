"""What goes on inside a run of a JAX function: its branches, its comparisons and its choices."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from shark.frontends.conditions import NO_TRIPS, SOME_TRIPS, branch_name
from shark.frontends.jax import tracing
from shark.frontends.model import Choice
from shark.frontends.watch import Watch, has_near_ties

_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_LIMITS = ("max", "min", "clamp")
_SHIFTS = ("shift_left", "shift_right_logical", "shift_right_arithmetic")
_KEEP_A_NUMBER = ("convert_element_type", "broadcast_in_dim", "reshape", "squeeze")


@dataclass
class Outline:
    """What a traced function holds, on whichever way a run may take."""

    names: dict[Any, list[str]] = field(default_factory=dict)  # of each equation's branches
    constants: dict[float, bool] = field(default_factory=dict)  # true for those of conditions
    makes_choices: bool = False
    may_be_undefined: bool = False

    @property
    def branches(self) -> list[str]:
        return [name for names in self.names.values() for name in names]


def outline_of(flat: Any) -> Outline:
    found = Outline()
    _survey(flat, [None] * len(flat.jaxpr.invars), found)
    return found


def _survey(traced: Any, arguments: Sequence[Any], outline: Outline) -> None:
    """An argument is None if it follows from the inputs, a number, or else NaN."""
    jaxpr, consts = getattr(traced, "jaxpr", traced), getattr(traced, "consts", ())
    known = dict(zip(jaxpr.invars, arguments, strict=True))
    known |= dict(zip(jaxpr.constvars, map(_number, consts), strict=False))
    for equation in jaxpr.eqns:
        name = equation.primitive.name
        operands = [
            _number(x.val) if isinstance(x, core.Literal) else known.get(x) for x in equation.invars
        ]
        varies = None in operands
        result = None if varies else operands[0] if name in _KEEP_A_NUMBER else math.nan
        known |= dict.fromkeys(equation.outvars, result)
        if varies and name in (*_COMPARISONS, *_LIMITS):
            decides = name in _COMPARISONS and not equation.outvars[0].aval.shape
            for number in (x for x in operands if x is not None and math.isfinite(x)):
                outline.constants[number] = decides or outline.constants.get(number, False)
        outline.makes_choices |= _is_choice(equation)
        outline.may_be_undefined |= varies and bool(name == "while" or _risk(equation))
        if ways := _ways(equation, operands):
            place = tracing.place_of(equation)
            title = f"{name} {len(outline.names) + 1}" + (f" ({place})" if place else "")
            outline.names.setdefault(equation, [branch_name(title, way) for way in ways])
        for inner, given in _inner(equation, operands):
            _survey(inner, given, outline)


def _number(value: Any) -> float:
    is_number = np.size(value) == 1 and jnp.issubdtype(jax.typeof(value).dtype, jnp.number)
    return np.asarray(value).real.item() if is_number else math.nan


def _ways(equation: Any, operands: Sequence[Any]) -> list[str]:
    if equation.primitive.name == "cond":
        return [f"branch {n}" for n in range(len(equation.params["branches"]))]
    if equation.primitive.name != "while":
        return []
    own, _, carried = _parts_of_while(equation, operands)
    condition = equation.params["cond_jaxpr"].jaxpr
    read = {x for each in condition.eqns for x in each.invars if isinstance(x, core.Var)}
    pairs = zip(condition.invars, [*own, *carried], strict=True)
    may_skip = any(x is None and var in {*read, *condition.outvars} for var, x in pairs)
    return [SOME_TRIPS, NO_TRIPS] if may_skip else [SOME_TRIPS]


def _parts_of_while(equation: Any, operands: Sequence[Any]) -> tuple[Sequence[Any], ...]:
    """The condition's own operands, the body's own, and those that go from turn to turn."""
    first = equation.params["cond_nconsts"]
    second = first + equation.params["body_nconsts"]
    return operands[:first], operands[first:second], operands[second:]


def _inner(equation: Any, operands: Sequence[Any]) -> Iterator[tuple[Any, Sequence[Any]]]:
    """The functions that an equation calls, with what is known of their arguments."""
    name, params = equation.primitive.name, equation.params
    if name == "cond":
        yield from ((branch, operands[1:]) for branch in params["branches"])
    elif name == "while":
        for_condition, for_body, carried = _parts_of_while(equation, operands)
        yield params["cond_jaxpr"], [*for_condition, *[None] * len(carried)]
        yield params["body_jaxpr"], [*for_body, *[None] * len(carried)]
    elif name == "scan":
        fixed = params["num_consts"]
        yield params["jaxpr"], [*operands[:fixed], *[None] * (len(operands) - fixed)]
    elif name in tracing.CALLS:
        yield params[tracing.CALLS[name]], operands


def _is_choice(equation: Any) -> bool:
    """A sort is one if it moves anything along with its keys."""
    name = equation.primitive.name
    moves_more = name == "sort" and len(equation.invars) > equation.params["num_keys"]
    return moves_more or name in ("top_k", "argmax", "argmin")


def _is_settled(equation: Any, keys: Any) -> bool:
    is_stable = equation.params.get("is_stable", False)
    return bool(is_stable) and not has_near_ties(np.asarray(keys), _axis(equation))


def _axis(equation: Any) -> int:
    params = equation.params
    axis = params["axes"][0] if "axes" in params else params.get("dimension", params.get("axis"))
    return int(axis % equation.invars[0].aval.ndim)


def _risk(equation: Any) -> str:
    """What could be undefined in it."""
    name = equation.primitive.name
    if name in _SHIFTS:
        return "a shift by more than the type's width"
    if name == "scatter":
        return "scatter writes twice to one place"
    if name in ("div", "rem", "convert_element_type"):
        before, after = equation.invars[0].aval, equation.outvars[0].aval
        if name != "convert_element_type" and jnp.issubdtype(after.dtype, jnp.integer):
            return "an integer is divided by zero"
        if tracing.is_float(before) and jnp.issubdtype(after.dtype, jnp.integer):
            return "a cast of a float that its integer type cannot hold"
    return ""


def _is_undefined(equation: Any, operands: Sequence[Any]) -> bool:
    """For an equation that has a risk."""
    name, params, last = equation.primitive.name, equation.params, np.asarray(operands[-1])
    if name in _SHIFTS:
        return bool(((last < 0) | (last >= 8 * last.itemsize)).any())
    if name == "scatter":
        zeros, ones = jnp.zeros(operands[0].shape, "i4"), jnp.ones(last.shape, "i4")
        numbers, mode = params["dimension_numbers"], params["mode"]
        writes = jax.lax.scatter_add(zeros, operands[1], ones, numbers, mode=mode)
        return bool((writes > 1).any() and (last != last.flat[0]).any())
    if name != "convert_element_type":
        return not last.all()
    limits, wide = jnp.iinfo(params["new_dtype"]), last.astype(np.float64)
    return not ((wide > float(limits.min - 1)) & (wide < float(limits.max + 1))).all()


class Watched:
    """One run, with its conditions and loops in Python."""

    def __init__(self, flat: Any, inputs: Sequence[Any], *, other_ties: bool = False) -> None:
        self._names, self._other_ties = outline_of(flat).names, other_ties
        self._go_round = Watch(inputs).go_round
        self.taken: set[str] = set()
        self.undefined = ""
        self._choices: list[Choice] = []
        self._holding: dict[int, tuple[Any, Choice]] = {}  # by id, the arrays of a choice's indices
        self.results = self._call(flat, inputs)

    def choices(self, outputs: Mapping[str, Any]) -> list[Choice]:
        found, named = [], set()
        for name, array in outputs.items():
            if id(array) in self._holding:
                own = self._holding[id(array)][1]
                found.append(Choice(own.keys, own.axis, _like(own.keys, own.axis, array), name))
                named.add(id(own))
        return found + [each for each in self._choices if id(each) not in named]

    def _call(self, traced: Any, arguments: Sequence[Any]) -> list[Any]:
        return tracing.replay(traced, arguments, self._step)

    def _step(self, equation: Any, operands: list[Any], place: str) -> list[Any]:
        name = equation.primitive.name
        if name == "cond":
            self.taken.add(self._names[equation][int(operands[0])])
            return self._call(equation.params["branches"][int(operands[0])], operands[1:])
        if name == "while":
            return self._while(equation, operands)
        if name == "scan" and equation.params["length"]:
            return self._scan(equation.params, operands)
        if _is_choice(equation) and operands[0].size and not _is_settled(equation, operands[0]):
            return self._choose(equation, operands, place)
        if not self.undefined and _risk(equation) and _is_undefined(equation, operands):
            self.undefined = _risk(equation)
        results = tracing.unchanged(equation, operands, place)
        if operands and id(operands[0]) in self._holding:
            self._follow(equation, self._holding[id(operands[0])][1], results[0])
        return results

    def _while(self, equation: Any, operands: Sequence[Any]) -> list[Any]:
        for_condition, for_body, carried = _parts_of_while(equation, operands)
        entered, *skipped = self._names[equation]
        ways = skipped
        for trips in itertools.count():
            self._go_round(trips)
            [goes_on] = self._call(equation.params["cond_jaxpr"], [*for_condition, *carried])
            if not np.any(goes_on):
                break
            new = self._call(equation.params["body_jaxpr"], [*for_body, *carried])
            if np.ndim(goes_on):  # under vmap, each row has its own condition
                new = [jnp.where(goes_on.T, x.T, y.T).T for x, y in zip(new, carried, strict=True)]
            carried, ways = new, [entered]
        self.taken.update(ways)
        return list(carried)

    def _scan(self, params: Mapping[str, Any], operands: Sequence[Any]) -> list[Any]:
        first, count = params["num_consts"], params["num_carry"]
        fixed, carried = operands[:first], operands[first : first + count]
        direction, steps = -1 if params["reverse"] else 1, []
        for index in range(params["length"])[::direction]:
            rows = [each[index] for each in operands[first + count :]]
            results = self._call(params["jaxpr"], [*fixed, *carried, *rows])
            carried = results[:count]
            steps.append(results[count:])
        return [*carried, *map(jnp.stack, zip(*steps[::direction], strict=True))]

    def _choose(self, equation: Any, operands: Sequence[Any], place: str) -> list[Any]:
        axis, is_sort = _axis(equation), equation.primitive.name == "sort"
        given = [jnp.flip(x, axis) for x in operands] if self._other_ties else list(operands)
        results, keys = tracing.unchanged(equation, given, place), np.asarray(operands[0])
        if self._other_ties and not is_sort:
            results[-1] = keys.shape[axis] - 1 - results[-1]
        places = np.asarray(operands[-1])
        if is_sort and not (len(operands) == 2 and _is_permutation(places, axis)):
            self._choices.append(Choice(keys, axis, np.argsort(keys, axis, kind="stable")))
            return results
        if is_sort:  # as argsort, which may have reversed both
            keys = np.take_along_axis(keys, places.argsort(axis), axis)
        self._choices.append(Choice(keys, axis, _like(keys, axis, results[-1])))
        self._holding[id(results[-1])] = (results[-1], self._choices[-1])
        return results

    def _follow(self, equation: Any, choice: Choice, result: Any) -> None:
        """Indices still point at their keys after a cast, or a slice or a flip along their axis."""
        name, shape, axis = equation.primitive.name, choice.keys.shape, choice.axis
        flips = name == "rev" and tuple(equation.params["dimensions"]) == (axis,)
        others = result.shape[:axis] + result.shape[axis + 1 :]
        fits = shape[:axis] + shape[axis + 1 :] in (result.shape, others)
        is_index = jnp.issubdtype(result.dtype, jnp.integer) and result.dtype.itemsize >= 4
        if (flips or name in (*_KEEP_A_NUMBER, "slice")) and fits and is_index and result.size:
            self._holding[id(result)] = (result, choice)


def _is_permutation(places: Any, axis: int) -> bool:
    in_order = np.moveaxis(np.sort(places, axis), axis, -1)
    return places.dtype.kind in "iu" and bool((in_order == np.arange(places.shape[axis])).all())


def _like(keys: Any, axis: int, indices: Any) -> Any:
    return np.asarray(indices).reshape(*keys.shape[:axis], -1, *keys.shape[axis + 1 :])
