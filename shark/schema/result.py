"""What a case and a run leave behind: format 1, described in docs/reference.md."""

import math
import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from shark.errors import Cause, Stage
from shark.schema import names
from shark.schema.agreement import Agreement
from shark.schema.case import Case, for_shape
from shark.schema.entry import Ring
from shark.schema.failure import Failure

_HEAVY = re.compile(
    r"(?i)conv(?!ert)|matmul|gemm|mmt4d|attention|linear|(^|[_:])(add|b)?mm$|lstm|gru"
)
_TARGET = re.compile(r"--iree-(?!hal)\w+-target(|-cpu|-cpu-features|-platform)=(.*)")


def is_heavy(name: str) -> bool:
    """Whether a kernel or operator is a product of some kind, to which lighter ones get fused."""
    return bool(_HEAVY.search(name))


@dataclass(frozen=True)
class Kernel:
    """One step of one call, as an engine's profiler saw it."""

    name: str
    seconds: float
    layers: tuple[str, ...]  # first the one whose work it mainly is, then those fused to it


@dataclass(frozen=True)
class Trace:
    call_seconds: float
    kernels: tuple[Kernel, ...]


@dataclass(frozen=True)
class GapLine:
    """A group of layers, and its repeats in the model's other blocks."""

    layers: tuple[str, ...]  # of the first repeat; the one with the most time leads
    repeats: int
    iree_seconds: float  # of all repeats, like the next
    other_seconds: float
    dispatches: tuple[str, ...]  # the longest first, like the next
    kernels: tuple[str, ...]

    @property
    def lost_seconds(self) -> float:
        return self.iree_seconds - self.other_seconds


@dataclass(frozen=True)
class Gap:
    engine: str
    iree_seconds: float  # of a whole call, like the next
    other_seconds: float
    iree_unmatched: float  # the share of that which is in no line, like the next
    other_unmatched: float
    lines: tuple[GapLine, ...]  # the most time lost first


FORMAT = 1
LOGS = "logs"  # the folder of failed tools' logs, among a run's results
RESULTS_KIND = "results"  # of OutputFolder
MARKED_SKIP = "marked skip"  # how the message of such a case starts
NATIVE = "shark_iree_c"  # the engine by which runs are compared

Outcome = Literal["passed", "failed", "xfailed", "xpassed", "skipped"]


@dataclass(frozen=True)
class Accuracy:
    """One output of one input set against its golden. A figure that is not finite is None."""

    input_set: int
    output: int
    name: str
    type: str
    shape: tuple[int, ...]
    passed: bool
    bit_exact: bool
    mismatches: int
    max_error: float | None
    atol_needed: float | None  # at the row's rtol
    snr_db: float | None
    cosine: float | None
    worst: tuple[int, ...] = ()
    worst_actual: str = ""
    worst_golden: str = ""
    function: str = ""  # where the program has several
    label: str = ""  # the input set's
    least_cosine: float | None = None  # along the last axis, if the row has min_cosine
    # Under atol=auto the figures above are against a wider reference. So are the framework's:
    framework_snr_db: float | None = None
    framework_max_error: float | None = None
    same_token: bool | None = None  # in generation: whether the largest logit is the framework's
    ring: Ring = "typical"  # the input set's
    # For one that is outside the row's tolerance and passes: it is within what rounding does to the
    # framework's own answer; it picks among tied values; or, by default, any finite answer could be
    # right.
    passed_by: Literal["", "rounding", "ties", "default"] = ""


@dataclass(frozen=True)
class Checked:
    """What a case's input sets cover."""

    sets: dict[Ring, int]
    sizes: dict[str, tuple[int, int]]  # the least and the largest of each dimension that varies
    values: tuple[float, float] | None  # likewise, of the inputs' finite values
    branches: int = 0
    untaken: tuple[str, ...] = ()
    stateful: bool = False
    # The inputs whose range the framework needs.
    narrowed: dict[str, tuple[float, float]] = field(default_factory=dict)
    undecided: int = 0  # sets on which any finite answer would have passed


