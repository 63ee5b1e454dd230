"""The calls that check one function: its input sets of every ring, in order, for each shape."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from shark.frontends import reference, rounding
from shark.frontends.inputs import branches, sets
from shark.frontends.inputs.edge_sizes import at_sizes
from shark.frontends.inputs.rings import Rings
from shark.frontends.inputs.sets import SetWithOutputs
from shark.frontends.model import Model
from shark.schema.entry import Signature


@dataclass(frozen=True)
class Calls:
    sets: list[SetWithOutputs]
    signature: Signature


def choose(model: Model, can_draw: bool, extreme: bool) -> dict[str, Calls]:
    """By shape. Unless `can_draw`, the model accepts nothing but inputs much like its examples."""
    chosen = sets.choose(model, can_draw)
    rings = None
    if model.examples_only:
        chosen = {shape: _twice_if_alone(model, typical) for shape, typical in chosen.items()}
    else:
        rings = Rings(model, chosen["static"][0])
        chosen = _with_edges(rings, chosen, can_draw, extreme)
    if model.stateful:
        chosen = {shape: _as_consecutive_calls(model, some) for shape, some in chosen.items()}
    else:
        every = list(dict.fromkeys(each for some in chosen.values() for each in some))
        measured = rounding.measure(model, every)
        chosen = {x: [measured[each] for each in chosen[x] if each in measured] for x in chosen}
    return {x: Calls(some, _signature(model, x, some, rings)) for x, some in chosen.items()}


def _twice_if_alone(model: Model, typical: list[SetWithOutputs]) -> list[SetWithOutputs]:
    """Some faults show only on a second call. With state, a user's goldens fit only the first."""
    if len(typical) > 1 or (model.stateful and typical[0].user_goldens):
        return typical
    return [*typical, dataclasses.replace(typical[0], ring="edge", label="a second call")]


def _with_edges(
    rings: Rings, typical: dict[str, list[SetWithOutputs]], can_draw: bool, extreme: bool
) -> dict[str, list[SetWithOutputs]]:
    values = rings.edge_values()
    values += branches.covering(rings, [*typical["static"], *values], sizes=False)
    extremes = rings.extremes() if extreme else []
    chosen = {"static": [*typical["static"], *values, *extremes]}
    if "dynamic" in typical:
        known = [*typical["dynamic"], *values]
        if can_draw:
            known += rings.edge_sizes(known)
            known += branches.covering(rings, known, sizes=True)
            _name_ends_left_out(rings, known)
        chosen["dynamic"] = [*known, *extremes, *(rings.empty() if extreme else ())]
    return chosen


def _name_ends_left_out(rings: Rings, chosen: Sequence[SetWithOutputs]) -> None:
    model, proven = rings.model, rings.dynamic_spec()
    for name, (low, high) in model.spec.ranges.items():
        places = [
            (place, tensor.dims.index(name))
            for place, tensor in enumerate(model.spec.tensors)
            if name in tensor.dims
        ]
        run = {each.shapes[place][axis] for each in chosen for place, axis in places}
        for end in (low, high) if high is not None and places else ():
            if end and end not in run and name not in model.spec.formulas:
                why = "the framework gives no finite answer there, or it is too large"
                sizes = at_sizes(proven, {name: end}).sizes_at(0)
                if not (proven.allows(name, end) and model.accepts_sizes(sizes)):
                    why = "the exported program does not hold there"
                model.warn(f"{name}={end}, an end of its range, is unchecked: {why}")


def _as_consecutive_calls(model: Model, chosen: Sequence[SetWithOutputs]) -> list[SetWithOutputs]:
    """Each set was answered from the model's first state. Now each follows the one before."""
    calls: list[SetWithOutputs] = []
    with model.keeping_state():
        for each in chosen:
            if not each.outputs:
                calls.append(each)
            elif each.is_example or _can_follow(model, each):
                calls.append(dataclasses.replace(each, outputs=model.run(each.inputs)))
    return list(rounding.measure(model, calls).values())


def _can_follow(model: Model, each: SetWithOutputs) -> bool:
    """Its state may have the size of an earlier batch, or may overflow."""
    with reference.ignoring_rejections():
        outputs = reference.answer(model, each.inputs)
        is_finite = reference.count_not_finite(outputs) <= reference.count_not_finite(each.outputs)
        return is_finite or each.ring == "extreme"
    return False


def _signature(
    model: Model, shape: str, chosen: Sequence[SetWithOutputs], rings: Rings | None
) -> Signature:
    spec, is_dynamic = model.spec, shape == "dynamic"
    free = spec.dynamic if is_dynamic else {}
    sizes = spec.sizes_at(0)
    dims = tuple(
        tuple(dim if isinstance(dim, int) or dim in free else sizes[dim] for dim in tensor.dims)
        for tensor in spec.tensors
    )
    dims += tuple(array.shape for array in model.parameters.values())
    untaken = list(model.branches())
    with model.keeping_state():
        for each in chosen:
            if untaken and each.outputs and each.ring != "extreme":
                taken = branches.taken_by(model, each.inputs)
                untaken = [branch for branch in untaken if branch not in taken]
                if model.stateful:
                    model.run(each.inputs)
    return Signature(
        dims=dims,
        ranges=dict(model.dynamic_ranges()) if is_dynamic else {},
        formulas={name: formula for name, formula in spec.formulas.items() if name in free},
        conditions=tuple(model.size_conditions()) if is_dynamic else (),
        narrowed=rings.narrowed if rings else {},
        branches=tuple(model.branches()),
        untaken=tuple(untaken),
        stateful=model.stateful,
        call_order=_call_order(model),
    )


def _call_order(model: Model) -> tuple[str, ...]:
    places = {name: place for place, name in enumerate(model.argument_names())}
    names = [tensor.name for tensor in model.spec.tensors]
    ordered = sorted(names, key=lambda name: places.get(name.partition(".")[0], len(places)))
    return () if ordered == names else (*ordered, *model.parameters)
