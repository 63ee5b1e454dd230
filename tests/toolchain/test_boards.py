"""Modules that are compiled here and run behind a real sshd."""

import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from shark.errors import UsageError
from shark.system.ssh import Address, parse_url
from tests.boards import arm, arm_runtime, board  # noqa: F401
from tests.programs import binary, matmuls, rotation
from tests.suite import alive, linux_only, needs_framework, wait_for, x86_only

# ruff: noqa: F811
pytestmark = [pytest.mark.server, linux_only]
BRIEFLY = ("--benchmark", "--num_iterations=4", "--num_warmup_iterations=1")


def test_a_board_checks_times_and_profiles_and_a_second_run_sends_nothing(suite, board):
    suite.entry("m", padding=1 << 20)
    suite.entry("wrong", binary("arith.mulf"))
    # The board samples memory, so the tool must run for long enough to be seen.
    words = ["--benchmark", "--num_iterations=4000", "--dispatch_benchmarks=All"]
    first = suite.case("m", *words, device="pi")
    assert first.outcome == "passed", first.message
    name = f"at Pi:{board.cable.port}"
    assert name in first.device_name and name in first.machine
    [native] = [each for each in first.timings if each.median]
    assert native.engine == "shark_iree_c" and 1e6 < native.peak_bytes < 1e9
    assert first.profile.dispatches[0].seconds > 0
    before, sent = {x: x.stat().st_ino for x in board.files}, board.cable.sent
    again = suite.case("m", device="pi")
    assert again.outcome == "passed" and {x: x.stat().st_ino for x in board.files} == before
    assert board.cable.sent - sent < 20_000 < 1 << 20 < sent
    subprocess.run(again.commands[-1], shell=True, check=True, capture_output=True)
    max(board.files, key=lambda x: x.suffix == ".irpa").chmod(0o600)
    os.truncate(max(board.files, key=lambda x: x.suffix == ".irpa"), 10)  # as after a power cut
    assert suite.case("m", device="pi").outcome == "passed"
    wrong = suite.case("wrong", device="pi")
    assert (wrong.stage, wrong.cause) == ("compare", "error")
    wait_for(lambda: not list(board.folder.glob("*/run-*")))


def test_arms_tools_behind_it_are_checked_and_not_timed(suite, board, arm):
    suite.entry("m")
    board.define("arm64", runtime_dir=board.install(":", *arm))
    result = suite.case("m", *BRIEFLY, device="pi")
    assert (result.outcome, result.timings) == ("passed", ()), result.message
    assert any("aarch64 is emulated there" in each for each in result.warnings)
    assert max(each.stat().st_size for each in board.files) < 100_000  # no tool was sent


def test_a_board_that_lacks_an_instruction_is_at_fault(suite, board, arm):
    x, (folder, prefix) = rotation(32), arm
    suite.entry("m", matmuls(32, 1), [x], [x @ x], cells={"xfail_arm64-sve": "True"})
    board.define("arm64-sve", runtime_dir=board.install(":", folder, prefix))
    result = suite.case("m", device="pi")
    assert (result.outcome, result.cause) == ("failed", "machine")
    assert "a CPU with sve" in result.message


@x86_only
def test_tools_that_do_not_start_there_are_the_boards_fault(suite, board):
    suite.entry("m")
    (folder := board.install(":")).joinpath("iree-run-module").write_bytes(b"\x7fELF for another")
    board.define(runtime_dir=folder)
    result = suite.case("m", device="pi")
    assert result.cause == "machine" and "does not start on Pi" in result.message


def hanging(suite, board):
    """Returns a function that gives the ids of the tool and of a child of its, once they run."""
    file = suite.root / "pids"
    board.define(runtime_dir=board.install(f"sleep 600 & echo $$ $! >{file}; wait"))
    return lambda: wait_for(lambda: file.exists() and file.read_text().split())


@pytest.fixture
def impatient(monkeypatch):
    """Both ends give up after three seconds of silence, in place of thirty."""
    monkeypatch.setattr("shark.system.ssh.SILENCE_S", 3)


@pytest.mark.parametrize("how", ["cut", "silent"])
@pytest.mark.usefixtures("impatient")
def test_a_lost_connection_is_the_machines_fault_and_leaves_nothing(suite, board, how):
    suite.entry("m", cells={"xfail_cpu": "True", "xfail_pi": "True"})
    running = hanging(suite, board)
    with ThreadPoolExecutor() as pool:
        case = pool.submit(suite.case, "m", device="pi")
        pids = running()
        if how == "cut":
            board.cable.cut()
        board.cable.silent = how == "silent"
        result = case.result()
    assert (result.outcome, result.cause) == ("failed", "machine")
    assert "the connection to Pi" in result.message
    wait_for(lambda: not any(map(alive, pids)) and not list(board.folder.glob("*/run-*")), 90)
    board.cable.silent = False
    board.install(":")
    assert suite.case("m", device="pi").stage is None


@pytest.mark.slow
def test_a_hang_or_a_crash_there_is_irees(suite, board):
    suite.entry("m")
    board.define(runtime_dir=board.install("kill -SEGV $$"))
    crashed = suite.case("m", device="pi")
    assert crashed.cause == "crash" and "SIGSEGV" in crashed.message
    running = hanging(suite, board)
    assert suite.case("m", "--stage_timeout=1", device="pi").cause == "timeout"
    wait_for(lambda: not any(map(alive, running())))