@dataclass(frozen=True)
class CompileCost:
    seconds: float
    peak_bytes: int | None  # None if the compiler ended before it could be looked at
    module_bytes: int
    dispatch_count: int | None  # None, like the next, if this compiler wrote no statistics
    transient_bytes: int | None  # None also where sizes are dynamic: see Timing
    phases: dict[str, float] = field(default_factory=dict)
    slowest_passes: dict[str, float] = field(default_factory=dict)
    cached: bool = False  # measured by an earlier run
    shared: bool = False  # and on the machine that put the module in the shared cache


@dataclass(frozen=True)
class Timing:
    """One engine's speed on one case. The statistics are derived from `samples`."""

    engine: str
    device: str = ""
    threads: int = 0
    samples: tuple[tuple[float, ...], ...] = ()  # seconds a call, for each process
    iterations: int = 0
    median: float | None = None
    interval: tuple[float, float] | None = None
    p95: float | None = None
    peak_bytes: int | None = None
    noisy: bool = False
    tf32: bool = False
    comparable: bool = True  # it ran on the case's device, and gave the goldens
    note: str = ""  # why it is missing, cut short or not comparable
    # In generation a call is one `decode`. These are seconds from a prompt to its first token.
    first_token_samples: tuple[tuple[float, ...], ...] = ()
    first_token: float | None = None
    load_seconds: float | None = None  # for IREE's engines: a process's time outside its calls
    first_call: float | None = None  # the seconds of a process's very first call
    inputs: str = ""  # the function and the sizes, where the case has several
    transient_bytes: int | None = None  # of one call, where the compiler cannot count them

    @property
    def tokens_per_second(self) -> float | None:
        """In generation: after the first token."""
        return 1 / self.median if self.first_token and self.median else None


LimitVerdict = Literal["within", "over", "undecided", "unchecked"]


@dataclass(frozen=True, kw_only=True)
class Limit:
    """One of the row's limits, at one size."""

    column: Literal["max_latency", "max_memory"]
    allowed: str  # as the cell would have it
    verdict: LimitVerdict
    measured: float | None = None  # in seconds or bytes
    inputs: str = ""  # as its timing has them
    detail: str = ""

    def __str__(self) -> str:
        where = f" at {self.inputs}" if self.inputs else ""
        return f"{self.verdict} {self.column}={self.allowed}{where}: {self.detail}"


def memory_cell(limit: int) -> str:
    return f"{limit / 1e6:g}M"


@dataclass(frozen=True)
class Dispatch:
    number: int
    name: str
    calls: float  # in one call of the model
    seconds: float  # all of those calls together
    share: float
    layers: tuple[str, ...] = ()
    command: str = ""  # reruns its standalone benchmark


@dataclass(frozen=True)
class Profile:
    method: Literal["profile", "standalone"]
    call_seconds: float | None
    dispatches: tuple[Dispatch, ...]


