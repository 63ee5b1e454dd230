"""Devices that this project has not had. Their listings are constructed, from the runtime's own
format strings and the vendors' PCI ids, and so are those of Arm CPUs."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from shark.system import machine, packages
from shark.toolchain.devices import choose, unprobed
from tests.programs import matmuls
from tests.suite import linux_only

RULE = "# " + "=" * 20


def listing(*devices):
    return "".join(f"{RULE}\n# --device={uri}\n#   {text}\n" for uri, text in devices)


@pytest.mark.parametrize(
    ("capability", "target"),
    [("7.5", "sm_60"), ("8.7", "sm_86"), ("9.0", "sm_80"), ("10.0", "sm_80"), ("12.0", "sm_120")],
)
def test_a_gpu_gets_the_newest_target_that_it_can_load(capability, target):
    text = listing(("cuda://GPU-1", f"NVIDIA card\n- gpu-compute-capability: {capability}"))
    assert choose(unprobed("cuda"), text, None).target == target


def card(name, vendor, chip, matrices="yes", subgroup=32):
    return (
        f"{name}\nname: {name}\ntype: discrete\nvendor_id: {vendor:#06x}\ndevice_id: {chip:#06x}\n"
        f"features: shaderInt8=yes shaderFloat16=yes cooperativeMatrix={matrices}\n"
        f"subgroup: size=64 minSubgroupSize={subgroup} maxSubgroupSize=64"
    )


@pytest.mark.parametrize(
    ("facts", "target"),
    [
        (("NVIDIA B200", 0x10DE, 0x2901), "ampere"),
        (("NVIDIA RTX 6000 Ada Generation", 0x10DE, 0x26B1), "ampere"),
        (("NVIDIA RTX 2000 Ada Generation", 0x10DE, 0x28B0), "ampere"),
        (("NVIDIA A100", 0x10DE, 0x20B0), "ampere"),
        (("Quadro RTX 5000", 0x10DE, 0x1EB0), "turing"),
        (("GeForce GTX 1660", 0x10DE, 0x2184, "no"), "pascal"),
        (("Tesla V100", 0x10DE, 0x1DB4), "pascal"),
        (("AMD Radeon RX 9070", 0x1002, 0x7550), "rdna4"),
        (("AMD Radeon RX 7900 XTX", 0x1002, 0x744C), "rdna3"),
        (("AMD Radeon RX 6800", 0x1002, 0x73BF, "no"), "rdna2"),
        (("AMD Radeon RX 6800, whose driver emulates matrices", 0x1002, 0x73BF), "rdna2"),
        (("AMD Radeon RX 5700", 0x1002, 0x731F, "no"), "rdna1"),
        (("AMD Radeon RX Vega", 0x1002, 0x687F, "no", 64), ""),
        (("Intel Arc A770", 0x8086, 0x56A0), ""),
    ],
)
def test_a_vulkan_card_goes_by_what_its_driver_reports(facts, target):
    device = choose(unprobed("vulkan"), listing(("vulkan://a", card(*facts))), None)
    assert (device.target, device.portable, device.software) == (target, not target, False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("device", "targets"),
    [
        ("cuda", "sm_60 sm_80 sm_86 sm_89 sm_120"),
        ("vulkan", "pascal turing ampere rdna1 rdna2 rdna3 rdna4"),
    ],
)
def test_iree_knows_each_target_that_a_card_can_get(suite, device, targets):
    half = np.eye(64, dtype=np.float16)
    suite.entry("m", matmuls(64, 1).replace("f32", "f16"), [half], [half])

    def stage(target):
        words = ["--compile_only", f"--device_target={device}={target}"]
        return suite.case("m", *words, device=device).stage

    assert {target: stage(target) for target in targets.split()} == dict.fromkeys(targets.split())
    assert stage("sm_1") == "compile"


def test_a_card_gets_no_target_that_aborts_on_an_f16_product(suite):
    half = np.eye(64, dtype=np.float16)
    suite.entry("m", matmuls(64, 1).replace("f32", "f16"), [half], [half])
    text = listing(("cuda://GPU-1", "Tesla T4\n- gpu-compute-capability: 7.5"))
    target = choose(unprobed("cuda"), text, None).target
    result = suite.case("m", "--compile_only", f"--device_target=cuda={target}", device="cuda")
    assert (result.reached, result.stage) == ("compile", None)


@linux_only
def test_a_cuda_driver_under_its_versioned_name_alone_is_not_skipped(suite, monkeypatch):
    suite.entry("m")
    if suite.case("m", device="cuda").outcome != "skipped":
        pytest.skip("this machine has a CUDA driver")
    # Any library will do: it only has to load.
    [some] = Path(np.__file__).parent.glob("_core/_operand_flag_tests*.so")
    shutil.copy(some, suite.root / "libcuda.so.1")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(suite.root))
    ran = suite.finish(suite.start("test", "-k", "static and cuda", *suite.options()))
    assert ran.status == 1 and ran.result("m", device="cuda")["cause"] == "machine"
    assert f"ln -s {suite.root}/libcuda.so.1 {suite.root}/libcuda.so" in ran.output


def test_hardware_is_preferred_and_a_uri_overrides_that():
    text = listing(
        ("vulkan://a", "llvmpipe (LLVM 15)"), ("vulkan://b", card("H100", 0x10DE, 0x2330))
    )
    best, first = (choose(unprobed(name), text, None) for name in ("vulkan", "vulkan://0"))
    assert (best.uri, best.target, best.software) == ("vulkan://b", "ampere", False)
    assert (first.uri, first.target, first.software) == ("vulkan://a", "", True)
    assert choose(unprobed("vulkan://2"), text, None) is None


def test_a_baseline_sees_only_the_cases_gpu(monkeypatch):
    text = listing(*((f"cuda://GPU-{x}", "card\n- gpu-compute-capability: 8.0") for x in "ab"))
    assert choose(unprobed("cuda://1"), text, None).environment() == {
        "CUDA_VISIBLE_DEVICES": "GPU-b"
    }
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "4,6")
    second = choose(unprobed("rocm://1"), text.replace("cuda", "hip"), None)
    assert second.environment() == {"HIP_VISIBLE_DEVICES": "6"}


def test_arm_cpus_are_told_apart(monkeypatch):
    def name(*parts):
        core = (
            "model name\t: ARMv8\nFeatures\t: fp asimd\nCPU implementer\t: 0x41\nCPU part\t: {}\n\n"
        )
        facts = machine.parse_cpuinfo("".join(map(core.format, parts)))
        monkeypatch.setattr(machine, "cpu", lambda: facts)
        return machine.cpu_name()

    assert name("0xd0c", "0xd0c") == "Arm, implementer 0x41 part 0xd0c"
    assert len({name("0xd0c"), name("0xd4f"), name("0xd0c", "0xd4f")}) == 3


def test_onnxruntime_gpu_is_onnx_runtime(tmp_path, monkeypatch):
    (folder := tmp_path / "onnxruntime_gpu-1.2.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: onnxruntime-gpu\nVersion: 1.2\n")
    monkeypatch.setattr("sys.path", [str(tmp_path)])
    assert packages.version.__wrapped__("onnxruntime") == "1.2"
