"""shark list, status, build, fetch and coverage"""

import argparse
import collections
import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

from shark import settings as options
from shark.cli import arguments as shared
from shark.errors import SharkError, UsageError
from shark.schema.case import cases_of
from shark.schema.entry import Entry
from shark.schema.names import SHAPES
from shark.schema.row import Row
from shark.settings import Settings
from shark.store.releases import tools_of
from shark.system.log import log
from shark.text import scaled, table
from shark.toolchain.builds import builds_of
from shark.toolchain.devices import Device

_NAMES_SHOWN = 4
_PLANS = {
    "use": "",
    "fetch": "fetch, then compile: ",
    "import": "import, then compile: ",
    "fail": "fails at fetch: ",
}


def declare(commands: Any) -> None:
    shared.declare_rows(shared.command(commands, "list", list_rows, shared.PLACES))
    planned = (*shared.PLACES, "update_tank", "compile_only", *shared.MODULE_OPTIONS)
    shared.declare_rows(shared.command(commands, "status", status, planned, every_device=True))
    shared.declare_rows(parser := shared.command(commands, "build", build, shared.ENTRY_OPTIONS))
    parser.add_argument(
        "--force", action="store_true", help="import again, even if nothing has changed"
    )
    shared.declare_rows(shared.command(commands, "fetch", fetch, shared.ENTRY_OPTIONS))

    parser = shared.command(commands, "coverage", coverage, shared.ENTRY_OPTIONS)
    shared.declare_rows(parser)
    text = "also list every variant, with how many rows have it"
    parser.add_argument("--operations", action="store_true", help=text)


def list_rows(arguments: argparse.Namespace) -> int:
    """Show a list's models, their known failures, and which are already imported.

    An entry is an imported model. Its column describes the local cache; the tank is not asked.

    Example:
      shark list --models my.csv
    """
    settings = options.from_options(arguments)
    lines = [["model", "framework", "parameters", "entry", "tags", "known failures"]]
    for row in shared.rows_of(arguments, settings):
        entry, state = _cached_entry(row, settings)
        marks = [f"{kind} {' '.join(map(str, each))}" for kind, each in row.xfails.items() if each]
        count = scaled((entry and entry.manifest.param_count) or row.param_count)
        lines.append([row.name, row.framework, count, state, " ".join(row.tags), "; ".join(marks)])
    print(table(lines))
    return 0


def _cached_entry(row: Row, settings: Settings) -> tuple[Entry | None, str]:
    """The row's entry in the cache, and a word for its state. The tank is not asked."""
    from shark.pipeline import needs
    from shark.pipeline.context import row_context

    with row_context(row, settings) as context:
        tank = context.memory.tank
        if tank and (fetched := needs.fetched_entries(row, context.cache, tank)):
            return fetched[0], "fetched"
        state = needs.inspect_entry(row, SHAPES, context, tank=None)
    if entry := needs.decide(row, state).entry:
        return entry, "built"
    return (state.built[0].entry, "outdated") if state.built else (None, "not cached")


def status(arguments: argparse.Namespace) -> int:
    """Say what a run would fetch, import or compile again, and why."""
    from shark.frontends import requirements
    from shark.pipeline import needs
    from shark.pipeline.compile import describe_plan, plan_module
    from shark.pipeline.context import row_context
    from shark.pipeline.device import present_device

    settings = options.from_options(arguments)
    if origins := tools_of(settings.iree_dir, settings).origins():
        log.warning(origins)
    for row in shared.rows_of(arguments, settings):
        with row_context(row, settings) as context:
            tank = None if requirements.must_run_recipe(row) else context.memory.tank
            need = needs.decide(row, needs.inspect_entry(row, SHAPES, context, tank))
            print(f"{row.name} ({row.framework}): {_PLANS[need.action]}{need.reason}")
            if not (entry := need.entry):
                continue
            if need.action == "import":
                print("  if it gives what it did last time:")
            for case in cases_of([row], builds_of(settings)):
                program = entry.manifest.programs.get(case.shape)
                device = present_device(case, context) if program else None
                if program and isinstance(device, Device):
                    plan = plan_module(entry, program, device, case, context)
                    print(f"  {case.shape} {case.device}: {describe_plan(plan, context)}")
    print("Run and compare always happen.")
    return 0