@dataclass(frozen=True)
class CaseResult:
    format: int
    id: str
    model: str
    framework: str
    shape: str
    device: str
    outcome: Outcome
    stage: Stage | None = None
    message: str = ""
    cause: Cause | None = None
    reached: Stage | None = None  # the last stage that was completed
    host: str = ""
    machine: str = ""  # its CPU and cores
    device_name: str = ""
    software: bool = False
    entry: str = ""  # the digest of its manifest
    source: str = ""
    revision: str = ""
    dialect: str = ""
    data_type: str = ""
    param_count: int | None = None
    tags: tuple[str, ...] = ()
    notes: str = ""
    compiler: str = ""
    flags: tuple[str, ...] = ()
    run_flags: tuple[str, ...] = ()
    rtol: float | None = None
    atol: float | None = None  # None for auto and inf
    sizes: int = 0  # how many input sizes were run
    accuracy: tuple[Accuracy, ...] = ()
    compile: CompileCost | None = None
    timings: tuple[Timing, ...] = ()
    profile: Profile | None = None
    seconds: dict[str, float] = field(default_factory=dict)
    commands: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    reproducer: str = ""  # a folder or a URL
    failure: Failure | None = None  # for one that a mark could stand for
    xfail_reason: str = ""  # the row's, if a mark covers the case
    log: str = ""  # the failed tool's whole log, from the folder of results
    rule: str = ""  # all the cells that outputs are judged by
    module: str = ""  # the SHA-256 of the compiled module
    gap: Gap | None = None
    portable: bool = False  # it was compiled for Vulkan's portable profile
    checked: Checked | None = None
    # For a failure at run or compare: the innermost ring that failed, and each set that did.
    ring: Ring | None = None
    failed_sets: tuple[int, ...] = ()
    device_kind: str = ""  # of a named device: cpu, cuda and so on
    passes_on: tuple[str, ...] = ()  # for a failure: the devices of the run that get it right
    # IREE's timings at the largest size. With limits, of every function.
    largest: tuple[Timing, ...] = ()
    limits: tuple[Limit, ...] = ()
    agreement: Agreement | None = None  # of the predictions on the row's data
    export: tuple[str, ...] = ()  # the export choices that were made
    default_flags: bool = False  # neither its row nor its device gave the compiler any

    @property
    def kind(self) -> str:
        return self.device_kind or names.device_kind(self.device)

    @property
    def target(self) -> str:
        """The chip that it was compiled for, with any further CPU features."""
        chips = (_TARGET.fullmatch(flag) for flag in self.flags)
        return " ".join({chip[1]: chip[2] for chip in chips if chip}.values())

    def ran(self, ring: Ring) -> bool:
        """Whether it had input sets of this ring, if it came as far as running them."""
        return ring in ("typical", self.ring) or bool(self.checked and self.checked.sets.get(ring))

    @property
    def red(self) -> bool:
        return self.outcome in ("failed", "xpassed")

    @property
    def tried(self) -> bool:
        """Whether IREE was put to any test."""
        return self.reached in ("compile", "run", "compare", "benchmark") or (
            self.stage is not None and self.stage != "fetch"
        )

    @property
    def no_such_case(self) -> bool:
        """The model has no program of this shape, so there was nothing to skip."""
        return self.outcome == "skipped" and self.reached == "fetch"

    @property
    def typical_accuracy(self) -> list[Accuracy]:
        """What headline figures go by: large values have large errors, and a tie has any."""
        return [
            each
            for each in self.accuracy
            if each.ring == "typical" and each.passed_by not in ("ties", "default")
        ]

    @property
    def unchecked(self) -> bool:
        """It was run, and has no goldens to be held to."""
        return self.outcome == "skipped" and self.reached in ("run", "compare", "benchmark")

    @property
    def marked_skip(self) -> bool:
        return self.outcome == "skipped" and self.message.startswith(MARKED_SKIP)

    @property
    def gave_right_outputs(self) -> bool:
        """It passed, though a mark may have said that it would not."""
        return self.reached in ("compare", "benchmark") and self.stage is None

    def is_software_for(self, word: str | None) -> bool:
        """Whether a `software:` mark of this stage covers it.

        What compiles depends on the target alone, so a card on the portable profile has those too.
        """
        at_compile = word == "compile" or (word in (None, "timeout") and self.stage == "compile")
        return self.portable if at_compile else self.software

    def timing(self, engine: str) -> Timing | None:
        return next((x for x in self.timings if x.engine == engine and x.samples), None)

    @property
    def label(self) -> str:
        return f"{self.model} ({self.framework}, {self.shape}, {self.device})"


def blank_result(case: Case) -> CaseResult:
    """The result of a case that nothing was done for: what its row alone says."""
    row = case.row
    return CaseResult(
        format=FORMAT,
        id=case.id,
        model=row.name,
        framework=row.framework,
        shape=case.shape,
        device=case.device,
        device_kind=case.kind if case.build.name else "",
        outcome="skipped",
        source=row.source,
        param_count=row.param_count,
        tags=row.tags,
        notes=row.notes,
        rtol=row.rtol,
        atol=None if row.atol == "auto" or math.isinf(row.atol) else row.atol,
        rule=row.rule,
        default_flags=not (
            for_shape(case.build.flags_for(row), case.shape) or case.build.device_flags
        ),
    )


@dataclass(frozen=True)
class Run:
    format: int
    started: str
    machine: dict[str, str | int]
    versions: dict[str, str]
    options: dict[str, object]
    list_hash: str
    selected: tuple[str, ...]
    commit: str = ""
    shard: str | None = None
    plan: str = ""  # a digest of how all the cases were divided among the shards
    finished: bool = False
    green: bool = False
    problems: tuple[str, ...] = ()  # what made the run red, other than its cases
    checkout: str = ""  # the top of the repository that held the list, if one did


class Record(NamedTuple):
    """All that a run leaves: run.json, and the lines of results.jsonl."""

    run: Run
    results: list[CaseResult]
