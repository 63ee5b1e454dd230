"""`prefill` and `decode`, which take tensors and return logits and a KV cache of fixed size."""

import contextlib
import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers.cache_utils import (
    Cache,
    DynamicCache,
    DynamicLayer,
    DynamicSlidingWindowLayer,
    EncoderDecoderCache,
)
from transformers.modeling_outputs import BaseModelOutput

from shark.errors import SharkError, StageError
from shark.frontends.model import Exported
from shark.frontends.torch.generate.framework import start_token
from shark.frontends.torch.transformers import exportable
from shark.frontends.worker import framework_failure
from shark.text import first_line

Named = dict[str, Any]  # tensors, in the order of a function's arguments or results
# Of the largest logit. In f32, padding and unfused attention move real models by about 2e-6.
_ROUNDING = 1e-4


class WrittenOnce(DynamicLayer):
    """Keeps a prompt's keys and values, or those of an encoder's output."""

    def update(self, keys: Any, values: Any, *_: Any, **__: Any) -> tuple[Any, Any]:
        self.keys, self.values, self.is_initialized = keys, values, True
        return keys, values


class Slots(DynamicLayer):
    """Takes one token, at a position that is known only as the module runs.

    Slot n holds the token at position n. A model builds its own masks from these layers' sizes, so
    causal order, sliding windows and position biases stay the model's code.
    """

    is_compileable = True  # so that no model decides from the position to leave out its mask

    def __init__(self, keys: Any, values: Any, position: Any, chosen: Any) -> None:
        super().__init__()
        self.keys, self.values, self.is_initialized = keys, values, True
        self.position, self.chosen = position, chosen

    def update(self, keys: Any, values: Any, *_: Any, **__: Any) -> tuple[Any, Any]:
        # IREE fuses a select with what feeds it. A scatter would take a dispatch and a copy.
        self.keys = torch.where(self.chosen, keys, self.keys)
        self.values = torch.where(self.chosen, values, self.values)
        return self.keys, self.values

    def get_seq_length(self) -> Any:
        return self.position

    def get_max_length(self) -> int:
        return int(self.keys.shape[-2])

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        return self.get_max_length(), 0


def _empty_cache() -> Any:
    return Cache(layer_class_to_replicate=WrittenOnce)


def _cache_writing_at(position: Any, keys: Any, values: Any) -> Any:
    """`keys` and `values` are [layers, heads, slots, width]."""
    chosen = (torch.arange(keys.shape[-2]) == position)[:, None]
    return Cache(layers=[Slots(*pair, position, chosen) for pair in _by_layer(keys, values)])


def _read_only_cache(keys: Any, values: Any) -> Any:
    cache = _empty_cache()
    for layer, pair in enumerate(_by_layer(keys, values)):
        cache.update(*pair, layer)
    return cache


def _keys_and_values(cache: Any, slots: int | None = None) -> tuple[Any, Any]:
    """Its keys and its values, with zeros after them up to `slots`."""

    def joined(layers: Sequence[Any]) -> Any:
        whole = torch.cat(list(layers))
        spare = slots - whole.shape[-2] if slots else 0
        return torch.nn.functional.pad(whole, (0, 0, 0, spare)) if spare else whole

    return joined([x.keys for x in cache.layers]), joined([x.values for x in cache.layers])


def _by_layer(keys: Any, values: Any) -> list[tuple[Any, Any]]:
    return [(keys[n : n + 1], values[n : n + 1]) for n in range(len(keys))]


class _Function(torch.nn.Module):
    """One method of a `Decoder`, with the positional arguments that an export needs."""

    def __init__(self, decoder: "Decoder", name: str, arguments: Named) -> None:
        super().__init__()
        self.model = decoder.model
        self.method, self.names = getattr(decoder, name), list(arguments)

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
        written, last = _empty_cache(), prompt["attention_mask"].sum(-1) - 1
        positions = torch.arange(prompt["input_ids"].shape[1])[None]
        optional = self._if_accepted(position_ids=positions, logits_to_keep=last)
        logits = self._logits(written, **prompt, **optional)
        if "logits_to_keep" not in optional:
            logits = logits[:, last]
        keys, values = _keys_and_values(written, self.slots)
        return {"logits": logits[:, 0], "keys": keys, "values": values}

    def decode(self, token: Any, position: Any, **state: Any) -> Named:
        slots = _cache_writing_at(position[0], state["keys"], state["values"])
        optional = self._if_accepted(position_ids=position[None])
        logits = self._logits(
            slots, input_ids=token, attention_mask=self._seen(position), **optional
        )
        keys, values = _keys_and_values(slots)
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
        own, cross = _empty_cache(), _empty_cache()
        start = torch.full((1, 1), start_token(self.model))
        logits = self._logits(EncoderDecoderCache(own, cross), **prompt, decoder_input_ids=start)
        keys, values = _keys_and_values(own, self.slots)
        cross_keys, cross_values = _keys_and_values(cross)
        return {
            "logits": logits[:, 0],
            "keys": keys,
            "values": values,
            "cross_keys": cross_keys,
            "cross_values": cross_values,
        }

    def decode(self, token: Any, position: Any, **state: Any) -> Named:
        own = _cache_writing_at(position[0], state["keys"], state["values"])
        cross = _read_only_cache(state["cross_keys"], state["cross_values"])
        # With the cross-attention's K/V at hand, only this tensor's length is looked at.
        size = (1, state["cross_keys"].shape[-2], self.model.config.hidden_size)
        logits = self._logits(
            EncoderDecoderCache(own, cross),
            encoder_outputs=BaseModelOutput(state["cross_keys"].new_zeros(size)),
            attention_mask=state.get("attention_mask"),
            decoder_input_ids=token,
            decoder_attention_mask=self._seen(position),
        )
        keys, values = _keys_and_values(own)
        return {"logits": logits[:, 0], "keys": keys, "values": values}


