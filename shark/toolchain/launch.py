"""Ways to start IREE's runtime tools: as they are, or behind a command such as an emulator.

`board.py` has the way to start them on another machine. `runner.py` has all that is done with them.
"""

import functools
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from shark.errors import StageError
from shark.system import machine, process
from shark.system.journal import Journal
from shark.text import excerpt
from shark.toolchain.tools import Tools, first_in, local_folders

TOOL, BENCHMARK_TOOL = "iree-run-module", "iree-benchmark-module"
Facts = dict[str, str | int]
_DEBIAN_NAMES = {"aarch64": "arm64", "riscv64": "riscv64", "x86_64": "amd64"}
_SVE_BYTES = 32  # twice NEON's, so code that takes the two for the same is wrong


class Launch:
    """One start of a tool. Its command names each file as `reads` or `writes` returns it."""

    def __init__(self, runner: "Runner") -> None:
        self._prefix = runner.prefix

    def program(self, path: Path) -> Path:
        return path

    def reads(self, path: Path) -> Path:
        return path

    def writes(self, path: Path) -> Path:
        return path

    def run(
        self,
        argv: Sequence[str],
        journal: Journal,
        name: str,
        heartbeat: process.Heartbeat | None = None,
        timed: bool = False,
    ) -> process.Finished:
        """As `process.run`. On this machine, it is the caller who keeps other work off a timing."""
        return process.run(argv, journal, name=name, heartbeat=heartbeat)

    def words(self, program: Path) -> list[str]:
        """Those that start a program."""
        return [*self._prefix, str(self.program(program))]


@dataclass(frozen=True, kw_only=True)
class Runner:
    """Where and how modules run. This one runs them on this machine."""

    prefix: tuple[str, ...] = ()  # the words before each tool
    runtime: Path | None = None  # a folder with the runtime's tools, in place of the build's own
    emulator: str = ""  # what stands in for the CPU, if anything
    named: bool = False  # it is a named device's
    cache: Path | None = None  # for the modules that help to call others

    @property
    def plain(self) -> bool:
        """Whether a module runs just as it would in a Python process of ours."""
        return not (self.prefix or self.runtime or self.remote)

    @property
    def remote(self) -> bool:
        return False

    @property
    def untimed(self) -> str:
        """Why its timings would mean nothing. Empty if they mean something."""
        return f"it is emulated by {self.emulator}" if self.emulator else ""

    def launch(self) -> Launch:
        return Launch(self)

    def find(self, tools: Tools, name: str) -> Path | None:
        return first_in(local_folders(self.runtime), name) if self.runtime else tools.find(name)

    def path(self, tools: Tools, name: str) -> Path:
        if found := self.find(tools, name):
            return found
        if self.runtime:
            raise StageError(f"runtime_dir: {self.runtime} has no {name}", "setup")
        return tools.path(name)

    def describe(self) -> Facts:
        """The machine that the modules run on."""
        facts = machine.describe()
        return {**facts, "cpu": self.emulator} if self.emulator else facts

    def ask(self, tools: Tools, name: str, *words: str) -> process.Finished:
        """Run a tool that reads and writes no file."""
        launch = self.launch()
        argv = [*launch.words(self.path(tools, name)), *words]
        return launch.run(argv, Journal(timeout=60), name)

    def dump_devices(self, tools: Tools, driver: str) -> process.Finished:
        """What the runtime says of a driver's devices."""
        return self.ask(tools, TOOL, f"--dump_devices={driver}")


LOCAL = Runner()


@functools.cache
def require_working(runner: Runner, tools: Tools) -> None:
    """A tool that cannot even start must not be taken for a module that fails."""
    try:
        finished = runner.ask(tools, TOOL, "--help")
        said = finished.status and (finished.stderr or f"it exited with status {finished.status}")
    except StageError as error:
        if error.cause in ("machine", "setup"):
            raise
        said = error.diagnostic
    if said:
        where = f"on {runner.describe()['host']}" if runner.remote else "here"
        how = f" after {shlex.join(runner.prefix)}" if runner.prefix else ""
        raise StageError(f"{TOOL} does not start {where}{how}: {excerpt(said, 3)}", "machine")


@functools.cache
def absent_features(runner: Runner, tools: Tools) -> list[str]:
    """The instruction sets that IREE knows of, and that the runner's CPU lacks."""
    if not runner.find(tools, "iree-cpuinfo"):
        return []
    return re.findall(r"^(\S+) +0$", runner.ask(tools, "iree-cpuinfo").stdout, re.MULTILINE)


def qemu(triple: str, target: str, features: str) -> tuple[tuple[str, ...], str]:
    """The words that start a program for this CPU under QEMU, and a name for what it emulates."""
    architecture = machine.architecture(triple.partition("-")[0])
    program = shutil.which(f"qemu-{architecture}-static") or shutil.which(f"qemu-{architecture}")
    # QEMU reads this variable itself. Android's and a bare board's programs take no glibc.
    own_libraries = "QEMU_LD_PREFIX" in os.environ or "gnu" not in triple
    root = None if own_libraries else Path(f"/usr/{architecture}-linux-gnu")
    if architecture == machine.architecture():
        root = None
    if not program or (root and not (root / "lib/libstdc++.so.6").exists()):
        what = f"the C++ library for {architecture}" if program else f"qemu-{architecture}"
        raise StageError(f"{what} is not installed: {install_command(architecture)}", "machine")
    cpu = _qemu_cpu(program, architecture, target, features)
    libraries = ["-L", str(root)] if root else []
    return (program, *libraries, "-cpu", cpu), f"QEMU ({architecture}, {cpu.partition(',')[0]})"


def install_command(architecture: str) -> str:
    name = _DEBIAN_NAMES.get(architecture, architecture)
    return f"sudo apt-get install qemu-user libc6-{name}-cross libstdc++6-{name}-cross"


@functools.cache
def _qemu_cpu(program: str, architecture: str, target: str, features: str) -> str:
    """The chip itself if QEMU has it, so that an instruction which the chip lacks is refused."""
    if architecture == "riscv64":
        bits = max(map(int, re.findall(r"\+zvl(\d+)b", features)), default=128)
        return f"rv64,v=true,vlen={bits},vext_spec=v1.0"
    known = process.run([program, "-cpu", "help"], Journal(timeout=60)).stdout.split()
    if target in known and target != "host" and not features:
        return target
    if architecture != "aarch64":
        return "max"
    return f"max,pauth=off,sve-default-vector-length={_SVE_BYTES}"  # signing pointers is slow
