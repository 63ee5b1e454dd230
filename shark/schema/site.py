"""What the dashboard's page is given: format 2. All of it is decided before it gets there."""

from dataclasses import dataclass

from shark.schema.changes import Changes

FORMAT = 2


@dataclass(frozen=True)
class NightCard:
    name: str
    started: str
    commit: str
    compiler: str
    iree: str  # as --iree_dir or `shark bisect` would name it
    green: bool
    finished: bool


@dataclass(frozen=True)
class CaseNight:
    """One case on one night."""

    night: str
    verdict: str
    outcome: str
    slower: bool
    seconds: float | None
    interval: tuple[float, float] | None
    baselines: dict[str, float]  # seconds, by engine
    tokens_per_second: float | None
    max_error: float | None
    setting: str  # its machine and entry


@dataclass(frozen=True)
class SpeedStep:
    night: str  # the first at the new speed
    ratio: float  # of the time, after over before
    note: str
    bisect: str


@dataclass(frozen=True)
class Story:
    """How a case came to its verdict of one night. Nights that did not try it do not count."""

    since: str  # the first night of those in a row with this verdict
    nights: int
    days: int
    from_the_start: bool  # so it may be older still
    flips: int  # between good and bad, lately. 0 unless that makes it flaky
    last_good: str = ""  # these two are nights, for a case that is bad
    first_bad: str = ""
    bisect: str = ""
    no_bisect: str = ""  # why there is no such command


@dataclass(frozen=True)
class NightVerdict:
    reasons: tuple[str, ...]  # why it is red
    stored: bool  # by `shark nightly`. Otherwise only its results speak
    base: str  # the last complete night before it
    changes: Changes | None
