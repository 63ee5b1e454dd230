"""Texts, images and sounds as arrays, through the processor that comes with a model."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from shark.errors import MissingFramework, UsageError
from shark.frontends.data import FILE_SUFFIXES, data_files, media_kind
from shark.frontends.data.arrays import require_file
from shark.frontends.data.tables import Record, is_table, read_table
from shark.frontends.model import Model, Outputs
from shark.system import packages
from shark.system.user_text import read_text

_NO_LIMIT = 1 << 30  # a tokenizer that has no longest length gives a huge one


def read_records(path: Path) -> list[Record]:
    """The examples of a table, a file or a folder. Folders that hold them all are their labels."""
    if is_table(path):
        return [_with_content(record) for record in read_table(path, FILE_SUFFIXES)]
    files = [file for file in data_files(path, media=True) if media_kind(file)]
    is_by_class = path.is_dir() and all(file.parent != path for file in files)
    records = []
    for file in files:
        name = str(file.relative_to(path)) if path.is_dir() else file.name
        records += _parts(Record(name, file=file, label=file.parent.name if is_by_class else ""))
    return records


def _with_content(record: Record) -> Record:
    """A text file that a table names is one example."""
    if not record.file:
        return record
    try:
        kind = media_kind(require_file(record.file))
    except (UsageError, OSError) as error:
        raise UsageError(f"{record.place}: {error}") from error
    if not kind:
        raise UsageError(f"{record.place}: {record.file} is not an image, a sound or a .txt file")
    if kind == "text":
        return dataclasses.replace(record, texts=(read_text(record.file).strip(),))
    return record


def _parts(whole: Record) -> list[Record]:
    """An example for each line, frame or page. A camera's further frames are only previews."""
    assert whole.file
    if media_kind(whole.file) == "text":
        lines = enumerate(read_text(whole.file).splitlines(), 1)
        texts = {f"{whole.place}, line {number}": line for number, line in lines if line.strip()}
        if not texts:
            raise UsageError(f"{whole.file} has no text")
        return [Record(place, (text,), label=whole.label) for place, text in texts.items()]
    if media_kind(whole.file) == "image":
        with _opened_image(whole.file) as image:
            frames = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
        if frames > 1:
            return [
                dataclasses.replace(whole, place=f"{whole.place}, frame {n + 1}", frame=n)
                for n in range(frames)
            ]
    return [whole]


class Processor:
    """Makes a batch of one from a record, with no padding."""

    def __init__(self, model: Model, folder: Path, most_tokens: int | None = None) -> None:
        self._model, self._folder, self._most_tokens = model, folder, most_tokens
        self.cut: dict[str, int] = {}  # the places of texts that were too long, and the limit

    def __call__(self, record: Record) -> Outputs:
        if record.texts:
            arrays = self._tokens(record)
        else:
            assert record.file
            is_image = media_kind(record.file) == "image"
            arrays = (
                self._image(record.file, record.frame) if is_image else self._sound(record.file)
            )
        return {name: np.asarray(arrays[name]) for name in arrays}

    def padding(self, name: str) -> int:
        """The value that an input is filled up with."""
        if name != "input_ids":
            return 0
        known = (self._tokenizer.pad_token_id, self._tokenizer.eos_token_id, 0)
        return int(next(token for token in known if token is not None))

    def _tokens(self, record: Record) -> Mapping[str, Any]:
        # An exported model may take types of token where the tokenizer's own model has none.
        wanted = "token_type_ids" in (tensor.name for tensor in self._model.spec.tensors) or None
        encode = functools.partial(
            self._tokenizer, *record.texts, return_tensors="np", return_token_type_ids=wanted
        )
        arrays: Mapping[str, Any] = encode(verbose=False)
        limit = min(self._most_tokens or _NO_LIMIT, self._tokenizer.model_max_length)
        if arrays["input_ids"].shape[1] > limit:
            self.cut[record.place] = limit
            arrays = encode(truncation=True, max_length=limit)
        if not arrays["input_ids"].size:
            raise UsageError(f"{record.place}: the tokenizer finds no token in it")
        return arrays

    def _image(self, file: Path, frame: int) -> Mapping[str, Any]:
        from PIL import ImageOps

        with _opened_image(file) as opened:
            opened.seek(frame)
            image = _in_rgb(ImageOps.exif_transpose(opened), file)
        arrays: Mapping[str, Any] = self._image_processor(images=image, return_tensors="np")
        return arrays

    def _sound(self, file: Path) -> Mapping[str, Any]:
        wanted = self._extractor.sampling_rate
        import soundfile
        from scipy.signal import resample_poly

        try:
            samples, rate = soundfile.read(file, dtype="float32", always_2d=True)
        except soundfile.LibsndfileError as error:
            raise UsageError(f"{file} is not audio that can be read: {error}") from error
        common = math.gcd(wanted, rate)
        mono = resample_poly(samples.mean(axis=1), wanted // common, rate // common)
        arrays: Mapping[str, Any] = self._extractor(mono, sampling_rate=wanted, return_tensors="np")
        return arrays

    @functools.cached_property
    def _tokenizer(self) -> Any:
        if not any(self._folder.glob("tokenizer*")) and not any(self._folder.glob("vocab.*")):
            raise UsageError("the data is text, and the model has no processor for that")
        return self._load("AutoTokenizer", "text")

    @functools.cached_property
    def _image_processor(self) -> Any:
        return self._model.processor() or self._load("AutoImageProcessor", "an image")

    @functools.cached_property
    def _extractor(self) -> Any:
        return self._load("AutoFeatureExtractor", "audio")

    def _load(self, kind: str, what: str) -> Any:
        if not packages.version("transformers"):
            command = packages.install_command("torch")
            raise MissingFramework(f"{what} as data needs transformers: {command}")
        import transformers

        try:
            return getattr(transformers, kind).from_pretrained(
                self._folder, trust_remote_code=False
            )
        except (OSError, ValueError) as error:
            problem = f"the data is {what}, and the model has no processor for that"
            raise UsageError(problem) from error


@contextmanager
def _opened_image(file: Path) -> Iterator[Any]:
    from PIL import Image

    try:
        with Image.open(file) as image:
            yield image
    except (OSError, Image.DecompressionBombError) as error:
        raise UsageError(f"{file} is not an image that can be read: {error}") from error


def _in_rgb(image: Any, file: Path) -> Any:
    """With 8 bits to a channel, as processors expect. Pillow would clip wider values to white."""
    from PIL import Image

    if image.mode[0] in "IF":
        values = np.asarray(image)
        if image.mode == "F" or values.min() < 0 or values.max() > 0xFFFF:
            raise UsageError(f"{file} has 32-bit values, of no stated range; save it with 8 or 16")
        image = Image.fromarray(np.round(values / 257).astype(np.uint8))
    return image.convert("RGB")
