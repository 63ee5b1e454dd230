"""`shark tune`: the fastest flags under which a case still passes."""

import dataclasses
import itertools
import re
import shlex
import signal
import statistics
import time
from collections.abc import Sequence

from shark.bench.profile import profile_of
from shark.errors import StageError
from shark.pipeline import checked_module, compiled_module, run_case
from shark.pipeline.context import Context, command_context
from shark.runs.changes import same_fault
from shark.runs.speed import ModulePair
from shark.schema.case import Build, Case, for_shape
from shark.schema.names import SHAPES
from shark.schema.result import CaseResult, Profile
from shark.settings import Settings
from shark.system import machine_lock
from shark.system.log import log
from shark.text import first_line
from shark.toolchain.builds import flags_text, with_flags
from shark.toolchain.mlir import if_readable
from shark.toolchain.module import Module
from shark.toolchain.operators import names_in

_TILINGS = ("data-tiling", "--iree-opt-data-tiling")  # early and late: they exclude each other
# What a move can speed up: the dispatches of some names, or else the time between dispatches.
_CONVOLUTIONS, _UNTILED, _TILED = "conv", "conv|matmul", "mmt4d|pack"
_LIGHT, _BETWEEN = "^(?!.*(conv|matmul|mmt4d))", ""
_CPU = {
    "img2col data-tiling": _CONVOLUTIONS,  # the two pay together
    "data-tiling": _UNTILED,
    "--iree-opt-data-tiling": _UNTILED,
    "--iree-dispatch-creation-block-matmul-producer-fusion": "matmul",
    "weights-once": _TILED,
    "--iree-llvmcpu-enable-ukernels=all": _TILED,
    "--iree-llvmcpu-enable-ukernels=none": _TILED,
    "--iree-llvmcpu-loop-unrolling": _LIGHT,
    "--iree-llvmcpu-use-fast-min-max-ops": "softmax|reduction|pool",
    "--task_worker_spin_us=100": _BETWEEN,
}
_ANY_DEVICE = {
    "--device_allocator=caching": _BETWEEN,
    "img2col": _CONVOLUTIONS,
    "--iree-opt-aggressively-propagate-transposes": "transpose|pack",
    "--iree-dispatch-creation-enable-aggressive-fusion": _LIGHT,
    "--iree-dispatch-creation-enable-fuse-horizontal-contractions": "matmul",
    "--iree-opt-level=O2": _LIGHT,
    "--iree-opt-level=O3": _LIGHT,
}
# After so many pairs of processes, a candidate that is not this fast against the best is dropped.
# One pair is too few: a busy machine can stall a whole process.
_HURDLES = {2: 1.03, 3: 1.0, 5: 0.98}
_PATIENCE, _LEAST_DEADLINE_S = 4, 20  # a stage may take so many times the starting flags' time


def starting_build(case: Case) -> Build:
    """The case's own, with the row's flags for its device and shape written out."""
    flags = for_shape(case.row.device_flags.get(case.build.column, ()), case.shape)
    run_flags = case.run_flags[len(case.build.device_run_flags) :]
    return dataclasses.replace(case.build, flags=flags, run_flags=run_flags)


def moves(best: Build, convolutions: bool, profile: Profile, cores: int) -> list[str]:
    """Flags to try. Those that bear on most of the time come first, and those of `best` last."""
    targets = dict(_ANY_DEVICE)
    if best.kind == "cpu":
        half = f"--task_topology_group_count={max(cores // 2, 1)}"
        targets = _CPU | targets | {half: _BETWEEN}
    if convolutions:  # the layout counts even once they have become products
        targets["nhcw-nhwc"] = "conv|pool|im2col|pack|transpose"
    else:
        targets = {move: names for move, names in targets.items() if names != _CONVOLUTIONS}
    # What a named device sets is what makes it that device.
    fixed = set(map(_group, (*best.device_flags, *best.device_run_flags)))
    free = [move for move in targets if fixed.isdisjoint(map(_group, shlex.split(move)))]
    return sorted(free, key=lambda move: (_has(best, move), -_share(targets[move], profile)))


def _share(names: str, profile: Profile) -> float:
    inside = sum(each.seconds for each in profile.dispatches)
    whole = max(profile.call_seconds or 0, inside) or 1
    if names == _BETWEEN:
        return 1 - inside / whole
    kinds = ((x.name.partition("_dispatch_")[2], x.seconds) for x in profile.dispatches)
    return sum(seconds for kind, seconds in kinds if re.search(names, kind)) / whole


def _has(build: Build, move: str) -> bool:
    return set(shlex.split(move)) <= {*(build.flags or ()), *(build.run_flags or ())}


def _group(flag: str) -> str:
    """Two flags of one group exclude each other."""
    return "tiling" if flag in _TILINGS else flag.partition("=")[0]


def step(best: Build, move: str) -> Build:
    """Add the move's flags in place of their rivals, or take them out if all are there."""

    def merged(have: Sequence[str] | None, wanted: Sequence[str] | None) -> tuple[str, ...]:
        rivals = set(map(_group, wanted or ()))
        kept = tuple(flag for flag in have or () if _group(flag) not in rivals)
        return kept if _has(best, move) else (*kept, *(wanted or ()))

    added = with_flags(best, move)
    flags, run_flags = merged(best.flags, added.flags), merged(best.run_flags, added.run_flags)
    return dataclasses.replace(best, flags=flags, run_flags=run_flags)


