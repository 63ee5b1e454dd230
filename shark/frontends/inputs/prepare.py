"""From a loaded model and its row to the spec of its inputs."""

import dataclasses
from collections.abc import Sequence

from shark.errors import UsageError
from shark.frontends import specs
from shark.frontends.inputs import domains, examples, search
from shark.frontends.inputs.given import adopt_data
from shark.frontends.model import Model, load_models
from shark.frontends.protocol import Request
from shark.schema.inputs import InputSpec, parse_inputs
from shark.schema.tensors import dtype_of, type_of

_FLOATS = ("f16", "bf16", "f32", "f64")


def apply_row(models: Sequence[Model], request: Request) -> dict[Model, InputSpec]:
    """Give the models their row's data, inputs and dtype, and run nothing.

    Returns those that are to be checked, each with what the inputs cell says of it.
    """
    if request.data:
        models = adopt_data(models, request)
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
    tensors = [
        dataclasses.replace(each, type=dtype) if each.type in _FLOATS else each
        for each in model.spec.tensors
    ]
    model.prepare(dataclasses.replace(model.spec, tensors=tuple(tensors)))
    model.examples = [
        dataclasses.replace(
            example,
            inputs=[
                x.astype(dtype_of(dtype)) if type_of(x) in _FLOATS else x for x in example.inputs
            ],
        )
        for example in model.examples
    ]


def fit_spec(model: Model, cell: InputSpec) -> bool:
    """Change the model's spec until the framework accepts inputs that are drawn from it.

    False if it accepts none but its own examples.
    """
    spec, can_draw = model.spec, True
    if model.examples:
        spec = examples.sized_by(model.examples[0], spec, cell.sizes)
    model.prepare(spec)
    flow = model.dataflow()
    try:
        spec = search.fit(model, domains.narrowed(spec, flow), cell, flow)
    except search.NoValidInputs:
        if cell != InputSpec() or not model.examples:
            raise
        can_draw = False
    for example in model.examples:
        if model.no_dynamic and not examples.fits(example.inputs, spec):
            raise UsageError("inputs: its sizes are not those of the model's own inputs")
        spec = examples.with_room_for(example, spec)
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