@pytest.mark.slow
def test_two_runs_at_once_never_share_the_board_with_a_timing(suite, board, monkeypatch):
    suite.entry("m")
    log = suite.root / "turns"
    note = f"""echo "${{0##*/}}" >>{log}; sleep 0.2; real "$@"; s=$?; echo end >>{log}; exit $s"""
    board.define(runtime_dir=board.install(note))
    started = []
    for name in ("one", "two"):  # as on two machines, which share no lock but the board's
        (suite.root / name).mkdir()
        monkeypatch.setenv("TMPDIR", str(suite.root / name))
        words = ["--device=pi", "-k", "static", f"--results_dir={name}/results", *BRIEFLY]
        started.append(suite.start("test", *suite.options(), *words))
    assert [suite.finish(each).status for each in started] == [0, 0]
    running, turns = [], log.read_text().split()
    for word in turns:
        running = running[1:] if word == "end" else [*running, word]
        assert len(running) < 2 or "iree-benchmark-module" not in running
    assert turns.count("iree-benchmark-module") >= 4


@pytest.mark.long
def test_the_boards_disk_is_bounded(suite, board):
    for number, name in enumerate("abc"):
        suite.entry(name, padding=1_000_000 + number)
    board.define(query="?limit=2.5M", runtime_dir=board.install(":"))
    for name in "abc":
        assert suite.case(name, device="pi").outcome == "passed"
    assert 2_000_000 < sum(each.stat().st_size for each in board.files) <= 2_500_000
    board.define(query="?limit=500K", runtime_dir=board.install(":"))
    refused = suite.case("a", device="pi")  # the one that was removed
    assert refused.cause == "machine" and "?limit=" in refused.message


def test_a_full_disk_there_is_the_machines_fault(suite, board):
    suite.entry("m", cells={"xfail_pi": "True"})
    board.define(
        runtime_dir=board.install("ln -s /dev/full output0.npy; cat $0 >output0.npy; exit")
    )
    result = suite.case("m", device="pi")
    assert (result.outcome, result.cause) == ("failed", "machine")
    assert "the disk is full" in result.message and "on Pi" in result.message


def test_nothing_is_sent_to_a_board_that_has_no_room(suite, board):
    suite.entry("m")
    (df := suite.root / "full/df").parent.mkdir()
    df.write_text("#!/bin/sh\necho; echo disk 9000 8000 1000 89% /")
    df.chmod(0o755)
    (suite.root / ".bashrc").write_text(f"PATH={df.parent}:$PATH")
    result = suite.case("m", device="pi")
    assert result.cause == "machine" and "the disk is full" in result.message
    assert "has 1000 KiB free" in result.message and not board.files


def test_a_host_that_the_user_does_not_know_is_not_trusted(suite, board):
    suite.entry("m")
    (suite.root / "known_hosts").write_text("")
    result = suite.case("m", device="pi")
    assert result.cause == "machine" and "Host key verification failed" in result.message
    assert not board.folder.exists()


def test_a_run_flag_arrives_as_it_was_written_with_the_file_that_it_names(suite, board):
    seen, named = suite.root / "seen", suite.root / "more.flags"
    named.write_text("--task_topology_group_count=1\n")
    suite.entry("m")
    text = "--x=$(touch pwned); `touch pwned` '\\ * \n"
    script = f"""printf '%s\\0' "$@" >{seen}; exit 1"""
    board.define(runtime_dir=board.install(script))
    suite.case("m", f"--run_flags={shlex.join([text, f'--flagfile={named}'])}", device="pi")
    words = seen.read_text().split("\0")
    assert text in words and not list(suite.root.rglob("pwned"))
    [sent] = [each for each in board.files if each.suffix == ".flags"]
    assert f"--flagfile=../../files/{sent.name}" in words and sent.read_text() == named.read_text()


@pytest.mark.long
@needs_framework("onnx")
def test_a_baseline_is_taken_on_the_board_or_not_at_all(suite, board):
    import onnx

    text = """<ir_version: 8, opset_import: ["": 17]>
    g (float[4] x) => (float[4] y) { y = Add(x, x) }"""
    onnx.save(onnx.parser.parse_model(text), suite.root / "m.onnx")
    suite.row("m", framework="onnx", source="m.onnx")
    baselines = []
    for python in (sys.executable, "no-python"):
        board.define(query=f"?python={python}")
        result = suite.case("m", *BRIEFLY, "--engines=framework", device="pi")
        assert result.outcome == "passed", result.message
        baselines += result.timings
    there, absent = baselines
    assert there.comparable and there.median > 0 and there.peak_bytes > 1e7
    assert absent.median is None and "has no no-python" in absent.note


@pytest.mark.long
def test_doctor_tries_each_board(suite, board):
    ran = suite.shark("doctor")
    assert ran.status == 0 and f"at Pi:{board.cable.port}: compiles and runs" in ran.output
    board.cable.close()
    ran = suite.shark("doctor")
    assert ran.status == 1 and "FAILS" in ran.output and "Connection refused" in ran.output


def test_a_url_is_read_as_ssh_would():
    assert parse_url("ssh://me@Pi.local:2/~/a%20b?limit=1G") == Address(
        host="Pi.local", user="me", port=2, folder="./a b", limit=10**9
    )
    assert parse_url("ssh://[::1]").words == ["::1"]


@pytest.mark.parametrize(
    "url", ["ssh://-oX=y", "ssh://-l@h", "ssh://", "ssh://h:x", "ssh://a b", "ssh://u:secret@h"]
)
def test_a_bad_url_is_refused(url):
    with pytest.raises(UsageError) as raised:
        parse_url(url)
    assert "secret" not in str(raised.value)
