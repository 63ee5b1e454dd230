"""The fetch and import stages: a row's entry, from the cache, a tank or its source."""

import dataclasses
import functools
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from shark import frontends
from shark.errors import Stage, StageError
from shark.schema.case import Row
from shark.schema.entry import Entry, Manifest, Recipe
from shark.schema.source import parse_source
from shark.settings import Settings
from shark.store import manifests
from shark.store.cache import Cache
from shark.system.journal import Journal

if TYPE_CHECKING:
    from shark.store.tank import Offer, Tank


class Entries:
    """One for each run: it remembers what it has asked of the tank, and what has failed."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.cache = settings, Cache(settings.cache_dir)
        self._offers: dict[str, Offer | None] = {}
        self._revisions: dict[str, str] = {}
        self._failures: dict[str, tuple[Stage, StageError]] = {}

    @functools.cached_property
    def tank(self) -> "Tank | None":
        if not self.settings.tank_url:
            return None
        from shark.store.tank import Tank

        return Tank(self.settings.tank_url, self.settings.shark_prefix, self.cache)

    def obtain(self, row: Row, shapes: Sequence[str], journal: Journal, held: ExitStack) -> Entry:
        """A verified entry, which stays in the cache until `held` closes."""
        if row.folder in self._failures:  # a row has up to ten cases
            journal.current, error = self._failures[row.folder]
            raise error
        try:
            with journal.stage("fetch"):
                entry = self.from_tank(row, shapes, journal, held)
            return entry or self.built(row, shapes, journal, held)
        except StageError as error:
            if journal.current == "import" or error.cause == "timeout":
                self._failures[row.folder] = (journal.current, error)
            raise

    def from_tank(
        self, row: Row, shapes: Sequence[str], journal: Journal, held: ExitStack
    ) -> Entry | None:
        """None if the row must be built from its source instead."""
        if not (tank := self.tank):
            return None
        from shark.store.remote import Unreachable

        with self.cache.filling(tank.slot(row)):
            try:
                if row.folder not in self._offers:
                    self._offers[row.folder] = tank.find(row)
            except Unreachable as error:
                for entry in self.cached_from(tank, row):
                    if self._usable(entry, shapes, held):
                        journal.warn(f"the tank {tank.label} is unreachable: using cached entries")
                        return entry
                if not row.source:
                    raise StageError(f"{row.name} is not in the cache; {error}") from None
                journal.warn(f"the tank {tank.label} is unreachable: using the rows' sources")
                return None
            return self._from_offer(tank, row, self._offers[row.folder], shapes, journal, held)

    def _from_offer(
        self,
        tank: "Tank",
        row: Row,
        offer: "Offer | None",
        shapes: Sequence[str],
        journal: Journal,
        held: ExitStack,
    ) -> Entry | None:
        update, run = self.settings.update_tank, self.settings.run_id
        cached = self.cached_from(tank, row)
        for entry in cached:
            if offer and tank.is_current(entry, offer, run if update else ""):
                if self._usable(entry, shapes, held):
                    return entry
                if not offer.plain and self.cache.hold(entry.path, held):
                    names = manifests.unsound_files(self.cache, entry, shapes)
                    tank.complete(entry, offer, names, journal)
                    return entry
                break
        else:
            if cached and not update and self._usable(cached[0], shapes, held):
                change = "has changed in" if offer else "is no longer in"
                journal.warn(
                    f"{row.name} {change} {tank.label}: the cached entry was used; "
                    "--update_tank replaces it"
                )
                return cached[0]
        if offer and offer.plain:
            return tank.fetch_plain(row, offer, run, journal, held)
        problem = f"no entry for {row.name} ({row.framework}); looked at {tank.where(row)}"
        if offer:
            reasons = self.differences(tank.manifest(offer)[1].recipe, row)
            if not reasons:
                return tank.fetch(row, offer, shapes, journal, held)
            problem = f"the entry for {row.name} in {tank.label} is not this row's: {reasons[0]}"
        if not row.source or (frontends.missing_packages(row) if offer else tank.lacks_snapshot()):
            raise StageError(problem)
        lacking = f"{tank.label} lacks some rows{tank.denial()}: they are built from their sources"
        journal.warn(f"{problem}; it is built from its source instead" if offer else lacking)
        return None

    def cached_from(self, tank: "Tank", row: Row) -> list[Entry]:
        found = manifests.cached_entries(self.cache, tank.slot(row))
        return [
            e for e in found if e.manifest.plain or not self.differences(e.manifest.recipe, row)
        ]

    def built(
        self,
        row: Row,
        shapes: Sequence[str],
        journal: Journal,
        held: ExitStack,
        force: bool = False,
    ) -> Entry:
        """The entry made on this machine from the row's source."""
        if not row.source:
            raise StageError(
                f"no entry for {row.name} ({row.framework}): the row has no source, "
                "and there is no tank to look in (--tank_url)"
            )
        slot = self.cache.entry_slot("built", row.folder)
        with self.cache.filling(slot), ExitStack() as cleanup:
            with journal.stage("fetch"):
                revision = self._hub_revision(row, journal)
                for entry in [] if force else manifests.cached_entries(self.cache, slot):
                    fresh = revision in ("", entry.manifest.recipe.revision)
                    if (
                        fresh
                        and not self.staleness(entry, row)
                        and self._usable(entry, shapes, held)
                    ):
                        return entry
                if frontends.missing_packages(row):
                    journal.current = "import"
                    frontends.require(row)
                scratch = cleanup.enter_context(self.cache.scratch())
                request = frontends.locate(row, scratch, journal, revision)
            with journal.stage("import"):
                journal.say(f"importing {row.source}")
                task = "shark.frontends.build:build"
                manifest = frontends.call(task, Manifest, scratch, journal, request, scratch)
                recipe = dataclasses.replace(manifest.recipe, exporter=frontends.exporter(row))
                manifest = dataclasses.replace(manifest, recipe=recipe)
                return manifests.seal(self.cache, scratch, manifest, slot, held)

    def _hub_revision(self, row: Row, journal: Journal) -> str:
        """The hub's current commit, if --update_tank asks for it. Other runs stay offline."""
        source = self.settings.update_tank and parse_source(row.source)
        wanted = source and source.hub_repo and not frontends.missing_packages(row)
        if source and wanted and row.folder not in self._revisions:
            task, revision = "shark.frontends.hub:current_revision", ""
            try:
                with self.cache.scratch() as scratch:
                    asked = (source.hub_repo, source.revision)
                    revision = frontends.call(task, str, scratch, journal, *asked)
            except StageError as error:
                if error.cause != "error":
                    raise
                journal.warn("the hub did not say what is current: cached entries may be outdated")
            self._revisions[row.folder] = revision
        return self._revisions.get(row.folder, "")

    def _usable(self, entry: Entry, shapes: Sequence[str], held: ExitStack) -> bool:
        return self.cache.hold(entry.path, held) and not manifests.unsound_files(
            self.cache, entry, shapes
        )

    def differences(self, recipe: Recipe, row: Row) -> list[str]:
        """How an entry from anywhere differs from what the row asks for."""
        reasons = [
            f"its {what} is {recorded!r}, and the row's {wanted!r}"
            for what, recorded, wanted in (
                ("source", recipe.source, row.source),
                ("inputs column", recipe.inputs, row.inputs),
            )
            if recorded != wanted and (wanted or row.source)
        ]
        return reasons + [
            f"{name} has changed"
            for name, digest in recipe.depends.items()
            if row.source
            and (path := row.home / name).is_file()
            and self.cache.digest(path) != digest
        ]

    def staleness(self, entry: Entry, row: Row) -> list[str]:
        """Why an entry that was built here must be built again."""
        recipe, source = entry.manifest.recipe, parse_source(row.source)
        reasons = self.differences(recipe, row)
        reasons += [f"{name} is gone" for name in recipe.depends if not (row.home / name).is_file()]
        if source.scheme == "file" and (folder := row.home / source.name).is_dir():
            known = {(row.home / name).resolve() for name in recipe.depends}
            added = (path for path in folder.rglob("*") if path.resolve() not in known)
            reasons += [f"{Path(*path.parts[-2:])} is new" for path in added if path.is_file()]
        if not frontends.missing_packages(row):  # otherwise no other exporter is to be had
            reasons += [
                f"the exporter changed: {name} {recipe.exporter.get(name)} -> {version}"
                for name, version in frontends.exporter(row).items()
                if recipe.exporter.get(name) != version
            ]
        return reasons
