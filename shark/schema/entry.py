"""An entry's manifest: formats 1 to 3, described in docs/reference.md."""

import itertools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

FORMAT = 3  # earlier formats lack some of the fields that have defaults
MANIFEST = "manifest.json"
SCOPE = "model"  # of the parameters in an entry's weights

# Typical inputs are what a model meets every day, edge ones what it meets sooner or later, and
# extreme ones hold NaN, inf and the like.
Ring = Literal["typical", "edge", "extreme"]
RINGS: tuple[Ring, ...] = ("typical", "edge", "extreme")


@dataclass(frozen=True)
class Tensor:
    name: str
    type: str
    shape: tuple[int, ...]
    file: str  # raw, little-endian, in C order
    output_type: str = ""  # for a golden that is wider than its output
    is_parameter: bool = False  # under #grad: an input that holds weights, the same in every set
    peak: float | None = None  # under #grad: a golden's largest magnitude


@dataclass(frozen=True)
class Rounding:
    """How far rounding moves the framework's own answer: by `absolute + relative * |golden|`."""

    absolute: float = 0
    relative: float = 0
    overall: float = 0  # the root mean square of the error, as a share of the golden's
    any_answer: bool = False  # it depends on how ties are broken


@dataclass(frozen=True)
class Ranking:
    """For an output of indices, as from a sort: the values that they point at, some being tied."""

    output: int  # its position
    keys: Tensor
    axis: int  # of the keys. The output has their shape, but for that axis, which it may lack


@dataclass(frozen=True)
class ExampleInfo:
    """One of the user's texts, images or sounds, which is a row of a batch."""

    place: str  # such as "reviews.csv, line 7"
    text: str = ""  # the start of its text, or its file's name
    label: int | None = None  # the number of its class
    padding: int = 0  # the tokens that were added at its end


@dataclass(frozen=True)
class InputSet:
    inputs: tuple[Tensor, ...]
    goldens: tuple[Tensor, ...]
    label: str = ""  # what messages call it, such as "cat.png" or "prompt 2, step 3"
    # For atol=auto: the answers of the same model in a wider type, one for each golden.
    references: tuple[Tensor, ...] = ()
    # Beside a user's goldens: the framework's, which tell a wrong golden from a fault of IREE.
    answers: tuple[Tensor, ...] = ()
    # What the framework gives when it runs the exported program, where that is not the goldens.
    export_answers: tuple[Tensor, ...] = ()
    undefined: str = ""  # what it makes the model do that no specification settles
    function: str = ""  # where the program has several, the one that is called
    unchecked: tuple[int, ...] = ()  # the positions of outputs that have no golden
    # The last outputs, such as a KV cache. They have no goldens, and their files are not in the
    # entry: a run writes them, and later sets name them as inputs.
    carried: tuple[Tensor, ...] = ()
    ring: Ring = "typical"
    # It is called on the same loaded module as the set before it, and sees its state.
    continues: bool = False
    overwrites: tuple[int, ...] = ()  # the positions of inputs that the model itself changes
    rounding: tuple[Rounding, ...] = ()  # one for each golden, where it was measured
    rankings: tuple[Ranking, ...] = ()
    # The first rows of its batch. Any others only fill it, and are not counted.
    examples: tuple[ExampleInfo, ...] = ()
    predicted: Tensor | None = None  # in place of goldens: the framework's predictions

    @property
    def positions(self) -> list[int]:
        """For each golden, which output it is for."""
        count = len(self.goldens) + len(self.unchecked)
        return [position for position in range(count) if position not in self.unchecked]

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        keys = (ranking.keys for ranking in self.rankings)
        predicted = [self.predicted] if self.predicted else []
        others = (*self.references, *self.answers, *self.export_answers)
        return (*self.inputs, *self.goldens, *others, *keys, *predicted)

    @property
    def output_count(self) -> int:
        return len(self.goldens) + len(self.unchecked) + len(self.carried)


