import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from shark.schema import tensors
from shark.schema.inputs import TYPES
from shark.schema.row import Tolerance
from shark.verify.compare import Expected, accuracy_of, compare_output, round_up

seeded = settings(derandomize=True, deadline=None, max_examples=200)
inf, nan = math.inf, math.nan


@pytest.mark.parametrize(
    ("actual", "golden", "passes"),
    [
        *((nan, 1, False), (1, nan, False), (nan, nan, True), (inf, inf, True)),
        *((-inf, inf, False), (1e38, inf, False), (inf, 1e38, False), (nan, inf, False)),
        *((110.5, 100, True), (111.5, 100, False), (90, 100.5, True), (-0.0, 0, True)),
    ],
)
def test_floats(actual, golden, passes):
    pair = np.float32([actual]), np.float32([golden])
    assert accuracy_of(*pair, Tolerance(0.1, 1)).passed == passes


@pytest.mark.parametrize(
    ("actual", "golden", "passes"),
    [((nan, nan), (nan, 0), True), ((nan, 0), (1, 0), False), ((inf, 1), (inf, 9), False)],
)
def test_a_complex_number_is_nan_if_either_part_is(actual, golden, passes):
    pair = (np.complex64([complex(*parts)]) for parts in (actual, golden))
    assert accuracy_of(*pair, Tolerance(0.1, 1)).passed == passes


@seeded
@given(st.data(), st.sampled_from(["i1", "i4", "i8", "u1", "u8"]), st.floats(0, 5))
def test_integers_agree_with_exact_arithmetic(data, dtype, atol):
    golden = data.draw(arrays.arrays(dtype, 3))
    near = golden + data.draw(arrays.arrays(dtype, 3, elements=st.integers(0, 6)))
    actual = data.draw(st.just(near) | arrays.arrays(dtype, 3))
    wrong = sum(abs(int(a) - int(g)) > int(atol) for a, g in zip(actual, golden, strict=True))
    assert accuracy_of(actual, golden, Tolerance(1e9, atol)).mismatches == wrong


@seeded
@given(st.data(), st.sampled_from([0, 2**-10, 0.5]), st.sampled_from([0, 2**-14, 1]))
@pytest.mark.slow
def test_floats_agree_with_exact_arithmetic(data, rtol, atol):
    finite = arrays.arrays("f2", 4, elements={"allow_nan": False, "allow_infinity": False})
    actual, golden = data.draw(finite), data.draw(finite)
    pairs = [(Fraction(float(a)), Fraction(float(g))) for a, g in zip(actual, golden, strict=True)]
    wrong = sum(abs(a - g) > Fraction(atol) + Fraction(rtol) * abs(g) for a, g in pairs)
    found = accuracy_of(actual, golden, Tolerance(rtol, atol))
    assert found.mismatches == wrong
    assert accuracy_of(actual, golden, Tolerance(rtol, round_up(found.atol_needed))).passed


def test_a_signless_result_takes_the_goldens_sign():
    found = compare_output(np.int8([-1]), Expected("y", np.uint8([255]), Tolerance(0, 0)))
    assert found.passed and found.bit_exact


def test_snr_and_cosine():
    found = accuracy_of(np.float32([3, 4.5]), np.float32([3, 4]), Tolerance())
    assert found.snr_db == pytest.approx(20)
    assert found.cosine == pytest.approx(27 / (5 * math.hypot(3, 4.5)))
    assert (found.worst, found.max_error, found.bit_exact) == ((1,), 0.5, False)


@seeded
@given(st.sampled_from(sorted(TYPES)), arrays.array_shapes(min_dims=0, min_side=0), st.randoms())
def test_every_type_is_stored_exactly(tmp_path_factory, element, shape, random):
    dtype, folder = tensors.dtype_of(element), tmp_path_factory.getbasetemp()
    raw = random.randbytes(math.prod(shape) * dtype.itemsize)
    array = np.frombuffer(raw, dtype).reshape(shape).T
    loaded = tensors.load(folder, tensors.save(folder, "t.bin", "t", array))
    assert (loaded.dtype, loaded.shape, loaded.tobytes()) == (dtype, array.shape, array.tobytes())


def test_blocks_and_mapped_files_give_the_figures_of_the_whole(tmp_path, monkeypatch):
    golden = np.random.default_rng(0).normal(size=(7, 150)).astype(np.float32)
    actual = golden.copy()
    actual[0, 3] += 0.1
    actual[5, 149] -= 2
    whole = accuracy_of(actual, golden, Tolerance())
    monkeypatch.setattr(tensors, "BLOCK_ELEMENTS", 64)
    monkeypatch.setattr(tensors, "_MAPPED_BYTES", 1)
    stored = [tensors.save(tmp_path, f"{n}.bin", "", x) for n, x in enumerate((actual, golden))]
    found = accuracy_of(*(tensors.load(tmp_path, each) for each in stored), Tolerance())
    assert (found.worst, found.mismatches, found.max_error) == ((5, 149), 2, whole.max_error)
    assert (found.snr_db, found.cosine) == pytest.approx((whole.snr_db, whole.cosine))


@pytest.mark.parametrize(
    ("row", "passes"), [([2, 0], True), ([1, 0.1], True), ([1, 0.2], False), ([0, 0], False)]
)
def test_min_cosine_holds_for_each_vector_along_the_last_axis(row, passes):
    golden = np.float32([[100, 100], [0, 0], [1, 0]])
    actual = np.float32([[100, 100], [0, 0], row])
    assert accuracy_of(actual, golden, Tolerance(0, inf, min_cosine=0.99)).passed == passes
    actual[0, 0] = nan
    assert not accuracy_of(actual, golden, Tolerance(0, inf, min_cosine=0.1)).passed
