"""Some layers of a model as a benchmark of their own, which needs only IREE's tools."""

import dataclasses
import difflib
import shlex
import statistics
from collections.abc import Collection
from pathlib import Path

from shark.diagnose.candidates import TrialRunner
from shark.errors import UsageError
from shark.graph import Cut, Graph, TensorType
from shark.system import machine, machine_lock
from shark.system.outputs import OutputFolder
from shark.toolchain import compiler, runner
from shark.toolchain.module import Argument, Call

_MLIR, _MODULE, SCRIPT = "layer.mlir", "layer.vmfb", "benchmark.sh"
_CALLS = 6


def extract(trials: TrialRunner, layers: Collection[str], folder: Path) -> float:
    """Write the benchmark, with the model's weights and flags. Returns the seconds of a call."""
    module, journal = trials.module, trials.context.journal
    with machine_lock.shared():
        whole = trials.edited(trials.whole(), "isolate")
        part, staged = trials.cut(whole, _cut(whole.graph, layers)), trials.folder()
        call = Call(part.function, tuple(map(_filled, part.graph.arguments)))
        archives = trials.write_program(part, staged / _MLIR).archives
        binary = trials.compile(part, journal).binary
    with journal.stage("benchmark"), machine_lock.exclusive():
        seconds = statistics.median(runner.time(binary, call, _CALLS, journal)[1:])
    weights = tuple((scope, Path(name)) for scope, name in archives)
    shown = dataclasses.replace(binary, path=Path(_MODULE), archives=weights)
    notes = [
        f"{', '.join(layers)} of {module.entry.manifest.model}",
        f"IREE {module.tools.compiler_version()}, on {module.device.name}",
    ]
    if module.device.machine:
        notes.append(module.device.machine)
    elif module.device.kind == "cpu":
        notes.append(" ".join(machine.cpu_features()))
    lines = [
        "#!/bin/sh",
        *(f"# {' '.join(note.split())}" for note in notes),
        'set -e; cd "$(dirname "$0")"',
        shlex.join(compiler.compile_command(compiler.TOOL, _MLIR, part.flags, _MODULE)),
        shlex.join(shown.command(runner.BENCHMARK_TOOL, call)),
    ]
    (staged / SCRIPT).write_text("\n".join(lines) + "\n", encoding="utf-8")
    (staged / SCRIPT).chmod(0o755)
    OutputFolder(folder, "benchmark", lambda: _written_earlier(folder)).replace_with(staged)
    return seconds


def _written_earlier(folder: Path) -> list[str]:
    ours = (folder / SCRIPT).is_file() and b"\n# IREE " in (folder / SCRIPT).read_bytes()
    return [SCRIPT, _MLIR, "weights.irpa"] if ours else []


def _cut(graph: Graph, layers: Collection[str]) -> Cut:
    """The layers' operations, with those between them. Work on weights alone stays inside."""
    varying = set(graph.varying)
    own = {op for op in varying if graph.ops[op].layer in layers}
    if not own:
        known = {graph.ops[op].layer for op in varying}
        close = difflib.get_close_matches(next(iter(layers)), known)
        hint = f"; close: {', '.join(close)}" if close else ""
        raise UsageError(f"the model has no layer {', '.join(layers)}{hint}")
    # A layer that was fused away, such as a batch norm, has no time and so is in no line.
    for other in sorted(varying - own):
        fed = any(source in own for source, _ in graph.ops[other].operands)
        used = any(source == other for op in own for source, _ in graph.ops[op].operands)
        if fed and used:
            own.add(other)
    return graph.cut(graph.part(own).outputs, graph.cut_points(varying - own))


def _filled(kind: TensorType | None) -> Argument:
    """Time does not depend on values, and zeros are valid indices."""
    if not kind or None in kind.dims:
        raise UsageError("the layer takes a tensor whose size is known only as the model runs")
    value = 0.5 if "f" in kind.element else 0
    return Argument("x".join(map(str, [*kind.dims, kind.element])), value)
