"""The entries of many rows, for the commands that build, fetch or publish them."""

import sys
from collections.abc import Callable
from contextlib import ExitStack

from shark.bench import quiet
from shark.errors import MissingFramework
from shark.pipeline import failure_of
from shark.pipeline.obtain import Entries
from shark.pipeline.trial import load_goldens, prove_goldens
from shark.schema.case import SHAPES, Row
from shark.schema.entry import Entry
from shark.settings import Settings
from shark.system.journal import Journal
from shark.text import scaled
from shark.urls import redact
from shark.verify.marks import expects_no_entry


def fetched(entries: Entries, row: Row, journal: Journal, held: ExitStack) -> Entry:
    if entries.tank:
        entries.tank.find(row)  # a run falls back on the cache, which here would be no answer
    return obtain(entries, row, journal, held)


def obtain(entries: Entries, row: Row, journal: Journal, held: ExitStack) -> Entry:
    return entries.obtain(row, SHAPES, journal, held)


def made(
    entries: Entries, row: Row, journal: Journal, held: ExitStack, force: bool = False
) -> Entry:
    if row.source or force:
        entry = entries.built(row, SHAPES, journal, held, force)
    else:
        entry = obtain(entries, row, journal, held)
    journal.current = "import"
    for program in entry.manifest.programs.values():
        prove_goldens(entry, load_goldens(entry, program, row), row, journal)
    return entry


def gather(
    rows: list[Row],
    settings: Settings,
    held: ExitStack,
    get: Callable[[Entries, Row, Journal, ExitStack], Entry] = obtain,
) -> tuple[dict[str, Entry], bool]:
    """The rows' entries by folder, and whether all went well. Says what became of each."""
    entries, found, well = Entries(settings), {}, True
    for row in rows:
        journal = Journal(f"{row.name} ({row.framework})", row.timeout or settings.stage_timeout)
        journal.out = sys.stderr
        try:
            with quiet.working():
                entry = found[row.folder] = get(entries, row, journal, held)
            size = scaled(sum(file.size for file in entry.manifest.files.values()), "B")
            print(f"{journal.label}: {' and '.join(entry.manifest.programs)}, {size}, {entry.path}")
        except Exception as error:
            message, cause = failure_of(error)
            marked = expects_no_entry(mark for each in row.xfails.values() for mark in each)
            known = marked and journal.current == "import" and cause in ("error", "crash")
            known &= not isinstance(error, MissingFramework)
            well &= known
            what = "has no entry, as its marks expect" if known else f"failed at {journal.current}"
            print(f"{journal.label} {what}: {redact(message)}", file=sys.stderr)
        for warning in journal.warnings:
            print(f"warning: {redact(warning)}", file=sys.stderr)
    return found, well
