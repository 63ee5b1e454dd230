"""Which earlier result each case of a run is compared with."""

import collections
from collections.abc import Sequence

from shark.runs import archive
from shark.runs.archive import Stored
from shark.schema.result import NATIVE, CaseResult, Record

_RUNS_READ = 30


def base_results(runs: Sequence[Stored], new: Record) -> tuple[Stored, Record] | None:
    """Each case's last result that was not red, and the run that most of them are from.

    That run's other cases are included, so that those which have vanished are noticed.
    """
    wanted = {result.id: result for result in new.results}
    chosen: dict[str, CaseResult] = {}
    origin: dict[str, int] = {}
    read: list[tuple[Stored, Record]] = []
    for stored in reversed([x for x in runs if x.run.started < new.run.started]):
        if len(read) == _RUNS_READ or not wanted:
            break
        if not stored.run.finished or wanted.keys().isdisjoint(stored.run.selected):
            continue
        if not (found := stored.read_or_skip()):
            continue
        for old in found.results:
            # A red run may have skipped a case for the very reason that it is red.
            if old.id not in wanted or old.red or not (old.tried or found.run.green):
                continue
            went_as_far = _went_as_far(old, wanted[old.id])
            if went_as_far or old.id not in chosen:
                chosen[old.id], origin[old.id] = old, len(read)
            if went_as_far:
                del wanted[old.id]
        read.append((stored, found))
    if not chosen:
        last = archive.last_good(runs, new.run)
        return (last, last.read()) if last else None
    stored, (run, results) = read[collections.Counter(origin.values()).most_common(1)[0][0]]
    selected = set(new.run.selected)
    return stored, Record(run, [*chosen.values(), *(x for x in results if x.id not in selected)])


def _went_as_far(old: CaseResult, new: CaseResult) -> bool:
    """One that was skipped or not timed will do only if there is no other."""
    return (old.tried or not new.tried) and bool(old.timing(NATIVE) or not new.timing(NATIVE))
