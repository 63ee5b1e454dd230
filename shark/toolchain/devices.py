"""The device table, and what is present on this machine."""

import ctypes
import dataclasses
import os
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from shark.errors import StageError
from shark.schema.case import Build
from shark.schema.names import device_kind
from shark.system import machine, process
from shark.text import excerpt

DumpDevices = Callable[[str], process.Finished]  # a runner's

_CHOOSE_BACKEND = ("--iree-hal-target-device=", "--iree-hal-target-backends=")
# IREE has no code generator for sm_90 or sm_100. The module holds PTX, which newer GPUs load.
# For sm_70 and sm_75 it aborts on any f16 product, so those cards get sm_60.
_CUDA_TARGETS = (60, 80, 86, 89, 120)
# PCI ids. An NVIDIA chip after Turing gets `ampere`, whose features all of them have.
_NVIDIA, _TURING = 0x10DE, (range(0x1E00, 0x2000), range(0x2180, 0x2200))
_AMD, _RDNA2, _RDNA4 = 0x1002, range(0x73A0, 0x7440), range(0x7550, 0x7600)


# What IREE says where there is no driver or no card. Any other complaint is a driver's fault.
_NOT_INSTALLED = re.compile(
    r"library .* not available|no driver '\w+' registered|failed to load dynamic library"
    r"|Vulkan (loader|runtime).* not (available|found)"
    r"|VK_ERROR_INCOMPATIBLE_DRIVER|CUDA_ERROR_NO_DEVICE|hipErrorNoDevice"
)


def _cuda_target(description: str) -> str:
    match = re.search(r"compute-capability: (\d+)\.(\d)", description)
    capability = int(match[1] + match[2]) if match else 80
    if 90 <= capability < 120:
        return "sm_80"  # sm_86 and sm_89 have less shared memory than these cards
    return f"sm_{max((each for each in _CUDA_TARGETS if each <= capability), default=60)}"


def _rocm_target(description: str) -> str:
    return "".join(re.findall(r"gpu-arch-name: (gfx\w+)", description)[:1])


def _vulkan_target(description: str) -> str:
    """By the chip's PCI ids and its features, since names say little of a card's generation.

    No target is IREE's portable profile. A module for the wrong GPU runs, and is wrong.
    """
    facts = dict(re.findall(r"(\w+)(?:=|: )(\w+)", description))
    vendor, chip = (int(facts.get(key, "0"), 16) for key in ("vendor_id", "device_id"))
    matrices = facts.get("cooperativeMatrix") == "yes"
    if facts.get("shaderFloat16") != "yes":  # each target below takes it for granted
        return ""
    if vendor == _NVIDIA:
        if not matrices or chip < _TURING[0].start:
            return "pascal"
        return "turing" if any(chip in chips for chips in _TURING) else "ampere"
    if vendor == _AMD and facts.get("minSubgroupSize") == "32":  # before RDNA it is 64
        if chip in _RDNA2:
            return "rdna2"
        if matrices:
            return "rdna4" if chip in _RDNA4 else "rdna3"
        return "rdna1"  # whose features the later chips all have
    return ""


@dataclass(frozen=True)
class Backend:
    driver: str
    flags: tuple[str, ...]
    target_flag: str
    default_target: str  # when no device says otherwise, as under --compile_only
    own_flags: str  # matches the compiler flags that only this backend reads
    profile_mode: str
    remedy: str = ""
    target_of: Callable[[str], str] = lambda _: ""  # from the runtime's description of a device


BACKENDS = {
    "cpu": Backend(
        "local-task",
        ("--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"),
        "--iree-llvmcpu-target-cpu",
        "host",
        "--iree-llvmcpu-",
        "host-execution",
    ),
    "cuda": Backend(
        "cuda",
        ("--iree-hal-target-device=cuda",),
        "--iree-cuda-target",
        "sm_80",
        "--iree-cuda-",
        "dispatch-events",
        "it needs an NVIDIA GPU and its driver",
        _cuda_target,
    ),
    "vulkan": Backend(
        "vulkan",
        ("--iree-hal-target-device=vulkan",),
        "--iree-vulkan-target",
        "",
        "--iree-vulkan-",
        "dispatch-events",
        "without a GPU, install Mesa's lavapipe: apt-get install mesa-vulkan-drivers libvulkan1",
        _vulkan_target,
    ),
    "rocm": Backend(
        "hip",
        ("--iree-hal-target-device=hip",),
        "--iree-rocm-target",
        "gfx942",
        "--iree-(rocm|hip)-",
        "dispatch-events",
        "it needs an AMD GPU and ROCm",
        _rocm_target,
    ),
    "metal": Backend(
        "metal",
        ("--iree-hal-target-device=metal",),
        "--iree-metal-target-platform",
        "",
        "--iree-metal-",
        "dispatch-events",
        "it needs a Mac",
    ),
}


