"""The resident runner gives the tools' verdicts, and a failure in it costs one case."""

import contextlib
import dataclasses
import os
import re
import signal
from pathlib import Path

import numpy as np
import pytest

from shark.catalog.read import read_rows
from shark.errors import StageError
from shark.pipeline import context, run_case
from shark.schema import tensors
from shark.schema.case import Case
from shark.schema.entry import File, InputSet
from shark.settings import from_words
from shark.system import process
from shark.system.journal import Journal
from shark.toolchain import resident, runner
from shark.toolchain.builds import builds_of
from shark.toolchain.launch import Runner
from shark.toolchain.resident import Declined, Resident
from shark.toolchain.sequences import run_all
from shark.toolchain.tools import Tools
from tests.programs import X, identity
from tests.suite import alive, linux_only, wait_for
from tests.toolchain.test_sequences import compiled

pytestmark = linux_only


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    return compiled(tmp_path_factory.mktemp("module"))


@pytest.fixture(scope="module")
def started():
    kept = Resident()
    kept.start()
    return kept


def with_sets(module, sizes, function="forward", continues=True):
    """As in test_sequences.py: by its input's length, `forward` fails, hangs or spoils the next."""
    folder, sets = module.entry.path, []
    for n, size in enumerate(sizes):
        x = tensors.save(folder, f"x{n}.bin", "x", np.full(size, n + 1, np.float32))
        zeros = tensors.save(folder, f"z{n}.bin", "z", np.zeros(size, np.float32))
        inputs = (x,) if function == "forward" else (x, zeros)
        sets.append(InputSet(inputs, (x,), continues=continues))
    program = dataclasses.replace(module.program, function=function, sets=tuple(sets))
    files = {name: File("", (folder / name).stat().st_size) for name in program.files}
    manifest = dataclasses.replace(module.entry.manifest, files=files)
    entry = dataclasses.replace(module.entry, manifest=manifest)
    return dataclasses.replace(module, program=program, entry=entry)


def answers(kept, module, timeout=60):
    """None if it leaves the module to the tools."""
    with kept.taken(module) as is_ready:
        return plainly(runner.run_in(kept, module, Journal(timeout=timeout))) if is_ready else None


def plainly(found):
    return [([x.tolist() for x in each.outputs], each.overwritten) for each in found]


def copies():
    """The processes that make the calls: the children of this one's residents."""

    def children(pid):
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        return [int(child) for each in lists for child in each.read_text().split()]

    ours = (
        x for x in children(os.getpid()) if b"resident" in Path(f"/proc/{x}/cmdline").read_bytes()
    )
    return [copy for each in ours for copy in children(each)]


@pytest.mark.parametrize(
    ("function", "sizes"), [("forward", [0, 4, 9]), ("overwrite", [4, 2]), ("count", [2, 2, 2])]
)
@pytest.mark.slow
def test_it_sees_the_outputs_and_the_changed_inputs_that_the_tools_see(
    started, module, function, sizes
):
    module = with_sets(module, sizes, function)
    by_tools = plainly(run_all(module, module.entry.path, Journal()).answers.values())
    assert answers(started, module) == by_tools
    assert by_tools[-1][1] == ((1,) if function == "overwrite" else ())


def test_state_reaches_the_next_call_of_a_sequence_and_no_further(started, module):
    assert answers(started, with_sets(module, [7, 4], continues=False))
    assert answers(started, with_sets(module, [7])) and answers(started, with_sets(module, [4]))
    with pytest.raises(StageError, match="planted"):
        answers(started, with_sets(module, [7, 4]))


def test_cases_share_a_process_until_one_fails_or_hangs(started, module):
    def pid_after_a_sound_case():
        assert answers(started, with_sets(module, [1])) == [([[2.0]], ())]
        return copies()

    first = pid_after_a_sound_case()
    assert first and pid_after_a_sound_case() == first
    with pytest.raises(StageError, match="planted"):
        answers(started, with_sets(module, [3]))
    second = pid_after_a_sound_case()
    with pytest.raises(StageError) as hang:
        answers(started, with_sets(module, [5]), timeout=0.2)
    assert hang.value.cause == "timeout"
    assert first != second != pid_after_a_sound_case()


