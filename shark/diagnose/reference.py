"""Which reference gives right values, those of a second build, and what is only rounding."""

import dataclasses
import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shark.diagnose.candidates import Candidate, RightValue, TrialRunner
from shark.errors import SharkError, StageError, UsageError
from shark.frontends.rounding import rounding_of
from shark.pipeline.compare import Mismatch
from shark.pipeline.compile import compile_module, plan_module
from shark.pipeline.device import find_device
from shark.pipeline.reproducer.calls import try_calls
from shark.schema import tensors
from shark.schema.case import Build, Case
from shark.schema.entry import Ring, Rounding, Tensor
from shark.schema.frameworks import FRAMEWORKS
from shark.schema.result import Accuracy
from shark.schema.row import Row
from shark.schema.source import parse_source
from shark.schema.tensors import Array
from shark.settings import Settings
from shark.system.journal import Journal
from shark.toolchain.builds import build_named, device_names, with_side
from shark.toolchain.module import Module
from shark.verify.compare import ROUNDING_DB

FRAMEWORK = "framework"  # as --against names it
NUDGES = 2  # how many runs on inputs with other last bits measure the rounding on an edge set
_LAST_BITS = {"f16": 2**-10, "bf16": 2**-7, "f32": 2**-21, "f64": 2**-50}
_LEAST_LEVELS = 8  # fewer, and floats may be a mask or a class
_SLACK = 0.05  # of a step, for the float arithmetic that turns steps into values
_RARE = 0.02  # a wrong rule for rounding moves far more of the values than ties do


class NoReference(SharkError):
    """The second build cannot tell this case's right values from wrong ones."""

    def __init__(self, name: str, error: StageError) -> None:
        what = "fails the goldens too" if isinstance(error, Mismatch) else f"fails at {error.stage}"
        self.reason = f"the reference, {name}, {what}"
        super().__init__(
            f"{self.reason}, so it cannot tell right values from wrong:\n"
            f"{textwrap.indent(error.diagnostic, '  ')}\n"
            "name a device, a release, a build folder or flags that pass, with --against"
        )


@dataclass(frozen=True)
class Reference:
    name: str
    module: Module | None = None  # a second build's. None is the framework


def why_no_framework(row: Row) -> str:
    if not row.source:
        return f"{row.name} has no source, so no framework can give its layers' values"
    if not FRAMEWORKS[row.framework].runs:
        return f"{row.name} has no framework to give its layers' values"
    if parse_source(row.source, row.home).task == "generate":
        return "layers are compared in one call: check the model without #generate"
    return ""


def check_against(case: Case, against: str | None, settings: Settings) -> None:
    """Refuse a wrong one before any work is done."""
    if against != FRAMEWORK:
        _second_builds(case, against, settings)
    elif why := why_no_framework(case.row):
        raise UsageError(why)


def _second_builds(case: Case, against: str | None, settings: Settings) -> dict[str, Build]:
    """By name, in the order in which they are tried."""
    if against in device_names(settings):
        if not (build := build_named(against, settings)).runner:
            raise UsageError(f"--against: {against} is only compiled for, so it gives no values")
        return {against: build}
    if against is not None:
        return {against or f"{case.device} with no flags": with_side(case.build, against)}
    cpu = build_named("cpu", settings) if case.build.name else Build(iree=case.build.iree)
    plain = dataclasses.replace(cpu, row_flags=False, flags=(), run_flags=())
    builds = {"cpu with no tuning flags": plain}
    if case.device != "cpu" and cpu.flags_for(case.row):
        builds["cpu with the row's flags"] = cpu  # some rows do not compile without them
    return builds


def second_build(trials: TrialRunner, against: str | None, calls: Sequence[int]) -> Reference:
    """The first that compiles, which must pass these input sets. With none it is only planned."""
    case, own, context = trials.case, trials.module, trials.context
    for name, build in _second_builds(case, against, context.settings).items():
        other = case.built_as(build)
        module = plan_module(own.entry, own.program, find_device(other, context), other, context)
        try:
            if calls:
                module = compile_module(module, case.row, context)
                if (failing := try_calls(module, calls, case.row, context)) and (
                    failing.wrong or not failing.overwritten
                ):
                    raise failing.error
            trials.reuse(module)
            return Reference(name, module)
        except StageError as raised:
            error = raised
        if error.stage != "compile":
            break
    raise NoReference(name, error) from error


