"""The inputs of a transformers model, told from its arguments and its configuration."""

import inspect
from typing import Any

from shark.errors import UsageError
from shark.schema.inputs import InputSpec, TensorSpec

_LARGEST_TABLE = 1026


def inputs_of(module: Any) -> InputSpec:
    whole = module.config
    # A model of two parts, such as CLIP or an OCR model, has a configuration for each.
    vision = getattr(whole, "vision_config", None)
    config = getattr(whole, "text_config", None) or getattr(whole, "encoder", whole)
    sizes = {"batch": (1, 2), "target": (16, 9), "samples": (16000,), "frames": (64,)}
    ranges: dict[str, tuple[int, int | None]] = {"batch": (1, None)}
    tensors = []
    for name in _names(module):
        if name == "input_ids" and hasattr(config, "vocab_size"):
            ranges["seq"] = (1, _most_tokens(config))
            longest = min(128, ranges["seq"][1] or 128)
            sizes["seq"] = (longest, max(2, longest * 3 // 8))
            mask = TensorSpec("attention_mask", "i64", ("batch", "seq"), mask=True)
            tensors += [_tokens(name, "seq", config), mask]
        elif name.startswith("pixel_values"):
            tensors.append(_pixels(name, vision or config))
        elif name == "input_features" and (features := _features(config)):
            tensors.append(TensorSpec(name, "f32", ("batch", *features), (-1, 1)))
        elif name == "input_values":
            tensors.append(TensorSpec(name, "f32", ("batch", *_sound(config))))
        else:
            raise UsageError(f"the suite cannot make the input {name!r}; use a py: recipe")
    decoder = getattr(whole, "decoder", whole)
    if whole.is_encoder_decoder and hasattr(decoder, "vocab_size"):
        tensors.append(_tokens("decoder_input_ids", "target", decoder))
        ranges["target"] = (1, _most_tokens(decoder))
    return InputSpec(tuple(tensors), sizes, ranges=ranges)


def _names(module: Any) -> list[str]:
    """Its main input, and those that it cannot do without."""
    parameters = inspect.signature(module.forward).parameters
    main = module.main_input_name
    if not isinstance(main, str) or main not in parameters:  # a part may inherit the whole's
        main = next(iter(parameters))
    names = [main]
    # LLaVA and its kin take an image only where the text has a place for one.
    has_images = getattr(module.config, "vision_config", None) and "pixel_values" in parameters
    if main == "input_ids" and has_images and not hasattr(module.config, "image_token_id"):
        names.append("pixel_values")
    for name, each in parameters.items():
        is_required = each.default is each.empty and each.kind == each.POSITIONAL_OR_KEYWORD
        if is_required and name not in (*names, "attention_mask", "decoder_input_ids"):
            names.append(name)
    return names


def _tokens(name: str, length: str, config: Any) -> TensorSpec:
    return TensorSpec(name, "i64", ("batch", length), (0, config.vocab_size - 1))


def _most_tokens(config: Any) -> int | None:
    """The size of its table of positions. Where they are computed, it has no end worth running."""
    names = ("max_target_positions", "max_position_embeddings")
    most = next(filter(None, (getattr(config, name, None) for name in names)), 0)
    if not 0 < most <= _LARGEST_TABLE:
        return None
    # RoBERTa and its kin count positions from after the padding token's.
    return int(most - 2 if most % 64 == 2 else most)


def _pixels(name: str, config: Any) -> TensorSpec:
    """An image, or the frames of a video."""
    side = getattr(config, "image_size", 224)
    if config.model_type == "dinov2" and side == 518:  # trained at that, and used at 224
        side = 224
    size = tuple(side) if isinstance(side, list | tuple) else (side, side)
    frames = [config.num_frames] if hasattr(config, "num_frames") else []
    return TensorSpec(name, "f32", ("batch", *frames, getattr(config, "num_channels", 3), *size))


def _features(config: Any) -> tuple[int | str, ...]:
    """The dimensions of a spectrogram. Whisper and its kin take one length, with time last."""
    config = getattr(config, "encoder_config", config)
    if hasattr(config, "num_mel_bins") and hasattr(config, "max_source_positions"):
        return config.num_mel_bins, 2 * config.max_source_positions
    names = ("num_mel_bins", "feature_projection_input_dim", "input_feat_per_channel")
    return next((("frames", getattr(config, x)) for x in names if hasattr(config, x)), ())


def _sound(config: Any) -> tuple[int | str, ...]:
    if hasattr(config, "num_mel_bins") and hasattr(config, "max_length"):  # a spectrogram, in AST
        return config.max_length, config.num_mel_bins
    if hasattr(config, "audio_channels") or hasattr(config, "codebook_size"):  # a codec
        return getattr(config, "audio_channels", 1), "samples"
    return ("samples",)
