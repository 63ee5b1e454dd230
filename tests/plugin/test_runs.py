"""Whole runs under pytest: what is collected, recorded and returned."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.programs import DOUBLE, UNCOMPILABLE, X, binary
from tests.suite import alive, wait_for

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_every_selected_case_leaves_one_result(suite):
    suite.entry("org/good", cells={"tags": "smoke"})
    suite.entry("wrong", goldens=[3 * X])
    suite.entry("known", goldens=[3 * X], cells={"xfail_cpu": "compare"})
    suite.entry("fixed", cells={"xfail_cpu": "True"})
    suite.entry("elsewhere", UNCOMPILABLE, cells={"xfail_cpu": "compare"})
    ran = suite.test("-n2", "-k", "static")
    assert {x["model"]: (x["outcome"], x["stage"]) for x in ran.results} == {
        "org/good": ("passed", None),
        "wrong": ("failed", "compare"),
        "known": ("xfailed", "compare"),
        "fixed": ("xpassed", None),
        "elsewhere": ("failed", "compile"),
    }
    assert ran.status == 1 and ran.run["finished"] and not ran.run["green"]
    assert 'remove "True" from column xfail_cpu on line 5' in ran.output
    assert "Traceback" not in ran.output and "FAIL compare" in ran.output
    again = suite.test("-m", "smoke")
    assert again.status == 0 and again.run["green"]
    assert again.run["selected"] == ["org/good_torch_static_cpu", "org/good_torch_dynamic_cpu"]
    assert len(again.results) == 2


@pytest.mark.slow
def test_a_run_of_nothing_but_skips_is_red(suite):
    suite.entry("m")
    ran = suite.test("-k", "dynamic")
    assert ran.status == 1 and "nothing was checked" in ran.output
    assert suite.test("--compile_only", "--device=cuda").status == 0


def test_bare_pytest_collects_the_catalogue_and_writes_nothing(tmp_path):
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", "-p", "no:cacheprovider"]
    places = [f"--local-tank-cache={tmp_path}/cache", f"--results_dir={tmp_path}/results"]
    legacy = ["--dispatch_benchmarks", "None", "--enable_tf32", "True", "--tank_url", str(tmp_path)]
    listed = subprocess.run([*command, *places, *legacy], cwd=ROOT, capture_output=True, text=True)
    ids = [line for line in listed.stdout.splitlines() if "::" in line]
    assert "tank/test_models.py::test_module[microsoft/resnet-50_torch_static_cpu]" in ids
    assert all(line.startswith("tank/test_models.py::") for line in ids)
    assert not list(tmp_path.iterdir())


def test_other_projects_do_not_get_the_options(tmp_path):
    command = [sys.executable, "-m", "pytest", "--help"]
    shown = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert "--maxfail" in shown and "--tank_url" not in shown


def test_a_bad_list_is_a_usage_error(suite):
    suite.row("m", rtol="lots")
    ran = suite.test()
    assert ran.status == 4 and "all_models.csv:2: column 3 (rtol)" in ran.output


@pytest.mark.slow
def test_update_xfails_changes_only_what_the_run_proved(suite):
    suite.entry("fixed")
    suite.entry("broken", dynamic=binary("arith.mulf", "?xf32"))
    suite.entry("known", goldens=[3 * X])
    before = (
        b"\xef\xbb\xbfmodel_name,framework,xfail_cpu,xfail_cuda,xfail_reason\r\n# mine\r\n"
        b'fixed,torch,True,True,\r\n"broken",torch,,,\r\nknown , torch,TRUE,,"a, b"\r\n'
    )
    suite.list.write_bytes(before)
    suite.test("--update_xfails", "--compile_only")
    assert suite.list.read_bytes() == before
    suite.test("--update_xfails")
    old, new = before.split(b"\r\n"), suite.list.read_bytes().split(b"\r\n")
    assert [new[n] for n in (0, 1, 4)] == [old[n] for n in (0, 1, 4)]
    assert new[2] == b"fixed,torch,False,True,"
    assert new[3].startswith(b'"broken",torch,dynamic:compare,,"cpu dynamic: output 0')
    assert suite.test().status == 0


def hang(suite):
    """Make the compiler hang. Returns a function that waits for its pid and its parent's."""
    suite.wrap("iree-compile", "echo $$ $PPID > pids.new; mv pids.new pids; exec sleep 300")
    path = suite.root / "pids"
    return lambda: map(int, wait_for(lambda: path.exists() and path.read_text()).split())


@pytest.mark.slow
def test_a_killed_worker_costs_one_case_and_leaves_no_tool(suite):
    suite.entry("m", cells={"xfail_cpu": "True"})
    pids = hang(suite)
    process = suite.start_test("-n1")
    tool, worker = pids()
    os.kill(worker, signal.SIGKILL)
    ran = suite.finish(process)
    assert ran.status == 1 and len(ran.results) == 2
    assert ran.result("m")["outcome"] == "failed" and "SIGKILL" in ran.result("m")["message"]
    wait_for(lambda: not alive(tool))


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_tool_no_lock_and_no_green(suite, stop):
    suite.entry("m")
    pids = hang(suite)
    process = suite.start_test()
    tool, _ = pids()
    process.send_signal(stop)
    ran = suite.finish(process)
    assert ran.status and not ran.run["finished"] and not ran.run["green"]
    assert all(result["outcome"] == "skipped" for result in ran.results)
    wait_for(lambda: not alive(tool))
    (suite.tools / "iree-compile").unlink()
    suite.tools.rmdir()
    assert suite.case("m").outcome == "passed"


@pytest.mark.slow
def test_two_runs_at_once_share_one_compile(suite):
    suite.entry("m")
    compiler = suite.spy("iree-compile")
    processes = [suite.start_test(f"--results_dir=r{n}") for n in range(2)]
    assert [suite.finish(each).status for each in processes] == [0, 0]
    assert len(compiler()) == 1


def test_other_tests_leave_the_record_alone_and_a_bare_tf32_takes_no_path(suite):
    suite.entry("m")
    (suite.root / "test_mine.py").write_text("def test_mine():\n    pass\n")
    (suite.root / "test_other.py").write_text("def test_other():\n    assert False\n")
    (suite.root / "shark_results").mkdir()
    (suite.root / "shark_results/run.json").write_text("earlier")
    command = [sys.executable, "-m", "pytest", "-pshark.plugin", "--enable_tf32", "test_mine.py"]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.returncode == 0 and "1 passed" in ran.stdout
    assert (suite.root / "shark_results/run.json").read_text() == "earlier"


@pytest.mark.slow
def test_progress_has_lines_of_its_own_and_is_not_repeated_under_a_failure(suite):
    (suite.root / "m.mlir").write_text(DOUBLE)
    for name, answer in (("a", "2 4 6 8"), ("b", "2 4 6 9")):
        flags = f"--input=4xf32=1 2 3 4\n--expected_output=4xf32={answer}"
        (suite.root / f"{name}.flags").write_text(flags)
        suite.row(name, framework="", source="m.mlir", data=f"{name}.flags")
    ran = suite.finish(suite.start_test("-q"))
    assert ran.status == 1 and "failed at compare" in ran.output
    said = [line for line in ran.output.splitlines() if "importing" in line]
    assert said == [f"  {name} (mlir, static, cpu): importing m.mlir" for name in "ab"]
