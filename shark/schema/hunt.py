"""What the hunts in one folder have tried and found: hunt.json, format 1."""

from dataclasses import dataclass, field
from typing import Literal, get_args

from shark.schema.failure import Failure

FORMAT = 1
FILE, LIST = "hunt.json", "found.csv"

# The worst is first.
Kind = Literal[
    "wrong answer", "wrong on extreme inputs", "crash", "hang", "error", "missing lowering"
]
KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(frozen=True, kw_only=True)
class Operand:
    name: str
    type: str
    shape: tuple[int, ...]
    span: tuple[float, float] = (-2, 2)  # of the noise that it is filled with
    values: tuple[float, ...] = ()  # in place of noise


@dataclass(frozen=True, kw_only=True)
class Step:
    """One operator, as its framework's source text."""

    operator: str
    call: str
    constants: tuple[str, ...] = ()  # lines that come before it
    operands: tuple[Operand, ...]  # each is an earlier step's result, or an input of the program
    results: tuple[Operand, ...] = ()
    gives_list: bool = False
    traits: tuple[str, ...] = ()  # its type, rank and attributes, which a hunt tries to vary


@dataclass(frozen=True, kw_only=True)
class Chain:
    """A hunt's program. Each step takes the first result of the step before."""

    framework: str
    steps: tuple[Step, ...]
    opset: int = 0  # ONNX's
    free_sizes: tuple[int, ...] = ()  # a dimension of one of these sizes is dynamic

    @property
    def operators(self) -> tuple[str, ...]:
        return tuple(step.operator for step in self.steps)

    @property
    def inputs(self) -> list[Operand]:
        made = {result.name for step in self.steps for result in step.results}
        read = {x.name: x for step in self.steps for x in step.operands if x.name not in made}
        return list(read.values())

    @property
    def shape(self) -> str:
        is_free = any(size in self.free_sizes for each in self.inputs for size in each.shape)
        return "dynamic" if is_free else "static"


@dataclass(frozen=True, kw_only=True)
class Cause:
    """One bug, as far as a hunt can tell, with the smallest program that showed it."""

    name: str = ""  # its row's in found.csv
    kind: Kind
    summary: str
    failure: Failure
    chain: Chain
    operations: tuple[str, ...]  # of the program's MLIR
    site: str = ""  # for a crash, a digest of the function that it was in
    devices: tuple[str, ...]
    compiler: str  # the version that it was found in
    # "unconfirmed" until it has failed by itself, as a row of found.csv.
    state: Literal["unconfirmed", "open", "mended"] = "unconfirmed"
    report: str = ""  # the folder of its reduced reproducer, from the hunt's own
    why_unreduced: str = ""


@dataclass
class Verdicts:
    """How many programs with one operator passed on one device, and failed by each cause."""

    passed: int = 0
    compiled: int = 0  # and not run
    failed: dict[str, int] = field(default_factory=dict)


@dataclass
class Operator:
    drawn: int = 0
    traits: list[str] = field(default_factory=list)
    verdicts: dict[str, Verdicts] = field(default_factory=dict)  # by device
    no_verdict: dict[str, int] = field(default_factory=dict)  # by the reason


@dataclass
class Search:
    """The last hunt. `new` and `mended` name causes."""

    seed: int = 0
    compiler: str = ""
    seconds: float = 0
    programs: int = 0
    judged: int = 0  # those that got a verdict from IREE
    dropped: int = 0  # causes that did not fail again alone
    new: list[str] = field(default_factory=list)
    mended: list[str] = field(default_factory=list)
    unreported: bool = False  # it was cut short, so the next hunt takes over both lists


@dataclass
class Hunt:
    format: int = FORMAT
    last: Search = field(default_factory=Search)
    causes: dict[str, Cause] = field(default_factory=dict)
    operators: dict[str, dict[str, Operator]] = field(default_factory=dict)  # by framework

    def programs_failed(self, cause: str) -> int:
        """A program counts once for each operator that it is put down to, and each device."""
        tried = (each for table in self.operators.values() for each in table.values())
        return sum(x.failed.get(cause, 0) for each in tried for x in each.verdicts.values())
