"""The child side of the engines that are timed from Python: one call, or one prompt's steps."""

import dataclasses
import functools
import importlib
import itertools
import math
import os
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from shark.bench import on_board
from shark.bench.stats import LEAST_WARMUP_S, Plan
from shark.frontends.inputs.prepare import prepared_model
from shark.frontends.model import Model
from shark.frontends.protocol import Request
from shark.schema import tensors
from shark.schema.entry import InputSet, Program, Tensor
from shark.schema.frameworks import FRAMEWORKS
from shark.schema.result import Trace
from shark.schema.tensors import Array

# Makes the call and returns its outputs, or generates once and returns each step's logits. It
# calls its argument as each token is chosen.
Round = Callable[[Callable[[], None]], Iterable[Array]]


@dataclass(frozen=True)
class Job:
    plan: Plan  # in generation, its counts are of `decode` calls
    entry: Path  # its folder
    program: Program
    scratch: Path

    @functools.cached_property
    def steps(self) -> tuple[InputSet, ...]:
        """In generation, the first prompt's."""
        return first_prompt(self.program) if self.program.carried else ()

    def arrays(self) -> list[Array]:
        return [tensors.load(self.entry, tensor) for tensor in self.program.sets[0].inputs]


@dataclass(frozen=True, kw_only=True)
class Sampled:
    """What one process of an engine measured."""

    samples: Sequence[float]
    device: str = ""  # its kind, for an engine that may choose another than the case's
    outputs: list[Tensor] | None = None  # in the job's scratch folder. In generation, the logits
    first_tokens: Sequence[float] = ()  # in generation, for each prompt
    peak_bytes: int | None = None
    load_seconds: float | None = None
    first_call: float | None = None


def first_prompt(program: Program) -> tuple[InputSet, ...]:
    """Its steps: the first input set, and those that go on from it."""
    first, *later = program.sets
    ends = (n for n, each in enumerate(later, 1) if each.function == first.function)
    return program.sets[: next(ends, None)]


def module(job: Job, path: Path, device: str, flags: list[str]) -> Sampled:
    from shark.toolchain.loaded import Loaded

    archives = [(scope, job.entry / file) for scope, file in job.program.archives]
    function = job.program.function_of(job.program.sets[0])
    inputs, start = job.arrays(), time.perf_counter()
    loaded = Loaded(path, archives, function, device, flags)
    load_seconds = time.perf_counter() - start
    if job.steps:
        sampled = _sample(job, _generator(job, loaded))
    else:
        sampled = _sample(job, lambda _: loaded(inputs), inputs=inputs)
    return dataclasses.replace(sampled, load_seconds=load_seconds)


def _generator(job: Job, loaded: Any) -> Round:
    """Only tokens go to the device, and only logits come back."""
    carried = job.program.carried
    inputs = (x for each in job.steps for x in each.inputs if x.file not in carried)
    stored = {x.file: tensors.load(job.entry, x) for x in inputs}

    def generate(each_token: Callable[[], None]) -> list[Array]:
        state: dict[str, object] = {}  # by name, so that a new cache frees the last one
        logits = []
        for each in job.steps:
            arguments = [
                state[x.name] if x.file in carried else loaded.to_device(stored[x.file])
                for x in each.inputs
            ]
            first, *others = loaded.invoke(each.function, arguments)
            state |= dict(zip((x.name for x in each.carried), others, strict=True))
            logits.append(loaded.to_host(first))
            # Choosing is part of the work. As in the check, the next step is fed the framework's.
            logits[-1].argmax()
            each_token()
        return logits

    return generate


def baseline(job: Job, request: Request, threads: int, device: str, tf32: bool) -> Sampled:
    _limit_threads(threads)
    inputs = job.arrays()
    if job.steps:
        prompt = {x.name: array for x, array in zip(job.steps[0].inputs, inputs, strict=True)}
        prepare = _generating(request).prepare
        return _sample(job, *prepare(request, prompt, len(job.steps), threads, device, tf32))
    native = _model(request).native(threads, device, tf32)
    return _sample(job, lambda _: native.call(inputs).values(), native.device, inputs)


