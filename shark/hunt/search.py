"""One hunt, from the folder that earlier ones left to its reports."""

import collections
import dataclasses
import difflib
import fnmatch
import random
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from shark.errors import MissingFramework, SharkError, UsageError
from shark.frontends.requirements import missing_packages
from shark.hunt import causes
from shark.hunt.findings import Findings, read_hunt
from shark.hunt.plan import SHARES, Plan, next_plan
from shark.hunt.trial import Outcome, Trials
from shark.pipeline.ahead import jobs_for
from shark.pipeline.context import case_context
from shark.pipeline.device import find_device
from shark.schema.case import Build, Case
from shark.schema.hunt import Chain, Hunt, Search
from shark.schema.row import Row
from shark.settings import Settings
from shark.store.releases import tools_of
from shark.system import children, packages
from shark.system.files import locked
from shark.system.log import Progress, Waypoint, hides_progress, log
from shark.toolchain.builds import build_named, builds_of, device_names, with_side

# A plan knows the outcomes of all programs but this many before it, however many run at once.
# So a seed gives the same programs on any number of cores.
_AHEAD = 64
_TABLES_NEED = {"torch": "expecttest", "jax": "absl-py"}
_SAVED_EVERY = 50  # programs
_Tried = tuple[Chain, Mapping[str, Outcome]] | str


@dataclass(frozen=True, kw_only=True)
class Options:
    frameworks: Sequence[str] = ()  # none is all that are installed
    operators: Sequence[str] = ()  # patterns, as a shell has them. None is all
    budget: float = 600  # seconds of search
    programs: int | None = None  # the most that are tried
    seed: int = 0
    against: str | None = None
    deadline: float = 5  # for each of IREE's stages, after which it counts as a hang


def hunt(folder: Path, settings: Settings, options: Options) -> Hunt:
    """What it had found stays in the folder if it is interrupted, for the next hunt to report."""
    settings = dataclasses.replace(
        settings, device=settings.device or ("cpu",), stage_timeout=options.deadline, tank_url=""
    )
    folder, builds = folder.absolute(), builds_of(settings)
    others = {x.label: _other_side(x, options.against, settings) for x in builds if options.against}
    frameworks = _frameworks(options.frameworks)
    for build in (*builds, *others.values()):
        _require_device(build, settings)
    trials = Trials(settings=settings, builds=builds, others=others)
    with _own(folder), _threads(jobs_for(settings)) as pool:
        state = read_hunt(folder)
        compiler = tools_of(builds[0].iree, settings).compiler_version()
        earlier = state.last if state.last.unreported else Search()
        state.last = Search(
            seed=options.seed,
            compiler=compiler,
            new=earlier.new,
            mended=earlier.mended,
            unreported=True,
        )
        findings = Findings(folder=folder, hunt=state, trials=trials, pool=pool)
        findings.save()
        try:
            findings.look_for_mended(frameworks)
            _search(findings, frameworks, options)
            findings.confirm()
            findings.reduce()
            state.last.unreported = False
        finally:
            findings.save()
    return state


def _search(findings: Findings, frameworks: Sequence[str], options: Options) -> None:
    state, trials, pool = findings.hunt, findings.trials, findings.pool
    progress = Progress("hunting", options.budget)
    end, rng = time.monotonic() + options.budget, random.Random(options.seed)

    def attempt(plan: Plan) -> _Tried | None:
        return trials.of_plan(plan) if time.monotonic() < end else None

    tables = _tables(findings, frameworks, options.operators)
    waiting: collections.deque[tuple[Plan, Future[_Tried | None]]] = collections.deque()
    left = float("inf") if options.programs is None else options.programs
    while True:
        while len(waiting) < _AHEAD and left and time.monotonic() < end:
            plan = next_plan(state, tables, rng)
            waiting.append((plan, pool.submit(attempt, plan)))
            left -= 1
        if not waiting:
            break
        plan, future = waiting.popleft()
        operator = state.operators[plan.framework][plan.operator]
        match future.result():
            case None:  # the budget ended first
                operator.drawn -= plan.length == 1
                continue
            case str(why):
                causes.count_one(operator.no_verdict, why)
            case chain, outcomes:
                causes.record(state, chain, outcomes)
                state.last.judged += not all(isinstance(x, str) for x in outcomes.values())
        state.last.programs += 1
        state.last.seconds = round(time.monotonic() - progress.started, 1)
        new = sum(each.state == "unconfirmed" for each in state.causes.values())
        progress.report(Waypoint(f"{state.last.programs:,} programs, {new} new causes", behind=0))
        if state.last.programs % _SAVED_EVERY == 0:
            findings.save()
    if state.last.programs and not state.last.judged:
        reasons = collections.Counter[str]()
        for each in (x for name in frameworks for x in state.operators.get(name, {}).values()):
            reasons.update(each.no_verdict)
        why = max(reasons, key=reasons.__getitem__, default="")
        raise SharkError(f"none of {state.last.programs} programs got a verdict; most often: {why}")


def _tables(
    findings: Findings, frameworks: Sequence[str], patterns: Sequence[str]
) -> dict[str, dict[str, int]]:
    def operators(framework: str) -> dict[str, int]:
        return findings.trials.ask(framework, "draw:operators", dict[str, int], framework)

    tables = dict(zip(frameworks, findings.pool.map(operators, frameworks), strict=True))
    names, chosen = [name for table in tables.values() for name in table], set[str]()
    for pattern in patterns or ["*"]:
        if not (found := [x for x in names if fnmatch.fnmatchcase(x.lower(), pattern.lower())]):
            close = ", ".join(difflib.get_close_matches(pattern, names, 3, 0.4)) or "none"
            raise UsageError(f"--operator: none is called {pattern!r}; close: {close}")
        chosen.update(found)
    tables = {key: {x: y for x, y in table.items() if x in chosen} for key, table in tables.items()}
    return {framework: table for framework, table in tables.items() if table}


def _other_side(build: Build, side: str, settings: Settings) -> Build:
    return build_named(side, settings) if side in device_names(settings) else with_side(build, side)


def _require_device(build: Build, settings: Settings) -> None:
    """Before any search, and with time to install a release."""
    settings = dataclasses.replace(settings, stage_timeout=Settings.stage_timeout)
    case = Case(Row("hunt", "onnx"), "static", build)
    with case_context(case, settings) as context:
        find_device(case, context)


def _frameworks(asked: Sequence[str]) -> list[str]:
    found = []
    for name in dict.fromkeys(asked or SHARES):
        missing = list(missing_packages(Row("hunt", name)))
        if name in _TABLES_NEED and not packages.version(_TABLES_NEED[name]):
            missing.append(_TABLES_NEED[name])
        problem = f"{name} needs {' and '.join(missing)}: {packages.install_command(name)}"
        if not missing:
            found.append(name)
        elif asked:
            raise UsageError(problem)
        else:
            log.warning(f"left out: {problem}")
    if not found:
        raise MissingFramework("no framework is installed whose operators could be drawn")
    return found


@contextmanager
def _own(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        try:
            held.enter_context(locked(folder / ".lock", wait=False))
        except BlockingIOError:
            raise UsageError(f"another hunt is using {folder}") from None
        yield


@contextmanager
def _threads(jobs: int) -> Iterator[Executor]:
    """Leaving the block ends what they have started."""
    stopped = threading.Event()

    def start() -> None:
        children.cancelled.set(stopped)
        hides_progress.set(True)

    pool = ThreadPoolExecutor(jobs, "job", initializer=start)
    try:
        yield pool
    finally:
        stopped.set()
        pool.shutdown(cancel_futures=True)
