"""Writing rows' entries to a tank: for `shark publish`, and at the start of a night."""

import dataclasses
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from shark.catalog.read import read_rows, select_rows
from shark.runs.entries import from_the_source, gather
from shark.runs.reuse import reusable_entries
from shark.schema.entry import Entry
from shark.schema.row import Row
from shark.settings import Settings
from shark.store import snapshots
from shark.store.remote import Remote
from shark.system.commit import current_sha
from shark.system.files import key_of
from shark.text import scaled


def open_night(settings: Settings, tags: Sequence[str]) -> str:
    """Publish tonight's snapshot, and return its name. Empty if there is no tank.

    Only rows that have changed are built. One that cannot be built is left out, which keeps latest
    from moving.
    """
    if not settings.tank_url:
        return ""
    rows = select_rows(read_rows(settings.models), (), tags)
    settings = dataclasses.replace(settings, update_tank=True)
    remote = Remote(settings.tank_url, writing=True)
    try:
        return _publish_night(rows, remote, settings)
    except snapshots.Pruned as error:  # what was built meanwhile is in the cache
        _say(f"{error}; starting again")
        return _publish_night(rows, remote, settings)


def _publish_night(rows: Sequence[Row], remote: Remote, settings: Settings) -> str:
    reused = reusable_entries(rows, remote, settings)
    changed = [row for row in rows if row.folder not in reused]
    with ExitStack() as held:
        built, _ = gather(changed, settings, held, from_the_source)
        return write_snapshot(remote, built, settings, reused, numbered=True).name


def write_snapshot(
    remote: Remote,
    entries: dict[str, Entry],
    settings: Settings,
    reused: Mapping[str, str] | None = None,
    numbered: bool = False,
) -> snapshots.Snapshot:
    """Name it after the day and commit, and say what was sent. See `snapshots.upload`."""
    reused = reused or {}
    digests = sorted([*(each.digest for each in entries.values()), *reused.values()])
    name = snapshots.dated_name(current_sha(settings) or key_of(digests))
    sent = snapshots.upload(remote, name, entries, _say, reused, numbered)
    size = f"reused: {len(reused)}" if reused else f"size: {scaled(sent.total_bytes, 'B')}"
    facts = f"entries: {len(digests)}, {size}, sent: {scaled(sent.sent_bytes, 'B')}"
    print(f"{remote.label}/{sent.snapshot.name} ({facts})")
    return sent.snapshot


def _say(message: str) -> None:
    print(f"  {message}", file=sys.stderr)