def decoder_of(model: Any, slots: int) -> Decoder:
    return (EncoderDecoder if model.config.is_encoder_decoder else Decoder)(model, slots)


@dataclass(frozen=True)
class Call:
    """One step of one prompt."""

    function: str
    given: Named  # the arguments that an entry stores
    state: Named  # the others, which earlier calls returned
    logits: Any
    carried: Named


def run_steps(decoder: Decoder, prompt: Named, tokens: Sequence[int]) -> Iterator[Call]:
    """`prefill`, then `decode` on each of the tokens."""
    state = decoder.prefill(**prompt)
    logits = state.pop("logits")
    yield Call(function="prefill", given=prompt, state={}, logits=logits, carried=state)
    for position, token in enumerate(tokens, decoder.first_position(prompt)):
        given = {"token": torch.tensor([[token]]), "position": torch.tensor([position])}
        given |= decoder.for_decode(prompt)
        carried = decoder.decode(**given, **state)
        logits = carried.pop("logits")
        yield Call(function="decode", given=given, state=state, logits=logits, carried=carried)
        state = state | carried


def export(decoder: Decoder, examples: Sequence[Call], folder: Path) -> Exported:
    """One module, with the function of each of these calls."""
    from shark.frontends.torch.export import export_functions, lower

    model, traced = decoder.model, {}
    with torch.no_grad(), exportable(model), _refusing(model, "it cannot be traced"):
        for call in examples:
            arguments = call.given | call.state
            function = _Function(decoder, call.function, arguments)
            traced[call.function] = torch.export.export(function, tuple(arguments.values()))
    lowered = {name: lower(program) for name, program in traced.items()}
    return export_functions(lowered, model, "static", folder)


def require_keys_and_values(model: Any) -> None:
    """Refuse a model that carries any other state from step to step."""
    kinds = {type(layer) for layer in DynamicCache(config=model.config).layers}
    if others := sorted(x.__name__ for x in kinds - {DynamicLayer, DynamicSlidingWindowLayer}):
        raise _refusal(model, f"its cache has more than keys and values ({', '.join(others)})")
    if not {"cache", "past_key_values"} & inspect.signature(model.forward).parameters.keys():
        raise _refusal(model, "it takes no cache of keys and values")


def require_same(decoder: Decoder, prompt: Named, own: Sequence[Any], label: str) -> None:
    """Refuse a model whose `prefill` and `decode`, run in torch, do not give its `own` logits.

    One whose cache works in another way would fail later, as though IREE were wrong.
    """
    tokens = [int(logits.argmax()) for logits in own[:-1]]
    with _refusing(decoder.model, "it does not run"):
        ours = [call.logits for call in run_steps(decoder, prompt, tokens)]
    for step, (actual, wanted) in enumerate(zip(ours, own, strict=True)):
        largest = float(wanted[wanted.isfinite()].abs().max())
        if not torch.allclose(actual, wanted, rtol=0, atol=_ROUNDING * largest):
            error = float((actual - wanted).abs().max())
            raise _refusal(
                decoder.model,
                f"with a cache of fixed size, torch itself is off by {error:.2g} at {label}, "
                f"step {step}, where logits reach {largest:.2g}",
            )


@contextlib.contextmanager
def _refusing(model: Any, fault: str) -> Iterator[None]:
    """An error in here comes of how the suite calls the model, before IREE has seen any of it."""
    try:
        yield
    except SharkError:
        raise
    except Exception as error:
        failure = framework_failure(error)
        if failure.cause == "machine":
            raise
        said = f"{type(error).__name__}: {first_line(str(error).strip())}"
        raise _refusal(model, f"with a cache of fixed size {fault} in torch: {said}") from error


def _refusal(model: Any, reason: str) -> StageError:
    return StageError(
        f"#generate does not support this {model.config.model_type} model: {reason}",
        "setup",
        advice=["without #generate, the row checks one forward pass"],
    )
