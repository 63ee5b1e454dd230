import csv
import json

import numpy as np
import pytest

from shark.diagnose.reference import one_step_off
from shark.store import manifests
from shark.store.cache import Cache
from tests import faults, graphs
from tests.pipeline.test_reproducers import replay
from tests.programs import BF16, X
from tests.suite import needs_framework

TORCH = """
from torch import nn
class make(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.shared, self.b = nn.Linear(8, 9), nn.Tanh(), nn.Sequential(nn.Linear(9, 7))

    def forward(self, input):
        return self.shared(self.b(self.shared(self.a(input))))
"""
KERAS = """
import keras
def make():
    layers = [keras.layers.Dense(24, "tanh", name=name) for name in ("first", "second", "third")]
    return keras.Sequential([keras.Input((16,), batch_size=1), *layers])
"""


def plant(suite, word, factor=1.02):
    assert suite.shark("build").status == 0
    [entry] = manifests.cached_entries(
        Cache(suite.cache), next(suite.cache.glob("entries/built/*"))
    )
    sites = faults.sites((entry.path / "static.mlir").read_text())
    faults.plant(
        entry, max(line for line, place in sites.items() if word in place), suite.tank, factor
    )


def written(suite, name):
    [path] = suite.root.glob(f"shark_analysis/*/{name}")
    return path


def culprit(suite):
    return json.loads(written(suite, "layers.json").read_text())["culprit"]


@pytest.fixture
def onnx_row(suite):
    graphs.dense(suite.root / "m.onnx", layers=4)
    suite.row("m", framework="onnx", source="m.onnx")


def test_a_sound_model_has_no_culprit(suite, onnx_row):
    ran = suite.shark("layers", "m", "--dynamic", "--channels")
    assert ran.status == 0 and "no layer is at fault" in ran.output, ran.output
    with written(suite, "layers.csv").open() as file:
        names = [row["layer"] for row in csv.DictReader(file)]
    assert names == [f"{kind}{n}" for n in range(4) for kind in ("product", "tanh")]
    assert len(written(suite, "channels.csv").read_text().splitlines()) == 1 + 8 * 16
    assert written(suite, "layers.png").stat().st_size


def test_the_culprit_is_saved_small_and_fails_by_itself(suite, onnx_row):
    plant(suite, "product2")
    assert "shark layers m --framework=onnx --device=cpu" in suite.test("-k", "static").output
    ran = suite.shark("layers", "m")
    assert (ran.status, culprit(suite)) == (1, "product2"), ran.output
    small = written(suite, "layer_onnx_static_cpu")
    assert (small / "static.mlir").read_text().count("onnx.MatMul") == 1
    assert replay(small).returncode == 1
    suite.url = written(suite, "tank")
    assert (
        suite.test(f"--models={written(suite, 'layer.csv')}").result("layer")["stage"] == "compare"
    )


@pytest.mark.parametrize("ledger", [True, False], ids=["today", "earlier release"])
@pytest.mark.long
def test_a_second_run_replaces_its_own_files_and_no_others(suite, onnx_row, ledger):
    plant(suite, "product2")
    suite.shark("layers", "m")
    folder = written(suite, "layers.json").parent
    notes = {folder / x / "notes.txt" for x in ("tank", "layer_onnx_static_cpu", "")}
    for path in (*notes, folder / "channels.txt"):
        path.write_text("mine")
    if not ledger:
        (folder / ".shark_layers").unlink()
    plant(suite, "product2", factor=1.0)
    assert suite.shark("layers", "m", "--update_tank").status == 0
    assert set(folder.glob("*/*")) | {folder / "notes.txt"} == notes
    (folder / "layer.csv").write_text("mine")
    ran = suite.shark("layers", "m")
    assert ran.status == 2 and (folder / "layer.csv").read_text() == "mine"


@pytest.mark.long
def test_a_second_build_gives_the_layers_where_there_is_no_framework(suite):
    mlir = """func.func @forward(%x: tensor<4xf32>) -> tensor<4xf32> {
      %0 = math.sin %x : tensor<4xf32> loc("first")
      %1 = math.tanh %0 : tensor<4xf32> loc("second")
      %2 = math.exp %1 : tensor<4xf32>
      return %2 : tensor<4xf32>
    }"""
    suite.entry("m", mlir, [X], [np.exp(np.tanh(np.sin(X)))])
    assert "give --against" in suite.shark("layers", "m").output
    wrong = 'f=$1; shift; sed s/math.tanh/math.erf/ "$f" | "$REAL" - "$@"'
    suite.wrap("iree-compile", f'case "$*" in *min-max*) {wrong} ;; *) exec "$REAL" "$@" ;; esac')
    assert suite.shark("layers", "m", "--against=data-tiling").status == 0
    ran = suite.shark("layers", "m", "--flags=--iree-llvmcpu-use-fast-min-max-ops")
    assert (ran.status, culprit(suite)) == (1, "second"), ran.output
    assert replay(written(suite, "layer_torch_static_cpu")).returncode == 0  # IREE itself is right


