"""The framework's value at the end of each layer, matched with the values of the program."""

import collections
import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from shark.diagnose.candidates import RightValue, TrialRunner, within
from shark.diagnose.reference import NUDGES, is_coarse
from shark.errors import StageError, UsageError
from shark.frontends import preloads, requirements
from shark.frontends.inputs.prepare import prepared_model
from shark.frontends.model import Keep, Model
from shark.frontends.protocol import Request, call_worker
from shark.frontends.reference import InputsRejected, answer, catching_rejections
from shark.frontends.requirements import locate
from shark.frontends.rounding import nudge_share, nudged, rounding_of
from shark.graph import Graph, Value
from shark.pipeline import commands
from shark.pipeline.compare import compare_set
from shark.schema import tensors
from shark.schema.entry import InputSet, Ranking, Rounding, Tensor
from shark.schema.tensors import Array

Calls = dict[str, list[list[Tensor]]]  # by layer, in the order of their ends: each call's outputs


@dataclass(frozen=True)
class Tapped:
    """One run of the model."""

    outputs: list[Tensor]
    layers: Calls

    def beside(self, other: "Tapped") -> dict[Tensor, Tensor]:
        """For each of its values, the one that another run had in the same place."""
        pairs = list(zip(self.outputs, other.outputs, strict=False))
        for name, calls in self.layers.items():
            for outputs, others in zip(calls, other.layers.get(name, ()), strict=False):
                pairs += zip(outputs, others, strict=False)
        return dict(pairs)


@dataclass(frozen=True)
class Runs:
    calls: list[Tapped]  # one for each input set. The rest is of the last
    wide: Tapped | None = None  # in f64
    nudged: list[Tapped] = field(default_factory=list)  # on inputs with other last bits
    choices: list[tuple[Tensor, Ranking]] = field(default_factory=list)  # indices, and their keys


class _Tapper:
    def __init__(self, model: Model, shape: str, folder: Path) -> None:
        self._model, self._shape, self._folder = model, shape, folder
        self._numbers = itertools.count()

    def save(self, name: str, array: Array) -> Tensor:
        file = self._folder / f"{next(self._numbers)}.bin"
        return tensors.save(self._folder, str(file), name, array)

    def tapped(self, inputs: Sequence[Array]) -> Tapped:
        """Leaves the model's state as it was."""
        model = self._model

        def run(keep: Keep) -> dict[str, Array]:
            outputs = answer(model, [array.copy() for array in inputs])
            model.tap([array.copy() for array in inputs], self._shape, keep)
            return dict(outputs)

        return self._keeping(run)

    def wide(self, inputs: Sequence[Array]) -> Tapped:
        return self._keeping(lambda keep: dict(self._model.run_wide(inputs, keep)))

    def _keeping(self, run: Callable[[Keep], dict[str, Array]]) -> Tapped:
        layers: Calls = {}
        is_running = True  # a framework may leave its hooks in place

        def keep(name: str, arrays: Iterable[Array]) -> None:
            if is_running:
                layers.setdefault(name, []).append([self.save(name, array) for array in arrays])

        try:
            with self._model.keeping_state():
                outputs = run(keep)
        finally:
            is_running = False
        return Tapped([self.save(*output) for output in outputs.items()], layers)


def tap(request: Request, shape: str, entry: Path, sets: list[InputSet], folder: Path) -> Runs:
    """This runs in the framework's process. The sets are consecutive calls."""
    last = sets[-1]
    model = prepared_model(request, last.function)
    tapper, calls = _Tapper(model, shape, folder), []
    *earlier, inputs = ([tensors.load(entry, tensor) for tensor in each.inputs] for each in sets)
    for given in earlier:
        calls.append(tapper.tapped(given))
        if model.stateful:
            model.run(given)
    runs = Runs([*calls, tapper.tapped(inputs)])
    with model.keeping_state():
        for choice in model.observe(inputs).choices:
            ranking = Ranking(0, tapper.save("keys", choice.keys), choice.axis)
            runs.choices.append((tapper.save("indices", choice.indices), ranking))
    if last.references:
        return dataclasses.replace(runs, wide=tapper.wide(inputs))
    if last.ring == "typical" or model.bit_true:
        return runs
    for seed in range(NUDGES if any(x.dtype.kind not in "iub" for x in inputs) else 0):
        changed = nudged(model.spec, inputs, seed, nudge_share(model, inputs, last.ring))
        with contextlib.suppress(InputsRejected), catching_rejections():
            runs.nudged.append(tapper.tapped(changed))
    # A quantised model's wide form is its float original, which differs by more than rounding.
    with contextlib.suppress(UsageError, InputsRejected), catching_rejections():
        return runs if model.quantised else dataclasses.replace(runs, wide=tapper.wide(inputs))
    return runs


