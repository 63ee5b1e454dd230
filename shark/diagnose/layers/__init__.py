"""`shark layers`: a case's layers against their right values, and the one at fault as a case."""

import bisect
import csv
import dataclasses
import functools
import itertools
import math
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shark.diagnose.candidates import Candidate, Failing, RightValue, TrialRunner
from shark.diagnose.framework_values import framework_values
from shark.diagnose.reference import (
    FRAMEWORK,
    Reference,
    are_ties,
    is_poor,
    one_step_off,
    second_build,
    second_builds_values,
    snr,
    why_no_framework,
)
from shark.diagnose.saving import write_entry, write_reproducer
from shark.errors import SharkError, StageError, UsageError
from shark.graph import Value
from shark.pipeline.commands import command_for
from shark.pipeline.reproducer.calls import failing_calls
from shark.schema import tensors
from shark.schema.case import Case, for_shape
from shark.schema.entry import FORMAT, Manifest, Ring
from shark.schema.inputs import element_bytes
from shark.schema.result import Accuracy
from shark.schema.row import Row
from shark.store import manifests
from shark.system.log import log
from shark.text import first_line
from shark.verify.compare import accuracy_of

_SHARP_DROP_DB, _CEILING_DB, _ALIKE_DB = 25, 125, 6
_MARGIN_DB = 6  # a saved layer asks for so much more than it has
_MAX_TRIED_ALONE = 12
_EXPOSED_BYTES = 256 << 20  # of layers in one module, which bounds the memory that a run takes


@dataclass(frozen=True, kw_only=True)
class Reading:
    value: Value
    layer: str
    accuracy: Accuracy
    low: float  # the range of the compiled values
    high: float
    channel_snr: tuple[float | None, ...]
    steps_off: int  # how many quantised values are one step off, if nothing else differs
    alone: Accuracy | None = None  # on its right inputs
    steps_off_alone: int = 0
    note: str = ""


@dataclass(frozen=True)
class Finding:
    readings: list[Reading]
    first_poor: Reading | None  # the first below the threshold, or far below its inputs
    culprit: Reading | None
    needs_context: bool = False  # the culprit is right when it runs alone
    rounds: bool = False  # the first poor layer only has values that round the other way


@dataclass(frozen=True)
class Prober:
    """Runs parts of the model, and compares them with their right values."""

    trials: TrialRunner
    whole: Candidate
    channel_axis: int | None

    @property
    def layers(self) -> list[Value]:
        return sorted(value for value in self.whole.right if value[0] >= 0)

    def feeding(self, layer: Value) -> list[Value]:
        """Within one call. Through the model's state, later layers feed it too."""
        sources = self.whole.graph.cut([layer], self.whole.right).sources
        return [each for each in sources if 0 <= each[0] < layer[0]]

    def candidate(self, ends: Sequence[Value], alone: bool) -> Candidate:
        """The model up to `ends`: from its inputs, or `alone`, from the layers just before."""
        cut = self.whole.graph.cut(ends, self.whole.right if alone else ())
        return self.trials.cut(self.whole, cut, alone and self.trials.case.shape == "static")

    def read(self, ends: Sequence[Value], alone: bool = False) -> dict[Value, Reading]:
        journal = self.trials.context.journal
        outputs = self.trials.run(self.candidate(ends, alone), journal)
        with journal.stage("compare"):
            pairs = zip(dict.fromkeys(ends), outputs, strict=True)
            return {value: self._reading(value, actual) for value, actual in pairs}

    def exposed(self) -> tuple[dict[Value, Reading], bool]:
        """Every layer, and whether the model's own outputs then pass."""
        judged = self.whole.graph.outputs[: self.trials.case.row.judged_outputs]
        outputs = [value for value in judged if value in self.whole.right]
        readings: dict[Value, Reading] = {}
        passes = True
        for group in self._groups():
            found = self.read([*outputs, *group])
            readings |= {layer: found[layer] for layer in group}
            passes &= all(found[value].accuracy.passed for value in outputs)
        return readings, passes

    def with_alone(self, reading: Reading) -> Reading:
        try:
            [own] = self.read([reading.value], alone=True).values()
        except StageError as error:
            if error.cause not in ("error", "crash"):
                raise
            return dataclasses.replace(reading, note=f"cannot run alone: {first_line(error)}")
        return dataclasses.replace(reading, alone=own.accuracy, steps_off_alone=own.steps_off)

    def _groups(self) -> Iterator[list[Value]]:
        layers, start, size = self.layers, 0, 0
        for end, layer in enumerate(layers, 1):
            golden = self.whole.right[layer].golden
            size += math.prod(golden.shape) * element_bytes(golden.type)
            if size >= _EXPOSED_BYTES or end == len(layers):
                yield layers[start:end]
                start, size = end, 0

    def _reading(self, value: Value, actual: tensors.Array) -> Reading:
        right, tolerance = self.whole.right[value], self.trials.case.row.tolerance
        expected, axis = right.expected(tolerance), self.channel_axis
        accuracy = right.accuracy(actual, tolerance)
        actual = actual.view(tensors.dtype_of(expected.type))
        channels = []
        if axis is not None and -actual.ndim <= axis < actual.ndim:
            pairs = zip(*(np.moveaxis(x, axis, 0) for x in (actual, expected.golden)), strict=True)
            channels = [accuracy_of(np.asarray(a), np.asarray(b), tolerance) for a, b in pairs]
        real = actual.real if actual.size else np.zeros(1)
        return Reading(
            value=value,
            layer=right.layer,
            accuracy=accuracy,
            low=float(real.min()),
            high=float(real.max()),
            channel_snr=tuple(each.snr_db for each in channels),
            steps_off=one_step_off(actual, expected.golden),
        )


