"""Rows' entries, from wherever needs.py says: the cache, a tank, or the import stage."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from shark.errors import MissingFramework, SharkError, StageError, as_shark_error, at_stage
from shark.frontends import preloads, requirements
from shark.frontends.protocol import call_worker, request_of
from shark.pipeline.context import Context, row_context
from shark.pipeline.import_ import import_entry, validate_goldens
from shark.pipeline.needs import decide, differences, inspect_entry, outdated_reasons
from shark.schema.entry import Entry, Manifest
from shark.schema.names import SHAPES
from shark.schema.row import Row
from shark.schema.source import parse_source
from shark.settings import Settings
from shark.store import manifests
from shark.system import machine_lock
from shark.system.files import key_of, write_atomically
from shark.system.log import log
from shark.verify.marks import expects_no_entry

if TYPE_CHECKING:
    from shark.store.tank import Tank

_IMPORTED = ".imported"
_TURNS: dict[tuple[str, str], threading.Lock] = {}  # so that no thread repeats a failed import


def obtain(row: Row, shapes: Sequence[str], context: Context) -> Entry:
    """A verified entry, which stays in the cache for as long as the context is open."""
    failed = context.memory.failed_entries
    with _TURNS.setdefault((context.settings.run_id, row.folder), threading.Lock()):
        if row.folder in failed:  # a row has up to ten cases
            raise failed[row.folder]
        try:
            with at_stage("fetch"):
                return _obtain(row, shapes, context, context.memory.tank)
        except StageError as error:
            if error.stage == "import" or error.cause == "timeout":
                failed[row.folder] = error
            raise


def outdated_because(manifest: Manifest, row: Row, context: Context) -> list[str]:
    """Why a tank's entry is not what this machine would make of the row."""
    if not row.source:
        return differences(manifest, row, context.cache)
    with context.journal.stage("fetch"):
        ask_hub_revision(row, context)
    if reasons := outdated_reasons(manifest, row, context):
        return reasons
    with context.cache.filling(context.cache.built_slot(row.folder)):
        return outdated_reasons(manifest, row, context, _fresh_entry(row, context))


def _fresh_entry(row: Row, context: Context) -> Entry | None:
    """This run's own import, for a row whose earlier entries cannot be trusted.

    A recipe is code, which may read any file or variable: only running it tells what it gives.
    The caller is filling the row's slot.
    """
    cache, settings = context.cache, context.settings
    if not settings.force and not requirements.must_run_recipe(row):
        return None
    slot = cache.built_slot(row.folder)
    note = slot / _IMPORTED  # for the run's other cases and workers
    this_import = key_of([settings.run_id, request_of(row, settings.extreme)])
    for entry in manifests.cached_entries(cache, slot):
        is_noted = note.exists() and note.read_text() == f"{this_import} {entry.digest}"
        if is_noted and not manifests.damaged_files(cache, entry, SHAPES):
            cache.hold(entry.path, context.held)
            return entry
    try:
        entry = import_entry(row, context)
    except MissingFramework:  # one that only the recipe knows of
        if settings.force or not context.memory.tank:
            raise
        return None
    write_atomically(note, f"{this_import} {entry.digest}".encode())
    return entry


def _obtain(row: Row, shapes: Sequence[str], context: Context, tank: "Tank | None") -> Entry:
    cache, journal = context.cache, context.journal
    if context.settings.force:
        tank = None
        if not row.source:
            raise StageError(f"--force cannot import {row.name} again: it has no source", "setup")
    with ExitStack() as filling:
        # Of several workers that want one entry, the first gets it and the others then find it.
        if tank:
            filling.enter_context(cache.filling(tank.slot(row)))
        if row.source:
            filling.enter_context(cache.filling(cache.built_slot(row.folder)))
        fresh = _fresh_entry(row, context)
        with journal.stage("fetch"):
            state = inspect_entry(row, shapes, context, tank, fresh)
            need = decide(row, state)
            from_source = need.action == "import" or need.entry in [x.entry for x in state.built]
            if from_source and not fresh and ask_hub_revision(row, context):
                need = decide(row, inspect_entry(row, shapes, context, tank))
        if need.warning:
            log.warning(need.warning)
        if need.action == "fail":
            raise StageError(need.reason)
        if need.action == "import":
            return import_entry(row, context)
        if need.entry and need.action == "use":
            cache.hold(need.entry.path, context.held)
            return need.entry
        assert tank
        with journal.stage("fetch"):
            return tank.fetch(row, shapes, context.settings.run_id, journal, context.held)


def ask_hub_revision(row: Row, context: Context) -> bool:
    """Under --update_tank, note the hub's current commit in the run's memory. True if it is new.

    Other runs do not ask, and so work offline.
    """
    source, known = parse_source(row.source, row.home), context.memory.hub_revisions
    wanted = context.settings.update_tank and source.hub_repo and not source.is_pinned
    if not wanted or row.folder in known or requirements.missing_packages(row):
        return False
    task, journal = "shark.frontends.hub:current_revision", context.journal
    try:
        with context.cache.scratch() as scratch:
            asked = (source.hub_repo, source.revision)
            revision = call_worker(task, str, scratch, journal, *asked, preload=[preloads.HUB])
    except StageError as error:
        if error.cause != "error":
            raise
        log.warning("the hub did not say which commit is the newest: the last known one is checked")
        revision = ""
    known[row.folder] = revision
    return bool(revision)


def as_a_run_would(row: Row, context: Context) -> Entry:
    return obtain(row, SHAPES, context)


def from_the_tank(row: Row, context: Context) -> Entry:
    if tank := context.memory.tank:
        tank.find(row)  # a run falls back on the cache, which here would be no answer
    return obtain(row, SHAPES, context)


def from_the_source(row: Row, context: Context) -> Entry:
    """A tank is read only for a row that has no source."""
    with at_stage("fetch"):
        entry = _obtain(row, SHAPES, context, None if row.source else context.memory.tank)
    for shape in entry.manifest.programs:
        validate_goldens(entry, shape, row)
    return entry


def each_entry(
    rows: Sequence[Row], settings: Settings, get: Callable[[Row, Context], Entry] = as_a_run_would
) -> Iterator[tuple[Row, Entry | None]]:
    """Each row with its entry, or with None once its failure has been reported.

    An entry is kept from pruning only until the next is asked for, since each takes a descriptor.
    A row whose marks expect it to have none is left out.
    """
    for row in rows:
        with row_context(row, settings) as context:
            label, entry = context.journal.label, None
            try:
                with machine_lock.shared():
                    entry = get(row, context)
            except Exception as raised:
                error = as_shark_error(raised)
                if _is_expected(error, row):
                    log.info(f"{label} has no entry, as its marks expect: {error}")
                    continue
                log.info(f"{label} failed at {error.stage or 'fetch'}: {error}")
            yield row, entry


def _is_expected(error: SharkError, row: Row) -> bool:
    if isinstance(error, MissingFramework) or error.stage != "import":
        return False
    marks = [mark for each in row.xfails.values() for mark in each]
    return error.cause in ("error", "crash") and expects_no_entry(marks)