def exported(job: Job, path: Path, threads: int) -> Sampled:
    """ONNX Runtime on the CPU. It opens a file ten times as fast as a model that is in memory."""
    inputs = job.arrays()
    call = on_board.onnx(on_board.engine_module("onnx"), str(path), inputs, threads)
    start = time.perf_counter()
    call()
    first_call = time.perf_counter() - start
    # It lays out its memory anew in its second call, so the first one is no part of the warm-up.
    return dataclasses.replace(_sample(job, lambda _: call(), "cpu"), first_call=first_call)


def traces(job: Job, request: Request, threads: int, names_from: str) -> list[Trace]:
    """A profile of each timed call. Its layers are named as in the framework `names_from`."""
    _limit_threads(threads)
    calls = job.plan.warmup + job.plan.iterations
    return _model(request).traces(job.arrays(), threads, calls, names_from)[job.plan.warmup :]


def preload(request: str) -> None:
    """The model that `baseline` needs, if it can be had without starting a thread."""
    decoded = msgspec.json.decode(request, type=Request)
    if FRAMEWORKS[decoded.framework].loads_in_one_thread:
        _model(decoded)


def preload_generation(request: str) -> None:
    _generating(msgspec.json.decode(request, type=Request))


def _generating(request: Request) -> Any:
    """The framework's side of a generating `baseline`, once it holds the model."""
    frontend = importlib.import_module(f"shark.frontends.{request.framework}.generate.framework")
    frontend.load_once(request)
    return frontend


def save_own(request: Request, shape: str, path: Path) -> None:
    prepared_model(request).save_for_timing(path)


def save_onnx(request: Request, shape: str, path: Path) -> None:
    prepared_model(request).save_onnx(shape, path)


@functools.cache
def _model(request: Request) -> Model:
    return prepared_model(request, for_timing=True)


def _limit_threads(threads: int) -> None:
    """Some libraries size their thread pools as they are imported."""
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"), str(threads)))


def _sample(job: Job, run: Round, device: str = "", inputs: list[Array] | None = None) -> Sampled:
    """Of `inputs`, those that the model overwrites are put back before each call, off the clock."""
    plan = job.plan
    originals = {n: inputs[n] for n in job.program.timed_set.overwrites} if inputs else {}
    kept: list[Array] = []

    def repeat(count: float, budget: float | None) -> tuple[list[float], list[float]]:
        """The times of the calls, or of the first tokens and of the later ones."""
        first_tokens: list[float] = []
        samples: list[float] = []
        deadline = time.perf_counter() + (budget or math.inf)
        while len(samples) < count and time.perf_counter() < deadline:
            for position, array in originals.items():
                assert inputs
                inputs[position] = array.copy()
            outputs, seconds = _clocked(run)
            if job.steps:
                first_tokens.append(seconds[0])
                samples += seconds[1 : len(job.steps)]
            else:
                samples += seconds
            # A model that updates its own state gives the goldens only once.
            if job.steps or not kept:
                kept[:] = [array.copy() for array in outputs]
        return first_tokens, samples

    warm_tokens, warm_calls = repeat(plan.warmup, plan.warmup_budget)
    spent = sum(warm_tokens) + sum(warm_calls)
    if plan.warmup_budget and spent < LEAST_WARMUP_S:
        repeat(math.inf, LEAST_WARMUP_S - spent)
    first_tokens, samples = repeat(plan.iterations, plan.budget)
    saved = [tensors.save(job.scratch, f"{n}.bin", "", x) for n, x in enumerate(kept)]
    return Sampled(
        samples=samples[: plan.iterations],
        device=device,
        outputs=saved,
        first_tokens=first_tokens,
        first_call=(warm_calls or samples)[0],
    )


def _clocked(run: Round) -> tuple[Iterable[Array], list[float]]:
    """The outputs, and the seconds to each token and then to the end."""
    clock = [time.perf_counter()]
    outputs = run(lambda: clock.append(time.perf_counter()))
    clock.append(time.perf_counter())
    return outputs, [end - start for start, end in itertools.pairwise(clock)]
