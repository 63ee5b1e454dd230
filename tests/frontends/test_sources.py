"""The kinds of source that the other files here do not reach."""

import importlib.util

import pytest

from tests import graphs, hub
from tests.suite import needs_framework

RECIPES = """
def keras_model():
    import keras
    return keras.Sequential([keras.Input((8,)), keras.layers.Dense(6, "tanh")])

def onnx_model(layers):
    from pathlib import Path
    from tests import graphs
    graphs.dense(Path(".made/m.onnx"), layers=layers)
    return ".made/m.onnx"
"""
# torchvision needs a torch build of its own, so these run where the `vision` extra is installed.
vision = pytest.mark.skipif(not importlib.util.find_spec("timm"), reason="needs the vision extra")


def passes(suite, source, **cells):
    suite.row("m", source=source, **cells)
    result = suite.case("m")
    assert result.outcome == "passed", result.message
    return result


@pytest.mark.long
def test_a_transformers_model_on_the_hub_with_a_task(suite, monkeypatch):
    import transformers

    sizes = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.BertConfig(
        num_hidden_layers=1, vocab_size=50, initializer_range=0.5, **sizes
    )
    transformers.BertForTokenClassification(config).save_pretrained(suite.root / "saved")
    hub.store(monkeypatch, suite.root / "hub", "org/tiny", suite.root / "saved")
    result = passes(suite, "hf:org/tiny#token-classification", inputs="batch=1 seq=8")
    assert (result.revision, result.accuracy[0].shape) == (hub.COMMIT, (1, 8, 2))


def test_an_onnx_file_on_the_hub(suite, monkeypatch):
    graphs.dense(suite.root / "saved/m.onnx")
    hub.store(monkeypatch, suite.root / "hub", "org/tiny", suite.root / "saved")
    assert passes(suite, "hf:org/tiny/m.onnx", framework="onnx").revision == hub.COMMIT
    suite.row("m", source="hf:org/tiny/absent.onnx", framework="onnx")
    assert "org/tiny has no absent.onnx" in suite.case("m").message


def test_an_onnx_recipe_with_an_option(suite):
    (suite.root / "recipes.py").write_text(RECIPES)
    assert passes(suite, "py:recipes:onnx_model?layers=2", framework="onnx").param_count == 512


@needs_framework("tflite")
@pytest.mark.long
def test_a_keras_recipe_quantised_for_tflite(suite):
    (suite.root / "recipes.py").write_text(RECIPES)
    result = passes(suite, "py:recipes:keras_model#int8", framework="tflite", atol="0")
    assert result.data_type == "i8" and result.accuracy[0].bit_exact
    result = passes(suite, "py:recipes:keras_model#int8", framework="tflite", atol="auto")
    assert 20 < result.accuracy[0].framework_snr_db < 60


@needs_framework("tf")
@pytest.mark.long
def test_a_keras_application(suite):
    source = "keras:MobileNet?alpha=0.25&input_shape=[32,32,3]&classes=5"
    result = passes(suite, source, framework="tf", inputs="batch=1")
    assert result.accuracy[0].shape == (1, 5) and result.tags == ("seeded",)


@vision
@pytest.mark.parametrize("source", ["torchvision:squeezenet1_1", "timm:test_resnet"])
def test_a_seeded_vision_model(suite, source):
    assert passes(suite, f"{source}?num_classes=5", inputs="batch=1").accuracy[0].shape == (1, 5)