class _Search:
    """The best build so far, with its module and profile."""

    def __init__(self, case: Case, context: Context) -> None:
        self._case, self._context, self._timeout = case, context, context.journal.timeout
        module = checked_module(case, context)
        self._seen = {_identity(module): case.build}
        usual = max(module.cost.seconds if module.cost else 0, context.journal.seconds["run"])
        self.patience = min(max(_PATIENCE * usual, _LEAST_DEADLINE_S), self._timeout)
        self._keep(case.build, module)
        self.cores = int(module.binary.runner.describe()["cores"])
        self.convolutions = True
        with if_readable():
            self.convolutions = any(re.search(r"(?i)conv(?!er)", x) for x in names_in(module.mlir))

    def moves(self) -> list[str]:
        return moves(self.best, self.convolutions, self.profile, self.cores)

    def attempt(self, candidate: Build, deadline: float) -> str:
        """Says how it went. Raises StageError if it fails: a wrong answer is never timed."""
        case, context = self._case.built_as(candidate), self._context
        context.journal.timeout = deadline
        identity = _identity(compiled_module(case, context))
        if earlier := self._seen.get(identity):
            return f"skipped: the same module and run flags as with {flags_text(earlier)}"
        self._seen[identity] = candidate
        context.journal.seconds.pop("run", None)  # by which the profile tells how long a call is
        module = checked_module(case, context)
        ratio, kept = self._screen(module)
        if kept:
            self._keep(candidate, module)
        return f"{ratio - 1:+.1%}, {'kept' if kept else 'dropped'}"

    def _screen(self, module: Module) -> tuple[float, bool]:
        """A guess, from a few short processes."""
        pair = ModulePair(case=self._case.id, base=self._module, new=module, timeout=self._timeout)
        samples, ratios = pair.samples(self._context.cache, least_calls=1), []
        with machine_lock.exclusive():
            for base, new in itertools.islice(samples, max(_HURDLES)):
                ratios.append(new.fastest / base.fastest)
                if (ratio := statistics.median(ratios)) > _HURDLES.get(len(ratios), ratio):
                    return ratio, False
        return ratio, True

    def _keep(self, build: Build, module: Module) -> None:
        context = self._context
        context.journal.timeout = self._timeout
        with context.journal.stage("benchmark"), context.cache.scratch() as scratch:
            self.profile = profile_of(module, scratch, context.journal)
        self.best, self._module = build, module


def _identity(module: Module) -> tuple[str, frozenset[str]]:
    return module.sha256, frozenset(module.run_flags)


def search_flags(case: Case, settings: Settings, budget: float) -> Build:
    """A greedy walk from the case's flags. Its winner is a guess until a fresh run confirms it."""
    with command_context(case, settings) as context:
        search, tried = _Search(case, context), list[str]()
        end = time.monotonic() + budget
        # Each new leader's profile orders the moves anew.
        while untried := [move for move in search.moves() if move not in tried]:
            if (left := end - time.monotonic()) <= 0:
                log.info("the budget is spent")
                break
            tried.append(move := untried[0])
            label = f"{'without' if _has(search.best, move) else 'with'} {move}"
            try:
                outcome = search.attempt(step(search.best, move), min(search.patience, left))
            except StageError as error:
                # A candidate that takes all the memory is killed, and costs only itself.
                if error.cause in ("machine", "harness") and error.signal != signal.SIGKILL:
                    raise
                outcome = f"failed at {error.stage or 'benchmark'}: {first_line(error)[:160]}"
                if error.cause == "timeout" and left < search.patience:
                    outcome = "not judged"
            log.info(f"{len(tried)}/{len(tried) + len(untried) - 1}: {label}: {outcome}")
        return search.best


def for_both_shapes(case: Case, winner: Build, settings: Settings) -> Build | CaseResult:
    """The winner as a row's cells, which serve its other shape too, and must not break that.

    If they would, the other shape keeps its old compiler flags. If the run flags alone break it,
    this returns its failure.
    """
    [shape] = (each for each in SHAPES if each != case.shape)
    other = Case(case.row, shape, case.build)
    cell, own = case.row.device_flags.get(case.build.column, ()), winner.flags or ()
    # What was for one shape alone stays so.
    shared = [flag for flag in own if f"{case.shape}:{flag}" not in cell]
    shared += [flag for flag in for_shape(cell, shape) if flag not in cell]
    for theirs in (shared, for_shape(cell, shape)):
        flags = [flag if flag in theirs else f"{case.shape}:{flag}" for flag in own]
        flags += [f"{shape}:{flag}" for flag in theirs if flag not in own]
        build = dataclasses.replace(winner, flags=tuple(flags))
        result = run_case(other.built_as(build), settings)
        if not result.red:
            return build
        if (before := run_case(other, settings)).red and same_fault(before, result):
            return build
        log.info(f"with {flags_text(build)}, {other} fails: {first_line(result.message)[:160]}")
    return result
