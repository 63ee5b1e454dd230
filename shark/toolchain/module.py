"""A compiled module, the calls that are made on it, and the commands that make them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from shark.schema.entry import Entry, InputSet, Program, Tensor
from shark.schema.inputs import RUNTIME_TYPES
from shark.schema.result import CompileCost
from shark.toolchain.devices import Device
from shark.toolchain.launch import LOCAL, Runner
from shark.toolchain.tools import Tools


class Argument(NamedTuple):
    type: str  # as the runtime writes it, such as 2x3xf32
    value: Path | float  # a file of raw bytes, or the value of every element


@dataclass(frozen=True)
class Call:
    function: str = ""  # empty for a module that has only one
    inputs: tuple[Argument, ...] = ()
    output_types: tuple[str, ...] = ()  # the element types that are expected, one for each output
    carried: tuple[Argument, ...] = ()  # the last outputs, whose files later calls name as inputs
    overwrites: tuple[int, ...] = ()  # the positions of the inputs that it is meant to change
    from_user: bool = False  # no framework has tried this function on these inputs

    @property
    def returned(self) -> int:
        """How many of the outputs are not carried."""
        return len(self.output_types) - len(self.carried)

    @property
    def flags(self) -> list[str]:
        flags = [f"--function={self.function}"] if self.function else []
        for kind, value in self.inputs:
            text = f"@{value}" if isinstance(value, Path) else value
            flags.append(f"--input={kind}={text}")
        return flags


@dataclass(frozen=True)
class Binary:
    """A .vmfb file, with all that it takes to load it."""

    tools: Tools
    path: Path
    device: Device
    run_flags: tuple[str, ...] = ()
    archives: tuple[tuple[str, Path], ...] = ()  # of weights, each with its scope
    runner: Runner = LOCAL

    def command(
        self, tool: Path | str | Sequence[str], call: Call, drivers: Sequence[Path] = ()
    ) -> list[str]:
        """Every command line of the runtime is made here: those that are run, and those shown.

        `tool` may be several words. `drivers` are further modules, the last of which is called.
        """
        modules = [self.path, *drivers]
        words = [str(tool)] if isinstance(tool, Path | str) else tool
        start = [*words, *(f"--module={path}" for path in modules)]
        if any("@" in str(path) for path in modules):
            # The runtime cuts a module's path at an @, so the tool is started in its folder.
            folder = self.path.parent.resolve()
            names = (os.path.relpath(path.parent.resolve() / path.name, folder) for path in modules)
            in_folder = ["sh", "-c", 'cd "$0" && exec "$@"', str(folder)]
            start = [*in_folder, *words, *(f"--module={name}" for name in names)]
        weights = [f"--parameters={scope}={path}" for scope, path in self.archives]
        return [*start, f"--device={self.device.uri}", *weights, *self.run_flags, *call.flags]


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
    runner: Runner | None = LOCAL  # None if it is only compiled

    @property
    def mlir(self) -> Path:
        return self.entry.path / self.program.mlir

    @property
    def archives(self) -> list[tuple[str, Path]]:
        """Every file of weights, with its scope."""
        return [(scope, self.entry.path / file) for scope, file in self.program.archives]

    @property
    def binary(self) -> Binary:
        return Binary(
            tools=self.tools,
            path=self.path,
            device=self.device,
            run_flags=self.run_flags,
            archives=tuple(self.archives),
            runner=self.runner or LOCAL,
        )

    def call(self, each: InputSet, state: Path | None = None) -> Call:
        manifest = self.entry.manifest
        from_user = manifest.plain or manifest.framework == "mlir"
        return call_of(self.program, each, self.entry.path, state, from_user)

    @property
    def timed_call(self) -> Call:
        return self.call(self.program.timed_set)


def call_of(
    program: Program, each: InputSet, folder: Path, state: Path | None, from_user: bool = False
) -> Call:
    """`state` is the folder of what sets carry over. Without it those are zeros, for a timing."""
    carried = program.carried | {tensor.file for tensor in each.carried}

    def argument(tensor: Tensor) -> Argument:
        place = state if tensor.file in carried else folder
        return Argument(buffer_type(tensor), place / tensor.file if place else 0)

    types = [""] * (each.output_count - len(each.carried))
    for position, golden in zip(each.positions, each.goldens, strict=True):
        types[position] = golden.output_type or golden.type
    return Call(
        function=program.function_of(each),
        inputs=tuple(map(argument, each.inputs)),
        output_types=(*types, *(tensor.type for tensor in each.carried)),
        carried=tuple(map(argument, each.carried)),
        overwrites=each.overwrites,
        from_user=from_user,
    )


def buffer_type(tensor: Tensor) -> str:
    return "x".join([*map(str, tensor.shape), RUNTIME_TYPES[tensor.type]])
