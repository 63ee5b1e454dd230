"""The runner of a build, with the runtime's tools for its machine."""

import dataclasses
import shlex
from pathlib import Path

from shark.errors import StageError
from shark.schema.case import Build
from shark.settings import Settings
from shark.store import releases
from shark.store.cache import Cache
from shark.system import machine
from shark.toolchain import launch
from shark.toolchain.launch import Runner
from shark.toolchain.tools import Tools

_WITH_WHEELS = ("aarch64", "x86_64")


def runner_of(build: Build, settings: Settings) -> Runner | None:
    """None if the build is only compiled. Raises unless IREE's tools start there."""
    if not build.runner:
        return None
    tools = releases.tools_of(build.iree, settings)
    runner = Runner(named=bool(build.name), cache=settings.cache_dir)
    foreign = _architecture(build) != machine.architecture()
    if build.runner.startswith("ssh://"):
        runner = _board(build, tools, settings)
    elif build.runner == "qemu":
        prefix, emulator = launch.qemu(build.triple, build.target or "", build.features)
        runner = dataclasses.replace(runner, prefix=prefix, emulator=emulator)
    elif build.runner != "local":
        prefix = tuple(shlex.split(build.runner))
        names = [Path(word).name for word in prefix]
        # Whatever runs another architecture's code here, its speed is not that of a CPU we know.
        emulators = [name for name in names if foreign or name.startswith("qemu-")]
        runner = dataclasses.replace(runner, prefix=prefix, emulator="".join(emulators[:1]))
    if not runner.remote:
        runner = dataclasses.replace(runner, runtime=_runtime(build, tools, settings))
    if not runner.plain:
        launch.require_working(runner, tools)
    return runner


def _board(build: Build, tools: Tools, settings: Settings) -> Runner:
    from shark.system.ssh import parse_url
    from shark.toolchain.board import Board

    board = Board(
        address=parse_url(build.runner),
        architecture=_architecture(build),
        own_runtime=build.runtime_dir,
        cache=settings.cache_dir,
        digest=Cache(settings.cache_dir).digest,
    )
    if board.find_own(launch.TOOL):
        return board
    if build.runtime_dir and not Path(build.runtime_dir).is_dir():
        problem = f"neither {board.address.name} nor this machine has {launch.TOOL} in it"
        raise StageError(f"runtime_dir is {build.runtime_dir}, and {problem}", "setup")
    return dataclasses.replace(board, runtime=_runtime(build, tools, settings))


def _architecture(build: Build) -> str:
    return machine.architecture(build.triple.partition("-")[0])


def _runtime(build: Build, tools: Tools, settings: Settings) -> Path | None:
    """None if the build's own tools will do."""
    if build.runtime_dir:
        return Path(build.runtime_dir)
    architecture, linux = _architecture(build), "linux-gnu" in build.triple
    if build.runner == "local" or not build.triple:
        return None
    if architecture == machine.architecture() and linux and machine.is_linux():
        return None
    advice = ["set runtime_dir to a folder that holds IREE's tools for that machine"]
    if not (linux and architecture in _WITH_WHEELS):
        raise StageError(f"IREE publishes no runtime for {build.triple}", "setup", advice=advice)
    if not (version := tools.stock().package_version("iree-compile")):
        problem = "this compiler is of no release, so no published runtime is sure to match it"
        raise StageError(problem, "setup", advice=advice)
    return releases.runtime_for(architecture, version, settings)
