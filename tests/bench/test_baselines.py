"""Choosing engines, and loading a baseline once."""

import os
import warnings
from pathlib import Path

import pytest

from shark.bench import stats, workers
from shark.frontends.protocol import Request
from shark.system.journal import Journal
from shark.toolchain.devices import Device, unprobed
from tests.suite import linux_only

graphs = pytest.importorskip("tests.graphs")
pytestmark = pytest.mark.slow

RECIPE = """
import onnx, os, threading

def make():
    with open(os.environ["LOADS"], "a") as log:
        print(os.environ.get("CUDA_VISIBLE_DEVICES"), file=log)
    if os.environ.get("THREAD"):
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    return onnx.load("m.onnx")
"""


def test_a_model_is_loaded_once_unless_a_fork_would_be_unsound(
    suite, monkeypatch, tmp_path_factory
):
    graphs.dense(suite.root / "m.onnx")
    (suite.root / "recipe.py").write_text(RECIPE)
    suite.row("m", framework="onnx", source="py:recipe:make", inputs="batch=1")
    monkeypatch.setenv("LOADS", str(log := tmp_path_factory.mktemp("log") / "loads"))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert suite.case("m").outcome == "passed"

    def loads():
        log.unlink()
        result = suite.case("m", "--benchmark", "--engines=onnxruntime", "--num_iterations=2")
        [timing] = result.timings
        assert (timing.engine, timing.comparable, len(timing.samples)) == ("onnx", True, 2)
        assert timing.peak_bytes > 10e6
        return log.read_text().split()[1:]  # the first load is the import's

    assert loads() == ["None"] * (1 if os.uname().sysname == "Linux" else 2)
    monkeypatch.setenv("THREAD", "1")
    assert len(loads()) >= 2
    monkeypatch.setattr(Device, "environment", lambda _: {"CUDA_VISIBLE_DEVICES": "GPU-b"})
    assert loads() == ["GPU-b"] * 2


def test_a_process_goes_on_only_where_more_calls_narrow_the_interval():
    plan, given = stats.plans(None, None)[0], stats.plans(None, 102)[0]
    steady, noisy = [0.1, 0.1001, 0.1002], [0.1, 0.13, 0.16]
    apart = [noisy, [5 * x for x in noisy]]
    earlier = ([noisy] * 2, [steady] * 2, apart, [noisy], [], [[0.1], [0.2]])
    assert [stats.lengthened(plan, x).budget for x in earlier] == [0.5, 0.2, 0.2, 0.2, 0.2, 0.2]
    assert stats.lengthened(given, [noisy] * 2) == given


@pytest.mark.parametrize("words", [["--engines=torch"], ["--benchmark", "--engines=tvm"]])
def test_wrong_engines_are_refused(suite, words):
    assert suite.shark("check", "hf:a/b", *words).status == 2


def test_a_row_that_none_of_the_engines_runs_is_checked_and_says_so(suite):
    graphs.dense(suite.root / "m.onnx")
    suite.row("m", framework="onnx", source="m.onnx", inputs="batch=1")
    result = suite.case("m", "--benchmark", "--engines=torch")
    assert (result.outcome, result.timings) == ("passed", ())
    assert "--engines names none that runs onnx rows: they are not timed" in result.warnings


@pytest.mark.parametrize(("device", "word"), [("cuda", "CUDA"), ("rocm", "MIGraphX")])
def test_onnx_runtime_is_asked_for_a_provider_that_it_knows(tmp_path, monkeypatch, device, word):
    """This build has no GPU provider, so its real session falls back on the CPU."""
    import onnx
    import onnxruntime

    from shark.frontends.onnx.model import OnnxModel

    asked, session = [], onnxruntime.InferenceSession

    def spy(model, options, providers):
        asked.extend(providers)
        return session(model, options, providers)

    monkeypatch.setattr(onnxruntime, "get_available_providers", onnxruntime.get_all_providers)
    monkeypatch.setattr(onnxruntime, "InferenceSession", spy)
    graphs.dense(tmp_path / "m.onnx")
    with warnings.catch_warnings(action="ignore"):
        native = OnnxModel(onnx.load(tmp_path / "m.onnx")).native(1, device, tf32=False)
    options = {"use_tf32": 0} if device == "cuda" else {}
    assert asked[0] == (f"{word}ExecutionProvider", options)
    assert native.device == "cpu"


def test_a_baseline_that_hangs_is_set_up_and_a_timing_of_iree_that_hangs_is_not(suite, monkeypatch):
    graphs.dense(suite.root / "m.onnx")
    suite.row("m", framework="onnx", source="m.onnx", inputs="batch=1")
    suite.wrap("iree-benchmark-module", "sleep 60")
    assert suite.case("m", "--benchmark", "--engines=torch").outcome == "passed"  # now it is cached
    hang = "import sys, time\nif 'shark.bench.timed:baseline' in sys.orig_argv: time.sleep(60)"
    (suite.root / "sitecustomize.py").write_text(hang)
    monkeypatch.setenv("PYTHONPATH", str(suite.root), prepend=os.pathsep)
    monkeypatch.setattr(Device, "environment", lambda _: {"NO_FORKS": "1"})
    theirs, ours = (
        suite.case("m", "--benchmark", f"--engines={engine}", "--stage_timeout=3")
        for engine in ("onnxruntime", "shark_iree_c")
    )
    assert (theirs.stage, theirs.cause, ours.cause) == ("benchmark", "setup", "timeout")
    assert "a baseline, not IREE" in theirs.message


def test_a_model_that_the_editor_cannot_read_passes_without_its_layer_gap(suite, monkeypatch):
    graphs.dense(suite.root / "m.onnx")
    suite.row("m", framework="onnx", source="m.onnx", inputs="batch=1")
    assert suite.case("m", "--layer_gap=onnxruntime").gap
    crash = "import os, sys\nif 'shark.graph' in sys.orig_argv: os.abort()"
    (suite.root / "sitecustomize.py").write_text(crash)
    monkeypatch.setenv("PYTHONPATH", str(suite.root), prepend=os.pathsep)
    result = suite.case("m", "--layer_gap=onnxruntime")
    assert (result.outcome, result.gap) == ("passed", None)
    assert any("no layers beside onnxruntime" in each for each in result.warnings)


@linux_only
def test_libraries_are_imported_once_and_a_cases_model_leaves_nothing_open(suite):
    graphs.dense(suite.root / "m.onnx")
    device, journal = unprobed("cpu", None), Journal(timeout=120)

    def open_files():
        return len(list(Path("/proc/self/fd").iterdir()))

    def servers_of_case(name):
        imported = workers.importing(["shark.frontends.onnx.sources"], device, journal)
        request = Request(name, "onnx", "m.onnx", "batch=1", str(suite.root))
        with workers.loading(imported, "preload", request) as loaded:
            assert loaded.server.ready(journal)
        return imported.server

    first, descriptors = servers_of_case("a"), open_files()
    assert all(servers_of_case(name) is first for name in "bcd")
    assert open_files() <= descriptors
