"""Outputs against goldens: count, shape and type first, then values. A mismatch in words."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from shark.errors import StageError
from shark.schema.result import Accuracy
from shark.schema.row import Tolerance
from shark.schema.tensors import Array, blocks, describe, dtype_of, type_of
from shark.text import excerpt

# Rounding alone leaves each type's SNR above these. Integers are judged by the row's atol.
ROUNDING_DB = {"f64": 160, "f32": 80, "cf32": 80, "cf64": 160, "f16": 40, "bf16": 25}
_KEY_ROUNDING = {"f32": 1e-4, "f16": 2**-8, "bf16": 2**-5}
_SMALL = 1e-3  # an allowance that says something even of an answer that is all but zero


@dataclass(frozen=True)
class Expected:
    """What one output is held to."""

    name: str
    golden: Array
    tolerance: Tolerance
    position: int = 0  # among the function's outputs
    output_type: str = ""  # if it is not the golden's
    file: str = ""  # the golden's, in its entry
    framework: Accuracy | None = None  # under atol=auto, how far the framework is from the golden
    allowance: Tolerance | None = (
        None  # for an output outside the tolerance: what rounding explains
    )
    any_answer: bool = False  # every finite answer could be right
    # For indices: the values that they point at along an axis. Any index to an equal one is right.
    keys: Array | None = None
    keys_file: str = ""
    axis: int = 0
    is_gradient: bool = False  # or the loss beside them
    scale: float = 1  # what the row's atol was multiplied by, for a gradient
    returned_as: str = ""  # once a run has shown it: an unsigned type may come back with no sign

    @property
    def type(self) -> str:
        return self.output_type or type_of(self.golden)


def compare_output(actual: Array, expected: Expected, input_set: int = 0) -> Accuracy:
    """Raises StageError where the two differ in form, and so cannot be compared."""
    name, golden, dtype = expected.name, expected.golden, dtype_of(expected.type)
    signless = actual.dtype.kind == "i" and dtype.kind == "u"
    if signless and actual.itemsize == dtype.itemsize:
        actual = actual.view(dtype)
    if (actual.shape, actual.dtype) != (golden.shape, dtype):
        got, wanted = describe(type_of(actual), actual.shape), describe(expected.type, golden.shape)
        raise StageError(
            f'output {expected.position} "{name}" is {got}, and its golden is {wanted}'
        )
    found = accuracy_of(actual, golden, expected.tolerance, name, expected.position, input_set)
    if not found.passed and (reason := _excuse(actual, expected)):
        found = dataclasses.replace(found, passed=True, passed_by=reason)
    if not (own := expected.framework):
        return found
    return dataclasses.replace(
        found, framework_snr_db=own.snr_db, framework_max_error=own.max_error
    )


def _excuse(actual: Array, expected: Expected) -> Literal["", "rounding", "ties", "default"]:
    """Why an output that is outside its tolerance is right all the same."""
    golden, allowance = expected.golden, expected.allowance
    if expected.keys is not None:
        return "ties" if _picks_the_same_values(actual, expected, expected.keys) else ""
    if golden.dtype.kind == "b":
        actual, golden = actual.view(np.uint8), golden.view(np.uint8)
    if expected.any_answer:
        allowance = Tolerance(0, math.inf)
    if not allowance or not accuracy_of(actual, golden, allowance).passed:
        return ""
    is_decided = allowance.min_snr is not None or allowance.atol < _SMALL * expected.scale
    return "rounding" if is_decided else "default"


def _picks_the_same_values(actual: Array, expected: Expected, keys: Array) -> bool:
    """Whether indices are valid, as different from each other as the golden's, and to tied keys."""
    axis = expected.axis
    shape = (*keys.shape[:axis], -1, *keys.shape[axis:][1:])
    got, wanted = (x.reshape(shape).astype(np.int64) for x in (actual, expected.golden))
    if got.min() < 0 or got.max() >= keys.shape[axis]:
        return False
    repeats = [(np.diff(np.sort(x, axis), axis=axis) == 0).any() for x in (got, wanted)]
    tolerance = expected.allowance or expected.tolerance
    # Keys are tied within rounding. A tolerance for the row's other outputs may be far wider.
    largest = _KEY_ROUNDING.get(type_of(keys), _KEY_ROUNDING["f32"])
    rtol, atol = min(tolerance.rtol, largest), min(tolerance.atol, largest)
    if expected.allowance:
        atol = expected.allowance.atol
    if type_of(keys) in ("f16", "bf16") and (tolerance.atol or expected.framework):
        rtol = atol = largest
    picked = [np.take_along_axis(keys, x, axis) for x in (got, wanted)]
    return repeats[0] <= repeats[1] and accepts(picked[0], picked[1], Tolerance(rtol, atol))


