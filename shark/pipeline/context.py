"""What every stage is given, besides the outputs of the stages before it."""

import functools
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from shark.errors import StageError
from shark.schema.case import Case
from shark.schema.row import Row
from shark.settings import Settings
from shark.store.cache import Cache
from shark.store.modules import SharedModules
from shark.system.journal import Journal
from shark.system.log import log
from shark.text import scaled
from shark.toolchain.devices import Device, NoDevice
from shark.toolchain.resident import Resident

if TYPE_CHECKING:
    from shark.store.tank import Tank


@dataclass
class RunMemory:
    """Answers that are slow to get, kept for the other cases of one run and no longer."""

    settings: Settings
    devices: dict[object, Device | NoDevice | StageError] = field(default_factory=dict)
    hub_revisions: dict[str, str] = field(default_factory=dict)  # by the row's folder
    compiler_files: dict[Path, list[Path] | None] = field(default_factory=dict)  # by the tool
    trivial_failures: dict[object, str] = field(default_factory=dict)  # by tools and flags
    failed_entries: dict[str, StageError] = field(default_factory=dict)  # by the row's folder
    resident: Resident = field(default_factory=Resident)

    @functools.cached_property
    def tank(self) -> "Tank | None":
        if not self.settings.tank_url:
            return None
        from shark.store.tank import Tank  # its libraries are slow to import

        settings = self.settings
        return Tank(settings.tank_url, settings.shark_prefix, Cache(settings.cache_dir))

    @functools.cached_property
    def shared_modules(self) -> SharedModules | None:
        if not self.settings.module_cache_url:
            return None
        return SharedModules(self.settings.module_cache_url, self.settings.module_cache_write)


@functools.lru_cache(maxsize=8)
def _memory_of(settings: Settings) -> RunMemory:
    """Each run's settings have a `run_id` of their own."""
    return RunMemory(settings)


@dataclass(frozen=True)
class Context:
    settings: Settings
    cache: Cache
    memory: RunMemory
    journal: Journal
    held: ExitStack  # the locks that keep this case's entry and module in the cache


@contextmanager
def row_context(row: Row, settings: Settings, label: str = "") -> Iterator[Context]:
    label = label or f"{row.name} ({row.framework})"
    journal = Journal(label, row.timeout or settings.stage_timeout, (settings.cache_dir,))
    cache = Cache(settings.cache_dir)
    with ExitStack() as held:
        yield Context(
            settings=settings, cache=cache, memory=_memory_of(settings), journal=journal, held=held
        )
    if removed := cache.trim(settings.cache_limit):
        freed, limit = scaled(sum(x.size for x in removed), "B"), scaled(settings.cache_limit, "B")
        log.info(f"the cache is over --cache_limit ({limit}): removed the oldest {freed}")


def case_context(case: Case, settings: Settings) -> AbstractContextManager[Context]:
    return row_context(case.row, settings, str(case))


@contextmanager
def command_context(case: Case, settings: Settings) -> Iterator[Context]:
    """For a command that drives the stages itself: errors name the case."""
    with case_context(case, settings) as context:
        try:
            yield context
        except StageError as error:
            raise error.within(f"{case} failed at {error.stage or 'run'}") from error
