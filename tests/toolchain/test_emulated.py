"""Modules that run under QEMU, or behind a command of the user's."""

import shlex

import pytest

from tests.boards import arm, arm_runtime  # noqa: F401
from tests.programs import matmuls, rotation
from tests.suite import x86_only

# ruff: noqa: F811


def define(suite, **keys):
    lines = (f"{key} = '''{value}'''" for key, value in keys.items())
    (suite.root / "devices.toml").write_text("\n".join(["[own]", *lines]))


@pytest.mark.slow
def test_a_fault_that_is_planted_for_arm_is_red_there_alone(suite, arm):
    suite.entry("m")
    # Where the compiler is asked for Arm's code, it multiplies in place of adding.
    plant = 'sed s/addf/mulf/ "$1" >planted.mlir; shift; set -- planted.mlir "$@"'
    suite.wrap("iree-compile", f'case "$*" in *triple=aarch64*) {plant};; esac; exec "$REAL" "$@"')
    host, emulated = (suite.case("m", device=name) for name in ("cpu", "arm64"))
    assert (host.outcome, emulated.outcome, emulated.stage) == ("passed", "failed", "compare")
    assert emulated.cause == "error"


@pytest.mark.parametrize("device", ["arm64", "arm64-sve"])
@pytest.mark.slow
def test_an_emulated_case_is_checked_and_never_timed(suite, arm, device):
    x = rotation(37)
    suite.entry("m", matmuls(37, 1), [x], [x @ x])
    result = suite.case("m", "--benchmark", "--dispatch_benchmarks=All", device=device)
    assert (result.outcome, result.reached) == ("passed", "compare"), result.message
    assert not (result.timings or result.profile) and "QEMU" in result.device_name
    assert any("checked and not timed" in each for each in result.warnings)


@x86_only
def test_without_qemu_the_machine_is_at_fault_and_the_remedy_is_one_command(suite, monkeypatch):
    suite.entry("m", cells={"xfail_arm64": "True"})
    monkeypatch.setenv("PATH", str(suite.root))
    result = suite.case("m", device="arm64")
    assert (result.outcome, result.cause) == ("failed", "machine")
    assert "apt-get install qemu-user libc6-arm64-cross libstdc++6-arm64-cross" in result.message


def test_a_command_is_put_before_each_tool_as_it_was_written(suite):
    suite.entry("m")
    script, log = suite.root / "my wrapper", suite.root / "log"
    script.write_text(f'#!/bin/sh\necho "$1 ${{2##*/}}" >>{log}; shift; exec "$@"')
    script.chmod(0o755)
    define(suite, device="cpu", runner=shlex.join([str(script), "$(a); b"]) + " ")
    result = suite.case("m", "--benchmark", "--num_iterations=2", device="own")
    assert [each.engine for each in result.timings if each.median] == ["shark_iree_c"]
    started = set(log.read_text().splitlines())
    assert {"$(a); b iree-run-module", "$(a); b iree-benchmark-module"} <= started


@pytest.mark.parametrize("runner", ["false", "no-such-program"])
def test_a_command_that_starts_nothing_is_not_irees_fault(suite, runner):
    suite.entry("m")
    define(suite, device="cpu", runner=runner)
    assert suite.case("m", device="own").cause == "machine"


@x86_only
def test_a_named_device_for_a_cpu_that_this_one_is_not_is_compiled_and_skipped(suite):
    suite.entry("m")
    define(suite, device="cpu", target="bdver2")  # later CPUs have no FMA4
    result = suite.case("m", device="own")
    assert (result.outcome, result.reached) == ("skipped", "compile")
    assert "this CPU lacks" in result.message
