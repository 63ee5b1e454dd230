"""The order of the search: the model's own operations first, then what IREE makes of them."""

import dataclasses
from pathlib import Path

from shark.diagnose.reduce import simplifying
from shark.diagnose.reduce.cutting import cut_down
from shark.diagnose.reduce.lab import for_any_input
from shark.diagnose.reduce.search import Search
from shark.diagnose.reduce.specimen import MLIR, Specimen
from shark.errors import StageError
from shark.schema import tensors
from shark.schema.row import Tolerance
from shark.toolchain import compiler
from shark.verify.compare import accepts

_LINALG, _DISPATCHES = "input", "dispatch-creation"  # as the compiler's --compile-to has them
_FRAMEWORK_DIALECTS = ("torch", "onnx", "tm_tensor", "stablehlo", "chlo", "tosa")


def search_all(search: Search) -> None:
    if base := _isolated(search):
        cut_down(search, base)
    simplifying.drop_flags(search)
    if not search.best.outline.steps:  # no edit has worked
        return
    _simplify(search)
    if any(step.name.startswith(_FRAMEWORK_DIALECTS) for step in search.best.outline.steps):
        _descend(search, _LINALG)
    if _dispatch_count(search, search.best) > 1:
        _descend(search, _DISPATCHES)
    search.attempt("drop locations", search.edited(search.best, "anonymise"))


def _isolated(search: Search) -> Specimen | None:
    """The function that fails, by itself. A compile does not say which of several that is."""
    functions = search.lab.original.module.program.functions
    if search.lab.runs or len(functions) < 2:
        return search.edited(search.best, "isolate")
    each = (dataclasses.replace(search.best, function=name) for name in functions)
    alone = ((True, search.edited(specimen, "isolate")) for specimen in each)
    return search.best if search.first("keep one function", alone) else None


def _simplify(search: Search) -> None:
    simplifying.drop_weights(search)
    simplifying.fold_constants(search)
    simplifying.skip_steps(search)
    simplifying.share_sizes(search)
    simplifying.empty_bodies(search)
    simplifying.drop_preparations(search)
    simplifying.shrink_shapes(search)


def _descend(search: Search, phase: str) -> None:
    """Go on in a later phase's IR. Stay there if that has fewer dispatches, or is no larger."""
    upper, below = search.best, search.branch()
    if not below.attempt(f"lower to {phase}", _lowered(search, upper, phase)):
        return
    if not _same_answer(upper, below.best):
        return
    cut_down(below, below.best)
    _simplify(below)
    lower = below.best
    if lower.excess <= upper.excess or (
        0 < _dispatch_count(search, lower) < _dispatch_count(search, upper)
    ):
        search.found.append(lower)
        simplifying.drop_flags(search)


def _same_answer(upper: Specimen, lower: Specimen) -> bool:
    """If the reference's answer has changed, the lowering itself is wrong, and it must stay in."""
    before, after = (each.evidence and each.evidence.wrong for each in (upper, lower))
    if not (before and after):
        return True
    goldens = (tensors.load(Path(), each.golden) for each in (after, before))
    return accepts(next(goldens), next(goldens), Tolerance(0, before.atol))


def _dispatch_count(search: Search, specimen: Specimen) -> int:
    """0 if the compiler does not get so far."""
    lowered = _lowered(search, specimen, _DISPATCHES)
    steps = lowered.outline.steps if lowered else ()
    return sum(step.name.startswith("flow.dispatch") for step in steps)


def _lowered(search: Search, specimen: Specimen, phase: str) -> Specimen | None:
    lab = search.lab
    mlir = lab.folder() / MLIR
    flags = [*specimen.flags, f"--compile-to={phase}", "--mlir-print-debuginfo"]
    try:
        tools = lab.original.module.tools
        compiler.compile_file(tools, specimen.mlir, flags, mlir, search.journal())
        compiler.require_module(mlir)
    except StageError:
        return None
    lowered = dataclasses.replace(
        specimen, mlir=mlir, flags=for_any_input(specimen.flags), lowered=True
    )
    return search.edited(lowered, "isolate")
