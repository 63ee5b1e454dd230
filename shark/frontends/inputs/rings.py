"""A model's edge and extreme input sets: those to which its framework gives an answer."""

import contextlib
import dataclasses
import itertools
import time
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from shark.frontends import reference
from shark.frontends.inputs import edge_values
from shark.frontends.inputs.draw import draw, with_numbers
from shark.frontends.inputs.edge_sizes import (
    MOST_VALUES,
    SizePlanner,
    Sizes,
    at_sizes,
    count_values,
)
from shark.frontends.inputs.edge_values import Edge, Rng, values_for, with_its_sign
from shark.frontends.inputs.sets import SetWithOutputs
from shark.frontends.model import Model, Outputs
from shark.schema.entry import Ring
from shark.schema.inputs import InputSpec, TensorSpec
from shark.schema.tensors import Array, is_float

# A model up to these sizes gets every edge in a set of its own.
_THOROUGH_PARAMETERS, _THOROUGH_VALUES = 1 << 22, 1 << 18
_SEED = 300
_MOST_CONSTANTS, _MOST_ALONE = 16, 4
_FEW_INTEGERS, _LARGEST_SIZE, _LARGEST_COUNT = 8, 40, 300
_LONGEST_CALL_SECONDS = 60
_WITH_SIZES = (None, edge_values.NEGATIVE, None, edge_values.STEPS, edge_values.LEFT_PADDED)


