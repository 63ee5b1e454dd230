"""A night's colour, its reasons, and what has changed since the last complete one."""

import dataclasses

from shark.runs import changes, promotion
from shark.schema.changes import UNDECIDED, Changes, Latency
from shark.schema.night import Night
from shark.schema.result import CaseResult, Record
from shark.schema.site import NightVerdict


class Judge:
    """It is shown the nights in order."""

    def __init__(self) -> None:
        self._base: tuple[str, Record] | None = None
        self._last: dict[str, CaseResult] = {}  # a complete night may have had only some cases

    def verdict(self, name: str, record: Record, night: Night | None) -> NightVerdict:
        """The stored verdict's reasons, and any more that the results' own lines give."""
        run, results = record
        reasons = list(night.problems) if night else []
        if not run.green:
            faults = promotion.faults(dataclasses.replace(run, shard=None), results)
            reasons += faults or ["its run.json says that it is not green"]
        found = NightVerdict(
            tuple(dict.fromkeys(reasons)),
            stored=bool(night),
            base=self._base[0] if self._base else "",
            changes=self._changes(record, night),
        )
        if run.finished:
            self._base = name, record
            self._last |= {result.id: result for result in results}
        return found

    def _changes(self, record: Record, night: Night | None) -> Changes | None:
        if not self._base:
            return night.changes if night else None
        run, results = self._base[1]
        before = {x.id: x for x in results}
        before |= {x.id: self._last[x.id] for x in record.results if x.id in self._last}
        found = changes.between(Record(run, list(before.values())), record)
        if not night or not night.changes:
            return found
        # The night knew which cases were chosen, and its paired timings tell more than stored ones.
        stored = {each.case: each for each in found.latency}
        latency = [_with_times(each, stored.get(each.case)) for each in night.changes.latency]
        return dataclasses.replace(found, vanished=night.changes.vanished, latency=latency)


def _with_times(judged: Latency, stored: Latency | None) -> Latency:
    """A case that could not be timed in pairs may be far slower, and the reader should see that."""
    if judged.verdict not in UNDECIDED or judged.base or not stored:
        return judged
    note = f"the times are stored ones, since the last complete night; {judged.note}"
    return dataclasses.replace(judged, base=stored.base, new=stored.new, note=note)
