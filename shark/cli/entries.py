"""shark list, status, build and fetch"""

import argparse
import functools
from contextlib import ExitStack
from typing import Any

from shark import settings as options
from shark.cli import arguments as shared
from shark.errors import UsageError
from shark.schema.case import cases_of
from shark.text import scaled, table


def declare(commands: Any) -> None:
    shared.declare_rows(shared.command(commands, "list", list_rows, shared.PLACES))
    planned = (*shared.PLACES, "update_tank", "compile_only", *shared.MODULE_OPTIONS)
    shared.declare_rows(shared.command(commands, "status", status, planned))
    shared.declare_rows(parser := shared.command(commands, "build", build, shared.ENTRY_OPTIONS))
    parser.add_argument("--force", action="store_true", help="even if nothing has changed")
    shared.declare_rows(shared.command(commands, "fetch", fetch, shared.ENTRY_OPTIONS))


def list_rows(arguments: argparse.Namespace) -> int:
    """Show the list's rows, whether their entries are cached, and their known failures."""
    from shark.pipeline.needs import cached_entry
    from shark.pipeline.obtain import Entries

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
    from shark.pipeline.needs import entry_plan, module_plan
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
    from shark.runs.entries import gather, made

    settings, get = options.from_options(arguments), functools.partial(made, force=arguments.force)
    with ExitStack() as held:
        return 0 if gather(shared.rows_of(arguments, settings), settings, held, get)[1] else 1


def fetch(arguments: argparse.Namespace) -> int:
    """Fill the cache from the tank, for use offline.

    A row that the tank lacks is built from its source.
    """
    from shark.runs.entries import fetched, gather

    settings = options.from_options(arguments)
    if not settings.tank_url:
        raise UsageError("there is no tank: give --tank_url, or make entries with `shark build`")

    with ExitStack() as held:
        return 0 if gather(shared.rows_of(arguments, settings), settings, held, fetched)[1] else 1
