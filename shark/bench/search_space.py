"""The flags that `shark tune` tries, the most promising first."""

from collections.abc import Iterator

from shark import machine
from shark.toolchain import flagsets
from shark.toolchain.flagsets import FlagSet

_TILINGS = ("data-tiling", "--iree-opt-data-tiling")  # early and late: they exclude each other
_ANY_DEVICE = (
    "--iree-opt-aggressively-propagate-transposes",
    "--iree-dispatch-creation-enable-aggressive-fusion",
    "--iree-dispatch-creation-enable-fuse-horizontal-contractions",
    "--iree-opt-level=O2",
    "--iree-opt-level=O3",
)


def moves(device: str, convolutions: bool) -> Iterator[FlagSet]:
    """Each is a step from the best set so far. Some flags pay only together."""
    steps = ["--device_allocator=caching"]
    if device == "cpu":
        steps += ["nhcw-nhwc/img2col/data-tiling"] * convolutions
        steps += ["data-tiling", "--iree-llvmcpu-enable-ukernels=all", "--task_worker_spin_us=100"]
        steps += ["--iree-llvmcpu-use-fast-min-max-ops", "--iree-opt-data-tiling"]
        steps += ["--iree-llvmcpu-enable-ukernels=none", "--iree-llvmcpu-loop-unrolling"]
        steps += [f"--task_topology_group_count={max(machine.cores() // 2, 1)}"]
    steps += [*(["img2col", "nhcw-nhwc"] if convolutions else []), *_ANY_DEVICE]
    return (flagsets.parse(device, step) for step in steps)


def step(best: FlagSet, move: FlagSet) -> FlagSet:
    """Add the move's flags in place of their rivals, or take them out if all are there."""

    def merged(have: tuple[str, ...], want: tuple[str, ...]) -> tuple[str, ...]:
        kept = tuple(flag for flag in have if _group(flag) not in map(_group, want))
        return kept if best.has(move) else (*kept, *want)

    return FlagSet(
        best.device, merged(best.flags, move.flags), merged(best.run_flags, move.run_flags)
    )


def _group(flag: str) -> str:
    return "tiling" if flag in _TILINGS else flag.partition("=")[0]
