"""`shark gate`: check a list on two sides, then time in pairs the modules that differ.

Its folder has each side's run in base/ and new/, the report as summary.md, and gate.json.
"""

import collections
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from pathlib import Path

from shark.bench.paired import ALPHA, Limits
from shark.errors import SharkError, UsageError
from shark.pipeline import compiled_module, run_case
from shark.pipeline.commands import command_for
from shark.pipeline.context import case_context
from shark.report.comparison import changes_data, changes_text
from shark.runs import changes, record, shards, speed
from shark.runs.recorder import Recorder
from shark.runs.shards import merge, missing_shards
from shark.runs.speed import ModulePair, Speed
from shark.schema.case import Build, Case
from shark.schema.changes import FORMAT, CaseChange, Changes, DispatchChanges, GateSide, Toolchain
from shark.schema.result import CaseResult
from shark.settings import Settings
from shark.store import toolchains
from shark.store.cache import Cache
from shark.store.releases import tools_of
from shark.system import machine_lock
from shark.system.files import FormatError, decode, encode, sha256_of
from shark.system.log import log
from shark.text import first_line
from shark.toolchain.builds import builds_of, with_side
from shark.toolchain.module import Module

_SIDES = ("base", "new")
_Identities = Mapping[Path | str | None, Toolchain]  # by a build's `iree`


@dataclass(frozen=True)
class _Checked:
    base: CaseResult
    new: CaseResult
    change: CaseChange
    modules: ModulePair | None = None  # if it is to be timed


@dataclass(frozen=True, kw_only=True)
class Gate:
    sides: tuple[str, str]  # as they were typed. Each makes a build out of a case's own
    settings: Settings
    threshold: float
    budget: float
    workers: int
    try_build: Callable[[Build], CaseResult]  # takes a trivial program through every stage

    def run(self, selected: Sequence[Case]) -> Changes:
        if not selected:
            raise SharkError("no case is selected, so nothing was checked")
        settings, folder = self.settings, self.settings.results_dir
        cases, plan = _own_shard(selected, settings)
        cache = Cache(settings.cache_dir)
        builds = [with_side(builds_of(settings)[0], side) for side in self.sides]
        # A named device may have an IREE of its own, which a side of flags leaves as it is.
        irees = {each.build.iree for case in cases for each in self._variants(case)}
        identities = {
            iree: toolchains.identify(tools_of(iree, settings), cache)
            for iree in irees | {build.iree for build in builds}
        }
        base, new = (identities[build.iree] for build in builds)
        # Shards cannot know how many cases the others time, so each takes an equal part.
        shard_count = settings.shard[1] if settings.shard else 1
        false_alarm = ALPHA / shard_count
        with record.writing(folder):
            _clear(folder)
            checked = self._check_all(cases, plan, builds, identities)
            pairs = [each.modules for each in checked if each.modules]
            limits = Limits(self.threshold, self.budget, false_alarm)
            speeds = {x.latency.case: x for x in speed.time_pairs(pairs, limits, cache)}
            results = [(each.base, each.new) for each in checked]
            found = Changes(
                cases=tuple(
                    self._with_command(_with_speed(each.change, speeds.get(case.id)), case)
                    for case, each in zip(cases, checked, strict=True)
                ),
                problems=changes.problems(results, whole=shard_count == 1),
                base=GateSide(self.sides[0], base),
                new=GateSide(self.sides[1], new),
                threshold=self.threshold,
                false_alarm=false_alarm,
                budget=self.budget,
            )
            _write(folder, found)
        return found

    def _variants(self, case: Case) -> list[Case]:
        """The case on the base, and on the new side."""
        return [case.built_as(with_side(case.build, side)) for side in self.sides]

    def _check_all(
        self, cases: Sequence[Case], plan: str, builds: Sequence[Build], identities: _Identities
    ) -> list[_Checked]:
        ids, list_hash = [case.id for case in cases], sha256_of(self.settings.models)
        checked = []
        # Threads will do, since the work is in IREE's tools.
        with ExitStack() as held, ThreadPool(self.workers) as pool:
            recorders = [
                Recorder(
                    self.settings, ids, list_hash, held, self.settings.results_dir / name, build
                )
                for name, build in zip(_SIDES, builds, strict=True)
            ]
            in_order = pool.imap(lambda case: self._check(case, identities), cases)
            for case, each in zip(cases, in_order, strict=True):
                checked.append(each)
                for recorder, result in zip(recorders, (each.base, each.new), strict=True):
                    recorder.add(case, result)
                    for warning in result.warnings:
                        log.warning(warning)
                if each.change.finding != "skipped":
                    outcome = each.change.verdict or each.change.finding
                    log.info(f"[{len(checked)}/{len(cases)}] {case}: {outcome}")
            for recorder in recorders:
                recorder.close(True, [], plan)
        return checked

    def _check(self, case: Case, identities: _Identities) -> _Checked:
        """All that can be said with no timing, and the modules if they are to be timed."""
        variants = self._variants(case)
        base, new = (
            run_case(variant, self.settings, results=self.settings.results_dir / name)
            for variant, name in zip(variants, _SIDES, strict=True)
        )
        base = self._blame_broken_build(base, variants[0].build)
        change = changes.case_change(base, new)
        if not (base.module and new.module):
            return _Checked(base, new, change)
        same_runtime = Toolchain.same_runtime(*(identities[x.build.iree] for x in variants))
        both_right = base.gave_right_outputs and new.gave_right_outputs
        if base.entry != new.entry:
            latency = speed.incomparable(case.id, "its entry changed between the two sides")
        elif (base.module, base.run_flags) == (new.module, new.run_flags) and same_runtime:
            latency = speed.identical(case.id)
        else:
            try:
                old, now = (self._module(variant) for variant in variants)
                if base.module != new.module:
                    change = dataclasses.replace(
                        change, dispatches=self._differences(case, old, now)
                    )
                to_time = both_right and now.runner and not now.runner.untimed
                modules = speed.pair_of(case, old, now, new, self.settings) if to_time else None
                return _Checked(base, new, change, modules)
            except (SharkError, OSError) as error:
                latency = speed.incomparable(case.id, first_line(error))
        if both_right:
            change = dataclasses.replace(change, latency=latency)
        return _Checked(base, new, change)

    def _blame_broken_build(self, base: CaseResult, build: Build) -> CaseResult:
        """A base that fails on everything would make each case look fixed, or long broken."""
        if not (base.stage and changes.judged(base) and (trivial := self.try_build(build)).red):
            return base
        message = f"the base fails on a trivial program too: {first_line(trivial.message)}"
        return dataclasses.replace(
            base,
            outcome="failed",
            cause="setup",
            failure=None,
            message=f"{message}\n{base.message}",
        )

    def _module(self, case: Case) -> Module:
        """It is in the cache by now."""
        with case_context(case, self.settings) as context:
            return compiled_module(case, context)

    def _differences(self, case: Case, base: Module, new: Module) -> DispatchChanges | None:
        from shark.toolchain import generated  # MLIR's bindings are slow to import

        digests = []
        with case_context(case, self.settings) as context, machine_lock.shared():
            for module in (base, new):
                with context.journal.stage("compile"), context.cache.scratch() as scratch:
                    digests.append(generated.code_digests(module, scratch, context.journal))
        return generated.differences(*digests) if all(digests) else None

    def _with_command(self, change: CaseChange, case: Case) -> CaseChange:
        """One that shows the finding again, from any checkout of the list."""
        base, new = self._variants(case)
        if change.new == changes.FAILED_IN_TIMING or change.verdict in changes.TO_BE_TIMED:
            limit = f"--threshold={100 * self.threshold:g}"
            command = command_for(
                "compare", case, self.settings, limit, sides=self.sides, portable=True
            )
        elif change.finding in ("passes", "compiles", "known failure", "skipped"):
            command = ""
        else:
            side = base if change.finding == "not compared" else new
            command = command_for("check", side, self.settings, portable=True)
        return dataclasses.replace(change, command=command)