@pytest.mark.long
def test_a_fault_that_exposing_hides_is_found_by_cutting(suite, onnx_row):
    # Like a fault in a fusion: it strikes only where the layer's value is not also returned.
    assert suite.shark("build").status == 0
    several = "grep -q 'func.func @main.*-> (.*,' \"$1\""
    mlir = next(suite.cache.glob("entries/built/*/*/static.mlir")).read_text()
    assert mlir.count('"onnx.Tanh"') == 4
    spoil = 'awk \'/onnx.Tanh/ && ++n == 2 { sub(/Tanh/, "Erf") } 1\' "$1" > spoilt.mlir'
    script = f'{several} && exec "$REAL" "$@"; {spoil}; shift; exec "$REAL" spoilt.mlir "$@"'
    suite.wrap("iree-compile", script)
    ran = suite.shark("layers", "m")
    assert "hides the fault" in ran.output and culprit(suite) == "tanh1", ran.output
    assert "does not fail by itself" in ran.output and not list(suite.root.glob("*/*/layer_*"))


def test_a_loss_of_precision_is_blamed_on_the_first_product(suite, onnx_row):
    suite.shark("layers", "m", f"--flags={' '.join(BF16)}")
    assert culprit(suite) == "product0"


@pytest.mark.parametrize(
    ("framework", "recipe", "word", "name"),
    [
        ("torch", TORCH, '"b.0"', "b.0"),
        pytest.param("tf", KERAS, "/second", "second", marks=needs_framework("tf")),
        pytest.param(
            "tflite",
            KERAS,
            "second/Tanh",
            "sequential/second/Tanh",
            marks=needs_framework("tflite"),
        ),
    ],
    ids=["torch", "tf", "tflite"],
)
@pytest.mark.long
def test_a_planted_fault_is_located_in_each_framework(suite, framework, recipe, word, name):
    (suite.root / "recipe.py").write_text(recipe)
    inputs = "input:f32[2,8]" if framework == "torch" else ""
    # Without the tag, a fresh import would take the place of the entry that has the fault.
    suite.row(
        "m", framework=framework, source="py:recipe:make", inputs=inputs, tags="self-contained"
    )
    plant(suite, word)
    ran = suite.shark("layers", "m")
    assert culprit(suite) == name, ran.output
    assert framework != "torch" or "shared (call 2)" in ran.output


QUANTISED = """(float[512,64] x) => (float[512,64] y) {
  [product] m = MatMul(x, w)
  [quantise] q = QuantizeLinear(m, step, zero)
  [dequantise] d = DequantizeLinear(q, step, zero)
  [tanh] y = Tanh(d)
}"""


@pytest.mark.long
def test_a_value_that_rounds_the_other_way_is_no_fault_and_a_wrong_layer_after_it_is(suite):
    weights = np.float32(np.random.default_rng(0).normal(0, 0.12, (64, 64)))
    graphs.parsed(
        suite.root / "m.onnx", QUANTISED, w=weights, step=np.float32(0.03), zero=np.int8(0)
    )
    suite.row("m", framework="onnx", source="m.onnx", atol="1e-4")  # with none, it would pass
    # As a sum in another order would, this moves each product by a few of its last bits.
    plant(suite, "product", 1 + 1e-5)
    ran = suite.shark("layers", "m")
    assert "fails" in ran.output and culprit(suite) is None, ran.output
    assert "in quantise, values round the other way" in ran.output
    assert suite.shark("layers", "m", "--atol=0.04").status == 0
    plant(suite, "tanh")
    suite.shark("layers", "m", "--update_tank")
    assert culprit(suite) == "tanh"


def test_what_is_one_step_off():
    steps = np.int8(np.arange(100) % 20)
    once = steps + (np.arange(100) == 7)
    assert (
        one_step_off(once, steps)
        == one_step_off(np.float32(0.3) * once, np.float32(0.3) * steps)
        == 1
    )
    assert one_step_off(steps + 2 * (once - steps), steps) == 0
    assert one_step_off(np.int32(once), np.int32(steps)) == 0
    assert one_step_off(np.where(once == steps, steps, np.nan), np.float32(steps)) == 0
