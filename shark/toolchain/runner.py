"""The one way to use a compiled module: load it, call it and time it, wherever it runs."""

import collections
import contextlib
import dataclasses
import filecmp
import itertools
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from shark.errors import StageError
from shark.schema import tensors
from shark.schema.entry import Tensor
from shark.schema.inputs import TYPE_OF_RUNTIME_TYPE
from shark.schema.tensors import Array
from shark.system import process
from shark.system.journal import Journal
from shark.toolchain import diagnostics, driver, launch, runtime
from shark.toolchain.diagnostics import OutputsUnwritten
from shark.toolchain.driver import Driver
from shark.toolchain.module import Binary, Call, Module, buffer_type
from shark.toolchain.resident import Resident
from shark.toolchain.runtime import Start

T = TypeVar("T")

TOOL, BENCHMARK_TOOL = launch.TOOL, launch.BENCHMARK_TOOL
_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}


@dataclass(frozen=True)
class Timed:
    samples: list[float]  # the seconds of each call, in order
    peak_bytes: int | None
    # In a profile: each dispatch's durations, in order.
    dispatches: dict[str, list[float]] = field(default_factory=dict)
    seconds: float = 0  # of the whole process
    stderr: str = ""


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


@contextlib.contextmanager
def load(binary: Binary, journal: Journal) -> Iterator["LoadedModule"]:
    """The journal has the deadline, and is given a command to paste for all that is run."""
    yield LoadedModule(binary, journal)


def time(binary: Binary, call: Call, count: int, journal: Journal) -> list[float]:
    """The seconds of so many calls, in a process of their own."""
    with load(binary, journal) as loaded:
        return loaded.time(call, count).samples


def run_in(resident: Resident, module: Module, journal: Journal) -> list[Answer]:
    """As `call_watched` on all the program's sequences, with no new process and no diagnosis."""
    return [Answer(*each) for each in resident.call(module, module.program.sequences, journal)]


