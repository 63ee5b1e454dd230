"""The order of the search: cuts, flags, simpler parts, and the same in what IREE makes of them."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from shark.diagnose.candidates import MLIR, Candidate, Failing, for_any_input
from shark.diagnose.reduce.cutting import Cutter, cut_down
from shark.diagnose.reduce.search import Search
from shark.errors import StageError
from shark.graph import Value
from shark.schema import tensors
from shark.schema.entry import Tensor
from shark.schema.inputs import element_bytes
from shark.schema.row import Tolerance
from shark.schema.tensors import Array
from shark.toolchain import compiler
from shark.verify.compare import accepts

_LINALG, _DISPATCHES = "input", "dispatch-creation"  # as the compiler's --compile-to has them
_FRAMEWORK_DIALECTS = ("torch", "onnx", "tm_tensor", "stablehlo", "chlo", "tosa")
# A program that is no longer, and has no more data, fits in a bug report as it is.
_SHORT_LINES, _SMALL_BYTES = 20, 32_000
_LEAST_SIZES = (2, 8, 32)  # a size of 1 is folded away, which makes another program of it
_MOST_OPS = 60  # of a program whose parts are each worth a trial


def search_all(search: Search) -> None:
    _drop_calls(search)
    if base := _isolated(search):
        cut_down(search, base)
    _drop_calls(search)
    _drop_flags(search)
    if not search.best.graph.ops:  # no edit has worked
        return
    if search.judge.by_framework:  # the other edits change the values, or go where it has none
        _weights_to_inputs(search)
        _fold_constants(search)
    else:
        _simplify(search)
        if any(op.name.startswith(_FRAMEWORK_DIALECTS) for op in search.best.graph.ops):
            _descend(search, _LINALG)
        if _dispatch_count(search, search.best) > 1:
            _descend(search, _DISPATCHES)
    search.attempt("drop locations", search.edited(search.best, "anonymise"))


def _isolated(search: Search) -> Candidate | None:
    """The function that fails, by itself. A compile does not say which of several that is."""
    if search.best.graph.ops:
        return search.best
    functions = search.trials.module.program.functions
    if search.runs or len(functions) < 2:
        return search.edited(search.best, "isolate")
    each = (dataclasses.replace(search.best, function=name) for name in functions)
    alone = ((True, search.edited(candidate, "isolate")) for candidate in each)
    return search.best if search.first("keep one function", alone) else None


def _drop_calls(search: Search) -> None:
    """All the earlier calls, and then ever shorter runs of them."""
    graph = search.best.graph
    if search.judge.by_framework and (graph.has_state or not graph.ops):
        return  # the framework's values hold only after those very calls
    size = len(search.best.earlier)
    while size:
        starts = range(0, len(search.best.earlier), size)
        fewer = ((True, _without_calls(search.best, start, start + size)) for start in starts)
        if not search.first("drop earlier calls", fewer):
            size //= 2


def _without_calls(candidate: Candidate, start: int, end: int) -> Candidate:
    right = {
        value: dataclasses.replace(each, earlier=each.earlier[:start] + each.earlier[end:])
        for value, each in candidate.right.items()
    }
    earlier = candidate.earlier[:start] + candidate.earlier[end:]
    return dataclasses.replace(candidate, earlier=earlier, right=right)


def _drop_flags(search: Search) -> None:
    """All but those that name the device."""
    needed = search.trials.module.device.backend.flags

    def without(dropped: Sequence[str]) -> Candidate:
        flags = tuple(flag for flag in search.best.flags if flag not in dropped)
        run_flags = tuple(flag for flag in search.best.run_flags if flag not in dropped)
        return dataclasses.replace(search.best, flags=flags, run_flags=run_flags)

    left = [flag for flag in (*search.best.flags, *search.best.run_flags) if flag not in needed]
    if len(left) > 1 and search.attempt("drop every flag", without(left)):
        return
    while flag := search.first("drop a flag", ((each, without([each])) for each in left)):
        left = left[left.index(flag) + 1 :]


def _simplify(search: Search) -> None:
    _drop_weights(search)
    _fold_constants(search)
    _skip_ops(search)
    shapes = [each.shape for each in search.best.inputs or ()]
    if not search.best.earlier:  # whose sizes may not be equal where these are
        search.attempt("drop an input", search.edited(search.best, "share sizes", shapes))
    _empty_bodies(search)
    # What is left of the head, such as sizes and fills, becomes arguments.
    while search.best.graph.lines > _SHORT_LINES and len(search.best.graph.ops) <= _MOST_OPS:
        if not search.first("turn a value into an input", _with_an_input(search)):
            break
    _shrink_shapes(search)


def _drop_weights(search: Search) -> None:
    """Where nothing is run an argument costs nothing, and otherwise a splat costs least."""
    if not search.runs:
        _weights_to_inputs(search)
    if weights := _weights(search.best):
        search.attempt("turn weights into splats", search.edited(search.best, "splat", weights))
    _weights_to_inputs(search)
    while 1 < len(weights := _weights(search.best)) <= _MOST_OPS:
        each = ((True, search.edited(search.best, "splat", [op])) for op in weights)
        if not search.first("turn a weight into a splat", each):
            break


def _weights(candidate: Candidate) -> list[int]:
    return [index for index, op in enumerate(candidate.graph.ops) if op.weight]


def _weights_to_inputs(search: Search) -> None:
    graph, prepared = search.best.graph, set(_weights(search.best))
    for index, op in enumerate(graph.ops):  # such as a cast to torch's own tensor type
        if not op.computes and any(source in prepared for source, _ in op.operands):
            prepared.add(index)
    if prepared:
        cut = graph.cut(graph.outputs, graph.tensors(prepared), graph.computing)
        search.attempt("turn weights into inputs", Cutter(search, search.best).candidate(cut))


def _fold_constants(search: Search) -> None:
    folded = search.edited(search.best, "canonicalise")
    if folded and folded.graph.lines < search.best.graph.lines:
        search.attempt("fold constants", folded)


def _skip_ops(search: Search) -> None:
    """Join the ends of a chain, where the operations between them have no part in the failure."""
    end = len(search.best.graph.ops)
    while end and 2 < len(search.best.graph.computing) <= _MOST_OPS:
        ops = [op for op in reversed(search.best.graph.computing) if op < end]
        skipped = ((op + 1, search.edited(search.best, "skip", op)) for op in ops)
        end = search.first("skip an operation", skipped) or 0


def _with_an_input(search: Search) -> Iterator[tuple[Value, Candidate | None]]:
    cutter, graph = Cutter(search, search.best), search.best.graph
    values = graph.tensors(range(len(graph.ops)))
    if not search.runs:
        values += graph.scalars
    cuts = {x: graph.cut(graph.outputs, [x]) for x in values if x not in graph.outputs}
    for value in sorted(cuts, key=lambda each: len(cuts[each].ops)):
        if len(cuts[value].ops) < len(graph.ops) - 1:
            yield value, cutter.candidate(cuts[value])


def _empty_bodies(search: Search) -> None:
    """Leave out scalar operations, from the end, in ever shorter runs."""

    def bypassed(end: int, size: int) -> Iterator[tuple[int, Candidate | None]]:
        for stop in range(min(end, search.best.graph.bypassable), 0, -size):
            start = max(0, stop - size)
            yield start, search.edited(search.best, "bypass", list(range(start, stop)))

    size = search.best.graph.bypassable // 2
    while size:
        end = search.best.graph.bypassable
        while end:
            end = search.first("simplify a loop's body", bypassed(end, size)) or 0
        size = min(size // 2, max(1, search.best.graph.bypassable // 2))


def _shrink_shapes(search: Search) -> None:
    """All sizes at once. Then, while there is much data, each by itself."""

    def shrink(sizes: list[int]) -> None:
        smaller = (search.edited(search.best, "shrink", sizes, least) for least in _LEAST_SIZES)
        search.first("shrink shapes", ((True, _sliced(search, x)) for x in smaller if x))

    if len(search.best.graph.ops) <= _MOST_OPS:
        shrink(_free_sizes(search.best))
        for size in _free_sizes(search.best):
            if _data_bytes(search.found[-1]) > _SMALL_BYTES:
                shrink([size])


def _free_sizes(candidate: Candidate) -> list[int]:
    """A dynamic size that equals a static one may have to, and the verifier cannot tell."""
    dynamic = {
        size
        for kind, tensor in zip(candidate.graph.arguments, candidate.inputs or (), strict=False)
        for dim, size in zip(kind.dims if kind else (), tensor.shape, strict=False)
        if dim is None
    }
    return [x for x in candidate.graph.sizes if x not in dynamic and x > _LEAST_SIZES[0]]


def _sliced(search: Search, candidate: Candidate) -> Candidate:
    """With the first corner of each input, as large as its argument now is."""

    def corners(inputs: Sequence[Tensor]) -> Iterator[Array]:
        for kind, tensor in zip(candidate.graph.arguments, inputs, strict=True):
            corner = [slice(size) for size in (kind.dims if kind else ())]
            yield tensors.load(Path(), tensor)[(*corner, ...)]

    return candidate.with_inputs(lambda inputs: search.trials.saved(corners(inputs)))


def _descend(search: Search, phase: str) -> None:
    """Go on in a later phase's IR. Stay there if that has fewer dispatches, or is no larger."""
    upper = search.found[-1]
    below = dataclasses.replace(search, found=[upper])
    if not below.attempt(f"lower to {phase}", _lowered(search, search.best, phase)):
        return
    if upper.right and (lowered := below.found[-1].right):
        # If the reference's answer has changed, the lowering itself is wrong, and must stay in.
        before, after = (tensors.load(Path(), each.golden) for each in (upper.right, lowered))
        if not accepts(after, before, Tolerance(0, search.best.atol)):
            return
    cut_down(below, below.best)
    _simplify(below)
    if _excess(below.found[-1]) <= _excess(upper) or (
        0 < _dispatch_count(search, below.best) < _dispatch_count(search, search.best)
    ):
        search.found.append(below.found[-1])
        _drop_flags(search)