def build(arguments: argparse.Namespace) -> int:
    """Import a list's models into the cache, without testing them.

    A row that has no source is read from the tank.
    """
    from shark.pipeline.obtain import each_entry, from_the_source

    settings = dataclasses.replace(options.from_options(arguments), force=arguments.force)
    return _report(each_entry(shared.rows_of(arguments, settings), settings, from_the_source))


def fetch(arguments: argparse.Namespace) -> int:
    """Download a list's imported models from a tank, for use offline.

    A model that the tank lacks is imported from its source.
    """
    from shark.pipeline.obtain import each_entry, from_the_tank

    settings = options.from_options(arguments)
    if not settings.tank_url:
        raise UsageError("there is no tank: give --tank_url, or make entries with `shark build`")
    return _report(each_entry(shared.rows_of(arguments, settings), settings, from_the_tank))


def _report(entries: Iterable[tuple[Row, Entry | None]]) -> int:
    """Print a line for each entry. Returns the exit status."""
    paths, failed = [], False
    for row, entry in entries:
        if not entry:
            failed = True
            continue
        shapes = " and ".join(entry.manifest.programs)
        size = scaled(sum(file.size for file in entry.manifest.files.values()), "B")
        print(f"{row.name} ({row.framework}): {shapes}, {size}, {entry.path}")
        paths.append(entry.path)
    if dropped := [path for path in paths if not path.exists()]:
        raise SharkError(f"the cache has dropped {len(dropped)} of them again: raise --cache_limit")
    return 1 if failed else 0


def coverage(arguments: argparse.Namespace) -> int:
    """Show which MLIR operations the rows cover, and what each row adds to those above it.

    A variant is an operation with its element types and attributes. Entries that are not cached
    are fetched or imported.
    """
    from shark.pipeline.obtain import each_entry
    from shark.toolchain.variants import Variant, variants_in

    settings = options.from_options(arguments)
    rows = shared.rows_of(arguments, settings)
    users: dict[Variant, list[str]] = collections.defaultdict(list)
    lines = [["model", "framework", "operations", "new", "variants", "new", "it adds"]]
    idle, unread = [], len(rows)
    for row, entry in each_entry(rows, settings):
        if not entry:
            continue
        unread -= 1
        programs = entry.manifest.programs.values()
        variants = {x for each in programs for x in variants_in(entry.path / each.mlir)}
        names = {each.name for each in variants}
        new_names = sorted(names - {each.name for each in users})
        new = sorted(variants - users.keys())
        counts = (str(len(each)) for each in (names, new_names, variants, new))
        shown = _first_of(new_names, _NAMES_SHOWN) if new_names else _first_of(new, 1)
        lines.append([row.name, row.framework, *counts, shown])
        if not new:
            idle.append(row.folder)
        for each in variants:
            users[each].append(row.folder)
    print(f"\n{table(lines)}")
    if arguments.operations:
        listed = ([str(len(users[x])), users[x][0], str(x)] for x in sorted(users))
        print(f"\n{table([['rows', 'the first of them', 'variant'], *listed])}")
    dialects = collections.Counter(x.partition(".")[0] for x in {each.name for each in users})
    by_dialect = ", ".join(f"{count} {name}" for name, count in dialects.most_common())
    print(f"\n{len(users)} variants of {dialects.total()} operations: {by_dialect}")
    print(f"{len(idle)} rows add none: {' '.join(idle)}" if idle else "every row adds one")
    if unread:
        print(f"{unread} rows have no entry, and are not counted")
    return 0


def _first_of(items: Sequence[object], count: int) -> str:
    return " ".join(map(str, items[:count])) + (" …" if items[count:] else "")
