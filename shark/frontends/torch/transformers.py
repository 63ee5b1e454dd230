"""Hugging Face models: pretrained by task, or built from a config."""

import contextlib
import difflib
import functools
import inspect
from collections.abc import Collection, Iterator
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np
import torch
import transformers
from safetensors import SafetensorError
from torch.nn.utils import parametrize

from shark.errors import UsageError
from shark.frontends.model import Outputs, options_of
from shark.frontends.torch.eager import to_numpy, to_torch
from shark.frontends.torch.model import TorchModel
from shark.frontends.torch.sentences import SentenceLayers
from shark.frontends.torch.tiny import shrink
from shark.frontends.torch.transformer_inputs import inputs_of
from shark.schema.names import REWRITE_ATTENTION
from shark.schema.source import Source
from shark.schema.tensors import Array
from shark.system.limits import shortage_in
from shark.text import excerpt

TASKS = {
    "feature-extraction": "AutoModel",
    "fill-mask": "AutoModelForMaskedLM",
    "text-classification": "AutoModelForSequenceClassification",
    "token-classification": "AutoModelForTokenClassification",
    "question-answering": "AutoModelForQuestionAnswering",
    "text-generation": "AutoModelForCausalLM",
    "text2text-generation": "AutoModelForSeq2SeqLM",
    "image-classification": "AutoModelForImageClassification",
    "image-segmentation": "AutoModelForSemanticSegmentation",
    "object-detection": "AutoModelForObjectDetection",
    "audio-classification": "AutoModelForAudioClassification",
    "speech-seq2seq": "AutoModelForSpeechSeq2Seq",
    "speech-ctc": "AutoModelForCTC",
}


# Those that a configuration reads as it is made, or that the suite itself does.
_FURTHER_OPTIONS = (
    "attn_implementation",
    "rope_theta",
    "head_dim",
    "image_size",
    "position_buckets",
)


_TOKENS = 8


class Transformer(TorchModel):
    def call(self, module: Any, *inputs: Any) -> Any:
        names = (tensor.name for tensor in self.spec.tensors)
        return dict(module(**dict(zip(names, inputs, strict=True))))

    def make_valid(self, inputs: list[Array]) -> list[Array]:
        pad = getattr(self.module.config, "pad_token_id", None)
        names = [tensor.name for tensor in self.spec.tensors]
        if names[:2] == ["input_ids", "attention_mask"] and pad is not None:
            ids, mask = inputs[:2]
            return [np.where(mask, ids, pad).astype(ids.dtype), *inputs[1:]]
        return inputs

    def complete(self, named: Outputs) -> Outputs:
        """An encoder-decoder is given the start of its own answer."""
        if not self.module.config.is_encoder_decoder or not self.module.can_generate():
            return named
        inputs = {name: to_torch(array) for name, array in named.items()}
        tokens = self.module.generate(**inputs, max_new_tokens=_TOKENS, min_new_tokens=_TOKENS)
        return {**named, "decoder_input_ids": to_numpy(tokens)[:, :_TOKENS]}

    def exporting(self) -> contextlib.AbstractContextManager[None]:
        # The forms of attention rewrite the fused operator, and so need it.
        return exportable(self.module, fused_attention=bool({*self.choices} & {*REWRITE_ATTENTION}))


class _SentenceTransformer(Transformer):
    def call(self, module: Any, *inputs: Any) -> Any:
        tokens = super().call(module, *inputs)["last_hidden_state"]
        mask = inputs[[tensor.name for tensor in self.spec.tensors].index("attention_mask")]
        return {"sentence_embedding": module.sentence_layers(tokens, mask)}


