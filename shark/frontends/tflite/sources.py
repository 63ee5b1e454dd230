"""The kinds of source that load into TFLite: its own files, and TensorFlow models."""

import copy
from pathlib import Path
from typing import Any

from shark.errors import StageError, UsageError
from shark.frontends import specs
from shark.frontends.inputs import draw
from shark.frontends.model import Example, call_recipe
from shark.frontends.tflite import flat as flats
from shark.frontends.tflite.model import TFLiteModel
from shark.schema.source import Source


def load(source: Source, path: Path) -> list[TFLiteModel]:
    if source.kind == ".tflite":
        models = _signatures(path.read_bytes(), source)
        if original := dict(source.options).get("original"):
            _link_originals(models, path.parent / original, source)
        return models
    made, example = call_recipe(source) if source.scheme == "py" else (None, ())
    if isinstance(made, bytes):
        models = _signatures(made, source)
        models[0].examples = specs.examples_of(example, models[0].spec)
        return models
    from shark.frontends.tf import sources as tf_sources

    if source.scheme == "py":
        return [_convert(tf_sources.wrap(made, example), source.int8)]
    return [_convert(model, source.int8) for model in tf_sources.load(source, path)]


def _signatures(content: bytes, source: Source) -> list[TFLiteModel]:
    """A model for each signature. The interpreter and the converter both start from subgraph 0."""
    whole = TFLiteModel(content)
    if len(whole.reference.get_signature_list()) < 2 and not source.function:
        return [whole]
    flat = flats.read(content)
    graphs, signatures, models = flat.subgraphs, flat.signatureDefs or [], []
    entries = {each.subgraphIndex for each in signatures}
    for signature in signatures:
        chosen = graphs[signature.subgraphIndex]
        # The others keep their places, since loops and branches go by number.
        flat.subgraphs = [chosen if n in {0, *entries} else x for n, x in enumerate(graphs)]
        own = copy.copy(signature)
        own.subgraphIndex, own.signatureKey, flat.signatureDefs = 0, b"main", [own]
        models.append(TFLiteModel(flats.write(flat)))
        models[-1].function = signature.signatureKey.decode()
    if not source.function and sum(model.stateful for model in models) > 1:
        raise StageError(
            "unsupported: several signatures have variables, and each would get a copy of its own",
            "setup",
            advice=["to check one function alone, end the source with #NAME"],
        )
    return models or [whole]


def _link_originals(models: list[TFLiteModel], path: Path, source: Source) -> None:
    if not path.is_file():
        raise UsageError(f"the original {path} does not exist")
    originals = {each.function: each for each in _signatures(path.read_bytes(), source)}
    for model in models:
        model.original, model.files = originals.get(model.function), [path]


def _convert(model: Any, int8: bool) -> TFLiteModel:
    import tensorflow as tf

    function, owner = model.frozen(), None
    if model.stateful:
        owner = tf.Module()
        owner.state = list(function.variables)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], owner)
    if int8:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: (
            draw.generate(model.spec, seed) for seed in range(100, 108)
        )
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.int8
    converted = TFLiteModel(converter.convert(), model)
    converted.param_count, converted.function = model.param_count, model.function
    converted.examples = [Example(converted.quantise(each.inputs)) for each in model.examples]
    return converted
