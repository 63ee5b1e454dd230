"""The pytest plugin: a test that takes `case` and `check` runs once for each case of the list.

It is opt-in (`-p shark.plugin`), since other plugins own options such as --device and --ci.
"""

import atexit
import dataclasses
import gc
import sys
from collections.abc import Callable, Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import msgspec
import pytest

from shark import settings as options
from shark.catalog.read import read_rows
from shark.errors import UsageError
from shark.plugin.ahead import cases_to_run_ahead
from shark.plugin.session import Session
from shark.plugin.terminal import Terminal
from shark.plugin.test_models import test_module
from shark.runs import shards
from shark.schema.case import Case, cases_of
from shark.schema.result import CaseResult
from shark.settings import Settings
from shark.system.log import collecting_warnings, showing_progress
from shark.text import redact
from shark.toolchain.builds import builds_of


@dataclass(frozen=True)
class _Suite:
    settings: Settings
    cases: list[Case]
    durations: dict[str, float]  # of each model in an earlier run
    run: Callable[[Case], CaseResult]
    terminal: TextIO


_SUITE = pytest.StashKey[_Suite]()
_RESULT = pytest.StashKey[CaseResult]()
_AHEAD = pytest.StashKey[Callable[[Case], CaseResult]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    options.declare(parser.getgroup("shark", "IREE model checks").addoption)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(parser: pytest.Parser, args: list[str]) -> Generator[None]:
    """pytest repeats any word that it cannot place, and a URL among them may hold a password."""
    yield
    if any(redact(str(word)) != str(word) for word in args):
        known, unknown = parser.parse_known_and_unknown_args(args)
        if stray := [*unknown, *(word for word in known.file_or_dir if "://" in word)]:
            raise pytest.UsageError(redact(f"unrecognized arguments: {' '.join(stray)}"))


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("help"):
        return
    # Searching imported modules for garbage, as they load and at exit, is a fifth of a warm run.
    gc.set_threshold(20_000)
    atexit.register(_leave_garbage)
    words = options.with_equals([str(word) for word in config.invocation_params.args])
    config.invocation_params = dataclasses.replace(config.invocation_params, args=tuple(words))
    if config.getoption("dist", None) == "each":
        raise pytest.UsageError("a run has one result for each case, so --dist each cannot be used")
    # pytest would let a known failure pass. It is to count as any other failure does.
    marked = not config.getoption("runxfail")
    if not marked and config.getoption("shark_update_xfails"):
        raise pytest.UsageError("--update_xfails goes by the marks, which --runxfail sets aside")
    worker = getattr(config, "workerinput", None)
    _return_swallowed_word(config)
    try:
        fixed = {"run_id": worker["testrunuid"]} if worker else {}
        settings = options.from_options(config.option, **fixed)
        # Other tests may run with the plugin loaded, and without any list.
        wanted = config.getoption("shark_models") or settings.models.exists()
        with collecting_warnings() as warnings:
            rows = read_rows(settings.models) if wanted else []
        cases = cases_of(rows, builds_of(settings))
        durations = shards.durations(settings.shard_times)
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None
    for tag in {tag for row in rows for tag in row.tags}:
        config.addinivalue_line("markers", f"{tag}: a tag in {settings.models.name}")
    terminal = Terminal(config)
    config.add_cleanup(terminal.close)

    def run(case: Case) -> CaseResult:
        from shark.pipeline import run_case

        with showing_progress(terminal):
            return run_case(case, settings, results=settings.results_dir, marked=marked)

    suite = config.stash[_SUITE] = _Suite(
        settings=settings, cases=cases, durations=durations, run=run, terminal=terminal
    )
    if not worker and not config.getoption("collectonly"):
        notes = [f"warning: {each}" for each in warnings]
        config.pluginmanager.register(Session(settings, suite.cases, notes), "shark-session")


def _return_swallowed_word(config: pytest.Config) -> None:
    """pytest has taken the test path in `--enable_tf32 PATH` for the option's value."""
    word = config.option.shark_enable_tf32
    if isinstance(word, str) and Path(word.partition("::")[0]).exists():
        config.option.shark_enable_tf32 = True
        typed = config.args if config.args_source == pytest.Config.ArgsSource.ARGS else []
        config.args = [word, *typed]


def _leave_garbage() -> None:
    # IREE's bindings would report every object of theirs as a leak.
    if not {"iree.runtime", "iree.compiler"} & sys.modules.keys():
        gc.freeze()


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if {"case", "check"} <= set(metafunc.fixturenames):
        suite = metafunc.config.stash[_SUITE]
        if not suite.cases:
            pytest.fail(
                f"there is no {suite.settings.models} here; name a list with --models", False
            )
        marks = {
            tags: [getattr(pytest.mark, t) for t in tags]
            for tags in {c.row.tags for c in suite.cases}
        }
        cases = [pytest.param(case, marks=marks[case.row.tags], id=case.id) for case in suite.cases]
        metafunc.parametrize("case", cases)
        _tell_controller(metafunc.config, "collected", True)


def _tell_controller(config: pytest.Config, name: str, value: object) -> None:
    """Set an attribute of the run's Session, which under xdist is in another process."""
    if session := config.pluginmanager.get_plugin("shark-session"):
        setattr(session, name, value)
    getattr(config, "workeroutput", {})[f"shark_{name}"] = value


@pytest.hookimpl(trylast=True)  # after -k and -m, so that the shards are even
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    suite = config.stash[_SUITE]
    if not suite.settings.shard:
        return
    found = {item: getattr(item, "callspec", None) for item in items}
    cases = {item: x.params["case"] for item, x in found.items() if x and "case" in x.params}
    own, plan = shards.divide(list(cases.values()), suite.settings.shard, suite.durations)
    others = {item for item, case in cases.items() if case.id not in own}
    config.hook.pytest_deselected(items=list(others))
    items[:] = [item for item in items if item not in others]
    _tell_controller(config, "plan", plan)


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop(session: pytest.Session) -> Generator[None, Any, Any]:
    suite, cases = session.config.stash[_SUITE], cases_to_run_ahead(session.config, session.items)
    if not cases or session.config.getoption("collectonly"):
        return (yield)
    from shark.pipeline.ahead import Ahead, jobs_for

    try:
        jobs = jobs_for(suite.settings)
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None
    with showing_progress(suite.terminal), Ahead(suite.run, cases, jobs) as ahead:
        session.config.stash[_AHEAD] = ahead.result
        return (yield)


@pytest.fixture
def check(request: pytest.FixtureRequest) -> Callable[[Case], None]:
    """Take a case through every stage, and end the test as its result says."""

    def run(case: Case) -> None:
        from shark.report.terminal import failure

        suite = request.config.stash[_SUITE]
        # A plugin may run a failed test again. A fault that comes and goes is still a fault.
        result = request.node.stash.get(_RESULT, None)
        if not (result and result.red):
            result = request.config.stash.get(_AHEAD, suite.run)(case)
        request.node.stash[_RESULT] = result
        if result.red:
            pytest.fail(failure(result), pytrace=False)
        if result.outcome == "skipped":
            pytest.skip(result.message)
        if result.outcome == "xfailed":
            pytest.xfail(f"{result.stage}: {result.message.splitlines()[0]}")

    return run


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item, call: Any) -> Generator[None, Any, Any]:
    report = yield
    if call.when == "call" and _RESULT in item.stash:
        # Only built-in types cross from an xdist worker to the controller.
        result = item.stash[_RESULT]
        report.shark_result = msgspec.json.encode(result).decode()
        report.shark_no_such_case = result.no_such_case
        if getattr(item, "function", None) is test_module:
            report.sections.clear()  # the log is in the result, and may be of cases run ahead
        if result.log and hasattr(item.config, "workerinput"):  # a worker's files do not either
            folder = item.config.stash[_SUITE].settings.results_dir
            report.shark_log = (folder / result.log).read_text(encoding="utf-8")
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_report_teststatus(report: pytest.TestReport) -> tuple[str, str, str] | None:
    """Only its entry tells that a model has no dynamic case. That is not counted as skipped."""
    return ("", "", "NO SUCH CASE") if getattr(report, "shark_no_such_case", False) else None
