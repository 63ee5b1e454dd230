"""TensorFlow and TFLite, from saved files. `make models` covers recipes."""

import subprocess
import sys

import pytest

SAVE = """
import keras, tensorflow as tf
x = keras.Input((8,))
dense = lambda: keras.layers.Dense(40)(x)
model = keras.Model(x, {"z": dense(), "a": dense()})
model.save("m.keras")
model.export("saved")
open("m.tflite", "wb").write(tf.lite.TFLiteConverter.from_saved_model("saved").convert())
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    subprocess.run([sys.executable, "-c", SAVE], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.mark.parametrize(
    ("file", "dynamic"), [("m.keras", "passed"), ("saved", "passed"), ("m.tflite", "skipped")]
)
def test_two_outputs_of_one_shape_keep_their_order(suite, saved, file, dynamic):
    ran = suite.shark("check", saved / file)
    assert [result["outcome"] for result in ran.results] == ["passed", dynamic], ran.output
    assert len({each["name"] for each in ran.results[0]["accuracy"]}) == 2
    assert list(suite.cache.rglob("static.irpa"))
    assert str(suite.root.parent) not in next(suite.cache.rglob("static.mlir")).read_text()
