"""All of the user's examples as input sets. Each batch is answered, written and let go in turn."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from shark.errors import StageError, UsageError
from shark.frontends import reference, rounding
from shark.frontends.data import labels
from shark.frontends.inputs.batches import Batch, Batches
from shark.frontends.inputs.sets import SetWithOutputs
from shark.frontends.model import Model
from shark.frontends.protocol import announce
from shark.frontends.saving import save_set
from shark.schema import tensors
from shark.schema.entry import ExampleInfo, InputSet, Program, Rounding, Tensor
from shark.schema.inputs import element_bytes
from shark.schema.predictions import find_head, read_predictions, real_tokens
from shark.system.log import Waypoint
from shark.text import excerpt

# A case's goldens, and its outputs beside them, are in memory together.
MOST_GOLDEN_BYTES = 256 << 20
# The inputs and outputs of one sequence of calls are on the device together.
_SEQUENCE_CALLS, _SEQUENCE_BYTES = 64, 64 << 20
_TEXT_SHOWN = 60
_SMALL_ROUNDING = 1e-5  # of an answer
# The share of an import's time that usually comes before each shape's batches, and after them.
_SHARES = {"static": (0.3, 0.7), "dynamic": (0.85, 1.0)}


class Examples:
    """`sample` are the sets that were chosen from the batches' sample, with their rounding."""

    def __init__(
        self, model: Model, batches: Batches, sample: Sequence[SetWithOutputs], references: bool
    ) -> None:
        if model.stateful:
            raise UsageError("a model with state takes its data as arrays, in the order of calls")
        self._model, self._batches, self._references = model, batches, references
        self._sample = [each for each in sample if each.is_example and each.outputs]
        outputs = self._sample[0].outputs
        described = [Tensor(name, tensors.type_of(x), x.shape, "") for name, x in outputs.items()]
        self._head = None if model.gives_gradients else find_head(described)
        self._written: dict[str, tuple[Batch, InputSet]] = {}
        self.classes: tuple[str, ...] = ()
        self._labels = self._read_labels(described[self._head.index] if self._head else None)

    def _read_labels(self, scores: Tensor | None) -> dict[str, int | None]:
        """The class of each label that has one. The model's classes are named on the way."""
        model, records = self._model, self._batches.records
        given: dict[str, str] = {}  # each with the first place that has it
        for each in filter(lambda record: record.label, records):
            given.setdefault(each.label, each.place)
        if scores and tensors.is_float(scores.type):
            self.classes = labels.class_names(self._batches.folder, scores.shape[-1])
        if not given:
            return {}
        if not (scores and self._head and self._head.kind == "class"):
            if self._batches.is_table:
                model.warn("the labels are not used, since the model gives no class for an example")
            return {}
        count = scores.shape[-1] if tensors.is_float(scores.type) else labels.ANY_COUNT
        if not self.classes and None in map(labels.as_number, given):
            self.classes = labels.in_order(given, count)
            model.warn(labels.why_in_order(self.classes, count))
            if not self.classes:
                return {}
        try:
            return labels.number_labels(given, self.classes, count)
        except UsageError as error:
            if self._batches.is_table:
                raise
            model.warn(f"the folders are not taken for labels: {error}")
            return {}

    def add_to(self, program: Program, shape: str, folder: Path) -> Program:
        """The program with a set for each of this shape's batches."""
        sampled = {batch.label: batch for batch in self._batches.sample()}
        own = {each.label: each for each in program.sets if each.ring == "typical"}
        planned = self._batches.by_shape[shape]
        if shape == "static" and planned[0].label not in own:  # arrays of another size came first
            return program
        self._written |= {x: (sampled[x], own[x]) for x in sampled if x in own}
        counted, kept_bytes = [], 0
        for number, batch in enumerate(planned):
            before, after = _SHARES[shape]
            behind = before + (after - before) * number / len(planned)
            announce(Waypoint(f"goldens of the {shape} case", number + 1, len(planned), behind))
            stem, keep = folder / f"{shape}_batch{number}", kept_bytes < MOST_GOLDEN_BYTES
            counted.append(self._input_set(batch, stem, keep))
            kept_bytes += _bytes([*counted[-1].goldens, *counted[-1].references])
        # The set that is timed stays the first.
        by_file = {each.inputs[0].file: each for each in (*program.sets[:1], *counted)}
        for each in program.sets:
            by_file.setdefault(each.inputs[0].file, each)
        call_bytes = max(_bytes(each.tensors) for each in by_file.values())
        calls = max(2, min(_SEQUENCE_CALLS, _SEQUENCE_BYTES // call_bytes))
        return dataclasses.replace(
            program,
            sets=_in_sequences((each for each in by_file.values() if each.goldens), calls),
            further=_in_sequences((each for each in by_file.values() if not each.goldens), calls),
        )

    def _input_set(self, batch: Batch, stem: Path, keep_goldens: bool) -> InputSet:
        described = tuple(self._describe(batch, number) for number in batch.members)
        earlier, written = self._written.get(batch.label, (None, None))
        if written and earlier == batch:
            return dataclasses.replace(written, examples=described)
        each = self._answer(batch)
        if keep_goldens or not self._head:
            written = save_set(self._model, self._with_rounding(each), self._references, stem)
            written = dataclasses.replace(written, examples=described)
        else:
            written = self._save_predictions(each, described, stem)
        self._written.setdefault(batch.label, (batch, written))
        return written

    def _describe(self, batch: Batch, number: int) -> ExampleInfo:
        record = self._batches.records[number]
        text = " ".join(" / ".join(record.texts).split())
        if record.file and self._batches.is_table:
            text = record.file.name
        shown = text if len(text) <= _TEXT_SHOWN else f"{text[:_TEXT_SHOWN]}…"
        padding = self._batches.padding(batch, number)
        return ExampleInfo(record.place, shown, self._labels.get(record.label), padding)

    def _answer(self, batch: Batch) -> SetWithOutputs:
        arrays, spec = self._batches.arrays(batch), self._model.spec
        inputs = [arrays[x.name].astype(tensors.dtype_of(x.type)) for x in spec.tensors]
        try:
            with reference.catching_rejections():
                outputs = reference.answer(self._model, inputs)
        except reference.InputsRejected as error:
            problem = f"the model does not take {batch.label}: {excerpt(str(error), 4)}"
            raise StageError(problem, "setup") from error
        return SetWithOutputs(inputs, outputs, label=batch.label, is_example=True)

    def _with_rounding(self, each: SetWithOutputs) -> SetWithOutputs:
        """At f32 it is far below any tolerance, and the sample's spares a run in f64."""
        model, first = self._model, self._sample[0]
        is_plain = all(x.dtype == np.float32 for x in first.outputs.values()) and not first.choices
        if model.quantised or model.gives_gradients or not is_plain:
            return rounding.measure(model, [each])[each]
        lent = {name: _largest([x.rounding[name] for x in self._sample]) for name in each.outputs}
        if any(x.any_answer or x.overall > _SMALL_ROUNDING for x in lent.values()):
            return rounding.measure(model, [each])[each]
        return dataclasses.replace(each, rounding=lent)

    def _save_predictions(
        self, each: SetWithOutputs, described: tuple[ExampleInfo, ...], stem: Path
    ) -> InputSet:
        assert self._head
        saved = save_set(self._model, dataclasses.replace(each, outputs={}), False, stem)
        unchecked = tuple(range(len(each.outputs)))
        saved = dataclasses.replace(saved, examples=described, unchecked=unchecked)
        name, output = list(each.outputs.items())[self._head.index]
        real = real_tokens(stem.parent, saved, output.shape)
        predicted = read_predictions(output, self._head.kind, real)
        file = f"{stem.name}_predicted.bin"
        return dataclasses.replace(
            saved, predicted=tensors.save(stem.parent, file, name, predicted)
        )


def _largest(roundings: Sequence[Rounding]) -> Rounding:
    return Rounding(
        absolute=max(each.absolute for each in roundings),
        relative=max(each.relative for each in roundings),
        overall=max(each.overall for each in roundings),
        any_answer=any(each.any_answer for each in roundings),
    )


def _bytes(some: Iterable[Tensor]) -> int:
    return sum(math.prod(each.shape) * element_bytes(each.type) for each in some)


def _in_sequences(sets: Iterable[InputSet], calls: int) -> tuple[InputSet, ...]:
    places = itertools.cycle(range(calls))
    return tuple(dataclasses.replace(each, continues=next(places) > 0) for each in sets)