def difference(first: Sequence[Array], second: Sequence[Array]) -> str:
    """Empty if two runs gave the very same bits."""
    if [(x.shape, x.dtype) for x in first] != [(x.shape, x.dtype) for x in second]:
        return "the outputs differ in number, shape or type"
    for index, (one, other) in enumerate(zip(first, second, strict=True)):
        if any(a.tobytes() != b.tobytes() for a, b in blocks(one, other)):
            found = accuracy_of(other, one, Tolerance(0, 0))
            return (
                f"output {index} differs in {found.mismatches} values, by up to {found.max_error}"
            )
    return ""


def restack(actuals: Sequence[Array], wanted: list[Expected]) -> list[Expected]:
    """Plain tanks often hold a single result split along its first axis."""
    goldens = [each.golden for each in wanted]
    if len(actuals) != 1 or len({(array.shape, array.dtype) for array in goldens}) != 1:
        return wanted
    if actuals[0].shape != (len(goldens), *goldens[0].shape):
        return wanted
    return [dataclasses.replace(wanted[0], golden=np.stack(goldens), file="")]


def accepts(actual: Array, golden: Array, tolerance: Tolerance) -> bool:
    """Whether `actual` would pass in place of the golden."""
    if actual.shape != golden.shape:
        return False
    # Most wrong arrays are told by their first values, which spares reading the rest.
    head = _errors(actual.flat[:256], golden.flat[:256], tolerance)[2]
    return not head.any() and accuracy_of(actual, golden, tolerance).passed


def accuracy_of(
    actual: Array,
    golden: Array,
    tolerance: Tolerance,
    name: str = "",
    output: int = 0,
    input_set: int = 0,
) -> Accuracy:
    """Compare two arrays of one shape, a block at a time."""
    mismatches, max_error, bit_exact = 0, 0.0, True
    most_excess, worst, worst_values = -math.inf, 0, ("", "")
    sums, start = np.zeros(4), 0
    for got, wanted in blocks(actual, golden):
        error, excess, wrong = _errors(got, wanted, tolerance)
        mismatches += int(wrong.sum())
        max_error = max(max_error, float(error.max()))
        bit_exact = bit_exact and got.tobytes() == wanted.tobytes()
        at = int(excess.argmax())
        if float(excess[at]) > most_excess:
            most_excess, worst = float(excess[at]), start + at
            worst_values = str(got[at]), str(wanted[at])
        with np.errstate(all="ignore"):
            sums += _sums(got, wanted, error)
        start += got.size
    snr, cosine = _similarity(sums)
    passed = not mismatches and (tolerance.min_snr is None or snr >= tolerance.min_snr)
    least_cosine = None
    if tolerance.min_cosine is not None:
        least_cosine = _least_cosine(actual, golden)
        passed = passed and least_cosine >= tolerance.min_cosine
    return Accuracy(
        input_set,
        output,
        name,
        type_of(actual),
        golden.shape,
        passed=passed,
        bit_exact=bit_exact,
        mismatches=mismatches,
        max_error=_finite(max_error),
        atol_needed=_finite(max(most_excess, 0.0)),
        snr_db=_finite(snr),
        cosine=_finite(cosine),
        worst=tuple(map(int, np.unravel_index(worst, golden.shape))) if golden.size else (),
        worst_actual=worst_values[0],
        worst_golden=worst_values[1],
        least_cosine=least_cosine,
    )


