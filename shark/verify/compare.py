"""Outputs against goldens: count, shape and type first, then values."""

import math
from collections.abc import Sequence

import numpy as np

from shark.errors import StageError
from shark.schema.result import Accuracy
from shark.schema.row import Tolerance
from shark.schema.tensors import Array, blocks, describe, type_of

Named = Sequence[tuple[str, Array]]


def compare_outputs(
    actuals: Sequence[Array], goldens: Named, tolerance: Tolerance, input_set: int = 0
) -> list[Accuracy]:
    """Raises StageError where the outputs differ in form, and so cannot be compared."""
    if len(actuals) != len(goldens):
        names = ", ".join(name for name, _ in goldens)
        raise StageError(f"the module gave {len(actuals)} outputs, for {len(goldens)} ({names})")
    pairs = []
    for index, (actual, (name, golden)) in enumerate(zip(actuals, goldens, strict=True)):
        signless = actual.dtype.kind == "i" and golden.dtype.kind == "u"
        if signless and actual.itemsize == golden.itemsize:
            actual = actual.view(golden.dtype)
        if (actual.shape, actual.dtype) != (golden.shape, golden.dtype):
            got, wanted = (describe(type_of(each), each.shape) for each in (actual, golden))
            raise StageError(f'output {index} "{name}" is {got}, and its golden is {wanted}')
        pairs.append((actual, golden, name))
    return [
        accuracy_of(a, g, tolerance, name, n, input_set) for n, (a, g, name) in enumerate(pairs)
    ]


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


def restack(actuals: Sequence[Array], goldens: Named) -> Named:
    """Plain tanks often hold a single result split along its first axis."""
    if len(actuals) != 1 or len({(array.shape, array.dtype) for _, array in goldens}) != 1:
        return goldens
    name, first = goldens[0]
    if actuals[0].shape != (len(goldens), *first.shape):
        return goldens
    return [(name, np.stack([array for _, array in goldens]))]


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
    """Compare two arrays of one shape and type, a block at a time."""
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
    return Accuracy(
        input_set,
        output,
        name,
        type_of(golden),
        golden.shape,
        passed=not mismatches and (tolerance.min_snr is None or snr >= tolerance.min_snr),
        bit_exact=bit_exact,
        mismatches=mismatches,
        max_error=_finite(max_error),
        atol_needed=_finite(max(most_excess, 0.0)),
        snr_db=_finite(snr),
        cosine=_finite(cosine),
        worst=tuple(map(int, np.unravel_index(worst, golden.shape))) if golden.size else (),
        worst_actual=worst_values[0],
        worst_golden=worst_values[1],
    )


def _errors(actual: Array, golden: Array, tolerance: Tolerance) -> tuple[Array, Array, Array]:
    """For each element: its error, the atol that it needs, and whether it is wrong."""
    if golden.dtype.kind in "iub":
        # Unsigned subtraction wraps to the exact distance, for any pair of 64-bit integers.
        high, low = np.maximum(actual, golden), np.minimum(actual, golden)
        distance = high.astype(np.uint64) - low.astype(np.uint64)
        allowed = 0 if golden.dtype.kind == "b" else min(math.floor(tolerance.atol), 2**64 - 1)
        return distance, distance, distance > np.uint64(allowed)
    with np.errstate(all="ignore"):
        actual, golden = _widen(actual), _widen(golden)
        error, magnitude = np.abs(actual - golden), np.abs(golden)
        if (odd := ~np.isfinite(error)).any():
            alike = _alike(actual.real, golden.real) & _alike(actual.imag, golden.imag)
            error[odd], magnitude[odd] = np.where(alike[odd], 0, np.inf), 0
        allowance = tolerance.rtol * magnitude
        return error, error - allowance, ~(error <= tolerance.atol + allowance)


def _alike(left: Array, right: Array) -> Array:
    same: Array = (left == right) | (np.isnan(left) & np.isnan(right))
    return same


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


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def explain_mismatch(failures: Sequence[Accuracy], tolerance: Tolerance, where: str) -> str:
    """What is wrong, where, how far off, and what would pass. `where` names the input set."""
    first = failures[0]
    subject = f'output {first.output} "{first.name}" {describe(first.type, first.shape)}'
    snr = "no finite SNR" if first.snr_db is None else f"SNR {first.snr_db:.1f} dB"
    if first.mismatches:
        rule = str(tolerance) if first.type[0] in "fbc" else f"atol={tolerance.atol:g}"
        verdict = f"{first.mismatches} of {math.prod(first.shape)} values outside {rule}"
    else:
        verdict = f"{snr} is below min_snr={tolerance.min_snr:g}"
    needed = [each.atol_needed for each in failures]
    remedy = "no tolerance would pass"
    if None not in needed and first.type != "i1":
        remedy = f"atol={round_up(max(filter(None, needed), default=0)):g} would pass"
    figures = [
        f"worst at [{','.join(map(str, first.worst))}]: {first.worst_actual}, "
        f"golden {first.worst_golden}",
        snr,
    ]
    if first.cosine is not None:
        figures.append(f"cosine {first.cosine:.4f}")
    if first.mismatches:
        figures.append(remedy)
    more = f"; {len(failures) - 1} more outputs differ" if len(failures) > 1 else ""
    return f"{subject}: {verdict}\n{'; '.join(figures)}\non {where}{more}"


def round_up(value: float) -> float:
    """Up to two significant digits, so that the figure shown does pass."""
    if value <= 0:
        return 0
    step = 10.0 ** (math.floor(math.log10(value)) - 1)
    rounded = float(f"{math.ceil(value / step) * step:.2g}")
    return rounded if rounded >= value else float(f"{rounded + step:.2g}")
