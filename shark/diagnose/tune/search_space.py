"""The flags that `shark tune` tries, in the order that a case's profile suggests."""

import re

from shark.schema.result import Profile
from shark.system import machine
from shark.toolchain import flagsets
from shark.toolchain.flagsets import FlagSet

_TILINGS = ("data-tiling", "--iree-opt-data-tiling")  # early and late: they exclude each other
# What a move can speed up: the dispatches of some names, or else the time between dispatches.
_CONVOLUTIONS, _UNTILED, _TILED = "conv", "conv|matmul", "mmt4d|pack"
_LIGHT, _BETWEEN = "^(?!.*(conv|matmul|mmt4d))", ""
_CPU = {
    "img2col/data-tiling": _CONVOLUTIONS,  # the two pay together
    "data-tiling": _UNTILED,
    "--iree-opt-data-tiling": _UNTILED,
    "--iree-dispatch-creation-block-matmul-producer-fusion": "matmul",
    "weights-once": _TILED,
    "--iree-llvmcpu-enable-ukernels=all": _TILED,
    "--iree-llvmcpu-enable-ukernels=none": _TILED,
    "--iree-llvmcpu-loop-unrolling": _LIGHT,
    "--iree-llvmcpu-use-fast-min-max-ops": "softmax|reduction|pool",
    "--task_worker_spin_us=100": _BETWEEN,
}
_ANY_DEVICE = {
    "--device_allocator=caching": _BETWEEN,
    "img2col": _CONVOLUTIONS,
    "--iree-opt-aggressively-propagate-transposes": "transpose|pack",
    "--iree-dispatch-creation-enable-aggressive-fusion": _LIGHT,
    "--iree-dispatch-creation-enable-fuse-horizontal-contractions": "matmul",
    "--iree-opt-level=O2": _LIGHT,
    "--iree-opt-level=O3": _LIGHT,
}


def moves(start: FlagSet, convolutions: bool, profile: Profile) -> list[FlagSet]:
    """Each is a step from `start`. The one that bears on most of the time comes first.

    Those that undo a flag of `start` come last.
    """
    steps = dict(_ANY_DEVICE)
    if start.device == "cpu":
        half = f"--task_topology_group_count={max(machine.cores() // 2, 1)}"
        steps = _CPU | steps | {half: _BETWEEN}
    if convolutions:  # the layout counts even once they have become products
        steps["nhcw-nhwc"] = "conv|pool|im2col|pack|transpose"
    else:
        steps = {words: names for words, names in steps.items() if names != _CONVOLUTIONS}
    shares = {flagsets.parse(start.device, x): _share(names, profile) for x, names in steps.items()}
    return sorted(shares, key=lambda move: (start.has(move), -shares[move]))


def _share(names: str, profile: Profile) -> float:
    inside = sum(each.seconds for each in profile.dispatches)
    whole = max(profile.call_seconds or 0, inside) or 1
    if names == _BETWEEN:
        return 1 - inside / whole
    kinds = ((x.name.partition("_dispatch_")[2], x.seconds) for x in profile.dispatches)
    return sum(seconds for kind, seconds in kinds if re.search(names, kind)) / whole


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
