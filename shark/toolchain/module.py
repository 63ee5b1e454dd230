"""A compiled module, and the command that calls it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from shark.schema.entry import SCOPE, Entry, Program, Tensor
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

    @property
    def mlir(self) -> Path:
        return self.entry.path / self.program.mlir

    @property
    def weights(self) -> Path | None:
        return self.entry.path / self.program.weights if self.program.weights else None

    def command(self, tool: str, inputs: Sequence[Tensor]) -> list[str]:
        """Calls the program's function, with iree-run-module or iree-benchmark-module."""
        folder = self.entry.path
        flags = [
            *program_flags(self.program, folder),
            *self.run_flags,
            *input_flags(inputs, folder),
        ]
        return run_command(self.tools.path(tool), self.path, self.device, flags)


def run_command(tool: Path, module: Path, device: Device, flags: Sequence[str]) -> list[str]:
    return [str(tool), f"--module={module}", f"--device={device.uri}", *flags]


def program_flags(program: Program, folder: Path) -> list[str]:
    flags = [f"--function={program.function}"]
    if program.weights:
        flags.append(f"--parameters={SCOPE}={folder / program.weights}")
    return flags


def input_flags(inputs: Sequence[Tensor], folder: Path) -> list[str]:
    return [f"--input={buffer_type(tensor)}=@{folder / tensor.file}" for tensor in inputs]


def buffer_type(tensor: Tensor) -> str:
    return "x".join([*map(str, tensor.shape), tensor.type])
