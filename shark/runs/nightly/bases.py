"""What each case is timed against. Every night's verdict says so for its own cases.

Nothing shared is rewritten, so a night of one model, or two nights at once, disturb no other case.
"""

import itertools
import sys
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from typing import TypeVar

from shark.errors import UsageError
from shark.runs import archive, record
from shark.runs.archive import Stored
from shark.schema.night import (
    FORMAT,
    Acceptance,
    Acceptances,
    Bases,
    Night,
    Reference,
    TimedCase,
)
from shark.store.lock import exclusive
from shark.store.remote import Remote
from shark.system.files import FormatError, decode, encode

T = TypeVar("T")

_ACCEPTED = "accepted.json"
_MAX_BYTES = 1 << 30
_NIGHTS_READ = 90
_NIGHTS_ACCEPTED = 7  # a change may be accepted while the next night is already under way


def bases_after(case: TimedCase) -> Bases:
    """What the next night is to be timed against."""
    if not case.against_base:
        return Bases(case.tonight, case.tonight)
    step, drift = case.against_base, case.against_anchor or case.against_base
    # A build that was out of reach tonight may be back tomorrow, and must not lose its place.
    stays = step.latency.verdict in ("slower", "incomparable") and not step.obsolete
    gained = drift.latency.verdict == "faster"
    return Bases(
        base=step.reference if stays else case.tonight,
        anchor=case.tonight if gained or drift.obsolete else drift.reference,
    )


def find_bases(runs: Sequence[Stored], cases: Collection[str]) -> dict[str, Bases]:
    """`runs` are oldest first. A case that no night has timed is left out."""
    bases: dict[str, Bases] = {}
    wanted = set(cases)
    for age, (stored, night) in enumerate(_nights(runs, cases)):
        if not wanted and age >= _NIGHTS_ACCEPTED:
            break
        for case in wanted & night.cases.keys():
            bases[case] = bases_after(night.cases[case])
        wanted -= night.cases.keys()
        for case in {case for each in _acceptances(stored) for case in each.cases} & bases.keys():
            accepted, old = night.cases[case].tonight, bases[case]
            bases[case] = Bases(_newer(old.base, accepted), _newer(old.anchor, accepted))
    return bases


def _newer(one: Reference, other: Reference) -> Reference:
    return max(one, other, key=lambda each: each.started)


def accept(url: str, cases: Sequence[str], reason: str) -> dict[str, str]:
    """Make each case's newest timed night its base and anchor. Returns those nights, by case.

    With no `cases`, those are accepted whose newest timing is slower.
    """
    runs = archive.find_runs([url])
    newest: dict[str, tuple[Stored, TimedCase]] = {}
    for stored, night in _nights(runs, cases or runs[-1].run.selected):
        for case, timed in night.cases.items():
            newest.setdefault(case, (stored, timed))
    slower = [case for case, (_, timed) in newest.items() if timed.slower]
    for case in cases:
        if case not in newest:
            raise UsageError(f"no night has timed {case!r}; slower: {', '.join(slower) or 'none'}")
    chosen = {case: newest[case][0] for case in cases or slower}
    remote, now = Remote(url, writing=True), datetime.now(UTC).isoformat(timespec="seconds")
    with exclusive(remote) as confirm:
        for stored in {each.name: each for each in chosen.values()}.values():
            own = tuple(case for case, each in chosen.items() if each is stored)
            items = (*_acceptances(stored), Acceptance(own, reason, now))
            confirm()
            remote.write(f"{stored.folder}{_ACCEPTED}", encode(Acceptances(FORMAT, items)))
    return {case: stored.name for case, stored in chosen.items()}


def read_night(stored: Stored) -> Night | None:
    """None for a run that is not a night's, or is from a release that kept no verdict."""
    return _read(stored, record.VERDICT, Night)


def _nights(runs: Sequence[Stored], cases: Collection[str]) -> Iterator[tuple[Stored, Night]]:
    """Those that had any of the cases, newest first."""
    wanted = set(cases)
    with_cases = [each for each in runs if not wanted.isdisjoint(each.run.selected)]
    nights = ((each, night) for each in reversed(with_cases) if (night := read_night(each)))
    return itertools.islice(nights, _NIGHTS_READ)


def _acceptances(stored: Stored) -> tuple[Acceptance, ...]:
    found = _read(stored, _ACCEPTED, Acceptances)
    return found.items if found else ()


def _read(stored: Stored, name: str, kind: type[T]) -> T | None:
    data = stored.remote.read(f"{stored.folder}{name}", _MAX_BYTES)
    try:
        return None if data is None else decode(data, kind, FORMAT, f"{stored.name}/{name}")
    except FormatError as error:
        print(f"warning: {error}; it is skipped", file=sys.stderr)
        return None
