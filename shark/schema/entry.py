"""An entry's manifest: formats 1 and 2, described in docs/formats.md."""

from dataclasses import dataclass, field
from pathlib import Path

# Format 2 has fields that a reader of format 1 must not overlook. Only an entry that uses one of
# them is written as 2, so that older installs can still read the rest of a tank.
FORMAT, NEWEST_FORMAT = 1, 2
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
    function: str = ""  # where the program has several, the one that is called (format 2)


@dataclass(frozen=True)
class Program:
    """What one shape's cases need."""

    mlir: str
    function: str
    dialect: str
    weights: str | None
    sets: tuple[InputSet, ...]

    def function_of(self, each: InputSet) -> str:
        return each.function or self.function

    @property
    def functions(self) -> dict[str, list[InputSet]]:
        """Each function that is checked, with its input sets."""
        found: dict[str, list[InputSet]] = {}
        for each in self.sets:
            found.setdefault(self.function_of(each), []).append(each)
        return found

    @property
    def tensors(self) -> list[Tensor]:
        return [tensor for each in self.sets for tensor in (*each.inputs, *each.goldens)]

    @property
    def sizes(self) -> int:
        """At how many different sizes a function is run: the most, if there are several."""
        return max(
            len({tuple(tensor.shape for tensor in each.inputs) for each in sets})
            for sets in self.functions.values()
        )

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
    format: int  # `manifests.seal` raises it where it must
    model: str
    framework: str
    programs: dict[str, Program]
    absent: dict[str, Absence] = field(default_factory=dict)
    recipe: Recipe = field(default_factory=Recipe)
    goldens_by: str = "user"  # or the framework that the suite ran
    plain: bool = False  # converted from the plain layout
    param_count: int | None = None
    files: dict[str, File] = field(default_factory=dict)

    @property
    def least_format(self) -> int:
        """The oldest format that can hold it."""
        sets = (each for program in self.programs.values() for each in program.sets)
        return 2 if any(each.function for each in sets) else 1


@dataclass(frozen=True)
class Entry:
    """An entry in the local cache."""

    path: Path
    manifest: Manifest

    @property
    def digest(self) -> str:
        """The SHA-256 of the manifest, which covers every file."""
        return self.path.name
