"""The child side of the engines that generate: one prompt's steps, with a clock on each token."""

import importlib
import itertools
import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shark.bench.stats import LEAST_WARMUP_S, Plan
from shark.bench.timed import Sampled, thread_limits
from shark.frontends.protocol import Request
from shark.schema import tensors
from shark.schema.entry import InputSet, Program
from shark.schema.tensors import Array

# Generates once, calls its argument as each token is chosen, and returns each step's logits.
Generate = Callable[[Callable[[], None]], list[Array]]


@dataclass(frozen=True)
class Generation:
    plan: Plan  # its counts are of `decode` calls
    entry: str  # its folder
    steps: tuple[InputSet, ...]
    scratch: str


def first_prompt(program: Program) -> tuple[InputSet, ...]:
    """Its steps: the first input set, and those that go on from it."""
    first, *later = program.sets
    ends = (n for n, each in enumerate(later, 1) if each.function == first.function)
    return program.sets[: next(ends, None)]


def module(
    job: Generation, path: Path, archives: list[tuple[str, Path]], device: str, flags: list[str]
) -> Sampled:
    """Only tokens go to the device, and only logits come back."""
    from shark.toolchain.loaded import Loaded

    loaded = Loaded(path, archives, job.steps[0].function, device, flags)
    carried = {tensor.file for each in job.steps for tensor in each.carried}
    inputs = (x for each in job.steps for x in each.inputs if x.file not in carried)
    stored = {x.file: tensors.load(Path(job.entry), x) for x in inputs}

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

    return _sample(job, generate)


def baseline(job: Generation, request: Request, threads: int, device: str, tf32: bool) -> Sampled:
    os.environ.update(thread_limits(threads))
    prepare = preload(request).prepare
    prompt = {x.name: tensors.load(Path(job.entry), x) for x in job.steps[0].inputs}
    generate, place = prepare(request, prompt, len(job.steps), threads, device, tf32)
    return _sample(job, generate, place)


def preload(request: Request) -> Any:
    """The framework's side of `baseline`, once it holds the model."""
    frontend = importlib.import_module(f"shark.frontends.{request.framework}.generate.baseline")
    frontend.load(request)
    return frontend


def _sample(job: Generation, generate: Generate, device: str = "") -> Sampled:
    plan = job.plan
    logits: list[Array] = []

    def repeat(count: float, budget: float | None) -> tuple[list[float], list[float]]:
        """Whole generations, until they have `count` calls of `decode`."""
        nonlocal logits
        first_tokens: list[float] = []
        later_tokens: list[float] = []
        deadline = time.perf_counter() + (budget or math.inf)
        while len(later_tokens) < count and time.perf_counter() < deadline:
            logits, (first, *later) = _timed(generate)
            first_tokens.append(first)
            later_tokens += later
        return first_tokens, later_tokens

    spent = sum(map(sum, repeat(plan.warmup, plan.warmup_budget)))
    if plan.warmup_budget and spent < LEAST_WARMUP_S:
        repeat(math.inf, LEAST_WARMUP_S - spent)
    first_tokens, later_tokens = repeat(plan.iterations, plan.budget)
    saved = [tensors.save(Path(job.scratch), f"{n}.bin", "", x) for n, x in enumerate(logits)]
    return Sampled(later_tokens[: plan.iterations], saved, device, first_tokens)


def _timed(generate: Generate) -> tuple[list[Array], list[float]]:
    """The logits, and the seconds that each token took."""
    clock = [time.perf_counter()]
    logits = generate(lambda: clock.append(time.perf_counter()))
    return logits, [end - start for start, end in itertools.pairwise(clock)][: len(logits)]
