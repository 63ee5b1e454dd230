"""The layers that a sentence-transformers folder puts after its transformer."""

import json
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from shark.errors import UsageError


def _mean(tokens: Any, mask: Any) -> Any:
    weights = mask[..., None].to(tokens.dtype)
    return (tokens * weights).sum(1) / weights.sum(1).clamp(min=1)


def _last(tokens: Any, mask: Any) -> Any:
    is_last = (mask.cumsum(1) == mask.sum(1, keepdim=True)) * mask
    return (tokens * is_last[..., None].to(tokens.dtype)).sum(1)


def _largest(tokens: Any, mask: Any) -> Any:
    return tokens.masked_fill(mask[..., None] == 0, torch.finfo(tokens.dtype).min).amax(1)


# In the order in which their results are joined.
_POOLINGS = {
    "cls": lambda tokens, _: tokens[:, 0],
    "max": _largest,
    "mean": _mean,
    "lasttoken": _last,
}


class SentenceLayers(torch.nn.Module):
    """From the tokens' embeddings and their mask to the sentence's embedding."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        try:
            _, pooling, *rest = json.loads((folder / "modules.json").read_bytes())
            self.modes = _modes(_config(folder / pooling["path"]))
            layers = (_layer(x["type"].rpartition(".")[2], folder / x["path"]) for x in rest)
            self.rest = torch.nn.Sequential(*layers)
        except (OSError, ValueError, LookupError, AttributeError, RuntimeError) as error:
            raise UsageError(
                f"cannot follow {folder / 'modules.json'}: {error}\n"
                "to check its transformer alone, end the source with #feature-extraction"
            ) from error

    def forward(self, tokens: Any, mask: Any) -> Any:
        return self.rest(torch.cat([_POOLINGS[mode](tokens, mask) for mode in self.modes], 1))


class _Normalize(torch.nn.Module):
    def forward(self, embeddings: Any) -> Any:
        return torch.nn.functional.normalize(embeddings, dim=1)


def _config(folder: Path) -> Any:
    return json.loads((folder / "config.json").read_bytes())


def _modes(config: Any) -> list[str]:
    """Older folders have a switch for each, such as pooling_mode_mean_tokens."""
    switches = (key for key in config if key.startswith("pooling_mode_") and config[key])
    old = [
        x.removeprefix("pooling_mode_").removesuffix("_tokens").removesuffix("_token")
        for x in switches
    ]
    named = config.get("pooling_mode") or old
    modes = [named] if isinstance(named, str) else named
    if not modes or set(modes) - _POOLINGS.keys():
        raise ValueError(f"the suite has no pooling by {modes}")
    return sorted(modes, key=list(_POOLINGS).index) if modes is old else list(modes)


def _layer(kind: str, folder: Path) -> Any:
    if kind == "Normalize":
        return _Normalize()
    if kind != "Dense":
        raise ValueError(f"the suite has no layer {kind}")
    config = _config(folder)
    dense = torch.nn.Sequential()
    dense.linear = torch.nn.Linear(config["in_features"], config["out_features"], config["bias"])
    dense.activation = getattr(torch.nn, config["activation_function"].rpartition(".")[2])()
    dense.load_state_dict(safetensors.torch.load_file(folder / "model.safetensors"))
    return dense
