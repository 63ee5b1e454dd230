"""The flags that `shark tune` tries, the most promising first."""

from shark.system import machine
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


def moves(start: FlagSet, convolutions: bool) -> list[FlagSet]:
    """Each is a step from the best set so far. Those that undo a starting flag come last."""
    steps = ["--device_allocator=caching"]
    if start.device == "cpu":
        if convolutions:
            steps += ["img2col/data-tiling", "nhcw-nhwc"]  # the first two pay together
        steps += ["data-tiling", "--iree-dispatch-creation-block-matmul-producer-fusion"]
        steps += ["--task_worker_spin_us=100", "--iree-llvmcpu-use-fast-min-max-ops"]
        steps += ["--iree-llvmcpu-loop-unrolling", "--iree-llvmcpu-enable-ukernels=all"]
        steps += ["--iree-opt-data-tiling", "--iree-llvmcpu-enable-ukernels=none"]
        steps += [f"--task_topology_group_count={max(machine.cores() // 2, 1)}"]
    if convolutions:
        steps += ["img2col", "nhcw-nhwc"]
    steps += _ANY_DEVICE
    return sorted((flagsets.parse(start.device, x) for x in dict.fromkeys(steps)), key=start.has)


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