@contextlib.contextmanager
def exportable(model: Any, fused_attention: bool = False) -> Iterator[None]:
    """IREE compiles fused attention for cpu and cuda only, and grouped experts not at all.

    Timings keep both. Goldens do not, since the two attentions differ at a wholly masked row.
    """
    configs = {id(x.config): x.config for x in model.modules() if hasattr(x, "config")}
    plain = {"_experts_implementation": "batched_mm"}
    plain |= {} if fused_attention else {"_attn_implementation": "eager"}
    with contextlib.ExitStack() as restore:
        for config in configs.values():
            for name, value in plain.items():
                restore.callback(setattr, config, name, getattr(config, name, None))
                setattr(config, name, value)
        yield


def load_transformer(source: Source, path: Path) -> Transformer:
    if source.task and source.task not in TASKS:
        raise UsageError(f"{source.task!r} is not a task; allowed: {', '.join(TASKS)}, generate")
    module = load_module(source, path)
    if source.scheme == "file" and not source.task and (path / "modules.json").exists():
        module.sentence_layers = SentenceLayers(path)
        return _SentenceTransformer(module, spec=inputs_of(module))
    return Transformer(module, spec=inputs_of(module))


def load_config(source: Source, path: Path) -> Any:
    configs, options = transformers.AutoConfig, options_of(source)
    make = functools.partial(configs.from_pretrained, path, trust_remote_code=False)
    if source.seeded:
        if source.name not in transformers.CONFIG_MAPPING:
            raise UsageError(f"transformers has no architecture {source.name!r}")
        make = functools.partial(configs.for_model, source.name)
    is_tiny = source.seeded and options.pop("tiny", False)
    with _reading(source):
        _check_options(make(), options, source)
    config = shrink(make(), options) if is_tiny else make(**options)
    if source.seeded:
        config.architectures = []  # DeiT has two classifiers, and choosing one trips on None
    return config


@contextlib.contextmanager
def _reading(source: Source) -> Iterator[None]:
    """What transformers cannot load from a user's folder is the folder's fault."""
    try:
        yield
    except (OSError, ValueError, RuntimeError, SafetensorError, UnpicklingError) as error:
        if source.scheme != "file" or shortage_in(str(error)):
            raise
        raise UsageError(
            f"transformers cannot load {source.name}: {excerpt(str(error), 2)}\n"
            "none of a folder's own code is run: a model that needs it takes a py: recipe"
        ) from error


def _check_options(config: Any, options: Collection[str], source: Source) -> None:
    """transformers takes any keyword, and ignores those that it does not know."""
    known = {*dir(config), *config.attribute_map, *inspect.signature(type(config)).parameters}
    for key in options:
        if key not in known and key not in _FURTHER_OPTIONS:
            close = difflib.get_close_matches(key, known, 3)
            hint = f"; close: {', '.join(close)}" if close else ""
            raise UsageError(f"the configuration of {source.name} has no option {key!r}{hint}")


def load_module(source: Source, path: Path) -> Any:
    config = load_config(source, path)
    config.use_cache = False
    default = "AutoModel" if source.seeded else (config.architectures or ["AutoModel"])[0]
    kind = getattr(transformers, TASKS.get(source.task, default), transformers.AutoModel)
    if source.seeded:
        return _with_plain_weights(kind.from_config(config))
    with _reading(source):
        module, report = kind.from_pretrained(
            path,
            config=config,
            dtype=torch.float32,
            output_loading_info=True,
            trust_remote_code=False,
            # Of a local pytorch_model.bin, transformers unpickles only tensors.
            use_safetensors=True if source.hub_repo else None,
        )
    # Checkpoints often leave out a pooler, or a vector that only training reads.
    optional = ("pooler", "masked_spec_embed")
    if missing := sorted(k for k in report["missing_keys"] if not any(x in k for x in optional)):
        raise UsageError(f"{source.name} has no weights for {missing[0]}; choose another #task")
    return _with_plain_weights(module)


def _with_plain_weights(module: Any) -> Any:
    """wav2vec2 keeps a weight as a norm and a direction, which deployments multiply out."""
    for layer in list(filter(parametrize.is_parametrized, module.modules())):
        for name in list(layer.parametrizations):
            parametrize.remove_parametrizations(layer, name)
    return module