def _data_bytes(failing: Failing) -> int:
    """Of the inputs, and of the outputs and the golden that a reproducer keeps."""
    data = [*(failing.candidate.inputs or ()), *failing.outputs]
    data += [tensor for call in failing.candidate.earlier for tensor in call.inputs]
    if failing.right:
        data.append(failing.right.golden)
    return sum(math.prod(each.shape) * element_bytes(each.type) for each in data)


def _excess(failing: Failing) -> float:
    """How many times too large it is for a bug report. 1 if it is not."""
    return max(1, failing.candidate.graph.lines / _SHORT_LINES, _data_bytes(failing) / _SMALL_BYTES)


def _dispatch_count(search: Search, candidate: Candidate) -> int:
    """0 if the compiler does not get so far."""
    lowered = _lowered(search, candidate, _DISPATCHES)
    return sum(op.name.startswith("flow.dispatch") for op in lowered.graph.ops) if lowered else 0


def _lowered(search: Search, candidate: Candidate, phase: str) -> Candidate | None:
    trials = search.trials
    mlir = trials.folder() / MLIR
    flags = [*candidate.flags, f"--compile-to={phase}", "--mlir-print-debuginfo"]
    try:
        compiler.compile_file(trials.module.tools, candidate.mlir, flags, mlir, search.journal())
        compiler.require_module(mlir)
    except StageError:
        return None
    lowered = dataclasses.replace(
        candidate, mlir=mlir, flags=for_any_input(candidate.flags), lowered=True
    )
    return search.edited(lowered, "isolate")