def framework_values(
    trials: TrialRunner, numbers: Sequence[int], graph: Graph
) -> dict[Value, RightValue]:
    """On the last of the sets, for the outputs and each layer whose value is certain."""
    module, last = trials.module, trials.module.program.sets[numbers[-1]]
    runs = _tap_in_worker(trials, numbers)
    *earlier, tapped = runs.calls
    found = list(_layer_values(graph, module.program.dialect, tapped.layers))
    for value, golden in zip(graph.outputs, tapped.outputs, strict=True):
        found.append((value, f'the output "{golden.name}"', golden))
    before = [tapped.beside(each) for each in earlier]
    wide = tapped.beside(runs.wide) if runs.wide else {}
    references = within(module.entry.path, last.references)
    wide |= {tapped.outputs[at]: x for at, x in zip(last.positions, references, strict=False)}
    others = [wide, *map(tapped.beside, runs.nudged)]
    right: dict[Value, RightValue] = {}
    for value, name, golden in found:  # inner layers end first, so they name a value first
        if value in right or not all(golden in each for each in before):
            continue
        known = RightValue(
            layer=name,
            golden=golden,
            earlier=tuple(each[golden] for each in before),
            coarse=is_coarse(module),
            ranking=_ranking(golden, runs),
        )
        alike = [x[golden] for x in others if golden in x and x[golden].shape == golden.shape]
        if last.references and trials.case.row.atol == "auto":
            if alike:
                right[value] = dataclasses.replace(known, wide=alike[0])
        elif last.ring == "typical" or known.ranking:
            right[value] = known
        else:
            own, *arrays = (tensors.load(Path(), each) for each in (golden, *alike))
            right[value] = dataclasses.replace(known, rounding=rounding_of(own, arrays))
    for position, rounding in zip(last.positions, last.rounding, strict=False):
        if rounding.any_answer and (value := graph.outputs[position]) in right:
            right[value] = dataclasses.replace(right[value], rounding=Rounding(any_answer=True))
    return right


def _tap_in_worker(trials: TrialRunner, numbers: Sequence[int]) -> Runs:
    case, module, context, folder = trials.case, trials.module, trials.context, trials.folder()
    row, journal, sets = case.row, context.journal, [module.program.sets[n] for n in numbers]
    requirements.require(row)
    with journal.stage("import"):
        request = locate(row, folder, journal, module.entry.manifest.recipe.revision)
        arguments = (request, case.shape, module.entry.path, sets, folder)
        task, preload = f"{__name__}:tap", preloads.of(row)
        runs = call_worker(task, Runs, folder, journal, *arguments, preload=preload)
        own = [tensors.load(folder, output) for output in runs.calls[-1].outputs]
        if not all(x.passed for x in compare_set(own, numbers[-1], module, row)):
            advice = commands.rebuilding(row, context.settings)
            raise StageError("the source does not give the entry's goldens", "setup", advice=advice)
    return runs


def _ranking(golden: Tensor, runs: Runs) -> Ranking | None:
    """If a value is the indices that a sort or the like gave."""
    for indices, ranking in runs.choices if golden.type in ("i32", "i64") else ():
        picked, own = (tensors.load(Path(), each).ravel() for each in (indices, golden))
        if np.array_equal(picked, own):
            return ranking
    return None


def _layer_values(graph: Graph, dialect: str, layers: Calls) -> Iterator[tuple[Value, str, Tensor]]:
    live, owned = graph.live, collections.defaultdict(set)
    for index in live:
        for owner in _owners(graph.ops[index].layer, dialect):
            owned[owner].add(index)
    for name, calls in layers.items():
        spans = [sorted(owned[name])]
        if len(calls) > 1:  # each call owns an unbroken run of operations
            runs = itertools.groupby(live, owned[name].__contains__)
            spans = [list(run) for inside, run in runs if inside]
        if len(spans) == len(calls):
            for turn, (span, outputs) in enumerate(zip(spans, calls, strict=True), 1):
                label = name if len(calls) == 1 else f"{name} (call {turn})"
                yield from _paired(graph, live, label, span, outputs)


def _owners(location: str, dialect: str) -> Iterable[str]:
    """The layers that an operation belongs to, from the name in its location."""
    if dialect == "torch":
        return itertools.accumulate(location.split("."), lambda outer, inner: f"{outer}.{inner}")
    return location.split("/")[:-1] if dialect == "stablehlo" else [location]


def _paired(
    graph: Graph, live: Sequence[int], name: str, span: Sequence[int], outputs: Sequence[Tensor]
) -> list[tuple[Value, str, Tensor]]:
    """One call's outputs, with the values that its operations give."""

    def fits(value: Value, tensor: Tensor) -> bool:
        return bool((kind := graph.type_of(value)) and kind.holds(tensor))

    values = [(op, result) for op in span for result in range(len(graph.ops[op].results))]
    if len(span) == 1 and len(values) == len(outputs) > 1:
        pairs = zip(values, outputs, strict=True)
        return [(x, f"{name}:{x[1]}", tensor) for x, tensor in pairs if fits(x, tensor)]
    taken = {x for op in set(live) - set(span) for x in graph.ops[op].operands}.union(graph.outputs)
    leaving = [value for value in values if value in taken and outputs and fits(value, outputs[0])]
    return [(leaving[0], name, outputs[0])] if len(leaving) == 1 else []
