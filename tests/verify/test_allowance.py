"""What an output outside its row's tolerance is still allowed: rounding, and ties."""

import dataclasses

import numpy as np
import pytest

from shark.frontends.rounding import rounding_of
from shark.schema.entry import InputSet, Rounding, Tensor
from shark.schema.row import Row, Tolerance
from shark.verify import allowance
from shark.verify.compare import Expected, compare_output

GOLDEN = Tensor("y", "f32", (100,), "y.bin")
TYPICAL = InputSet((), (GOLDEN,), rounding=(Rounding(absolute=1e-3, overall=1e-4),))
EDGE = dataclasses.replace(TYPICAL, ring="edge")


@pytest.mark.parametrize(
    ("cells", "typical", "edge"),
    [
        ({}, 0.016, 0.032),
        ({"atol": 1e-5, "has_tolerance": True}, None, 0.032),
        ({"atol": 0.5, "has_tolerance": True}, None, 0.5),
        ({"atol": 0, "rtol": 0, "has_tolerance": True}, None, None),
    ],
)
def test_a_written_tolerance_holds_on_typical_sets_and_zero_on_all(cells, typical, edge):
    found = (allowance.for_output(Row(**cells), x, 0, [TYPICAL], False) for x in (TYPICAL, EDGE))
    assert [x and x.atol for x in found] == [typical, edge]


def test_the_rounding_of_a_huge_value_excuses_no_error_in_a_small_one():
    golden = np.float32([-1e9, 1, 2])
    rounding = rounding_of(golden, [golden + np.float64([30, 1e-7, 0])])
    allowed = allowance.allowance(Tolerance(0, 0), rounding, "edge", coarse=False)
    expected = Expected("y", golden, Tolerance(0, 0), allowance=allowed)
    assert compare_output(np.float32([-1e9 + 64, 1, 2]), expected).passed_by == "rounding"
    assert not compare_output(np.float32([-1e9, 1.01, 2]), expected).passed


@pytest.mark.parametrize(
    ("indices", "passes"),
    [
        ([3, 2, 0], True),
        ([3, 0, 1], False),  # another value
        ([3, 0, 0], False),  # one place twice
        ([0, 3, 2], False),  # out of order
        ([3, 0, 9], False),
        ([3, 0, -2], False),
    ],
)
def test_indices_may_point_at_any_of_the_tied_values(indices, passes):
    keys = np.float32([[5, 1, 5, 7]])
    expected = Expected("y", np.int64([[3, 0, 2]]), Tolerance(), keys=keys, axis=1)
    assert compare_output(np.int64([indices]), expected).passed == passes


def test_where_any_answer_could_be_right_a_nan_is_still_wrong():
    expected = Expected("y", np.float32([1, 2]), Tolerance(), any_answer=True)
    assert compare_output(np.float32([7, 2]), expected).passed_by == "default"
    assert not compare_output(np.float32([np.nan, 2]), expected).passed
