"""Where a module calls each dispatch. IREE merges identical ones, which keep the first's layer."""

import collections
from pathlib import Path
from typing import Any

from iree.compiler import ir

from shark.system.journal import Journal
from shark.toolchain import compiler
from shark.toolchain.dispatches import layers_in
from shark.toolchain.module import Module


def call_sites(module: Module, scratch: Path, journal: Journal) -> dict[str, list[tuple[str, ...]]]:
    """For each dispatch, the layers of each of its calls. Those at load are left out."""
    scheduled = scratch / "stream.mlir"
    flags = [*module.compile_flags, "--compile-to=stream", "--mlir-print-debuginfo"]
    compiler.compile_file(module.tools, module.mlir, flags, scheduled, journal)
    sites = collections.defaultdict(list)

    def visit(op: Any) -> Any:
        if op.name == "util.initializer":
            return ir.WalkResult.SKIP
        if op.name == "stream.cmd.dispatch":
            name = ir.SymbolRefAttr(op.attributes["entry_points"][0]).value[-1]
            sites[name].append(layers_in(str(op.location)))
        return ir.WalkResult.ADVANCE

    with ir.Context():
        parsed = ir.Module.parse(scheduled.read_text(encoding="utf-8"))
        parsed.operation.walk(visit, ir.WalkOrder.PRE_ORDER)
    return dict(sites)
