"""The controller's side of a run: the record, the verdict and the closing tables."""

import collections
import dataclasses
import signal
import subprocess
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import msgspec
import pytest

from shark.errors import Cause, SharkError, UsageError
from shark.report import terminal
from shark.runs import record
from shark.runs.recorder import Recorder
from shark.runs.update_xfails import update_list
from shark.schema.case import Case
from shark.schema.result import CaseResult, Outcome, blank_result
from shark.settings import Settings
from shark.store.releases import tools_of
from shark.system.files import sha256_of
from shark.system.log import showing_progress


class Session:
    def __init__(self, settings: Settings, cases: Sequence[Case], notes: Sequence[str]) -> None:
        self.settings = settings
        # pytest escapes a parameter's id in the test's name.
        self._by_id = {case.id.encode("unicode_escape").decode(): case for case in cases}
        self._selected: dict[str, Case] = {}  # by their ids
        # A case has several tests under a plugin that repeats them. Its result is their worst.
        self._waiting: dict[str, Case] = {}  # by the test's id
        self._tests_left: collections.Counter[str] = collections.Counter()
        self._results: dict[str, CaseResult] = {}
        self._failed_reports: dict[str, pytest.TestReport] = {}
        self._recorder: Recorder | None = None
        self._held = ExitStack()
        self.plan = ""
        self.collected = False  # whether any test takes the list's cases, selected or not
        self._deaths: list[str] = []
        self._problems: list[str] = []
        self._notes = [*notes, *settings.notices()]

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._begin([item.nodeid for item in session.items])

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._begin(ids)

    def _begin(self, nodeids: Sequence[str]) -> None:
        if self._selected:  # every xdist worker tells of the same tests
            return
        self._waiting = {nodeid: case for nodeid in nodeids if (case := self._case_of(nodeid))}
        self._selected = {case.id: case for case in self._waiting.values()}
        self._tests_left.update(case.id for case in self._waiting.values())
        if self._selected:
            self._open_record()

    def _case_of(self, nodeid: str) -> Case | None:
        """pytest joins the ids of a test's parameters with dashes, which ours may hold too."""
        parts = nodeid.partition("[")[2][:-1].split("-")
        for length in range(len(parts), 0, -1):
            for start in range(len(parts) - length + 1):
                if case := self._by_id.get("-".join(parts[start : start + length])):
                    return case
        return None

    def _open_record(self) -> None:
        try:
            with showing_progress():  # a release may have to be installed
                self._notes += tools_of(self.settings.iree_dir, self.settings).notices()
            self._recorder = Recorder(
                self.settings, [*self._selected], sha256_of(self.settings.models), self._held
            )
        except (OSError, SharkError) as error:
            raise pytest.UsageError(f"cannot start the run: {error}") from None
        if threading.current_thread() is threading.main_thread():
            # CI cancels a job with SIGTERM, which must also end the tools and close the record.
            signal.signal(signal.SIGTERM, signal.default_int_handler)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        told = getattr(node, "workeroutput", {})
        self.plan = told.get("shark_plan", self.plan)
        self.collected |= told.get("shark_collected", False)
        if error:
            self._deaths.append(_cause_of_death(node))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.nodeid not in self._waiting:
            return
        if text := getattr(report, "shark_result", None):
            result = msgspec.json.decode(text, type=CaseResult)
            self._add(report.nodeid, result, getattr(report, "shark_log", ""))
            if report.failed and result is self._results.get(result.id):
                self._failed_reports[result.id] = report
        elif report.when not in ("setup", "call", "teardown"):  # its worker died
            cause = self._deaths[-1] if self._deaths else "died"
            self._add_blank(report.nodeid, "failed", f"the worker that ran this case {cause}")
        elif not report.passed:
            outcome: Outcome = "failed" if report.failed else "skipped"
            self._add_blank(report.nodeid, outcome, report.longreprtext)

    def _add(self, nodeid: str, result: CaseResult, log: str = "") -> None:
        case = self._waiting.pop(nodeid)
        worst = self._results.setdefault(case.id, result)
        if not worst.red and (result.red or not worst.tried):
            worst = self._results[case.id] = result
        self._tests_left[case.id] -= 1
        try:
            assert self._recorder
            if log:
                self._recorder.keep_log(result, log)
            if not self._tests_left[case.id]:
                self._recorder.add(case, worst)
        except (OSError, SharkError) as error:
            self._problems.append(f"cannot write the results: {error}")

    def _add_blank(self, nodeid: str, outcome: Outcome, message: str) -> None:
        blank = blank_result(self._waiting[nodeid])
        cause: Cause | None = "machine" if outcome == "failed" else None
        self._add(nodeid, dataclasses.replace(blank, outcome=outcome, message=message, cause=cause))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if self.plan and not self._selected:  # more shards than models is no fault
            self._open_record()
        if not self._recorder:
            return
        unreached = list(self._waiting)
        for nodeid in unreached:
            self._add_blank(nodeid, "skipped", "not run: the run ended first")
        results = list(self._results.values())
        if unreached:
            self._problems.append(f"the run ended with {len(unreached)} cases not run")
        elif results:
            self._problems += record.nothing_checked(results)
        elif self.plan and exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            exitstatus = session.exitstatus = pytest.ExitCode.OK
        if exitstatus and not self._problems and not any(result.red for result in results):
            self._problems.append(f"pytest ended with status {int(exitstatus)}")
        try:
            if self.settings.update_xfails:
                self._update_xfails(self._recorder.run.list_hash)
            self._recorder.close(not unreached, list(dict.fromkeys(self._problems)), self.plan)
            self._problems = list(self._recorder.run.problems)
            self._take_closed_results(self._recorder.results)
            if self._recorder.uploaded:
                self._notes.append(f"uploaded: {self._recorder.uploaded}")
        except (OSError, SharkError) as error:
            self._problems.append(f"cannot finish the run: {error}")
        if not exitstatus and (self._problems or not self._recorder.run.green):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _take_closed_results(self, results: Sequence[CaseResult]) -> None:
        """They say where a failure passes. pytest has yet to print its failures."""
        for result in results:
            self._results[result.id] = result
            if result.passes_on and result.id in self._failed_reports:
                self._failed_reports[result.id].longrepr = terminal.failure(result)

    def _update_xfails(self, list_hash: str) -> None:
        results = [(case, self._results[case.id]) for case in self._selected.values()]
        try:
            if sha256_of(self.settings.models) != list_hash:
                raise UsageError(f"{self.settings.models} was edited during the run")
            self._notes += update_list(self.settings.models, results)
        except UsageError as error:
            self._problems.append(f"--update_xfails changed nothing: {error}")

    def pytest_unconfigure(self) -> None:
        self._held.close()

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not self._recorder:
            if self.collected and not self._selected:
                terminalreporter.line("no case of the list was selected, so nothing was checked")
            return
        results = [self._results[each] for each in self._selected if each in self._results]
        sections = terminal.sections(results, self.settings) if results else {}
        if terminalreporter.verbosity > 0 and (passes := terminal.passes(results)):
            sections = {"what was checked": passes, **sections}
        for title, text in sections.items():
            terminalreporter.section(title)
            terminalreporter.line(text)
        terminalreporter.line("")
        for line in (*self._notes, *terminal.footnotes(results, self.settings)):
            terminalreporter.line(line)
        for problem in dict.fromkeys(self._problems):
            terminalreporter.line(f"FAILED: {problem}", red=True, bold=True)


def _cause_of_death(node: Any) -> str:
    """xdist does not pass on how a worker ended. A local worker's process object knows."""
    process = getattr(getattr(node.gateway, "_io", None), "popen", None)
    try:
        status = process.wait(5) if process and node.gateway.spec.popen else None
    except subprocess.TimeoutExpired:
        status = None
    if status and status < 0:
        return f"was killed by {signal.Signals(-status).name}"
    return f"exited with status {status}" if status else "was lost"
