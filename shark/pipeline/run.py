"""The run stage: a module's outputs for each of its input sets."""

from dataclasses import dataclass, field
from pathlib import Path

from shark.errors import Skip, StageError
from shark.pipeline.context import Context
from shark.schema.tensors import Array
from shark.toolchain.module import Module
from shark.toolchain.runner import run_sets
from shark.verify.compare import difference


@dataclass(frozen=True)
class RunOutputs:
    sets: list[list[Array]]  # empty for one that is in `failures`, or that was not reached
    unsteady: str = ""  # under --repeat: how the first run that differs does so
    # By the set's number: the calls that did not return, and the inputs that a call changed.
    failures: dict[int, StageError] = field(default_factory=dict)
    overwritten: dict[int, tuple[int, ...]] = field(default_factory=dict)


def run(module: Module, context: Context) -> RunOutputs:
    if not module.runner:
        raise Skip(f"compiled for {module.device.target or module.device.kind}, and not run")
    with context.journal.stage("run"), context.cache.scratch() as scratch:
        sets = run_sets(module, module.program.sets, scratch, context.journal)
        return RunOutputs(sets, _repeat(module, sets, scratch, context))


def _repeat(module: Module, first: list[list[Array]], scratch: Path, context: Context) -> str:
    for turn in range(2, context.settings.repeat + 1):
        for number, again in enumerate(
            run_sets(module, module.program.sets, scratch, context.journal)
        ):
            if change := difference(first[number], again):
                return f"run {turn} of input set {number} is not the first run's: {change}"
    return ""
