"""A module's dispatches: their sources, the layers they came from, and standalone benchmarks."""

import collections
import re
from dataclasses import dataclass
from pathlib import Path

from shark.system.journal import Journal
from shark.toolchain import compiler, timer
from shark.toolchain.module import Module, run_command


@dataclass(frozen=True)
class DispatchSource:
    number: int
    name: str  # of its entry point, as a profile has it
    path: Path
    layers: tuple[str, ...]

    @property
    def executable(self) -> str:
        return self.name[: self.name.index("_dispatch_")] + f"_dispatch_{self.number}"


def sources(module_folder: Path) -> list[DispatchSource]:
    """What the compiler dumped beside a module, but for the initializers, which run at load."""
    found = []
    for path in (module_folder / compiler.DISPATCHES).glob("*.mlir"):
        text = path.read_text(encoding="utf-8")
        export = re.search(
            r'hal\.executable\.export public @"?([^\s"]+?_dispatch_(\d+)[^\s"]*)', text
        )
        if export and not export[1].startswith("_initializer"):
            # The dispatch's own location is its root operation's, which does most of the work.
            root = text.rstrip().rpartition("\n")[2]
            layers = layers_in(root) or layers_in(text)
            found.append(DispatchSource(int(export[2]), export[1], path, layers))
    return sorted(found, key=lambda source: source.number)


def layers_in(text: str) -> tuple[str, ...]:
    """The layers that MLIR locations name, or else their source lines."""
    names, lines = [], []
    for location in re.findall(r"\bloc\((.*)\)", text):
        for name, line in re.findall(r'"((?:[^"\\]|\\.)*)"(?::(\d+))?', location):
            if line not in ("", "0"):
                lines.append(f"{Path(name).name}:{line}")
            elif name != "main" and not name.endswith(".tflite"):
                names.append(name.removeprefix("PartitionedCall/").partition(";")[0])
    return tuple(dict.fromkeys(names or lines))


@dataclass(frozen=True)
class Standalone:
    """The benchmarks that the compiler can write for a module: one for each static dispatch."""

    folder: Path
    calls: dict[str, int]  # in one call of the model, by entry point

    def benchmark(self, source: DispatchSource) -> Path | None:
        files = self.folder.glob("*_benchmark.mlir")
        return next((path for path in files if f"_{source.executable}_" in path.name), None)


def standalone(module: Module, folder: Path, journal: Journal) -> Standalone:
    scheduled = folder / "scheduled.mlir"
    flags = [
        *module.compile_flags,
        "--compile-to=executable-configurations",
        "--mlir-elide-elementsattrs-if-larger=64",
        f"--iree-hal-dump-executable-benchmarks-to={folder}",
    ]
    compiler.compile_file(module.tools, module.mlir, flags, scheduled, journal)
    text = scheduled.read_text(encoding="utf-8")
    called = re.findall(r'stream\.cmd\.dispatch \S*::@"?([^\s"(\[]+)', text)
    return Standalone(folder, collections.Counter(called))


def build_benchmark(
    module: Module, mlir: Path, output: Path, journal: Journal
) -> tuple[list[str], list[str]]:
    """Compile a standalone benchmark. Returns the commands that build it and run it."""
    # The dump has the model's own tiling in it. Configuring it again can fail, as on a max-pool.
    flags = [*module.compile_flags, "--compile-from=executable-configurations"]
    build = compiler.compile_file(module.tools, mlir, flags, output, journal)
    return build, run_command(
        module.tools.path(timer.TOOL), output, module.device, module.run_flags
    )