def search_layers(prober: Prober, fails: bool, threshold: float | None) -> Finding:
    """`fails`: whether the unchanged model fails its comparison."""
    readings, passes = prober.exposed()
    if fails and passes:
        log.info(
            "exposing the layers changes fusion and hides the fault; cutting the model instead"
        )
        return _by_cutting(prober, threshold)

    def drops(reading: Reading) -> bool:
        before = (snr(readings[each].accuracy) for each in prober.feeding(reading.value))
        by_framework = reading.accuracy.framework_max_error is not None
        if reading.accuracy.passed_by or (by_framework and reading.accuracy.passed):
            return False  # the framework's own rounding loses as much here
        return fails and min([_CEILING_DB, *before]) - snr(reading.accuracy) >= _SHARP_DROP_DB

    def only_rounds(steps_off: int, accuracy: Accuracy) -> bool:
        """Where the whole model passes, its row allows for any number of such values."""
        return are_ties(steps_off, accuracy) if fails else steps_off > 0

    suspects = [x for x in readings.values() if is_poor(x.accuracy, threshold) or drops(x)]
    # After the first, those that lose precision themselves come before those that only carry it.
    queue = suspects[:1] + sorted(suspects[1:], key=lambda reading: not drops(reading))
    culprit = None
    for suspect in queue[:_MAX_TRIED_ALONE]:
        tried = readings[suspect.value] = prober.with_alone(suspect)
        if (
            (own := tried.alone)
            and not own.passed_by
            and not only_rounds(tried.steps_off_alone, own)
        ):
            repeats = drops(suspect) and snr(own) <= snr(suspect.accuracy) + _ALIKE_DB
            if is_poor(own, threshold) or repeats:
                culprit = tried
                break
    first = readings[suspects[0].value] if suspects else None
    rounds = bool(first and only_rounds(first.steps_off, first.accuracy))
    if not culprit and first and drops(first) and not rounds:
        return Finding(list(readings.values()), first, first, needs_context=True)
    return Finding(list(readings.values()), first, culprit, rounds=rounds)


def _by_cutting(prober: Prober, threshold: float | None) -> Finding:
    """A model that ends at a layer keeps the fusion of all that comes before."""
    layers, seen = prober.layers, {}

    @functools.cache
    def poor(layer: Value) -> bool:
        seen.update(prober.read([layer]))
        return is_poor(seen[layer].accuracy, threshold)

    if not (last := next(filter(poor, layers[:-4:-1]), None)):
        return Finding([seen[layer] for layer in sorted(seen)], None, None)
    found = layers[bisect.bisect_left(layers, True, hi=layers.index(last), key=poor)]
    # The bisection may have stepped onto a sound branch, and past the fault on another.
    while earlier := next(filter(poor, prober.feeding(found)), None):
        found = earlier
    culprit = seen[found] = prober.with_alone(seen[found])
    readings = [seen[layer] for layer in sorted(seen)]
    if are_ties(culprit.steps_off, culprit.accuracy):
        return Finding(readings, culprit, None, rounds=True)
    fails_alone = culprit.alone and is_poor(culprit.alone, threshold)
    return Finding(readings, culprit, culprit, needs_context=not fails_alone)


