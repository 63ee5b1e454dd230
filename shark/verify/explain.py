"""A mismatch in words: what is wrong, where, how far off, and what would pass."""

import math
from collections.abc import Sequence

from shark.schema.result import Accuracy
from shark.schema.tensors import describe
from shark.verify.compare import Expected


def explain_mismatch(failures: Sequence[Accuracy], expected: Expected, where: str) -> str:
    """`expected` is for the first failure, and `where` names its input set."""
    first = failures[0]
    subject = f'output {first.output} "{first.name}" {describe(first.type, first.shape)}'
    worst = (
        f"worst at [{','.join(map(str, first.worst))}]: {first.worst_actual}, "
        f"{'reference' if expected.framework else 'golden'} {first.worst_golden}"
    )
    if expected.framework:
        lines = [
            f"{subject}: {_by_yardstick(first, expected)}",
            *_distances(first, expected),
            worst,
        ]
    else:
        figures = [worst, _snr(first.snr_db)]
        if first.cosine is not None:
            figures.append(f"cosine {first.cosine:.4f}")
        if first.mismatches:
            figures.append(_remedy(failures))
        lines = [f"{subject}: {_by_tolerance(first, expected)}", "; ".join(figures)]
    more = f"; {len(failures) - 1} more failed, among the other outputs and input sets"
    return "\n".join([*lines, f"on {where}{more if failures[1:] else ''}"])


def _snr(decibels: float | None) -> str:
    return "no finite SNR" if decibels is None else f"SNR {decibels:.1f} dB"


def _by_tolerance(found: Accuracy, expected: Expected) -> str:
    tolerance = expected.tolerance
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


def _by_yardstick(found: Accuracy, expected: Expected) -> str:
    return _low_cosine(found, expected) or "further from the reference than atol=auto allows"


def _distances(found: Accuracy, expected: Expected) -> list[str]:
    def distance(snr_db: float | None, max_error: float | None) -> str:
        if max_error is None:
            return "has a NaN or an infinity"
        return f"{_snr(snr_db)}, largest error {max_error:.3g}" if max_error else "no error"

    tolerance = expected.tolerance
    return [
        f"IREE: {distance(found.snr_db, found.max_error)}",
        f"the framework: {distance(found.framework_snr_db, found.framework_max_error)}",
        f"allowed: {distance(tolerance.min_snr, tolerance.atol)}",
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
