"""Looking at the cache, the tank and a row's source, for the facts that needs.py decides on."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from shark.frontends import requirements
from shark.pipeline.context import Context
from shark.pipeline.needs import Cached, Facts, TankFacts
from shark.schema.entry import Entry, Manifest
from shark.schema.row import Row
from shark.schema.source import parse_source
from shark.store import manifests
from shark.store.cache import Cache

if TYPE_CHECKING:
    from shark.store.tank import Tank


def survey(
    row: Row, shapes: Sequence[str], context: Context, tank: "Tank | None", force: bool = False
) -> Facts:
    """Only the files that `shapes` need are checked. `force` overlooks what was built before."""
    return Facts(
        _tank_facts(row, shapes, context, tank) if tank else None,
        () if force else built_entries(row, shapes, context),
        tuple(requirements.missing_packages(row)) if row.source else (),
        context.settings.update_tank,
    )


def fetched_entries(row: Row, cache: Cache, tank: "Tank") -> list[Entry]:
    """The cached entries of this tank that are for the row as it stands. The tank is not asked."""
    return [
        entry
        for entry in tank.cached(row)
        if entry.manifest.plain or not differences(entry.manifest, row, cache)
    ]


def built_entries(row: Row, shapes: Sequence[str], context: Context) -> tuple[Cached, ...]:
    """Those imported on this machine, as far back as the first that will do."""
    if not row.source:
        return ()
    cache, found = context.cache, []
    for entry in manifests.cached_entries(cache, cache.built_slot(row.folder)):
        outdated = tuple(staleness(entry.manifest, row, context))
        damaged = () if outdated else tuple(manifests.unsound_files(cache, entry, shapes))
        found.append(Cached(entry, damaged, outdated))
        if not outdated and not damaged:
            break
    return tuple(found)


def _tank_facts(row: Row, shapes: Sequence[str], context: Context, tank: "Tank") -> TankFacts:
    from shark.store.remote import Unreachable

    cache, settings = context.cache, context.settings
    cached = tuple(
        Cached(entry, tuple(manifests.unsound_files(cache, entry, shapes)))
        for entry in fetched_entries(row, cache, tank)
    )
    try:
        offer = tank.find(row)
    except Unreachable as error:
        return TankFacts(tank.label, cached, unreachable=str(error))
    in_run = settings.run_id if settings.update_tank else ""
    cached = tuple(
        each
        if offer and tank.is_current(each.entry, offer, in_run)
        else dataclasses.replace(each, outdated=("the tank differs",))
        for each in cached
    )
    if not offer:
        return TankFacts(
            tank.label,
            cached,
            lacks_snapshot=tank.lacks_snapshot(),
            looked_at=tank.where(row),
            denial=tank.denial(),
        )
    # A cached copy of the offered entry is known to fit the row, and a plain one has no recipe.
    reasons = []
    if not offer.plain and all(each.outdated for each in cached):
        reasons = differences(tank.manifest(offer)[1], row, cache)
    return TankFacts(tank.label, cached, offers=True, plain=offer.plain, differences=tuple(reasons))


def differences(manifest: Manifest, row: Row, cache: Cache) -> list[str]:
    """How an entry from anywhere differs from what the row asks for."""
    recipe, reasons = manifest.recipe, []
    cells = {
        "source": (recipe.source, row.source),
        "inputs column": (recipe.inputs, row.inputs),
        "data": (recipe.data, row.data),
        "dtype": (recipe.dtype, row.dtype),
        "export column": (recipe.export, row.export),
    }
    for what, (recorded, wanted) in cells.items():
        if recorded != wanted and (wanted or row.source):
            reasons.append(f"its {what} is {recorded!r}, and the row's {wanted!r}")
    if row.atol == "auto" and not manifest.has_references:
        reasons.append("it was made without the wider reference that atol=auto needs")
    if row.source:
        for name, digest in recipe.depends.items():
            path = row.home / name
            if path.is_file() and cache.digest(path) != digest:
                reasons.append(f"{name} has changed")
    return reasons


def staleness(manifest: Manifest, row: Row, context: Context) -> list[str]:
    """Why an entry is not what the row's source would give on this machine."""
    from shark.frontends.watch import own_files  # slow to import, and a tank's rows do without

    recipe, source = manifest.recipe, parse_source(row.source, row.home)
    reasons = differences(manifest, row, context.cache)
    reasons += [f"{name} is gone" for name in recipe.depends if not (row.home / name).is_file()]
    known = {(row.home / name).resolve() for name in recipe.depends}
    added = (x for x in own_files(source, row.data, row.home) if x.resolve() not in known)
    reasons += [f"{Path(*path.parts[-2:])} is new" for path in sorted(added)]
    if context.memory.hub_revisions.get(row.folder, "") not in ("", recipe.revision):
        reasons.append("the hub has a newer revision")
    if not requirements.missing_packages(row):  # otherwise no other exporter is to be had
        reasons += [
            f"the exporter changed: {name} {recipe.exporter.get(name)} -> {version}"
            for name, version in requirements.exporter(row).items()
            if recipe.exporter.get(name) != version
        ]
    return reasons
