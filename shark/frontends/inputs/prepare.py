"""Giving a loaded model its row's data, inputs and dtype.

Text, images and audio go through the processor that comes with the model.
"""

import dataclasses
import functools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from shark.errors import MissingFramework, UsageError
from shark.frontends import specs
from shark.frontends.data import data_files, media_kind, read_data
from shark.frontends.data.arrays import DataSet, arrange, as_type, filled
from shark.frontends.inputs import domains, search
from shark.frontends.model import Example, Model, Outputs, load_models
from shark.frontends.protocol import Request
from shark.schema.inputs import InputSpec, TensorSpec, parse_inputs
from shark.schema.source import parse_source
from shark.schema.tensors import Array, describe, dtype_of, is_float, type_of
from shark.system import packages

_FLOATS = ("f16", "bf16", "f32", "f64")
_Labelled = Iterator[tuple[str, Mapping[str, Any]]]  # each set, and its place in the file


def apply_row(models: Sequence[Model], request: Request) -> dict[Model, InputSpec]:
    """Give the models their row's data, inputs and dtype, and run nothing.

    Returns those that are to be checked, each with what the inputs cell says of it.
    """
    if request.data:
        models = _adopt_data(models, request)
    shares = specs.share_out(parse_inputs(request.inputs), [model.spec for model in models])
    cells = dict(zip(models, shares, strict=True))
    for model, cell in cells.items():
        model.prepare(specs.complete(model.spec, cell))
        model.examples_only = model.examples_only and not request.inputs
        model.choices = request.export.split()
        if request.dtype:
            _convert(model, request.dtype)
    return cells


def _convert(model: Model, dtype: str) -> None:
    model.convert(dtype)
    floats = [tensor for tensor in model.spec.tensors if tensor.type in _FLOATS]
    model.prepare(model.spec.replacing(dataclasses.replace(each, type=dtype) for each in floats))

    def converted(example: Example) -> Example:
        inputs = [x.astype(dtype_of(dtype)) if type_of(x) in _FLOATS else x for x in example.inputs]
        return dataclasses.replace(example, inputs=inputs)

    model.examples = [converted(example) for example in model.examples]


def fit_spec(model: Model, cell: InputSpec) -> bool:
    """Change the model's spec until the framework accepts inputs that are drawn from it.

    False if it accepts none but its own examples.
    """
    spec, can_draw = model.spec, True
    if model.examples:
        spec = specs.sized_by(model.examples[0], spec, cell.sizes)
    model.prepare(spec)
    flow = model.dataflow()
    try:
        spec = search.fit(model, domains.narrowed(spec, flow), cell, flow)
    except search.NoValidInputs:
        if cell != InputSpec() or not model.examples:
            raise
        can_draw = False
    for example in model.examples:
        if model.no_dynamic and not specs.fits(example.inputs, spec):
            raise UsageError("inputs: its sizes are not those of the model's own inputs")
        spec = specs.with_room_for(example, spec)
    model.prepare(spec)
    return can_draw


def prepared_model(request: Request, function: str = "", *, for_timing: bool = False) -> Model:
    """One function of a row's model, as its entry was made from it. The default is the first.

    `for_timing`: with the framework's optimisations on, and not yet run.
    """
    cells = apply_row(load_models(request, for_timing=for_timing), request)
    model = next(each for each in cells if function in ("", each.function))
    if not for_timing and not model.examples_only:
        fit_spec(model, cells[model])
    return model


def _adopt_data(models: Sequence[Model], request: Request) -> list[Model]:
    """Give each model its input sets. Returns those that have any."""
    sets = _read_sets(models[0], request)
    functions = {model.function or "main": model for model in models}
    own: dict[Model, list[DataSet]] = {}
    for each in sets:
        model = functions.get(each.function) if each.function or len(models) > 1 else models[0]
        if not model:
            raise UsageError(
                f"{each.label}: expected the name of a function ({', '.join(functions)}), "
                f"found {each.function or 'none'}; or end the source with #NAME"
            )
        own.setdefault(model, []).append(each)
    for model, its_sets in own.items():
        _adopt(model, its_sets, request.dtype)
    if idle := [model.function for model in models if model not in own]:
        next(iter(own)).warn(f"unchecked, for want of data: {', '.join(idle)}")
    return list(own)


def _read_sets(model: Model, request: Request) -> Sequence[DataSet]:
    path, source = Path(request.home, request.data), parse_source(request.source)
    files = data_files(path, media=bool(source.hub_repo))
    media = [file for file in files if source.hub_repo and media_kind(file)]
    sets: list[DataSet] = []
    if not media or media != files:
        found = read_data(path)
        if found.parameters:
            raise UsageError(f"{path} names weights, which only an MLIR source takes")
        model.files = [*model.files, *found.files]
        sets += found.sets
    if not media:
        return sets
    # The download is the model's file, which may lie some folders deep in the repository.
    depth = len(Path(source.hub_file).parts)
    hub_folder = Path(request.download).parents[depth - 1] if depth else Path(request.download)
    for label, arrays in read_media(path, model, hub_folder):
        names = model.inputs_among(arrays)
        sets.append(DataSet(label, arrays={x: arrays[x] for x in names if x in arrays}))
    return sets


def _adopt(model: Model, sets: Sequence[DataSet], dtype: str) -> None:
    sets = [_by_own_names(each, model.aliases) for each in sets]
    names = model.inputs_among(sets[0].arrays) or _numbered_inputs(sets[0])
    declared = {tensor.name: tensor for tensor in model.spec.tensors}
    found = []
    for each in sets:
        arrays = arrange(each, names)[0]
        for index, name in enumerate(names):
            if name not in declared:
                declared[name] = specs.like(name, filled(arrays[index]))
            arrays[index] = _checked(arrays[index], declared[name], dtype, each.label)
        found.append(Example(arrays, None, each.label, functools.partial(_goldens, each, names)))
    model.declared = InputSpec(tuple(declared[name] for name in names), ranges=model.spec.ranges)
    model.spec = specs.spec_of_examples(found, model.declared)
    model.examples, model.examples_only = found, True


