"""What a user is told during a long step, or a wait for the timing lock."""

import io
import os
import signal
import subprocess
import sys
import threading
import types

import pytest

from shark.system import log, machine, machine_lock
from shark.system.log import Progress, Waypoint, showing_progress
from tests.suite import wait_for


def test_a_line_has_the_step_the_count_and_the_time_left(monkeypatch):
    job = Progress("timing", started=0)

    def said_at(seconds, step=None):
        monkeypatch.setattr(log, "time", types.SimpleNamespace(monotonic=lambda: seconds))
        with showing_progress(said := io.StringIO()):
            job.report(step)
        return said.getvalue().strip()

    assert not said_at(9, Waypoint("torch", 1, 24))
    assert said_at(10) == "timing 1/24, torch, 10 s so far" and not said_at(14)
    step = Waypoint("onnxruntime", 7, 24)
    assert said_at(15, step) == "timing 7/24, onnxruntime, 15 s so far, about 45 s left"
    assert not said_at(44) and said_at(70).endswith("longer than expected")


@pytest.mark.slow
def test_import_compile_and_timing_each_report_their_steps(suite, monkeypatch):
    graphs = pytest.importorskip("tests.graphs")
    for name in ("_FIRST_S", "_NEW_STEP_S"):
        monkeypatch.setattr(log, name, 0)
    graphs.dense(suite.root / "m.onnx")
    suite.modules = None
    words = ["--inputs=batch=1", "--benchmark", "--engines=shark_iree_c", "--num_iterations=2"]
    said = suite.shark("check", "m.onnx", *words).output
    steps = ["import 3/4, exporting the static", "compile 2/2, generating code for 1 dispatches"]
    for step in (*steps, "timing 2/2, shark_iree_c"):
        assert step in said


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who holds a lock")
def test_a_suspended_run_that_holds_the_lock_is_named(monkeypatch):
    hold = "import shark.system.machine_lock as m\nwith m.exclusive(): print(flush=True); input()"
    said = io.StringIO()
    monkeypatch.setattr(machine_lock, "_next_word", 0)

    def work():
        with machine_lock.shared():
            pass

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen(
            [sys.executable, "-c", hold, "--tank_url=https://me:hunter2@host/tank"], **pipes
        ) as holder,
        showing_progress(said),
    ):
        try:
            holder.stdout.readline()
            os.kill(holder.pid, signal.SIGSTOP)
            os.waitpid(holder.pid, os.WUNTRACED)  # kill returns before the signal arrives
            (waiting := threading.Thread(target=work)).start()
            wait_for(said.getvalue)
        finally:
            holder.kill()
    waiting.join()
    assert f"is suspended: resume it (kill -CONT {holder.pid})" in said.getvalue()
    assert "hunter2" not in said.getvalue()


@pytest.mark.skipif(sys.platform != "linux" or machine.cores() < 2, reason="needs two cores")
def test_work_waits_only_for_a_timing_on_its_own_cores_and_says_so_at_once(monkeypatch, capsys):
    monkeypatch.setattr(machine_lock, "_next_word", 0)
    monkeypatch.setattr(machine_lock, "_TIMING_SILENT_S", 600)
    cpus = sorted(os.sched_getaffinity(0))
    core = {cpu: machine_lock._cores_of(frozenset([cpu])) for cpu in cpus}
    one, other = cpus[0], next(cpu for cpu in cpus if core[cpu] != core[cpus[0]])
    finish = threading.Event()

    def hold(lock, *own):
        def work():
            os.sched_setaffinity(0, own)  # of this thread
            with lock():
                has_it.set()
                finish.wait()

        has_it = threading.Event()
        threading.Thread(target=work, daemon=True).start()
        return has_it

    try:
        assert hold(machine_lock.exclusive, one).wait(60)
        overlapping = hold(machine_lock.shared, one, other)
        said = wait_for(lambda: capsys.readouterr().err)  # as in the API, which shows no progress
        assert f"a timing must have its cores to itself: process {os.getpid()}" in said
        assert hold(machine_lock.shared, other).wait(60)
        second_timing = hold(machine_lock.exclusive, other)
        assert not overlapping.is_set() and not second_timing.wait(0.1)
    finally:
        finish.set()
    assert overlapping.wait(60) and second_timing.wait(60)
