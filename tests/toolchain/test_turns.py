"""Modules that are loaded together and take turns, in IREE's real benchmark tool."""

import functools
import os
import time

import pytest

from shark.bench.paired import Bursts
from shark.catalog.read import read_rows
from shark.pipeline import checked_module
from shark.pipeline.context import case_context
from shark.runs.speed import ModulePair, PairTimer
from shark.schema.case import Build, Case
from shark.settings import from_words
from shark.system import machine
from shark.system.journal import Journal
from shark.toolchain import runner, turns
from tests.boards import board  # noqa: F401
from tests.builds import add_products, build, products
from tests.suite import linux_only

# ruff: noqa: F811
pytestmark = linux_only
TOOL = "iree-benchmark-module"


@pytest.fixture
def compiled(suite):
    """A module whose calls take milliseconds, and its cache. Its tools can then be wrapped."""
    add_products(suite, "m", 256, 8)
    suite.spy(TOOL)
    case = Case(read_rows(suite.list)[0], "static", Build(iree=suite.tools))
    with case_context(case, from_words(suite.options())) as context:
        return checked_module(case, context), context.cache


def timing(module, bursts, heartbeat, timeout=60):
    with runner.load(module.binary, Journal(timeout=timeout)) as loaded:
        return loaded.time_bursts(module.timed_call, bursts, 2, heartbeat)


def test_no_two_bursts_overlap(compiled, monkeypatch):
    module, _ = compiled
    spans, run_burst = [], turns._Tool.run_burst

    def clocked(tool):
        start = time.perf_counter()
        run_burst(tool)
        spans.append(time.perf_counter() - start)

    monkeypatch.setattr(turns._Tool, "run_burst", clocked)
    monkeypatch.setattr(turns._Tool, "_signal", lambda *_: None)  # the pipe alone must hold them
    first, second = turns.take_turns([functools.partial(timing, module, 10)] * 2, 10)
    # A burst that had begun before its turn would be longer than the turn.
    bursts = [2 * seconds for both in zip(first, second, strict=True) for seconds in both]
    assert len(bursts) == 20 and all(0 < x <= span for x, span in zip(bursts, spans, strict=True))


@pytest.mark.parametrize(
    ("fault", "cause", "words"),
    [
        ("echo it broke >&2; kill -SEGV $$", "crash", "it broke"),
        ("echo it broke >&2; exit 1", "error", "it broke"),
        ("sleep 60", "timeout", "deadline"),
    ],
)
@pytest.mark.slow
def test_a_failure_is_its_own_tools_and_ends_the_other(compiled, suite, fault, cause, words):
    module, _ = compiled
    broken = f'case "$*" in *repetitions=4*) {fault};; esac'
    suite.wrap(TOOL, f'{broken}; echo $$ > {suite.root}/pid; exec "$REAL" "$@"')
    # The first has the shorter deadline, and must not use it up while it waits for the second.
    sound = functools.partial(timing, module, 3, timeout=3)
    with pytest.raises(turns.TurnFailed, match=words) as failed:
        turns.take_turns([sound, functools.partial(timing, module, 4, timeout=4)], 3)
    assert (failed.value.number, failed.value.cause) == (1, cause)
    with pytest.raises(ProcessLookupError):
        os.kill(int((suite.root / "pid").read_text()), 0)


@pytest.mark.parametrize(
    "script",
    [
        'exec 3>&1; "$REAL" "$@" 2>&1 >&3 | tail -n 99 >&2',
        'flock -w 2 "$0" "$REAL" "$@" || { echo RESOURCE_EXHAUSTED >&2; exit 1; }',
    ],
    ids=["its log is passed on", "there is room for only one"],
)
@pytest.mark.slow
def test_sides_that_cannot_take_turns_are_timed_one_after_the_other(compiled, suite, script):
    module, cache = compiled
    suite.wrap(TOOL, f'echo "$@" >> {suite.root}/started; {script}')
    timer = PairTimer(ModulePair(case="m", base=module, new=module, timeout=60), cache)
    for _ in range(2):
        assert [len(side) for side in timer(Bursts(3, 1, new_first=True))] == [3, 3]
    started = (suite.root / "started").read_text().splitlines()
    assert ["--v=2" in line for line in started][-4:] == [False] * 4 and "--v=2" in started[0]


@pytest.mark.parametrize(
    ("every", "one", "is_confined"), [(1e-4, 1e-4, True), (1e-4, 2e-4, False), (0.01, 0.01, False)]
)
@pytest.mark.slow
def test_only_brief_calls_that_gain_little_from_more_cores_are_timed_on_one(
    compiled, monkeypatch, every, one, is_confined
):
    (module, cache), cpus = compiled, machine.cpu_of_each_core()
    if len(cpus) < 2:
        pytest.skip("there is one core")
    seen, time_bursts = [], runner.LoadedModule.time_bursts

    def with_given_times(loaded, *arguments):
        allowed = os.sched_getaffinity(0)
        seen.append((len(allowed) == 1, *loaded.binary.run_flags))
        return [one if len(allowed) == 1 else every for _ in time_bursts(loaded, *arguments)]

    monkeypatch.setattr(runner.LoadedModule, "time_bursts", with_given_times)
    before = os.sched_getaffinity(0), os.sched_getscheduler(0)
    timer = PairTimer(ModulePair(case="m", base=module, new=module, timeout=60), cache)
    for _ in range(2):
        timer(Bursts(3, 1, new_first=True))
    ids = ",".join(map(str, cpus[-1:] if is_confined else cpus))
    assert seen[-2:] == [(is_confined, f"--task_topology_cpu_ids={ids}")] * 2
    assert (os.sched_getaffinity(0), os.sched_getscheduler(0)) == before


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.server
def test_two_sides_are_timed_on_a_board(suite, board):
    add_products(suite, "m", 96, 2)
    sides = build(suite, "base"), build(suite, "new", {"m": products(96, 200)})
    ran = suite.shark("compare", "--paired=m", "--device=pi", "--threshold=100", *sides)
    assert ran.status == 1 and "slower: +" in ran.output, ran.output
