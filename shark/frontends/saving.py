"""Writing an input set's tensors into an entry."""

import dataclasses
import functools
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from shark.errors import SharkError, StageError
from shark.frontends import gradients, reference
from shark.frontends.inputs.sets import SetWithOutputs
from shark.frontends.model import Exported, Model
from shark.frontends.proven import same_answers
from shark.frontends.watch import ENDLESS
from shark.schema import tensors
from shark.schema.entry import InputSet, Ranking, Tensor
from shark.schema.tensors import Array


def save_set(model: Model, each: SetWithOutputs, references: bool, stem: Path) -> InputSet:
    """Write one input set. Its goldens are the user's, or else the framework's outputs.

    With `references`, the outputs in f64 go with them. With a user's goldens, the framework's do.
    """
    if each.user_goldens and references:
        problem = "atol=auto makes its own reference: give inputs alone, or a number for atol"
        raise StageError(problem, "setup")

    save = functools.partial(_save, stem)
    inputs = save("input", zip((x.name for x in model.spec.tensors), each.inputs, strict=True))
    wanted = {**each.outputs, **each.user_goldens}
    goldens = save("golden", ((name, x) for name, x in wanted.items() if x is not None))
    if model.gives_gradients:
        inputs += gradients.save_parameters(model, stem.parent)
        goldens = gradients.with_peaks(goldens, each.outputs)
    unchecked = tuple(position for position, x in enumerate(wanted.values()) if x is None)
    keys = save("keys", ((choice.output, choice.keys) for choice in each.choices))
    rankings = (
        Ranking(list(wanted).index(choice.output), tensor, choice.axis % choice.keys.ndim)
        for choice, tensor in zip(each.choices, keys, strict=True)
        if wanted[choice.output] is not None
    )
    saved = InputSet(
        inputs=inputs,
        goldens=goldens,
        label=each.label,
        undefined=_why_undefined(model, each),
        function=model.function,
        unchecked=unchecked,
        ring=each.ring,
        overwrites=tuple(model.overwritten_inputs()),
        rounding=tuple(each.rounding[x.name] for x in goldens) if each.rounding else (),
        rankings=tuple(rankings),
    )
    if references:
        if model.stateful:
            raise StageError("atol=auto is not for a model with state: leave atol out", "setup")
        wide = reference.wide_answer(model, each.inputs, each.outputs)
        return dataclasses.replace(saved, references=save("wide", zip(wanted, wide, strict=True)))
    if each.user_goldens and each.outputs:
        answers = save("answer", ((x.name, each.outputs[x.name]) for x in goldens))
        typed = (_for_output(*pair, each.label) for pair in zip(goldens, answers, strict=True))
        return dataclasses.replace(saved, goldens=tuple(typed), answers=answers)
    return saved


def _why_undefined(model: Model, each: SetWithOutputs) -> str:
    """Other rings have no such sets. A loop that was given up here has ended in the framework."""
    if each.ring == "typical" and each.outputs and not model.stateful:
        with reference.ignoring_rejections(), model.keeping_state():
            why = model.why_undefined(each.inputs)
            return "" if why == ENDLESS else why
    return ""


def with_export_answers(
    saved: InputSet, each: SetWithOutputs, model: Model, exported: Exported, stem: Path
) -> InputSet:
    """An exporter's rewrites can change an answer, and IREE is not to be blamed for that."""
    if not exported.run or each.user_goldens or model.stateful:
        return saved
    # Whether IREE takes a program that the framework does not is for the later stages to say.
    with suppress(SharkError), reference.catching_rejections(), model.keeping_state():
        answers = exported.run(each.inputs)
        has_same_types = [x.dtype for x in answers] == [x.dtype for x in each.outputs.values()]
        if has_same_types and not same_answers(each.outputs.values(), answers):
            named = zip(each.outputs, answers, strict=True)
            return dataclasses.replace(saved, export_answers=_save(stem, "export", named))
    return saved


def _save(stem: Path, role: str, named: Iterable[tuple[str, Array]]) -> tuple[Tensor, ...]:
    return tuple(
        tensors.save(stem.parent, f"{stem.name}_{role}{index}.bin", name, array)
        for index, (name, array) in enumerate(named)
    )


def _for_output(golden: Tensor, answer: Tensor, label: str) -> Tensor:
    """A user's golden, which must have its output's shape, and its type or a wider one."""
    if golden.shape == answer.shape and golden.type == answer.type:
        return golden
    if golden.shape == answer.shape and tensors.is_wider(golden.type, answer.type):
        return dataclasses.replace(golden, output_type=answer.type)
    wanted, found = (tensors.describe(x.type, x.shape) for x in (answer, golden))
    where = f" in {label}" if label else ""
    problem = f'the model\'s output "{golden.name}" is {wanted}, and its golden{where} is {found}'
    raise StageError(problem, "setup")
