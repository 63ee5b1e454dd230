"""shark publish, snapshots and cache"""

import argparse
from pathlib import Path
from typing import Any

from shark import settings as options
from shark.catalog.read import read_rows
from shark.cli import arguments as shared
from shark.errors import SharkError, UsageError
from shark.runs import record
from shark.schema import values
from shark.store import snapshots
from shark.store.cache import Cache
from shark.store.remote import Remote
from shark.system.commit import current_sha
from shark.text import scaled, table

_URL = "the tank: gs://, s3://, http(s):// or a folder"
_SHOWN_OBJECTIONS = 10


def declare(commands: Any) -> None:
    shared_options = (*shared.ENTRY_OPTIONS, "ci_sha", "single_writer")
    parser = shared.command(commands, "publish", publish, shared_options)
    parser.add_argument("url", metavar="URL", help=_URL)
    shared.declare_rows(parser)
    text = "the results of a complete, passing run of these models; latest moves only with these"
    shared.option(parser, "results_dir", type=Path, metavar="DIR", help=text)
    shared.option(
        parser, "force_latest", action="store_true", help="move latest without --results_dir"
    )

    parser = shared.command(commands, "snapshots", list_snapshots, ("models", "single_writer"))
    parser.add_argument("url", metavar="URL", help=_URL)
    text = "keep the newest N snapshots and latest, and remove the others"
    parser.add_argument("--keep", type=values.number(int, 0), metavar="N", help=text)
    text = "remove from latest the models that are not in the list (--models)"
    shared.option(parser, "drop_unlisted", action="store_true", help=text)

    parser = shared.command(commands, "cache", cache, ("local_tank_cache",))
    text = "remove the least recently used files, down to a size such as 20G"
    parser.add_argument("--prune", type=values.size, metavar="SIZE", help=text)


def publish(arguments: argparse.Namespace) -> int:
    """Upload a list's imported models to a tank, a store that other machines read.

    They become a dated snapshot. Readers take the snapshot called latest, which moves to the new
    one only with --results_dir or --force_latest.
    """
    from shark.pipeline.obtain import each_entry

    settings = options.from_options(arguments)
    rows = shared.rows_of(arguments, settings)
    run = record.read_run(arguments.results_dir) if arguments.results_dir else None
    remote = Remote(arguments.url, writing=True, single_writer=settings.single_writer)
    draft = snapshots.Draft(remote)
    # Nothing is sent until every row has an entry. The cache need not hold them all at once.
    digests = {row.folder: x.digest if x else "" for row, x in each_entry(rows, settings)}
    if not digests or not all(digests.values()):
        raise SharkError("nothing was published, since a row has no entry")
    name = snapshots.dated_name(current_sha(settings), digests.values())
    draft.require_free(name, digests)
    for row, entry in each_entry([x for x in rows if x.folder in digests], settings):
        if not entry:
            raise SharkError(f"nothing was published, since the entry of {row.name} was lost")
        draft.add(row.folder, entry)
    draft.write(name)
    snapshot, size = draft.snapshot, scaled(draft.total_bytes, "B")
    facts = f"entries: {len(digests)}, size: {size}, sent: {scaled(draft.sent_bytes, 'B')}"
    print(f"{remote.label}/{name} ({facts})")
    against = ["no run was given (--results_dir)"]
    if run:
        against = record.faults(*run) + snapshots.objections(remote, snapshot, run.results)
    if against and not arguments.force_latest:
        print("latest was not moved:", *against[:_SHOWN_OBJECTIONS], sep="\n  ")
        return 1 if run else 0
    latest = snapshots.move_latest(remote, snapshot)
    print(f"latest is now {snapshot.name}")
    if kept := len(latest.entries) - len(snapshot.entries):
        print(f"  it keeps the entries of other rows: {kept}")
    return 0


def list_snapshots(arguments: argparse.Namespace) -> int:
    """List a tank's snapshots, or prune the old ones."""
    settings = options.from_options(arguments, tank_url="")
    writing = arguments.keep is not None or arguments.drop_unlisted
    remote = Remote(arguments.url, writing=writing, single_writer=settings.single_writer)
    if remote.is_local and not Path(remote.label).is_dir():
        raise UsageError(f"{remote.label} is not a folder")
    if arguments.drop_unlisted:
        listed = read_rows(settings.models)
        dropped = snapshots.drop_unlisted(remote, {row.folder for row in listed})
        print(f"dropped {len(dropped)} entries from latest", *dropped, sep="\n  ")
    if arguments.keep is not None:
        removed, files = snapshots.prune(remote, arguments.keep)
        print(f"removed {len(removed)} snapshots and {files} files", *removed, sep="\n  ")
    latest, found = snapshots.read_snapshot(remote, "latest"), snapshots.list_snapshots(remote)
    if latest and latest.name not in (x.name for x in found):  # its own folder is gone
        found.append(latest)
    rows = []
    for each in found:
        note = ""
        if latest and each.name == latest.name:
            same = each.entries == latest.entries
            note = "latest" if same else f"latest (entries in all: {len(latest.entries)})"
        rows.append([each.name, each.published[:19], str(len(each.entries)), note])
    print(table([["snapshot", "published (UTC)", "entries", ""], *rows]))
    return 0


def cache(arguments: argparse.Namespace) -> int:
    """Show the size of the local cache, or shrink it.

    Files that a running test uses are never removed.

    Example:
      shark cache --prune 20G
    """
    local = Cache(options.from_options(arguments, tank_url="").cache_dir)
    if arguments.prune is not None:
        removed = local.prune(arguments.prune)
        print(f"removed {len(removed)} items, {scaled(sum(x.size for x in removed), 'B')}")
    contents = local.contents()
    print(f"{local.root}: {scaled(sum(item.size for item in contents), 'B')}")
    for kind in ("entries", "modules", "baselines", "releases"):
        sizes = [item.size for item in contents if item.path.is_relative_to(local.root / kind)]
        print(f"  {len(sizes)} {kind}, {scaled(sum(sizes), 'B')}")
    return 0
