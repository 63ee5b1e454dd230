"""A row of the model list. Each column is declared here, and nowhere else."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from shark.schema import cells
from shark.schema.failure import KnownFailure, Mark
from shark.schema.names import DEVICES
from shark.schema.source import parse_source


@dataclass(frozen=True)
class Tolerance:
    rtol: float = 1e-3
    atol: float = 1e-4
    min_snr: float | None = None
    min_cosine: float | None = None

    def __str__(self) -> str:
        return f"rtol={self.rtol:g}, atol={self.atol:g}"


@dataclass(frozen=True)
class Column:
    name: str
    field: str  # of Row
    parse: Callable[[str], Any]  # never given an empty cell
    help: str
    device: str = ""  # for a column such as flags_cpu, its key in the field
    is_option: bool = False  # commands that take one model take it as --NAME


def _column(default: Any, parse: Any, text: str, name: str = "", is_option: bool = False) -> Any:
    """A field of Row that is a column. It is named after the field, unless `name` is given."""

    def columns(field_name: str) -> list[Column]:
        return [Column(name or field_name, field_name, parse, text, is_option=is_option)]

    return field(default=default, metadata={"columns": columns})


def _per_device(prefix: str, parse: Any, text: str) -> Any:
    """The columns PREFIX_cpu, PREFIX_cuda and so on, as one mapping by device."""

    def columns(field_name: str) -> list[Column]:
        return [Column(f"{prefix}_{device}", field_name, parse, text, device) for device in DEVICES]

    return field(default_factory=dict, metadata={"columns": columns})


@dataclass(frozen=True)
class Row:
    name: str = _column(
        "", cells.name, "the model's name: any text, up to 180 bytes", name="model_name"
    )
    framework: str = _column(
        "", cells.framework, "torch, tf, tflite, onnx, jax or mlir (default: told from the source)"
    )
    dialect: str = _column(
        "auto",
        cells.dialect,
        "for MLIR that the suite did not write: linalg, tm_tensor, torch, onnx, stablehlo, mhlo, "
        "tosa or auto (default: auto)",
    )
    source: str = _column(
        "",
        cells.source,
        "where the model comes from: a file, a folder, hf:org/name, py:module:function…",
    )
    inputs: str = _column(
        "",
        cells.inputs,
        "the inputs' types, shapes and ranges; 'x:f32[batch,3]=0..1 batch=2/1..8' gives x "
        "values from 0 to 1, and a batch of 2 in the static case and 1 to 8 in the dynamic one",
        is_option=True,
    )
    data: str = _column(
        "",
        str,
        "your own inputs: a CSV, JSON Lines, text, image or sound file, an .npz, a flag file, "
        "or a folder of them",
        is_option=True,
    )
    dtype: str = _column(
        "", cells.dtype, "the type of the weights and arithmetic: f32, f16 or bf16", is_option=True
    )
    export: str = _column(
        "",
        cells.export,
        "rewrite a torch model for speed as it is exported, as in fast or late-softmax",
        is_option=True,
    )
    flags: tuple[str, ...] = _column(
        (),
        cells.flags,
        "compiler flags: --iree-… flags, or presets joined by /, as in fast or "
        "img2col/data-tiling; put static: or dynamic: before one to use it in that case only",
        is_option=True,
    )
    rtol: float = _column(
        Tolerance.rtol, cells.number, "relative tolerance (default: 0.001)", is_option=True
    )
    atol: float | Literal["auto"] = _column(
        Tolerance.atol,
        cells.atol,
        "absolute tolerance; auto derives it from the framework's own rounding error (default: "
        "0.0001)",
        is_option=True,
    )
    min_snr: float | None = _column(
        None,
        cells.number,
        "fail if an output's signal-to-noise ratio is below this, in dB",
        is_option=True,
    )
    min_cosine: float | None = _column(
        None,
        cells.cosine,
        "fail if an output's cosine similarity, along its last axis, is below this",
        is_option=True,
    )
    min_agreement: float | None = _column(
        None,
        cells.share,
        "fail if less than this share of the predictions equal the framework's, as in 0.99",
        is_option=True,
    )
    max_latency: cells.Latency | None = _column(
        None,
        cells.latency,
        "fail if a call takes longer than this, as in 20ms (the median) or p99:25ms",
        is_option=True,
    )
    max_memory: int | None = _column(
        None, cells.memory, "fail if peak memory is above this, as in 200M", is_option=True
    )
    first_output_only: bool = _column(
        False,
        cells.first_output_only,
        "default compares every output; tf_hf and tf_vit only the first",
        name="out_type",
    )
    device_flags: Mapping[str, tuple[str, ...]] = _per_device(
        "flags", cells.flags, "further compiler flags for one device"
    )
    run_flags: Mapping[str, tuple[str, ...]] = _per_device(
        "run_flags", cells.run_flags, "the runtime's flags for one device"
    )
    xfails: Mapping[str, tuple[Mark, ...]] = _per_device(
        "xfail",
        cells.marks,
        "known failures on one device; metal uses vulkan's, unless it has its own",
    )
    xfail_systems: tuple[str, ...] = _column(
        (),
        cells.systems,
        "linux, macos or windows, on which every case is expected to fail",
        name="xfail_os",
    )
    xfail_reason: str = _column("", str, "why the known failures fail")
    tags: tuple[str, ...] = _column((), cells.tags, "words by which -m selects rows")
    notes: str = _column("", str, "text that is copied to the results")
    timeout: float | None = _column(
        None, cells.seconds, "seconds for each stage, in place of --stage_timeout"
    )
    param_count: int | None = _column(
        None, cells.count, "the number of parameters to show until the model is imported"
    )
    # Not columns: where the row stands, and what goes with it.
    home: Path = Path()  # local sources are relative to this folder
    line: int = 0  # 0 for a row that is in no list
    has_tolerance: bool = False  # the user wrote an rtol or an atol, even the default one
    typed_cells: tuple[tuple[str, str], ...] = ()  # given as options, by column
    # What its marks stand for, by shape and device, from the file beside the list.
    known_failures: Mapping[tuple[str, str], tuple[KnownFailure, ...]] = field(default_factory=dict)

    @property
    def tolerance(self) -> Tolerance:
        """Under atol=auto, only the further gates. See verify/auto_tolerance.py."""
        if self.atol == "auto":
            return Tolerance(0, 0, self.min_snr, self.min_cosine)
        return Tolerance(self.rtol, self.atol, self.min_snr, self.min_cosine)

    @property
    def rule(self) -> str:
        """How outputs are judged, in the words of the cells."""
        gates = {"min_snr": self.min_snr, "min_cosine": self.min_cosine}
        parts = [f"{name}={value:g}" for name, value in gates.items() if value is not None]
        return ", ".join(["atol=auto" if self.atol == "auto" else str(self.tolerance), *parts])

    @property
    def folder(self) -> str:
        """The name of the row's entry in a tank."""
        return f"{self.name.replace('/', '_')}_{self.framework}"

    @property
    def recipe_may_change(self) -> bool:
        """A recipe may read anything, unless the row says that its Python files are all of it."""
        return bool(parse_source(self.source).recipe_module) and "self-contained" not in self.tags

    @property
    def judged_outputs(self) -> int | None:
        """How many outputs are compared, as the end of a slice."""
        return 1 if self.first_output_only else None

    def xfail_device(self, kind: str) -> str:
        """Whose xfail column covers a device: vulkan's stands for metal unless it has its own."""
        return "vulkan" if kind == "metal" and kind not in self.xfails else kind


COLUMNS: dict[str, Column] = {
    column.name: column
    for each in dataclasses.fields(Row)
    if each.metadata
    for column in each.metadata["columns"](each.name)
}


def columns_with(devices: Iterable[str]) -> dict[str, Column]:
    """The columns of a list that goes with these named devices."""
    of_cpu = [column for column in COLUMNS.values() if column.device == "cpu"]
    named = (
        dataclasses.replace(column, name=column.name.removesuffix("cpu") + device, device=device)
        for device in devices
        for column in of_cpu
    )
    return COLUMNS | {column.name: column for column in named}