@dataclass(frozen=True)
class LoadedModule:
    """Each method starts a process, and so from the module's initial state.

    Only IREE's own tools are used, so neither a build nor a board needs Python.
    """

    binary: Binary
    journal: Journal

    def call(self, sequence: Sequence[Call], scratch: Path) -> list[list[Array]]:
        """Make the calls in order on one instance of the module, and return each one's outputs.

        The outputs are as the module gives them, whatever types were expected. Carried ones are
        left out: they go from call to call, and the last call's are written to their files.
        """
        if len(sequence) == 1:
            return [self._call(Start(call=sequence[0]), scratch)]
        return [answer.outputs for answer in self._drive(sequence, scratch, watch=False)]

    def call_watched(self, sequence: Sequence[Call], scratch: Path) -> list[Answer]:
        """Likewise, with the inputs that each call changed."""
        return self._drive(sequence, scratch, watch=True)

    def driver_for(self, sequence: Sequence[Call], watch: bool, scratch: Path) -> Driver:
        """The driver that fits the module's functions. It is loaded, and makes no call."""

        def link(written: Driver) -> Driver:
            start = Start(call=Call("none"), drivers=driver.build(written, self.binary))
            try:
                runtime.run(self.binary, start, Journal(timeout=self.journal.timeout))
            except StageError as error:
                if "signature mismatch" in error.log:
                    raise
            return written

        return self._with_driver(sequence, watch, link, scratch)

    def time(self, call: Call, count: int, warmup_seconds: float = 0) -> Timed:
        """Time `count` consecutive calls, in a process that has timed nothing else."""
        flags = [f"--benchmark_min_warmup_time={warmup_seconds}"] if warmup_seconds else []
        return self._time(Start(tool=BENCHMARK_TOOL, call=call, flags=flags), count)

    def time_bursts(
        self, call: Call, count: int, burst: int, heartbeat: process.Heartbeat | None = None
    ) -> list[float]:
        """The seconds a call in each of `count` bursts. The heartbeat is told of each burst."""
        flags = ["--v=2"] if heartbeat else []
        start = Start(tool=BENCHMARK_TOOL, call=call, flags=flags, heartbeat=heartbeat)
        return self._time(start, count, burst).samples

    def profile(self, call: Call, count: int, scratch: Path) -> Timed | None:
        """Likewise, with each dispatch's times. None if this runtime or driver cannot profile."""
        if not (reader := self.binary.tools.find("iree-profile")):
            return None
        file, events = scratch / "run.profile", scratch / "events.jsonl"
        mode = f"{self.binary.device.backend.profile_mode},executable-metadata"
        flags, writes = [f"--device_profiling_mode={mode}"], {"--device_profiling_output": file}
        start = Start(tool=BENCHMARK_TOOL, call=call, flags=flags, writes=writes)
        try:
            timed = self._time(start, count)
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

    def _time(self, start: Start, count: int, burst: int = 1) -> Timed:
        if why := self.binary.runner.untimed:
            raise StageError(f"this device is never timed, since {why}", "setup")
        counts = [f"--benchmark_min_time={burst}x", f"--benchmark_repetitions={count}"]
        start = dataclasses.replace(start, flags=[*start.flags, *counts, "--benchmark_format=json"])
        if start.call.overwrites:
            written = driver.write_for_timing(self.binary.path, start.call)
            drivers = driver.build(written, self.binary)
            start = dataclasses.replace(start, call=written.call, drivers=drivers)
        finished = runtime.run(self.binary, start, self.journal)
        samples = parse_samples(finished.stdout)
        if len(samples) < count:
            raise StageError(f"{BENCHMARK_TOOL} reported {len(samples)} of {count} timings")
        return Timed(
            samples=samples,
            peak_bytes=finished.peak_bytes,
            seconds=finished.seconds,
            stderr=finished.stderr,
        )

    def _with_driver(
        self, sequence: Sequence[Call], watch: bool, use: Callable[[Driver], T], scratch: Path
    ) -> T:
        """A function may not be as its calls expect, and the runtime then says how it is."""
        conventions: dict[str, driver.Convention] = {}
        while True:
            try:
                return use(driver.write(self.binary.path, sequence, watch, conventions))
            except StageError as error:
                if "signature mismatch" not in error.log:
                    raise
                learnt = driver.convention_in(error.log, self.binary.path, sequence)
                if learnt.keys() <= conventions.keys():  # a bare call tells what does not fit
                    for call in {call.function: call for call in sequence}.values():
                        self._call(Start(call=call), scratch)
                    raise
                conventions |= learnt

    def _drive(self, sequence: Sequence[Call], scratch: Path, watch: bool) -> list[Answer]:
        def answers(written: Driver) -> list[Answer]:
            files = [scratch / f"input{index}.bin" for index in range(len(written.watched))]
            heartbeat = process.Heartbeat(driver.MARKER)
            drivers = driver.build(written, self.binary)
            start = Start(call=written.call, drivers=drivers, outputs=files, heartbeat=heartbeat)
            try:
                outputs = iter(self._call(start, scratch))
            except StageError as error:
                if begun := min(heartbeat.count, len(sequence)):
                    raise CallFailed(error, sequence, begun - 1) from error
                raise
            changed = collections.defaultdict(list)
            for (number, position), file in zip(written.watched, files, strict=True):
                if not _same_bytes(file, sequence[number].inputs[position].value):
                    changed[number].append(position)
            return [
                Answer(list(itertools.islice(outputs, count)), tuple(changed[number]))
                for number, count in enumerate(written.counts)
            ]

        return self._with_driver(sequence, watch, answers, scratch)

    def _call(self, start: Start, scratch: Path) -> list[Array]:
        try:
            outputs = self._outputs(start, scratch)
        except (FileNotFoundError, ValueError, EOFError) as error:
            raise StageError(f"{TOOL} left an output absent or cut short: {error}") from error
        carried = start.call.carried
        returned = len(outputs) - len(carried)
        for (wanted, file), array in zip(carried, outputs[returned:], strict=False):
            assert isinstance(file, Path)
            if (got := buffer_type(tensors.save(file.parent, file.name, "", array))) != wanted:
                raise StageError(f"the output for {file.name} is {got}, and should be {wanted}")
        return outputs[:returned]

    def _outputs(self, start: Start, scratch: Path) -> list[Array]:
        """All but the last ones, which `start` has files for."""

        def run(**changes: Any) -> process.Finished:
            return runtime.run(self.binary, dataclasses.replace(start, **changes), self.journal)

        def write(suffix: str, count: int) -> list[Path]:
            files = [scratch / f"output{index}.{suffix}" for index in range(count)]
            for file in files:
                file.unlink(missing_ok=True)  # an earlier call's array may be mapped from it
            run(outputs=[*files, *start.outputs])
            return files

        types = start.call.output_types
        if all(map(tensors.in_numpy, types)):
            with contextlib.suppress(OutputsUnwritten):
                return [tensors.load_npy(file) for file in write("npy", len(types))]
        # .npy cannot carry these outputs, or their number is another: ask, then take raw bytes.
        results = _results(run(outputs=(), flags=["--output_max_element_count=0"]).stdout)
        results = results[: len(results) - len(start.outputs)]
        files = write("bin", len(results))
        return [
            tensors.load(scratch, Tensor("", element, shape, file.name))
            for (element, shape), file in zip(results, files, strict=True)
        ]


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
        if kind != "hal.buffer_view" or not match or match[2] not in TYPE_OF_RUNTIME_TYPE:
            raise StageError(f"unsupported: the function returns {kind} {value[:60]}".strip())
        shape = tuple(int(dim) for dim in match[1].split("x") if dim)
        results.append((TYPE_OF_RUNTIME_TYPE[match[2]], shape))
    return results
