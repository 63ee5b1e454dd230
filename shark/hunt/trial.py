"""One program through the ordinary stages, and what its failure, if any, comes down to."""

import dataclasses
import re
import tempfile
import textwrap
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from shark.errors import SharkError, Stage, StageError
from shark.frontends import preloads
from shark.frontends.protocol import call_worker, request_of, server_for
from shark.hunt import recipes
from shark.hunt.plan import Plan
from shark.pipeline import run_case
from shark.pipeline.compile import operations_of
from shark.pipeline.context import Context, row_context
from shark.pipeline.import_ import import_entry
from shark.schema.case import Build, Case
from shark.schema.entry import Entry
from shark.schema.hunt import Cause, Chain, Kind, Step
from shark.schema.result import CaseResult
from shark.schema.row import Row
from shark.schema.tensors import is_float
from shark.settings import Settings
from shark.store.cache import NO_LIMIT, Cache
from shark.system import machine_lock
from shark.system.files import key_of
from shark.system.journal import Journal
from shark.system.log import collecting_warnings
from shark.text import first_line
from shark.toolchain.diagnostics import crash_site, gist, is_missing_lowering, signature

T = TypeVar("T")

_LOADING_SECONDS, _FRAMEWORK_SECONDS = 300, 30  # for a table, and for one program
_NARROW_DB = 30  # what is left of a long sum in f16 or bf16
_STEPPED = re.compile(r"(?i)ceil|floor|round|trunc|frac|sign$|sgn|mod(_|$)|rem(ainder|$)|hardmax")
_NOT_FINITE = re.compile("nan|inf")  # in a value's text, which may be of a complex number


@dataclass(frozen=True)
class Right:
    was_run: bool  # or only compiled


# What is learnt on one device. A text says why there is no verdict.
Outcome = Right | Cause | str


