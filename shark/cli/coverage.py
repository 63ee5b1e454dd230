"""shark coverage"""

import argparse
import collections
from contextlib import ExitStack
from typing import Any

from shark import settings as options
from shark.cli import arguments as shared
from shark.schema.row import Row
from shark.settings import Settings
from shark.text import table

_SHOWN = 4


def declare(commands: Any) -> None:
    shared.declare_rows(
        parser := shared.command(commands, "coverage", coverage, shared.ENTRY_OPTIONS)
    )
    text = "also list every operation, with the rows that have it"
    parser.add_argument("--operations", action="store_true", help=text)


def coverage(arguments: argparse.Namespace) -> int:
    """Show which MLIR operations the rows cover, and which rows add none to those above them.

    Entries that are not cached are fetched or imported.
    """
    settings = options.from_options(arguments)
    users: dict[str, list[str]] = collections.defaultdict(list)
    lines, idle, unread = [["model", "framework", "operations", "new", ""]], [], 0
    for row in shared.rows_of(arguments, settings):
        if (names := _operations(row, settings)) is None:
            unread += 1
            continue
        new = sorted(names - users.keys())
        shown = " ".join(new[:_SHOWN]) + (" …" if new[_SHOWN:] else "")
        lines.append([row.name, row.framework, str(len(names)), str(len(new)), shown])
        idle += [] if new else [row.folder]
        for name in names:
            users[name].append(row.folder)
    print(f"\n{table(lines)}")
    if arguments.operations:
        each = ([x, str(len(users[x])), " ".join(users[x][:_SHOWN])] for x in sorted(users))
        print(f"\n{table([['operation', 'rows', 'the first of them'], *each])}")
    dialects = collections.Counter(name.partition(".")[0] for name in users)
    print(f"\n{len(users)} operations: {', '.join(f'{n} {x}' for x, n in dialects.most_common())}")
    print(f"{len(idle)} rows add none: {' '.join(idle)}" if idle else "every row adds one")
    if unread:
        print(f"{unread} rows have no entry, and are not counted")
    return 0


def _operations(row: Row, settings: Settings) -> set[str] | None:
    from shark.runs.entries import gather
    from shark.toolchain.operators import names_in

    with ExitStack() as held:
        if not (entry := gather([row], settings, held)[0].get(row.folder)):
            return None
        return {
            x for each in entry.manifest.programs.values() for x in names_in(entry.path / each.mlir)
        }
