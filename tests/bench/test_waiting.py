"""What a user is told during a long step, or a wait for the timing lock."""

import io
import os
import signal
import subprocess
import sys
import threading

import pytest

from shark.system import progress, quiet
from shark.system.progress import Progress, Waypoint
from tests.suite import wait_for


def test_a_line_has_the_step_the_count_and_the_time_left():
    job = Progress("timing", started=0)
    job.advance(Waypoint("torch", 1, 24), 0)
    assert not job.due(9) and job.due(10) and not job.due(39)
    assert job.line(10) == "timing 1/24, torch, 10 s so far"
    job.advance(Waypoint("onnxruntime", 7, 24), 15)
    assert job.due(15) and job.line(20) == "timing 7/24, onnxruntime, 20 s so far, about 40 s left"
    assert job.line(70).endswith("longer than expected")


@pytest.mark.slow
def test_import_compile_and_timing_each_report_their_steps(suite, monkeypatch):
    graphs = pytest.importorskip("tests.graphs")
    for name in ("_FIRST_S", "_NEW_STEP_S"):
        monkeypatch.setattr(progress, name, 0)
    graphs.dense(suite.root / "m.onnx")
    words = ["--inputs=batch=1", "--benchmark", "--engines=shark_iree_c", "--num_iterations=2"]
    said = suite.shark("check", "m.onnx", *words).output
    steps = ["import 3/4, exporting the static", "compile 2/2, generating code for 1 dispatches"]
    for step in (*steps, "timing 2/2, shark_iree_c"):
        assert step in said


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who holds a lock")
def test_a_suspended_run_that_holds_the_lock_is_named(monkeypatch):
    hold = "from shark.system import quiet\nwith quiet.timing(): print(flush=True); input()"
    monkeypatch.setattr(quiet, "terminal", said := io.StringIO())
    monkeypatch.setattr(quiet, "_FIRST_WORD_S", 0.2)

    def work():
        with quiet.working():
            pass

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold], **pipes) as holder:
        try:
            holder.stdout.readline()
            os.kill(holder.pid, signal.SIGSTOP)
            (waiting := threading.Thread(target=work)).start()
            wait_for(said.getvalue)
        finally:
            holder.kill()
    waiting.join()
    assert f"is suspended: resume it (kill -CONT {holder.pid})" in said.getvalue()
