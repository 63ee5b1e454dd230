"""IREE's predictions against the framework's, counted one input set at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from shark.schema import tensors
from shark.schema.agreement import Agreement, Difference, Kind
from shark.schema.entry import Entry, ExampleInfo, InputSet, Program
from shark.schema.inputs import NOISE
from shark.schema.predictions import NO_PREDICTION, read_predictions, real_tokens
from shark.schema.tensors import Array

_MOST_DIFFERENCES = 100


def counted_sets(entry: Entry, program: Program) -> list[int]:
    """The numbers of the sets that hold the user's examples, each example being in one of them."""
    sets, manifest = program.sets, entry.manifest
    if described := [number for number, each in enumerate(sets) if each.examples]:
        return described
    if not (manifest.recipe.data or manifest.goldens_by == "user" or program.carried):
        return []
    return [
        number
        for number, each in enumerate(sets)
        if each.ring == "typical" and each.goldens and each.label != NOISE
        if each.function == sets[0].function or program.carried
    ]


@dataclass
class Tally:
    entry: Entry
    kind: Kind
    examples: int = 0
    predictions: int = 0
    equal: int = 0
    labelled: int = 0
    right: int = 0
    framework_right: int = 0
    differing: int = 0
    least_cosine: float | None = None
    differences: list[Difference] = field(default_factory=list)

    def add(self, each: InputSet, output: Array, golden: Array | None) -> None:
        """One set's examples. A set that has no golden has the framework's predictions."""
        real = real_tokens(self.entry.path, each, output.shape)
        ours = read_predictions(output, self.kind, real)
        if golden is None:
            assert each.predicted
            theirs = tensors.load(self.entry.path, each.predicted)
        else:
            theirs = read_predictions(golden, self.kind, real)
        for row, example in enumerate(each.examples or _unnamed(each, len(ours))):
            self.examples += 1
            if self.kind == "embedding":
                self._add_vector(example, ours[row], theirs[row])
            else:
                counted = real[row] if real is not None and self.kind == "token" else None
                self._add_choices(example, ours[row], theirs[row], counted)

    def _add_vector(self, example: ExampleInfo, ours: Array, theirs: Array) -> None:
        self.predictions += 1
        cosine = _cosine(ours, theirs)
        if self.least_cosine is None or cosine < self.least_cosine:
            self.least_cosine = cosine
            self.differences = [Difference(example.place, example.text)]

    def _add_choices(
        self, example: ExampleInfo, ours: Array, theirs: Array, real: Array | None
    ) -> None:
        positions = np.arange(len(ours)) if real is None else np.flatnonzero(real)
        changed = positions[ours[positions] != theirs[positions]]
        self.predictions += len(positions)
        self.equal += len(positions) - len(changed)
        if self.kind == "class" and example.label is not None:
            self.labelled += 1
            self.right += int(ours[0] == example.label)
            self.framework_right += int(theirs[0] == example.label)
        if not changed.size:
            return
        self.differing += 1
        if len(self.differences) < _MOST_DIFFERENCES:
            first = int(changed[0])
            difference = Difference(
                place=example.place,
                text=example.text,
                framework=self._name(int(theirs[first])),
                iree=self._name(int(ours[first])),
                label="" if example.label is None else self._name(example.label),
                position=first if self.kind == "token" else None,
            )
            self.differences.append(difference)

    def _name(self, number: int) -> str:
        classes = self.entry.manifest.classes
        if number == NO_PREDICTION:
            return "NaN"
        return classes[number] if 0 <= number < len(classes) else str(number)

    def total(self, output: str) -> Agreement:
        return Agreement(
            kind=self.kind,
            output=output,
            against=self.entry.manifest.goldens_by,
            examples=self.examples,
            predictions=self.predictions,
            equal=self.equal,
            least_cosine=self.least_cosine,
            labelled=self.labelled,
            accuracy=self.right / self.labelled if self.labelled else None,
            framework_accuracy=self.framework_right / self.labelled if self.labelled else None,
            differing=self.differing,
            differences=tuple(self.differences),
        )


def _unnamed(each: InputSet, count: int) -> Sequence[ExampleInfo]:
    """For a set that was given as arrays: each row of its batch is an example."""
    if count == 1:
        return [ExampleInfo(each.label)]
    return [ExampleInfo(f"{each.label}[{row}]") for row in range(count)]


def _cosine(ours: Array, theirs: Array) -> float:
    """A vector that holds a NaN, or only zeros, is like none but its copy."""
    if np.array_equal(ours, theirs, equal_nan=True):
        return 1.0
    with np.errstate(all="ignore"):
        cosine = ours @ theirs / (np.linalg.norm(ours) * np.linalg.norm(theirs))
    return min(float(cosine), 1.0) if np.isfinite(cosine) else 0.0
