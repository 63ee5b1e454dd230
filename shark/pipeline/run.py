"""The run stage: a module's outputs for each of its input sets."""

from dataclasses import dataclass, field
from pathlib import Path

from shark.errors import Skip, StageError
from shark.pipeline.context import Context
from shark.schema.tensors import Array
from shark.toolchain.module import Module
from shark.toolchain.runtime import lacking_features
from shark.toolchain.sequences import Ran, run_all
from shark.verify.compare import difference


@dataclass(frozen=True)
class RunOutputs:
    sets: list[list[Array]]  # empty for one that is in `failures`, or that was not reached
    unsteady: str = ""  # under --repeat: how the first run that differs does so
    # By the set's number: the calls that did not return, and the inputs that a call changed.
    failures: dict[int, StageError] = field(default_factory=dict)
    overwritten: dict[int, tuple[int, ...]] = field(default_factory=dict)


def run(module: Module, context: Context) -> RunOutputs:
    """The module's program may have any of its entry's sets."""
    if not module.runner:
        raise Skip(f"compiled for {module.device.target or module.device.kind}, and not run")
    journal, sets = context.journal, module.program.sets
    with journal.stage("run"), context.cache.scratch() as scratch:
        _skip_if_for_another_cpu(module)
        first = run_all(module, scratch, journal)
        outputs: list[list[Array]] = [[] for _ in sets]
        for number, answer in first.answers.items():
            outputs[number] = answer.outputs
        changed = {n: x.overwritten for n, x in first.answers.items() if x.overwritten}
        return RunOutputs(
            outputs, _repeat(module, first, scratch, context), first.failures, changed
        )


def _skip_if_for_another_cpu(module: Module) -> None:
    """A list of named devices is for many machines, and not each has the newest instructions."""
    binary, target = module.binary, module.device.target
    here = binary.runner.named and not (binary.runner.remote or binary.runner.emulator)
    if here and target != "host" and (lacking := lacking_features(binary)):
        raise Skip(f"compiled for {target}, and not run: this CPU lacks {', '.join(lacking)}")


def _repeat(module: Module, first: Ran, scratch: Path, context: Context) -> str:
    for turn in range(2, context.settings.repeat + 1):
        again = run_all(module, scratch, context.journal)
        for number, answer in sorted(first.answers.items()):
            if number in again.failures:
                raise again.failures[number].within(f"run {turn} of input set {number}")
            if change := difference(answer.outputs, again.answers.get(number, answer).outputs):
                return f"run {turn} of input set {number} is not the first run's: {change}"
    return ""
