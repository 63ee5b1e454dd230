"""A row's entry, from wherever needs.py says: the cache, the fetch stage or the import stage."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from shark.errors import StageError, at_stage
from shark.pipeline import needs
from shark.pipeline.context import Context
from shark.pipeline.fetch import ask_hub_revision, fetch_entry, repair_entry
from shark.pipeline.import_ import import_entry
from shark.pipeline.survey import survey
from shark.schema.entry import Entry
from shark.schema.row import Row

if TYPE_CHECKING:
    from shark.store.tank import Tank


def obtain(row: Row, shapes: Sequence[str], context: Context) -> Entry:
    """A verified entry, which stays in the cache for as long as the context is open."""
    failed = context.memory.failed_entries
    if row.folder in failed:  # a row has up to ten cases
        raise failed[row.folder]
    try:
        with at_stage("fetch"):
            return _obtain(row, shapes, context, context.memory.tank)
    except StageError as error:
        if error.stage == "import" or error.cause == "timeout":
            failed[row.folder] = error
        raise


def obtain_from_source(row: Row, shapes: Sequence[str], context: Context, force: bool) -> Entry:
    """The entry that this machine makes, whatever a tank has. `force` makes it anew."""
    with at_stage("fetch"):
        return _obtain(row, shapes, context, None, force)


def _obtain(
    row: Row, shapes: Sequence[str], context: Context, tank: "Tank | None", force: bool = False
) -> Entry:
    cache, journal = context.cache, context.journal
    with ExitStack() as filling:
        # Of several workers that want one entry, the first gets it and the others then find it.
        if tank:
            filling.enter_context(cache.filling(tank.slot(row)))
        if row.source:
            filling.enter_context(cache.filling(cache.built_slot(row.folder)))
        with journal.stage("fetch"):
            need = needs.decide(row, survey(row, shapes, context, tank, force))
            if need.from_source and ask_hub_revision(row, context):
                need = needs.decide(row, survey(row, shapes, context, tank, force))
        if need.warning:
            journal.warn(need.warning)
        if need.action == "fail":
            raise StageError(need.reason)
        if need.action in ("import", "skip"):
            return import_entry(row, context)
        if need.action == "fetch":
            assert tank
            return fetch_entry(row, shapes, tank, context)
        assert need.cached
        cache.hold(need.cached.entry.path, context.held)
        if need.action == "repair":
            assert tank
            repair_entry(row, need.cached, tank, context)
        return need.cached.entry
