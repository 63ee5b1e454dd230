"""TensorFlow and TFLite models with branches, ties, state or rounded activations."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from shark.frontends.weights import _weights_in, save_weights
from shark.system.files import sha256_of
from tests.suite import needs_framework

pytestmark = [needs_framework("tf"), needs_framework("tflite")]

LOOK = """
import json, keras, numpy as np, tensorflow as tf
from shark.frontends.tf.sources import wrap
from shark.frontends.tflite.model import TFLiteModel

def lite(function, inputs, owner=None, **options):
    traced = tf.function(function).get_concrete_function(*map(tf.constant, inputs))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([traced], owner or tf.Module())
    vars(converter).update(options)
    return converter.convert()

def nested(x, n):
    loop = lambda: tf.while_loop(lambda i, x: i < n, lambda i, x: (i + 1, x / 3), [0, x])[1]
    return tf.cond(tf.reduce_sum(x) / 2 > 100, lambda: x + x, loop), tf.argmax(x)

def look(model):
    tries = [[x, np.int32(0)], [x, np.int32(2)], [x * 100, np.int32(2)]]
    tries = [sorted(map(np.asarray, y), key=lambda a: a.ndim != len(model.spec.tensors[0].dims))
             for y in tries]
    picked = lambda outputs: [int(y) for y in outputs.values() if not y.ndim]
    return {
        "branches": model.branches(),
        "constant": model.compared_constants()[0],
        "taken": [sorted(model.observe(each).branches) for each in tries],
        "picked": picked(model.run(tries[0])) + picked(model.run_with_other_ties(tries[0])),
        "undefined": model.why_undefined([y * np.nan if y.ndim else y for y in tries[0]]),
    }

def sums(model):
    found = []
    for _ in range(2):
        with model.keeping_state():
            found += [float(*(y[0] for y in model.run([x]).values())) for _ in range(2)]
    return [model.stateful, *found]

x, n = np.float32([1, 2, 2, -1]), np.int32(2)
total = tf.Module()
total.sum = tf.Variable(np.zeros(4, "f4"))
four = [tf.TensorSpec([4])]
total.push = tf.function(lambda x: total.sum.assign_add(x) * 2, input_signature=four)
total.read = tf.function(lambda x: total.sum * x, input_signature=four)
tf.saved_model.save(total, "shared", {"push": total.push, "read": total.read})
open("total.tflite", "wb").write(lite(total.push.python_function, [x], total))
rnn = keras.layers.SimpleRNN(4, stateful=True)
keras.Sequential([keras.Input((3, 4), 2), rnn]).save("rnn.keras")

weights = np.random.default_rng(0).standard_normal((64, 64), "f4") / 5
dense = lambda x: tf.nn.relu(x @ weights)
hybrid = lite(dense, [weights[:1]], optimizations=[tf.lite.Optimize.DEFAULT])
open("hybrid.tflite", "wb").write(hybrid)
doubled, model = TFLiteModel(lite(lambda x: x + x, [x])), wrap(nested, [x, n])
[wide, _] = model.run_wide([x, n]).values()
json.dump({
    "tf": look(model),
    "tflite": look(TFLiteModel(lite(nested, [x, n]))),
    "sums": [sums(wrap(total.push, [x])), sums(TFLiteModel(open("total.tflite", "rb").read()))],
    "wide": float(wide[0]),
    "overflow": [doubled.why_undefined([x * np.float32(y)]) for y in (1e30, 1e38)],
}, open("seen.json", "w"))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("steps")
    ran = subprocess.run([sys.executable, "-c", LOOK], cwd=folder, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return folder


def test_branches_ties_state_and_the_f64_answer(folder):
    seen = json.loads((folder / "seen.json").read_text())
    for each in (seen["tf"], seen["tflite"]):
        then, otherwise, no_trips, some_trips = each["branches"]
        assert each["taken"] == [[otherwise, no_trips], [otherwise, some_trips], [then]]
        assert (each["constant"], each["picked"], each["undefined"]) == (200, [1, 2], "argmax")
    assert seen["sums"] == [[True, 2, 4, 2, 4]] * 2
    assert seen["wide"] == 1 / 3 / 3
    assert [bool(each) for each in seen["overflow"]] == [False, True]


def changed_in_tank(suite, name, change):
    """Put the row's entry in the tank, with `change(folder)` made to one of its files."""
    [built] = suite.cache.glob(f"entries/built/{name}_*/*/manifest.json")
    folder = shutil.copytree(built.parent, suite.tank / built.parent.parent.name)
    path, manifest = change(folder), json.loads(built.read_text())
    manifest["files"][path.name] = {"sha256": sha256_of(path), "size": path.stat().st_size}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    suite.row(name, framework=manifest["framework"])
    shutil.rmtree(suite.cache / "entries")


def without_stores(folder):
    lines = (path := folder / "static.mlir").read_text().splitlines()
    path.write_text("\n".join(line for line in lines if "util.global.store" not in line))
    return path


@pytest.mark.parametrize(
    "file", ["total.tflite", pytest.param("rnn.keras", marks=pytest.mark.long)]
)
def test_state_is_kept_from_call_to_call_and_losing_it_is_red(suite, folder, file):
    suite.row("m", framework="", source=folder / file)
    result = suite.case("m")
    assert result.outcome == "passed" and "as consecutive calls" in result.message, result.message
    changed_in_tank(suite, "m", without_stores)
    result = suite.case("m")
    assert result.stage == "compare" and result.failed_sets[0] == 1


@pytest.mark.long
def test_signatures_that_share_a_changing_variable_are_refused_together(suite, folder):
    result = suite.shark("check", folder / "shared").results[0]
    assert result["stage"] == "import" and "push changes variables" in result["message"]


def test_a_dynamic_range_model_passes_and_a_wrong_weight_fails(suite, folder):
    def with_wrong_weight(entry):
        [(name, stored)] = _weights_in(entry / "static.irpa")
        weights = stored.view(np.int8 if stored.size == 64 * 64 else np.float32).copy()
        weights[np.abs(weights).argmax()] = 0
        (entry / "static.irpa").unlink()
        return save_weights(entry / "static.irpa", {name: weights})

    suite.row("m", framework="", source=folder / "hybrid.tflite")
    result = suite.case("m")
    assert result.outcome == "passed", result.message
    changed_in_tank(suite, "m", with_wrong_weight)
    assert suite.case("m").stage == "compare"
