"""Watching a graph as it runs one operator at a time: its branches, its ties, and what it does
that no specification settles.

Operators go by `Operation.kind`, which is the same for ONNX, TensorFlow and TFLite.
"""

import dataclasses
import functools
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shark.frontends import reference
from shark.frontends.conditions import LOOP_WAYS, Outline, branch_name
from shark.frontends.model import Choice, Model, Observed, Outputs
from shark.schema.tensors import Array, widened

# The position of the indices among each one's results.
PICKS = {"topk": 1, "argmax": 0, "argmin": 0}
_OTHER_CHOICES = {"hardmax", "maxpoolwithargmax"}
PASSES_ON = {"identity", "cast", "squeeze", "reshape"}

_DIVISIONS = {"div", "mod", "floordiv", "floormod", "truncatediv", "truncatemod"}
_SHIFTS = {"bitshift", "leftshift", "rightshift"}
_CASTS = {"cast", "castlike"}
_ORDERINGS = {
    *PICKS,
    *_OTHER_CHOICES,
    *("reducemax", "reducemin", "maxpool", "maxpool2d", "maxpool3d", "globalmaxpool"),
    *("unique", "nonmaxsuppression", "quantize", "quantizelinear"),
}
_CLAMPS = {
    *("max", "min", "maximum", "minimum", "clip", "clipbyvalue", "sign"),
    *("relu", "relu6", "relun1to1", "relu0to1", "thresholdedrelu", "hardsigmoid", "shrink"),
}
_INTERPOLATIONS = {"resize", "upsample", "gridsample", "resizebilinear", "resizebicubic"}
_SCATTERS = {"scatter", "scatterelements", "scatternd", "tensorscatterupdate"}
_SUMS = {"reducesum", "reducemean", "reduceprod", "reducel1", "reducel2", "reducesumsquare"}
_PARTIAL_ON_NUMBERS = {
    *(_DIVISIONS | _SHIFTS | _CASTS | _SCATTERS | _SUMS),
    *("pow", "dynamicquantizelinear", "nonmaxsuppression"),
}
# Those that have no specified answer for some operands.
PARTIAL = {*_PARTIAL_ON_NUMBERS, *_ORDERINGS, *_CLAMPS, *_INTERPOLATIONS}
_MAKE_NAN = {
    *("realdiv", "reciprocal", "sqrt", "rsqrt", "log", "log1p", "exp", "reducelogsum"),
    *("acos", "asin", "acosh", "atanh", "lpnormalization", "meanvariancenormalization"),
}
ENDLESS = "loop"  # why there is no answer, where a loop was given up
_MOST_TRIPS = 4096  # of a loop, or as many as an input is long
_ORDINARY = 1e4  # inputs below this overflow no sum or product
_SWAMPING = 1e8  # times the last bit of a weight in f32, this is more than a usual value


class Watch:
    """What one run has done so far."""

    def __init__(self, inputs: Sequence[Array], *, other_ties: bool = False) -> None:
        self._most_trips = max([_MOST_TRIPS, *(size for x in inputs for size in x.shape)])
        self.other_ties = other_ties
        self.undefined = ""  # an operator that had no specified answer
        self._branches: set[str] = set()
        self._choices: list[Choice] = []
        self._holders: list[tuple[Any, int]] = []  # values that are a choice's indices

    def take(self, fork: str, way: str) -> None:
        self._branches.add(branch_name(fork, way))

    def go_round(self, trips: int) -> None:
        """Raises for a loop that may never end, as one that doubles a zero until it is large."""
        if trips > self._most_trips:
            self.undefined = ENDLESS
            raise OverflowError(f"a loop has not ended after {trips} trips")

    def choose(self, keys: Array, axis: int, indices: Array) -> Array:
        """Note a choice, and give the indices to go on with."""
        axis %= keys.ndim
        picked = indices if indices.ndim == keys.ndim else np.expand_dims(indices, axis)
        if self.other_ties:
            picked = _from_other_end(keys, axis, picked).astype(indices.dtype)
        self._choices.append(Choice(keys, axis, picked))
        return picked.reshape(indices.shape)

    def hold(self, value: Any) -> None:
        """This value of the graph is the indices of the last choice."""
        self._holders.append((value, len(self._choices) - 1))

    def pass_on(self, source: Any, result: Any) -> None:
        """`result` has the elements of `source`."""
        self._holders += [(result, number) for x, number in self._holders if x is source]

    def observed(self, outputs: Mapping[str, Any]) -> Observed:
        choices = list(self._choices)
        for value, number in self._holders:
            choice = choices[number]
            shape = choice.indices.shape
            fitting = (shape, shape[: choice.axis] + shape[choice.axis + 1 :])
            for name, output in outputs.items():
                if output is value and tuple(output.shape) in fitting:
                    choices[number] = dataclasses.replace(choice, output=name)
        return Observed(frozenset(self._branches), choices)

    def before(self, kind: str, operands: Sequence[Array], axis: int = 0) -> None:
        """Raises for an integer division that could kill the process."""
        if kind in _DIVISIONS and _traps(*operands):
            self.undefined = kind
            raise ArithmeticError("an integer division has no result")
        if _are_undefined(kind, operands, axis):
            self.undefined = kind

    def after(self, kind: str, operands: Sequence[Array], result: Array) -> None:
        if _is_undefined(kind, operands, result):
            self.undefined = kind


