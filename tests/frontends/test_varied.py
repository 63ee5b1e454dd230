"""The further input sets of a small model."""

import numpy as np
import pytest

from shark.frontends.inputs import draw
from shark.schema.inputs import parse_inputs
from tests import graphs
from tests.suite import typical

POOL = "(float[1,1,64] x) => (float[1,1,8] y) { y = MaxPool <kernel_shape=[8], strides=[8]> (x) }"


def checked(suite, text):
    graphs.parsed(suite.root / "m.onnx", text)
    result = suite.shark("check", "m.onnx").results[0]
    assert result["outcome"] == "passed", result["message"]
    return len(typical(result))


def test_the_last_element_under_a_pool_shows_in_a_varied_set_and_not_in_the_usual_two(suite):
    count = checked(suite, POOL)
    [entry] = suite.cache.glob("entries/built/*/[!.]*")
    inputs = [np.fromfile(entry / f"static{n}_input0.bin", np.float32) for n in range(count)]
    shows = [x[-8:].argmax() == 7 for x in inputs]
    assert not any(shows[:2]) and any(shows[2:])


@pytest.mark.parametrize(
    "text",
    [
        "(float[70000] x) => (float[70000] y) { y = Relu (x) }",
        # It has two answers that are not zero, and a set that repeats one would get it refused.
        "(float[1] x) => (float[1] y) { y = Sign (x) }",
    ],
)
def test_a_large_model_and_one_with_no_other_answers_keep_two_sets(suite, text):
    assert checked(suite, text) == 2


def test_varied_inputs_keep_to_their_ranges_and_masks():
    spec = parse_inputs("x:f32[9,9]=2..3 ids:i64[9]=5..7 q:ui8[9,9] mask:i1[2,9]=mask s:f16[]")
    sets = [draw.generate(spec, seed) for seed in draw.VARIED_SEEDS]
    x, ids, pixels, masks, _ = map(np.stack, zip(*sets, strict=True))
    assert 2 <= x.min() < 2.1 and 2.9 < x.max() <= 3 and set(ids.flat) == {5, 6, 7}
    assert pixels.min() < 20 and pixels.max() > 235
    assert (np.diff(masks.astype(int)) <= 0).all() and set(masks.sum(-1).flat) == set(range(1, 10))
