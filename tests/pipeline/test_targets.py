"""A target that IREE does not know, or that this machine cannot run, is not IREE's fault."""

import pytest

from shark.system import machine
from tests.programs import UNCOMPILABLE

MARKED = {"xfail_cpu": "True", "xfail_cuda": "True", "xfail_vulkan": "True"}
FOREIGN = "riscv64" if machine.architecture() == "aarch64" else "aarch64"
GENERIC = "--iree-llvmcpu-target-cpu=generic"


def refused(result):
    return (result.outcome, result.cause) == ("failed", "setup") and "reduce" not in result.message


@pytest.mark.parametrize("device", ["cpu", "cuda", "vulkan"])
@pytest.mark.slow
def test_an_unknown_target(suite, device):
    suite.entry("m", cells=MARKED)
    for _ in ("compiled", "cached"):
        words = ["--compile_only", f"--device_target={device}=nonsense"]
        result = suite.case("m", *words, device=device)
        assert refused(result) and "can compile nothing for" in result.message


def test_an_unknown_target_in_a_rows_flags(suite):
    suite.entry("m", cells={**MARKED, "flags": f"{GENERIC} --iree-llvmcpu-target-triple=nonsense"})
    assert refused(suite.case("m", "--compile_only"))


def test_a_known_target_and_a_broken_compiler_are_still_irees_fault(suite):
    suite.entry("hard", UNCOMPILABLE)
    suite.entry("m")
    assert suite.case("hard", "--device_target=cpu=generic").cause == "error"
    suite.wrap("iree-compile", "kill -SEGV $$")
    assert suite.case("m", "--device_target=cpu=generic").cause == "crash"


def test_another_architecture_is_compiled_and_not_run(suite):
    flags = f"{GENERIC} --iree-llvmcpu-target-triple={{}}-unknown-linux-gnu"
    suite.entry("foreign", cells={"flags": flags.format(FOREIGN)})
    suite.entry("own", cells={"flags": flags.format(machine.architecture())})
    assert refused(suite.case("foreign"))
    assert suite.case("foreign", "--compile_only").reached == "compile"
    assert suite.case("own").outcome == "passed"


def test_a_gpus_module_is_not_run_on_a_software_device(suite, vulkan):
    if not vulkan.software:
        pytest.skip("this machine has a GPU")
    suite.entry("m")
    suite.entry("flagged", cells={"flags": "--iree-vulkan-target=ampere"})
    assert refused(suite.case("m", "--device_target=vulkan=ampere", device="vulkan"))
    assert refused(suite.case("flagged", device="vulkan"))
    assert suite.case("m", device="vulkan").outcome == "passed"


@pytest.mark.parametrize(
    "words", [["--device_target=cpu=a,cpu=b"], ["--device_target=cpu=a", "--device_target=cpu=b"]]
)
def test_two_targets_for_one_device_are_refused(suite, words):
    suite.entry("m")
    ran = suite.shark("check", "m", *words)
    assert ran.status == 2 and "gives cpu both a and b" in ran.output


def test_a_target_is_never_dropped_for_another(suite):
    suite.entry("m")
    words = ["--device_target=cuda=sm_86", "--device_target=cpu=generic", "--compile_only"]
    ran = suite.shark("check", "m", "--device=cpu,cuda", *words)
    assert "--iree-cuda-target=sm_86" in ran.result("m", device="cuda")["flags"]
    suite.entry("own", cells={"flags": GENERIC})
    assert refused(suite.case("own", "--device_target=cpu=host"))