@dataclass(frozen=True)
class Device:
    kind: str
    uri: str
    name: str  # empty if it is only compiled for
    target: str
    software: bool = False
    driver: str = ""  # its name and version, if it gives them
    index: int = 0  # among its driver's devices
    machine: str = ""  # what runs it, if that is not this machine's own CPU
    cores: int = 0  # of that machine
    own_backend: bool = False  # its own flags choose the compiler's backend, as a vendor's do

    @property
    def portable(self) -> bool:
        """Whether it is compiled for Vulkan's portable profile."""
        return self.kind == "vulkan" and not (self.target or self.own_backend)

    def environment(self) -> dict[str, str]:
        """In which a framework sees this GPU alone, and so takes it for its first."""
        if self.kind == "cuda":  # CUDA takes the UUID as IREE writes it
            return {"CUDA_VISIBLE_DEVICES": self.uri.partition("://")[2]}
        if self.kind == "rocm":
            visible = os.environ.get("HIP_VISIBLE_DEVICES") or os.environ.get(
                "CUDA_VISIBLE_DEVICES"
            )
            return {
                "HIP_VISIBLE_DEVICES": visible.split(",")[self.index]
                if visible
                else str(self.index)
            }
        return {}

    @property
    def backend(self) -> Backend:
        return BACKENDS[self.kind]


@dataclass(frozen=True)
class NoDevice:
    said: str = ""  # by the driver
    broken: bool = False  # there is a driver, and it fails


def unprobed(named: str, target: str | None = None) -> Device:
    """A device to compile for, on any machine."""
    backend = BACKENDS[kind := device_kind(named)]
    uri = re.sub(r"^(cpu|rocm)\b", backend.driver, named)
    # The portable profile is what a software device runs, so the marks for those apply to it.
    return Device(kind, uri, "", target or backend.default_target, kind == "vulkan" and not target)


def backend_flags(build: Build) -> tuple[str, ...]:
    """Those of a named device's flags that choose the compiler's backend."""
    return tuple(flag for flag in build.device_flags if flag.startswith(_CHOOSE_BACKEND))


def as_defined(device: Device, build: Build) -> Device:
    """With what a named device says of itself. A vendor's has no target unless it names one."""
    if build.driver and device_kind(build.driver) != build.kind:
        device = dataclasses.replace(device, uri=build.driver)
    if not backend_flags(build):
        return device
    software = device.software and bool(device.name)
    return dataclasses.replace(
        device, own_backend=True, target=build.target or "", software=software
    )


def probe(named: str, dump_devices: DumpDevices, target: str | None = None) -> Device | NoDevice:
    """The device as it is present here. The runtime lists drivers that have no device."""
    wanted = unprobed(named, target)
    if wanted.kind == "cpu":
        return Device("cpu", wanted.uri, machine.cpu_name(), wanted.target)
    try:
        finished = dump_devices(wanted.backend.driver)
    except StageError as error:
        return NoDevice(error.diagnostic, broken=True)
    if device := choose(wanted, finished.stdout, target):
        return device
    if not finished.status:
        return NoDevice()
    statuses = re.findall(r"^\S+\.\w+:\d+: (.*)", finished.stderr, re.MULTILINE)
    said = excerpt(statuses[0] if statuses else finished.stderr, 3)
    if wanted.kind == "cuda" and "not available" in said and (library := _versioned_libcuda()):
        link = shlex.join(["ln", "-s", str(library), str(library.with_name("libcuda.so"))])
        return NoDevice(f"IREE loads libcuda.so, and there is only libcuda.so.1: {link}", True)
    return NoDevice(said, broken=not _NOT_INSTALLED.search(said))


def _versioned_libcuda() -> Path | None:
    """Containers often get NVIDIA's driver under this name alone."""
    try:
        ctypes.CDLL("libcuda.so.1")
        mapped = re.search(r"/.*/libcuda\.so\.[\d.]+$", Path("/proc/self/maps").read_text(), re.M)
    except OSError:
        return None
    return Path(mapped[0]) if mapped else None


def dump(kind: str, dump_devices: DumpDevices) -> str:
    """All that the runtime says of a driver's devices."""
    try:
        return dump_devices(BACKENDS[kind].driver).log
    except StageError as error:
        return f"{error}\n{error.log}"


def choose(wanted: Device, listing: str, target: str | None) -> Device | None:
    """Pick from the output of --dump_devices: the one named, else the first in hardware."""
    devices: list[Device] = []
    for section in re.split(r"^# --device=", listing, flags=re.MULTILINE)[1:]:
        uri, _, description = section.partition("\n#")
        description = description.lstrip()
        name = re.search(r"^name: (.+)", description, re.MULTILINE)
        devices.append(
            Device(
                wanted.kind,
                uri.strip(),
                name[1] if name else description.partition("\n")[0],
                wanted.backend.target_of(description) or wanted.target
                if target is None
                else target,
                bool(re.search(r"^type: cpu|llvmpipe|SwiftShader", description, re.MULTILINE)),
                "".join(re.findall(r"^driver_info: (.+)", description, re.MULTILINE)[:1]),
                len(devices),
            )
        )
    path = wanted.uri.partition("://")[2]
    if path.isdigit():
        return next(iter(devices[int(path) :]), None)
    if path:
        return next((device for device in devices if device.uri == wanted.uri), None)
    return min(devices, key=lambda device: device.software, default=None)


def why_absent(named: str, absent: NoDevice) -> str:
    if absent.broken:
        return f"the {named} driver does not work (leave it out with --device): {absent.said}"
    said = f" ({absent.said})" if absent.said else ""
    return f"no {named} device was found; {BACKENDS[device_kind(named)].remedy}{said}"
