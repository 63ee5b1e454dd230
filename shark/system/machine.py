"""Facts about this machine."""

import functools
import os
import platform
import re
import sys
from pathlib import Path

from shark.system import process
from shark.system.journal import Journal

# What decides the code that `--iree-llvmcpu-target-cpu=host` generates, on x86 and Arm.
_X86_KEYS = ("model name", "vendor_id", "cpu family", "model", "flags")
_ARM_KEYS = ("Features", "CPU implementer", "CPU part")
# Of the hundred flags that an x86 lists, those that are instructions for arithmetic.
_ARITHMETIC = re.compile(r"s?sse|avx|amx|fma|f16c|bmi")


@functools.cache
def cpu() -> dict[str, str]:
    if sys.platform == "darwin":
        brand = process.run(["sysctl", "-n", "machdep.cpu.brand_string"], Journal(timeout=20))
        return {"model name": brand.stdout.strip()}
    return parse_cpuinfo(Path("/proc/cpuinfo").read_text())


def parse_cpuinfo(text: str) -> dict[str, str]:
    """Where the cores are of several kinds, a key has each kind's value."""
    found: dict[str, dict[str, None]] = {}
    for key, _, value in (line.partition(":") for line in text.splitlines()):
        if key.strip() in (*_X86_KEYS, *_ARM_KEYS):
            found.setdefault(key.strip(), {})[value.strip()] = None
    return {
        key: "+".join(values) if key in _ARM_KEYS[1:] else next(iter(values))
        for key, values in found.items()
    }


def cpu_name() -> str:
    return name_of(cpu(), platform.machine())


def name_of(facts: dict[str, str], unknown: str) -> str:
    """Of the CPU that `parse_cpuinfo` has read."""
    if "CPU part" in facts:  # an Arm CPU has no name, or one that many share
        return f"Arm, implementer {facts.get('CPU implementer')} part {facts['CPU part']}"
    return facts.get("model name", unknown)


def architecture(name: str = "") -> str:
    """LLVM's name for this machine's, or for the one that goes by `name`."""
    name = (name or platform.machine()).lower()
    return {"arm64": "aarch64", "amd64": "x86_64"}.get(name, name)


def is_linux() -> bool:
    return sys.platform == "linux"


def cpu_features() -> list[str]:
    """The instruction sets that generated code may use."""
    x86 = filter(_ARITHMETIC.match, cpu().get("flags", "").split())
    return sorted([*x86, *cpu().get("Features", "").split()])


@functools.cache
def cores() -> int:
    """The physical cores that this process may use."""
    # psutil counts the machine's physical cores, whatever the process's affinity.
    if sys.platform == "darwin":
        return os.cpu_count() or 1
    return len(cpu_of_each_core())


def cpu_of_each_core() -> list[int]:
    """Of those that this process may use, on Linux."""
    found: dict[object, int] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings")
        found.setdefault(siblings.read_text() if siblings.exists() else cpu, cpu)
    return list(found.values())


def kind() -> str:
    """Timings are compared only between machines of one kind. CI hosts' names change daily."""
    return f"{cpu_name()}, {cores()} cores"


def describe() -> dict[str, str | int]:
    return {
        "host": platform.node(),
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "cpu": cpu_name(),
        "cores": cores(),
        "memory_bytes": os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
    }