def prepare(trials: TrialRunner, against: str | None) -> tuple[Candidate, str]:
    """The model with its layers' right values, and how it fails its comparison, if it does."""
    case, module, context = trials.case, trials.module, trials.context
    if module.program.carried:
        raise UsageError("layers are compared in one call, and this model's calls share state")
    calls = failing_calls(module, case, context)
    if calls and not calls.outputs:
        raise calls.error
    if calls and calls.overwritten and not calls.wrong:
        command = command_for("reduce", case, context.settings)
        raise SharkError(f"{case} fails: {calls.error}\nits values are right, so try: {command}")
    numbers = calls.numbers if calls else (0,)
    whole = trials.edited(trials.whole(numbers), "isolate")
    if against == FRAMEWORK or (against is None and not why_no_framework(case.row)):
        right = framework_values(trials, numbers, whole.graph)
    else:
        second = second_build(trials, against, numbers)
        right = _named_values(trials, whole, second, module.program.sets[numbers[-1]].ring)
    return dataclasses.replace(whole, right=right), str(calls.error) if calls else ""


def _named_values(
    trials: TrialRunner, whole: Candidate, second: Reference, ring: Ring
) -> dict[Value, RightValue]:
    """A layer is a run of operations with one name in their locations, or one line of MLIR."""
    if second.module and second.module.binary == trials.module.binary:
        raise UsageError(f"the case is built as its reference is, {second.name}: give --against")
    graph, journal = whole.graph, trials.context.journal
    names = {value: f"output {position}" for position, value in enumerate(graph.outputs)}
    for layer, ops in itertools.groupby(graph.live, lambda op: graph.ops[op].layer):
        if values := graph.cut_points(op for op in ops if graph.ops[op].computes):
            names[values[-1]] = layer or graph.ops[values[-1][0]].name
    exposed = trials.cut(whole, graph.cut(list(names)))
    rights = second_builds_values(trials, exposed, second.module, ring, journal)
    return {x: dataclasses.replace(y, layer=names[x]) for x, y in zip(names, rights, strict=True)}


def save_layer(prober: Prober, culprit: Reading, folder: Path) -> str:
    """Write a reproducer, a tank and a list of one row. Returns the name of the first's folder."""
    trials, right = prober.trials, prober.whole.right[culprit.value]
    case, journal, cache = trials.case, trials.context.journal, trials.context.cache
    atol, min_snr = case.row.atol, case.row.min_snr
    if atol == "auto" and not right.wide:  # a second build has no rounding of its own to go by
        atol = math.inf
    if (own := culprit.alone) and own.snr_db is not None and (own.passed or atol == math.inf):
        min_snr = round(own.snr_db + _MARGIN_DB)  # later layers enlarge a small error
    row = Row("layer", case.row.framework, rtol=case.row.rtol, atol=atol, min_snr=min_snr)
    layer, alone = Case(row, "static", case.build), prober.candidate([culprit.value], alone=True)
    if alone.earlier and not alone.graph.has_state:
        once = dataclasses.replace(alone, earlier=())
        if is_poor(right.accuracy(trials.run(once, journal)[0], case.row.tolerance)):
            alone = once
    failing = Failing(
        candidate=dataclasses.replace(alone, judged=(0,)),
        module=trials.compile(alone, journal).path,
        outputs=trials.saved(trials.run(alone, journal)),
        right=right,
    )
    slot = cache.entry_slot("layers", case.row.folder)
    with ExitStack() as held, cache.scratch() as scratch, cache.filling(slot):
        entry = write_entry(trials, failing, scratch / "static.mlir", layer.shape)
        written = write_reproducer(trials, failing, entry, layer, {"layer": right.layer})
        shutil.move(written, folder / layer.folder)
        manifest = Manifest(FORMAT, row.name, row.framework, entry.manifest.programs)
        sealed = manifests.seal(cache, scratch, manifest, slot, held)
        shutil.copytree(sealed.path, folder / "tank" / row.folder)
    cells = {
        "model_name": row.name,
        "framework": row.framework,
        "rtol": row.rtol,
        "atol": row.atol,
        "min_snr": row.min_snr,
        "flags": shlex.join(for_shape(case.build.flags_for(case.row), case.shape)),
    }
    if right.rounding and row.tolerance == Row().tolerance:  # then rounding is allowed for
        cells |= {"rtol": "", "atol": ""}
    if run_flags := case.run_flags[len(case.build.device_run_flags) :]:
        cells[f"run_flags_{case.build.column}"] = shlex.join(run_flags)
    with (folder / "layer.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([cells, cells.values()])
    return layer.folder
