"""The torch_ops cases of iree-test-suites, and its JSON configurations."""

import functools
import http.server
import json
import threading

import numpy as np
import pytest

from shark.catalog.read import read_rows
from shark.settings import from_words
from shark.toolchain.builds import builds_of
from tests.mlir.test_scan import FLAGS, described, lay_out
from tests.programs import DOUBLE, UNCOMPILABLE, binary

CONFIG = """{
  "config_name": "cpu_llvm_sync",  // those suites read JSON5
  "iree_compile_flags": ["--iree-hal-target-backends=llvm-cpu", "--iree-opt-level=O2",],
  "iree_run_module_flags": ["--device=local-sync", "--device_allocator=caching"],
  "skip_compile_tests": ["generated/hangs"],
  "skip_run_tests": ["generated/slow"],
  /* "x": "//" */
  "expected_compile_failures": ["generated/rejected", "generated/gone"],
  "expected_run_failures": ["wrong"],
  "golden_times_ms": {},
}"""


@pytest.mark.slow
def test_a_configuration_becomes_a_device_with_its_marks(suite):
    programs = {"right": DOUBLE, "not_wrong": DOUBLE, "hangs": DOUBLE, "slow": DOUBLE}
    programs |= {"rejected": UNCOMPILABLE, "wrong": binary("arith.mulf")}
    for name, mlir in programs.items():
        lay_out(suite.root / "generated" / name, {"model.mlir": mlir, "flags.txt": FLAGS})
    lay_out(suite.root, {"c.json": CONFIG, "devices.toml": "# mine\n[own]\n"})
    ran = suite.shark("scan", "generated", "--config=c.json")
    assert ran.status == 0 and "--device cpu_llvm_sync" in ran.output
    assert "no row: generated/gone" in ran.output and "here: golden_times_ms" in ran.output
    marks = {x.name: " ".join(map(str, x.xfails["cpu_llvm_sync"])) for x in read_rows(suite.list)}
    assert marks == {
        **{"right": "", "not_wrong": "", "hangs": "skip", "slow": "skip"},
        **{"rejected": "compile", "wrong": "run compare"},
    }
    right, wrong = (
        suite.case(x, "--tank_url=", device="cpu_llvm_sync") for x in ("right", "wrong")
    )
    assert (right.outcome, wrong.outcome) == ("passed", "xfailed")
    assert "--iree-opt-level=O2" in right.flags and "--device=local-sync" in right.commands[-1]
    assert right.run_flags == ("--device_allocator=caching",)

    devices = (suite.root / "devices.toml").read_text()
    assert devices.startswith("# mine") and builds_of(from_words(["--device=own"]))
    lay_out(suite.root, {"c.json": CONFIG.replace("O2", "O3"), "bad.json": '{"config_name": 1}'})
    for config, said in (("c.json", "with other flags"), ("bad.json", "config_name")):
        again = suite.shark("scan", "generated", "--force", f"--config={config}")
        assert again.status == 2 and said in again.output
    assert (suite.root / "devices.toml").read_text() == devices


@pytest.fixture
def server(suite):
    """Serves the folder `remote`. Returns its URL, and the paths that were asked for."""
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    handler = functools.partial(Handler, directory=suite.root / "remote")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{running.server_port}", asked
        running.shutdown()


@pytest.mark.slow
def test_goldens_are_fetched_once_and_a_case_without_any_is_timed_and_not_checked(suite, server):
    url, asked = server
    drawn = (2 * np.random.RandomState(9).rand(4) - 1).astype(np.float32)
    lay_out(suite.root / "remote", {"a.npy": drawn * 2, "b.bin": (drawn * 3).tobytes()})
    raw = {"url": f"{url}/b.bin?sig=1", "meta": {"shape": [4], "dtype": "float32"}}
    calls = {
        "right": described({"url": f"{url}/a.npy", "value": None}),
        "wrong": described(raw),
        "gone": described({"url": f"{url}/c.npy"}),
        "bench": json.dumps(
            {**json.loads(described("")), "mode": "benchmark", "expected_output": []}
        ),
    }
    for name, call in calls.items():
        lay_out(suite.root / "peer" / name, {"test.mlir": DOUBLE, "run_module_io.json": call})
    before = sorted((suite.root / "peer").rglob("*"))
    assert "4 listed, 0 skipped\n1 have no goldens" in suite.shark("scan", "peer").output

    def check(name, *words):
        return suite.case(name, "--tank_url=", *words)

    assert [check("right").outcome, check("right").outcome] == ["passed"] * 2
    assert asked == ["/a.npy"] and sorted((suite.root / "peer").rglob("*")) == before
    assert check("wrong").stage == "compare"
    gone = check("gone")
    assert gone.cause == "setup" and "cannot download the golden" in gone.message
    timed = check("bench", "--benchmark", "--engines=shark_iree_c", "--num_iterations=3")
    assert timed.unchecked and timed.timing("shark_iree_c"), timed.message
    assert "timed, and not checked" in timed.message
    assert suite.shark("check", "bench", "--tank_url=").status == 1  # nothing was checked
