"""A tiny program taken through every stage, to tell whether a device or a build works at all."""

import dataclasses
import functools
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from shark.errors import StageError
from shark.pipeline import run_case
from shark.report import terminal
from shark.schema import tensors
from shark.schema.case import Build, Case
from shark.schema.entry import FORMAT, Entry, InputSet, Manifest, Program
from shark.schema.result import CaseResult
from shark.schema.row import Row
from shark.settings import Settings
from shark.store import manifests
from shark.store.cache import Cache
from shark.system.outputs import OutputFolder
from shark.toolchain import devices, launch
from shark.toolchain.tools import Tools

_ROW = Row("doctor", "mlir", timeout=120)
_PROGRAM = """func.func @main(%a: tensor<32x32xf32>, %b: tensor<32x32xf32>) -> tensor<32x32xf32> {
  %zero = arith.constant dense<0.0> : tensor<32x32xf32>
  %0 = linalg.matmul ins(%a, %b : tensor<32x32xf32>, tensor<32x32xf32>)
    outs(%zero : tensor<32x32xf32>) -> tensor<32x32xf32>
  %1 = arith.addf %0, %a : tensor<32x32xf32>
  return %1 : tensor<32x32xf32>
}"""


def try_build(build: Build, settings: Settings) -> CaseResult:
    """Whether a build works at all. It leaves nothing behind."""
    with tempfile.TemporaryDirectory() as scratch:
        plain = Settings(local_tank_cache=settings.cache_dir, cache_limit=settings.cache_limit)
        return _try(build, plain, Path(scratch))


def try_device(kind: str, settings: Settings, folder: Path) -> str:
    """Compile, run, compare and time. Returns any problem, whose files go to `folder`."""
    with tempfile.TemporaryDirectory() as scratch:
        settings = dataclasses.replace(
            settings,
            device=(kind,),
            dispatch_benchmarks=(),
            dispatch_benchmarks_dir=Path(scratch),
            save_fails=True,
            repro_dir=folder,
        )
        result = _try(Build(device=kind, iree=settings.iree_dir), settings, folder)
    if result.red:
        return terminal.failure(result)
    if not (result.profile and result.profile.dispatches):
        return f"{kind} runs the program, and cannot time its dispatch"
    return ""


def try_runner(build: Build, settings: Settings) -> tuple[str, bool]:
    """A line on a device that is emulated or elsewhere, and whether anything there is broken."""
    if build.runner == "qemu":  # which may be absent, as a GPU may
        try:
            _, emulator = launch.qemu(build.triple, build.target or "", build.features)
        except StageError as error:
            return str(error), False
        return f"{emulator}: for checks, and never for timings", False
    if (result := try_build(build, settings)).outcome != "passed":
        return f"FAILS: {'; '.join(result.message.splitlines()[:2])}", result.red
    return f"{result.device_name}: compiles and runs", False


def write_reports(problems: Mapping[str, str], tools: Tools, root: Path) -> None:
    """For each kind of device, all else that it takes to understand its problem from afar."""

    def of_earlier_release() -> list[str]:
        files = (root / f"{kind}.txt" for kind in devices.BACKENDS)
        return [x.name for x in files if x.is_file() and b"\nmemory_bytes: " in x.read_bytes()]

    folder = OutputFolder(root, "doctor", of_earlier_release)
    for kind, problem in problems.items():
        facts = {**launch.LOCAL.describe(), "IREE": tools.compiler_version(), "host": ""}
        lines = [problem, "", *(f"{name}: {value}" for name, value in facts.items() if value)]
        lines += ["", devices.dump(kind, functools.partial(launch.LOCAL.dump_devices, tools))]
        folder.write(f"{kind}.txt", "\n".join(lines).encode())


def _try(build: Build, settings: Settings, results: Path) -> CaseResult:
    with ExitStack() as held:
        scratch = Path(held.enter_context(tempfile.TemporaryDirectory()))
        entry = _entry(Cache(scratch), held)
        return run_case(Case(_ROW, "static", build), settings, entry=entry, results=results)


def _entry(cache: Cache, held: ExitStack) -> Entry:
    with cache.scratch() as scratch, cache.filling(slot := cache.built_slot(_ROW.folder)):
        (scratch / "static.mlir").write_text(_PROGRAM, encoding="utf-8")
        a, b = np.random.default_rng(0).integers(-4, 5, (2, 32, 32)).astype(np.float32)
        arrays = {"a": a, "b": b, "result": a @ b + a}
        *inputs, golden = (tensors.save(scratch, f"{x}.bin", x, arrays[x]) for x in arrays)
        program = Program("static.mlir", "main", "auto", None, (InputSet((*inputs,), (golden,)),))
        manifest = Manifest(FORMAT, _ROW.name, _ROW.framework, {"static": program})
        return manifests.seal(cache, scratch, manifest, slot, held)
