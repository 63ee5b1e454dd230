"""From a generating model to an entry: an input set for each step of each prompt."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from shark.frontends.protocol import Request, recipe_of
from shark.frontends.torch import eager
from shark.frontends.torch.arrays import to_numpy
from shark.frontends.torch.generate import framework, loading, rehearsal
from shark.frontends.torch.generate.functions import Decoder, Function, functions_of
from shark.frontends.torch.generate.prompts import prompts_for
from shark.frontends.torch.generate.rehearsal import Call
from shark.schema import tensors
from shark.schema.entry import FORMAT, Absence, InputSet, Manifest, Program, Tensor
from shark.system.files import sha256_of

_NO_DYNAMIC = (
    "generation has a cache of fixed size, and its static case runs prompts of several lengths"
)


def build(request: Request, folder: Path) -> Manifest:
    model = loading.load(request)
    rehearsal.require_keys_and_values(model)
    prompts = prompts_for(model, request)
    functions, count = functions_of(model, prompts.slots), 1 + prompts.steps
    sets: list[InputSet] = []
    examples: dict[str, Call] = {}
    with eager.as_written():
        for number, prompt in enumerate(prompts.inputs, 1):
            goldens = framework.greedy(model, prompt, count)
            tokens = [int(logits.argmax()) for logits in goldens]
            with _exportable(model):
                rehearsal.require_same(functions, prompt, goldens, f"prompt {number}")
                calls = list(rehearsal.calls(functions, prompt, tokens[:-1]))
            examples |= {call.function: call for call in calls}
            sets += _sets(number, calls, goldens, folder)
    program = _program(functions, examples, sets, folder)
    depends = {request.data: sha256_of(Path(request.home, request.data))} if request.data else {}
    return Manifest(
        FORMAT,
        request.name,
        request.framework,
        {"static": program},
        {"dynamic": Absence(_NO_DYNAMIC)},
        dataclasses.replace(recipe_of(request), depends=depends),
        goldens_by=request.framework,
        param_count=sum(parameter.numel() for parameter in model.parameters()),
    )


def _sets(
    number: int, calls: Sequence[Call], goldens: Sequence[Any], folder: Path
) -> Iterator[InputSet]:
    """Step 0 is `prefill`. Each later step names the files that earlier ones are to write."""
    written: dict[str, Tensor] = {}
    for step, (call, golden) in enumerate(zip(calls, goldens, strict=True)):
        stem = f"prompt{number}_step{step}"

        def save(file: str, name: str, tensor: Any, stem: str = stem) -> Tensor:
            return tensors.save(folder, f"{stem}_{file}.bin", name, to_numpy(tensor))

        given = [save(name, name, tensor) for name, tensor in call.given.items()]
        carried = {
            name: Tensor(name, tensors.type_of(to_numpy(x)), tuple(x.shape), f"{stem}_{name}.state")
            for name, x in call.carried.items()
        }
        yield InputSet(
            (*given, *(written[name] for name in call.state)),
            (save("golden", "logits", golden),),
            label=f"prompt {number}, step {step}",
            function=call.function,
            carried=tuple(carried.values()),
        )
        written |= carried


def _program(
    functions: Decoder, examples: Mapping[str, Call], sets: Sequence[InputSet], folder: Path
) -> Program:
    from shark.frontends.torch.export import export_functions

    model, traced = functions.model, {}
    with torch.no_grad(), _exportable(model), rehearsal.refusing(model, "it cannot be traced"):
        for name, call in examples.items():
            arguments = call.given | call.state
            function = Function(functions, name, arguments)
            traced[name] = torch.export.export(function, tuple(arguments.values()))
    exported = export_functions(traced, model, "static", folder)
    weights = exported.weights.name if exported.weights else None
    return Program(exported.mlir.name, "prefill", exported.dialect, weights, tuple(sets))


@contextlib.contextmanager
def _exportable(model: Any) -> Iterator[None]:
    """IREE compiles fused attention for cpu and cuda only, and grouped experts not at all."""
    configs = {id(x.config): x.config for x in model.modules() if hasattr(x, "config")}
    plain = {"_attn_implementation": "eager", "_experts_implementation": "batched_mm"}
    with contextlib.ExitStack() as restore:
        for config in configs.values():
            for name, value in plain.items():
                restore.callback(setattr, config, name, getattr(config, name, None))
                setattr(config, name, value)
        yield
