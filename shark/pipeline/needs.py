"""What a row needs before it can be compiled, and why.

`inspect_entry` looks at the cache, the tank and the source, and changes nothing. `decide` is pure.
The pipeline acts on its answer (obtain.py), and `shark status` prints it.
"""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from shark.errors import UsageError
from shark.frontends import requirements
from shark.pipeline.context import Context
from shark.schema import contents
from shark.schema.entry import Entry, Manifest, Recipe
from shark.schema.row import Row
from shark.schema.source import Source, parse_source
from shark.store import manifests
from shark.store.cache import Cache

if TYPE_CHECKING:
    from shark.store.tank import Tank

_PLAIN_FOR_RECIPE = "it is a plain entry, which may not be what the recipe gives"
_NOT_EXTREME = "it was made without the inputs that --extreme adds"


@dataclass(frozen=True)
class CachedEntry:
    """An entry in the cache."""

    entry: Entry
    damaged: tuple[str, ...] = ()  # files that are absent, or are not what the manifest says
    outdated: tuple[str, ...] = ()  # how it differs from what its origin would give now


@dataclass(frozen=True)
class TankState:
    """What a tank has for a row."""

    label: str
    cached: tuple[CachedEntry, ...]  # fetched earlier, the most recently used first
    unreachable: str = ""  # why it gave no answer
    looked_at: str = ""  # where it has no entry, if it has none
    lacks_snapshot: bool = False
    denial: str = ""
    differences: tuple[str, ...] = ()  # between its entry and the row


@dataclass(frozen=True)
class EntryState:
    tank: TankState | None
    built: tuple[CachedEntry, ...]  # imported on this machine, the most recently used first
    missing_packages: tuple[str, ...]  # that importing the row's source takes
    recipe_is_due: bool = False  # the source is a recipe, and this run has not imported it


@dataclass(frozen=True)
class Need:
    action: Literal["use", "fetch", "import", "fail"]
    reason: str
    entry: Entry | None = None  # what is used or mended, or what a recipe last gave
    warning: str = ""


def decide(row: Row, state: EntryState) -> Need:
    """A tank's entry wins over the row's source."""
    tank = state.tank
    if not tank:
        return _from_source(row, state)
    if tank.unreachable:
        return _without_tank(row, state, tank)
    if current := next((each for each in tank.cached if not each.outdated), None):
        if not current.damaged:
            return Need("use", "the entry is up to date", current.entry)
        return Need("fetch", f"{len(current.damaged)} files are absent or damaged", current.entry)
    if tank.looked_at or tank.differences:
        return _without_offer(row, state, tank)
    return Need("fetch", "the tank differs" if tank.cached else "it is not cached")


def _without_tank(row: Row, state: EntryState, tank: TankState) -> Need:
    down = f"the tank is unreachable ({tank.unreachable})"
    if sound := next((each for each in tank.cached if not each.damaged), None):
        reason = "the tank is unreachable: the cached entry is used"
        return Need("use", reason, sound.entry, f"{down}: using cached entries")
    if not row.source:
        return Need("fail", f"{row.name} is not in the cache; {tank.unreachable}")
    return _from_source(row, state, f"{down}: using the rows' sources")


def _without_offer(row: Row, state: EntryState, tank: TankState) -> Need:
    if tank.differences:
        problem = f"the entry for {row.name} in {tank.label} is not this row's: "
        problem += tank.differences[0]
        if not row.source or state.missing_packages:
            return Need("fail", problem)
        return _from_source(row, state, f"{problem}; it is built from its source instead")
    if not row.source or tank.lacks_snapshot:
        return Need("fail", f"{_no_entry(row)}; looked at {tank.looked_at}")
    lacking = f"{tank.label} lacks some rows{tank.denial}: they are built from their sources"
    return _from_source(row, state, lacking)


def _from_source(row: Row, state: EntryState, warning: str = "") -> Need:
    if not row.source:
        problem = "the row has no source, and there is no tank to look in (--tank_url)"
        return Need("fail", f"{_no_entry(row)}: {problem}")
    current = next((x.entry for x in state.built if not x.outdated and not x.damaged), None)
    if current and not state.recipe_is_due:
        return Need("use", "the entry is up to date", current, warning)
    reasons = [*state.tank.differences] if state.tank else []
    reasons = reasons or ["it has not been built"]
    if current:
        reasons = ["a recipe is run again each time"]
    elif state.built:
        newest = state.built[0]
        reasons = [*newest.outdated] or [f"{name} is damaged" for name in newest.damaged]
    reasons += [f"needs {name}" for name in state.missing_packages]
    return Need("import", "; ".join(reasons), current, warning)


def _no_entry(row: Row) -> str:
    return f"no entry for {row.name} ({row.framework})"


def inspect_entry(
    row: Row,
    shapes: Sequence[str],
    context: Context,
    tank: "Tank | None",
    fresh: Entry | None = None,
) -> EntryState:
    """Only the files that `shapes` need are checked. `fresh` is what this run has imported."""
    return EntryState(
        tank=_inspect_tank(row, shapes, context, tank, fresh) if tank else None,
        built=(CachedEntry(fresh),) if fresh else _built_entries(row, shapes, context),
        missing_packages=tuple(requirements.missing_packages(row)) if row.source else (),
        recipe_is_due=not fresh and row.recipe_may_change,
    )


def fetched_entries(
    row: Row, cache: Cache, tank: "Tank", fresh: Entry | None = None
) -> list[Entry]:
    """The cached entries of this tank that are for the row as it stands. The tank is not asked."""
    return [x for x in tank.cached(row) if not differences(x.manifest, row, cache, fresh)]


