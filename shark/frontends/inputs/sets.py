"""Choosing a model's input sets, so that each of its outputs can fail."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from shark.errors import StageError, UsageError
from shark.frontends import reference
from shark.frontends.inputs import examples, varied
from shark.frontends.inputs.draw import draw
from shark.frontends.inputs.search import NoValidInputs
from shark.frontends.model import Example, Model, Outputs
from shark.schema.row import Tolerance
from shark.schema.tensors import Array, blocks, describe
from shark.text import excerpt

_SEEDS = 8
# For outputs that usual values leave alone: behind a threshold, saturated, or very small.
_SCALES = (4, 0.1, 30, 0.01, 100)


@dataclass(frozen=True, eq=False)
class Answered:
    """An input set, with the framework's outputs and any that came with it."""

    inputs: Sequence[Array]
    outputs: Outputs  # empty if the framework cannot run a set that came with all of its own
    given: Mapping[str, Array | None] = dataclasses.field(default_factory=dict)
    label: str = ""


def choose(model: Model, seeded: bool) -> dict[str, list[Answered]]:
    """The sets of the static program, and those of the dynamic one if there are other sizes.

    Unless `seeded`, the model accepts nothing but inputs much like its own.
    """
    spec = model.spec
    given = [_given(model, example) for example in model.examples]
    static = [each for each in given if examples.fits(each.inputs, spec)]
    further = [each for each in given if each not in static]
    if model.examples_only:
        if not any(each.given for each in given) and _tell_nothing(static):
            static = _telling(static, _accepted(model, _seeded(model, 0)), 0)
    elif not seeded:
        static = _telling(static, _accepted(model, _scaled(static[0].inputs)), 2)
    else:
        least = max(2, len(static) + 1) if any(each.label for each in given) else 2
        static = _telling(static, _accepted(model, _seeded(model, 0)), least)
        if not any(each.label for each in given):
            static += varied.apart(static, _varied(model, static[0]))
        steps = 0 if model.no_dynamic else max(map(len, spec.dynamic.values()), default=0)
        for step in range(1, steps):
            if not any(examples.fits(each.inputs, spec, step) for each in [*static, *further]):
                further.append(_first_not_blank(_accepted(model, _seeded(model, step))))
    for each in [*static, *further]:
        if each not in given:
            reference.require_steady(model, each.inputs, each.outputs)
    if not further:
        return {"static": static}
    first = [each for each in static if each in given] or static[:1]
    rest = [each for each in static if each not in first]
    return {"static": static, "dynamic": _telling([*first, *further], rest, 0)}


def _given(model: Model, example: Example) -> Answered:
    try:
        with reference.complaints():
            outputs = reference.answer(model, example.inputs)
    except StageError as error:
        if example.outputs:  # a test folder needs no ONNX Runtime
            return Answered(example.inputs, {}, example.outputs)
        if not isinstance(error, reference.Complaint):
            raise
        declared = (model.declared or model.spec).tensors
        raise UsageError(
            f"the model does not accept {example.label or 'its own example'}: expected inputs like "
            f"({', '.join(describe(x.type, x.dims) for x in declared)}), "
            f"found ({examples.describe_arrays(example.inputs)})\n{excerpt(str(error), 4)}"
        ) from error
    reference.require_steady(model, example.inputs, outputs)
    given = example.goldens(list(outputs)) if example.goldens else example.outputs
    return Answered(example.inputs, outputs, given or {}, example.label)


def _tell_nothing(sets: Sequence[Answered]) -> bool:
    """Whether a module that did no work would pass them."""
    tiny = any(
        all(_close(np.zeros_like(x.outputs[name]), x.outputs[name]) for x in sets) and array.any()
        for name, array in sets[0].outputs.items()
    )
    alike = len(sets) > 1 and _idle(sets) == set(sets[0].outputs)
    return tiny or alike or all(map(_blank, sets))


def _seeded(model: Model, step: int) -> Iterator[list[Array]]:
    spec = model.spec
    taken = sum(examples.fits(example.inputs, spec) for example in model.examples)
    seeds = itertools.count(10 + step if step else taken)
    for seed in itertools.islice(seeds, _SEEDS):
        yield model.make_valid(draw(spec, seed, step))
    scalable = [tensor.type[0] in "fb" and not tensor.has_values for tensor in spec.tensors]
    for scale, seed in zip(_SCALES * 2 if any(scalable) else (), seeds, strict=False):
        arrays = zip(draw(spec, seed, step), scalable, strict=True)
        yield model.make_valid([_times(x, scale) if free else x for x, free in arrays])


def _varied(model: Model, first: Answered) -> Iterator[Answered]:
    if seeds := varied.seeds(model, first):
        with contextlib.suppress(NoValidInputs):  # the usual sets stand without these
            yield from _accepted(model, (model.make_valid(draw(model.spec, x)) for x in seeds))


def _scaled(inputs: Sequence[Array]) -> Iterator[list[Array]]:
    """Inputs with the structure of these, such as a matrix that is still positive definite."""
    for scale in (0.75, 1.25, 0.5):
        yield [x if x.dtype.kind in "iub" else _times(x, scale) for x in inputs]


def _times(array: Array, scale: float) -> Array:
    return np.asarray(array * scale).astype(array.dtype)


def _accepted(model: Model, candidates: Iterable[Sequence[Array]]) -> Iterator[Answered]:
    """The candidates that the framework runs. If it runs none, its complaint is raised."""
    complaints, found = [], False
    label = "noise" if any(example.label for example in model.examples) else ""
    for inputs in candidates:
        try:
            with reference.complaints():
                outputs = reference.answer(model, inputs)
        except reference.Complaint as complaint:
            complaints.append(str(complaint))
        else:
            found = True
            yield Answered(inputs, outputs, label=label)
    if not found:
        raise NoValidInputs(model.spec, complaints[0])


def _telling(kept: Sequence[Answered], more: Iterable[Answered], least: int) -> list[Answered]:
    """`kept`, then sets that tell something new, until no output is the same in all of them."""
    chosen, spare = list(kept), list[Answered]()
    candidates = iter(more)
    while len(chosen) < least or (chosen[0].outputs and _idle(chosen)):
        candidate = next(candidates, None)
        if not candidate:
            break
        new = not _blank(candidate) and all(_idle([x, candidate]) != set(x.outputs) for x in chosen)
        if new and (len(chosen) < least or _idle([*chosen, candidate]) < _idle(chosen)):
            chosen.append(candidate)
        elif len(spare) < least:
            spare.append(candidate)
    # Where nothing tells, the row's own tolerance decides whether these will do.
    return chosen + spare[: max(0, least - len(chosen))]


def _first_not_blank(candidates: Iterator[Answered]) -> Answered:
    first = next(candidates)
    return next((x for x in itertools.chain([first], candidates) if not _blank(x)), first)


def _idle(sets: Sequence[Answered]) -> set[str]:
    return {
        name
        for name, first in sets[0].outputs.items()
        if all(_close(first, other.outputs[name]) for other in sets[1:])
    }


def _blank(each: Answered) -> bool:
    return all(_close(np.zeros_like(array), array) for array in each.outputs.values())


def _close(one: Array, other: Array) -> bool:
    if one.shape != other.shape or one.dtype.kind in "iub":
        return np.array_equal(one, other)
    return all(
        np.allclose(a * np.float32(1), b * np.float32(1), Tolerance.rtol, Tolerance.atol, True)
        for a, b in blocks(one, other)  # multiplied, since NumPy cannot compare bf16 as it is
    )
