"""TensorFlow and TFLite, from saved files. `make models` covers recipes."""

import subprocess
import sys

import pytest

from tests.suite import needs_framework

pytestmark, tflite = needs_framework("tf"), needs_framework("tflite")

SAVE = """
import keras, tensorflow as tf
x = keras.Input((8,))
dense = lambda: keras.layers.Dense(40)(x)
model = keras.Model(x, {"z": dense(), "a": dense()})
model.save("m.keras")
model.export("saved")
open("m.tflite", "wb").write(tf.lite.TFLiteConverter.from_saved_model("saved").convert())

keras.Sequential([keras.Input((3, 4)), keras.layers.SimpleRNN(4)]).save("loop.keras")
keras.Sequential([keras.Input((8,)), keras.layers.Dense(8, "gelu")]).save("gelu.keras")

class Codec(tf.Module):
    def __init__(self):
        self.table = tf.Variable(tf.random.normal([5, 60], seed=0))
        self.up = tf.Variable(tf.random.normal([60, 6], seed=1))

    @tf.function(input_signature=[tf.TensorSpec([3], tf.int32)])
    def encode(self, ids):
        return {"code": tf.tanh(tf.gather(self.table, ids))}

    @tf.function(input_signature=[tf.TensorSpec([2, 60])])
    def decode(self, code):
        return {"out": code @ self.up}

codec = Codec()
tf.saved_model.save(codec, "codec", {"encode": codec.encode, "decode": codec.decode})
open("codec.tflite", "wb").write(tf.lite.TFLiteConverter.from_saved_model("codec").convert())
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    subprocess.run([sys.executable, "-c", SAVE], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.mark.parametrize(
    ("file", "dynamic"),
    [("m.keras", "passed"), ("saved", "passed"), pytest.param("m.tflite", "skipped", marks=tflite)],
)
@pytest.mark.long
def test_two_outputs_of_one_shape_keep_their_order(suite, saved, file, dynamic):
    ran = suite.shark("check", saved / file)
    assert [result["outcome"] for result in ran.results] == ["passed", dynamic], ran.output
    assert len({each["name"] for each in ran.results[0]["accuracy"]}) == 2
    assert list(suite.cache.rglob("static.irpa"))
    assert str(suite.root.parent) not in next(suite.cache.rglob("static.mlir")).read_text()


@pytest.mark.parametrize("file", ["codec", pytest.param("codec.tflite", marks=tflite)])
def test_each_signature_is_checked_and_named(suite, saved, file):
    ran = suite.shark("check", saved / file)
    assert ran.status == 0 and "passed in decode, encode" in ran.output, ran.output


@tflite
def test_a_row_can_choose_a_signature(suite, saved):
    ran = suite.shark("check", f"{saved}/codec.tflite#encode")
    assert {each["function"] for each in ran.results[0]["accuracy"]} == {"encode"}
    assert "it has decode, encode" in suite.shark("check", f"{saved}/codec.tflite#x").output


@pytest.mark.long
def test_a_loop_and_a_gelu_with_open_sizes_are_imported(suite, saved):
    static = suite.shark("check", saved / "loop.keras", "--inputs=batch=2").results[0]
    assert static["outcome"] == "passed", static["message"]
    static, dynamic = suite.shark("check", saved / "gelu.keras", "--atol=auto").results
    assert (static["outcome"], dynamic["outcome"]) == ("passed", "passed"), dynamic["message"]


@tflite
def test_a_tflite_files_open_size_is_fixed(suite, saved):
    ran = suite.shark("check", saved / "m.tflite", "--inputs=batch=3")
    assert ran.results[0]["accuracy"][0]["shape"] == [3, 40], ran.output
