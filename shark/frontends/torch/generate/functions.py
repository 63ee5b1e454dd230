"""`prefill` and `decode`, as torch modules that take tensors and return logits and the cache."""

import inspect
from typing import Any

import torch
from transformers.cache_utils import EncoderDecoderCache
from transformers.modeling_outputs import BaseModelOutput

from shark.frontends.torch.generate import cache
from shark.frontends.torch.generate.framework import start_token

Named = dict[str, Any]  # tensors, in the order of a function's arguments or results


class Function(torch.nn.Module):
    """One method of a `Decoder`, with the positional arguments that an export needs."""

    def __init__(self, functions: "Decoder", name: str, arguments: Named) -> None:
        super().__init__()
        self.model, self.method, self.names = (
            functions.model,
            getattr(functions, name),
            [*arguments],
        )

    def forward(self, *inputs: Any) -> tuple[Any, ...]:
        return tuple(self.method(**dict(zip(self.names, inputs, strict=True))).values())


class Decoder:
    """A prompt is padded on the right. `decode` writes over the padding's slots as it goes."""

    def __init__(self, model: Any, slots: int) -> None:
        self.model, self.slots = model, slots
        self.accepted = inspect.signature(model.forward).parameters

    def first_position(self, prompt: Named) -> int:
        """That of the first token that `decode` is given."""
        return int(prompt["attention_mask"].sum())

    def for_decode(self, prompt: Named) -> Named:
        """What `decode` needs of the prompt, beside the cache."""
        return {}

    def prefill(self, **prompt: Any) -> Named:
        written, last = cache.empty(), prompt["attention_mask"].sum(-1) - 1
        positions = torch.arange(prompt["input_ids"].shape[1])[None]
        optional = self._if_accepted(position_ids=positions, logits_to_keep=last)
        logits = self._logits(written, **prompt, **optional)
        if "logits_to_keep" not in optional:
            logits = logits[:, last]
        keys, values = cache.tensors_of(written, self.slots)
        return {"logits": logits[:, 0], "keys": keys, "values": values}

    def decode(self, token: Any, position: Any, **state: Any) -> Named:
        slots = cache.writing_at(position[0], state["keys"], state["values"])
        optional = self._if_accepted(position_ids=position[None])
        logits = self._logits(
            slots, input_ids=token, attention_mask=self._seen(position), **optional
        )
        keys, values = cache.tensors_of(slots)
        return {"logits": logits[:, 0], "keys": keys, "values": values}

    def _seen(self, position: Any) -> Any:
        return (torch.arange(self.slots) <= position).long()[None]

    def _if_accepted(self, **arguments: Any) -> Named:
        return {name: value for name, value in arguments.items() if name in self.accepted}

    def _logits(self, states: Any, **arguments: Any) -> Any:
        name = "cache" if "cache" in self.accepted else "past_key_values"  # in earlier releases
        return self.model(**arguments, **{name: states}, use_cache=True).logits


class EncoderDecoder(Decoder):
    """`prefill` runs the encoder and the first step. Its cross-attention K/V never change."""

    def first_position(self, prompt: Named) -> int:
        return 1

    def for_decode(self, prompt: Named) -> Named:
        return {name: x for name, x in prompt.items() if name == "attention_mask"}

    def prefill(self, **prompt: Any) -> Named:
        own, cross = cache.empty(), cache.empty()
        start = torch.full((1, 1), start_token(self.model))
        logits = self._logits(EncoderDecoderCache(own, cross), **prompt, decoder_input_ids=start)
        keys, values = cache.tensors_of(own, self.slots)
        cross_keys, cross_values = cache.tensors_of(cross)
        return {
            "logits": logits[:, 0],
            "keys": keys,
            "values": values,
            "cross_keys": cross_keys,
            "cross_values": cross_values,
        }

    def decode(self, token: Any, position: Any, **state: Any) -> Named:
        own = cache.writing_at(position[0], state["keys"], state["values"])
        cross = cache.read_only(state["cross_keys"], state["cross_values"])
        # With the cross-attention's K/V at hand, only this tensor's length is looked at.
        size = (1, state["cross_keys"].shape[-2], self.model.config.hidden_size)
        logits = self._logits(
            EncoderDecoderCache(own, cross),
            encoder_outputs=BaseModelOutput(state["cross_keys"].new_zeros(size)),
            attention_mask=state.get("attention_mask"),
            decoder_input_ids=token,
            decoder_attention_mask=self._seen(position),
        )
        keys, values = cache.tensors_of(own)
        return {"logits": logits[:, 0], "keys": keys, "values": values}


def functions_of(model: Any, slots: int) -> Decoder:
    return (EncoderDecoder if model.config.is_encoder_decoder else Decoder)(model, slots)
