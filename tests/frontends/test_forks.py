"""Imports are forks of a server that has loaded the framework."""

import json
import os
import resource
import signal

import pytest

from tests.suite import alive, linux_only, needs_framework, wait_for

pytestmark = [linux_only, needs_framework("onnx")]

RECIPE = """import json, os, pathlib, random, resource, sys, tempfile, time
import numpy as np, onnx, onnx.parser

def model(name):
    status = pathlib.Path(f"/proc/{os.getppid()}/stat").read_text()
    seen = {
        "pid": os.getpid(),
        "server": int(status.rpartition(") ")[2].split()[1]),
        "state": [os.environ.get("LEFT"), "left" in sys.modules, hasattr(onnx, "left")],
        "errors": np.geterr(),
        "random": [random.random(), np.random.rand()],
        "given": [os.environ.get("GIVEN"), tempfile.gettempdir(), os.getcwd()],
        "files": resource.getrlimit(resource.RLIMIT_NOFILE)[0],
        "open": len(os.listdir("/proc/self/fd")),
    }
    pathlib.Path(f"{name}.tmp").write_text(json.dumps(seen))
    os.rename(f"{name}.tmp", f"{name}.json")
    if name == "meddler":
        os.environ["LEFT"], sys.modules["left"], onnx.left = "1", os, True
        np.seterr(all="ignore"), random.seed(5), np.random.seed(5), os.chdir("/")
    if name == "crashes":
        print("last words", file=sys.stderr, flush=True)
        os.abort()
    if name == "exits":
        sys.exit(7)
    if name == "hangs":
        time.sleep(600)
    raise ValueError("seen")
"""


@pytest.fixture
def imported(suite):
    """Import a row, and return its result with what its recipe saw."""
    (suite.root / "recipe.py").write_text(RECIPE)

    def run(name, **cells):
        suite.row(name, framework="onnx", source=f"py:recipe:model?name={name}", **cells)
        return suite.case(name), json.loads((suite.root / f"{name}.json").read_text())

    return run


def test_rows_share_a_server_and_nothing_else(imported):
    before, _, after = (imported(name)[1] for name in ("before", "meddler", "after"))
    assert before.pop("pid") != after.pop("pid")
    assert before == after and after["state"] == [None, False, False]
    assert after["server"] != os.getppid()


@needs_framework("torch")
def test_torchs_settings_do_not_reach_the_next_row(suite):
    (suite.root / "recipe.py").write_text(
        "import torch\n"
        "def model():\n"
        "    seen = torch.get_default_dtype(), torch.is_grad_enabled(), torch.initial_seed()\n"
        "    torch.set_default_dtype(torch.float64), torch.set_grad_enabled(False)\n"
        "    torch.manual_seed(7)\n"
        "    raise ValueError(seen)\n"
    )
    for name in ("first", "second"):
        suite.row(name, source="py:recipe:model")
        assert "(torch.float32, True, 0)" in suite.case(name).message


def test_a_crash_an_exit_or_a_hang_costs_one_case(imported):
    server = imported("first")[1]["server"]
    crashed, _ = imported("crashes")
    assert crashed.cause == "crash" and "SIGABRT\nlast words" in crashed.message
    assert "exited with status 7" in imported("exits")[0].message
    hung, seen = imported("hangs", timeout=1)
    assert hung.cause == "timeout"
    wait_for(lambda: not alive(seen["pid"]))
    assert imported("last")[1]["server"] == server


def test_a_server_that_was_killed_is_started_again(imported):
    server = imported("first")[1]["server"]
    os.kill(server, signal.SIGKILL)
    wait_for(lambda: not alive(server))
    result, seen = imported("second")
    assert "ValueError: seen" in result.message and seen["server"] not in (server, os.getppid())


def test_a_fork_has_the_callers_variables_and_limits(suite, imported, monkeypatch):
    assert imported("first")[1]["given"] == [None, os.environ["TMPDIR"], str(suite.root)]
    monkeypatch.setenv("GIVEN", "now")
    assert imported("second")[1]["given"][0] == "now"
    usual = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (usual[0] - 1, usual[1]))
    try:
        assert imported("third")[1]["files"] == usual[0] - 1
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, usual)


def test_forks_and_servers_die_with_the_suite(suite, imported):
    suite.row("hangs", framework="onnx", source="py:recipe:model?name=hangs")
    process = suite.start_test()
    wait_for((suite.root / "hangs.json").exists)
    seen = json.loads((suite.root / "hangs.json").read_text())
    process.kill()
    process.communicate()
    wait_for(lambda: not alive(seen["pid"]) and not alive(seen["server"]))