def _by_own_names(each: DataSet, aliases: Mapping[str, str]) -> DataSet:
    return dataclasses.replace(each, arrays={aliases.get(x, x): y for x, y in each.arrays.items()})


def _numbered_inputs(each: DataSet) -> list[str]:
    """For a model that does not tell its inputs."""
    count = sum(bool(re.fullmatch(r"(input|arr)_\d+", key)) for key in each.arrays)
    if not count:
        found = ", ".join(each.arrays) or "nothing"
        raise UsageError(f"{each.label}: expected input_0, input_1 and so on, found {found}")
    return [f"input{index}" for index in range(count)]


def _checked(array: Array, tensor: TensorSpec, dtype: str, label: str) -> Array:
    """Its sizes are the framework's to judge. With a `dtype`, floats are converted later."""
    array = as_type(array, tensor.type)
    converts = dtype and is_float(tensor.type) and is_float(type_of(array))
    if array.ndim != len(tensor.dims) or not (converts or type_of(array) == tensor.type):
        wanted, found = describe(tensor.type, tensor.dims), describe(type_of(array), array.shape)
        raise UsageError(f'{label}: expected the input "{tensor.name}" as {wanted}, found {found}')
    return filled(array)


def _goldens(
    each: DataSet, inputs: Sequence[str], outputs: Sequence[str]
) -> dict[str, Array | None]:
    """An output that a flag file ignores is unchecked. One that is merely absent is left out."""
    goldens = dict(zip(outputs, arrange(each, inputs, outputs)[1], strict=True))
    given: dict[str, Array | None] = {x: filled(y) for x, y in goldens.items() if y is not None}
    return goldens | given if given and each.output_count else given


def read_media(path: Path, model: Model, hub_folder: Path) -> list[tuple[str, Outputs]]:
    """Labelled input sets, each with its arrays by name. `path` is a file, or a folder of them."""
    found = []
    for file in data_files(path, media=True):
        if kind := media_kind(file):
            name = str(file.relative_to(path)) if path.is_dir() else file.name
            for part, arrays in _READERS[kind](file, model, hub_folder):
                named = {x: np.asarray(arrays[x]) for x in arrays}
                found.append((f"{name}, {part}" if part else name, model.complete(named)))
    return found


def _load_processor(kind: str, folder: Path, what: str) -> Any:
    if not packages.version("transformers"):
        command = packages.install_command("torch")
        raise MissingFramework(f"{what} as data needs transformers: {command}")
    import transformers

    try:
        return getattr(transformers, kind).from_pretrained(folder, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"the data is {what}, and the model has no processor for that") from error


def _read_text(file: Path, model: Model, folder: Path) -> _Labelled:
    """A set for each line, padded to the longest. The shortest is also given as it is."""
    try:
        lines = file.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise UsageError(f"{file} is not UTF-8 text: {error}") from error
    texts = {f"line {n}": line for n, line in enumerate(lines, 1) if line.strip()}
    if not texts:
        raise UsageError(f"{file} has no text")
    if not any(folder.glob("tokenizer*")) and not any(folder.glob("vocab.*")):
        raise UsageError("the data is text, and the model has no processor for that")
    tokenizer = _load_processor("AutoTokenizer", folder, "text")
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


def _read_image(file: Path, model: Model, folder: Path) -> _Labelled:
    """A set for each frame or page. A camera's further frames are previews of the first."""
    from PIL import Image, ImageOps, ImageSequence

    try:
        with Image.open(file) as opened:
            frames = [opened] if opened.format == "MPO" else ImageSequence.Iterator(opened)
            images = [_in_rgb(ImageOps.exif_transpose(frame), file) for frame in frames]
    except (OSError, Image.DecompressionBombError) as error:
        raise UsageError(f"{file} is not an image that can be read: {error}") from error
    processor = model.processor() or _load_processor("AutoImageProcessor", folder, "an image")
    for number, image in enumerate(images, 1):
        yield f"frame {number}" if images[1:] else "", processor(images=image, return_tensors="np")


def _in_rgb(image: Any, file: Path) -> Any:
    """With 8 bits to a channel, as processors expect. Pillow would clip wider values to white."""
    from PIL import Image

    if image.mode[0] in "IF":
        values = np.asarray(image)
        if image.mode == "F" or values.min() < 0 or values.max() > 0xFFFF:
            raise UsageError(f"{file} has 32-bit values, of no stated range; save it with 8 or 16")
        image = Image.fromarray(np.round(values / 257).astype(np.uint8))
    return image.convert("RGB")


def _read_audio(file: Path, model: Model, folder: Path) -> _Labelled:
    extractor = _load_processor("AutoFeatureExtractor", folder, "audio")
    import soundfile
    from scipy.signal import resample_poly

    try:
        samples, rate = soundfile.read(file, dtype="float32", always_2d=True)
    except soundfile.LibsndfileError as error:
        raise UsageError(f"{file} is not audio that can be read: {error}") from error
    wanted = extractor.sampling_rate
    common = math.gcd(wanted, rate)
    mono = resample_poly(samples.mean(axis=1), wanted // common, rate // common)
    yield "", extractor(mono, sampling_rate=wanted, return_tensors="np")


_READERS = {"text": _read_text, "image": _read_image, "audio": _read_audio}
