"""What changed between two runs. The gate, compare, the nightly, bisect and the dashboard ask here.

Nothing here reads or writes.
"""

import collections
import dataclasses
import re
import shlex
from collections.abc import Sequence

from shark.pipeline.commands import stored_command
from shark.report.exports import largest_error
from shark.schema.changes import (
    CaseChange,
    Changes,
    Figure,
    Finding,
    Latency,
    RatioEstimate,
    Verdict,
)
from shark.schema.entry import RINGS
from shark.schema.result import NATIVE, CaseResult, Profile, Record, Run, Timing
from shark.text import first_line
from shark.verify.failures import new_sets, same_failure

# A case's results on the base and on the new side. None where a side lacks the case.
ResultPair = tuple[CaseResult | None, CaseResult | None]

THRESHOLD = 0.05
NOTHING_COMPARED = "no case put IREE to a test on both sides, so nothing was checked"
# The findings that come with a command to check the case, and the verdicts with one to time it.
FAILURES = ("new failure", "mark no longer holds", "not checked", "fails on both sides")
TO_BE_TIMED = ("slower", "faster", "inconclusive", "incomparable")
FAILED_IN_TIMING = "failed at benchmark"
_NOT_IREE = ("setup", "machine", "harness")


def judged(result: CaseResult) -> bool:
    """Whether IREE was put to a test, and the result is IREE's doing."""
    if result.outcome in ("failed", "xfailed"):
        return result.cause not in _NOT_IREE and result.stage not in (None, "fetch", "import")
    return result.tried


def same_fault(one: CaseResult, other: CaseResult) -> bool:
    """Whether `other` fails as `one` does. Its words may differ, since compilers reword errors."""
    if (one.stage, one.cause) != (other.stage, other.cause):
        return False
    if _depth(other) < _depth(one):
        return False
    if _depth(other) > _depth(one):
        return True  # the inputs that failed before are right now
    if one.failure and other.failure and new_sets(one.failure, other.failure):
        return False
    if one.failure and other.failure and other.failure.outputs:
        return same_failure(one.failure, other.failure)
    return True


def _depth(result: CaseResult) -> int:
    """How far out the innermost ring that failed is. A failure is the worse for being nearer."""
    return RINGS.index(result.ring or "typical")


def finding(base: CaseResult | None, new: CaseResult | None) -> Finding:
    """What a case's two outcomes amount to."""
    if base and not (base.tried or base.red):
        base = None
    if not new or not (new.tried or new.red):
        if base and new and new.marked_skip:
            return "newly marked"
        return "vanished" if base else "skipped"
    if failed_otherwise(new):
        return "not checked"
    if base and failed_otherwise(base):
        return "not compared"
    was = base.outcome if base else "absent"
    if new.outcome == "failed":
        if was == "xfailed":
            return "mark no longer holds"
        same = base and was == "failed" and same_fault(base, new)
        return "fails on both sides" if same else "new failure"
    if new.outcome == "xpassed":
        return "fails on both sides" if was == "xpassed" else "mark no longer holds"
    if new.outcome == "xfailed":
        if base and base.ring and _depth(new) < _depth(base):
            return "newly marked"
        return "known failure" if was in ("absent", "failed", "xfailed") else "newly marked"
    if not base:
        return "newly checked"
    # Hosted runners' CPUs differ from night to night, and one may lack a named device's features.
    cannot_run_here = bool(new.device_kind and new.device_name)
    if new.outcome == "skipped" and _was_run(base) and not (new.unchecked or cannot_run_here):
        return "vanished"
    if was in ("failed", "xfailed") and (_was_run(new) or not _was_run(base)):
        return "fixed"
    return "passes" if new.outcome == "passed" else "compiles"


def failed_otherwise(result: CaseResult) -> bool:
    """For a reason that is not IREE's."""
    return result.outcome == "failed" and not judged(result)


def _was_run(result: CaseResult) -> bool:
    return result.reached in ("run", "compare", "benchmark") or result.stage in ("run", "compare")


