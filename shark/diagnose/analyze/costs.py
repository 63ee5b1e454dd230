"""A case's costs: counted from its program, and measured on its device."""

from collections.abc import Mapping
from dataclasses import dataclass

from shark.bench import cost, peaks, quiet, roofline
from shark.pipeline.benchmark import profile_of
from shark.pipeline.trial import Trial
from shark.toolchain import compiler, flags, operators
from shark.toolchain.devices import unprobed


@dataclass(frozen=True)
class Measured:
    peaks: peaks.Peaks
    points: list[roofline.Point]


def count(trial: Trial, rules: Mapping[str, cost.Rule]) -> list[cost.Cost]:
    """The model as it was written: no row's flags, and no optimisation."""
    journal = trial.journal
    with quiet.working(), trial.modules.cache.scratch() as scratch:
        program = trial.program()
        options = flags.compile_flags(program, trial.case.row.dialect, unprobed("cpu"), ())
        lowered = scratch / "linalg.mlir"
        argv = [trial.modules.tools.path("iree-compile"), trial.entry.path / program.mlir, *options]
        argv += ["--compile-to=preprocessing", "--mlir-print-debuginfo", "-o", lowered]
        with journal.stage("compile"):
            compiler.succeed(argv, journal)
        return [cost.cost_of(op, rules) for op in operators.read(lowered).operators]


def measure(trial: Trial, rules: Mapping[str, cost.Rule]) -> Measured:
    with quiet.working():
        call = trial.check()
    with trial.journal.stage("benchmark"), trial.modules.cache.scratch() as scratch:
        profile = profile_of(trial, call, scratch)
        limits = peaks.measure(call, scratch, trial.journal)
    return Measured(limits, roofline.place(profile, trial.module.folder, limits, rules))
