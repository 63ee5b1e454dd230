"""When the machine is the cause, the result says so, and no mark excuses it."""

import shutil
import subprocess
import sys

import pytest

from shark.toolchain.tools import Tools
from tests.programs import UNCOMPILABLE, X, binary
from tests.suite import Ran, linux_only

MARKED = {"xfail_cpu": "True"}


@linux_only
@pytest.mark.slow
@pytest.mark.parametrize(
    ("tool", "kibibytes"),
    [("iree-compile", 100_000), ("iree-compile", 330_000), ("iree-run-module", 9_000)],
)
def test_a_cap_on_memory(suite, tool, kibibytes):
    suite.entry("m", cells=MARKED)
    suite.wrap(tool, f'ulimit -v {kibibytes}; exec "$REAL" "$@"')
    result = suite.case("m")
    assert (result.outcome, result.cause) == ("failed", "machine"), result.message


@linux_only
def test_a_generous_cap_does_not_hide_a_crash_or_a_rejection(suite):
    suite.entry("hard", UNCOMPILABLE, cells=MARKED)
    suite.entry("m", cells=MARKED)
    cap = "ulimit -v 900000000"
    suite.wrap("iree-compile", f'{cap}; exec "$REAL" "$@"')
    suite.wrap("iree-run-module", f"{cap}; sleep 0.1; kill -SEGV $$")
    assert [suite.case(name).outcome for name in ("hard", "m")] == ["xfailed"] * 2


@pytest.mark.slow
def test_a_disk_that_fills_while_a_tool_runs_and_swallows_its_complaint(suite):
    namespace = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*namespace, "true"]).returncode:
        pytest.skip("needs a mount namespace, for a small disk")
    suite.entry("m", cells=MARKED)
    (suite.root / "disk").mkdir()
    fill = 'cat /dev/zero >disk/junk 2>/dev/null; "$REAL" "$@"; sleep 0.2; rm disk/junk; exit 1'
    suite.wrap("iree-compile", fill)
    small = 'mount -t tmpfs -o size=2m none disk && TMPDIR="$PWD/disk" exec "$@"'
    check = [sys.executable, "-m", "shark", "test", "--device=cpu", *suite.options()]
    done = subprocess.run([*namespace, "sh", "-c", small, "sh", *check], capture_output=True)
    result = Ran(done.returncode, "", suite.root / "shark_results").result("m")
    assert (done.returncode, result["cause"]) == (1, "machine")
    assert "the disk is full" in result["message"]


@pytest.mark.parametrize(
    ("said", "outcome"),
    [
        ("INTERNAL; CUDA error 'CUDA_ERROR_SYSTEM_DRIVER_MISMATCH' (803)", "failed"),
        ("UNAVAILABLE; CUDA driver library 'libcuda.so' not available", "skipped"),
        ("INTERNAL; CUDA error 'CUDA_ERROR_NO_DEVICE' (100)", "skipped"),
    ],
)
@pytest.mark.slow
def test_a_broken_driver_is_not_an_absent_gpu(suite, said, outcome):
    suite.entry("m", cells={"xfail_cuda": "True"})
    suite.wrap("iree-run-module", f'echo "cuda_driver.c:66: {said}" >&2; exit 1')
    result = suite.case("m", device="cuda")
    assert result.outcome == outcome and said in result.message
    assert said in suite.shark("doctor").output


@linux_only
@pytest.mark.parametrize(
    "call", ['"{root}/build/iree-compile"', '"$(dirname "$0")/../build/iree-compile"']
)
@pytest.mark.slow
def test_a_compiler_that_is_rebuilt_behind_a_script_compiles_again(suite, call):
    suite.entry("m")
    (suite.root / "build").mkdir()
    behind = suite.root / "build/iree-compile"
    suite.wrap("iree-compile", "")
    (suite.tools / "iree-compile").write_text(
        f'#!/bin/sh\nexec {call.format(root=suite.root)} "$@"'
    )
    cached = []
    for build in ("one", "one", "two"):
        behind.write_text(f'#!/bin/sh\n# {build}\nexec {Tools().path("iree-compile")} "$@"')
        behind.chmod(0o755)
        cached.append(suite.case("m").compile.cached)
    assert cached == [False, True, False]


@linux_only
@pytest.mark.slow
def test_a_binary_behind_a_script_is_found_however_it_is_named(suite, monkeypatch):
    suite.entry("m")
    real = Tools().path("iree-compile")
    stub = shutil.copy(real, suite.root / "stub")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(real.parent))
    suite.wrap("iree-compile", "")
    (suite.root / "which").write_text(str(stub))
    (suite.tools / "iree-compile").write_text('#!/bin/sh\nexec "$(cat which)" "$@"')
    assert [suite.case("m").compile.cached for _ in "12"] == [False, True]
    stub.write_bytes(stub.read_bytes() + b"rebuilt")
    assert not suite.case("m").compile.cached
    stub.write_text(f'#!/bin/sh\nexec {real} "$@"')  # a script that nothing names
    results = [suite.case("m") for _ in "12"]
    assert not results[1].compile.cached and "cannot tell which build" in results[1].warnings[0]


@pytest.mark.parametrize(
    "command", ["analyze m", "tune m", "layers m", "check m", "status", "doctor"]
)
def test_every_command_refuses_a_folder_without_irees_tools(suite, command):
    suite.entry("m")
    suite.tools.mkdir()
    ran = suite.shark(*command.split())
    assert ran.status == 2 and "holds none of IREE's tools" in ran.output


def test_a_folder_with_only_some_tools_says_which_came_from_where(suite):
    suite.entry("m")
    suite.spy("iree-run-module")
    said = f"iree-run-module: from {suite.tools}; iree-compile, iree-benchmark-module: from the"
    for command in ("check m", "analyze m --compile_only", "status"):
        ran = suite.shark(*command.split())
        assert ran.status == 0 and said in ran.output


@pytest.mark.slow
def test_an_at_sign_in_a_name_and_in_every_folder(suite):
    suite.cache = shutil.move(suite.cache, suite.root / "job@2")
    suite.entry("right@v2", padding=64)
    suite.entry("wrong@v2", binary("arith.mulf"), [X], [2 * X])
    words = ["--benchmark", "--num_iterations=1", "--dispatch_benchmarks=0"]
    right = suite.case("right@v2", *words, "--dispatch_benchmarks_dir=job@tmp")
    assert right.outcome == "passed" and not right.warnings, right.message
    [rerun] = suite.root.glob("job@tmp/*/*/rerun.sh")
    assert subprocess.run([rerun], capture_output=True).returncode == 0
    assert suite.case("wrong@v2").stage == "compare"
