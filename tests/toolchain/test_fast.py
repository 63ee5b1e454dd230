"""The preset `fast`."""

import re
from pathlib import Path

import numpy as np
import pytest

from shark.toolchain import fast
from shark.toolchain.operators import names_if_readable
from tests.programs import matmuls, rotation

CACHING = "--device_allocator=caching"
TILED = ["data-tiling", "weights-once"]


@pytest.mark.parametrize(
    ("operation", "shape", "kind", "presets"),
    [
        ("torch.aten.conv2d", "static", "cpu", ["nhcw-nhwc", "img2col", *TILED]),
        ("onnx.Conv", "dynamic", "cpu", ["img2col", *TILED]),
        ("stablehlo.convolution", "static", "cpu", ["img2col", *TILED]),
        ("torch.aten.linear", "static", "cpu", TILED),
        ("onnx.LSTM", "dynamic", "cpu", TILED),
        ("stablehlo.convert", "static", "cpu", []),
        ("onnx.Conv", "static", "vulkan", []),
    ],
)
def test_it_goes_by_the_operations_the_shape_and_the_device(operation, shape, kind, presets):
    chosen = fast.choose([operation], (), shape, kind)
    assert [flag for flag in chosen.compiler if not flag.startswith("-")] == presets


def test_a_flag_that_is_given_beats_its_rival():
    own = ("--iree-opt-data-tiling", "--iree-codegen-tuning-spec-path=mine.mlir")
    given = fast.Flags(("fast", *own), ("--device_allocator=debug",))
    chosen = fast.Flags(("img2col", *TILED), (CACHING,))
    assert fast.written_out(given, chosen) == fast.Flags(("img2col", *own), given.runtime)


def test_a_result_has_its_flags_in_full_even_once_the_caches_note_is_damaged(suite):
    x = rotation(16)
    suite.entry("product", matmuls(16, 1), [x], [np.matmul(x, x)], cells={"flags_cpu": "fast"})
    suite.entry("sum", cells={"flags": "FAST"})
    product, plain = suite.case("product"), suite.case("sum")
    assert (product.outcome, plain.outcome) == ("passed", "passed")
    assert "early-data-tiling" in " ".join(product.flags)
    assert "tiling" not in " ".join(plain.flags)
    assert CACHING in product.run_flags and CACHING in plain.run_flags
    notes = list((suite.cache / "operations").iterdir())
    for note in notes:
        note.write_text("{")
    assert len(notes) == 2 and suite.case("product").flags == product.flags


def test_syntax_that_the_bindings_lack_still_shows_its_operations(tmp_path):
    (path := tmp_path / "m.mlir").write_text("%0 = linalg.conv_2d new syntax")
    assert "linalg.conv_2d" in names_if_readable(path)


def test_the_tuning_spec_has_one_sequence_since_iree_can_hang_on_more():
    spec = Path(fast.__file__).with_name("weights_once.mlir").read_text()
    assert len(re.findall(r"transform\.named_sequence", spec)) == 1
