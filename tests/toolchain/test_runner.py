"""Calls and timings of real modules, and what the runner makes of the runtime's failures."""

import platform
import shlex
import subprocess

import numpy as np
import pytest

from shark.errors import StageError
from shark.schema import tensors
from shark.schema.entry import Program
from shark.system.journal import Journal
from shark.toolchain import compiler, devices, flags, runner
from shark.toolchain.module import Argument, Binary, Call
from shark.toolchain.tools import Tools
from tests.programs import DOUBLE, X, matmuls, rotation

# `add` keeps a running sum in the module. `step` keeps nothing, and hands its state on.
STATEFUL = """module @"my model" {
util.global private mutable @sum = dense<0.0> : tensor<4xf32>
func.func @add(%x: tensor<4xf32>) -> tensor<4xf32> {
  %old = util.global.load @sum : tensor<4xf32>
  %new = arith.addf %x, %old : tensor<4xf32>
  util.global.store %new, @sum : tensor<4xf32>
  return %new : tensor<4xf32>
}
func.func @step(%x: tensor<4xf32>, %state: tensor<4xf32>) -> (tensor<4xbf16>, tensor<4xf32>) {
  %next = arith.addf %x, %state : tensor<4xf32>
  %shown = arith.truncf %next : tensor<4xf32> to tensor<4xbf16>
  return %shown, %next : tensor<4xbf16>, tensor<4xf32>
}
}"""
LOST = "DATA_LOSS; [vkQueueSubmit] VK_ERROR_DEVICE_LOST"
AT_LOAD = f"echo '{LOST}; creating VM context; creating run context' >&2; exit 1"
IN_CALL = f"""echo 'EXEC @forward'; echo "{LOST}; invoking function 'forward'" >&2; exit 1"""


def built(folder, mlir, kind="cpu", tools=None):
    folder.mkdir(exist_ok=True)
    (folder / "m.mlir").write_text(mlir)
    device = devices.unprobed(kind)
    options = flags.compile_flags(Program("", "", "auto", None, ()), "auto", device, ())
    compiler.compile_file(Tools(), folder / "m.mlir", options, folder / "m.vmfb", Journal())
    return Binary(tools or Tools(), folder / "m.vmfb", device)


def failing(times, fault):
    """A script for `Suite.wrap` that has a fault the first few times that a module is run."""
    count = f"echo >>tries; [ $(wc -l <tries) -gt {times} ] || {{ {fault}; }}"
    return f'case "$*" in *--module*) {count};; esac; exec "$REAL" "$@"'


@pytest.mark.parametrize("kind", ["cpu", "vulkan"])
@pytest.mark.slow
def test_a_sequence_shares_one_process_and_its_state_and_the_next_starts_afresh(
    suite, request, kind
):
    if kind == "vulkan":
        request.getfixturevalue("vulkan")
    runs = suite.spy("iree-run-module")
    binary = built(suite.root / "a@b", STATEFUL, kind, Tools(suite.tools))
    add, journal = Call("add", (Argument("4xf32", 1),), ("f32",)), Journal()
    with runner.load(binary, journal) as loaded:
        sums = [[x[0] for [x] in loaded.call([add] * n, suite.root)] for n in (3, 1, 3)]
    assert sums == [[1, 2, 3], [1], [1, 2, 3]]
    assert (len(runs()), len(list(binary.path.parent.glob("driver-*")))) == (3, 1)
    words = [x for x in shlex.split(journal.commands[-1]) if not x.startswith("--output")]
    assert "4xf32=3 3 3 3" in subprocess.run(words, capture_output=True, text=True).stdout


def test_what_a_call_carries_goes_to_the_next_and_only_the_last_reaches_a_file(tmp_path):
    state = [Argument("4xf32", tmp_path / f"state{n}") for n in range(301)]
    tensors.save(tmp_path, "state0", "", X)
    one = Argument("4xf32", 1)
    calls = [Call("step", (one, state[n]), ("bf16", "f32"), (state[n + 1],)) for n in range(300)]
    with runner.load(built(tmp_path, STATEFUL), Journal()) as loaded:
        outputs = loaded.call(calls, tmp_path)
        assert [float(x[0]) for [x] in outputs[:3]] == [2, 3, 4] and len(outputs) == 300
        assert sorted(path.name for path in tmp_path.glob("state*")) == ["state0", "state300"]
        assert list(np.fromfile(tmp_path / "state300", np.float32)) == list(X + 300)
        wrong = Call("step", (one, one), ("bf16", "f32"), (Argument("5xf32", tmp_path / "s"),))
        with pytest.raises(StageError, match="is 4xf32, and should be 5xf32"):
            loaded.call([wrong], tmp_path)


