"""Some layers of a model as a benchmark of their own, which needs only IREE's tools."""

import difflib
import shlex
import statistics
from collections.abc import Collection
from pathlib import Path

from shark.errors import UsageError
from shark.frontends.weights import copy_weights
from shark.pipeline.context import Context
from shark.schema.entry import SCOPE
from shark.system import machine, quiet
from shark.toolchain import compiler, slicing, timer
from shark.toolchain.module import Module, run_command
from shark.toolchain.slicing import Graph, Value

_MLIR, _WEIGHTS, _MODULE, SCRIPT = "layer.mlir", "weights.irpa", "layer.vmfb", "benchmark.sh"
_CALLS = 6


def extract(module: Module, layers: Collection[str], folder: Path, context: Context) -> float:
    """Write the benchmark, with the model's weights and flags. Returns the seconds of a call."""
    function, journal = module.program.function, context.journal
    graph = slicing.read_graph(module.mlir, function)
    nodes, sources, results = _cut(graph, layers)
    folder.mkdir(parents=True, exist_ok=True)
    used = slicing.write_slice(module.mlir, function, nodes, sources, results, {}, folder / _MLIR)
    if used and module.weights:
        copy_weights(module.weights, used, folder / _WEIGHTS)
    inputs = [f"--input={_filled(graph.type_of(source))}" for source in sources]

    def run(tool: Path, place: Path) -> list[str]:
        weights = [f"--parameters={SCOPE}={place / _WEIGHTS}"] if used else []
        flags = [*weights, *module.run_flags, f"--function={function}", *inputs]
        return run_command(tool, place / _MODULE, module.device, flags)

    build = compiler.compile_command(compiler.TOOL, _MLIR, module.compile_flags, _MODULE)
    notes = [
        f"{', '.join(layers)} of {module.entry.manifest.model}",
        f"IREE {module.tools.compiler_version()}, on {module.device.name}",
        *([" ".join(machine.cpu_features())] if module.device.kind == "cpu" else []),
    ]
    lines = [
        "#!/bin/sh",
        *(f"# {' '.join(x.split())}" for x in notes),
        'set -e; cd "$(dirname "$0")"',
    ]
    lines += [shlex.join(build), shlex.join(run(Path(timer.TOOL), Path()))]
    (folder / SCRIPT).write_text("\n".join(lines) + "\n", encoding="utf-8")
    (folder / SCRIPT).chmod(0o755)
    with journal.stage("benchmark"), context.cache.scratch() as scratch:
        (scratch / _WEIGHTS).symlink_to((folder / _WEIGHTS).absolute())
        with quiet.working():
            mlir, output = folder / _MLIR, scratch / _MODULE
            compiler.compile_file(module.tools, mlir, module.compile_flags, output, journal)
        with quiet.timing():
            timed = timer.time_calls(run(module.tools.path(timer.TOOL), scratch), _CALLS, journal)
    return statistics.median(timed.samples[1:])


def _cut(graph: Graph, layers: Collection[str]) -> tuple[set[int], list[Value], list[Value]]:
    """The layers' nodes, with those between them. Also what goes in, and what comes out."""
    varying = graph.varying() - {-1}
    own = {n for n in varying if graph.nodes[n].layer in layers}
    if not own:
        known = {graph.nodes[n].layer for n in varying}
        close = difflib.get_close_matches(next(iter(layers)), known)
        hint = f"; close: {', '.join(close)}" if close else ""
        raise UsageError(f"the model has no layer {', '.join(layers)}{hint}")
    # A layer that was fused away, such as a batch norm, has no time and so is in no line.
    for n in sorted(varying - own):
        node = graph.nodes[n]
        fed = any(source in own for source, _ in node.operands)
        used = any(source == n for x in own for source, _ in graph.nodes[x].operands)
        if fed and used:
            own.add(n)
    outside = (x for n, node in enumerate(graph.nodes) if n not in own for x in node.operands)
    results = sorted({x for x in (*outside, *graph.outputs) if x[0] in own})
    results = [x for x in results if slicing.tensor_of(graph.type_of(x))]
    taken = {x for n in own for x in graph.nodes[n].operands if x[0] in varying - own}
    stops = {x for x in taken if slicing.tensor_of(graph.type_of(x))}
    return *graph.upstream(results, stops), results


def _filled(kind: str) -> str:
    """Time does not depend on values, and zeros are valid indices."""
    tensor = slicing.tensor_of(kind)
    if not tensor or "?" in tensor[1]:
        raise UsageError(f"the layer takes a {kind}, whose size is known only as the model runs")
    element, dims = tensor
    return "x".join([*dims, element]) + ("=0.5" if "f" in element else "=0")
