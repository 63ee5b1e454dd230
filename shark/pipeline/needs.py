"""What a run would do again, and why, found without doing it."""

import dataclasses
from typing import TYPE_CHECKING

from shark import frontends
from shark.pipeline.compile import Key, Modules
from shark.pipeline.obtain import Entries
from shark.schema.case import SHAPES, Case, Row
from shark.schema.entry import Entry
from shark.store import manifests
from shark.system.files import key_of

if TYPE_CHECKING:
    from shark.store.tank import Tank

_CHANGES = {
    "mlir": "the MLIR",
    "files_named_by_flags": "a file that a flag names",
    "cpu": "the CPU",
    "compiler": "the compiler's build",
}


def cached_entry(entries: Entries, row: Row) -> tuple[Entry | None, str]:
    """The row's entry in the cache, and a word for its state. The tank is not asked."""
    if entries.tank and (fetched := entries.cached_from(entries.tank, row)):
        return fetched[0], "fetched"
    entry, reasons = _built(entries, row)
    if entry:
        return entry, "outdated" if reasons else "built"
    return None, "not cached"


def _built(entries: Entries, row: Row) -> tuple[Entry | None, list[str]]:
    """The best entry that was built here, and why it will not do."""
    slot = entries.cache.entry_slot("built", row.folder)
    found = []
    for entry in manifests.cached_entries(entries.cache, slot) if row.source else ():
        damaged = manifests.unsound_files(entries.cache, entry, SHAPES)
        found.append((entry, entries.staleness(entry, row) or [f"{x} is damaged" for x in damaged]))
    return min(found, key=lambda each: bool(each[1]), default=(None, ["it has not been built"]))


def entry_plan(entries: Entries, row: Row) -> tuple[Entry | None, str]:
    """The entry that a run would use, if it is in the cache, and what the run would do."""
    if entries.tank and (plan := _tank_plan(entries, entries.tank, row)):
        return plan
    if not row.source:
        return None, "fails at fetch: no tank has it, and the row has no source"
    entry, reasons = _built(entries, row)
    if not reasons:
        return entry, "the entry is up to date"
    missing = "".join(f"; needs {name}" for name in frontends.missing_packages(row))
    return None, f"import, then compile: {'; '.join(reasons)}{missing}"


def _tank_plan(entries: Entries, tank: "Tank", row: Row) -> tuple[Entry | None, str] | None:
    from shark.store.remote import Unreachable

    cached = entries.cached_from(tank, row)
    run = entries.settings.run_id if entries.settings.update_tank else ""
    try:
        offer = tank.find(row)
    except Unreachable:
        return (cached[0], "the tank is unreachable: the cached entry is used") if cached else None
    for entry in cached:
        if offer and tank.is_current(entry, offer, run):
            if absent := manifests.unsound_files(entries.cache, entry, SHAPES):
                return entry, f"fetch: {len(absent)} of its files are absent or damaged"
            return entry, "the entry is up to date"
    if cached and not entries.settings.update_tank:
        return cached[0], "the tank differs: the cached entry is used, unless --update_tank"
    if offer and (offer.plain or not entries.differences(tank.manifest(offer)[1].recipe, row)):
        return None, f"fetch, then compile: {'the tank differs' if cached else 'it is not cached'}"
    if frontends.missing_packages(row) if offer else tank.lacks_snapshot():
        return None, f"fails at fetch: {tank.label} has no entry that matches the row"
    return None


def module_plan(modules: Modules, case: Case, entry: Entry) -> str:
    """Empty for a case that would not be compiled."""
    if case.shape not in entry.manifest.programs or not (device := modules.device(case)):
        return ""
    key, slot = modules.key(case, entry, modules.flags(case, entry, device)), modules.slot(case)
    if record := modules.record(slot / key_of(key)):
        return "the compiler's rejection is cached" if record.rejection else "the module is cached"
    if (slot / key_of(key)).exists():
        return "compile: the cached module is damaged"
    earlier = filter(None, map(modules.record, modules.cache.items(slot)))
    changes = min((_changes(x.key, key) for x in earlier), key=len, default=["it is not cached"])
    return f"compile: {'; '.join(changes)}"


def _changes(old: Key, new: Key) -> list[str]:
    before, after = dataclasses.asdict(old), dataclasses.asdict(new)
    changes = [f"{what} changed" for name, what in _CHANGES.items() if before[name] != after[name]]
    if old.flags != new.flags:
        added = [f"+{flag}" for flag in new.flags if flag not in old.flags]
        removed = [f"without {flag}" for flag in old.flags if flag not in new.flags]
        changes.append(f"the flags changed ({', '.join(added + removed) or 'their order'})")
    return changes
