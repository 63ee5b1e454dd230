"""shark list, status, build and fetch"""

import argparse
import functools
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from shark import settings as options
from shark.case import SHAPES, Row, cases_of
from shark.cli import arguments as shared
from shark.entry import Entry
from shark.errors import MissingFramework, UsageError
from shark.journal import Journal
from shark.report.text import scaled, table
from shark.settings import Settings
from shark.urls import redact
from shark.verify.marks import expects_no_entry

if TYPE_CHECKING:
    from shark.pipeline.entries import Entries


def declare(commands: Any) -> None:
    shared.declare_rows(shared.command(commands, "list", list_rows, shared.PLACES))
    planned = (*shared.PLACES, "update_tank", "compile_only", *shared.MODULE_OPTIONS)
    shared.declare_rows(shared.command(commands, "status", status, planned))
    shared.declare_rows(parser := shared.command(commands, "build", build, shared.ENTRY_OPTIONS))
    parser.add_argument("--force", action="store_true", help="even if nothing has changed")
    shared.declare_rows(shared.command(commands, "fetch", fetch, shared.ENTRY_OPTIONS))


def list_rows(arguments: argparse.Namespace) -> int:
    """Show the list's rows, whether their entries are cached, and their known failures."""
    from shark.pipeline.entries import Entries
    from shark.pipeline.status import cached_entry

    settings = options.from_options(arguments)
    entries = Entries(settings)
    lines = [["model", "framework", "parameters", "entry", "tags", "known failures"]]
    for row in shared.rows_of(arguments, settings):
        entry, state = cached_entry(entries, row)
        marks = [f"{kind} {' '.join(map(str, each))}" for kind, each in row.xfails.items() if each]
        count = scaled((entry and entry.manifest.param_count) or row.param_count)
        lines.append([row.name, row.framework, count, state, " ".join(row.tags), "; ".join(marks)])
    print(table(lines))
    return 0


def status(arguments: argparse.Namespace) -> int:
    """Say what a run would fetch, import or compile again, and why."""
    from shark.pipeline.status import entry_plan, module_plan
    from shark.pipeline.trial import stores

    settings = options.from_options(arguments)
    entries, modules = stores(settings)
    for row in shared.rows_of(arguments, settings):
        entry, plan = entry_plan(entries, row)
        print(f"{row.name} ({row.framework}): {plan}")
        for case in cases_of([row], settings.devices) if entry else ():
            if entry and (plan := module_plan(modules, case, entry)):
                print(f"  {case.shape} {case.device}: {plan}")
    print("Run and compare always happen.")
    return 0


def build(arguments: argparse.Namespace) -> int:
    """Make entries from their sources, without testing them.

    A tank is read only for rows that have no source.
    """
    settings, get = options.from_options(arguments), functools.partial(made, force=arguments.force)
    with ExitStack() as held:
        return 0 if gather(shared.rows_of(arguments, settings), settings, held, get)[1] else 1


def fetch(arguments: argparse.Namespace) -> int:
    """Fill the cache from the tank, for use offline.

    A row that the tank lacks is built from its source.
    """
    settings = options.from_options(arguments)
    if not settings.tank_url:
        raise UsageError("there is no tank: give --tank_url, or make entries with `shark build`")

    def download(entries: "Entries", row: Row, journal: Journal, held: ExitStack) -> Entry:
        if entries.tank:
            entries.tank.find(row)  # a run falls back on the cache, which here would be no answer
        return obtain(entries, row, journal, held)

    with ExitStack() as held:
        return 0 if gather(shared.rows_of(arguments, settings), settings, held, download)[1] else 1


def obtain(entries: "Entries", row: Row, journal: Journal, held: ExitStack) -> Entry:
    return entries.obtain(row, SHAPES, journal, held)


def made(
    entries: "Entries", row: Row, journal: Journal, held: ExitStack, force: bool = False
) -> Entry:
    from shark.pipeline.trial import load_goldens, prove_goldens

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
    get: Callable[["Entries", Row, Journal, ExitStack], Entry] = obtain,
) -> tuple[dict[str, Entry], bool]:
    """The rows' entries by folder, and whether all went well. Says what became of each."""
    from shark.bench import quiet
    from shark.pipeline import failure_of
    from shark.pipeline.entries import Entries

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
