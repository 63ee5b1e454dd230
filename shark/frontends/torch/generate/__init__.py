"""`#generate`: a transformers model as `prefill` and `decode`, which hand on a KV cache.

Its entry has an input set for each step of each prompt.
"""

import copy
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from shark.errors import StageError
from shark.frontends.build import LocalFiles
from shark.frontends.protocol import Request, announce
from shark.frontends.torch import eager
from shark.frontends.torch.eager import to_numpy
from shark.frontends.torch.generate import framework, functions
from shark.frontends.torch.generate.functions import Call, Decoder, Named
from shark.frontends.torch.generate.prompts import prompts_for
from shark.frontends.torch.transformers import exportable
from shark.schema import tensors
from shark.schema.entry import Absence, InputSet, Manifest, Tensor
from shark.system.log import Waypoint

_NO_DYNAMIC = (
    "generation has a cache of fixed size, and its static case runs prompts of several lengths"
)


@dataclasses.dataclass(frozen=True)
class _Answer:
    """One prompt's steps, with the framework's logits for each: at the row's type, and in f64."""

    calls: Sequence[Call]
    goldens: Sequence[Any]
    references: Sequence[Any]


def build(request: Request, folder: Path) -> Manifest:
    announce(Waypoint("loading the model", 1, 3, 0))
    files = LocalFiles(request)
    model = framework.load(request)
    functions.require_keys_and_values(model)
    prompts = prompts_for(model, request)
    decoder, count = functions.decoder_of(model, prompts.slots), 1 + prompts.steps
    announce(Waypoint("generating the goldens", 2, 3, 0.2))
    with eager.as_written():
        # In f32, whatever the row's type: a narrower one's rounding would hide a small fault.
        for number, prompt in enumerate(prompts.inputs, 1):
            own = framework.greedy(model, prompt, count)
            with exportable(model):
                functions.require_same(decoder, prompt, own, f"prompt {number}")
        dtype = eager.narrow(model, request.dtype) if request.dtype else None
        wide = copy.deepcopy(model).double() if request.references else None
        with eager.default_dtype(dtype):
            answers = [_answer(decoder, prompt, count, wide) for prompt in prompts.inputs]
    sets = [each for n, answer in enumerate(answers, 1) for each in _sets(n, answer, folder)]
    announce(Waypoint("exporting prefill and decode", 3, 3, 0.4))
    with eager.default_dtype(dtype):
        exported = functions.export(decoder, answers[0].calls[:2], folder)
    return files.manifest(
        {"static": exported.program("prefill", sets)},
        absent={"dynamic": Absence(_NO_DYNAMIC)},
        goldens_by=request.framework,
        param_count=sum(parameter.numel() for parameter in model.parameters()),
    )


def _answer(decoder: Decoder, prompt: Named, count: int, wide: Any) -> _Answer:
    """`wide` is the model in f64, if the row needs references."""
    model = decoder.model
    prompt = {name: x.to(model.dtype) if x.is_floating_point() else x for name, x in prompt.items()}
    goldens = framework.greedy(model, prompt, count)
    if any(logits.isnan().any() for logits in goldens):
        raise StageError(f"the framework itself gives NaN logits in {model.dtype}", "setup")
    tokens = [int(logits.argmax()) for logits in goldens]
    references = []
    if wide:
        with eager.in_f64():
            references = framework.greedy(wide, prompt, count, tokens)
    with exportable(model):
        calls = list(functions.run_steps(decoder, prompt, tokens[:-1]))
    return _Answer(calls, goldens, references)


def _sets(number: int, answer: _Answer, folder: Path) -> Iterator[InputSet]:
    """Step 0 is `prefill`. Each later step names the files that earlier ones are to write."""

    def save(step: int, role: str, name: str, tensor: Any) -> Tensor:
        return tensors.save(folder, f"prompt{number}_step{step}_{role}.bin", name, to_numpy(tensor))

    written: dict[str, Tensor] = {}
    for step, call in enumerate(answer.calls):
        given = [save(step, name, name, tensor) for name, tensor in call.given.items()]
        carried = {}
        for name, tensor in call.carried.items():
            array, file = to_numpy(tensor), f"prompt{number}_step{step}_{name}.state"
            carried[name] = Tensor(name, tensors.type_of(array), array.shape, file)
        yield InputSet(
            inputs=(*given, *(written[name] for name in call.state)),
            goldens=(save(step, "golden", "logits", answer.goldens[step]),),
            label=f"prompt {number}, step {step}",
            references=tuple(save(step, "wide", "logits", x) for x in answer.references[step:][:1]),
            function=call.function,
            carried=tuple(carried.values()),
            continues=(number, step) != (1, 0),
        )
        written |= carried
