"""Whether a mutant changes the answer: its outputs beside the unmutated module's, on many inputs.

The inputs are drawn here, since the suite's own way of choosing them is under test.
"""

import dataclasses
import itertools
import math

import numpy as np

from shark.pipeline.run import run
from shark.schema import tensors
from shark.schema.entry import InputSet, Signature

# About 80 times the spacing of f32 values, and a tenth of the default rtol.
THRESHOLD = 1e-5
# A narrow type cannot move by so little. Another order of rounding moves it by a few spacings, so
# there an answer has changed when it moves by more than four.
_NARROW_THRESHOLDS = {"f16": 4 * 2**-10, "bf16": 4 * 2**-7}
# Some probes magnify rounding. There a mutant must move the answer so many times as far as a
# change of the inputs' last bits does.
_TIMES_ROUNDING = 8
_NOISES = list(itertools.product(("normal", "uniform", "offset", "sparse"), (1, 4, 0.25, 0.02)))
_PATTERNS = ("normal", "negative", "positive", "flat", "steps", "blank rows")
_VALUES = [*_NOISES, *_NOISES, *itertools.product(_PATTERNS, (1, 30, 300)), ("flat", 0)]
_SIZES = (1, 2, 3, 4, 5, 8, 9, 16, 19, 32, 37, 64, 67)
_SMALL_SIZES = 4  # while one dimension goes through its sizes, the others take their first few


def write_probes(program, folder):
    """The program's own input sets, then other values, and then other sizes."""
    first = program.sets[0]
    own = [[tensors.load(folder, tensor) for tensor in each.inputs] for each in program.sets]
    plans = [([tensor.shape for tensor in first.inputs], *values) for values in _VALUES]
    plans += [(shapes, "normal", 1) for shapes in _other_shapes(program)]
    drawn = []
    for number, (shapes, style, scale) in enumerate(plans):
        rng = np.random.default_rng(number)
        by_input = zip(zip(*own, strict=True), shapes, strict=True)
        drawn.append([_draw(arrays, shape, style, scale, rng) for arrays, shape in by_input])
    return [_saved(x, f"probe{n}", first, folder) for n, x in enumerate([*own, *drawn])]


def _saved(arrays, name, like, folder):
    inputs = (tensors.save(folder, f"{name}_{n}.bin", "", x) for n, x in enumerate(arrays))
    return InputSet(tuple(inputs), like.goldens, unchecked=like.unchecked, continues=True)


def _other_shapes(program):
    """Each free dimension at each size that its range holds, and then all at one size."""
    signature = program.signatures.get(program.function_of(program.sets[0]), Signature())
    if signature.formulas or signature.conditions or not signature.ranges:
        return
    allowed = {
        name: [size for size in _SIZES if low <= size <= (high or math.inf)] or [low]
        for name, (low, high) in signature.ranges.items()
    }
    rng, choices = np.random.default_rng(0), []
    for name, sizes in allowed.items():
        for size in sizes:
            others = {each: int(rng.choice(x[:_SMALL_SIZES])) for each, x in allowed.items()}
            choices.append({**others, name: size})
    shared = sorted(set.intersection(*map(set, allowed.values())))
    choices += [dict.fromkeys(allowed, size) for size in shared[:_SMALL_SIZES]]
    for sizes in choices:
        yield [
            tuple(sizes.get(dim, size) for dim, size in zip(dims, tensor.shape, strict=True))
            for dims, tensor in zip(signature.dims, program.sets[0].inputs, strict=True)
        ]


def _draw(own, shape, style, scale, rng):
    """An array like those that the entry has for one input."""
    dtype = own[0].dtype
    if dtype.kind not in "iub":
        spread = np.sqrt(np.mean(np.square(own[0].astype(np.float64))))
        return np.asarray(_noise(shape, style, rng) * scale * spread).astype(dtype)
    low, high = min(int(x.min()) for x in own), max(int(x.max()) for x in own)
    if (low, high) == (0, 1) and shape:  # a mask: padded at either end, or with holes
        lengths = rng.integers(1, shape[-1], (*shape[:-1], 1), endpoint=True)
        mask = rng.random(shape) < 0.5 if style == "sparse" else np.arange(shape[-1]) < lengths
        mask[..., 0] = True
        return (mask[..., ::-1] if style == "negative" else mask).astype(dtype)
    if dtype.itemsize == 1:  # quantised values
        values = (low + high) / 2 + _noise(shape, style, rng) * scale * (high - low) / 4
        return np.asarray(np.clip(values.round(), low, high)).astype(dtype)
    values = rng.integers(low, high, () if style == "flat" else shape, endpoint=True)
    return np.broadcast_to(values, shape).astype(dtype)


