"""Rows of the model list, and the cases made from them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

FRAMEWORKS = ("torch", "tf", "tflite", "onnx")
DEVICES = ("cpu", "cuda", "vulkan", "rocm", "metal")
SHAPES = ("static", "dynamic")
PRESETS = ("nhcw-nhwc", "img2col", "data-tiling")
MARK_STAGES = ("import", "compile", "run", "compare", "timeout")


@dataclass(frozen=True)
class Tolerance:
    rtol: float = 1e-3
    atol: float = 1e-4
    min_snr: float | None = None

    def __str__(self) -> str:
        return f"rtol={self.rtol:g}, atol={self.atol:g}"


@dataclass(frozen=True)
class Mark:
    """One expected failure: a word of an xfail cell."""

    stage: str | None = None  # None is `True`: any stage, but not a timeout
    shape: str | None = None
    software: bool = False

    def applies(self, shape: str, software: bool) -> bool:
        return self.shape in (None, shape) and (software or not self.software)

    def __str__(self) -> str:
        parts = (self.shape, "software" if self.software else None, self.stage or "True")
        return ":".join(part for part in parts if part)


@dataclass(frozen=True)
class Row:
    name: str
    framework: str
    dialect: str = "auto"
    source: str = ""
    inputs: str = ""
    tolerance: Tolerance = Tolerance()
    first_output_only: bool = False
    flags: tuple[str, ...] = ()
    device_flags: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    run_flags: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    xfails: Mapping[str, tuple[Mark, ...]] = field(default_factory=dict)
    xfail_systems: tuple[str, ...] = ()  # values of sys.platform
    xfail_reason: str = ""
    tags: tuple[str, ...] = ()
    notes: str = ""
    timeout: float | None = None
    param_count: int | None = None
    home: Path = Path()  # local sources are relative to this folder
    line: int = 0

    @property
    def folder(self) -> str:
        """The name of the row's entry in a tank."""
        return f"{self.name.replace('/', '_')}_{self.framework}"

    @property
    def judged_outputs(self) -> int | None:
        """How many outputs are compared, as the end of a slice."""
        return 1 if self.first_output_only else None

    def xfail_device(self, kind: str) -> str:
        """Whose xfail column covers a device: vulkan's stands for metal unless it has its own."""
        return "vulkan" if kind == "metal" and kind not in self.xfails else kind


@dataclass(frozen=True)
class Case:
    row: Row
    shape: str
    device: str  # as the user named it: a kind, or a URI such as cuda://1

    @property
    def kind(self) -> str:
        return device_kind(self.device)

    @property
    def id(self) -> str:
        return f"{self.row.name}_{self.row.framework}_{self.shape}_{self.device}"

    @property
    def folder(self) -> str:
        """A name for the folders that hold this case's files."""
        return f"{self.row.folder}_{self.shape}_{re.sub(r'[^a-zA-Z0-9-]+', '_', self.device)}"

    def __str__(self) -> str:
        return f"{self.row.name} ({self.row.framework}, {self.shape}, {self.device})"


def device_kind(device: str) -> str:
    """The row of the device table that a name or URI belongs to."""
    scheme = device.partition("://")[0]
    return {"local-task": "cpu", "local-sync": "cpu", "hip": "rocm"}.get(scheme, scheme)


def cases_of(rows: Iterable[Row], devices: Sequence[str]) -> list[Case]:
    return [Case(row, shape, device) for row in rows for shape in SHAPES for device in devices]
