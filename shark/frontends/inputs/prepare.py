"""Giving a loaded model its row's data, inputs and dtype."""

import dataclasses
import functools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from shark.errors import UsageError
from shark.frontends import specs
from shark.frontends.data import data_files, media_kind, read_data
from shark.frontends.data.arrays import DataSet, arrange, as_type, filled
from shark.frontends.data.tables import is_table
from shark.frontends.inputs import domains, search
from shark.frontends.inputs.batches import Batches
from shark.frontends.inputs.media import Processor, read_records
from shark.frontends.model import Example, Model, Outputs, load_models
from shark.frontends.protocol import Request
from shark.schema.inputs import InputSpec, TensorSpec, parse_inputs
from shark.schema.source import parse_source
from shark.schema.tensors import Array, describe, dtype_of, is_float, type_of

_FLOATS = ("f16", "bf16", "f32", "f64")


def read_batches(model: Model, request: Request) -> Batches | None:
    """The row's texts, images or sounds, if it has any."""
    home = Path(request.home)
    path, source = home / request.data, parse_source(request.source, home)
    if not (request.data and source.has_processor(home)):
        return None
    if not is_table(path) and not any(map(media_kind, data_files(path, media=True))):
        return None
    folder = source.processor_folder(home, request.download)
    return Batches(path, model, folder, parse_inputs(request.inputs))


def apply_row(
    models: Sequence[Model], request: Request, batches: Batches | None = None
) -> dict[Model, InputSpec]:
    """Give the models their row's data, inputs and dtype, and run nothing.

    Returns those that are to be checked, each with what the inputs cell says of it.
    """
    if request.data:
        models = _adopt_data(models, request, batches)
    described = parse_inputs(request.inputs)
    for model in models:
        if not model.spec.tensors and not described.tensors:
            model.spec = model.fallback_spec
    shares = specs.share_out(described, [model.spec for model in models])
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
    models = load_models(request, for_timing=for_timing)
    cells = apply_row(models, request, read_batches(models[0], request))
    model = next(each for each in cells if function in ("", each.function))
    if not for_timing and not model.examples_only:
        fit_spec(model, cells[model])
    return model


def _adopt_data(models: Sequence[Model], request: Request, batches: Batches | None) -> list[Model]:
    """Give each model its input sets. Returns those that have any."""
    sets = _read_sets(models[0], request, batches)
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


def _read_sets(model: Model, request: Request, batches: Batches | None) -> Sequence[DataSet]:
    """Of the batches there is only a sample: the rest are added as the entry is written."""
    path = Path(request.home, request.data)
    sets: list[DataSet] = []
    if not batches or (path.is_dir() and data_files(path, media=False)):
        found = read_data(path)
        if found.parameters:
            raise UsageError(f"{path} names weights, which only an MLIR source takes")
        model.files = [*model.files, *found.files]
        sets += found.sets
    if batches:
        sets += [DataSet(batch.label, arrays=batches.arrays(batch)) for batch in batches.sample()]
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


def read_media(path: Path, model: Model, folder: Path) -> list[tuple[str, Outputs]]:
    """Each example by itself, with its arrays by name. `folder` has the model's processor."""
    process = Processor(model, folder)
    return [(record.place, model.complete(process(record))) for record in read_records(path)]
