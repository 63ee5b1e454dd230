import pytest

from shark.toolchain.devices import choose, unprobed

RULE = "# " + "=" * 20


def listing(*devices):
    return "".join(f"{RULE}\n# --device={uri}\n#   {text}\n" for uri, text in devices)


@pytest.mark.parametrize(
    ("capability", "target"),
    [("7.5", "sm_75"), ("8.7", "sm_86"), ("9.0", "sm_80"), ("10.0", "sm_80"), ("12.0", "sm_120")],
)
def test_a_gpu_gets_the_newest_target_that_it_can_load(capability, target):
    text = listing(("cuda://GPU-1", f"NVIDIA card\n- gpu-compute-capability: {capability}"))
    assert choose(unprobed("cuda"), text, "").target == target


def test_hardware_is_preferred_and_a_uri_overrides_that():
    text = listing(("vulkan://a", "llvmpipe (LLVM 15)"), ("vulkan://b", "NVIDIA H100 80GB"))
    best, first = (choose(unprobed(name), text, "") for name in ("vulkan", "vulkan://0"))
    assert (best.uri, best.target, best.software) == ("vulkan://b", "ampere", False)
    assert (first.uri, first.target, first.software) == ("vulkan://a", "", True)
    assert choose(unprobed("vulkan://2"), text, "") is None
