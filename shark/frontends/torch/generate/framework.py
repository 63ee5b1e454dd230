"""transformers' own model and `generate`: the goldens, and the baseline for timings."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto

from shark.errors import UsageError
from shark.frontends.protocol import Request
from shark.frontends.torch import eager, sources
from shark.frontends.torch.eager import to_numpy, to_torch
from shark.frontends.torch.transformers import load_config
from shark.schema.source import Source, parse_source
from shark.schema.tensors import Array


def load(request: Request) -> Any:
    """In f32. Seeded weights have the scale at which every layer shows in the logits."""
    source = parse_source(request.source, Path(request.home))
    path = Path(request.home, request.download or source.name)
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


def start_token(model: Any) -> int:
    """What an encoder-decoder's decoder is given first."""
    for name in ("decoder_start_token_id", "bos_token_id", "pad_token_id"):
        if (token := getattr(model.config, name, None)) is not None:
            if token >= vocabulary(model):
                raise UsageError(f"{name} is {token}, outside a vocabulary of {vocabulary(model)}")
            return int(token)
    raise UsageError("the model names no first token: add decoder_start_token_id=0 to its options")


def vocabulary(model: Any) -> int:
    return int(model.config.get_text_config(decoder=True).vocab_size)


def greedy(
    model: Any,
    prompt: Mapping[str, Any],
    count: int,
    tokens: Sequence[int] = (),
    each_token: Callable[[], None] = lambda: None,
) -> list[Any]:
    """The logits for `count` new tokens. Each is the likeliest, unless `tokens` gives them."""
    logits: list[Any] = []

    def choose(_: Any, scores: Any) -> Any:
        if tokens:
            scores = torch.zeros_like(scores)
            scores[:, tokens[len(logits) - 1]] = 1
        each_token()
        return scores

    # A checkpoint's own settings may sample, penalise, suppress tokens or stop early.
    model.generation_config = transformers.GenerationConfig(
        do_sample=False,
        use_cache=True,
        max_new_tokens=count,
        decoder_start_token_id=start_token(model) if model.config.is_encoder_decoder else None,
    )
    # The logits that `generate` itself returns are always f32.
    with model.register_forward_hook(lambda _, __, output: logits.append(output.logits[:, -1])):
        # Whisper's own `generate` wraps this one in a search for the language and timestamps.
        transformers.GenerationMixin.generate(model, **_unpadded(prompt), logits_processor=[choose])
    return logits[:count]


def _unpadded(prompt: Mapping[str, Any]) -> Mapping[str, Any]:
    if "attention_mask" not in prompt:
        return prompt
    length = int(prompt["attention_mask"].sum())
    return {name: tensor[:, :length] for name, tensor in prompt.items()}


load_once = functools.cache(load)


def prepare(
    request: Request, prompt: Mapping[str, Array], count: int, threads: int, device: str, tf32: bool
) -> tuple[Callable[[Callable[[], None]], list[Array]], str]:
    """For timing: a function that returns the logits of `count` new tokens, and its device."""
    model = load_once(request)
    dtype = eager.narrow(model, request.dtype) if request.dtype else None
    model.to(place := eager.set_up_for_timing(threads, device, tf32))
    on_gpu = place == "cuda"

    def generate(each_token: Callable[[], None]) -> list[Array]:
        def finished() -> None:
            if on_gpu:
                torch.cuda.synchronize()
            each_token()

        with torch.inference_mode(), eager.default_dtype(dtype):
            given = {name: to_torch(array).to(model.device) for name, array in prompt.items()}
            return list(map(to_numpy, greedy(model, given, count, each_token=finished)))

    return generate, device if on_gpu else "cpu"
