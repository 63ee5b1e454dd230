"""The child side of the engines that are timed from Python."""

import dataclasses
import math
import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from shark.bench.stats import LEAST_WARMUP_S, Plan
from shark.frontends.inputs.prepare import prepared_model
from shark.frontends.protocol import Request
from shark.schema import tensors
from shark.schema.entry import Tensor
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
    native = prepared_model(request, for_timing=True).native(threads, device, tf32)
    sampled = _sample(job, lambda inputs: native.call(inputs).values())
    return dataclasses.replace(sampled, device=native.device)


def thread_limits(threads: int) -> dict[str, str]:
    """For the environment: some libraries size their thread pools as they are imported."""
    return dict.fromkeys(("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"), str(threads))


def saved(request: Request, folder: Path) -> Request:
    """The model in a form that loads faster than its source, if it has one."""
    path = prepared_model(request).save_for_timing(folder)
    return (
        Request(request.name, request.framework, str(path), "", request.home) if path else request
    )


def as_onnx(request: Request, shape: str, folder: Path) -> Request:
    prepared_model(request).save_onnx(shape, folder / "model.onnx")
    return Request(request.name, "onnx", str(folder / "model.onnx"), "", request.home)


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
