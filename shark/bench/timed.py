"""The child side of the engines that are timed from Python."""

import dataclasses
import functools
import importlib
import math
import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from shark.bench.stats import LEAST_WARMUP_S, Plan
from shark.frontends.inputs.prepare import prepared_model
from shark.frontends.model import Model
from shark.frontends.protocol import Request
from shark.schema import tensors
from shark.schema.entry import Tensor
from shark.schema.frameworks import FRAMEWORKS
from shark.schema.gap import Trace
from shark.schema.tensors import Array


@dataclass(frozen=True)
class Job:
    plan: Plan
    entry: str  # its folder
    function: str
    inputs: tuple[Tensor, ...]
    scratch: str


@dataclass(frozen=True)
class Sampled:
    samples: list[float]
    outputs: list[Tensor]  # of the first call, in the job's scratch folder
    device: str = ""
    first_tokens: list[float] = field(default_factory=list)  # in generation, for each prompt


def module(
    job: Job, path: Path, archives: list[tuple[str, Path]], device: str, flags: list[str]
) -> Sampled:
    from shark.toolchain.loaded import Loaded

    return _sample(job, Loaded(path, archives, job.function, device, flags))


def baseline(job: Job, request: Request, threads: int, device: str, tf32: bool) -> Sampled:
    os.environ.update(thread_limits(threads))
    native = _model(request).native(threads, device, tf32)
    sampled = _sample(job, lambda inputs: native.call(inputs).values())
    return dataclasses.replace(sampled, device=native.device)


def traces(job: Job, request: Request, threads: int, names_from: str) -> list[Trace]:
    """A profile of each timed call. Its layers are named as in the framework `names_from`."""
    os.environ.update(thread_limits(threads))
    inputs = [tensors.load(Path(job.entry), tensor) for tensor in job.inputs]
    calls = job.plan.warmup + job.plan.iterations
    return _model(request).traces(inputs, threads, calls, names_from)[job.plan.warmup :]


def preload(request: Request) -> None:
    """All that `baseline` needs, as far as it can be had without starting a thread."""
    if FRAMEWORKS[request.framework].loads_in_one_thread:
        _model(request)
    else:
        importlib.import_module(f"shark.frontends.{request.framework}.sources")


@functools.cache
def _model(request: Request) -> Model:
    return prepared_model(request, for_timing=True)


def thread_limits(threads: int) -> dict[str, str]:
    """For the environment: some libraries size their thread pools as they are imported."""
    return dict.fromkeys(("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"), str(threads))


def save_own(request: Request, shape: str, path: Path) -> None:
    prepared_model(request).save_for_timing(path)


def save_onnx(request: Request, shape: str, path: Path) -> None:
    prepared_model(request).save_onnx(shape, path)


def _sample(job: Job, call: Callable[[Sequence[Array]], Iterable[Array]]) -> Sampled:
    inputs = [tensors.load(Path(job.entry), tensor) for tensor in job.inputs]
    first: list[Array] = []  # a model that updates its own state gives the goldens only once

    def repeat(count: int, budget: float | None) -> list[float]:
        samples: list[float] = []
        deadline = time.perf_counter() + (budget or math.inf)
        while len(samples) < count and (start := time.perf_counter()) < deadline:
            outputs = call(inputs)
            samples.append(time.perf_counter() - start)
            if not first:
                first.extend(array.copy() for array in outputs)
        return samples

    spent = sum(repeat(job.plan.warmup, job.plan.warmup_budget))
    if job.plan.warmup_budget and spent < LEAST_WARMUP_S:
        repeat(sys.maxsize, LEAST_WARMUP_S - spent)
    samples = repeat(job.plan.iterations, job.plan.budget)
    saved = [tensors.save(Path(job.scratch), f"{n}.bin", "", x) for n, x in enumerate(first)]
    return Sampled(samples, saved)
