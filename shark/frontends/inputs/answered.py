"""Input sets with the framework's outputs, and whether those could show a wrong answer."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from shark.errors import StageError, UsageError
from shark.frontends import reference
from shark.frontends.inputs.examples import describe_arrays
from shark.frontends.inputs.search import NoValidInputs
from shark.frontends.model import Example, Model, Outputs
from shark.schema.row import Tolerance
from shark.schema.tensors import Array, blocks, describe, widened
from shark.text import excerpt


@dataclass(frozen=True, eq=False)
class Answered:
    inputs: Sequence[Array]
    outputs: Outputs  # empty if the framework cannot run a set that came with all of its goldens
    user_goldens: Mapping[str, Array | None] = field(default_factory=dict)
    label: str = ""


def answer_example(model: Model, example: Example) -> Answered:
    """An example must run, since it is the user's own word for what the model takes."""
    try:
        with reference.complaints():
            outputs = reference.answer(model, example.inputs)
    except StageError as error:
        if example.outputs:  # a test folder needs no ONNX Runtime
            return Answered(example.inputs, {}, example.outputs)
        if not isinstance(error, reference.Complaint):
            raise
        declared = (model.declared or model.spec).tensors
        raise UsageError(
            f"the model does not accept {example.label or 'its own example'}: expected inputs like "
            f"({', '.join(describe(x.type, x.dims) for x in declared)}), "
            f"found ({describe_arrays(example.inputs)})\n{excerpt(str(error), 4)}"
        ) from error
    reference.require_steady(model, example.inputs, outputs)
    goldens = example.goldens(list(outputs)) if example.goldens else example.outputs
    return Answered(example.inputs, outputs, goldens or {}, example.label)


def accepted(model: Model, candidates: Iterable[Sequence[Array]]) -> Iterator[Answered]:
    """The candidates that the framework runs. If it runs none, its complaint is raised."""
    complaints, found = [], False
    for inputs in candidates:
        try:
            with reference.complaints():
                outputs = reference.answer(model, inputs)
        except reference.Complaint as complaint:
            complaints.append(str(complaint))
        else:
            found = True
            yield Answered(inputs, outputs, label="noise" if model.has_data else "")
    if not found:
        raise NoValidInputs(model.spec, complaints[0])


def constant_outputs(sets: Sequence[Answered]) -> set[str]:
    """The names of those that are the same in every set, at the default tolerance."""
    return {
        name
        for name, first in sets[0].outputs.items()
        if all(_close(first, other.outputs[name]) for other in sets[1:])
    }


def all_alike(sets: Sequence[Answered]) -> bool:
    return constant_outputs(sets) == set(sets[0].outputs)


def is_blank(each: Answered) -> bool:
    return all(map(_near_zero, each.outputs.values()))


def pass_without_work(sets: Sequence[Answered]) -> bool:
    """Whether zeros, or one answer to every input, would do for them."""
    has_tiny_output = any(
        first.any() and all(_near_zero(each.outputs[name]) for each in sets)
        for name, first in sets[0].outputs.items()
    )
    return has_tiny_output or all(map(is_blank, sets)) or (len(sets) > 1 and all_alike(sets))


def _near_zero(array: Array) -> bool:
    return _close(np.zeros(array.shape, array.dtype), array)


def _close(one: Array, other: Array) -> bool:
    if one.shape != other.shape or one.dtype.kind in "iub":
        return np.array_equal(one, other)
    return all(
        np.allclose(widened(a), widened(b), Tolerance.rtol, Tolerance.atol, equal_nan=True)
        for a, b in blocks(one, other)
    )
