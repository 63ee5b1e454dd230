"""The files that TensorFlow's users hold."""

from pathlib import Path

import numpy as np
import pytest

from tests.held import BOTH, STATIC, check, is_refused  # noqa: F401

# ruff: noqa: F811

tf = pytest.importorskip("tensorflow")
keras = pytest.importorskip("keras")
WEIGHTS = np.random.default_rng(0).standard_normal((8, 4)).astype("f4")


def dense(*layers):
    return keras.Sequential([keras.Input((8,)), keras.layers.Dense(4, "tanh"), *layers])


def write_graph(name, shape, weights=tf.constant):
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, shape, "images")
        tf.nn.tanh(x @ weights(WEIGHTS), name="head/output")
    Path(name).write_bytes(graph.as_graph_def().SerializeToString())


@pytest.mark.long
def test_keras_files_and_frozen_graphs_pass_under_any_name(check):
    dense().save("legacy.h5")
    assert check(Path("legacy.h5").rename("legacy.model")) == BOTH
    write_graph("frozen.pb", (None, 8))
    assert check("frozen.pb") == BOTH
    write_graph("shapeless.pb", None)
    assert check("shapeless.pb", "--inputs=x:f32[2,8]") == STATIC
    dense().export("saved", verbose=False)
    assert check("saved/saved_model.pb") == BOTH


def test_what_cannot_be_run_is_refused_with_the_way_on(check):
    dense().save_weights("m.weights.h5")
    assert is_refused(check("m.weights.h5"), "has weights and no model", "load_weights")
    dense(keras.layers.Lambda(lambda x: x * 2)).save("code.h5")
    assert is_refused(check("code.h5"), "Lambda", "recipe")
    write_graph("unfrozen.pb", (2, 8), tf.compat.v1.Variable)
    assert is_refused(check("unfrozen.pb"), "convert_variables_to_constants")
    tf.saved_model.save(tf.Module(), "bare")
    assert is_refused(check("bare"), "without a signature", "signatures=")
    function = tf.function(tf.math.erf).get_concrete_function(tf.TensorSpec((2, 8)))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], tf.Module())
    converter.target_spec.supported_ops = [tf.lite.OpsSet.SELECT_TF_OPS]
    Path("flex.tflite").write_bytes(converter.convert())
    assert is_refused(check("flex.tflite"), "FlexErf", "SELECT_TF_OPS")
