"""The compile stage: a case's module, from the cache or the compiler."""

import contextlib
import dataclasses
import functools
import shlex
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from shark.errors import StageError
from shark.schema.case import Case
from shark.schema.entry import Entry
from shark.schema.result import CompileCost
from shark.settings import Settings
from shark.store.cache import Cache
from shark.system import machine
from shark.system.files import FormatError, decode, encode, key_of
from shark.system.journal import Journal
from shark.toolchain import compiler, devices, flags, flagsets
from shark.toolchain.devices import Device
from shark.toolchain.flagsets import FlagSet
from shark.toolchain.tools import Tools

FORMAT = 1
_RECORD = "module.json"


@dataclass(frozen=True)
class Key:
    """All that decides what the compiler writes. The names are what `shark status` shows."""

    mlir: str
    flags: tuple[str, ...]
    files_named_by_flags: dict[str, str]
    cpu: str
    compiler: str


@dataclass(frozen=True)
class Record:
    format: int
    key: Key
    version: str
    command: str
    sha256: str = ""
    cost: CompileCost | None = None
    rejection: str = ""


@dataclass(frozen=True)
class Module:
    folder: Path
    record: Record

    @property
    def path(self) -> Path:
        return self.folder / compiler.MODULE


class Modules:
    """One for each run: it identifies the compiler and probes each device once."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.cache = settings, Cache(settings.cache_dir)
        self.tools = Tools(settings.iree_dir)
        self._devices: dict[str, Device | None] = {}

    @functools.cached_property
    def version(self) -> str:
        return self.tools.compiler_version()

    def device(self, case: Case) -> Device | None:
        if case.device not in self._devices:
            target = self.settings.target(case.kind)
            self._devices[case.device] = (
                devices.unprobed(case.device, target)
                if self.settings.compile_only
                else devices.probe(case.device, self.tools, target)
            )
        return self._devices[case.device]

    def flag_set(self, case: Case) -> FlagSet:
        """The row's flags for the case's device, as --model_config_path leaves them."""
        return flagsets.configured(flagsets.of_case(case), self.settings.model_config_path)

    def own_flags(self, case: Case) -> tuple[str, ...]:
        """What the row and the options add to the device's flags."""
        layout = ["nhcw-nhwc"] * self.settings.enable_conv_transform
        return (*case.row.flags, *self.flag_set(case).flags, *layout)

    def flags(self, case: Case, entry: Entry, device: Device) -> list[str]:
        program = entry.manifest.programs[case.shape]
        own = flags.for_release(self.own_flags(case), self.tools.release())
        return flags.compile_flags(program, case.row.dialect, device, own)

    def key(self, case: Case, entry: Entry, options: Sequence[str]) -> Key:
        return Key(
            entry.manifest.files[entry.manifest.programs[case.shape].mlir].sha256,
            tuple(options),
            {x: self.cache.digest(Path(x)) for x in map(flags.named_file, options) if x},
            key_of(machine.cpu()) if any(flag.endswith("=host") for flag in options) else "",
            self.tools.compiler_id(self.cache.digest),
        )

    def slot(self, case: Case) -> Path:
        return self.cache.module_slot(f"{case.row.folder}_{case.shape}_{case.kind}")

    def path(self, case: Case, entry: Entry, options: Sequence[str]) -> Path:
        return self.slot(case) / key_of(self.key(case, entry, options)) / compiler.MODULE

    def record(self, item: Path) -> Record | None:
        """What the cache holds there, if it is sound."""
        with contextlib.suppress(FileNotFoundError, FormatError):
            record = decode((item / _RECORD).read_bytes(), Record, FORMAT, str(item))
            if record.rejection or self.cache.digest(item / compiler.MODULE) == record.sha256:
                return record
        return None

    def obtain(
        self, case: Case, entry: Entry, options: Sequence[str], journal: Journal, held: ExitStack
    ) -> Module:
        key, slot = self.key(case, entry, options), self.slot(case)
        item = slot / key_of(key)
        with self.cache.filling(slot):
            record = self.record(item) if self.cache.hold(item, held) else None
            untimed = record and record.cost and self.settings.benchmark and not record.cost.phases
            if record and not untimed:
                journal.commands.append(record.command)
                cost = record.cost and dataclasses.replace(record.cost, cached=True)
                record = dataclasses.replace(record, cost=cost)
            else:
                with self.cache.scratch() as scratch:
                    record = self._compile(case, entry, key, scratch, item, journal)
                    (scratch / _RECORD).write_bytes(encode(record))
                    self.cache.commit(scratch, item, held)
        if record.rejection:
            raise StageError(f"{record.rejection}\nfull log: {item / compiler.LOG}")
        return Module(item, record)

    def _compile(
        self, case: Case, entry: Entry, key: Key, scratch: Path, item: Path, journal: Journal
    ) -> Record:
        mlir = entry.path / entry.manifest.programs[case.shape].mlir
        argv = [self.tools.path("iree-compile"), mlir, *key.flags, "-o", item / compiler.MODULE]
        record = Record(FORMAT, key, self.version, shlex.join(map(str, argv)))
        before = len(journal.commands)
        try:
            timed = self.settings.benchmark
            cost = compiler.compile_module(self.tools, mlir, key.flags, scratch, journal, timed)
        except compiler.Rejected as error:
            (scratch / compiler.MODULE).unlink(missing_ok=True)
            if compiler.parses(self.tools, mlir, journal):
                return dataclasses.replace(record, rejection=str(error))
            rebuild = shlex.join(["shark", "build", "--force", case.row.name])
            message = (
                f"this compiler cannot parse the stored MLIR: {error}\n"
                f"rebuild the entry from the row's source: {rebuild}"
                + "\nif --iree_dir is older than the installed IREE, install its version first"
                * bool(self.settings.iree_dir)
                + "\nthen run without --tank_url, and publish it" * bool(self.settings.tank_url)
            )
            return dataclasses.replace(record, rejection=message)
        finally:
            # The same compile, without the flags that only gather figures into a scratch folder.
            journal.commands[before:] = [record.command]
        digest = self.cache.digest(scratch / compiler.MODULE)
        return dataclasses.replace(record, sha256=digest, cost=cost)
