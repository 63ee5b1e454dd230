"""From a row's presets and flags to the tools' command lines."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from packaging.version import Version

from shark.schema.entry import Program
from shark.system import machine
from shark.toolchain.devices import BACKENDS, Device

_PIPELINE = "--iree-preprocessing-pass-pipeline"
_PRESET_FLAGS = {
    "nhcw-nhwc": f"{_PIPELINE}=builtin.module(iree-preprocessing-convert-conv-to-channels-last)",
    "img2col": "--iree-global-opt-use-im2col-for-convs",
    "data-tiling": "--iree-opt-experimental-early-data-tiling",
    "weights-once": f"--iree-codegen-tuning-spec-path={Path(__file__).parent}/weights_once.mlir",
}
# Flags that old lists carry, and what does their job now.
REPLACED = {
    "--iree-flow-enable-conv-nchw-to-nhwc-transform": "the preset nhcw-nhwc",
    "--iree-flow-enable-conv-img2col-transform": "the preset img2col",
    "--iree-flow-enable-data-tiling": "the preset data-tiling",
    "--iree-vulkan-target-triple": "--device_target vulkan=NAME",
    "--iree-hal-cuda-llvm-target-arch": "--device_target cuda=NAME",
    "--iree-llvm-target-cpu-features": "--iree-llvmcpu-target-cpu-features",
}
_MAX_WORKERS = 64
# The kinds of data tiling, which exclude each other.
_TILING = re.compile(
    r"--iree-(opt|opt-experimental-early|global-opt|dispatch-creation)-data-tiling"
)


def for_release(flags: Iterable[str], release: Version | None) -> list[str]:
    """Before 3.14, the earliest kind of data tiling starts at global optimisation."""
    if release and release < Version("3.14"):
        return ["--iree-global-opt-data-tiling" if x == "data-tiling" else x for x in flags]
    return list(flags)


def group_of(flag: str) -> str:
    """Two flags or presets of one group exclude each other."""
    name = _PRESET_FLAGS.get(flag, flag).partition("=")[0]
    if name == _PIPELINE:  # several are joined
        return _PRESET_FLAGS.get(flag, flag)
    return "data-tiling" if _TILING.fullmatch(name) else name


def compile_flags(
    program: Program, dialect: str, device: Device, extra: Iterable[str]
) -> list[str]:
    """`dialect` is the row's. It counts only where the entry does not know its own."""
    dialect = dialect if program.dialect == "auto" else program.dialect
    # Existing tanks call their torch models `linalg`, though most hold tm_tensor operations too.
    flags = [f"--iree-input-type={'auto' if dialect == 'linalg' else dialect}"]
    if not device.own_backend:
        flags += device.backend.flags
    if device.target:
        flags.append(f"{device.backend.target_flag}={device.target}")
    if program.element_types & {"f64", "cf64"}:
        # Only then: an f32 model's stray f64 constants do not compile for every device.
        flags.append("--iree-input-demote-f64-to-f32=false")
    own = list(dict.fromkeys(_PRESET_FLAGS.get(flag, flag) for flag in extra))
    return [*_overridden(flags, own), *_one_pipeline(own)]


def run_flags(device: Device, extra: Sequence[str]) -> list[str]:
    chosen = any(flag.startswith("--task_topology_") for flag in extra)
    if device.uri.startswith("local-task") and not chosen:
        # By default the runtime keeps to one NUMA node, and ignores the process's affinity.
        workers = min(device.cores or machine.cores(), _MAX_WORKERS)
        return [f"--task_topology_group_count={workers}", *extra]
    return list(extra)


def threads(device: Device, flags: Sequence[str]) -> int:
    """How many threads the runtime computes with, which a baseline is then given too."""
    counts = re.findall(r"--task_topology_(?:max_)?group_count=(\d+)", " ".join(flags))
    if device.uri.startswith("local-sync"):
        return 1
    return int(counts[-1]) if counts and int(counts[-1]) else device.cores or machine.cores()


def idle_flags(device: Device, flags: Iterable[str]) -> list[str]:
    """The flags that only another device's backend reads."""
    if device.own_backend:
        return []
    others = [backend.own_flags for kind, backend in BACKENDS.items() if kind != device.kind]
    return list(filter(re.compile("|".join(others)).match, flags))


def named_file(flag: str) -> str:
    """The file in `--flag=PATH`, `--flag=key=PATH` or `--flag=PATH@entry`, if there is one."""
    parts = flag.split("=")
    for start in range(1, len(parts)):  # a path may itself hold = and @
        value = "=".join(parts[start:])
        for path in (value, value.rpartition("@")[0]):
            if os.path.isfile(path):  # noqa: PTH113  (unlike Path's, it takes text of any length)
                return path
    return ""


def _overridden(defaults: Sequence[str], own: Sequence[str]) -> list[str]:
    names = {flag.partition("=")[0] for flag in own}
    return [flag for flag in defaults if flag.partition("=")[0] not in names]


def _one_pipeline(flags: Sequence[str]) -> list[str]:
    """The compiler takes one preprocessing pipeline, and would keep only the last."""
    pipelines = [flag.partition("=")[2] for flag in flags if flag.startswith(f"{_PIPELINE}=")]
    if len(pipelines) < 2:
        return list(flags)
    passes = ",".join(re.sub(r"^builtin\.module\((.*)\)$", r"\1", each) for each in pipelines)
    others = [flag for flag in flags if not flag.startswith(f"{_PIPELINE}=")]
    return [*others, f"{_PIPELINE}=builtin.module({passes})"]
