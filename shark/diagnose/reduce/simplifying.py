"""Making a few failing steps simpler: their flags, weights, bodies and shapes."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

from shark.diagnose.reduce.cutter import Cutter
from shark.diagnose.reduce.outline import Value
from shark.diagnose.reduce.search import Search
from shark.diagnose.reduce.specimen import SHORT_LINES, SMALL_BYTES, Specimen
from shark.schema import tensors

_LEAST_SIZES = (2, 8, 32)  # a size of 1 is folded away, which makes another program of it
_MOST_STEPS = 60  # of a program whose parts are each worth a trial


def drop_flags(search: Search) -> None:
    """All but those that name the device."""
    needed = search.lab.original.module.device.backend.flags

    def without(dropped: Sequence[str]) -> Specimen:
        best = search.best
        flags, run_flags = (
            tuple(flag for flag in each if flag not in dropped)
            for each in (best.flags, best.run_flags)
        )
        return dataclasses.replace(best, flags=flags, run_flags=run_flags, evidence=None)

    left = [flag for flag in (*search.best.flags, *search.best.run_flags) if flag not in needed]
    if len(left) > 1 and search.attempt("drop every flag", without(left)):
        return
    while flag := search.first("drop a flag", ((each, without([each])) for each in left)):
        left = left[left.index(flag) + 1 :]


def drop_weights(search: Search) -> None:
    """Where nothing is run an argument costs nothing, and otherwise a splat costs least."""
    if not search.lab.runs:
        _weights_to_inputs(search)
    if weights := _weights(search.best):
        search.attempt("turn weights into splats", search.edited(search.best, "splat", weights))
    _weights_to_inputs(search)
    while 1 < len(weights := _weights(search.best)) <= _MOST_STEPS:
        each = ((True, search.edited(search.best, "splat", [step])) for step in weights)
        if not search.first("turn a weight into a splat", each):
            break


def _weights(specimen: Specimen) -> list[int]:
    return [index for index, step in enumerate(specimen.outline.steps) if step.weight]


def _weights_to_inputs(search: Search) -> None:
    outline = search.best.outline
    prepared = set(_weights(search.best))
    for index, step in enumerate(outline.steps):  # such as a cast to torch's own tensor type
        if not step.working and any(x in prepared for x, _ in step.operands):
            prepared.add(index)
    if prepared:
        cut = outline.cut(outline.outputs, outline.tensors(prepared), outline.working)
        search.attempt("turn weights into inputs", Cutter(search, search.best).specimen(cut))


def fold_constants(search: Search) -> None:
    folded = search.edited(search.best, "canonicalise")
    if folded and folded.lines < search.best.lines:
        search.attempt("fold constants", folded)


def skip_steps(search: Search) -> None:
    """Join the ends of a chain, where the steps between them have no part in the failure."""
    end = len(search.best.outline.steps)
    while 2 < len(search.best.outline.working) <= _MOST_STEPS:
        steps = [step for step in reversed(search.best.outline.working) if step < end]
        skipped = ((step + 1, search.edited(search.best, "skip", step)) for step in steps)
        if not (end := search.first("skip an operation", skipped) or 0):
            return


def share_sizes(search: Search) -> None:
    """Do without the arguments that are there only to give a dynamic size."""
    shapes = [each.shape for each in search.best.inputs]
    search.attempt("drop an input", search.edited(search.best, "share sizes", shapes))


def drop_preparations(search: Search) -> None:
    """Turn what is left of the head, such as sizes and fills, into arguments."""
    while search.best.lines > SHORT_LINES and len(search.best.outline.steps) <= _MOST_STEPS:
        if not search.first("turn a value into an input", _with_an_input(search)):
            return


def _with_an_input(search: Search) -> Iterator[tuple[Value, Specimen | None]]:
    cutter, outline = Cutter(search, search.best), search.best.outline
    values = outline.tensors(range(len(outline.steps)))
    if not search.lab.runs:
        values += outline.numbers
    cuts = {x: outline.cut(outline.outputs, [x]) for x in values if x not in outline.outputs}
    for value in sorted(cuts, key=lambda each: len(cuts[each].steps)):
        if len(cuts[value].steps) < len(outline.steps) - 1:
            yield value, cutter.specimen(cuts[value])


def empty_bodies(search: Search) -> None:
    """Leave out scalar operations, in ever shorter runs."""
    size = search.best.outline.bypassable // 2
    while size:
        end = search.best.outline.bypassable
        while end := search.first("simplify a loop's body", _bypassed(search, end, size)) or 0:
            end = min(end, search.best.outline.bypassable)
        size = min(size // 2, max(1, search.best.outline.bypassable // 2))


def _bypassed(search: Search, end: int, size: int) -> Iterator[tuple[int, Specimen | None]]:
    """From the end, each with the position at which to go on."""
    best = search.best
    for stop in range(end, 0, -size):
        start = max(0, stop - size)
        yield start, search.edited(best, "bypass", list(range(start, stop)))


def shrink_shapes(search: Search) -> None:
    """All sizes at once. Then, while there is much data, each by itself."""
    if len(search.best.outline.steps) > _MOST_STEPS:
        return
    _shrink(search, _free_sizes(search.best))
    for size in _free_sizes(search.best):
        if search.best.data_bytes > SMALL_BYTES:
            _shrink(search, [size])


def _free_sizes(specimen: Specimen) -> list[int]:
    """A dynamic size that equals a static one may have to, and the verifier cannot tell."""
    pairs = zip(specimen.outline.arguments, specimen.inputs, strict=False)
    dynamic = {
        size
        for form, tensor in pairs
        for dim, size in zip(form.dims if form else (), tensor.shape, strict=False)
        if dim is None
    }
    return [x for x in specimen.outline.sizes if x not in dynamic and x > _LEAST_SIZES[0]]


def _shrink(search: Search, sizes: list[int]) -> None:
    best = search.best
    smaller = (search.edited(best, "shrink", sizes, least) for least in _LEAST_SIZES)
    search.first("shrink shapes", ((True, _sliced(search, each)) for each in smaller if each))


def _sliced(search: Search, specimen: Specimen) -> Specimen:
    """With the first corner of each input, as large as its argument now is."""
    corners = []
    for form, tensor in zip(specimen.outline.arguments, specimen.inputs, strict=False):
        corner = [slice(size) for size in (form.dims if form else ())]
        corners.append(tensors.load(Path(), tensor)[(*corner, ...)])
    return dataclasses.replace(specimen, inputs=search.lab.saved(corners))
