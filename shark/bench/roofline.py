"""The most arithmetic and memory traffic that a device sustains, and dispatches against those."""

import dataclasses
import timeit
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from shark.bench import cost
from shark.bench.profile import dispatch_sources
from shark.frontends.protocol import call_worker
from shark.schema.entry import Program
from shark.schema.result import Dispatch, Profile
from shark.system import machine_lock
from shark.system.journal import Journal
from shark.toolchain import compiler, flags, operators, runner
from shark.toolchain.module import Argument, Call, Module

_REPEATS = 7
_PROBES = """
func.func @multiply(%a: tensor<NxNxf32>, %b: tensor<NxNxf32>, %c: tensor<NxNxf32>)
    -> tensor<NxNxf32> {
  %0 = linalg.matmul ins(%a, %b : tensor<NxNxf32>, tensor<NxNxf32>)
                     outs(%c : tensor<NxNxf32>) -> tensor<NxNxf32>
  return %0 : tensor<NxNxf32>
}
func.func @add(%a: tensor<Mxf32>, %b: tensor<Mxf32>) -> tensor<Mxf32> {
  %0 = arith.addf %a, %b : tensor<Mxf32>
  return %0 : tensor<Mxf32>
}
"""


@dataclass(frozen=True)
class Peaks:
    flops: float  # f32, a second
    bandwidth: float  # bytes a second
    method: str


def measure_peaks(module: Module, scratch: Path, journal: Journal) -> Peaks:
    if module.device.kind != "cpu" or module.binary.runner.remote:
        return _with_iree(module, scratch, journal)
    threads = flags.threads(module.device, module.run_flags)
    with machine_lock.exclusive():
        return call_worker("shark.bench.roofline:with_numpy", Peaks, scratch, journal, threads)


def with_numpy(threads: int) -> Peaks:
    """On a CPU, a tuned BLAS comes closer to the hardware's limit than any compiled kernel."""
    import numpy as np

    def best(work: Callable[[], object]) -> float:
        return min(timeit.repeat(work, number=1, repeat=_REPEATS))

    side = 1536
    squares = [np.ones((3, side, side), np.float32) for _ in range(threads)]
    vectors = [np.ones((2, max(2**26 // threads, 2**22)), np.float32) for _ in range(threads)]
    with ThreadPoolExecutor(threads) as pool:
        multiply = best(lambda: list(pool.map(lambda x: np.matmul(x[0], x[1], out=x[2]), squares)))
        add = best(lambda: list(pool.map(lambda x: np.add(x[0], x[1], out=x[0]), vectors)))
    moved = sum(3 * each[0].nbytes for each in vectors)
    method = f"NumPy's matmul and add on {threads} threads, best of {_REPEATS}"
    return Peaks(threads * 2 * side**3 / multiply, moved / add, method)


def _with_iree(module: Module, scratch: Path, journal: Journal) -> Peaks:
    side, length = (256, 2**20) if module.device.software else (4096, 2**26)
    if module.device.kind == "cpu":  # a board's
        side, length = 512, 2**23
    mlir, probes = scratch / "probes.mlir", scratch / "probes.vmfb"
    mlir.write_text(_PROBES.replace("N", str(side)).replace("M", str(length)))
    chip = [flag for flag in module.compile_flags if flag.startswith("--iree-llvmcpu-target-")]
    options = flags.compile_flags(Program("", "", "auto", None, ()), "auto", module.device, chip)
    with machine_lock.shared():
        compiler.compile_file(module.tools, mlir, options, probes, journal)
    binary = dataclasses.replace(module.binary, path=probes, run_flags=(), archives=())

    def best(function: str, shapes: list[str]) -> float:
        call = Call(function, tuple(Argument(f"{shape}xf32", 1) for shape in shapes))
        return min(runner.time(binary, call, _REPEATS, journal))

    with machine_lock.exclusive():
        multiply, add = best("multiply", [f"{side}x{side}"] * 3), best("add", [str(length)] * 2)
    method = f"IREE's own matmul and add, best of {_REPEATS}: a floor for the hardware's limits"
    return Peaks(2 * side**3 / multiply, 12 * length / add, method)


@dataclass(frozen=True)
class Point:
    """One dispatch. FLOPs and bytes are for one call of it, and times for all of its calls."""

    dispatch: Dispatch
    flops: float | None  # None: it holds an operator that has no rule
    bytes: int
    bound: str = ""  # compute or memory
    lost_seconds: float | None = None  # beyond the time that it would take at the roof


def place(
    profile: Profile, module: Module, peaks: Peaks, rules: Mapping[str, cost.Rule]
) -> list[Point]:
    """The profile's dispatches, those that lose most time first."""
    sources = {source.name: source for source in dispatch_sources(module)}
    points = []
    for dispatch in profile.dispatches:
        if dispatch.name not in sources:
            continue
        listing = operators.read(sources[dispatch.name].path)
        total = cost.total_of([cost.cost_of(op, rules) for op in listing.operators])
        if total.uncounted:
            points.append(Point(dispatch=dispatch, flops=None, bytes=listing.bound_bytes))
            continue
        computing, moving = total.flops / peaks.flops, listing.bound_bytes / peaks.bandwidth
        lost = max(dispatch.seconds - dispatch.calls * max(computing, moving), 0)
        bound = "compute" if computing >= moving else "memory"
        point = Point(
            dispatch=dispatch,
            flops=total.flops,
            bytes=listing.bound_bytes,
            bound=bound,
            lost_seconds=lost,
        )
        points.append(point)
    return sorted(points, key=lambda x: -1 if x.lost_seconds is None else x.lost_seconds)[::-1]
