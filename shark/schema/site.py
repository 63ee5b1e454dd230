"""What the dashboard's page is given: format 4. All of it is decided before it gets there."""

from dataclasses import dataclass, field
from typing import Literal

from shark.schema.changes import Changes
from shark.schema.result import Record

FORMAT = 4


@dataclass(frozen=True, kw_only=True)
class CaseNight:
    """One case on one night."""

    night: str
    verdict: str  # as the grid words it
    colour: str  # the outcome whose colour it has. A slowdown has that of a failure
    seconds: float | None
    interval: tuple[float, float] | None
    baselines: dict[str, float]  # seconds, by engine
    tokens_per_second: float | None
    max_error: float | None


@dataclass(frozen=True)
class SpeedStep:
    night: str  # the first at the new speed
    ratio: float  # of the time, after over before
    note: str
    bisect: str


@dataclass(frozen=True, kw_only=True)
class CaseHistory:
    """How a case came to its verdict of one night."""

    since: str  # the first night of those in a row with this verdict
    nights: int
    days: int
    from_the_start: bool  # so it may be older still
    flips: int  # between good and bad, lately. 0 unless that makes it flaky
    last_good: str = ""  # these two are nights, for a case that is bad
    first_bad: str = ""
    failed_before: str = ""  # its verdict on `last_good`, if it had another failure then
    bisect: str = ""
    no_bisect: str = ""  # why there is no such command


@dataclass(frozen=True, kw_only=True)
class CaseView:
    """What the page shows of a case on one night, beside its result."""

    reading: CaseNight
    history: CaseHistory | None  # None if the night did not try it
    commands: dict[str, str]  # by title


@dataclass(frozen=True, kw_only=True)
class NightView:
    name: str
    record: Record
    reasons: tuple[str, ...]  # why it is red
    notes: tuple[str, ...]
    base: str  # the last complete night before it
    changes: Changes | None
    cases: dict[str, CaseView]
    links: dict[str, dict[str, str]]  # each case's files in the night's folder, by their titles


State = Literal["works", "partly", "fails", "unknown"]


@dataclass(frozen=True)
class Cell:
    text: str
    state: State


@dataclass(frozen=True, kw_only=True)
class Line:
    """An operator or an architecture."""

    name: str
    framework: str
    state: State  # over the cells that have a verdict
    cells: dict[str, Cell]  # by column
    causes: list[str]  # their keys
    note: str  # why it has no verdict


@dataclass(frozen=True, kw_only=True)
class Blocker:
    """A cause, as a hunt found it or as models fail by it."""

    key: str  # a hunt's has its name
    summary: str
    kind: str
    change: Literal["", "new", "mended"]
    devices: list[str]
    models: list[str]
    cases: list[str]
    programs: int = 0  # a hunt's that it failed
    notes: list[str]
    links: dict[str, str] = field(default_factory=dict)  # its files in works/, by their titles


@dataclass(frozen=True, kw_only=True)
class WorksView:
    """The page of what works."""

    format: int = FORMAT
    facts: list[str]  # what it is drawn from
    has_nights: bool
    causes: list[Blocker]
    architectures: list[Line]
    operators: list[Line]
