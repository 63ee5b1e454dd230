"""A device's compile and runtime flags together, as they are typed, tuned and saved."""

import dataclasses
import functools
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from shark.errors import UsageError
from shark.schema import cells
from shark.schema.case import Case
from shark.system.files import FormatError, decode

FORMAT = 1


@dataclass(frozen=True)
class FlagSet:
    device: str
    flags: tuple[str, ...] = ()
    run_flags: tuple[str, ...] = ()
    format: int = FORMAT

    def __str__(self) -> str:
        return shlex.join([*self.flags, *self.run_flags]) or "None"

    def has(self, other: "FlagSet") -> bool:
        return {*other.flags, *other.run_flags} <= {*self.flags, *self.run_flags}

    def applied(self, case: Case) -> Case:
        """The case with these in place of its row's flags for the device."""
        flags, run_flags = {self.device: self.flags}, {self.device: self.run_flags}
        row = dataclasses.replace(case.row, device_flags=flags, run_flags=run_flags)
        return dataclasses.replace(case, row=row)


def of_case(case: Case) -> FlagSet:
    """What the row's cells give the case's device."""
    row = case.row
    flags = for_shape(row.device_flags.get(case.kind, ()), case.shape)
    return FlagSet(case.kind, flags, row.run_flags.get(case.kind, ()))


def for_shape(flags: Iterable[str], shape: str) -> tuple[str, ...]:
    return tuple(flag for only, flag in map(cells.split_shape, flags) if only in ("", shape))


def cell_for(flags: Iterable[str], case: Case) -> tuple[str, ...]:
    """The row's cell with these as the case's flags. What was for one shape alone stays so."""
    old = case.row.device_flags.get(case.kind, ())
    own = [f"{case.shape}:{flag}" if f"{case.shape}:{flag}" in old else flag for flag in flags]
    return (*own, *(flag for flag in old if cells.split_shape(flag)[0] not in ("", case.shape)))


def parse(device: str, text: str) -> FlagSet:
    """Presets and --iree-… flags are the compiler's. Other flags are the runtime's."""
    words = cells.words(text)
    runtime = [word for word in words if word.startswith("--") and not word.startswith("--iree-")]
    compiler = [word for word in words if word not in runtime]
    return FlagSet(device, cells.flags(shlex.join(compiler)), cells.run_flags(shlex.join(runtime)))


def configured(own: FlagSet, path: Path | None) -> FlagSet:
    """A tuning spec adds to a row's flags. A saved set replaces them."""
    if not path:
        return own
    if path.suffix in (".mlir", ".mlirbc"):
        spec = f"--iree-codegen-tuning-spec-path={path}"
        return dataclasses.replace(own, flags=(*own.flags, spec))
    saved = _load(path, path.stat().st_mtime_ns)
    if saved.device != own.device:
        raise UsageError(f"{path} holds flags for {saved.device}; give --device {saved.device}")
    return saved


@functools.cache
def _load(path: Path, _changed: int) -> FlagSet:
    try:
        saved = decode(path.read_bytes(), FlagSet, FORMAT, str(path))
    except FormatError as error:
        hint = "it must be a flag set from `shark tune --save`, or a .mlir tuning spec"
        raise UsageError(f"--model_config_path: {error}; {hint}") from error
    return parse(saved.device, str(saved))
