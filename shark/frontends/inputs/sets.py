"""Choosing a model's typical input sets, so that each of its outputs can fail."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from shark.errors import StageError, UsageError
from shark.frontends import reference, specs
from shark.frontends.inputs.draw import VARIED_SEEDS, draw
from shark.frontends.inputs.search import NoValidInputs
from shark.frontends.model import Choice, Example, Model, Outputs
from shark.schema.entry import Ring, Rounding
from shark.schema.row import Tolerance
from shark.schema.tensors import Array, blocks, describe, is_float, widened
from shark.text import excerpt

_SEEDS = 8
# For outputs that usual values leave alone: behind a threshold, saturated, or very small.
_SCALES = (4, 0.1, 30, 0.01, 100)
_MOST_SETS = 16
# Up to these sizes, a call takes less time than starting the runtime does.
_CHEAP_PARAMETERS, _CHEAP_VALUES = 1 << 20, 1 << 16


@dataclass(frozen=True, eq=False)
class SetWithOutputs:
    inputs: Sequence[Array]
    outputs: Outputs  # empty if the framework cannot run a set that came with all of its goldens
    user_goldens: Mapping[str, Array | None] = field(default_factory=dict)
    label: str = ""
    is_example: bool = False  # it came with the model, or from the row's data
    ring: Ring = "typical"
    exact: bool = False  # as for an Edge
    # Once they have been measured: each output's rounding, and the choices that outputs hold.
    rounding: Mapping[str, Rounding] = field(default_factory=dict)
    choices: Sequence[Choice] = ()

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        return tuple(array.shape for array in self.inputs)


def answer_example(model: Model, example: Example) -> SetWithOutputs:
    """An example must run, since it is the user's own word for what the model takes."""
    try:
        with reference.catching_rejections():
            outputs = reference.answer(model, example.inputs)
    except StageError as error:
        if example.outputs:  # a test folder needs no ONNX Runtime
            return SetWithOutputs(example.inputs, {}, example.outputs, is_example=True)
        if not isinstance(error, reference.InputsRejected):
            raise
        declared = (model.declared or model.spec).tensors
        raise UsageError(
            f"the model does not accept {example.label or 'its own example'}: expected inputs like "
            f"({', '.join(describe(x.type, x.dims) for x in declared)}), "
            f"found ({specs.describe_arrays(example.inputs)})\n{excerpt(str(error), 4)}"
        ) from error
    reference.require_deterministic(model, example.inputs, outputs)
    goldens = example.goldens(list(outputs)) if example.goldens else example.outputs
    return SetWithOutputs(example.inputs, outputs, goldens or {}, example.label, is_example=True)


def accepted(model: Model, candidates: Iterable[Sequence[Array]]) -> Iterator[SetWithOutputs]:
    """The candidates that the framework runs. If it runs none, its complaint is raised."""
    complaints, found = [], False
    for inputs in candidates:
        try:
            with reference.catching_rejections():
                outputs = reference.answer(model, inputs)
        except reference.InputsRejected as complaint:
            complaints.append(str(complaint))
        else:
            found = True
            yield SetWithOutputs(inputs, outputs, label="noise" if model.has_data else "")
    if not found:
        raise NoValidInputs(model.spec, complaints[0])


def constant_outputs(sets: Sequence[SetWithOutputs]) -> set[str]:
    """The names of those that are the same in every set, at the default tolerance."""
    return {
        name
        for name, first in sets[0].outputs.items()
        if all(_close(first, other.outputs[name]) for other in sets[1:])
    }


def all_alike(sets: Sequence[SetWithOutputs]) -> bool:
    return constant_outputs(sets) == set(sets[0].outputs)


def is_blank(each: SetWithOutputs) -> bool:
    return all(map(_near_zero, each.outputs.values()))


def pass_without_work(sets: Sequence[SetWithOutputs]) -> bool:
    """Whether zeros, or one answer to every input, would do for them."""
    has_tiny_output = any(
        first.any() and all(_near_zero(each.outputs[name]) for each in sets)
        for name, first in sets[0].outputs.items()
    )
    return has_tiny_output or all(map(is_blank, sets)) or (len(sets) > 1 and all_alike(sets))


def _near_zero(array: Array) -> bool:
    return _close(np.zeros(array.shape, array.dtype), array)


def _close(one: Array, other: Array) -> bool:
    if one.shape != other.shape or one.dtype.kind in "iub":
        return np.array_equal(one, other)
    return all(
        np.allclose(widened(a), widened(b), Tolerance.rtol, Tolerance.atol, equal_nan=True)
        for a, b in blocks(one, other)
    )


def choose(model: Model, can_draw: bool) -> dict[str, list[SetWithOutputs]]:
    """The sets of the static program, and those of the dynamic one if it has free dimensions.

    Unless `can_draw`, the model accepts nothing but inputs much like its own examples.
    """
    own = [answer_example(model, example) for example in model.examples]
    static = _static_sets(model, [x for x in own if specs.fits(x.inputs, model.spec)], can_draw)
    other_sizes = [each for each in own if each not in static]
    if can_draw and not model.examples_only and not model.no_dynamic:
        other_sizes += _drawn_at_other_sizes(model, [*static, *other_sizes])
    for each in [*static, *other_sizes]:
        if each not in own:
            reference.require_deterministic(model, each.inputs, each.outputs)
    is_free = model.spec.ranges.keys() & model.spec.dynamic.keys() and not model.no_dynamic
    if not other_sizes and not is_free:
        return {"static": static}
    shared = [each for each in static if each in own] or static[:1]
    rest = [each for each in static if each not in shared]
    return {"static": static, "dynamic": _add_until_outputs_vary([*shared, *other_sizes], rest, 0)}