def second_builds_values(
    trials: TrialRunner, candidate: Candidate, build: Module | None, ring: Ring, journal: Journal
) -> list[RightValue]:
    """For each of a candidate's outputs. Outside the typical ring they have their rounding."""
    *earlier, last = (each.outputs for each in trials.answers(candidate, journal, build))
    before = [trials.saved(each) for each in earlier]
    roundings: Sequence[Rounding | None] = [None] * len(last)
    if ring != "typical":
        nudged = (_nudged(trials, candidate, seed) for seed in range(NUDGES))
        others = [trials.run(each, journal, build) for each in nudged]
        roundings = [
            rounding_of(own, [x[at] for x in others if x[at].shape == own.shape])
            for at, own in enumerate(last)
        ]
    return [
        RightValue(
            golden=golden,
            earlier=tuple(each[at] for each in before),
            rounding=roundings[at],
            coarse=is_coarse(trials.module),
        )
        for at, golden in enumerate(trials.saved(last))
    ]


def _nudged(trials: TrialRunner, candidate: Candidate, seed: int) -> Candidate:
    """With other last bits in its inputs. A zero inside a model is exact, and stays."""
    rng = np.random.default_rng(seed)

    def nudge(tensor: Tensor) -> Array:
        array = tensors.load(Path(), tensor)
        if tensor.type not in _LAST_BITS:
            return array
        factors = 1 + _LAST_BITS[tensor.type] * rng.choice((-1.5, -1, 1, 1.5), array.shape)
        return np.asarray(tensors.widened(array) * factors).astype(array.dtype)

    return candidate.with_inputs(lambda inputs: trials.saved(map(nudge, inputs)))


def is_coarse(module: Module) -> bool:
    return module.entry.manifest.quantised or bool(module.program.element_types & {"f16", "bf16"})


def peak_of(golden: Array) -> float:
    """Its largest finite magnitude."""
    peak = 0.0
    for (block,) in tensors.blocks(golden):
        sizes = np.abs(block.astype(np.complex128 if block.dtype.kind == "c" else np.float64))
        peak = max(peak, float(sizes[sizes < math.inf].max(initial=0)))
    return peak


def snr(accuracy: Accuracy) -> float:
    if accuracy.snr_db is None:  # no error at all, or no signal to compare it with
        return math.inf if accuracy.passed else -math.inf
    return accuracy.snr_db


def is_poor(accuracy: Accuracy, threshold: float | None = None) -> bool:
    """Whether a value is under the threshold, or by default further off than rounding takes it."""
    if accuracy.passed_by:
        return False
    by_framework_error = accuracy.framework_max_error is not None
    if threshold is None and (by_framework_error or accuracy.type not in ROUNDING_DB):
        return not accuracy.passed
    return snr(accuracy) < (threshold or ROUNDING_DB[accuracy.type])


def one_step_off(actual: Array, golden: Array) -> int:
    """How many values are one quantisation step off. Zero if any is off by another amount.

    A value that lies halfway between two steps goes to either, by the last bit of the sum before.
    """
    if actual.shape != golden.shape or not (step := _step(golden)):
        return 0
    with np.errstate(invalid="ignore"):  # an infinity less an infinity
        steps = np.abs(actual.astype(np.float64) - golden) / step
    off = ~(steps <= _SLACK)
    return int(off.sum()) if (np.abs(steps[off] - 1) <= _SLACK).all() else 0


def are_ties(steps_off: int, accuracy: Accuracy) -> bool:
    """Whether so few values are one step off that each may have lain halfway."""
    return 0 < steps_off <= max(_RARE * math.prod(accuracy.shape), 1)


def _step(golden: Array) -> float:
    """Wider integers are sums and indices, which are never rounded."""
    if golden.dtype.kind in "iu":
        return 1 if golden.dtype.itemsize <= 2 else 0
    if golden.dtype != np.float32:
        return 0
    levels = np.unique(golden[np.isfinite(golden)])
    dequantised = _LEAST_LEVELS <= len(levels) <= min(256, golden.size // 2)
    return float(np.diff(levels).min()) if dequantised else 0