def _errors(actual: Array, golden: Array, tolerance: Tolerance) -> tuple[Array, Array, Array]:
    """For each element: its error, the atol that it needs, and whether it is wrong."""
    if golden.dtype.kind in "iub":
        # Unsigned subtraction wraps to the exact distance, for any pair of 64-bit integers.
        high, low = np.maximum(actual, golden), np.minimum(actual, golden)
        distance = high.astype(np.uint64) - low.astype(np.uint64)
        allowed = 0 if golden.dtype.kind == "b" else math.floor(min(tolerance.atol, 2**64 - 1))
        return distance, distance, distance > np.uint64(allowed)
    with np.errstate(all="ignore"):
        actual, golden = _widen(actual), _widen(golden)
        error, magnitude = np.abs(actual - golden), np.abs(golden)
        if (odd := ~np.isfinite(error)).any():
            alike = (actual == golden) | (np.isnan(actual) & np.isnan(golden))
            error[odd], magnitude[odd] = np.where(alike[odd], 0, np.inf), 0
        allowance = tolerance.rtol * magnitude
        return error, error - allowance, ~(error <= tolerance.atol + allowance) | np.isinf(error)


def _widen(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def _sums(actual: Array, golden: Array, error: Array) -> list[float]:
    """The energy of the golden, the output and the error, and the first two's dot product.

    Where the golden is not finite, only the error counts.
    """
    actual, golden = _widen(actual), _widen(golden)
    finite = np.isfinite(golden)
    if not finite.all():
        actual, golden = actual[finite], golden[finite]
    energies = [float(np.square(np.abs(x)).sum()) for x in (golden, actual, _widen(error))]
    return [*energies, float((actual * golden.conj()).sum().real)]


def _similarity(sums: Array) -> tuple[float, float]:
    """The signal-to-noise ratio in dB, and the cosine."""
    signal, own, noise, product = sums
    with np.errstate(all="ignore"):
        snr = 10 * np.log10(signal / noise) if noise else math.inf
        return float(snr), float(product / np.sqrt(signal * own))


def _least_cosine(actual: Array, golden: Array) -> float:
    """The lowest of the vectors along the last axis. Values that are not finite are left out."""
    width, start = max(golden.shape[-1:] or (1,)), 0
    sums = np.zeros((3, golden.size // max(width, 1)))
    for got, wanted in blocks(actual, golden):
        got, wanted = (np.where(np.isfinite(x), x, 0) for x in map(_widen, (got, wanted)))
        rows = np.arange(start, start + got.size) // width
        products = (np.abs(got) ** 2, np.abs(wanted) ** 2, (got * wanted.conj()).real)
        for total, product in zip(sums, products, strict=True):
            total[rows[0] : rows[-1] + 1] += np.bincount(rows - rows[0], product)
        start += got.size
    own, signal, product = sums
    with np.errstate(all="ignore"):
        cosines = np.where(own + signal == 0, 1, np.nan_to_num(product / np.sqrt(own * signal)))
    return float(cosines.min(initial=1))


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def explain_mismatch(failures: Sequence[Accuracy], expected: Expected) -> str:
    """`expected` is for the first failure."""
    first = failures[0]
    subject = f'output {first.output} "{first.name}" {describe(first.type, first.shape)}'
    worst = (
        f"worst at [{','.join(map(str, first.worst))}]: {first.worst_actual}, "
        f"{'reference' if expected.framework else 'golden'} {first.worst_golden}"
    )
    if expected.framework:
        lines = [
            f"{subject}: {_by_auto_tolerance(first, expected)}",
            *_distances(first, expected),
            worst,
        ]
    else:
        figures = [worst, _snr(first.snr_db)]
        if first.cosine is not None:
            figures.append(f"cosine {first.cosine:.4f}")
        has_one_atol = not (_has_only_allowance(expected) or expected.is_gradient)
        if first.mismatches and has_one_atol and not _is_gross(first):
            figures.append(_remedy(failures))
        lines = [f"{subject}: {_by_tolerance(first, expected)}", "; ".join(figures)]
        if expected.keys is not None:
            lines.append("these indices point at other values, so ties do not explain it")
        elif (allowance := expected.allowance) and allowance.atol > expected.tolerance.atol:
            gate = "" if allowance.min_snr is None else f" and {_snr(allowance.min_snr)}"
            if first.max_error is not None:
                lines.append(f"the framework's own rounding allows atol={allowance.atol:.2g}{gate}")
    if others := dict.fromkeys(f'"{x.name}"' for x in failures if x.output != first.output):
        lines.append(f"other outputs that failed: {excerpt(', '.join(others), 1)}")
    return "\n".join(lines)


def _has_only_allowance(expected: Expected) -> bool:
    """As an edge set has under atol=auto."""
    return bool(expected.allowance) and not (expected.tolerance.atol or expected.tolerance.rtol)


def _is_gross(found: Accuracy) -> bool:
    """A wider tolerance is then no remedy. Where none would pass, that is worth saying."""
    return found.atol_needed is not None and found.type != "i1" and (found.snr_db or 0) < 20


def _snr(decibels: float | None) -> str:
    return "no finite SNR" if decibels is None else f"SNR {decibels:.1f} dB"


def _by_tolerance(found: Accuracy, expected: Expected) -> str:
    tolerance = expected.tolerance
    if _has_only_allowance(expected):
        return "further from its golden than rounding explains"
    if found.mismatches:
        rule = str(tolerance) if found.type[0] in "fbc" else f"atol={tolerance.atol:g}"
        return f"{found.mismatches} of {math.prod(found.shape)} values outside {rule}"
    return _low_cosine(found, expected) or (
        f"{_snr(found.snr_db)} is below min_snr={tolerance.min_snr:g}"
    )


def _low_cosine(found: Accuracy, expected: Expected) -> str:
    least, wanted = found.least_cosine, expected.tolerance.min_cosine
    if least is None or wanted is None or least >= wanted:
        return ""
    return f"a cosine of {least:.6f} along the last axis is below min_cosine={wanted:g}"


def _by_auto_tolerance(found: Accuracy, expected: Expected) -> str:
    return _low_cosine(found, expected) or "further from the reference than atol=auto allows"


def _distance(snr_db: float | None, max_error: float | None) -> str:
    if max_error is None:
        return "has a NaN or an infinity"
    return f"{_snr(snr_db)}, largest error {max_error:.3g}" if max_error else "no error"


def _distances(found: Accuracy, expected: Expected) -> list[str]:
    tolerance = expected.tolerance
    return [
        f"IREE: {_distance(found.snr_db, found.max_error)}",
        f"the framework: {_distance(found.framework_snr_db, found.framework_max_error)}",
        f"allowed: {_distance(tolerance.min_snr, tolerance.atol)}",
    ]


def _remedy(failures: Sequence[Accuracy]) -> str:
    needed = [each.atol_needed for each in failures]
    if None in needed or failures[0].type == "i1":
        return "no tolerance would pass"
    return f"atol={round_up(max(filter(None, needed), default=0)):g} would pass"


def round_up(value: float) -> float:
    """Up to two significant digits, so that the figure shown does pass."""
    if value <= 0:
        return 0
    step = 10.0 ** (math.floor(math.log10(value)) - 1)
    rounded = float(f"{math.ceil(value / step) * step:.2g}")
    return rounded if rounded >= value else float(f"{rounded + step:.2g}")
