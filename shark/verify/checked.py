"""What a case's input sets cover, as a value for the record and as a line for a person."""

import collections
from collections.abc import Sequence

import numpy as np

from shark.schema import tensors
from shark.schema.entry import Entry, Program, Signature
from shark.schema.result import Accuracy, Checked


def coverage(entry: Entry, program: Program, accuracy: Sequence[Accuracy]) -> Checked:
    signatures = program.signatures.values()
    return Checked(
        sets=dict(collections.Counter(each.ring for each in program.sets)),
        sizes=_sizes(program),
        values=_values(entry, program),
        branches=sum(len(x.branches) for x in signatures),
        untaken=tuple(branch for x in signatures for branch in x.untaken),
        stateful=any(x.stateful for x in signatures),
        narrowed={name: span for x in signatures for name, span in x.narrowed.items()},
        undecided=len({x.input_set for x in accuracy if x.passed_by == "default"}),
    )


def _sizes(program: Program) -> dict[str, tuple[int, int]]:
    """By the dimensions' names. An entry that has none shows those that vary, by their places."""
    named, unnamed = collections.defaultdict(set), collections.defaultdict(set)
    for each in program.sets:
        function = program.function_of(each)
        dims = program.signatures.get(function, Signature()).dims
        for place, tensor in enumerate(each.inputs):
            for axis, size in enumerate(tensor.shape):
                if not dims:
                    unnamed[function, f"{tensor.name or f'input{place}'}[{axis}]"].add(size)
                elif isinstance(name := dims[place][axis], str):
                    named[name].add(size)
    named.update({name: sizes for (_, name), sizes in unnamed.items() if len(sizes) > 1})
    return {name: (min(sizes), max(sizes)) for name, sizes in named.items()}


def _values(entry: Entry, program: Program) -> tuple[float, float] | None:
    """Of the floats, if there are any: token ids beside them would say nothing."""
    carried = program.carried
    inputs = {x for each in program.sets for x in each.inputs if x.file not in carried}
    inputs = {x for x in inputs if x.type[0] != "c"}
    ends: list[float] = []
    for tensor in [x for x in inputs if tensors.is_float(x.type)] or inputs:
        for (block,) in tensors.blocks(tensors.load(entry.path, tensor)):
            if (finite := block[np.isfinite(block)]).size:
                ends += [float(finite.min()), float(finite.max())]
    return (min(ends), max(ends)) if ends else None


def describe(checked: Checked, entry: Entry) -> str:
    """Such as `24 inputs, h 1..97, w 1..131, values -300..300, 2 of 2 branches`."""
    count = sum(checked.sets.values())
    parts = [f"{count} input{'s' if count > 1 else ''}"]
    if checked.stateful:
        parts[0] += " as consecutive calls"
    if extreme := checked.sets.get("extreme"):
        parts.append(f"{extreme} of them extreme")
    if checked.undecided:
        parts.append(f"{checked.undecided} of them with no one right answer")
    parts += [f"{name} {_span(*span)}" for name, span in checked.sizes.items()]
    if checked.values:
        parts.append(f"values {_span(*checked.values)}")
    for name, (low, high) in checked.narrowed.items():
        parts.append(f"{name} narrowed to suit the framework (typically {_span(low, high)})")
    if checked.branches:
        parts.append(f"{checked.branches - len(checked.untaken)} of {checked.branches} branches")
    if "edge" not in entry.manifest.rings:
        parts.append(_why_typical_only(entry))
    return ", ".join(parts)


def _why_typical_only(entry: Entry) -> str:
    manifest = entry.manifest
    if manifest.format < 3:
        return "typical inputs only (an earlier release made the entry)"
    if manifest.recipe.data or manifest.goldens_by == "user":
        return "the given inputs only"
    return "typical inputs only"


def _span(low: float, high: float) -> str:
    ends = (f"{x:.0f}" if 100 <= abs(x) < 1e9 else f"{x:.3g}" for x in dict.fromkeys((low, high)))
    return "..".join(ends)
