"""The first layer that makes an error of its own."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from shark.diagnose.layers.matching import Layer
from shark.errors import StageError
from shark.schema.result import Accuracy
from shark.verify.compare import ROUNDING_DB

_SHARP_DROP_DB, _CEILING_DB, _ALIKE_DB = 25, 125, 6
_MAX_TRIED_ALONE = 12
_RARE = 0.02  # a wrong rule for rounding moves far more of the values than ties do


@dataclass(frozen=True)
class Reading:
    layer: Layer
    accuracy: Accuracy
    low: float  # the range of the compiled values
    high: float
    channel_snr: tuple[float | None, ...] = ()
    one_step_off: int = 0  # how many quantised values are, if nothing else differs
    alone: Accuracy | None = None  # on the framework's own inputs
    one_step_off_alone: int = 0
    note: str = ""


class Probe(Protocol):
    """Runs parts of the compiled model."""

    @property
    def layers(self) -> Sequence[Layer]: ...

    def exposed(self) -> tuple[list[Reading], bool]:
        """Every layer, and whether the model's own outputs then pass."""

    def cut(self, layer: Layer) -> Reading:
        """One layer, from a model that ends there."""

    def alone(self, layer: Layer) -> Reading: ...

    def feeding(self, layer: Layer) -> list[Layer]: ...


@dataclass(frozen=True)
class Finding:
    readings: list[Reading]
    first_poor: Reading | None  # the first below the threshold, or far below its inputs
    culprit: Reading | None
    needs_context: bool = False  # the culprit is right when it runs alone
    rounds: bool = False  # the first poor layer only has values that round the other way


def snr(accuracy: Accuracy) -> float:
    if accuracy.snr_db is None:  # no error at all, or no signal to compare it with
        return math.inf if accuracy.passed else -math.inf
    return accuracy.snr_db


def is_poor(accuracy: Accuracy, threshold: float | None) -> bool:
    by_yardstick = accuracy.framework_max_error is not None
    if threshold is None and (by_yardstick or accuracy.type not in ROUNDING_DB):
        return not accuracy.passed
    return snr(accuracy) < (threshold or ROUNDING_DB[accuracy.type])


def search_layers(
    probe: Probe, fails: bool, threshold: float | None, say: Callable[[str], None]
) -> Finding:
    """`fails`: whether the unchanged model fails its comparison."""
    readings, passes = probe.exposed()
    if fails and passes:
        say("exposing the layers changes fusion and hides the fault; cutting the model instead")
        return _by_cutting(probe, threshold)
    by_layer = {reading.layer: reading for reading in readings}

    def drops(reading: Reading) -> bool:
        before = (snr(by_layer[each].accuracy) for each in probe.feeding(reading.layer))
        if reading.accuracy.framework_max_error is not None and reading.accuracy.passed:
            return False  # the framework's own rounding loses as much here
        return fails and min([_CEILING_DB, *before]) - snr(reading.accuracy) >= _SHARP_DROP_DB

    suspects = [x for x in readings if is_poor(x.accuracy, threshold) or drops(x)]
    # After the first, those that lose precision themselves come before those that only carry it.
    queue = suspects[:1] + sorted(suspects[1:], key=lambda reading: not drops(reading))
    culprit = None
    for suspect in queue[:_MAX_TRIED_ALONE]:
        tried = by_layer[suspect.layer] = _try_alone(probe, suspect)
        if (own := tried.alone) and not _only_rounds(tried.one_step_off_alone, own, fails):
            repeats = drops(suspect) and snr(own) <= snr(suspect.accuracy) + _ALIKE_DB
            if is_poor(own, threshold) or repeats:
                culprit = tried
                break
    first = by_layer[suspects[0].layer] if suspects else None
    rounds = bool(first and _only_rounds(first.one_step_off, first.accuracy, fails))
    if fails and not culprit and first and drops(first) and not rounds:
        return Finding(list(by_layer.values()), first, first, needs_context=True)
    return Finding(list(by_layer.values()), first, culprit, rounds=rounds)


def _only_rounds(one_step_off: int, accuracy: Accuracy, fails: bool) -> bool:
    """Where the whole model passes, its row allows for any number of such values."""
    rare = one_step_off <= max(_RARE * math.prod(accuracy.shape), 1)
    return one_step_off > 0 and (rare or not fails)


def _try_alone(probe: Probe, reading: Reading) -> Reading:
    try:
        own = probe.alone(reading.layer)
        return dataclasses.replace(reading, alone=own.accuracy, one_step_off_alone=own.one_step_off)
    except StageError as error:
        if error.cause not in ("error", "crash"):
            raise
        return dataclasses.replace(reading, note=f"cannot run alone: {str(error).splitlines()[0]}")


def _by_cutting(probe: Probe, threshold: float | None) -> Finding:
    """A model that ends at a layer keeps the fusion of all that comes before."""
    seen: dict[Layer, Reading] = {}

    def poor(layer: Layer) -> bool:
        if layer not in seen:
            seen[layer] = probe.cut(layer)
        return is_poor(seen[layer].accuracy, threshold)

    layers = list(probe.layers)
    bad = next((each for each in layers[:-4:-1] if poor(each)), None)
    low, high = -1, layers.index(bad) if bad else 0
    while bad and high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if poor(layers[middle]) else (middle, high)
    found = bad and layers[high]
    # The bisection may have stepped onto a sound branch, and past the fault on another.
    while found and (earlier := next(filter(poor, probe.feeding(found)), None)):
        found = earlier
    culprit = None
    if found:
        culprit = seen[found] = _try_alone(probe, seen[found])
    readings = [seen[layer] for layer in layers if layer in seen]
    if culprit and _only_rounds(culprit.one_step_off, culprit.accuracy, fails=True):
        return Finding(readings, culprit, None, rounds=True)
    context = bool(culprit and not (culprit.alone and is_poor(culprit.alone, threshold)))
    return Finding(readings, culprit, culprit, needs_context=context)