@dataclass(frozen=True, kw_only=True)
class Trials:
    """`settings.stage_timeout` is the deadline of IREE's tools."""

    settings: Settings
    builds: Sequence[Build]
    others: Mapping[str, Build]  # under --against: the other side of each, by its label

    def ask(self, framework: str, task: str, returns: type[T], *arguments: object) -> T:
        """Call a function of this package in a worker that has loaded the framework's table."""
        preload = [(f"{preloads.__name__}:load", framework)]
        preload.append(("shark.hunt.draw:operators", framework))
        with tempfile.TemporaryDirectory() as scratch:
            journal = Journal(f"{framework}'s operators", _FRAMEWORK_SECONDS)
            server_for(preload, Journal(journal.label, _LOADING_SECONDS))
            task = f"shark.hunt.{task}"
            return call_worker(task, returns, Path(scratch), journal, *arguments, preload=preload)

    def of_plan(self, plan: Plan) -> tuple[Chain, dict[str, Outcome]] | str:
        """The program that was drawn and its outcome on each device, or why none was."""
        try:
            chain = self.ask(plan.framework, "draw:draw", Chain, plan)
        except StageError as error:
            return _reason(error, "not drawn")
        return chain, self.of_chain(chain, {*chain.operators}.isdisjoint(plan.not_extreme))

    def of_chain(self, chain: Chain, extreme: bool) -> dict[str, Outcome]:
        with collecting_warnings():
            outcomes = self._outcomes(chain, self.builds, extreme)
            for build in self.builds:
                if isinstance(found := outcomes[build.label], Cause):
                    outcomes[build.label] = self._shortest(found, build, extreme)
        return outcomes

    def _shortest(self, whole: Cause, build: Build, extreme: bool) -> Cause:
        """The fewest steps in a row that fail by themselves, which tell what the cause is."""
        steps = whole.chain.steps
        for length in range(1, len(steps)):
            for start in range(len(steps) - length + 1):
                part = dataclasses.replace(whole.chain, steps=steps[start : start + length])
                found = self._outcomes(part, [build], extreme)[build.label]
                if isinstance(found, Cause) and found.failure.stage == whole.failure.stage:
                    return found
        return whole

    def _outcomes(self, chain: Chain, builds: Sequence[Build], extreme: bool) -> dict[str, Outcome]:
        settings = dataclasses.replace(self.settings, extreme=extreme, cache_limit=NO_LIMIT)
        with self._row(chain) as row, row_context(row, settings) as context:
            context.journal.timeout = _FRAMEWORK_SECONDS
            try:
                with (
                    machine_lock.shared(),
                    context.cache.filling(context.cache.built_slot(row.folder)),
                ):
                    entry = import_entry(row, context)
            except SharkError as error:
                outcomes: dict[str, Outcome] = dict.fromkeys(
                    (build.label for build in builds), _reason(error, "not imported")
                )
            else:
                if chain.shape not in entry.manifest.programs:  # the framework fixes its sizes
                    chain = dataclasses.replace(chain, free_sizes=())
                cases = (Case(row, chain.shape, build) for build in builds)
                return {x.device: self._judge(chain, x, entry, context) for x in cases}
        if chain.shape == "dynamic":
            return self._outcomes(dataclasses.replace(chain, free_sizes=()), builds, extreme)
        return outcomes

    @contextmanager
    def _row(self, chain: Chain) -> Iterator[Row]:
        """One that leaves nothing behind: a hunt would fill the cache with thousands."""
        cells = {
            "model_name": f"hunting-{threading.current_thread().name}",
            **recipes.cells(chain, "program"),
        }
        with tempfile.TemporaryDirectory() as home:
            Path(home, "program.py").write_text(recipes.recipe(chain), encoding="utf-8")
            row = recipes.row_of(cells, Path(home))
            try:
                yield row
            finally:
                Cache(self.settings.cache_dir).forget(row.folder)

    def _judge(self, chain: Chain, case: Case, entry: Entry, context: Context) -> Outcome:
        def run(each: Case) -> CaseResult:
            return run_case(each, context.settings, entry=entry, results=case.row.home)

        result = run(case)
        if clears(result, "compile"):
            return Right(was_run=result.gave_right_outputs)
        if not (result.failure and (kind := kind_of(result))):
            lead = "refused" if result.stage == "import" else result.cause or "skipped"
            return f"{lead}: {_short(result.message)}"
        other = self.others.get(case.device)
        if other and not clears(run(case.built_as(other)), result.failure.stage):
            return "the other side does not get it right either"
        program = entry.manifest.programs[case.shape]
        if result.stage != "compile" and (doubt := self._doubt(result, chain, case.row, entry)):
            return doubt
        said = (case.row.home / result.log).read_text(encoding="utf-8") if result.log else ""
        return Cause(
            site=(site := crash_site(said)) and key_of(site)[:12],
            kind=kind,
            summary=textwrap.shorten(gist(result.message), 200, placeholder="…"),
            failure=result.failure,
            chain=chain,
            operations=operations_of(entry, program, context),
            devices=(case.device,),
            compiler=result.compiler,
        )

    def _doubt(self, result: CaseResult, chain: Chain, row: Row, entry: Entry) -> str:
        """Why the first input set that failed may not show a bug. Empty if it does."""
        sets = entry.manifest.programs[result.shape].sets
        number = next((x for x in result.failed_sets if sets[x].ring == result.ring), 0)
        wrong = [x for x in result.accuracy if x.input_set == number and not x.passed]
        if sets[number].undefined:
            return "the specification leaves the answer open"
        is_narrow = any(x.type in ("f16", "bf16") for x in sets[number].tensors)
        overflows = any(_NOT_FINITE.search(x.worst_actual) for x in wrong)
        is_close = all((x.snr_db or 0) > _NARROW_DB for x in wrong)
        if wrong and is_narrow and (overflows or is_close or result.ring != "typical"):
            return "the specification leaves the type of intermediate values open"
        if wrong and any(map(_jumps, chain.steps[1:])):
            return "one step may have turned another's rounding into a jump"
        worst = [value for x in wrong for value in (x.worst_actual, x.worst_golden)]
        if wrong and all(map(_NOT_FINITE.search, worst)):
            return "the answers differ only in how they overflow"
        asked = request_of(row), entry.path, chain, sets[number], row.rtol
        try:
            return self.ask(row.framework, "second_reference:doubt", str, *asked)
        except StageError as error:
            return _reason(error, "no second reference")


def _jumps(step: Step) -> bool:
    """Whether the last bit of a float can change its result by much."""
    takes_float = any(is_float(each.type) or each.type.startswith("c") for each in step.operands)
    gives_whole = any(each.type.startswith(("i", "ui")) for each in step.results)
    return takes_float and (gives_whole or bool(_STEPPED.search(step.operator)))


def clears(result: CaseResult, stage: Stage) -> bool:
    """Whether the case shows that there is no failure at this stage, and has none of its own."""
    was_only_compiled = result.reached == "compile" and not result.stage
    return result.gave_right_outputs or (was_only_compiled and stage == "compile")


def kind_of(result: CaseResult) -> Kind | None:
    """None unless the case failed, and by IREE's doing."""
    if not (failure := result.failure) or failure.stage not in ("compile", "run", "compare"):
        return None
    if failure.kind != "error":
        return "hang" if failure.kind == "timeout" else "crash"
    if failure.stage == "compare":
        return "wrong on extreme inputs" if failure.ring == "extreme" else "wrong answer"
    return "missing lowering" if is_missing_lowering(failure.diagnostic) else "error"


def _reason(error: SharkError, lead: str) -> str:
    return f"{lead}: {_short(str(error))}"


def _short(message: str) -> str:
    return signature(first_line(message))[:120]