def test_a_function_that_takes_fences_is_left_to_the_tools(started, tmp_path):
    module = compiled(tmp_path, "--iree-execution-model=async-external")
    with pytest.raises(Declined):
        answers(started, with_sets(module, [4]))


def test_it_runs_only_what_the_installed_tool_would_run_in_the_same_way(started, module, tmp_path):
    module = with_sets(module, [4])
    for tool in ("iree-compile", "iree-run-module"):
        (tmp_path / tool).mkdir()
        (tmp_path / tool / tool).symlink_to(Tools().path(tool))
    for change in (
        {"tools": Tools(tmp_path / "iree-run-module")},
        {"runner": Runner(prefix=("env",))},
        {"run_flags": ("--device_allocator=caching",)},
        {"device": dataclasses.replace(module.device, uri="vulkan")},
    ):
        assert answers(started, dataclasses.replace(module, **change)) is None
    for change in (
        {"tools": Tools(tmp_path / "iree-compile")},
        {"run_flags": ("--task_topology_group_count=1",)},
    ):
        assert answers(started, dataclasses.replace(module, **change))


class Run:
    """Cases of one run, in this process."""

    def __init__(self, suite, kept=None):
        self.suite, self.settings = suite, from_words([*suite.options(), "--device=cpu"])
        if kept:
            context._memory_of(self.settings).resident = kept

    def __call__(self, name):
        [row] = [each for each in read_rows(self.suite.list) if each.name == name]
        return run_case(Case(row, "static", builds_of(self.settings)[0]), self.settings)


def was_resident(result):
    return result.commands[-1] == resident.COMMAND


@pytest.mark.slow
def test_a_short_run_starts_none_and_a_long_one_keeps_every_verdict(suite):
    kinds = {"2xi1": bool, "2xui8": np.uint8, "2xbf16": tensors.dtype_of("bf16"), "i64": np.int64}
    arrays = [np.ones((2,) * ("x" in kind), dtype) for kind, dtype in kinds.items()]
    suite.entry("types", identity(*kinds), sets=[(arrays, arrays)])
    suite.entry("wrong", goldens=[2 * X + 1])
    run, wrong = Run(suite), Run(suite)("wrong")
    first = [run("types") for _ in range(resident._START_AFTER - 1)]
    assert not context._memory_of(run.settings).resident._server
    assert not any(map(was_resident, first))
    later = wait_for(lambda: was_resident(result := run("types")) and result)
    assert (later.outcome, later.accuracy) == ("passed", first[0].accuracy)
    again = run("wrong")
    assert (again.outcome, again.cause, again.message) == ("failed", "error", wrong.message)
    assert "iree-run-module" in again.commands[-1] and was_resident(run("types"))


@pytest.mark.parametrize("fault", ["values", signal.SIGSEGV, signal.SIGKILL])
@pytest.mark.slow
def test_a_failure_that_does_not_repeat_is_red_unless_the_machine_caused_it(
    suite, started, monkeypatch, fault
):
    suite.entry("sound")
    run = Run(suite, started)
    assert was_resident(run("sound"))
    ask = process.Server.ask

    def damaged(server, request, *more):
        if fault == "values":  # it is given the golden for its input
            return ask(server, re.sub(rb"input(?=\w*\.bin)", b"golden", request), *more)
        for pid in copies():
            os.kill(pid, fault)
            wait_for(lambda: not alive(pid))  # noqa: B023
        return server._replies.readline()

    with monkeypatch.context() as patched:
        patched.setattr(process.Server, "ask", damaged)
        result = run("sound")
    if fault == signal.SIGKILL:
        assert result.outcome == "passed" and not was_resident(result)
    else:
        assert (result.outcome, result.cause, result.failure) == ("failed", "intermittent", None)
        assert ("values outside" if fault == "values" else "SIGSEGV") in result.message
        assert "sound (torch" in (suite.cache / "last_run" / result.log).read_text()
    after = run("sound")
    assert after.outcome == "passed" and was_resident(after)


def test_a_copy_that_dies_between_cases_gives_no_case_the_answer_of_another(module):
    kept = Resident()
    before = copies()
    kept.start()
    assert answers(kept, with_sets(module, [1]))
    [pid] = set(copies()) - set(before)
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not alive(pid))
    for size in (2, 4):
        with contextlib.suppress(Declined):
            assert answers(kept, with_sets(module, [size])) in (None, [([[2.0] * size], ())])
