"""A compiled module, and the command that calls it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from shark.schema.entry import Entry, InputSet, Program, Tensor
from shark.schema.result import CompileCost
from shark.toolchain.devices import Device
from shark.toolchain.tools import Tools


@dataclass(frozen=True)
class Module:
    """One program for one device, with all that IREE's tools need to build it and call it."""

    tools: Tools
    entry: Entry
    program: Program
    device: Device
    compile_flags: tuple[str, ...]
    run_flags: tuple[str, ...]
    path: Path  # of the .vmfb file
    cost: CompileCost | None = None  # None until it is compiled
    sha256: str = ""  # likewise empty

    @property
    def mlir(self) -> Path:
        return self.entry.path / self.program.mlir

    @property
    def weights(self) -> Path | None:
        return self.entry.path / self.program.weights if self.program.weights else None

    @property
    def archives(self) -> list[tuple[str, Path]]:
        """Every file of weights, with its scope."""
        return [(scope, self.entry.path / file) for scope, file in self.program.archives]

    def command(self, tool: str, each: InputSet, state: Path | None = None) -> list[str]:
        """Calls the module on an input set, with iree-run-module or iree-benchmark-module."""
        folder = self.entry.path
        flags = [*weight_flags(self.program, folder), *self.run_flags]
        flags += call_flags(self.program, each, folder, state)
        return run_command(self.tools.path(tool), self.path, self.device, flags)


def run_command(tool: Path, module: Path, device: Device, flags: Sequence[str]) -> list[str]:
    rest = [f"--device={device.uri}", *flags]
    if "@" not in str(module):
        return [str(tool), f"--module={module}", *rest]
    # The runtime cuts a module's path at an @, so the tool is started in the module's folder.
    in_folder = ["sh", "-c", 'cd "$0" && exec "$@"', str(module.parent)]
    return [*in_folder, str(tool), f"--module={module.name}", *rest]


def weight_flags(program: Program, folder: Path) -> list[str]:
    return [f"--parameters={scope}={folder / file}" for scope, file in program.archives]


def call_flags(program: Program, each: InputSet, folder: Path, state: Path | None) -> list[str]:
    """`state` has what earlier sets carried over. Without it those are zeros, for a timing."""
    flags, carried = [f"--function={program.function_of(each)}"], program.carried
    for tensor in each.inputs:
        place = state if tensor.file in carried else folder
        value = f"@{place / tensor.file}" if place else "0"
        flags.append(f"--input={buffer_type(tensor)}={value}")
    return flags


def buffer_type(tensor: Tensor) -> str:
    return "x".join([*map(str, tensor.shape), tensor.type])
