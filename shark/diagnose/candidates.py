"""Candidates: programs made from a case's, which `reduce`, `layers` and `analyze` try and save."""

import dataclasses
import itertools
import math
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from shark.errors import StageError
from shark.frontends.protocol import call_worker
from shark.graph import CannotEdit, Cut, Editor, Graph, Value
from shark.pipeline.context import Context
from shark.schema import tensors
from shark.schema.case import Case
from shark.schema.entry import InputSet, Program, Ranking, Rounding, Tensor
from shark.schema.result import Accuracy
from shark.schema.row import Tolerance
from shark.schema.tensors import Array
from shark.system.files import sha256_of
from shark.system.journal import Journal
from shark.toolchain import compiler, runner
from shark.toolchain.module import Argument, Call, Module, buffer_type
from shark.toolchain.runner import Answer
from shark.verify import auto_tolerance
from shark.verify.allowance import allowance
from shark.verify.compare import Expected, compare_output

MLIR = "reduced.mlir"
INPUT_TYPE = "--iree-input-type"


@dataclass(frozen=True, kw_only=True)
class RightValue:
    """What the framework or a second build gives for a value. Files have their full paths."""

    layer: str = ""
    golden: Tensor
    earlier: tuple[Tensor, ...] = ()  # what it was in each call before the one that is judged
    wide: Tensor | None = None  # under atol=auto, the framework's in a wider type
    rounding: Rounding | None = None  # on an edge set, how far rounding alone moves it
    coarse: bool = False  # its model is quantised, or of a narrow type
    ranking: Ranking | None = None  # for indices, the values that they point at

    def expected(self, tolerance: Tolerance) -> Expected:
        if self.wide:
            only = InputSet((), (self.golden,), references=(self.wide,))
            found = auto_tolerance.expected(Path(), only, 0, [only], tolerance)
        else:
            found = Expected(self.layer, tensors.load(Path(), self.golden), tolerance)
        if self.rounding:
            allowed = allowance(tolerance, self.rounding, "edge", self.coarse)
            found = dataclasses.replace(
                found, allowance=allowed, any_answer=self.rounding.any_answer
            )
        if self.ranking:
            keys = tensors.load(Path(), self.ranking.keys)
            found = dataclasses.replace(found, keys=keys, axis=self.ranking.axis)
        return found

    def accuracy(self, actual: Array, tolerance: Tolerance) -> Accuracy:
        """It has `passed_by` wherever rounding or ties explain it, even within the tolerance."""
        found = compare_output(actual, self.expected(tolerance))
        if found.passed and not found.passed_by and (self.rounding or self.ranking):
            strictly = compare_output(actual, self.expected(Tolerance(0, 0)))
            return dataclasses.replace(found, passed_by=strictly.passed_by)
        return found


@dataclass(frozen=True)
class EarlierCall:
    """One that is made before a candidate's own, on the same loaded module."""

    inputs: tuple[Tensor, ...]
    function: str = ""  # if it is not the candidate's
    output_types: tuple[str, ...] = ()  # likewise


@dataclass(frozen=True, kw_only=True)
class Candidate:
    mlir: Path
    function: str
    graph: Graph
    flags: tuple[str, ...]
    run_flags: tuple[str, ...]
    inputs: tuple[Tensor, ...] | None = None  # by their full paths; None if it is only compiled
    output_types: tuple[str, ...] = ()
    lowered: bool = False  # it has left its framework's dialect
    right: Mapping[Value, RightValue] = field(default_factory=dict)  # those that are known
    judged: tuple[int, ...] = ()  # the outputs that may be wrong, and later the one that is
    atol: float = 0.0  # the least that `reduce` holds them to
    earlier: tuple[EarlierCall, ...] = ()
    watched: int | None = None  # where the fault is that an input is overwritten, its position

    def with_inputs(self, change: Callable[[tuple[Tensor, ...]], Iterable[Tensor]]) -> "Candidate":
        """With the same change to the inputs of each of its calls."""
        if self.inputs is None:
            return self
        earlier = (dataclasses.replace(x, inputs=(*change(x.inputs),)) for x in self.earlier)
        return dataclasses.replace(self, inputs=(*change(self.inputs),), earlier=(*earlier,))


