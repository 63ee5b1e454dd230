"""ONNX files that are old, large, or not made of tensors alone."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

from shark.frontends.onnx import files
from tests.held import BOTH, STATIC, check, is_refused  # noqa: F401

# ruff: noqa: F811

RNG = np.random.default_rng(0)


def model_of(text, opset=18, ir=9, **shapes):
    model = onnx.parser.parse_model(f'<ir_version: {ir}, opset_import: ["": {opset}]> g {text}')
    for name, shape in shapes.items():
        array = RNG.standard_normal(shape).astype("f4")
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def test_an_opset_that_onnx_runtime_lacks_passes_under_any_name(check):
    text = """(float[n,3,4] x, float[3] shift, float[12,4] w, float[4] b) => (float[n,4] y) {
        s = Add<broadcast=1, axis=1>(x, shift)
        f = Flatten(s)
        y = Gemm<broadcast=1>(f, w, b) }"""
    model = model_of(text, opset=6, ir=3, shift=3, w=(12, 4), b=4)
    Path("model.pb").write_bytes(model.SerializeToString())
    assert check("model.pb") == BOTH


def test_what_cannot_be_run_is_not_irees_fault(check):
    sequence = "(float[4] x) => (seq(float[1]) y) { y = SplitToSequence(x) }"
    onnx.save(model_of(sequence), "sequence.onnx")
    assert is_refused(check("sequence.onnx"), "sequence", "extract_model")
    onnx.save(model_of("(float[4] x) => (float[4] y) { y = Unheard(x) }"), "unheard.onnx")
    assert is_refused(check("unheard.onnx"), "ONNX Runtime cannot load")


def test_weights_may_stay_on_disk_behind_a_link(check, monkeypatch):
    monkeypatch.setattr(files, "_MOST_IN_GRAPH", 0)
    text = "(float[2,64] x) => (float[2,32] y) { p = MatMul(x, w)\n y = Add(p, b) }"
    model = model_of(text, opset=13, w=(64, 32), b=32)
    onnx.save(model, "m.onnx", save_as_external_data=True, location="data", size_threshold=0)
    Path("data").symlink_to(Path("data").rename("blob"))
    assert [tensor.name for tensor in files.on_disk(files.read(Path("m.onnx"))[0])] == ["w"]
    assert check("m.onnx") == STATIC


@pytest.mark.long
def test_a_model_of_over_2_gb_passes(suite):
    rows = 540_000
    text = "(int64[8] ids) => (float[8,1024] y) { g = Gather(table, ids)\n y = Tanh(g) }"
    model = model_of(text)
    table = model.graph.initializer.add(name="table", data_type=1, dims=(rows, 1024))
    table.data_location = onnx.TensorProto.EXTERNAL
    table.external_data.add(key="location", value="data")
    block = RNG.standard_normal((1000, 1024), np.float32)
    with Path("data").open("wb") as file:
        for number in range(rows // 1000):
            (block + np.float32(number / 1000)).tofile(file)
    Path("large.onnx").write_bytes(model.SerializeToString())
    ran = suite.shark("check", "large.onnx")
    assert Path("data").stat().st_size > 2**31 and ran.status == 0, ran.output
