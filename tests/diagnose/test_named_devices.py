"""`reduce`, `layers`, `tune`, `analyze` and `bisect` on named devices."""

import json
import platform
import shutil

import pytest

from shark.catalog.read import read_rows
from shark.cli.tune import _write_row
from shark.diagnose import tune
from shark.schema.case import Case
from shark.schema.result import Profile
from shark.settings import from_words
from shark.toolchain.builds import build_named
from tests.boards import board  # noqa: F401
from tests.diagnose.test_reduce import CHAIN, MISTAKING, chain, operations, reduce
from tests.pipeline.test_reproducers import replay
from tests.suite import needs

FLAG = "--iree-llvmcpu-use-fast-min-max-ops"


def wrong_with(suite, word):
    wrong = MISTAKING.format("s/math.tanh/math.erf/")
    suite.wrap("iree-compile", f'case "$*" in *{word}*) {wrong} ;; *) exec "$REAL" "$@" ;; esac')


@pytest.mark.slow
def test_the_device_that_passes_is_the_reference(suite):
    chain(suite, ops=CHAIN[3:6])
    (suite.root / "devices.toml").write_text(f'[good]\nflags = "{FLAG}"\n')
    wrong = MISTAKING.format("s/math.tanh/math.erf/")
    suite.wrap("iree-compile", f'case "$*" in *min-max*) exec "$REAL" "$@" ;; *) {wrong} ;; esac')
    assert "fails the goldens too" in suite.shark("reduce", "m", "-o", "out").output
    folder = reduce(suite, "m", "--against=good")
    assert operations(folder) == ["math.tanh"]
    assert "| golden from | good |" in (folder / "README.md").read_text()
    ran = suite.shark("layers", "m", "--against=riscv64")
    assert ran.status == 2 and "riscv64 is only compiled for" in ran.output


@pytest.mark.long
@pytest.mark.slow
def test_a_devices_reproducer_is_reduced_where_the_device_is_not_defined(suite):
    chain(suite, ops=CHAIN[3:6])
    (devices := suite.root / "devices.toml").write_text(f'[fast]\nflags = "data-tiling {FLAG}"\n')
    wrong_with(suite, "min-max")
    whole = suite.case("m", "--save_fails", device="fast").reproducer
    devices.unlink()
    flags = json.loads((reduce(suite, whole) / "case.json").read_text())["result"]["flags"]
    assert [each for each in flags if "-hal-" not in each] == [FLAG]


@pytest.mark.long
@pytest.mark.skipif(platform.machine() != "x86_64", reason="Arm is emulated on x86")
@pytest.mark.slow
def test_an_arm_fault_is_reduced_under_qemu_and_its_script_brings_the_emulator(suite):
    needs(shutil.which("qemu-aarch64-static") or shutil.which("qemu-aarch64"), "QEMU")
    chain(suite, ops=CHAIN[3:6])
    wrong_with(suite, "aarch64")
    folder = reduce(suite, "m", "--device=arm64")
    assert operations(folder) == ["math.tanh"]
    assert [replay(folder, "--skip-compile").returncode, replay(folder).returncode] == [1, 0]
    ran = replay(folder, RUNTIME="/nowhere")
    assert ran.returncode == 2 and "set RUNTIME to IREE's tools for aarch64" in ran.stderr
    ran = suite.shark("tune", "m", "--device=arm64")
    assert ran.status == 2 and "arm64 cannot be timed: it is emulated" in ran.output


@pytest.mark.skipif(platform.machine() == "riscv64", reason="it would run here")
def test_a_script_for_another_machine_says_where_to_run_it(suite):
    suite.entry("m")
    ran = replay(suite.root / suite.case("m", "--save_repro", device="riscv64").reproducer)
    assert ran.returncode == 2 and "copy this folder to a machine of riscv64" in ran.stderr


def test_a_device_that_cannot_be_timed_is_not_tuned_and_is_only_counted(suite):
    suite.entry("m")
    ran = suite.shark("tune", "m", "--device=riscv64")
    assert ran.status == 2 and "riscv64 cannot be timed" in ran.output
    ran = suite.shark("analyze", "m", "--device=riscv64")
    assert ran.status == 0 and "FLOPs" in ran.output and "there is no roofline" in ran.output
    assert suite.shark("analyze", "m", "--device=riscv64", "--against=torch").status == 2


def test_tune_keeps_a_devices_own_flags_and_writes_its_own_cells(suite):
    suite.entry("m", cells={"flags_cpu": "img2col", "flags_o3": FLAG})
    [row] = read_rows(suite.list)
    case = Case(row, "static", build_named("o3", from_words([])))
    start = tune.starting_build(case)
    assert start.flags == (FLAG,)
    moves = tune.moves(start, False, Profile("profile", 1, ()), 2)
    assert moves and not [move for move in moves if "opt-level" in move or "tiling" in move]
    _write_row(case, tune.step(start, "--device_allocator=caching"), suite.list)
    [row] = read_rows(suite.list)
    assert row.device_flags == {"cpu": ("img2col",), "o3": (FLAG,)}
    assert row.run_flags == {"o3": ("--device_allocator=caching",)}


@pytest.mark.long
@pytest.mark.server
def test_a_boards_fault_is_reduced_there_and_its_script_needs_no_ssh(suite, board):  # noqa: F811
    chain(suite, ops=CHAIN[3:6], flags=FLAG)
    wrong_with(suite, "min-max")
    folder = reduce(suite, "m", "--device=pi")
    assert operations(folder) == ["math.tanh"] and "ssh" not in (folder / "repro.sh").read_text()
    assert replay(folder, "--skip-compile", tools=["iree-run-module"]).returncode == 1
