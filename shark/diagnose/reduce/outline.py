"""A function's dataflow as plain values, and the parts that can be cut out of it."""

import math
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePath

# A value is (the position of its step in the function, which result). An argument's is -1.
Value = tuple[int, int]

# An integer tensor with no more elements than this is likely a shape, which must stay visible.
_SHAPE_ELEMENTS = 8
_FEW_LAYERS = 6
_QUOTED_PLACE = re.compile(r'"((?:[^"\\]|\\.)*)"(?::(\d+):(\d+))?')
_LEADING_PLACE = re.compile(r"^(.*?):(\d+):(\d+): (?:error|note): ", re.MULTILINE)


@dataclass(frozen=True)
class Form:
    """The type of a tensor that IREE's tools can pass in and out."""

    element: str
    dims: tuple[int | None, ...]  # None where a size is dynamic

    @property
    def may_be_shape(self) -> bool:
        if len(self.dims) > 1 or None in self.dims or self.element not in ("i32", "i64"):
            return False
        return math.prod(size or 0 for size in self.dims) <= _SHAPE_ELEMENTS


@dataclass(frozen=True)
class Step:
    """An operation of the function's own block, with whatever is nested in it."""

    name: str
    operands: tuple[Value, ...]
    results: tuple[Form | None, ...]  # None: no tensor, or one that is not all written
    working: bool  # it is more than a constant, a size or a cast
    weight: bool  # it gives stored numbers, which are not all alike
    places: tuple[str, ...]  # of its location
    layer: str


@dataclass(frozen=True)
class Cut:
    """Some steps as a function of their own."""

    steps: tuple[int, ...]
    sources: tuple[Value, ...]  # its arguments
    outputs: tuple[Value, ...]


@dataclass(frozen=True)
class Outline:
    lines: int
    output_types: tuple[str, ...]  # their element types
    # The rest is known only of a program that has been through an edit.
    arguments: tuple[Form | None, ...] = ()
    steps: tuple[Step, ...] = ()
    outputs: tuple[Value, ...] = ()
    sizes: tuple[int, ...] = ()  # the static sizes of its tensors
    numbers: tuple[Value, ...] = ()  # computed scalars, such as sizes
    bypassable: int = 0  # how many operations inside its steps can be left out
    parameters: tuple[tuple[str, str], ...] = ()  # the weights that it reads, by scope and key

    @property
    def working(self) -> list[int]:
        return [index for index, step in enumerate(self.steps) if step.working]

    @property
    def layers(self) -> tuple[str, ...]:
        """Those that its working steps are from, if they are few."""
        names = dict.fromkeys(step.layer for step in self.steps if step.working and step.layer)
        return tuple(names) if len(names) <= _FEW_LAYERS else ()

    def form(self, value: Value) -> Form | None:
        step, result = value
        return self.arguments[result] if step < 0 else self.steps[step].results[result]

    def tensors(self, steps: Iterable[int]) -> list[Value]:
        """Those results of some steps that can be returned."""
        return [(n, at) for n in steps for at, form in enumerate(self.steps[n].results) if form]

    def joints(self, steps: Iterable[int]) -> list[Value]:
        """Those that can also be replaced by arguments, with no change to what their users do."""
        forms = ((value, self.form(value)) for value in self.tensors(steps))
        return [value for value, form in forms if form and not form.may_be_shape]

    def cut(
        self, outputs: Sequence[Value], stops: Collection[Value] = (), keep: Iterable[int] = ()
    ) -> Cut:
        """What it takes to compute `outputs` and run the steps `keep`, starting from `stops`."""
        steps, sources = set(keep), set()
        todo = [*outputs, *(value for step in steps for value in self.steps[step].operands)]
        while todo:
            value = todo.pop()
            if value[0] < 0 or value in stops:
                sources.add(value)
            elif value[0] not in steps:
                steps.add(value[0])
                todo += self.steps[value[0]].operands
        return Cut(tuple(sorted(steps)), tuple(sorted(sources)), tuple(dict.fromkeys(outputs)))

    def part(self, chosen: Collection[int]) -> Cut:
        """Some working steps, fed by arguments, which return all that the others took of them."""
        chosen = set(chosen)
        stops = set(self.joints(step for step in self.working if step not in chosen))
        inside = set(self.cut((), stops, chosen).steps)
        wanted = set(self.outputs)
        for index, step in enumerate(self.steps):
            if index not in inside and (step.working or any(step.results)):
                wanted.update(step.operands)
        outputs = [value for value in self.tensors(sorted(chosen)) if value in wanted]
        return self.cut(outputs or self.tensors([max(chosen)]), stops, chosen)

    def around(self, chosen: Collection[int]) -> list[int]:
        """Some working steps, with those that they feed and are fed by."""
        chosen, near = set(chosen), set(chosen)
        for index in self.working:
            feeding = {step for step, _ in self.steps[index].operands if step >= 0}
            if index in chosen:
                near.update(step for step in feeding if self.steps[step].working)
            elif feeding & chosen:
                near.add(index)
        return sorted(near)

    def located(self, places: Collection[str]) -> list[int]:
        """The working steps at the one of these places that has the fewest, and so says most."""
        found: dict[str, list[int]] = {}
        for index in self.working:
            for place in self.steps[index].places:
                if place in places:
                    found.setdefault(place, []).append(index)
        return min(found.values(), key=len, default=[])


def places_in(text: str) -> tuple[str, ...]:
    """The names and file positions in MLIR's locations, in one spelling wherever they appear."""
    found = _LEADING_PLACE.findall(text)
    for location in re.findall(r"\bloc\((.*)\)", text):
        found += _QUOTED_PLACE.findall(location)
    places = (
        name if line in ("", "0") else f"{PurePath(name).name}:{line}:{column}"
        for name, line, column in found
    )
    return tuple(dict.fromkeys(places))
