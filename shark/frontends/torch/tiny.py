"""`config:NAME?tiny=true`: shrink any transformers configuration, by the names of its fields.

Every width becomes the same number, so that parts which must agree still do.
"""

import inspect
import re
from typing import Any

import transformers

_WIDTH, _HEADS, _LAYERS, _VOCABULARY, _SIDE = 32, 2, 2, 128, 64
# The first pattern that matches a field's whole name gives its largest value.
_LIMITS = (
    (r".*(patch|kernel|stride|image|merge|pool|feature)_sizes?", None),
    (r".*vocab_size.*|codebook_size", _VOCABULARY),
    (r".*(head_dim|head_size|d_head|dim_head|d_kv|kv_channels|state_size|d_state)", 16),
    (r"rotary_dim|.*sliding_window(_size)?|.*chunk_size|attention_window|index_topk", 8),
    (r"num_frames|frames_per_clip|num_filters", 4),
    (r"(.*_)?(num|upsample)_groups|window_size", 2),
    (r".*(experts_per_tok(en)?|moe_top_?k|moe_k|shared_experts|selected_experts)", 2),
    (r"n_groups?|topk_group|.*_n_groups|first_k_dense_replace|num_dense_layers|(mamba_)?expand", 1),
    (r".*experts?(_num)?", 4),
    (r".*heads?(_per_stage)?", _HEADS),
    (r"(.*_)?(n|num)_(.*_)?layers?|(.*coder_)?layers|depth|num_blocks", _LAYERS),
    (r"(.*_)?depths|stage_num_blocks|stage_numb_of_layers|num_block_repeats", 1),
    (r"(max|n)_(\w+_)?(positions|position_embeddings)|num_queries|num_detection_tokens", 66),
    (
        r".*(hidden|intermediate|embed|embedding|ffn|proj|projection|output|inner|mlp)_sizes?(_.*)?"
        r"|(.*_)?(dims?|channels|rank|width)|.*d_(model|ff|inner|embed|ssm)|n_(embd|inner)",
        _WIDTH,
    ),
)
# Some architectures leave these to a checkpoint, and cannot be built without them.
_UNSET = {
    "head_dim": _WIDTH // _HEADS,
    "num_key_value_heads": _HEADS,
    "vocab_size": _VOCABULARY,
    "num_experts_per_tok": 2,
    "n_routed_experts": 4,
    "n_shared_experts": 1,
}


def shrink(config: Any, options: dict[str, Any]) -> Any:
    """A configuration of the same architecture, with two narrow layers and a small vocabulary."""
    declared = inspect.signature(type(config)).parameters
    depth = getattr(config, "num_hidden_layers", None)
    fields = {name: value for name, value in vars(config).items() if name in declared}
    kept = _layers_to_keep(fields, depth)
    changes = {}
    for name, value in fields.items():
        if isinstance(value, transformers.PreTrainedConfig):
            changes[name] = shrink(value, {})
        elif kept and _is_per_layer(value, depth):
            changes[name] = [_limited(name, value[index]) for index in kept]
        elif re.search(r"token_(id|index)$|^pad_index$", name):
            changes[name] = _token(value)
        elif name == "image_size":
            changes[name] = _image_size(value, fields.get("patch_size"))
        elif name == "rope_parameters":
            changes[name] = _rope(value, config)
        elif value is None:
            changes[name] = _UNSET.get(name)
        else:
            changes[name] = _limited(name, value)
    for name in ("num_key_value_heads", "num_kv_heads"):  # grouped queries stay grouped
        if isinstance(fields.get(name), int) and fields[name] < _heads(fields):
            changes[name] = 1
    tiny = type(config)(**changes | options)
    if hasattr(tiny, "num_channels") and not hasattr(tiny, "image_size"):
        tiny.image_size = _image_size(224, fields.get("patch_size"))
    return tiny


def _limited(name: str, value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(_limited(name, each) for each in value)
    limit = next((limit for pattern, limit in _LIMITS if re.fullmatch(pattern, name)), None)
    return min(value, limit) if limit and type(value) is int else value


def _is_per_layer(value: Any, depth: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) == depth


def _layers_to_keep(fields: dict[str, Any], depth: Any) -> list[int]:
    """The first, and the one that differs most from it, so that a hybrid keeps both kinds."""
    if "depths" in fields or not isinstance(depth, int) or depth <= _LAYERS:
        return []
    lists = [value for value in fields.values() if _is_per_layer(value, depth)]
    return [0, max(range(1, depth), key=lambda at: sum(each[at] != each[0] for each in lists))]


def _token(value: Any) -> Any:
    if isinstance(value, list):
        return [_token(each) for each in value]
    return value % _VOCABULARY if type(value) is int and value > 0 else value


def _image_size(size: Any, patch: Any) -> Any:
    if isinstance(size, list | tuple):
        return type(size)(_image_size(each, patch) for each in size)
    side = 4 * patch if isinstance(patch, int) and patch > 8 else _SIDE
    return min(size, side) if isinstance(size, int) else size


def _heads(fields: dict[str, Any]) -> int:
    heads = fields.get("num_attention_heads")
    return heads if isinstance(heads, int) else 0


def _rope(parameters: Any, config: Any) -> Any:
    """The three sections of a multimodal rotary embedding must fill half of its rotated part."""
    if not isinstance(parameters, dict):
        return parameters
    tiny = {name: _rope(value, config) for name, value in parameters.items()}
    has_sections = "mrope_section" in {*tiny, *(config.ignore_keys_at_rope_validation or ())}
    if has_sections and "rope_type" in tiny:
        pairs = int(_WIDTH // _HEADS * tiny.get("partial_rotary_factor", 1)) // 2
        tiny["mrope_section"] = [pairs // 3, pairs // 3, pairs - 2 * (pairs // 3)]
    return tiny
