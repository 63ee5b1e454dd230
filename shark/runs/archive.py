"""Dated runs in a store: <date>_<sha>/run.json and the rest, and an index of their names."""

import contextlib
import itertools
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from shark.errors import UsageError
from shark.runs import record
from shark.schema.result import FORMAT, Record, Run
from shark.store.remote import Denied, Remote
from shark.system.files import decode, encode

_INDEX = "runs.json"  # for a web server that does not list its folders
_DATED = re.compile(r"\d{4}-\d\d-\d\d_\w+(\.\d+)?")
_MAX_BYTES = 2 << 30


@dataclass(frozen=True)
class _Index:
    format: int
    runs: list[str]


@dataclass(frozen=True)
class Stored:
    """A run whose results are read only when they are wanted."""

    name: str
    run: Run  # as run.json has it: only `read` can tell whether it is green
    remote: Remote
    folder: str

    def read(self) -> Record:
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch, record.RESULTS)
            self.remote.download(f"{self.folder}{record.RESULTS}", file, _MAX_BYTES)
            return record.judged(self.run, record.parse_results(file.read_bytes(), self.name))


def upload(folder: Path, url: str, sha: str) -> str:
    """Returns where it went. Further runs of one day and commit are numbered: .2, .3…"""
    (run, results), remote = record.read_run(folder), Remote(url, writing=True)
    if not (sha := sha or run.commit):
        raise UsageError("there is no commit to name the upload after: give --ci_sha")
    stem = f"{run.started[:10]}_{sha[:7]}"
    names = itertools.chain([stem], (f"{stem}.{n}" for n in itertools.count(2)))
    name = next(name for name in names if not remote.info(f"{name}/{record.RUN}"))
    # By name, since the folder may hold anything. Readers look for run.json, so it goes last.
    for file in (
        *record.log_names(results),
        record.RESULTS,
        record.BENCH,
        record.SUMMARY,
        record.RUN,
    ):
        if (folder / file).exists():
            remote.upload(folder / file, f"{name}/{file}")
    remote.write(_INDEX, encode(_Index(FORMAT, sorted({*_names(remote), name}))))
    return f"{remote.label}/{name}"


def find_runs(places: Sequence[str], required: bool = True) -> list[Stored]:
    """Oldest first. Each place is one run's folder or URL, or holds dated runs."""
    found = []
    for remote in map(Remote, places):
        runs = []
        with contextlib.suppress(Denied):  # S3 says so of a missing file, to one who may not list
            runs = list(_stored(remote, [""]))
        runs = runs or list(_stored(remote, _names(remote)))
        if required and not runs:
            raise UsageError(f"{remote.label} holds neither a run nor dated runs")
        found += runs
    return sorted(found, key=lambda each: each.run.started)


def last_good(runs: Sequence[Stored], new: Run) -> Stored | None:
    """The newest green run before `new`. For a timed run, only a timed one will do."""
    timed = new.options.get("benchmark")
    earlier = [x for x in runs if x.run.green and x.run.started < new.started]
    alike = [x for x in earlier if x.run.options.get("benchmark") or not timed]
    return next((each for each in reversed(alike) if each.read().run.green), None)


def _names(remote: Remote) -> list[str]:
    data = remote.read(_INDEX, _MAX_BYTES)
    names = decode(data, _Index, FORMAT, f"{remote.label}/{_INDEX}").runs if data else []
    try:
        listed = [] if remote.is_web and names else remote.list()
    except Denied:
        if not names:
            raise
        listed = []
    return sorted(filter(_DATED.fullmatch, {*names, *listed}))


def _stored(remote: Remote, names: Sequence[str]) -> Iterator[Stored]:
    for name in names:
        folder = name and f"{name}/"
        if data := remote.read(f"{folder}{record.RUN}", _MAX_BYTES):
            run = decode(data, Run, FORMAT, f"{remote.label}/{folder}{record.RUN}")
            yield Stored(name or remote.label.rpartition("/")[2], run, remote, folder)