def _own_shard(cases: Sequence[Case], settings: Settings) -> tuple[Sequence[Case], str]:
    if not settings.shard:
        return cases, ""
    own, plan = shards.divide(cases, settings.shard, shards.durations(settings.shard_times))
    return [case for case in cases if case.id in own], plan


def _with_speed(change: CaseChange, timed: Speed | None) -> CaseChange:
    if not timed:
        return change
    if timed.new_failed:
        return changes.failed_in_timing(change, first_line(timed.new_failed))
    return dataclasses.replace(change, latency=timed.latency, moved=timed.moved)


def _clear(folder: Path) -> None:
    """What an earlier run or gate left must not pass for this one's."""
    output = record.folder(folder)
    output.require_free(record.SUMMARY, record.GATE)
    for side in _SIDES:
        record.folder(folder / side).require_free(record.RUN, record.RESULTS)
    output.clear()


def _write(folder: Path, found: Changes) -> None:
    output = record.folder(folder)
    output.write(record.SUMMARY, changes_text(found, markdown=True).encode())
    output.write(record.GATE, encode(changes_data(found)))


def is_gate(folder: Path) -> bool:
    return (folder / _SIDES[0] / record.RUN).exists() and not (folder / record.RUN).exists()


def read_gate(folder: Path) -> Changes:
    path = folder / record.GATE
    try:
        return decode(path.read_bytes(), Changes, FORMAT, str(path))
    except (OSError, FormatError) as error:
        raise UsageError(f"{folder} does not hold a finished gate: {error}") from error


def merge_gates(folders: Sequence[Path], output: Path) -> Changes:
    gates = [read_gate(folder) for folder in folders]
    if len({(x.base, x.new, x.threshold) for x in gates}) > 1:
        raise SharkError("the gates are of different builds of IREE, sides or thresholds")
    parts = {side: [record.read_run(folder / side) for folder in folders] for side in _SIDES}
    if lost := missing_shards([run for run, _ in parts["new"]]):
        raise SharkError("; ".join(lost))
    base, new = (merge(parts[side]) for side in _SIDES)
    cases = tuple(case for gate in gates for case in gate.cases)
    problems = changes.problems(changes.pairs_of(base, new))
    if collections.Counter(x.id for x in cases) != collections.Counter(new.run.selected):
        problems += ("the gate's cases are not those that were selected",)
    merged = dataclasses.replace(
        gates[0],
        cases=cases,
        problems=problems,
        false_alarm=sum(gate.false_alarm for gate in gates),
        budget=sum(gate.budget for gate in gates),
    )
    with record.writing(output):
        _clear(output)
        for side, whole in zip(_SIDES, (base, new), strict=True):
            record.write_merged(output / side, whole, [folder / side for folder in folders])
        _write(output, merged)
    return merged
