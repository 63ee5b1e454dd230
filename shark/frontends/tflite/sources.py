"""The kinds of source that load into TFLite: its own files, and TensorFlow models."""

from pathlib import Path
from typing import Any

from shark.frontends import seeding
from shark.frontends.model import Model, call_recipe
from shark.frontends.tflite.model import TFLiteModel
from shark.schema.source import Source


def load(source: Source, path: Path) -> Model:
    if source.is_file and path.suffix.lower() == ".tflite":
        return TFLiteModel(path.read_bytes())
    if source.scheme != "py":
        from shark.frontends.tf import sources as tf_sources

        return _convert(tf_sources.load(source, path), source.int8)
    made, example = call_recipe(source)
    if isinstance(made, bytes):
        return TFLiteModel(made)
    from shark.frontends.tf import sources as tf_sources

    return _convert(tf_sources.wrap(made, example), source.int8)


def _convert(model: Any, int8: bool) -> TFLiteModel:
    import tensorflow as tf

    converter = tf.lite.TFLiteConverter.from_concrete_functions([model.frozen()])
    if int8:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: (
            seeding.generate(model.spec, seed) for seed in range(100, 108)
        )
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.int8
    converted = TFLiteModel(converter.convert())
    converted.param_count = model.param_count
    return converted
