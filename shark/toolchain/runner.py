"""The one way to run a compiled module: load it, call it, time it, and describe the machine.

`Runner` and `LoadedModule` are all that callers know. `runner_for` chooses what implements them.
"""

import collections
import contextlib
import dataclasses
import filecmp
import itertools
import json
import os
import re
import signal
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np

from shark.errors import StageError
from shark.schema import tensors
from shark.schema.entry import InputSet, Program, Tensor
from shark.schema.inputs import TYPES
from shark.schema.tensors import Array
from shark.system import machine, process
from shark.system.files import key_of, write_atomically
from shark.system.journal import Journal
from shark.system.log import log
from shark.text import first_line
from shark.toolchain import diagnostics, driver
from shark.toolchain.diagnostics import OutputsUnwritten
from shark.toolchain.module import Binary, Call, Module, buffer_type
from shark.toolchain.tools import Tools

TOOL, BENCHMARK_TOOL = "iree-run-module", "iree-benchmark-module"
_LONGEST_COMMAND = 4000  # characters. Beyond that, inputs and outputs are named in flag files
_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}


@dataclass(frozen=True)
class Timed:
    samples: list[float]  # the seconds of each call, in order
    peak_bytes: int | None
    # In a profile: each dispatch's durations, in order.
    dispatches: dict[str, list[float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Answer:
    """What one call gave."""

    outputs: list[Array]
    overwritten: tuple[int, ...] = ()  # the positions of the inputs that it changed


class CallFailed(StageError):
    """A failure after the module was loaded. One that came after every call is the last call's."""

    def __init__(self, error: StageError, sequence: Sequence[Call], number: int) -> None:
        said = driver.as_if_called_directly(str(error), sequence[number].function)
        super().__init__(said, error.cause, signal=error.signal, log=error.log)
        self.number = number  # in its sequence


class LoadedModule(Protocol):
    """Each method starts from the module's initial state. A failure is a StageError."""

    def call(self, sequence: Sequence[Call], scratch: Path) -> list[list[Array]]:
        """Make the calls in order on one instance of the module, and return each one's outputs.

        The outputs are as the module gives them, whatever types were expected. Carried ones are
        left out: they go from call to call, and the last call's are written to their files.
        """

    def call_watched(self, sequence: Sequence[Call], scratch: Path) -> list[Answer]:
        """Likewise, with the inputs that each call changed."""

    def time(self, call: Call, count: int, warmup_seconds: float = 0) -> Timed:
        """Time `count` consecutive calls, in a process that has timed nothing else."""

    def profile(self, call: Call, count: int, scratch: Path) -> Timed | None:
        """Likewise, with each dispatch's times. None if this runtime or driver cannot profile."""


class Runner(Protocol):
    def load(self, binary: Binary, journal: Journal) -> AbstractContextManager[LoadedModule]:
        """The journal has the deadline, and is given a command to paste for all that is run."""

    def describe(self) -> dict[str, str | int]:
        """The machine that the modules run on."""

    def dump_devices(self, driver: str) -> process.Finished:
        """What the runtime says of a driver's devices."""


def runner_for(name: str, tools: Tools) -> Runner:
    """`name` is a Build's `runner`."""
    return {"local": LocalRunner}[name](tools)


def load(binary: Binary, journal: Journal) -> AbstractContextManager[LoadedModule]:
    return runner_for(binary.runner, binary.tools).load(binary, journal)


def time(binary: Binary, call: Call, count: int, journal: Journal) -> list[float]:
    """The seconds of so many calls, in a process of their own."""
    with load(binary, journal) as loaded:
        return loaded.time(call, count).samples


def run_sets(
    module: Module, sets: Sequence[InputSet], scratch: Path, journal: Journal
) -> list[list[Array]]:
    """The outputs of any of the program's sets, called as they continue one another."""
    calls = [module.call(each, scratch) for each in sets]
    sequences = [[calls[n] for n in numbers] for numbers in sequences_of(module.program, sets)]
    with load(module.binary, journal) as loaded:
        return [outputs for sequence in sequences for outputs in loaded.call(sequence, scratch)]


def sequences_of(program: Program, sets: Sequence[InputSet]) -> list[range]:
    """As `Program.sequences`. The first of the sets starts one, even if it continued another."""
    starts = {0, *(each.start for each in dataclasses.replace(program, sets=(*sets,)).sequences)}
    return [range(*ends) for ends in itertools.pairwise(sorted({*starts, len(sets)}))]


@dataclass(frozen=True)
class LocalRunner:
    """IREE's own tools on this machine, so a build needs no Python bindings."""

    tools: Tools

    @contextlib.contextmanager
    def load(self, binary: Binary, journal: Journal) -> Iterator[LoadedModule]:
        yield _LocalModule(binary, journal)

    def describe(self) -> dict[str, str | int]:
        return machine.describe()

    def dump_devices(self, driver: str) -> process.Finished:
        return process.run([self.tools.path(TOOL), f"--dump_devices={driver}"], Journal(timeout=60))


@dataclass(frozen=True)
class _Driven:
    modules: list[Path]
    watched: list[Path]  # where the inputs are written, as the calls left them
    heartbeat: process.Heartbeat


@dataclass(frozen=True)
class _LocalModule:
    """One process lives for each sequence, or for each timing."""

    binary: Binary
    journal: Journal

    def call(self, sequence: Sequence[Call], scratch: Path) -> list[list[Array]]:
        if len(sequence) == 1:
            return [self._call(sequence[0], scratch)]
        return [answer.outputs for answer in self._drive(sequence, scratch, watch=False)]

    def call_watched(self, sequence: Sequence[Call], scratch: Path) -> list[Answer]:
        return self._drive(sequence, scratch, watch=True)

    def _drive(self, sequence: Sequence[Call], scratch: Path, watch: bool) -> list[Answer]:
        conventions: dict[str, driver.Convention] = {}
        while True:
            written = driver.write(self.binary.path, sequence, watch, conventions)
            files = [scratch / f"input{index}.bin" for index in range(len(written.watched))]
            paths = driver.build(written, self.binary, scratch, self.journal)
            driven = _Driven(paths, files, process.Heartbeat(driver.MARKER))
            try:
                outputs = iter(self._call(written.call, scratch, driven))
                break
            except StageError as error:
                if begun := driven.heartbeat.count:
                    raise CallFailed(error, sequence, min(begun, len(sequence)) - 1) from error
                learnt = driver.convention_in(error.log, self.binary.path, sequence)
                if learnt.keys() <= conventions.keys():
                    if "signature mismatch" in error.log:  # a bare call tells what does not fit
                        for call in {call.function: call for call in sequence}.values():
                            self._call(call, scratch)
                    raise
                conventions |= learnt
        changed = collections.defaultdict(list)
        for (number, position), file in zip(written.watched, files, strict=True):
            if not _same_bytes(file, sequence[number].inputs[position].value):
                changed[number].append(position)
        return [
            Answer(list(itertools.islice(outputs, count)), tuple(changed[number]))
            for number, count in enumerate(written.counts)
        ]

    def time(self, call: Call, count: int, warmup_seconds: float = 0) -> Timed:
        flags = [f"--benchmark_min_warmup_time={warmup_seconds}"] if warmup_seconds else []
        return self._time(call, count, flags)

    def profile(self, call: Call, count: int, scratch: Path) -> Timed | None:
        if not (reader := self.binary.tools.find("iree-profile")):
            return None
        file, events = scratch / "run.profile", scratch / "events.jsonl"
        mode = f"{self.binary.device.backend.profile_mode},executable-metadata"
        flags = [f"--device_profiling_mode={mode}", f"--device_profiling_output={file}"]
        try:
            timed = self._time(call, count, flags)
        except StageError as error:
            if diagnostics.refuses_profiling(error.log):  # 3.12 says so and then aborts
                return None
            raise
        argv = [reader, "dispatch", "--format=jsonl", "--dispatch_events", file]
        if process.run(argv, self.journal, stdout=events).status:
            return None
        durations = collections.defaultdict(list)
        with events.open("rb") as lines:
            for event in map(json.loads, lines):
                if event["type"].endswith("dispatch_event") and event["valid"]:
                    durations[event["key"]].append(event["duration_ns"] * 1e-9)
        return Timed(timed.samples, timed.peak_bytes, dict(durations)) if durations else None

    def _time(self, call: Call, count: int, flags: Sequence[str]) -> Timed:
        counts = ["--benchmark_min_time=1x", f"--benchmark_repetitions={count}"]
        finished = self._run(BENCHMARK_TOOL, call, [*flags, *counts, "--benchmark_format=json"])
        samples = parse_samples(finished.stdout)
        if len(samples) < count:
            raise StageError(f"{BENCHMARK_TOOL} reported {len(samples)} of {count} timings")
        return Timed(samples, finished.peak_bytes)

    def _call(self, call: Call, scratch: Path, driven: _Driven | None = None) -> list[Array]:
        try:
            outputs = self._outputs(call, scratch, driven)
        except (FileNotFoundError, ValueError, EOFError) as error:
            raise StageError(f"{TOOL} left an output absent or cut short: {error}") from error
        returned = len(outputs) - len(call.carried)
        for (wanted, file), array in zip(call.carried, outputs[returned:], strict=False):
            assert isinstance(file, Path)
            if (got := buffer_type(tensors.save(file.parent, file.name, "", array))) != wanted:
                raise StageError(f"the output for {file.name} is {got}, and should be {wanted}")
        return outputs[:returned]

    def _outputs(self, call: Call, scratch: Path, driven: _Driven | None) -> list[Array]:
        watched = driven.watched if driven else []

        def write(suffix: str, count: int) -> list[Path]:
            files = [scratch / f"output{index}.{suffix}" for index in range(count)]
            for file in files:
                file.unlink(missing_ok=True)  # an earlier call's array may be mapped from it
            flags = [f"--output=@{file}" for file in (*files, *watched)]
            self._run(TOOL, call, _shortened(flags, scratch), driven)
            return files

        if all(map(tensors.in_numpy, call.output_types)):
            with contextlib.suppress(OutputsUnwritten):
                return [tensors.load_npy(file) for file in write("npy", len(call.output_types))]
        # .npy cannot carry these outputs, or their number is another: ask, then take raw bytes.
        results = _results(self._run(TOOL, call, ["--output_max_element_count=0"], driven).stdout)
        results = results[: len(results) - len(watched)]
        files = write("bin", len(results))
        return [
            tensors.load(scratch, Tensor("", element, shape, file.name))
            for (element, shape), file in zip(results, files, strict=True)
        ]

    def _run(
        self, tool: str, call: Call, flags: Sequence[str], driven: _Driven | None = None
    ) -> process.Finished:
        """Raises unless the tool succeeds. Only lavapipe's race at load gets a second try."""
        program, drivers = self.binary.tools.path(tool), driven.modules if driven else []
        argv = self.binary.command(program, Call(), drivers)
        argv += [*_shortened(call.flags, self.binary.path.parent), *flags]
        for is_first in (True, False):
            try:
                return self._run_once(tool, argv, call, driven.heartbeat if driven else None)
            except StageError as error:
                if not self._lost_while_loading(tool, error):
                    raise
                lost = error
            if is_first:
                log.warning(f"{self.journal.label}: retried once: {first_line(lost)}")
        # It comes and goes, so a mark for it would be red on most runs.
        advice = ["this is a race in a software driver as the weights load: run the case again"]
        raise StageError(lost.diagnostic, "machine", advice=advice, log=lost.log)

    def _run_once(
        self, tool: str, argv: Sequence[str], call: Call, heartbeat: process.Heartbeat | None
    ) -> process.Finished:
        try:
            finished = process.run(argv, self.journal, name=tool, heartbeat=heartbeat)
        except StageError as error:
            if error.signal == signal.SIGILL and (lacking := self._lacking_features()):
                why = f"the module is for a CPU with {', '.join(lacking)}, which this one lacks"
                raise StageError(f"{why}: {error}", "setup", log=error.log) from error
            raise
        if finished.status:
            raise diagnostics.run_failure(finished, tool, call.from_user)
        return finished

    def _lost_while_loading(self, tool: str, error: StageError) -> bool:
        if not (self.binary.device.software and diagnostics.is_device_loss(error.log)):
            return False
        if tool == TOOL:
            return "creating VM context" in error.log
        # The other tool does not say what it was doing, but starts its report before any call.
        return '"context"' not in error.log

    def _lacking_features(self) -> list[str]:
        """The runtime does not check a module's CPU features, and dies at the first use of one."""
        if not (cpuinfo := self.binary.tools.find("iree-cpuinfo")):
            return []
        listing = process.run([cpuinfo], Journal(timeout=20)).stdout
        absent = re.findall(r"^(\S+) +0$", listing, re.MULTILINE)
        data = np.memmap(self.binary.path, mode="r").data
        wanted = b",".join(re.findall(rb'cpu_features = "([^"]*)"', data)).decode().split(",")
        return [feature for feature in absent if f"+{feature}" in wanted]


def _shortened(flags: Sequence[str], folder: Path) -> list[str]:
    """A command's length is limited, and it is kept in the record."""
    if sum(map(len, flags)) <= _LONGEST_COMMAND:
        return list(flags)
    if not (file := folder / f"{key_of(flags)[:16]}.flags").exists():
        write_atomically(file, os.fsencode("\n".join([*flags, ""])))
    return [f"--flagfile={file}"]


def _same_bytes(after: Path, before: Path | float) -> bool:
    assert isinstance(before, Path)
    filecmp.clear_cache()  # which goes by a file's name, size and time
    return filecmp.cmp(after, before, shallow=False)


def parse_samples(report: str) -> list[float]:
    try:
        runs = json.loads(report)["benchmarks"]
    except (ValueError, KeyError) as error:
        raise StageError(f"{BENCHMARK_TOOL} left its report unfinished") from error
    for run in runs:
        if run.get("error_occurred"):
            raise StageError(f"{BENCHMARK_TOOL}: {run['error_message']}")
    return [x["real_time"] * _SECONDS[x["time_unit"]] for x in runs if x["run_type"] == "iteration"]


def _results(listing: str) -> list[tuple[str, tuple[int, ...]]]:
    results = []
    for kind, value in re.findall(r"^result\[\d+\]: (.*)\n?((?!result).*)", listing, re.MULTILINE):
        match = re.match(r"((?:\d+x)*)s?(\w+)=", value)
        if kind != "hal.buffer_view" or not match or match[2] not in TYPES:
            raise StageError(f"unsupported: the function returns {kind} {value[:60]}".strip())
        results.append((match[2], tuple(int(dim) for dim in match[1].split("x") if dim)))
    return results