class Rings:
    """`first` is a typical set, which shows what a sound answer of this model looks like."""

    def __init__(self, model: Model, first: SetWithOutputs) -> None:
        self.model, self._first = model, first
        values = sum(array.size for array in (*first.inputs, *first.outputs.values()))
        parameters = model.param_count or 0
        self.thorough = parameters <= _THOROUGH_PARAMETERS and values <= _THOROUGH_VALUES
        self.constants = [x for x in model.compared_constants() if abs(x) < 1e6][:_MOST_CONSTANTS]
        self._at_size: dict[tuple[int, ...], SetWithOutputs | None] = {}
        self._widened: set[str] = set()
        self._shapes_vary = False  # the shape of some output depends on the inputs' values

    @property
    def narrowed(self) -> dict[str, tuple[float, float]]:
        """The float inputs that the framework needs within a range, on one side at least."""
        return {
            tensor.name: tensor.range
            for tensor in self.model.spec.tensors
            if tensor.range and tensor.values_by == "need" and is_float(tensor.type)
            if tensor.name not in self._widened
        }

    def edge_values(self) -> list[SetWithOutputs]:
        edges = list(edge_values.EDGES if self.thorough else edge_values.PACKED)
        if self.constants and self.thorough:
            edges.append(edge_values.at_constants(self.constants))
        found = self.of_edges(edges, self.model.spec)
        return [*found, *self._mixed()] if self.thorough else found

    def extremes(self) -> list[SetWithOutputs]:
        edges = edge_values.EXTREMES if self.thorough else edge_values.EXTREMES[::3]
        return self.of_edges(edges, self.model.spec, "extreme")

    def of_edges(
        self, edges: Iterable[Edge], spec: InputSpec, ring: Ring = "edge"
    ) -> list[SetWithOutputs]:
        """A set for each edge that has something for these inputs, at the spec's first sizes."""
        found = (self._of_edge(edge, spec, ring, seed) for seed, edge in enumerate(edges, _SEED))
        return [each for each in found if each]

    def _of_edge(self, edge: Edge, spec: InputSpec, ring: Ring, seed: int) -> SetWithOutputs | None:
        typical = draw(spec, seed)
        tensors = [with_numbers(tensor, spec.sizes_at(0)) for tensor in spec.tensors]
        made = {}
        for place, tensor in enumerate(tensors):
            rng = np.random.default_rng([seed, 0 if edge.shared else place])
            if (values := self._values(edge, tensor, typical[place], rng)) is not None:
                made[place] = values
        if edge.shared and len({x.shape for x in made.values()}) == len(made):
            return None
        for changes in _fewer_and_fewer(made, spec):
            inputs = [changes.get(place, array) for place, array in enumerate(typical)]
            if each := self.answered(inputs, edge.label, ring, edge.exact):
                if ring == "edge":
                    self._note_widened(changes, spec)
                if each.shapes == self._first.shapes:
                    pairs = zip(each.outputs.values(), self._first.outputs.values(), strict=True)
                    self._shapes_vary |= any(a.shape != b.shape for a, b in pairs)
                return each
        return None

    def _values(self, edge: Edge, tensor: TensorSpec, typical: Array, rng: Rng) -> Array | None:
        """A few integers may be sizes or counts, and large ones would then fit no machine."""
        values = values_for(edge, tensor, typical, rng)
        if values is None or values.dtype.kind not in "iu" or values.size > _FEW_INTEGERS:
            return values
        most = _LARGEST_SIZE if self._shapes_vary else _LARGEST_COUNT if values.size == 1 else None
        is_modest = not most or np.abs(values.astype(float)).max() <= max(most, typical.max())
        return values if is_modest or tensor.is_index else None

    def _note_widened(self, changes: dict[int, Array], spec: InputSpec) -> None:
        for place, values in changes.items():
            tensor = spec.tensors[place]
            if tensor.range and is_float(tensor.type):
                low, high = tensor.range
                if values.min() < min(low, 0) - 1 and values.max() > max(high, 0) + 1:
                    self._widened.add(tensor.name)

    def _mixed(self) -> Iterator[SetWithOutputs]:
        """Each input has an edge of its own, such as a negative one beside a positive one."""
        spec = self.model.spec
        if sum(not x.mask and not x.values for x in spec.tensors) < 2:
            return
        edges = [edge_values.NEGATIVE, None, edge_values.HUNDREDS, edge_values.EDGES[0]]
        for turn in range(len(edges)):
            inputs, words = draw(spec, _SEED - 1 - turn), []
            for place, tensor in enumerate(spec.tensors):
                rng = np.random.default_rng([_SEED, turn, place])
                if edge := edges[(turn + place) % len(edges)]:
                    tensor = with_numbers(tensor, spec.sizes_at(0))
                    if (values := self._values(edge, tensor, inputs[place], rng)) is not None:
                        inputs[place] = values
                        words.append(f"{edge.label} in {tensor.name}")
            if words and (each := self.answered(inputs, ", ".join(words[:3]))):
                yield each

    def answered(
        self, inputs: Sequence[Array], label: str, ring: Ring = "edge", exact: bool = False
    ) -> SetWithOutputs | None:
        """None unless the framework gives a defined answer, which on an edge set is finite."""
        model, inputs = self.model, self.model.make_valid(list(inputs))
        with reference.ignoring_rejections():
            with model.keeping_state():
                if model.why_undefined(inputs):
                    return None
            outputs = reference.answer(model, inputs)
            if self._has_usual_form(outputs) and (ring == "extreme" or self._is_finite(outputs)):
                return SetWithOutputs(inputs, outputs, label=label, ring=ring, exact=exact)
        return None

    def _has_usual_form(self, outputs: Outputs) -> bool:
        """A squeeze, for one, gives another rank where a size is 1. No compiled module can."""
        forms = [
            {x: (y.ndim, y.dtype) for x, y in o.items()} for o in (outputs, self._first.outputs)
        ]
        return forms[0] == forms[1] and sum(x.size for x in outputs.values()) <= 4 * MOST_VALUES

    def _is_finite(self, outputs: Outputs) -> bool:
        """But where the typical answer has the like, as masked scores have infinities."""
        return all(
            reference.odd_values(array) <= reference.odd_values(self._first.outputs[name])
            for name, array in outputs.items()
        )

    def edge_sizes(self, known: Sequence[SetWithOutputs]) -> list[SetWithOutputs]:
        """At sizes that none of the `known` sets has."""
        spec = self.dynamic_spec()
        planner = SizePlanner(spec, lambda sizes: bool(self.at(spec, sizes)), self.thorough)
        seen = {each.shapes for each in known}
        found = []
        plans = [*planner.plans(), *filter(self._can_reach, planner.upper_ends())]
        for sizes, edge in zip(plans, itertools.cycle(_WITH_SIZES)):
            each = self.at(spec, sizes)
            if not each or each.shapes in seen:
                continue
            seen.add(each.shapes)
            found.append(each)
            if edge and self.thorough and count_values(spec, sizes) <= _THOROUGH_VALUES >> 4:
                crossed = self.of_edges([edge], at_sizes(spec, sizes))
                found += [dataclasses.replace(x, label=f"{each.label}, {x.label}") for x in crossed]
        return found

    def dynamic_spec(self) -> InputSpec:
        """With the ranges that the dynamic program is right for."""
        spec, proven = self.model.spec, self.model.dynamic_ranges()
        ranges = {name: proven.get(name, span) for name, span in spec.ranges.items()}
        return dataclasses.replace(spec, ranges=ranges)

    def at(self, spec: InputSpec, sizes: Sizes, ring: Ring = "edge") -> SetWithOutputs | None:
        """Typical values at these sizes, if both the framework and the export take them."""
        sized = at_sizes(spec, sizes)
        every = sized.sizes_at(0)
        key = tuple(every.values())
        if key not in self._at_size:
            self._at_size[key] = None
            is_empty = ring == "extreme"
            in_range = is_empty or all(spec.allows(name, size) for name, size in every.items())
            if in_range and min(key) >= 0 and self.model.accepts_sizes(every):
                label = " ".join(f"{x}={every[x]}" for x in spec.dynamic if x not in spec.formulas)
                with contextlib.suppress(ValueError):  # too few places for distinct indices
                    each = self.answered(draw(sized, _SEED + sum(key)), label, ring)
                    if each and (is_empty or not self._has_lost_values(each.outputs)):
                        self._at_size[key] = each
        return self._at_size[key]

    def _has_lost_values(self, outputs: Outputs) -> bool:
        """An input smaller than a window gives an empty output, which belongs to the extreme."""
        return any(x.size and not outputs[name].size for name, x in self._first.outputs.items())

    def _can_reach(self, end: Sizes) -> bool:
        """Goes up to it in steps, since attention over a long declared range fits no machine."""
        spec, high = self.dynamic_spec(), max(end.values())
        size = 16 * max(spec.sizes[name][0] for name in end)
        while size < high and count_values(spec, dict.fromkeys(end, size)) <= MOST_VALUES:
            started = time.monotonic()
            self.at(spec, dict.fromkeys(end, size))
            if (time.monotonic() - started) * min(4, high / size) ** 2 > _LONGEST_CALL_SECONDS:
                return False
            size *= 4
        return count_values(spec, end) <= MOST_VALUES

    def empty(self) -> list[SetWithOutputs]:
        """A set for each dimension that may be as small as it likes, at the size 0."""
        spec = self.dynamic_spec()
        open_ended = [x for x, span in spec.ranges.items() if span == (1, None)]
        found = (self.at(spec, {x: 0}, "extreme") for x in open_ended if x not in spec.formulas)
        return [each for each in found if each]


def _fewer_and_fewer(made: dict[int, Array], spec: InputSpec) -> Iterator[dict[int, Array]]:
    """All of an edge's values, then what may be left of them where the framework refuses those."""
    if not made:
        return
    yield made
    free = {x: y for x, y in made.items() if spec.tensors[x].values_by != "need"}
    signed = {x: with_its_sign(y, spec.tensors[x]) for x, y in made.items()}
    if of_one_sign := {x: y for x, y in signed.items() if y is not None}:
        yield of_one_sign | free
        if of_one_sign.keys() & free.keys():
            yield free | of_one_sign
    if 0 < len(free) < len(made):
        yield free
    floats = {x: y for x, y in free.items() if is_float(spec.tensors[x].type)}
    if 0 < len(floats) < len(free):
        yield floats
    if len(made) > 1:
        yield from ({x: made[x]} for x in itertools.islice(made, _MOST_ALONE))