@dataclass(frozen=True, kw_only=True)
class Failing:
    """A candidate that was seen to fail: with a tool's error, or else with a wrong output."""

    candidate: Candidate
    module: Path
    error: StageError | None = None
    outputs: tuple[Tensor, ...] = ()
    right: RightValue | None = None  # what the wrong one should be


class TrialRunner:
    """Edits, compiles and runs candidates. Threads may compile and run at once."""

    def __init__(self, case: Case, module: Module, context: Context) -> None:
        """`module` is the case's own. The editor and every file last as long as the context."""
        self.case, self.module, self.context = case, module, context
        self._scratch = context.held.enter_context(context.cache.scratch())
        self.editor, self._numbers = context.held.enter_context(Editor()), itertools.count()
        self._compiled: dict[object, Path] = {}
        self.reuse(module)

    def reuse(self, module: Module) -> None:
        if module.cost:
            self._compiled[module.tools, module.compile_flags, sha256_of(module.mlir)] = module.path

    def folder(self) -> Path:
        folder = self._scratch / str(next(self._numbers))
        folder.mkdir()
        return folder

    def journal(self, longest: float = math.inf) -> Journal:
        """A new one, with the case's deadline unless that is longer."""
        own = self.context.journal
        return Journal(own.label, min(own.timeout, longest), own.folders)

    def whole(self, numbers: Sequence[int] = ()) -> Candidate:
        """The case's own program, with calls on these input sets, of which the last is judged."""
        module, program = self.module, self.module.program
        each, earlier = program.sets[numbers[-1]] if numbers else None, []
        for before in (program.sets[number] for number in numbers[:-1]):
            call, inputs = module.call(before), within(module.entry.path, before.inputs)
            is_alike = each and call.function == program.function_of(each)
            other = EarlierCall(inputs, call.function, call.output_types)
            earlier.append(EarlierCall(inputs) if is_alike else other)
        with module.mlir.open("rb") as file:
            graph = Graph(lines=sum(1 for _ in file))
        first_function = next(iter(program.functions), program.function)
        return Candidate(
            mlir=module.mlir,
            function=program.function_of(each) if each else first_function,
            graph=graph,
            flags=module.compile_flags,
            run_flags=module.run_flags,
            inputs=within(module.entry.path, each.inputs) if each else None,
            output_types=module.call(each).output_types if each else (),
            earlier=tuple(earlier),
        )

    def edited(self, base: Candidate, edit: str, *arguments: object) -> Candidate:
        """Raises CannotEdit. The outputs keep their right values, though the edit may not."""
        if any(call.function for call in base.earlier):
            raise CannotEdit("the failure needs calls of several functions, so it is kept whole")
        target = self.folder() / MLIR
        graph = self.editor.edit(base.mlir, base.function, target, edit, *arguments)
        if base.inputs is not None and None in graph.arguments:  # such as a tuple
            raise CannotEdit("the function takes something other than tensors")
        kept = graph.kept_arguments
        outputs = zip(base.graph.outputs, graph.outputs, strict=False)
        return dataclasses.replace(
            base.with_inputs(lambda inputs: (inputs[index] for index in kept)),
            mlir=target,
            graph=graph,
            watched=kept.index(base.watched) if base.watched in kept else None,
            output_types=tuple(x.element if x else "" for x in map(graph.type_of, graph.outputs)),
            right={new: base.right[old] for old, new in outputs if old in base.right},
        )

    def cut(self, base: Candidate, cut: Cut, fix_sizes: bool = False) -> Candidate:
        """A part of `base`, fed with its inputs and right values."""

        def fed_in(call: int, given: Sequence[Tensor]) -> tuple[Tensor, ...]:
            rights = {x: (*base.right[x].earlier, base.right[x].golden) for x in computed}
            return tuple(given[x[1]] if x[0] < 0 else rights[x][call] for x in cut.sources)

        computed = [value for value in cut.sources if value[0] >= 0]
        inputs = None if base.inputs is None else fed_in(-1, base.inputs)
        earlier = [
            dataclasses.replace(call, inputs=fed_in(number, call.inputs))
            for number, call in enumerate(base.earlier)
        ]
        shapes = [each.shape for each in inputs] if inputs and fix_sizes else []
        watched = (n for n, source in enumerate(cut.sources) if source == (-1, base.watched))
        fed = dataclasses.replace(
            base,
            graph=dataclasses.replace(base.graph, outputs=cut.outputs),
            inputs=inputs,
            earlier=tuple(earlier),
            watched=next(watched, None),
        )
        return self.edited(fed, "cut", cut.ops, cut.sources, cut.outputs, shapes)

    def compile(
        self, candidate: Candidate, journal: Journal, build: Module | None = None
    ) -> Module:
        """By the case's own build with the candidate's flags, or as another module was built."""
        module = build or self.planned(candidate)
        flags = for_any_input(module.compile_flags) if candidate.lowered else module.compile_flags
        if (key := (module.tools, flags, sha256_of(candidate.mlir))) not in self._compiled:
            path = self.folder() / compiler.MODULE
            with journal.stage("compile"):
                compiler.compile_file(module.tools, candidate.mlir, flags, path, journal)
                compiler.require_module(path)
            self._compiled[key] = path
        return dataclasses.replace(module, path=self._compiled[key])

    def planned(self, candidate: Candidate) -> Module:
        return dataclasses.replace(
            self.module,
            compile_flags=candidate.flags,
            run_flags=candidate.run_flags,
            path=self._scratch / "none" / compiler.MODULE,
            cost=None,
            sha256="",
        )

    def run(
        self, candidate: Candidate, journal: Journal, build: Module | None = None
    ) -> list[Array]:
        """The outputs of the call that is judged."""
        return self.answers(candidate, journal, build)[-1].outputs

    def answers(
        self, candidate: Candidate, journal: Journal, build: Module | None = None
    ) -> list[Answer]:
        """Those of each of its calls."""
        module, folder = self.compile(candidate, journal, build), self.folder()
        calls = [
            Call(
                each.function or candidate.function,
                tuple(Argument(buffer_type(x), Path(x.file)) for x in each.inputs),
                each.output_types if each.function else candidate.output_types,
            )
            for each in (*candidate.earlier, EarlierCall(candidate.inputs or ()))
        ]
        with journal.stage("run"), runner.load(module.binary, journal) as loaded:
            if candidate.watched is None:
                answers = list(map(Answer, loaded.call(calls, folder)))
            else:
                answers = loaded.call_watched(calls, folder)
        shutil.rmtree(folder)
        for call, arrays in zip(calls, (each.outputs for each in answers), strict=True):
            for index, wanted in enumerate(call.output_types[: len(arrays)]):
                if wanted == f"u{tensors.type_of(arrays[index])}":  # IREE's integers are signless
                    arrays[index] = arrays[index].view(tensors.dtype_of(wanted))
        return answers

    def saved(self, arrays: Iterable[Array]) -> tuple[Tensor, ...]:
        folder = self.folder()
        found = [tensors.save(folder, f"{n}.bin", "", array) for n, array in enumerate(arrays)]
        return within(folder, found)

    def write_program(self, candidate: Candidate, mlir: Path) -> Program:
        """Copy it to `mlir`, and beside that the weights that it still reads."""
        shutil.copyfile(candidate.mlir, mlir)
        archives, journal = [], self.context.journal
        for number, (scope, path) in enumerate(self.module.archives):
            copy = mlir.with_name(f"weights{number or ''}.irpa")
            if not candidate.graph.ops:  # it has not been edited
                copy = shutil.copyfile(path, copy.with_suffix(path.suffix))
            elif keys := [key for each, key in candidate.graph.parameters if each == scope]:
                task = "shark.frontends.weights:copy_weights"
                with journal.stage("import"):
                    call_worker(task, type(None), self.folder(), journal, path, keys, copy)
            if copy.exists():
                archives.append((scope, copy.name))
        dialect = "auto" if candidate.lowered else self.module.program.dialect
        return Program(mlir.name, candidate.function, dialect, None, (), tuple(archives))


def within(folder: Path, found: Sequence[Tensor]) -> tuple[Tensor, ...]:
    return tuple(dataclasses.replace(each, file=str(folder / each.file)) for each in found)


def for_any_input(flags: Iterable[str]) -> tuple[str, ...]:
    return tuple(flag for flag in flags if not flag.startswith(f"{INPUT_TYPE}="))