def _from_other_end(keys: Array, axis: int, indices: Array) -> Array:
    """Where an index is that of the n-th of some equal keys, that of the n-th from their last."""
    forwards = np.argsort(keys, axis, kind="stable")
    backwards = keys.shape[axis] - 1 - np.argsort(np.flip(keys, axis), axis, kind="stable")
    mirrored = np.empty_like(forwards)
    np.put_along_axis(mirrored, forwards, backwards, axis)
    return np.take_along_axis(mirrored, indices, axis)


def has_near_ties(keys: Array, axis: int) -> bool:
    """Whether rounding could reorder some keys. If not, a stable sort has one right answer."""
    if keys.dtype.kind in "iub":
        return False
    ordered = np.sort(keys.astype(np.float64), axis)
    with np.errstate(all="ignore"):
        gaps = np.diff(ordered, axis=axis)
    largest = np.abs(ordered[np.isfinite(ordered)]).max(initial=0)
    return bool(((gaps > 0) & (gaps <= largest * (1e-5 if keys.itemsize > 2 else 2**-6))).any())


def ranks(keys: Array) -> Array:
    """Keys in the same order with no ties: of equal ones, the last is the largest."""
    order = np.argsort(keys, axis=None, kind="stable")
    return np.argsort(order).reshape(keys.shape).astype(np.float32)


def swamps_neighbours(image: Array) -> bool:
    """Whether an interpolation would show how it treats a neighbour that has no weight.

    It may leave that one out, or multiply it by zero, or by the rounding error of its weights.
    """
    return not (np.abs(widened(image)) < _SWAMPING).all()


def _is_integer(array: Array) -> bool:
    return array.dtype.kind in "iu"


def _has_nan(array: Array) -> bool:
    return array.dtype.kind in "fV" and bool(np.isnan(array).any())


def _traps(dividend: Array, divisor: Array) -> bool:
    if not _is_integer(dividend):
        return False
    overflows = (dividend == np.iinfo(dividend.dtype).min) & (divisor == -1)
    return bool(overflows.any() or not divisor.all())


def _writes_twice(kind: str, shape: Sequence[int], indices: Array, axis: int) -> bool:
    if kind in ("scatter", "scatterelements"):
        return not np.diff(np.sort(indices % shape[axis], axis), axis=axis).all()
    places = indices.reshape(-1, indices.shape[-1]) % shape[: indices.shape[-1]]
    return len(np.unique(places, axis=0)) < len(places)


def _are_undefined(kind: str, operands: Sequence[Array], axis: int) -> bool:
    first = operands[0]
    if kind in _SCATTERS:
        return _writes_twice(kind, first.shape, operands[1], axis)
    if kind in _SHIFTS:
        return bool(((operands[1] < 0) | (operands[1] >= 8 * first.itemsize)).any())
    if kind == "dynamicquantizelinear":  # its scale would be zero, or infinite
        return not (first.any() and np.isfinite(first).all())
    if kind in _INTERPOLATIONS:
        return swamps_neighbours(first)
    if kind == "nonmaxsuppression" and _count_empty_boxes(first) > 1:  # their overlap is 0 / 0
        return True
    return kind in _ORDERINGS and _has_nan(first)