@dataclass(frozen=True)
class Signature:
    """A function's inputs and branches, as far as its framework tells."""

    dims: tuple[tuple[int | str, ...], ...] = ()  # of each input
    # The sizes that the program is right for, both ends included. None is no upper end.
    ranges: dict[str, tuple[int, int | None]] = field(default_factory=dict)
    formulas: dict[str, str] = field(default_factory=dict)  # dimensions that follow from others
    conditions: tuple[str, ...] = ()  # what the sizes must also meet, such as "n % 2 == 0"
    # The inputs that had to be kept within a range, for the framework to give a finite answer.
    narrowed: dict[str, tuple[float, float]] = field(default_factory=dict)
    branches: tuple[str, ...] = ()
    untaken: tuple[str, ...] = ()  # those that no input set takes
    stateful: bool = False  # an answer depends on the calls before it
    # The inputs' names in the order of the model's own arguments, if the module has another.
    call_order: tuple[str, ...] = ()


@dataclass(frozen=True)
class Program:
    """What one shape's cases need."""

    mlir: str
    function: str
    dialect: str
    weights: str | None
    sets: tuple[InputSet, ...]
    parameters: tuple[tuple[str, str], ...] = ()  # further archives, as (scope, file)
    signatures: dict[str, Signature] = field(default_factory=dict)  # by function
    export: tuple[str, ...] = ()  # the export choices that changed it
    # The user's examples whose outputs are too large to keep. They count for agreement only.
    further: tuple[InputSet, ...] = ()

    @property
    def archives(self) -> list[tuple[str, str]]:
        """Every file of weights, with its scope."""
        return [(SCOPE, self.weights), *self.parameters] if self.weights else [*self.parameters]

    @property
    def carried(self) -> set[str]:
        """The files that one set's run writes for a later set."""
        return {tensor.file for each in self.sets for tensor in each.carried}

    @property
    def timed_set(self) -> InputSet:
        """The call that is timed and profiled: the first, or in generation the first `decode`."""
        carried = self.carried
        steps = (each for each in self.sets if any(x.file in carried for x in each.inputs))
        return next(steps, self.sets[0])

    @property
    def sequences(self) -> list[range]:
        """The numbers of the sets that are called one after another, on one loaded module."""
        carried = self.carried
        starts = [
            number
            for number, each in enumerate(self.sets)
            if number == 0 or not (each.continues or any(x.file in carried for x in each.inputs))
        ]
        return list(itertools.starmap(range, itertools.pairwise([*starts, len(self.sets)])))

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
        """Those that are stored in the entry."""
        carried = self.carried
        sets = (*self.sets, *self.further)
        return [x for each in sets for x in each.tensors if x.file not in carried]

    @property
    def element_types(self) -> set[str]:
        """Of the functions' arguments and checked results."""
        return {
            x.output_type or x.type for each in self.sets for x in (*each.inputs, *each.goldens)
        }

    @property
    def sizes(self) -> int:
        """At how many different sizes a function is run: the most, if there are several."""
        return max(
            len({tuple(tensor.shape for tensor in each.inputs) for each in sets})
            for sets in self.functions.values()
        )

    @property
    def files(self) -> list[str]:
        archives = [file for _, file in self.archives]
        return list(dict.fromkeys([self.mlir, *archives, *(x.file for x in self.tensors)]))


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
    data: str = ""
    dtype: str = ""
    export: str = ""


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
    quantised: bool = False
    warnings: tuple[str, ...] = ()  # what the import changed or left out, said on every run
    rings: tuple[Ring, ...] = ("typical",)  # those that it was made with
    classes: tuple[str, ...] = ()  # their names, by number, if the model or its labels tell

    @property
    def exported(self) -> dict[str, list[File]]:
        """Its programs, weights and typical inputs, which do not depend on who made them."""
        given = {}
        for shape, program in self.programs.items():
            # Which edge sets are kept depends on the framework's rounding, and so on the CPU.
            typical = (each for each in program.sets if each.ring == "typical")
            inputs = (x.file for each in typical for x in each.inputs if x.file in self.files)
            names = [program.mlir, *(file for _, file in program.archives), *inputs]
            given[shape] = [self.files[name] for name in names]
        return given

    @property
    def optimised_goldens(self) -> bool:
        """The first exporter left the framework's rewrites on, which can change an answer."""
        return self.goldens_by != "user" and self.recipe.exporter.get("shark") == "1"

    @property
    def has_references(self) -> bool:
        sets = (each for program in self.programs.values() for each in program.sets)
        return all(each.references for each in sets if each.ring == "typical")


@dataclass(frozen=True)
class Entry:
    """An entry in the local cache."""

    path: Path
    manifest: Manifest

    @property
    def digest(self) -> str:
        """The SHA-256 of the manifest, which covers every file."""
        return self.path.name
