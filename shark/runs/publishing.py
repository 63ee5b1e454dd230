"""Writing rows' entries to a tank: for `shark publish`, and at the start of a night."""

import dataclasses
import sys
from collections.abc import Sequence
from contextlib import ExitStack

from shark.catalog.read import read_rows, select_rows
from shark.runs.entries import from_the_source, gather
from shark.schema.entry import Entry
from shark.settings import Settings
from shark.store import snapshots
from shark.store.remote import Remote
from shark.system.commit import current_sha
from shark.system.files import key_of
from shark.text import scaled


def open_night(settings: Settings, tags: Sequence[str]) -> str:
    """Publish tonight's snapshot, and return its name. Empty if there is no tank.

    A row that cannot be built is left out, which keeps latest from moving.
    """
    if not settings.tank_url:
        return ""
    rows = select_rows(read_rows(settings.models), (), tags)
    remote = Remote(settings.tank_url, writing=True)
    with ExitStack() as held:
        found, _ = gather(
            rows, dataclasses.replace(settings, update_tank=True), held, from_the_source
        )
        return write_snapshot(remote, found, settings).name


def write_snapshot(
    remote: Remote, entries: dict[str, Entry], settings: Settings
) -> snapshots.Snapshot:
    sha = current_sha(settings) or key_of(sorted(each.digest for each in entries.values()))
    sent = snapshots.upload(remote, snapshots.dated_name(sha), entries, _say)
    sizes = f"size: {scaled(sent.total_bytes, 'B')}, sent: {scaled(sent.sent_bytes, 'B')}"
    print(f"{remote.label}/{sent.snapshot.name} (entries: {len(entries)}, {sizes})")
    return sent.snapshot


def _say(message: str) -> None:
    print(f"  {message}", file=sys.stderr)