@pytest.mark.parametrize(
    ("device", "times", "fault", "outcome", "cause"),
    [
        ("vulkan", 0, IN_CALL, "passed", None),
        ("vulkan", 1, IN_CALL, "failed", "error"),
        ("vulkan", 1, AT_LOAD, "passed", None),
        ("vulkan", 2, AT_LOAD, "failed", "machine"),
        ("cpu", 1, AT_LOAD, "failed", "error"),  # as any device that is not a software one
    ],
)
@pytest.mark.slow
def test_only_a_software_device_that_is_lost_at_load_is_retried(
    suite, vulkan, device, times, fault, outcome, cause
):
    suite.entry("m")
    suite.wrap("iree-run-module", failing(times, fault))
    result = suite.case("m", device=device)
    assert (result.outcome, result.cause) == (outcome, cause)
    retried = any("retried once" in warning for warning in result.warnings)
    assert retried == (fault == AT_LOAD and device == "vulkan")


@pytest.mark.parametrize(
    "options", ["--benchmark --engines=shark_iree_c", "--dispatch_benchmarks=All"]
)
@pytest.mark.parametrize("began", [False, True])
@pytest.mark.slow
def test_a_device_that_is_lost_in_a_timed_call_is_red(suite, vulkan, options, began):
    suite.entry("m")
    report = '"$REAL" "$@" | head -n 3;' if began else ""
    fault = f"{report} echo '{LOST}; ending device profiling' >&2; exit 1"
    suite.wrap("iree-benchmark-module", failing(1, fault))
    result = suite.case("m", *options.split(), device="vulkan")
    assert (result.red, result.stage) == ((True, "benchmark") if began else (False, None))


def test_a_fault_as_the_outputs_are_read_gets_no_second_run(suite):
    suite.entry("m")
    fault = "echo 'INTERNAL; CUDA_ERROR_ILLEGAL_ADDRESS; outputting results' >&2; exit 1"
    suite.wrap("iree-run-module", failing(1, fault))
    assert [suite.case("m").outcome for _ in range(2)] == ["failed", "passed"]


def test_a_module_for_another_architecture_is_set_up(suite):
    other = "aarch64" if platform.machine() == "x86_64" else "x86_64"
    target = f"--iree-llvmcpu-target-triple={other}-unknown-linux-gnu"
    suite.entry("m", cells={"xfail_cpu": "True"})
    # A compiler that was built for another host: no flag of the case's says so.
    suite.wrap("iree-compile", f'exec "$REAL" "$@" {target} --iree-llvmcpu-target-cpu=generic')
    ran = suite.test("-k", "static")
    assert (ran.status, ran.result("m")["cause"]) == (1, "setup")
    assert "for another machine" in ran.output and "shark reduce" not in ran.output


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86 CPU")
@pytest.mark.slow
def test_an_illegal_instruction_is_set_up_only_if_the_module_needs_what_the_cpu_lacks(suite):
    x, piledriver = rotation(32), "--iree-llvmcpu-target-cpu=bdver2"  # later CPUs have no FMA4
    suite.entry("m", matmuls(32, 1), [x], [x @ x])
    suite.wrap("iree-compile", f'exec "$REAL" "$@" {piledriver}')
    foreign = suite.case("m")
    suite.wrap("iree-compile", 'exec "$REAL" "$@"')
    suite.wrap("iree-run-module", "kill -ILL $$")
    own = suite.case("m")
    assert foreign.cause == "setup" and "which this one lacks" in foreign.message
    assert "shark reduce" not in foreign.message
    assert own.cause == "crash" and "SIGILL" in own.message


def test_outputs_come_back_through_one_cached_staging_buffer(tmp_path, vulkan):
    from iree import runtime

    from shark.toolchain.loaded import Loaded

    binary = built(tmp_path, DOUBLE.replace("4xf32", "?xf32"), "vulkan")
    loaded, buffers = Loaded(binary.path, [], "forward", "vulkan", []), []
    for size in (64, 64, 4, 640):
        x = np.arange(size, dtype=np.float32)
        assert list(loaded([x])[0]) == list(2 * x)
        buffers.append(loaded._staging)
    assert [each is buffers[0] for each in buffers] == [True, True, True, False]
    assert buffers[0].memory_type() & int(runtime.MemoryType.HOST_CACHED)


def test_the_bindings_also_tell_a_foreign_module_from_one_that_fails_to_load(tmp_path):
    from shark.toolchain.loaded import Loaded

    other = "aarch64" if platform.machine() == "x86_64" else "x86_64"
    own, foreign = built(tmp_path, DOUBLE), tmp_path / "foreign.vmfb"
    options = [*own.device.backend.flags, f"--iree-llvmcpu-target-triple={other}-unknown-linux-gnu"]
    compiler.compile_file(Tools(), tmp_path / "m.mlir", options, foreign, Journal())
    own.path.write_bytes(own.path.read_bytes()[:300])
    for path, cause in ((foreign, "setup"), (own.path, "error")):
        with pytest.raises(StageError) as raised:
            Loaded(path, [], "forward", own.device.uri, [])
        assert raised.value.cause == cause, raised.value
