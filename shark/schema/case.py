"""A case: one row of the list, at one shape, built in one way."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from shark.schema.cells import split_shape
from shark.schema.failure import KnownFailure, Mark
from shark.schema.names import SHAPES, device_kind
from shark.schema.row import Row


@dataclass(frozen=True, kw_only=True)
class Build:
    """How any row is compiled and run. Each side of a comparison is one of these."""

    device: str = "cpu"  # a kind, or a URI such as cuda://1
    target: str | None = None  # the chip. None is the one that is present
    iree: Path | str | None = None  # a folder, or a release's number. None is the installed one
    # "local", "qemu", an ssh:// URL, or a command that is put before IREE's tools, as a shell would
    # split it. Empty if the module is only compiled.
    runner: str = "local"
    # The compiler gets the row's `flags` cell, `device_flags`, the row's cell for the device, and
    # then `added_flags`.
    row_flags: bool = True  # False leaves out the first
    flags: tuple[str, ...] | None = None  # in place of the third
    added_flags: tuple[str, ...] = ()
    run_flags: tuple[str, ...] | None = None  # in place of the row's cell for the device
    # The rest is of a named device: a built-in one, or one of devices.toml.
    name: str = ""
    bases: tuple[str, ...] = ()  # the named devices that it starts from, the nearest first
    triple: str = ""  # LLVM's. Empty is this machine's
    features: str = ""  # of the CPU, beyond the chip's own, such as +sve
    driver: str = ""  # the runtime's --device, in place of the kind's
    runtime_dir: str = ""  # IREE's runtime tools for the machine that runs the module
    device_flags: tuple[str, ...] = ()
    device_run_flags: tuple[str, ...] = ()

    @property
    def kind(self) -> str:
        return device_kind(self.device)

    @property
    def label(self) -> str:
        """As the user gives it to --device."""
        return self.name or self.device

    @property
    def column(self) -> str:
        """What its columns end in, as in flags_cpu and xfail_arm64."""
        return self.name or self.kind

    @property
    def own_flags(self) -> tuple[str, ...]:
        """The compiler flags that make a named device what it is, whatever the row."""
        chip = {"triple": self.triple, "cpu-features": self.features}
        flags = (f"--iree-llvmcpu-target-{key}={value}" for key, value in chip.items() if value)
        return (*flags, *self.device_flags)

    def flags_for(self, row: Row, own: tuple[str, ...] = ()) -> tuple[str, ...]:
        """Presets and compiler flags. Those for one shape alone keep their prefix."""
        cell = row.device_flags.get(self.column, ()) if self.flags is None else self.flags
        return (*(row.flags if self.row_flags else ()), *own, *cell, *self.added_flags)


@dataclass(frozen=True)
class Case:
    row: Row
    shape: str
    build: Build

    @property
    def device(self) -> str:
        return self.build.label

    @property
    def kind(self) -> str:
        return self.build.kind

    @property
    def flags(self) -> tuple[str, ...]:
        """All that is added to the device's own compiler flags, with presets not yet expanded."""
        return for_shape(self.build.flags_for(self.row, self.build.own_flags), self.shape)

    @property
    def run_flags(self) -> tuple[str, ...]:
        build = self.build
        cell = self.row.run_flags.get(build.column, ())
        return (*build.device_run_flags, *(cell if build.run_flags is None else build.run_flags))

    @property
    def id(self) -> str:
        return f"{self.row.name}_{self.row.framework}_{self.shape}_{self.device}"

    @property
    def key(self) -> str:
        """Its id, whichever of several cards runs it."""
        return case_key(self.row, self.shape, self.build.column)

    @property
    def marked_by(self) -> str:
        """The device whose xfail cell holds: a named one's, else the one's that it starts from."""
        named = (each for each in (self.build.name, *self.build.bases) if each in self.row.xfails)
        return next(named, self.row.xfail_device(self.kind))

    @property
    def marks(self) -> tuple[Mark, ...]:
        """All of that cell, for either shape."""
        return self.row.xfails.get(self.marked_by, ())

    @property
    def known_failures(self) -> tuple[KnownFailure, ...]:
        """Marks that are inherited bring their records, unless this device has its own."""
        for device in (self.build.column, *self.build.bases, self.kind):
            known = self.row.known_failures.get((self.shape, device), ())
            if known or device == self.marked_by:
                break
        return known

    @property
    def folder(self) -> str:
        """A name for the folders that hold this case's files."""
        return f"{self.row.folder}_{self.shape}_{re.sub(r'[^a-zA-Z0-9-]+', '_', self.device)}"

    def built_as(self, build: Build) -> "Case":
        return Case(self.row, self.shape, build)

    def __str__(self) -> str:
        return f"{self.row.name} ({self.row.framework}, {self.shape}, {self.device})"


def for_shape(flags: Iterable[str], shape: str) -> tuple[str, ...]:
    return tuple(flag for only, flag in map(split_shape, flags) if only in ("", shape))


def case_key(row: Row, shape: str, device: str) -> str:
    return f"{row.name}_{row.framework}_{shape}_{device}"


def cases_of(rows: Iterable[Row], builds: Sequence[Build]) -> list[Case]:
    return [Case(row, shape, build) for row in rows for shape in SHAPES for build in builds]
