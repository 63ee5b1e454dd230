"""`shark tune`: the fastest flags under which a case still passes."""

import dataclasses
import itertools
import re
import shlex
import signal
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass

from shark.bench import fit
from shark.bench.profile import profile_of
from shark.errors import StageError
from shark.pipeline import checked_module, compiled_module, run_case
from shark.pipeline.compile import fast_flags, operations_of
from shark.pipeline.context import Context, command_context
from shark.runs.changes import same_fault
from shark.runs.speed import ModulePair
from shark.schema.case import Build, Case, for_shape
from shark.schema.names import FAST, SHAPES
from shark.schema.result import CaseResult, Limit, Profile
from shark.settings import Settings
from shark.system import machine_lock
from shark.system.log import log
from shark.text import first_line
from shark.toolchain import fast
from shark.toolchain.builds import flags_text, with_flags
from shark.toolchain.flags import group_of
from shark.toolchain.module import Module

# What a move can speed up: the dispatches of some names, or else the time between dispatches.
_CONVOLUTIONS, _UNTILED, _TILED = "conv", "conv|matmul", "mmt4d|pack"
_LIGHT, _BETWEEN = "^(?!.*(conv|matmul|mmt4d))", ""
_CPU = {
    "img2col data-tiling": _CONVOLUTIONS,  # the two pay together
    "data-tiling": _UNTILED,
    "--iree-opt-data-tiling": _UNTILED,
    "--iree-dispatch-creation-block-matmul-producer-fusion": "matmul",
    "weights-once": _TILED,
    "--iree-llvmcpu-matmul-tile-bytes=1048576": _TILED,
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
_LESS_MEMORY = 0.97  # a process's peak varies a little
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
    fixed = set(map(group_of, (*best.device_flags, *best.device_run_flags)))
    free = [move for move in targets if fixed.isdisjoint(map(group_of, shlex.split(move)))]
    return sorted(free, key=lambda move: (_has(best, move), -_share(targets[move], profile)))


def _share(names: str, profile: Profile) -> float:
    inside = sum(each.seconds for each in profile.dispatches)
    whole = max(profile.call_seconds or 0, inside) or 1
    if names == _BETWEEN:
        return 1 - inside / whole
    kinds = ((x.name.partition("_dispatch_")[2], x.seconds) for x in profile.dispatches)
    return sum(seconds for kind, seconds in kinds if re.search(names, kind)) / whole


def _has(build: Build, move: str) -> bool:
    return set(shlex.split(move)) <= _words(build)


def _words(build: Build) -> set[str]:
    return {*(build.flags or ()), *(build.run_flags or ())}


def step(best: Build, move: str) -> Build:
    """Add the move's flags in place of their rivals, or take them out if all are there."""

    def merged(have: Sequence[str] | None, wanted: Sequence[str] | None) -> tuple[str, ...]:
        rivals = set(map(group_of, wanted or ()))
        kept = tuple(flag for flag in have or () if group_of(flag) not in rivals)
        return kept if _has(best, move) else (*kept, *(wanted or ()))

    added = with_flags(best, move)
    flags, run_flags = merged(best.flags, added.flags), merged(best.run_flags, added.run_flags)
    return dataclasses.replace(best, flags=flags, run_flags=run_flags)


def spelled_out(build: Build, chosen: fast.Flags) -> Build:
    """With the flags that `fast` chose, in its place or beside its own, so that each can change."""
    named = fast.Flags(build.device_flags, build.device_run_flags)
    given = fast.Flags(build.flags or (), build.run_flags or ())
    flags = fast.written_out(given, fast.without_rivals(chosen, named))
    return dataclasses.replace(build, flags=flags.compiler, run_flags=flags.runtime)


def _abbreviated(build: Build, chosen: fast.Flags) -> Build:
    """The same flags, with `fast` for those that it would choose."""
    short = dataclasses.replace(
        build,
        flags=(FAST, *(flag for flag in build.flags or () if flag not in chosen.compiler)),
        run_flags=tuple(flag for flag in build.run_flags or () if flag not in chosen.runtime),
    )
    is_same = _words(spelled_out(short, chosen)) == _words(build)
    return short if is_same and chosen.compiler else build


@dataclass(frozen=True)
class Tuned:
    build: Build
    # How the starting flags and these meet the row's limits, and their memory.
    before: fit.Fit | None
    after: fit.Fit | None


class _Search:
    """The best build so far, with its module and profile."""

    def __init__(self, case: Case, context: Context) -> None:
        self._case, self._context, self._timeout = case, context, context.journal.timeout
        self._start = module = checked_module(case, context)
        self._seen = {_identity(module): case.build}
        usual = max(module.cost.seconds if module.cost else 0, context.journal.seconds["run"])
        self.patience = min(max(_PATIENCE * usual, _LEAST_DEADLINE_S), self._timeout)
        self.fast = fast_flags(module.entry, module.program, case, context)
        self._fits: dict[object, fit.Fit] = {}
        self._has_limits = bool(case.row.max_latency or case.row.max_memory)
        has_fast = FAST in (case.build.flags or ())
        self._keep(spelled_out(case.build, self.fast) if has_fast else case.build, module)
        self.cores = int(module.binary.runner.describe()["cores"])
        operations = operations_of(module.entry, module.program, context)
        self.convolutions = bool(fast.matching(fast.CONVOLUTION, operations))

    def moves(self) -> list[str]:
        """`fast` comes first, where it would add something."""
        others = moves(self.best, self.convolutions, self.profile, self.cores)
        has_fast = FAST in self._case.flags or self.after(FAST) == self._case.build
        return others if has_fast else [FAST, *others]

    def after(self, move: str) -> Build:
        return spelled_out(self._case.build, self.fast) if move == FAST else step(self.best, move)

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
        why = ""
        if self._has_limits and (kept or _over_memory(self._fit(self._module))):
            kept, why = by_limits(self._fit(self._module), self._fit(module), kept)
        if kept:
            self._keep(candidate, module)
        return f"{ratio - 1:+.1%}, {'kept' if kept else 'dropped'}{why and ': '}{why}"

    def outcome(self) -> Tuned:
        if self._module is self._start:
            measured = self._fit(self._start) if self._has_limits else None
            return Tuned(self._case.build, measured, measured)
        build = _abbreviated(self.best, self.fast)
        return Tuned(build, self._fit(self._start), self._fit(self._module))

    def _fit(self, module: Module) -> fit.Fit:
        if (key := _identity(module)) not in self._fits:
            context, row = self._context, self._case.row
            context.journal.timeout = self._timeout
            with context.journal.stage("benchmark"):
                self._fits[key] = fit.measure(module, row, context.cache, context.journal)
        return self._fits[key]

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


def by_limits(best: fit.Fit, new: fit.Fit, is_faster: bool) -> tuple[bool, str]:
    """Whether a candidate takes the lead, and why, where the row's limits decide that.

    One that is still over max_latency may lead, since the next move may bring it within.
    """
    if _over_memory(best) and _over_memory(new):
        is_smaller = (new.peak_bytes or 0) < _LESS_MEMORY * (best.peak_bytes or 0)
        return is_smaller, "it takes less memory" if is_smaller else "it is over max_memory too"
    if _over_memory(best):
        return True, "it is within max_memory"
    if broken := [each for each in _unmet(new) if each.column not in _unmet_columns(best)]:
        return False, str(broken[0])
    return is_faster, ""


def _unmet(measured: fit.Fit) -> list[Limit]:
    return [each for each in measured.limits if each.verdict in ("over", "undecided")]


def _unmet_columns(measured: fit.Fit) -> set[str]:
    return {each.column for each in _unmet(measured)}


def _over_memory(measured: fit.Fit) -> bool:
    return "max_memory" in _unmet_columns(measured)


def _identity(module: Module) -> tuple[str, frozenset[str]]:
    return module.sha256, frozenset(module.run_flags)


def search_flags(case: Case, settings: Settings, budget: float) -> Tuned:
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
                outcome = search.attempt(search.after(move), min(search.patience, left))
            except StageError as error:
                # A candidate that takes all the memory is killed, and costs only itself.
                if error.cause in ("machine", "harness") and error.signal != signal.SIGKILL:
                    raise
                outcome = f"failed at {error.stage or 'benchmark'}: {first_line(error)[:160]}"
                if error.cause == "timeout" and left < search.patience:
                    outcome = "not judged"
            log.info(f"{len(tried)}/{len(tried) + len(untried) - 1}: {label}: {outcome}")
        return search.outcome()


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
