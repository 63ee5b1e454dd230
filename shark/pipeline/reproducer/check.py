"""Holds an output to its golden, where iree-run-module cannot. Exits with 1 if it fails.

    compare.pyz ACTUAL TYPE GOLDEN TYPE SHAPE LIMITS [--allowance LIMITS] [--any_answer]
                [--ties KEYS TYPE SHAPE AXIS]

LIMITS is rtol=R,atol=A[,min_snr=DB][,min_cosine=C]. In a reproducer this is the `__main__.py` of
compare.pyz, beside a copy of the suite's comparison.
"""

import argparse
import dataclasses
import sys
from pathlib import Path

from shark.schema import tensors
from shark.schema.entry import Tensor
from shark.schema.row import Tolerance
from shark.verify.compare import Expected, compare_output, explain_mismatch


def _limits(text: str) -> Tolerance:
    return Tolerance(**{name: float(x) for name, x in (x.split("=") for x in text.split(","))})


def _load(file: str, element: str, sizes: str) -> tensors.Array:
    shape = tuple(int(size) for size in sizes.split("x") if size)
    return tensors.load(Path(), Tensor("", element, shape, file))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("actual", "actual_type", "golden", "golden_type", "shape"):
        parser.add_argument(name)
    parser.add_argument("limits", type=_limits)
    parser.add_argument("--allowance", type=_limits)
    parser.add_argument("--any_answer", action="store_true")
    parser.add_argument("--ties", nargs=4)
    given = parser.parse_args()
    expected = Expected(
        name=given.golden,
        golden=_load(given.golden, given.golden_type, given.shape),
        tolerance=given.limits,
        output_type=given.actual_type,
        allowance=given.allowance,
        any_answer=given.any_answer,
    )
    if given.ties:
        keys, axis = _load(*given.ties[:3]), int(given.ties[3])
        expected = dataclasses.replace(expected, keys=keys, axis=axis)
    actual = _load(given.actual, given.actual_type, given.shape)
    if not (accuracy := compare_output(actual, expected)).passed:
        sys.exit(f"[FAILED] {explain_mismatch([accuracy], expected)}")