def _noise(shape, style, rng):
    if style == "uniform":
        return rng.uniform(-2, 2, shape)
    values = rng.standard_normal(shape)
    match style:
        case "offset":
            return values + rng.choice([-1, 1])
        case "sparse":
            return 3 * values * (rng.random(shape) < 0.1)
        case "negative":
            return -np.abs(values)
        case "positive":
            return np.abs(values)
        case "flat":
            return np.full(shape, rng.standard_normal())
        case "steps":
            return np.round(values)
        case "blank rows":
            return values * (rng.random((*shape[:-1], 1)[: len(shape)]) < 0.5)
    return values


def _nudged(probe, number, folder):
    """With every float a little larger, so that zeros and equal values stay what they are."""

    def nudge(array):
        if array.dtype not in (np.float32, np.float64):
            return array
        return np.asarray(array * (1 + 2 * np.finfo(array.dtype).eps), array.dtype)

    arrays = [nudge(tensors.load(folder, tensor)) for tensor in probe.inputs]
    return _saved(arrays, f"nudged{number}", probe, folder)


def distance(actual, wanted):
    """The largest difference, as a share of the value plus the output's root mean square."""
    if actual.shape != wanted.shape:
        return np.inf
    if actual.tobytes() == wanted.tobytes():
        return 0.0
    if actual.dtype.kind in "iub":
        return np.inf
    actual, wanted = actual.astype(np.float64), wanted.astype(np.float64)
    finite = np.isfinite(wanted)
    if not np.array_equal(actual[~finite], wanted[~finite], equal_nan=True):
        return np.inf
    actual, wanted = actual[finite], wanted[finite]
    if np.array_equal(actual, wanted):
        return 0.0
    with np.errstate(all="ignore"):
        shares = np.abs(actual - wanted) / (np.abs(wanted) + np.sqrt(np.mean(np.square(wanted))))
    return float(np.nan_to_num(shares, nan=np.inf, posinf=np.inf).max())


def _calls(module, probes, context):
    """One after another, on one loaded module."""
    sets = (dataclasses.replace(probes[0], continues=False), *probes[1:])
    program = dataclasses.replace(module.program, sets=sets)
    return run(dataclasses.replace(module, program=program), context)


class Reference:
    """The unmutated module's answers to the probes, of which it keeps those that are finite."""

    def __init__(self, module, scratch, context):
        self._context = context
        probes = write_probes(module.program, scratch)
        answers = _calls(module, probes, context).sets
        nudged = [_nudged(probe, number, scratch) for number, probe in enumerate(probes)]
        moved = _calls(module, nudged, context).sets
        least = max(_NARROW_THRESHOLDS.get(x, THRESHOLD) for x in module.program.element_types)
        self._probes, self._answers, self._thresholds = {}, {}, {}
        for number, (probe, own, other) in enumerate(zip(probes, answers, moved, strict=True)):
            if own and other and all(np.isfinite(tensors.widened(x)).all() for x in own):
                rounding = max(map(distance, other, own))
                self._probes[number], self._answers[number] = probe, own
                self._thresholds[number] = max(least, _TIMES_ROUNDING * rounding)

    def first_change(self, mutant, likely=()):
        """The first distance over the threshold, with its probe. Or else the largest, and None.

        The `likely` probes are tried alone first, which is quicker than calling them all.
        """
        largest = 0.0
        alone = [[number] for number in dict.fromkeys((0, *likely)) if number in self._probes]
        for numbers in (*alone, list(self._probes)):
            found = _calls(mutant, [self._probes[number] for number in numbers], self._context)
            for place, (number, outputs) in enumerate(zip(numbers, found.sets, strict=True)):
                if not outputs or place in found.overwritten:
                    return math.inf, number
                off = max(map(distance, outputs, self._answers[number]))
                if off > self._thresholds[number]:
                    return off, number
                largest = max(largest, off)
        return largest, None
