"""Finding the few steps that fail: by the error's location, then by halves, then one by one."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from shark.diagnose.reduce.cutter import Cutter
from shark.diagnose.reduce.outline import places_in
from shark.diagnose.reduce.search import Search
from shark.diagnose.reduce.specimen import Specimen
from shark.toolchain.compiler import DISPATCHES

_RADII = (0, 1, 2, 4, 8)  # how far around a location to look, in steps
_LOG_CHARACTERS = 1_000_000


def cut_down(search: Search, base: Specimen) -> None:
    """`base` is the search's best specimen, or that one after an edit which keeps its meaning."""
    cutter, before = Cutter(search, base), search.best
    chosen = base.outline.working
    if len(chosen) > 1:
        near = _neighbourhoods(cutter, _suspects(cutter))
        chosen = _first(cutter, "at the fault's location", near) or chosen
    while smaller := _first(cutter, "cut off the head or the tail", _halves(chosen)):
        chosen = smaller
    if search.best is before and base.mlir != before.mlir:
        search.attempt("leave out what is unused", base)
    _drop_outputs(search)
    _thin_out(search)
    _drop_outputs(search)


def _thin_out(search: Search) -> None:
    """Leave out runs of steps, from the end to the start, in ever shorter runs."""
    cutter = Cutter(search, search.best)
    chosen = cutter.outline.working
    size = max(1, len(chosen) // 4)
    while size and len(chosen) > 2:
        runs = [chosen[start : start + size] for start in range(0, len(chosen), size)][::-1]
        while smaller := _first(cutter, "leave out operations", _without_each(chosen, runs)):
            chosen, gone = smaller, set(chosen) - set(smaller)
            runs = [run for run in runs if run[0] < min(gone)]
        size //= 2


def _first(cutter: Cutter, step: str, parts: Iterable[Sequence[int]]) -> list[int] | None:
    candidates = ((list(part), cutter.specimen(cutter.outline.part(part))) for part in parts)
    return cutter.search.first(step, candidates)


def _suspects(cutter: Cutter) -> list[int]:
    lab, evidence = cutter.search.lab, cutter.search.best.evidence
    if lab.severity:
        return cutter.first_wrong_steps() if len(cutter.outline.working) > 2 else []
    if not (evidence and evidence.error):
        return []
    log = evidence.error.log[:_LOG_CHARACTERS]
    first_error = "".join(re.split(r"^(?=.*\berror: )", log, maxsplit=2, flags=re.MULTILINE)[:2])
    texts = [first_error]
    # A case's compile dumps its dispatches, and errors then point into those files.
    for name in re.findall(rf"{DISPATCHES}/([^/:]+\.mlir):", log)[:1]:
        dump = lab.original.module.path.parent / DISPATCHES / name
        if dump.is_file():
            texts.append(dump.read_text(encoding="utf-8"))
    texts.append(log)
    return next(filter(None, (cutter.outline.located(set(places_in(x))) for x in texts)), [])


def _neighbourhoods(cutter: Cutter, steps: list[int]) -> Iterator[list[int]]:
    outline = cutter.outline
    last: list[int] = []
    for radius in range(_RADII[-1] + 1):
        if 2 * len(steps) > len(outline.working):
            return
        if radius in _RADII and steps != last:
            yield (last := steps)
        steps = outline.around(steps)


def _halves(steps: list[int]) -> Iterator[list[int]]:
    """The first, the second, and the one across their border. Then three quarters."""
    count = len(steps)
    half, quarter = count // 2, count // 4
    if half:
        yield from (steps[:half], steps[half:])
    if quarter:
        yield from (steps[quarter:-quarter], steps[:-quarter], steps[quarter:])


def _without_each(steps: list[int], runs: list[list[int]]) -> Iterator[list[int]]:
    for run in runs:
        if rest := [step for step in steps if step not in run]:
            yield rest


def _drop_outputs(search: Search) -> None:
    best = search.best
    outline = best.outline
    if len(outline.outputs) < 2:
        return
    cutter, positions = Cutter(search, best), best.judged or range(len(outline.outputs))
    alone = (outline.cut([outline.outputs[position]]) for position in positions)
    smallest = itertools.islice(sorted(alone, key=lambda cut: len(cut.steps)), 8)
    search.first("drop outputs", ((True, cutter.specimen(cut)) for cut in smallest))
