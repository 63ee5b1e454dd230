"""A source's model, with the head that generates."""

import dataclasses
from pathlib import Path
from typing import Any

from transformers.models.auto import modeling_auto

from shark.errors import UsageError
from shark.frontends.protocol import Request
from shark.frontends.torch import sources
from shark.frontends.torch.transformers import load_config
from shark.schema.source import Source, parse_source


def load(request: Request) -> Any:
    """In f32. Seeded weights have the scale at which every layer shows in the logits."""
    source, path = parse_source(request.source), Path(request.download)
    model: Any = sources.load(dataclasses.replace(source, task=_task(source, path)), path)
    return model.module


def _task(source: Source, path: Path) -> str:
    config = load_config(source, path)
    heads = {"text-generation": modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES}
    if config.is_encoder_decoder:
        heads = {
            "text2text-generation": modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
            "speech-seq2seq": modeling_auto.MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING_NAMES,
        }
    # BERT and its kin have a head that generates, but attend both ways unless told otherwise.
    masked = config.model_type in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
    causal = not masked or config.is_encoder_decoder or getattr(config, "is_decoder", False)
    for task, architectures in heads.items():
        if causal and config.model_type in architectures:
            return task
    raise UsageError(
        f"#generate needs a decoder or an encoder-decoder, and {config.model_type} is neither"
    )
