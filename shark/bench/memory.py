"""How much memory a call takes: the peak of its process, and IREE's transient buffers."""

import dataclasses
import json
import re
from pathlib import Path

from shark.errors import StageError
from shark.system import process
from shark.system.journal import Journal
from shark.system.log import log
from shark.text import first_line
from shark.toolchain import diagnostics, runner, runtime
from shark.toolchain.module import Call, Module
from shark.toolchain.runtime import Start

_WATCHED_S = 0.4  # a small process's memory is sampled, on a board only four times a second
_DEVICE_PEAK = re.compile(r"^DEVICE_LOCAL: *(\d+)B peak", re.MULTILINE)


def peak_bytes(module: Module, call: Call, journal: Journal) -> int | None:
    """The process's resident memory, and a GPU's own. None if either is not known."""
    binary, on_gpu = module.binary, module.device.kind != "cpu" and not module.device.software
    if on_gpu:
        binary = dataclasses.replace(binary, run_flags=(*binary.run_flags, "--print_statistics"))
    with runner.load(binary, journal) as loaded:
        timed = loaded.time(call, 2, _WATCHED_S)
    if not on_gpu:
        return timed.peak_bytes
    on_device = sum(map(int, _DEVICE_PEAK.findall(timed.stderr)))
    return timed.peak_bytes + on_device if timed.peak_bytes and on_device else None


def transient_bytes(module: Module, call: Call, scratch: Path, journal: Journal) -> int | None:
    """What one call allocates and frees again. None if this runtime or driver cannot tell.

    The compiler's own count leaves out every buffer whose size is dynamic.
    """
    if not (reader := module.tools.find("iree-profile")):
        return None
    file, listing = scratch / "memory.profile", scratch / "memory.jsonl"
    flags = ["--benchmark_min_time=1x", "--device_profiling_mode=memory-events"]
    writes = {"--device_profiling_output": file}
    start = Start(tool=runner.BENCHMARK_TOOL, call=call, flags=flags, writes=writes)
    try:
        runtime.run(module.binary, start, journal)
    except StageError as error:
        if error.cause not in ("error", "crash"):
            raise
        if not diagnostics.refuses_profiling(error.log):  # the same call has been timed
            log.warning(f"{journal.label}: no transient memory is known: {first_line(error)}")
        return None
    if process.run([reader, "memory", "--format=jsonl", file], journal, stdout=listing).status:
        return None
    with listing.open("rb") as lines:
        events = [each for each in map(json.loads, lines) if each["type"] == "memory_event"]
    freed = [each["length"] for each in events if each["event_type"] == "queue_dealloca"]
    return sum(freed) if events else None