def _static_sets(model: Model, own: list[SetWithOutputs], can_draw: bool) -> list[SetWithOutputs]:
    """`own` is the model's examples of the static size."""
    drawn = accepted(model, _seeded(model, 0))
    if model.examples_only:
        if any(each.user_goldens for each in own) or not pass_without_work(own):
            return own
        return _add_until_outputs_vary(own, drawn, 0)
    if not can_draw:
        return _add_until_outputs_vary(own, accepted(model, _scaled(own[0].inputs)), 2)
    if model.has_data:  # and the row asks for noise beside it
        return _add_until_outputs_vary(own, drawn, len(own) + 1)
    usual = _add_until_outputs_vary(own, drawn, 2)
    more = _far_apart(usual, _varied(model, usual[0]))
    return [*usual, *itertools.islice(more, max(0, _MOST_SETS - len(usual)))]


def _drawn_at_other_sizes(model: Model, known: Sequence[SetWithOutputs]) -> list[SetWithOutputs]:
    """A set for each of the spec's sizes that has none yet."""
    found: list[SetWithOutputs] = []
    for step in range(1, model.spec.dynamic_steps):
        if not any(specs.fits(each.inputs, model.spec, step) for each in [*known, *found]):
            candidates = accepted(model, _seeded(model, step))
            first = next(candidates)
            telling = itertools.filterfalse(is_blank, itertools.chain([first], candidates))
            found.append(next(telling, first))
    return found


def _add_until_outputs_vary(
    kept: Sequence[SetWithOutputs], more: Iterable[SetWithOutputs], least: int
) -> list[SetWithOutputs]:
    """`kept`, then sets that show something new, until no output is the same in all of them."""
    chosen, spare = list(kept), list[SetWithOutputs]()
    candidates = iter(more)
    while len(chosen) < least or constant_outputs(chosen):
        candidate = next(candidates, None)
        if not candidate:
            break
        repeats = is_blank(candidate) or any(all_alike([x, candidate]) for x in chosen)
        is_wanted = len(chosen) < least or (
            constant_outputs([*chosen, candidate]) < constant_outputs(chosen)
        )
        if is_wanted and not repeats:
            chosen.append(candidate)
        elif len(spare) < least:
            spare.append(candidate)
    # Where nothing shows anything, the row's own tolerance decides whether these will do.
    return chosen + spare[: max(0, least - len(chosen))]


def _seeded(model: Model, step: int) -> Iterator[list[Array]]:
    """Usual values first, then the floats that have no range at other scales."""
    spec = model.spec
    taken = sum(specs.fits(example.inputs, spec) for example in model.examples)
    seeds = itertools.count(10 + step if step else taken)
    for seed in itertools.islice(seeds, _SEEDS):
        yield model.make_valid(draw(spec, seed, step))
    scalable = [is_float(tensor.type) and not tensor.has_values for tensor in spec.tensors]
    for scale, seed in zip(_SCALES * 2 if any(scalable) else (), seeds, strict=False):
        arrays = zip(draw(spec, seed, step), scalable, strict=True)
        yield model.make_valid([_times(x, scale) if free else x for x, free in arrays])


def _varied(model: Model, first: SetWithOutputs) -> Iterator[SetWithOutputs]:
    """A cheap model gets more sets. Two show a fault that moves most values.

    One wrong element behind a ReLU or a max pool, or a wrong rounding, shows on only a few inputs.
    """
    values = sum(array.size for array in (*first.inputs, *first.outputs.values()))
    few_parameters = model.param_count is not None and model.param_count <= _CHEAP_PARAMETERS
    if few_parameters and values <= _CHEAP_VALUES:
        candidates = (model.make_valid(draw(model.spec, seed)) for seed in VARIED_SEEDS)
        with contextlib.suppress(NoValidInputs):  # the usual sets stand without these
            yield from accepted(model, candidates)


def _scaled(inputs: Sequence[Array]) -> Iterator[list[Array]]:
    """Inputs with the structure of these, such as a matrix that is still positive definite."""
    for scale in (0.75, 1.25, 0.5):
        yield [x if x.dtype.kind in "iub" else _times(x, scale) for x in inputs]


def _times(array: Array, scale: float) -> Array:
    return np.asarray(array * scale).astype(array.dtype)


def _far_apart(
    kept: Sequence[SetWithOutputs], candidates: Iterable[SetWithOutputs]
) -> Iterator[SetWithOutputs]:
    """The candidates that are far from the other sets and from zero, and have no overflow.

    A set whose answer would pass for another's gets its entry refused. So far means at least half
    as far as the nearest two of `kept` and zero are.
    """
    first = kept[0].outputs
    known = [{name: np.zeros_like(x) for name, x in first.items()}, *(x.outputs for x in kept)]
    least = min(itertools.starmap(_gap, itertools.combinations(known, 2))) / 2
    for each in candidates:
        far = all(_gap(each.outputs, other) > least for other in known)
        if far and reference.count_not_finite(each.outputs) <= reference.count_not_finite(first):
            known.append(each.outputs)
            yield each


def _gap(one: Outputs, other: Outputs) -> float:
    """The largest difference between two answers, where both have a number."""
    gaps = [0.0]
    for name, array in one.items():
        if array.shape == other[name].shape:
            with np.errstate(all="ignore"):
                sizes = np.abs(array.astype(np.complex128) - other[name].astype(np.complex128))
            gaps.append(float(sizes[np.isfinite(sizes)].max(initial=0)))
    return max(gaps)