def _built_entries(row: Row, shapes: Sequence[str], context: Context) -> tuple[CachedEntry, ...]:
    """Those imported on this machine, as far back as the first that will do."""
    if not row.source:
        return ()
    cache, found = context.cache, []
    for entry in manifests.cached_entries(cache, cache.built_slot(row.folder)):
        outdated = tuple(outdated_reasons(entry.manifest, row, context))
        damaged = () if outdated else tuple(manifests.damaged_files(cache, entry, shapes))
        found.append(CachedEntry(entry, damaged, outdated))
        if not outdated and not damaged:
            break
    return tuple(found)


def _inspect_tank(
    row: Row, shapes: Sequence[str], context: Context, tank: "Tank", fresh: Entry | None
) -> TankState:
    from shark.store.remote import Unreachable

    cache, settings = context.cache, context.settings
    cached = tuple(
        CachedEntry(entry, tuple(manifests.damaged_files(cache, entry, shapes)))
        for entry in fetched_entries(row, cache, tank, fresh)
    )
    try:
        offer = tank.find(row)
    except Unreachable as error:
        return TankState(tank.label, cached, unreachable=str(error))
    cached = tuple(
        each
        if offer and tank.is_current(each.entry, offer, settings.run_id, settings.update_tank)
        else dataclasses.replace(each, outdated=("the tank differs",))
        for each in cached
    )
    if not offer:
        return TankState(
            label=tank.label,
            cached=cached,
            lacks_snapshot=tank.lacks_snapshot(),
            looked_at=tank.where(row),
            denial=tank.denial(),
        )
    reasons = []
    if offer.plain and fresh:
        reasons = [_PLAIN_FOR_RECIPE]
    elif not offer.plain and all(each.outdated for each in cached):  # or a copy is known to fit
        reasons = differences(tank.manifest(offer)[1], row, cache, fresh)
    can_import = row.source and not requirements.missing_packages(row)
    if settings.extreme and can_import and not offer.plain:
        manifest = tank.manifest(offer)[1]
        if "extreme" not in manifest.rings and (manifest.format < 3 or "edge" in manifest.rings):
            return TankState(tank.label, (), differences=(_NOT_EXTREME,))
    return TankState(tank.label, cached, differences=tuple(reasons))


def differences(
    manifest: Manifest, row: Row, cache: Cache, fresh: Entry | None = None
) -> list[str]:
    """How an entry from anywhere differs from what the row asks for. Its files need not be here."""
    if manifest.plain:  # it does not say what it was made from
        return [_PLAIN_FOR_RECIPE] if fresh else []
    recipe, reasons = manifest.recipe, []
    # Pinning a row to the commit that its entry was made from changes nothing.
    is_same = recipe.source == row.source.replace(f"@{recipe.revision}", "")
    source = parse_source(row.source, row.home)
    if source.kind == contents.PRETRAINED and source.scheme == "file":  # it has many spellings
        with contextlib.suppress(UsageError):
            is_same = parse_source(recipe.source, row.home) == source
    cells = {
        "source": (row.source if is_same else recipe.source, row.source),
        "inputs": (recipe.inputs, row.inputs),
        "data": (recipe.data, row.data),
        "dtype": (recipe.dtype, row.dtype),
        "export": (recipe.export, row.export),
    }
    for what, (recorded, wanted) in cells.items():
        if recorded != wanted and (wanted or row.source):
            reasons.append(f"it was made with the {what} {recorded!r}, and not {wanted!r}")
    if row.atol == "auto" and not manifest.has_references:
        reasons.append("it was made without the wider reference that atol=auto needs")
    if not row.source:
        return reasons
    reasons += _changed_files(recipe, row, source, cache)
    if fresh and fresh.manifest.exported != manifest.exported:
        reasons.append("the recipe now gives another program, or other weights or inputs")
    return reasons


def _lacks_extreme_ring(manifest: Manifest) -> bool:
    return "edge" in manifest.rings and "extreme" not in manifest.rings


def _inside(row: Row, name: str) -> str:
    """As text, since making and comparing paths was most of a warm case's cost."""
    return os.path.join(row.home, name)  # noqa: PTH118


def _changed_files(recipe: Recipe, row: Row, source: Source, cache: Cache) -> Iterator[str]:
    from shark.frontends.data import row_files  # slow to import, and plain rows do without

    for name, digest in recipe.depends.items():
        if os.path.isfile(file := _inside(row, name)):  # noqa: PTH113
            if cache.digest(file) != digest:
                yield f"{name} has changed"
        elif row.data and (data := row.home / row.data).is_dir() and data in Path(file).parents:
            yield f"{name} is gone"
    known = {os.path.normpath(_inside(row, name)) for name in recipe.depends}
    found = row_files(source, row.data, row.home)
    for path in sorted(x for x in found if os.path.normpath(x) not in known):
        yield f"{os.path.relpath(path, row.home)} is new"


def outdated_reasons(
    manifest: Manifest, row: Row, context: Context, fresh: Entry | None = None
) -> list[str]:
    """Why an entry is not what the row's source would give on this machine."""
    recipe = manifest.recipe
    reasons = differences(manifest, row, context.cache, fresh)
    gone = (name for name in recipe.depends if not os.path.isfile(_inside(row, name)))  # noqa: PTH113
    reasons += [f"{name} is gone" for name in gone]
    if context.memory.hub_revisions.get(row.folder, "") not in ("", recipe.revision):
        reasons.append("the hub has a newer revision")
    if context.settings.extreme and _lacks_extreme_ring(manifest):
        reasons.append(_NOT_EXTREME)
    if not requirements.missing_packages(row):  # otherwise no other exporter is to be had
        reasons += [
            f"the exporter changed: {name} {recipe.exporter.get(name)} -> {version}"
            for name, version in requirements.exporter(row).items()
            if recipe.exporter.get(name) != version
        ]
    return list(dict.fromkeys(reasons))
