"""Tools that crash, hang or run out of disk, and what the cache remembers of it."""

from pathlib import Path

import pytest

from tests.programs import UNCOMPILABLE, X, binary
from tests.suite import alive, wait_for


def compiles(calls):
    return sum("module.vmfb" in call for call in calls())


@pytest.mark.parametrize(
    ("tool", "stage"), [("iree-compile", "compile"), ("iree-run-module", "run")]
)
def test_a_crash_names_its_signal(suite, tool, stage):
    suite.entry("m")
    suite.wrap(tool, "kill -SEGV $$")
    result = suite.case("m")
    assert (result.outcome, result.stage) == ("failed", stage) and "SIGSEGV" in result.message


def test_a_kill_from_outside_is_not_an_expected_failure(suite):
    suite.entry("m", cells={"xfail_cpu": "True"})
    suite.wrap("iree-compile", "sh -c 'kill -KILL $$'; exit $?")
    result = suite.case("m")
    assert result.outcome == "failed" and "SIGKILL" in result.message


def test_a_device_lost_while_loading_is_red_and_is_not_marked(suite, vulkan):
    suite.entry("m")
    lost = "DATA_LOSS; [vkSignalSemaphore] VK_ERROR_DEVICE_LOST; creating VM context"
    fault = f"""case "$*" in *--module*) echo '{lost}' >&2; exit 1;; esac"""
    suite.wrap("iree-run-module", f'{fault}; exec "$REAL" "$@"')
    before = suite.list.read_text()
    ran = suite.test("--device=vulkan", "-k", "static_vulkan", "--update_xfails")
    assert ran.status == 1 and "run the case again" in ran.output
    assert suite.list.read_text() == before


def test_a_hang_is_stopped_with_its_children(suite):
    suite.entry("any", cells={"xfail_cpu": "True"})
    suite.entry("marked", cells={"xfail_cpu": "timeout", "timeout": "0.3"})
    suite.wrap("iree-compile", f"sleep 300 & echo $! > {suite.root}/pid; wait")
    result = suite.case("any", "--stage_timeout=0.5")
    assert (result.outcome, result.stage, result.cause) == ("failed", "compile", "timeout")
    wait_for(lambda: not alive((suite.root / "pid").read_text().strip()))
    assert suite.case("marked").outcome == "xfailed"


@pytest.mark.parametrize(
    "script",
    [
        "exit 0",
        '"$REAL" "$@" && for f in cache/tmp/*/*.npy; do dd if=/dev/null of=$f bs=1 seek=130; done',
    ],
)
def test_an_output_that_is_absent_or_cut_fails(suite, script):
    suite.entry("m")
    suite.wrap("iree-run-module", script)
    assert suite.case("m").stage == "run"


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("kill -ABRT $$", "SIGABRT"),
        ("sleep 300", "deadline"),
        ("echo 'error: No space left on device' >&2; exit 1", "the disk is full"),
    ],
)
@pytest.mark.slow
def test_a_passing_fault_is_not_cached(suite, fault, words):
    suite.entry("m")
    suite.wrap("iree-compile", f'if [ -e fault ]; then {fault}; fi; exec "$REAL" "$@"')
    (suite.root / "fault").touch()
    assert words in suite.case("m", "--stage_timeout=0.5").message
    assert not [*suite.cache.glob("tmp/*"), *suite.cache.glob("modules/*/[!.]*")]
    (suite.root / "fault").unlink()
    assert suite.case("m").outcome == "passed"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_no_expected_failure(suite):
    suite.entry("m", cells={"xfail_cpu": "True"})
    # The real compiler, writing its module to the device that is always full.
    swap = 'for a; do shift; case $a in *module.vmfb) a=/dev/full;; esac; set -- "$@" "$a"; done'
    suite.wrap("iree-compile", f'{swap}; exec "$REAL" "$@"')
    result = suite.case("m")
    assert result.outcome == "failed" and "the disk is full" in result.message


def test_a_warm_case_compiles_nothing_and_still_runs(suite):
    suite.entry("m")
    compiler, runner = suite.spy("iree-compile"), suite.spy("iree-run-module")
    assert [suite.case("m").compile.cached for _ in range(2)] == [False, True]
    assert (compiles(compiler), len(runner())) == (1, 4)  # two input sets, twice


def test_a_rejection_is_cached(suite):
    suite.entry("m", UNCOMPILABLE)
    compiler = suite.spy("iree-compile")
    assert suite.case("m").message == suite.case("m").message
    assert compiles(compiler) == 1


def test_a_new_compiler_library_behind_the_same_stub_compiles_again(suite):
    suite.entry("m")
    compiler = suite.spy("iree-compile")
    for build in ("one", "two"):
        (suite.tools / "libIREECompiler.so").write_text(build)
        if build == "two":
            assert "the compiler's build changed" in suite.shark("status", "--device=cpu").output
        assert suite.case("m").outcome == "passed"
    assert compiles(compiler) == 2


def test_other_flags_get_another_module(suite):
    suite.entry("m")
    compiler = suite.spy("iree-compile")
    plain = suite.case("m")
    status = suite.shark("status", "--device=cpu", "--enable_conv_transform").output
    assert "the flags changed (+--iree-preprocessing" in status
    assert suite.case("m", "--enable_conv_transform").commands[-1] != plain.commands[-1]
    assert suite.case("m").commands[-1].split()[1] == plain.commands[-1].split()[1]
    assert compiles(compiler) == 2


def test_new_mlir_is_never_judged_by_the_old_module(suite):
    suite.entry("m")
    assert suite.case("m").outcome == "passed"
    suite.entry("m", binary("arith.mulf"), [X], [2 * X])
    assert suite.case("m", "--update_tank").stage == "compare"


@pytest.mark.parametrize(
    ("layout", "pattern"),
    [
        ("entry", "modules/*/*/module.vmfb"),
        ("entry", "entries/*/*/*/static0_golden.bin"),
        ("plain", "entries/*/*/*/golden0.bin"),
    ],
)
def test_a_damaged_cache_heals(suite, layout, pattern):
    getattr(suite, layout)("m")
    suite.case("m")
    [path] = suite.cache.glob(pattern)
    whole = path.read_bytes()
    path.write_bytes(bytes(len(whole)))
    assert suite.case("m").outcome == "passed"
    assert path.read_bytes() != bytes(len(whole))
