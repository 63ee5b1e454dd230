"""Calling iree-compile, and reading what it says."""

import collections
import contextlib
import json
import os
import re
import shutil
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from shark.errors import StageError
from shark.schema.result import CompileCost
from shark.system import process
from shark.system.journal import Journal
from shark.toolchain.flags import REPLACED
from shark.toolchain.tools import Tools

MODULE = "module.vmfb"
DISPATCHES = "dispatches"
LOG = "compile.log"

# The last of IREE's own phases that each of ours takes in. `hal` is where LLVM emits machine code.
_PHASES = {
    "preprocessing": "input",
    "global-optimization": "global optimisation",
    "flow": "dispatch creation",
    "stream": "stream",
    "executable-targets": "code generation",
}
_NOT_THE_MODELS_FAULT = re.compile(
    "out of memory|bad_alloc|Cannot allocate|Permission denied", re.I
)


class Rejected(StageError):
    """The compiler diagnosed the input, and would do so again."""


def compile_module(
    tools: Tools, mlir: Path, flags: Sequence[str], folder: Path, journal: Journal, timed: bool
) -> CompileCost:
    """Write the module and its dispatches' sources to `folder`. `timed`: by phase and pass."""
    statistics, phases = folder / "statistics.json", folder / "phases"
    argv = [tools.path("iree-compile"), mlir, *flags, "-o", folder / MODULE]
    argv += [f"--iree-hal-dump-executable-sources-to={folder / DISPATCHES}"]
    argv += ["--iree-scheduling-dump-statistics-format=json", "--mlir-print-debuginfo"]
    argv += [f"--iree-scheduling-dump-statistics-file={statistics}"]
    if timed:
        argv += ["--mlir-timing", "--mlir-output-format=json", "--mlir-timing-display=tree"]
        argv += [f"--dump-compilation-phases-to={phases}"]
        argv += [f"--mlir-elide-{x}-if-larger=64" for x in ("elementsattrs", "resource-strings")]
    start = time.time()
    finished = process.run(argv, journal)
    diagnostics, _, timing = finished.stderr.partition('[\n{"user"')
    (folder / LOG).write_text(diagnostics[:1_000_000], encoding="utf-8")
    # An unknown pass in a preprocessing pipeline is reported, and the exit status is still 0.
    if finished.status or "PassPipeline Parser" in diagnostics:
        local = diagnostics.replace(f"{folder}/", "").replace(f"{mlir.parent}/", "")
        raise failure(local, finished.status)
    if not (folder / MODULE).exists():
        raise StageError("iree-compile reported success, and wrote no module")
    execution = {}
    with contextlib.suppress(OSError, ValueError, KeyError):
        execution = json.loads(statistics.read_bytes())["stream-aggregate"]["execution"]
    return CompileCost(
        round(finished.seconds, 3),
        finished.peak_bytes,
        (folder / MODULE).stat().st_size,
        execution.get("dispatch-count"),
        execution.get("transient-memory-size"),
        _phase_seconds(phases, start, start + finished.seconds) if timed else {},
        _slowest_passes(f'[{{"user"{timing}') if timing else {},
    )


def succeed(argv: Sequence[object], journal: Journal) -> None:
    """Run the compiler for something other than a case's module."""
    if (finished := process.run(argv, journal)).status:
        raise failure(finished.stderr, finished.status)


def parses(tools: Tools, mlir: Path, journal: Journal) -> bool:
    """The compiler objects to this empty range of phases only once it has parsed its input."""
    argv = [tools.path("iree-compile"), mlir, "--compile-to=start", "-o", os.devnull]
    finished = process.run(argv, journal)
    return not finished.status or "must precede" in finished.stderr


def failure(stderr: str, status: int) -> StageError:
    if unknown := re.search(r"Unknown command line argument '([^'=]+)", stderr):
        instead = f"; use {REPLACED[unknown[1]]}" if unknown[1] in REPLACED else ""
        return StageError(f"this IREE has no flag {unknown[1]}{instead}", "setup")
    stderr = re.sub(r" loc\(.*", "", stderr.replace(":0:0: ", ": "))
    if re.search(r"PassPipeline Parser|: for the --?[\w-]+ option:", stderr):
        return StageError(f"a flag has a wrong value: {process.excerpt(stderr, 1)}", "setup")
    errors = list(dict.fromkeys(re.findall(r"^.*\berror: .*", stderr[:2_000_000], re.MULTILINE)))
    if _NOT_THE_MODELS_FAULT.search(stderr[:2_000_000]):
        return StageError(process.excerpt(stderr), "machine")
    if not errors:
        return StageError(f"iree-compile exited with status {status}\n{process.excerpt(stderr)}")
    message = process.excerpt("\n".join(errors), 3)
    # The linker is a further process, whose failure may be the machine's.
    return StageError(message) if "failed to link" in message else Rejected(message)


def _phase_seconds(dumps: Path, start: float, end: float) -> dict[str, float]:
    """The compiler writes a dump as each phase ends. Pass times overlap, and cannot be summed."""
    seconds = {}
    for theirs, ours in _PHASES.items():
        for dump in dumps.glob(f"*.{theirs}.mlir"):
            seconds[ours], start = dump.stat().st_mtime - start, dump.stat().st_mtime
    shutil.rmtree(dumps, ignore_errors=True)
    seconds["serialisation"] = end - start
    return {phase: round(max(value, 0), 3) for phase, value in seconds.items()}


def _slowest_passes(report: str) -> dict[str, float]:
    def leaves(passes: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        for each in filter(None, passes):
            inner = [x for x in each.get("passes", ()) if x and not x["name"].startswith("(A)")]
            yield from leaves(inner) if inner else [each]

    totals: collections.Counter[str] = collections.Counter()
    with contextlib.suppress(ValueError):
        for each in leaves(json.JSONDecoder().raw_decode(report)[0]):
            if each["name"] not in ("Rest", "Total"):
                totals[each["name"]] += each["wall"]["duration"]
    return {name: round(seconds, 3) for name, seconds in totals.most_common(8)}
