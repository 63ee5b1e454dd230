"""An entry's manifest: format 1, described in docs/formats.md."""

from dataclasses import dataclass, field
from pathlib import Path

FORMAT = 1
MANIFEST = "manifest.json"
SCOPE = "model"  # of the parameters in an entry's weights


@dataclass(frozen=True)
class Tensor:
    name: str
    type: str
    shape: tuple[int, ...]
    file: str  # raw, little-endian, in C order


@dataclass(frozen=True)
class InputSet:
    inputs: tuple[Tensor, ...]
    goldens: tuple[Tensor, ...]


@dataclass(frozen=True)
class Program:
    """What one shape's cases need."""

    mlir: str
    function: str
    dialect: str
    weights: str | None
    sets: tuple[InputSet, ...]

    @property
    def tensors(self) -> list[Tensor]:
        return [tensor for each in self.sets for tensor in (*each.inputs, *each.goldens)]

    @property
    def sizes(self) -> int:
        """At how many different sizes it is run."""
        return len({tuple(tensor.shape for tensor in each.inputs) for each in self.sets})

    @property
    def files(self) -> list[str]:
        names = [self.mlir, self.weights, *(tensor.file for tensor in self.tensors)]
        return list(dict.fromkeys(name for name in names if name))


@dataclass(frozen=True)
class Absence:
    """Why an entry has no program for a shape."""

    reason: str
    failed: bool = False  # the export was tried; otherwise there was nothing to export


@dataclass(frozen=True)
class Recipe:
    """All that decides whether an entry must be built again."""

    source: str = ""
    inputs: str = ""
    revision: str = ""  # the hub's commit
    depends: dict[str, str] = field(default_factory=dict)  # local file -> SHA-256
    exporter: dict[str, str] = field(default_factory=dict)  # package -> version


@dataclass(frozen=True)
class File:
    sha256: str
    size: int


@dataclass(frozen=True)
class Manifest:
    format: int
    model: str
    framework: str
    programs: dict[str, Program]
    absent: dict[str, Absence] = field(default_factory=dict)
    recipe: Recipe = field(default_factory=Recipe)
    goldens_by: str = "user"  # or the framework that the suite ran
    plain: bool = False  # converted from the plain layout
    param_count: int | None = None
    files: dict[str, File] = field(default_factory=dict)


@dataclass(frozen=True)
class Entry:
    """An entry in the local cache."""

    path: Path
    manifest: Manifest

    @property
    def digest(self) -> str:
        """The SHA-256 of the manifest, which covers every file."""
        return self.path.name
