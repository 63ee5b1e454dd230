"""transformers' own `generate`, with its own cache: the goldens, and the baseline for timings."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
import transformers

from shark.errors import UsageError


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
