"""One start of one of the runtime's tools on a module, by the module's runner."""

import dataclasses
import mmap
import os
import re
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from shark.errors import StageError
from shark.system import process
from shark.system.files import key_of, write_atomically
from shark.system.journal import Journal
from shark.system.log import log
from shark.text import first_line
from shark.toolchain import diagnostics
from shark.toolchain.flags import named_file
from shark.toolchain.launch import BENCHMARK_TOOL, TOOL, Launch, absent_features
from shark.toolchain.module import Argument, Binary, Call

_LONGEST_FLAGS = 4000  # characters. Beyond that, inputs or outputs are named in a flag file


@dataclass(frozen=True, kw_only=True)
class Start:
    tool: str = TOOL
    call: Call
    flags: Sequence[str] = ()
    drivers: Sequence[Path] = ()
    outputs: Sequence[Path] = ()  # one for each of the call's, in order
    writes: Mapping[str, Path] = field(default_factory=dict)  # other files, by their flags' names
    heartbeat: process.Heartbeat | None = None


def run(binary: Binary, start: Start, journal: Journal) -> process.Finished:
    """Raises unless the tool succeeds. Only lavapipe's race at load gets a second try."""
    for is_first in (True, False):
        try:
            return _run_once(binary, start, journal)
        except StageError as error:
            if not (binary.device.software and _lost_while_loading(start.tool, error)):
                raise
            lost = error
        if is_first:
            log.warning(f"{journal.label}: retried once: {first_line(lost)}")
    # It comes and goes, so a mark for it would be red on most runs.
    advice = ["this is a race in a software driver as the weights load: run the case again"]
    raise StageError(lost.diagnostic, "machine", advice=advice, log=lost.log)


def lacking_features(binary: Binary) -> list[str]:
    """The runtime does not check a module's CPU features, and dies at the first use of one."""
    if not (absent := absent_features(binary.runner, binary.tools)):
        return []
    with binary.path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        wanted = b",".join(re.findall(rb'cpu_features = "([^"]*)"', data)).decode().split(",")
    return [feature for feature in absent if f"+{feature}" in wanted]


def _run_once(binary: Binary, start: Start, journal: Journal) -> process.Finished:
    launch, timed = binary.runner.launch(), start.tool == BENCHMARK_TOOL
    argv = _command(binary, start, launch)
    try:
        finished = launch.run(argv, journal, start.tool, start.heartbeat, timed)
    except StageError as error:
        if error.signal != signal.SIGILL or not (lacking := lacking_features(binary)):
            raise
        runner = binary.runner
        own = runner.describe()["cpu"] if runner.remote or runner.emulator else "this one"
        why = f"the module is for a CPU with {', '.join(lacking)}, which {own} lacks: {error}"
        raise StageError(why, "machine" if runner.remote else "setup", log=error.log) from error
    if finished.status:
        raise diagnostics.run_failure(finished, start.tool, start.call.from_user)
    return finished


def _command(binary: Binary, start: Start, launch: Launch) -> list[str]:
    """With every file under the name that it has where the tool runs."""

    def placed(argument: Argument) -> Argument:
        kind, value = argument
        return Argument(kind, launch.reads(value)) if isinstance(value, Path) else argument

    def with_file_placed(flag: str) -> str:
        file = named_file(flag) if binary.runner.remote else ""
        return flag.replace(file, str(launch.reads(Path(file))), 1) if file else flag

    def shortened(flags: list[str], folder: Path) -> list[str]:
        """A command's length is limited, and it is kept in the record."""
        if sum(map(len, flags)) <= _LONGEST_FLAGS:
            return flags
        if not (file := folder / f"{key_of(flags)[:16]}.flags").exists():
            write_atomically(file, os.fsencode("\n".join([*flags, ""])))
        return [f"--flagfile={launch.reads(file)}"]

    there = dataclasses.replace(
        binary,
        path=launch.reads(binary.path),
        run_flags=tuple(map(with_file_placed, binary.run_flags)),
        archives=tuple((scope, launch.reads(path)) for scope, path in binary.archives),
    )
    tool = launch.words(binary.runner.path(binary.tools, start.tool))
    argv = there.command(tool, Call(), [launch.reads(path) for path in start.drivers])
    call = dataclasses.replace(start.call, inputs=tuple(map(placed, start.call.inputs)))
    argv += shortened(call.flags, binary.path.parent)
    if outputs := [f"--output=@{launch.writes(path)}" for path in start.outputs]:
        argv += shortened(outputs, start.outputs[0].parent)
    argv += [f"{flag}={launch.writes(path)}" for flag, path in start.writes.items()]
    return [*argv, *start.flags]


def _lost_while_loading(tool: str, error: StageError) -> bool:
    if not diagnostics.is_device_loss(error.log):
        return False
    if tool == TOOL:
        return "creating VM context" in error.log
    # The other tool does not say what it was doing, but starts its report before any call.
    return '"context"' not in error.log
