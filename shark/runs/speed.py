"""Whether cases became slower. The gate, the nightly, compare, bisect and tune all ask here."""

import functools
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NoReturn

from shark.bench import paired, profile
from shark.bench.paired import Bursts, Limits, PairSamples
from shark.errors import StageError
from shark.pipeline import checked_module
from shark.pipeline.context import command_context
from shark.runs.changes import seconds_by_kind
from shark.schema.case import Case
from shark.schema.changes import Figure, Latency
from shark.schema.result import CaseResult
from shark.settings import Settings
from shark.store.cache import Cache
from shark.system import machine, machine_lock
from shark.system.journal import Journal
from shark.system.log import log
from shark.system.process import Heartbeat
from shark.text import first_line
from shark.toolchain import runner, turns
from shark.toolchain.module import Module

_PROFILED_CASES, _PROFILE_ROUNDS, _PROFILE_S, _MAX_PROFILED_CALLS = 10, 5, 0.1, 10
_MOVED_SHARE, _MOVED_SHOWN = 0.1, 5
# A shorter call mostly waits for other cores to wake, which varies by half from process to process.
# So it is timed on one core, unless the others make either side so many times as fast.
_BRIEF_S, _LEAST_GAIN = 0.001, 1.5


class _NewFailed(StageError):
    """It was the new module that failed, and not the base's."""


@dataclass(frozen=True, kw_only=True)
class ModulePair:
    """Two modules of a case. Both have given the right outputs."""

    case: str
    base: Module
    new: Module
    timeout: float  # for each process
    run_seconds: float = 0.0  # what one run of one input set took, loading included

    def samples(self, cache: Cache, least_calls: int = paired.LEAST_CALLS) -> Iterator[paired.Pair]:
        return paired.sample_pairs(PairTimer(self, cache), least_calls)


class PairTimer:
    """Both modules are loaded and take turns. Where they cannot, one runs after the other."""

    def __init__(self, pair: ModulePair, cache: Cache) -> None:
        self._pair, self._cache = pair, cache
        self._together = all(turns.can_wait(x.binary.runner) for x in (pair.base, pair.new))
        can_pin = self._together and turns.can_pin(pair.base) and turns.can_pin(pair.new)
        self._cpus = machine.cpu_of_each_core() if can_pin else []
        self._on_one_core: bool | None = None  # until that has been tried

    def __call__(self, bursts: Bursts) -> list[list[float]]:
        step = -1 if bursts.new_first else 1
        modules = [self._pair.base, self._pair.new][::step]
        # Held for one pair at a time: a long list would run out of file descriptors.
        with ExitStack() as held:
            folders = [path for x in modules for path in (x.path.parent, x.entry.path)]
            if not all(self._cache.hold(folder, held) for folder in folders):
                raise StageError("the cache was pruned meanwhile", "machine")
            timed = self._in_turns(modules, bursts) if self._together else None
            return (timed or [self._alone(module, bursts) for module in modules])[::step]

    def _in_turns(self, modules: Sequence[Module], bursts: Bursts) -> list[list[float]] | None:
        def on(cpus: Sequence[int], confined: bool = False) -> list[list[float]]:
            placed = [turns.pinned(module, cpus) if cpus else module for module in modules]
            timings = [functools.partial(self._time, module, bursts) for module in placed]
            return turns.take_turns(timings, bursts.count, cpus if confined else ())

        try:
            if self._on_one_core:
                return on(self._cpus[-1:], confined=True)
            timed = on(self._cpus)
            if self._on_one_core is None and self._cpus and max(map(min, timed)) < _BRIEF_S:
                alone = on(self._cpus[-1:], confined=True)
                gains = (min(one) / min(every) for one, every in zip(alone, timed, strict=True))
                self._on_one_core = max(gains) < _LEAST_GAIN
                return alone if self._on_one_core else timed
            return timed
        except turns.TurnFailed as error:
            # The machine or the device may have room for only one of them.
            if error.cause != "machine" and "RESOURCE_EXHAUSTED" not in error.log:
                self._blame(modules[error.number], bursts, error)
            log.warning(f"{self._pair.case}: timed one side at a time: {first_line(error)}")
            self._together = False
            return None

    def _alone(self, module: Module, bursts: Bursts) -> list[float]:
        try:
            return self._time(module, bursts)
        except StageError as error:
            self._blame(module, bursts, error)

    def _blame(self, module: Module, bursts: Bursts, error: StageError) -> NoReturn:
        if module is self._pair.base or error.cause not in ("error", "crash", "timeout"):
            raise error
        # If the base fails too, as under a deadline too short for so many calls, it raises.
        self._time(self._pair.base, bursts)
        raise _NewFailed(error.diagnostic, error.cause, log=error.log) from error

    def _time(
        self, module: Module, bursts: Bursts, heartbeat: Heartbeat | None = None
    ) -> list[float]:
        journal = Journal(self._pair.case, self._pair.timeout, (self._cache.root,))
        with runner.load(module.binary, journal) as loaded:
            return loaded.time_bursts(module.timed_call, bursts.count, bursts.calls, heartbeat)