def case_change(base: CaseResult | None, new: CaseResult | None) -> CaseChange:
    """All but its speed."""
    found = finding(base, new)
    result = base if found in ("fixed", "not compared") else new
    message = ""
    if result:
        # The last lines of a failure under a mark say how it differs from the mark.
        message = result.message if found == "mark no longer holds" else first_line(result.message)
        if result.cause in _NOT_IREE:
            message += f" (cause: {result.cause})"
    either = new or base
    assert either
    return CaseChange(
        id=either.id,
        finding=found,
        base=_describe_outcome(base),
        new=_describe_outcome(new),
        message=message,
        figures=of_results(base, new) if base and new else (),
    )


def failed_in_timing(change: CaseChange, message: str) -> CaseChange:
    """The new module gave the right outputs, and then failed while it was timed in pairs."""
    return dataclasses.replace(change, finding="new failure", new=FAILED_IN_TIMING, message=message)


def _describe_outcome(result: CaseResult | None) -> str:
    if not result:
        return "absent"
    if result.stage:
        how = f" ({result.cause})" if result.cause in ("crash", "timeout") else ""
        ring = f" on {result.ring} inputs" if result.ring in ("edge", "extreme") else ""
        return f"{result.outcome} at {result.stage}{how}{ring}"
    if result.unchecked:
        return "run, and not checked"
    return "compiled" if result.outcome == "skipped" and result.tried else result.outcome


def problems(pairs: Sequence[ResultPair], whole: bool = True) -> tuple[str, ...]:
    """What fails a comparison without being a regression. One shard of several is not `whole`."""
    found = []
    for base, new in pairs:
        if not (new and new.red):
            continue
        base_failed_otherwise = bool(base and failed_otherwise(base))
        if failed_otherwise(new) and not base_failed_otherwise:
            found.append(f"{new.id} could not be checked on the new side")
        elif base_failed_otherwise and not failed_otherwise(new):
            found.append(f"{new.id} is red on the new side, and could not be checked on the base")
    if whole and not any(base and new and judged(base) and judged(new) for base, new in pairs):
        found.append(NOTHING_COMPARED)
    return tuple(found)


def pairs_of(base: Record, new: Record) -> list[ResultPair]:
    before = {result.id: result for result in base.results}
    after = {result.id: result for result in new.results}
    return [(before.get(case), after.get(case)) for case in after | before]


def between(base: Record, new: Record, threshold: float = THRESHOLD) -> Changes:
    """Two stored runs. Their timings were taken apart, and so show gross changes only."""
    pairs, cases = pairs_of(base, new), []
    for old, now in pairs:
        change = case_change(old, now)
        if old and now:
            latency = stored_latency(old, now, threshold)
            change = dataclasses.replace(change, latency=latency, moved=moved(old, now))
        if now and change.finding in FAILURES:
            change = dataclasses.replace(change, command=stored_command("check", now, new.run))
        elif old and now and change.verdict in TO_BE_TIMED:
            command = timing_command(old, base.run, now, new.run)
            change = dataclasses.replace(change, command=command)
        cases.append(change)
    runs = {"base": base.run, "new": new.run}
    notes = [f"the {name} run did not finish" for name, run in runs.items() if not run.finished]
    return Changes(
        cases=tuple(cases), problems=problems(pairs), notes=tuple(notes), threshold=threshold
    )


def iree_of(run: Run) -> str:
    """As a side names it: a release's number, or a folder on the run's machine."""
    return str(run.options.get("iree_dir") or run.versions.get("iree-base-compiler", ""))


def flags_of(result: CaseResult) -> str:
    """As a side names them."""
    return shlex.join([*result.flags, *result.run_flags]) or "None"


def timing_command(base: CaseResult, base_run: Run, new: CaseResult, new_run: Run) -> str:
    """Times the two in pairs: their builds of IREE, or their flags if they have one build."""
    builds = iree_of(base_run), iree_of(new_run)
    if all(builds) and (builds[0] != builds[1] or flags_of(base) == flags_of(new)):
        return stored_command("compare", new, new_run, sides=builds)
    sides = flags_of(base), flags_of(new)
    return stored_command("compare", new, new_run, "--flags=None", sides=sides)


GROSS = 1.25  # stored timings differ once their intervals are this far apart
_MOVED_SHARE, _MOVED_CHANGE, _MOVED_SHOWN = 0.03, 0.2, 5


