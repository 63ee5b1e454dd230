"""The preset `fast`: the flags that suit a program's operations, its shape and the device."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from shark.schema.names import FAST
from shark.toolchain.flags import group_of

# The names of operations, in every dialect that IREE imports.
CONVOLUTION = r"conv(?!er)"
_PRODUCT = (
    r"matmul|matvec|vecmat|gemm|[._]b?mm$|addb?mm|linear$|dot|einsum|contract|fully_connected"
)
_OTHER_PRODUCT = r"attention|lstm|gru|rnn|linalg\.generic"
_CHANNELS_FIRST = r"^(torch|onnx)\.|nchw"

_ALLOCATOR = "--device_allocator=caching"
# By default IREE refuses the vectors of a tiled product that is fused with a long row's reduction.
_LONG_VECTORS = "--iree-llvmcpu-max-allowed-number-of-native-vectors=1024"
# Winograd's weights are larger than the model's, and by default would be made again in each call.
_LARGER_WEIGHTS = f"--iree-opt-const-expr-max-size-increase-threshold={64 << 20}"


@dataclass(frozen=True)
class Flags:
    compiler: tuple[str, ...]  # presets too
    runtime: tuple[str, ...]


def choose(operations: Collection[str], export: Sequence[str], shape: str, kind: str) -> Flags:
    """`export` is the export choices that the program was made with, and `kind` the device's."""
    chosen = _for_cpu(operations, shape) if kind == "cpu" else []
    if "winograd" in export:
        chosen.append(_LARGER_WEIGHTS)
    return Flags(tuple(chosen), (_ALLOCATOR,))


def _for_cpu(operations: Collection[str], shape: str) -> list[str]:
    chosen = []
    if convolutions := matching(CONVOLUTION, operations):
        # The change of layout fails on many programs with a dynamic size.
        if shape == "static" and matching(_CHANNELS_FIRST, convolutions):
            chosen.append("nhcw-nhwc")
        chosen.append("img2col")
    if convolutions or matching(f"{_PRODUCT}|{_OTHER_PRODUCT}", operations):
        chosen += ["data-tiling", "weights-once", _LONG_VECTORS]
    return chosen


def matching(pattern: str, operations: Collection[str]) -> list[str]:
    return [name for name in operations if re.search(pattern, name, re.IGNORECASE)]


def written_out(given: Flags, chosen: Flags) -> Flags:
    """`given`, with what was chosen in place of `fast`. A flag that is given beats its rival."""
    kept, own = without_rivals(chosen, given), (flag for flag in given.compiler if flag != FAST)
    return Flags((*kept.compiler, *own), (*kept.runtime, *given.runtime))


def without_rivals(chosen: Flags, given: Flags) -> Flags:
    taken = set(map(group_of, (*given.compiler, *given.runtime)))
    return Flags(
        tuple(flag for flag in chosen.compiler if group_of(flag) not in taken),
        tuple(flag for flag in chosen.runtime if group_of(flag) not in taken),
    )
