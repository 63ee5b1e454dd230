"""Timing tonight's modules in turns with those of earlier nights, on the machine that tested them.

A module for the host's CPU is of no use on another, so an earlier night's module is not fetched.
Tonight's entry is compiled again, with that night's build of IREE and that night's flags.
"""

import dataclasses
import functools
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from pathlib import Path

from shark.bench.paired import Limits
from shark.errors import SharkError, as_shark_error
from shark.pipeline import checked_module, compiled_module
from shark.pipeline.context import case_context
from shark.runs import archive, record, speed
from shark.runs.nightly.bases import read_history
from shark.runs.speed import ModulePair
from shark.schema.case import Build, Case
from shark.schema.changes import Toolchain
from shark.schema.names import PRESETS
from shark.schema.night import FORMAT, PartTimings, Reference, TimedCase, Trial
from shark.schema.result import CaseResult
from shark.settings import Settings
from shark.store import toolchains
from shark.store.cache import Cache
from shark.store.releases import tools_of
from shark.store.remote import Remote
from shark.store.runners import runner_of
from shark.system.files import encode
from shark.system.journal import Journal
from shark.system.log import log
from shark.text import first_line
from shark.toolchain.devices import backend_flags
from shark.toolchain.tools import Tools

# Whoever can upload results chooses an earlier night's flags, and a flag can name a linker, a
# plugin or a command. So a stored flag must be a switch, a number, or one of a few choices.
_SWITCH_OR_NUMBER = re.compile(r"--(?!.*(path|file|dump|plugin|with=))[a-z0-9_-]+=(true|false|\d+)")
_CHOICE = re.compile(
    r"--(iree-opt-level|iree-llvmcpu-(target-cpu|target-cpu-features|enable-ukernels)"
    r"|iree-(cuda|rocm|vulkan)-target|device_allocator|task_topology_\w+)=[\w,+-]+"
)


def time_part(
    cases: Sequence[Case], settings: Settings, builds: Remote | None, limits: Limits
) -> None:
    """For the run in the folder of results. The timings are left there, for the night's close.

    `builds` is where a build of IREE that is no release is kept, and found again.
    """
    run, results = record.read_run(settings.results_dir)
    passed = {result.id: result for result in results if result.gave_right_outputs}
    if not (
        cases := [case for case in cases if case.id in passed and _can_be_timed(case, settings)]
    ):
        return
    out = record.folder(settings.results_dir)
    out.write(record.PAIRED, encode(PartTimings(FORMAT, {}, finished=False)))
    cache = Cache(settings.cache_dir)
    irees = {case.build.iree for case in cases}  # a named device may have its own
    kept = {iree: _keep(tools_of(iree, settings), builds, cache) for iree in irees}
    history = read_history(archive.find_runs([settings.upload_url], required=False))
    tonight = {
        case.id: Reference(
            started=run.started,
            commit=run.commit,
            toolchain=kept[case.build.iree],
            flags=case.flags,
            run_flags=case.run_flags,
        )
        for case in cases
    }
    trials: dict[tuple[str, Reference], Trial] = {}
    pairs: dict[tuple[str, Reference], ModulePair] = {}
    with ExitStack() as held:

        @functools.cache  # each build is tried once, however many cases want it
        def restore(earlier: Toolchain) -> Path | SharkError:
            journal = Journal("bases", settings.stage_timeout)
            try:
                return toolchains.restore(earlier, builds, cache, journal, held)
            except (SharkError, OSError) as error:
                return as_shark_error(error)

        for case in cases:
            for old in history.references(case.id):
                log.info(f"{case}: against {old}")
                found = _prepare(case, passed[case.id], tonight[case.id], old, settings, restore)
                if isinstance(found, Trial):
                    trials[case.id, old] = found
                else:
                    pairs[case.id, old] = found
        speeds = speed.time_pairs(list(pairs.values()), limits, cache)
    for (name, old), timed in zip(pairs, speeds, strict=True):
        failure = first_line(timed.new_failed or "")
        trials[name, old] = Trial(old, timed.latency, timed.moved, failure=failure)
    by_case = {
        name: TimedCase(now, *(trials[name, old] for old in history.references(name)))
        for name, now in tonight.items()
    }
    out.write(record.PAIRED, encode(PartTimings(FORMAT, by_case)))


def _can_be_timed(case: Case, settings: Settings) -> bool:
    runner = runner_of(case.build, settings)
    return bool(runner and not runner.untimed)


def _keep(tools: Tools, builds: Remote | None, cache: Cache) -> Toolchain:
    toolchain = toolchains.identify(tools, cache)
    if builds:
        toolchains.keep(tools, toolchain, builds, cache)
    elif not toolchain.release:
        log.warning(
            "this IREE is no release, and without --builds_url it is not kept: its nights have no "
            "paired timing, and only stored timings, which show gross slowdowns, are compared"
        )
    return toolchain


def _prepare(
    case: Case,
    result: CaseResult,
    now: Reference,
    old: Reference,
    settings: Settings,
    restore: Callable[[Toolchain], Path | SharkError],
) -> Trial | ModulePair:
    """The two modules, or else the verdict that takes no timing."""

    def undecided(why: str, obsolete: bool = False) -> Trial:
        return Trial(old, speed.incomparable(case.id, why), obsolete=obsolete)

    if old.builds_like(now):
        return Trial(old, speed.identical(case.id))
    try:
        build = earlier_build(case, old)
    except SharkError as error:
        return undecided(str(error), obsolete=True)
    if not old.toolchain.same_build(now.toolchain):
        if isinstance(folder := restore(old.toolchain), SharkError):
            why = f"its build of IREE cannot be had: {first_line(folder)}"
            return undecided(why, obsolete=isinstance(folder, toolchains.Lost))
        build = dataclasses.replace(build, iree=folder)
    try:
        with case_context(case, settings) as context:
            base = checked_module(case.built_as(build), context)
            new = compiled_module(case, context)
    except (SharkError, OSError) as raised:
        failure = as_shark_error(raised)
        lasting = failure.stage in ("compile", "run", "compare") and failure.cause != "machine"
        return undecided(f"it fails at {failure.stage}: {first_line(failure)}", lasting)
    if {base.entry.digest, new.entry.digest} != {result.entry} or new.sha256 != result.module:
        return undecided("the entry or the module has changed since it was tested")
    same_call = (base.sha256, base.run_flags) == (new.sha256, new.run_flags)
    if same_call and old.toolchain.same_runtime(now.toolchain):
        return Trial(old, speed.identical(case.id))
    return speed.pair_of(case, base, new, result, settings)


def earlier_build(case: Case, old: Reference) -> Build:
    """Tonight's build with an earlier night's flags: all that its row, device and options gave."""
    return dataclasses.replace(
        case.build,
        row_flags=False,
        flags=tuple(_harmless(flag, (*case.flags, *PRESETS)) for flag in old.flags),
        added_flags=(),
        device_flags=backend_flags(case.build),
        device_run_flags=(),
        run_flags=tuple(_harmless(flag, case.run_flags) for flag in old.run_flags),
    )


def _harmless(flag: str, trusted: Collection[str]) -> str:
    if flag in trusted:
        return flag
    valued = flag if "=" in flag else f"{flag}=true"  # or it could take the next word for its value
    if _SWITCH_OR_NUMBER.fullmatch(valued) or _CHOICE.fullmatch(valued):
        return valued
    raise SharkError(f"its flag {flag!r} could name a program, so it is not taken from the store")
