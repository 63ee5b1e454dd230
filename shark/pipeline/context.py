"""What every stage is given, besides the outputs of the stages before it."""

import functools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from shark.errors import StageError
from shark.schema.case import Case
from shark.schema.row import Row
from shark.settings import Settings
from shark.store.cache import Cache
from shark.store.releases import tools_of
from shark.system.journal import Journal
from shark.text import scaled
from shark.toolchain.devices import Device, NoDevice
from shark.toolchain.tools import Tools

if TYPE_CHECKING:
    from shark.store.shared_modules import SharedModules
    from shark.store.tank import Tank


@dataclass
class RunMemory:
    """Answers that are slow to get, kept for the other cases of one run and no longer."""

    settings: Settings
    devices: dict[str, Device | NoDevice] = field(default_factory=dict)
    hub_revisions: dict[str, str] = field(default_factory=dict)  # by the row's folder
    compiler_files: dict[Path, list[Path] | None] = field(default_factory=dict)  # by the tool
    failed_entries: dict[str, StageError] = field(default_factory=dict)  # by the row's folder

    @functools.cached_property
    def tank(self) -> "Tank | None":
        if not self.settings.tank_url:
            return None
        from shark.store.tank import Tank  # its libraries are slow to import

        settings = self.settings
        return Tank(settings.tank_url, settings.shark_prefix, Cache(settings.cache_dir))

    @functools.cached_property
    def shared_modules(self) -> "SharedModules | None":
        if not self.settings.module_cache_url:
            return None
        from shark.store.shared_modules import SharedModules

        return SharedModules(self.settings.module_cache_url, self.settings.module_cache_write)


@functools.lru_cache(maxsize=8)
def _memory_of(settings: Settings) -> RunMemory:
    """Each run's settings have a `run_id` of their own."""
    return RunMemory(settings)


@dataclass(frozen=True)
class Context:
    settings: Settings
    cache: Cache
    tools: Tools
    memory: RunMemory
    journal: Journal
    held: ExitStack  # the locks that keep this case's entry and module in the cache


@contextmanager
def row_context(
    row: Row, settings: Settings, out: TextIO | None = None, label: str = ""
) -> Iterator[Context]:
    """`out` is where long steps report their progress."""
    label = label or f"{row.name} ({row.framework})"
    journal = Journal(label, row.timeout or settings.stage_timeout, out, (settings.cache_dir,))
    cache, tools = Cache(settings.cache_dir), tools_of(settings)
    with ExitStack() as held:
        yield Context(settings, cache, tools, _memory_of(settings), journal, held)
    if removed := cache.trim(settings.cache_limit):
        freed, limit = (
            scaled(x, "B") for x in (sum(x.size for x in removed), settings.cache_limit)
        )
        journal.say(f"the cache is over --cache_limit ({limit}): removed the oldest {freed}")


@contextmanager
def case_context(case: Case, settings: Settings, out: TextIO | None = None) -> Iterator[Context]:
    with row_context(case.row, settings, out, str(case)) as context:
        yield context


@contextmanager
def command_context(case: Case, settings: Settings, out: TextIO | None = None) -> Iterator[Context]:
    """For a command that drives the stages itself: errors name the case, and warnings are shown."""
    with case_context(case, settings, out) as context:
        try:
            yield context
        except StageError as error:
            raise error.within(f"{case} failed at {error.stage or 'run'}") from error
        finally:
            for warning in context.journal.warnings:
                context.journal.say(f"warning: {warning}")
