"""The run stage: a module's outputs for each of its input sets."""

import threading
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from shark.errors import Skip, StageError
from shark.pipeline.context import Context
from shark.schema.tensors import Array
from shark.toolchain import runner
from shark.toolchain.module import Module
from shark.toolchain.runtime import lacking_features
from shark.toolchain.sequences import Ran, run_all
from shark.verify.compare import difference

_DEVICE_LOCKS: dict[tuple[bool, str], threading.Lock] = {}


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
    journal = context.journal
    with _alone_on_device(module), journal.stage("run"), context.cache.scratch() as scratch:
        _skip_if_for_another_cpu(module)
        first = run_all(module, scratch, journal)
        return _outputs(first, module, _repeat(module, first, scratch, context))


def run_in_resident(module: Module, context: Context) -> RunOutputs:
    """For one who has taken the run's resident runner. The first failure is raised."""
    with context.journal.stage("run"):
        _skip_if_for_another_cpu(module)
        answers = runner.run_in(context.memory.resident, module, context.journal)
        return _outputs(Ran(dict(enumerate(answers))), module)


def _outputs(ran: Ran, module: Module, unsteady: str = "") -> RunOutputs:
    outputs: list[list[Array]] = [[] for _ in module.program.sets]
    for number, answer in ran.answers.items():
        outputs[number] = answer.outputs
    changed = {n: x.overwritten for n, x in ran.answers.items() if x.overwritten}
    return RunOutputs(outputs, unsteady, ran.failures, changed)


def _alone_on_device(module: Module) -> AbstractContextManager[object]:
    """Cases that run side by side could exhaust the memory of a GPU or a board."""
    where = module.binary.runner
    if module.device.kind == "cpu" and not where.remote:
        return nullcontext()
    return _DEVICE_LOCKS.setdefault((where.remote, module.device.uri), threading.Lock())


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