@dataclass(frozen=True)
class Speed:
    latency: Latency
    moved: tuple[Figure, ...] = ()
    new_failed: StageError | None = None  # the new module failed while it was being timed


def pair_of(
    case: Case, base: Module, new: Module, tested: CaseResult, settings: Settings
) -> ModulePair:
    return ModulePair(
        case=case.id,
        base=base,
        new=new,
        timeout=case.row.timeout or settings.stage_timeout,
        run_seconds=tested.seconds["run"] / len(new.program.sets),
    )


def identical(case: str) -> Latency:
    return Latency(case, "identical", None, None)


def incomparable(case: str, why: str) -> Latency:
    return Latency(case, "incomparable", None, None, note=why)


def time_cases(base: Case, new: Case, settings: Settings, limits: Limits) -> Latency:
    """One case, built in two ways. Raises StageError if either fails: that is never timed."""
    with command_context(new, settings) as context:
        old, now = checked_module(base, context), checked_module(new, context)
        pair = ModulePair(case=new.id, base=old, new=now, timeout=context.journal.timeout)
        with context.journal.stage("benchmark"):
            [samples] = _decided([pair], limits, context.cache)
            if samples.error:
                raise samples.error
    return samples.latency(new.id)


def time_pairs(pairs: Sequence[ModulePair], limits: Limits, cache: Cache) -> list[Speed]:
    """In the order of `pairs`. The largest changes are then profiled, outside the budget."""
    if not pairs:
        return []
    log.info(f"timing: {len(pairs)} pairs of modules, for up to {limits.budget:g} s")
    timed = list(zip(pairs, _decided(pairs, limits, cache), strict=True))
    changed = [x for _, x in timed if x.verdict in ("slower", "faster")]
    changed.sort(key=lambda each: -each.estimate.ratio if each.estimate else 0)
    speeds = []
    for pair, samples in timed:
        if error := samples.error:
            latency = incomparable(pair.case, f"the timing failed: {first_line(error)}")
            speeds.append(Speed(latency, (), error if isinstance(error, _NewFailed) else None))
        else:
            latency = samples.latency(pair.case)
            profiled = samples in changed[:_PROFILED_CASES]
            speeds.append(Speed(latency, _moved(pair, latency, cache) if profiled else ()))
    return speeds


def _decided(pairs: Sequence[ModulePair], limits: Limits, cache: Cache) -> list[PairSamples]:
    calls = 2 * (1 + paired.LEAST_CALLS)
    found = [PairSamples(pair.samples(cache), calls * pair.run_seconds) for pair in pairs]
    with machine_lock.exclusive():
        paired.decide(found, limits)
    return found


def _moved(pair: ModulePair, latency: Latency, cache: Cache) -> tuple[Figure, ...]:
    """The dispatches that hold most of a change, by the least time in a few profiles of each."""
    assert latency.base and latency.new
    calls = min(math.ceil(_PROFILE_S / latency.base), _MAX_PROFILED_CALLS)
    journal = Journal(pair.case, pair.timeout)
    base: dict[str, float] = {}
    new: dict[str, float] = {}
    with machine_lock.exclusive(), cache.scratch() as scratch:
        for module, least in [(pair.base, base), (pair.new, new)] * _PROFILE_ROUNDS:
            try:
                timed = profile.events(module, calls, scratch, journal)
            except StageError as error:  # the verdict stands without its explanation
                log.warning(f"{pair.case}: the profile failed: {first_line(error)}")
                return ()
            if not timed:
                return ()
            for name, value in seconds_by_kind(profile.from_events(timed)).items():
                least[name] = min(value, least.get(name, value))
    found = [Figure(pair.case, x, "s", base.get(x, 0), new.get(x, 0)) for x in {*base, *new}]
    found = [x for x in found if (x.new - x.base) / (latency.new - latency.base) >= _MOVED_SHARE]
    return tuple(sorted(found, key=lambda each: -abs(each.new - each.base))[:_MOVED_SHOWN])