def of_results(base: CaseResult, new: CaseResult) -> tuple[Figure, ...]:
    """All but latency, changed or not."""
    if _why_incomparable(base, new):
        return ()
    rows = [("largest error", "", largest_error(base), largest_error(new))]
    if (old := base.compile) and (now := new.compile):
        rows.append(("dispatches", "", old.dispatch_count, now.dispatch_count))
        rows.append(("module size", "B", old.module_bytes, now.module_bytes))
        rows.append(("transient memory", "B", old.transient_bytes, now.transient_bytes))
        if not (old.cached or now.cached):
            rows.append(("compile time", "s", old.seconds, now.seconds))
            rows.append(("compile memory", "B", old.peak_bytes, now.peak_bytes))
    if (before := base.timing(NATIVE)) and (after := new.timing(NATIVE)):
        rows.append(("run memory", "B", before.peak_bytes, after.peak_bytes))
    return tuple(
        Figure(case=new.id, what=what, unit=unit, base=first, new=second)
        for what, unit, first, second in rows
        if first is not None and second is not None
    )


def _why_incomparable(base: CaseResult, new: CaseResult) -> str:
    if (base.machine, base.device_name) != (new.machine, new.device_name):
        return "another machine"
    if base.entry != new.entry:
        return "another entry"
    threads = {timing.threads for x in (base, new) if (timing := x.timing(NATIVE))}
    return "another thread count" if len(threads) > 1 else ""


def stored_latency(base: CaseResult, new: CaseResult, threshold: float) -> Latency | None:
    """None unless both were timed."""
    old, now = base.timing(NATIVE), new.timing(NATIVE)
    if not (old and now and (estimate := _estimate(old, now))):
        return None
    verdict, note = _stored_verdict(estimate, threshold), ""
    framework = _estimate(base.timing(base.framework), new.timing(new.framework))
    if why := _why_incomparable(base, new):
        verdict, note, estimate = "incomparable", why, RatioEstimate(estimate.ratio, None)
    elif verdict in ("slower", "faster") and framework:
        # The machine explains a change only if IREE is no further from the framework than before.
        relative = estimate.ratio / framework.ratio
        if 1 / GROSS < relative < GROSS and _stored_verdict(framework, threshold) == verdict:
            verdict, note = (
                "inconclusive",
                f"{new.framework} is {verdict} too: it may be the machine",
            )
    return Latency(
        case=new.id, verdict=verdict, base=old.median, new=now.median, shift=estimate, note=note
    )


def _estimate(base: Timing | None, new: Timing | None) -> RatioEstimate | None:
    """Its interval spans all the ratios that the two intervals allow."""
    if not (base and new and base.median and new.median):
        return None
    if not (base.interval and new.interval):
        return RatioEstimate(new.median / base.median, None)
    (base_low, base_high), (new_low, new_high) = base.interval, new.interval
    return RatioEstimate(new.median / base.median, (new_low / base_high, new_high / base_low))


def _stored_verdict(estimate: RatioEstimate, threshold: float) -> Verdict:
    if not estimate.interval:
        return "inconclusive"
    low, high = estimate.interval
    gross = max(GROSS, 1 + threshold)
    if low >= gross:
        return "slower"
    if high <= 1 / gross:
        return "faster"
    small = 1 / (1 + threshold) < estimate.ratio < 1 + threshold
    return "no change" if small and 1 / gross < low and high < gross else "inconclusive"


def seconds_by_kind(profile: Profile) -> dict[str, float]:
    """By operation and shape, since a change in one dispatch renumbers those after it."""
    seconds: dict[str, float] = collections.defaultdict(float)
    for each in profile.dispatches:
        seconds[re.sub(r"^.*?_dispatch_\d+_", "", each.name)] += each.seconds
    return seconds


def moved(base: CaseResult, new: CaseResult) -> tuple[Figure, ...]:
    """The dispatches whose time changed. Profiles that were taken apart show large changes only."""
    if not (base.profile and new.profile) or _why_incomparable(base, new):
        return ()
    old, now = seconds_by_kind(base.profile), seconds_by_kind(new.profile)
    least = _MOVED_SHARE * max(sum(old.values()), sum(now.values()))
    found = [
        Figure(case=new.id, what=name, unit="s", base=old[name], new=now[name])
        for name in {*old, *now}
        if abs(now[name] - old[name]) >= max(least, _MOVED_CHANGE * old[name])
    ]
    return tuple(sorted(found, key=lambda each: -abs(each.new - each.base))[:_MOVED_SHOWN])