def _count_empty_boxes(boxes: Array) -> int:
    """A box is two corners, or a centre and a size."""
    first, second = boxes[..., :2], boxes[..., 2:]
    return int(((first == second) | (second == 0)).any(-1).sum())


def _is_undefined(kind: str, operands: Sequence[Array], result: Array) -> bool:
    first = operands[0]
    if kind in _CASTS and first.dtype.kind in "fV" and _is_integer(result):
        return not _fits(first.astype(np.float64), result)
    if kind == "pow" and _is_integer(result):
        with np.errstate(all="ignore"):
            exact = first.astype(np.float64) ** operands[1]
        return bool((operands[1] < 0).any()) or not _fits(exact, result)
    if kind in _SUMS and _is_integer(result):  # ONNX Runtime adds in f64, and saturates
        total = np.abs(first.astype(np.float64)).sum()
        largest = max(total, np.abs(result.astype(np.float64)).max(initial=0))
        return bool(largest >= min(np.iinfo(result.dtype).max, 2**53))
    # IEEE 754's minimum and maximum pass a NaN on. A kernel that drops one does so by chance.
    clamped = filter(_has_nan, operands) if kind in _CLAMPS else ()
    return any((np.isnan(operand) & ~np.isnan(result)).any() for operand in clamped)


def _fits(values: Array, integers: Array) -> bool:
    limits, whole = np.iinfo(integers.dtype), np.trunc(values)
    return bool(((whole >= float(limits.min)) & (whole < float(limits.max + 1))).all())


class GraphModel(Model):
    """A model whose graph can be read, and run one operator at a time."""

    clamps_overflow = False  # its kernels give the largest float where IEEE 754 has an infinity

    @abstractmethod
    def outline(self) -> Outline: ...

    @abstractmethod
    def step_through(self, inputs: Sequence[Array], watch: Watch) -> Mapping[str, Any]:
        """The outputs, as the very values that `watch` was shown."""

    @functools.cached_property
    def _outline(self) -> Outline:
        return self.outline()

    @functools.cached_property
    def _has_choices(self) -> bool:
        return bool(self._outline.kinds & {*PICKS, *_OTHER_CHOICES})

    @functools.cached_property
    def _branches(self) -> Sequence[str]:
        return self._outline.branches()

    def branches(self) -> Sequence[str]:
        return self._branches

    def compared_constants(self) -> Sequence[float]:
        return self._outline.compared_constants()

    def observe(self, inputs: Sequence[Array]) -> Observed:
        if not (self._has_choices or self._branches):
            return Observed()
        watch = Watch(inputs)
        seen = watch.observed(self._watched(inputs, watch))
        return Observed(seen.branches.intersection(self._branches), seen.choices)

    def why_undefined(self, inputs: Sequence[Array]) -> str:
        watch = Watch(inputs)
        if self._may_be_undefined(inputs):
            with self.keeping_state():
                self._watched(inputs, watch)
        return watch.undefined

    def _watched(self, inputs: Sequence[Array], watch: Watch) -> Mapping[str, Any]:
        """Whether it takes these inputs is for `run` to say."""
        with reference.ignoring_rejections():
            return self.step_through(inputs, watch)
        return {}

    def _may_be_undefined(self, inputs: Sequence[Array]) -> bool:
        kinds = self._outline.kinds
        if kinds & _PARTIAL_ON_NUMBERS or any(x.ways == LOOP_WAYS for x in self._outline.forks):
            return True
        floats = (widened(x) for x in inputs if x.dtype.kind in "fV")
        is_ordinary = all((np.abs(x) < _ORDINARY).all() for x in floats)
        is_exposed = self.clamps_overflow or kinds & PARTIAL
        return bool(is_exposed and (kinds & _MAKE_NAN or not is_ordinary))

    def run_with_other_ties(self, inputs: Sequence[Array]) -> Outputs:
        if not self._has_choices:
            return self.run(inputs)
        outputs = self.step_through(inputs, Watch(inputs, other_ties=True))
        return {name: np.asarray(value) for name, value in outputs.items()}
