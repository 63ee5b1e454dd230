"""Choosing a model's input sets, so that each of its outputs can fail."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from shark.frontends import reference
from shark.frontends.inputs import answered, examples, varied
from shark.frontends.inputs.answered import Answered, accepted, constant_outputs, is_blank
from shark.frontends.inputs.draw import draw
from shark.frontends.inputs.search import NoValidInputs
from shark.frontends.model import Model
from shark.schema.tensors import Array, is_float

_SEEDS = 8
# For outputs that usual values leave alone: behind a threshold, saturated, or very small.
_SCALES = (4, 0.1, 30, 0.01, 100)


def choose(model: Model, can_draw: bool) -> dict[str, list[Answered]]:
    """The sets of the static program, and those of the dynamic one if there are other sizes.

    Unless `can_draw`, the model accepts nothing but inputs much like its own examples.
    """
    own = [answered.answer_example(model, example) for example in model.examples]
    static = _static_sets(model, [x for x in own if examples.fits(x.inputs, model.spec)], can_draw)
    other_sizes = [each for each in own if each not in static]
    if can_draw and not model.examples_only and not model.no_dynamic:
        other_sizes += _drawn_at_other_sizes(model, [*static, *other_sizes])
    for each in [*static, *other_sizes]:
        if each not in own:
            reference.require_steady(model, each.inputs, each.outputs)
    if not other_sizes:
        return {"static": static}
    shared = [each for each in static if each in own] or static[:1]
    rest = [each for each in static if each not in shared]
    return {"static": static, "dynamic": _add_until_outputs_vary([*shared, *other_sizes], rest, 0)}


def _static_sets(model: Model, own: list[Answered], can_draw: bool) -> list[Answered]:
    """`own` is the model's examples of the static size."""
    drawn = accepted(model, _seeded(model, 0))
    if model.examples_only:
        if any(each.user_goldens for each in own) or not answered.pass_without_work(own):
            return own
        return _add_until_outputs_vary(own, drawn, 0)
    if not can_draw:
        return _add_until_outputs_vary(own, accepted(model, _scaled(own[0].inputs)), 2)
    if model.has_data:  # and the row asks for noise beside it
        return _add_until_outputs_vary(own, drawn, len(own) + 1)
    usual = _add_until_outputs_vary(own, drawn, 2)
    return usual + varied.apart(usual, _varied(model, usual[0]))


def _drawn_at_other_sizes(model: Model, known: Sequence[Answered]) -> list[Answered]:
    """A set for each of the spec's sizes that has none yet."""
    found: list[Answered] = []
    for step in range(1, max(map(len, model.spec.dynamic.values()), default=0)):
        if not any(examples.fits(each.inputs, model.spec, step) for each in [*known, *found]):
            candidates = accepted(model, _seeded(model, step))
            first = next(candidates)
            telling = itertools.filterfalse(is_blank, itertools.chain([first], candidates))
            found.append(next(telling, first))
    return found


def _add_until_outputs_vary(
    kept: Sequence[Answered], more: Iterable[Answered], least: int
) -> list[Answered]:
    """`kept`, then sets that show something new, until no output is the same in all of them."""
    chosen, spare = list(kept), list[Answered]()
    candidates = iter(more)
    while len(chosen) < least or constant_outputs(chosen):
        candidate = next(candidates, None)
        if not candidate:
            break
        repeats = is_blank(candidate) or any(answered.all_alike([x, candidate]) for x in chosen)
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
    taken = sum(examples.fits(example.inputs, spec) for example in model.examples)
    seeds = itertools.count(10 + step if step else taken)
    for seed in itertools.islice(seeds, _SEEDS):
        yield model.make_valid(draw(spec, seed, step))
    scalable = [is_float(tensor.type) and not tensor.has_values for tensor in spec.tensors]
    for scale, seed in zip(_SCALES * 2 if any(scalable) else (), seeds, strict=False):
        arrays = zip(draw(spec, seed, step), scalable, strict=True)
        yield model.make_valid([_times(x, scale) if free else x for x, free in arrays])


def _varied(model: Model, first: Answered) -> Iterator[Answered]:
    if seeds := varied.seeds(model, first):
        with contextlib.suppress(NoValidInputs):  # the usual sets stand without these
            yield from accepted(model, (model.make_valid(draw(model.spec, x)) for x in seeds))


def _scaled(inputs: Sequence[Array]) -> Iterator[list[Array]]:
    """Inputs with the structure of these, such as a matrix that is still positive definite."""
    for scale in (0.75, 1.25, 0.5):
        yield [x if x.dtype.kind in "iub" else _times(x, scale) for x in inputs]


def _times(array: Array, scale: float) -> Array:
    return np.asarray(array * scale).astype(array.dtype)
