"""Text, images and audio as a model's inputs, through the processor that comes with it."""

import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from shark.errors import MissingFramework, UsageError
from shark.frontends.model import Model, Outputs
from shark.system import packages

_Labelled = Iterator[tuple[str, Mapping[str, Any]]]


def read_media(path: Path, model: Model, hub_folder: Path) -> list[tuple[str, Outputs]]:
    """Labelled input sets, each with its arrays by name. `path` is a file, or a folder of them."""
    files = (
        sorted(x for x in path.iterdir() if x.suffix.lower() in _READERS)
        if path.is_dir()
        else [path]
    )
    if not files or files[0].suffix.lower() not in _READERS:
        raise UsageError(
            f"the data {path} holds no tensors, text, image or audio; expected a flag file, "
            f".npy or .npz files, or {', '.join(_READERS)}"
        )
    found = []
    for file in files:
        for label, arrays in _READERS[file.suffix.lower()](file, model, hub_folder):
            found.append((label, model.complete({x: np.asarray(arrays[x]) for x in arrays})))
    return found


def _load(kind: str, folder: Path, what: str) -> Any:
    if not packages.version("transformers"):
        command = packages.install_command("torch")
        raise MissingFramework(f"{what} as data needs transformers: {command}")
    import transformers

    try:
        return getattr(transformers, kind).from_pretrained(folder)
    except (OSError, ValueError) as error:
        raise UsageError(f"the data is {what}, and the model has no processor for that") from error


def _text(file: Path, model: Model, folder: Path) -> _Labelled:
    """A set for each line, padded to the longest. The shortest is also given as it is."""
    try:
        lines = file.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise UsageError(f"{file} is not UTF-8 text: {error}") from error
    texts = {f"{file.name}, line {n}": line for n, line in enumerate(lines, 1) if line.strip()}
    if not texts:
        raise UsageError(f"{file} has no text")
    if not any(folder.glob("tokenizer*")) and not any(folder.glob("vocab.*")):
        raise UsageError("the data is text, and the model has no processor for that")
    tokenizer = _load("AutoTokenizer", folder, "text")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    lengths = {label: len(tokenizer(text)["input_ids"]) for label, text in texts.items()}
    longest, shortest = max(lengths.values()), min(lengths, key=lengths.__getitem__)
    # An exported model may take types of token where the tokenizer's own model has no use for them.
    wanted = "token_type_ids" in (tensor.name for tensor in model.spec.tensors) or None
    options = {"return_tensors": "np", "return_token_type_ids": wanted}
    for label, text in texts.items():
        yield label, tokenizer(text, padding="max_length", max_length=longest, **options)
    if lengths[shortest] < longest:
        yield f"{shortest}, unpadded", tokenizer(texts[shortest], **options)


def _image(file: Path, model: Model, folder: Path) -> _Labelled:
    from PIL import Image, ImageOps

    try:
        image = ImageOps.exif_transpose(Image.open(file)).convert("RGB")
    except OSError as error:
        raise UsageError(f"{file} is not an image: {error}") from error
    processor = model.processor() or _load("AutoImageProcessor", folder, "an image")
    yield file.name, processor(images=image, return_tensors="np")


def _audio(file: Path, model: Model, folder: Path) -> _Labelled:
    extractor = _load("AutoFeatureExtractor", folder, "audio")
    import soundfile
    from scipy.signal import resample_poly

    try:
        samples, rate = soundfile.read(file, dtype="float32", always_2d=True)
    except soundfile.LibsndfileError as error:
        raise UsageError(f"{file} is not audio: {error}") from error
    wanted = extractor.sampling_rate
    common = math.gcd(wanted, rate)
    mono = resample_poly(samples.mean(axis=1), wanted // common, rate // common)
    yield file.name, extractor(mono, sampling_rate=wanted, return_tensors="np")


_READERS: dict[str, Callable[[Path, Model, Path], _Labelled]] = {
    ".txt": _text,
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".webp", ".bmp"), _image),
    **dict.fromkeys((".wav", ".flac", ".ogg", ".mp3"), _audio),
}
