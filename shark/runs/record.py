"""run.json and results.jsonl: written as a run goes, read back, and judged."""

import collections
import contextlib
import dataclasses
import json
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec

from shark.errors import UsageError
from shark.report.exports import bench_csv
from shark.schema.result import FORMAT, LOGS, RESULTS_KIND, CaseResult, Record, Run
from shark.system.files import FormatError, decode, encode, is_document, locked
from shark.system.outputs import OutputFolder

RUN, RESULTS, BENCH, SUMMARY = "run.json", "results.jsonl", "bench_results.csv", "summary.md"
VERDICT, REDUCED, PAIRED = "verdict.json", "reduced.json", "paired.json"
GATE = "gate.json"  # in place of all these, in the folder of a gate


def folder(path: Path) -> OutputFolder:
    """A folder of results, through which all that goes there is written."""
    return OutputFolder(path, RESULTS_KIND, lambda: _files_of_a_run(path))


def _files_of_a_run(path: Path) -> list[str]:
    names = []
    with contextlib.suppress(UsageError):
        run, results = read_run(path)
        names += [RUN, RESULTS, *log_names(results)]
        if run.options.get("benchmark"):
            names.append(BENCH)
    names += [name for name in (VERDICT, REDUCED, PAIRED, GATE) if is_document(path / name)]
    if VERDICT in names or GATE in names:
        names.append(SUMMARY)
    if REDUCED in names:
        reduced = json.loads((path / REDUCED).read_bytes())["items"]
        names += [f"reduced/{x['folder']}/{file}" for x in reduced for file in x["files"]]
    return names


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Keep other runs out of a folder of results. Their lines would mix with ours."""
    path.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        try:
            held.enter_context(locked(path / ".lock", wait=False))
        except BlockingIOError:
            raise UsageError(
                f"another run is writing to {path}; give this one its own --results_dir"
            ) from None
        yield


def write_run(path: Path, run: Run, results: Sequence[CaseResult]) -> None:
    """In place of all that an earlier run left there, which must never stand beside these."""
    out = folder(path)
    out.require_free(RUN, RESULTS, *([BENCH] if run.options.get("benchmark") else []))
    out.clear()
    rewrite_results(path, results)
    write_views(path, run, results)


def rewrite_results(path: Path, results: Sequence[CaseResult]) -> None:
    folder(path).write(RESULTS, b"".join(map(_line, results)))


def write_merged(path: Path, merged: Record, parts: Sequence[Path]) -> None:
    """Write a merged run, with the logs from its parts' folders. `path` may be one of those."""
    with writing(path), tempfile.TemporaryDirectory() as scratch:
        write_run(staged := Path(scratch), *merged)
        (staged / LOGS).mkdir()
        for part in parts:
            for name in log_names(merged.results):
                if (part / name).is_file():
                    shutil.copyfile(part / name, staged / name)
        folder(path).replace_with(staged)


def log_names(results: Sequence[CaseResult]) -> list[str]:
    """Results may come from anyone, so a name that would leave the folder of logs is left out."""
    return [result.log for result in results if Path(result.log).parent == Path(LOGS)]


def write_views(path: Path, run: Run, results: Sequence[CaseResult]) -> None:
    if run.options.get("benchmark"):
        folder(path).write(BENCH, bench_csv(results, run.started))
    folder(path).write(RUN, encode(run))


def append_result(path: Path, result: CaseResult) -> None:
    with (path / RESULTS).open("ab") as file:
        file.write(_line(result))


def _line(result: CaseResult) -> bytes:
    return msgspec.json.encode(result) + b"\n"


def nothing_checked(results: Sequence[CaseResult]) -> list[str]:
    """The problem of a run that put IREE to no test, if this is one."""
    tested = any(
        result.red or result.timings or (result.tried and not result.unchecked)
        for result in results
    )
    return [] if tested else ["every case was skipped, so nothing was checked"]


def judged(run: Run, results: list[CaseResult]) -> Record:
    """The run, no greener and no more finished than its lines show it to be."""
    lines, selected = collections.Counter(x.id for x in results), collections.Counter(run.selected)
    problems = list(run.problems)
    if run.finished and lines != selected:
        lost, extra = (selected - lines).total(), (lines - selected).total()
        problems.append(f"{RESULTS} lacks {lost} of the selected cases, and has {extra} others")
    elif run.green and (results or not run.shard):  # there may be more shards than models
        problems += nothing_checked(results)
    finished = run.finished and lines == selected
    green = run.green and finished and not problems and not any(x.red for x in results)
    run = dataclasses.replace(run, finished=finished, green=green, problems=tuple(problems))
    return Record(run, results)


def parse_results(data: bytes, where: str) -> list[CaseResult]:
    # A line without its end was cut by a kill, and its run is not marked as finished.
    return [
        decode(line, CaseResult, FORMAT, f"{where}/{RESULTS}") for line in data.split(b"\n")[:-1]
    ]


def read_run(path: Path) -> Record:
    try:
        run = decode((path / RUN).read_bytes(), Run, FORMAT, str(path / RUN))
        return judged(run, parse_results((path / RESULTS).read_bytes(), str(path)))
    except OSError as error:
        raise UsageError(f"{path} is not a folder of results: {error}") from error
    except FormatError as error:
        raise UsageError(str(error)) from error


def faults(run: Run, results: Sequence[CaseResult]) -> list[str]:
    """Why a run is not complete and green."""
    found = list(run.problems)
    if not run.finished or sorted(result.id for result in results) != sorted(run.selected):
        found.append("the run is not complete")
    if run.shard:
        found.append(f"the run is only shard {run.shard}; merge the shards first")
    return found + [
        f"{result.label} is red: it {result.outcome}" for result in results if result.red
    ]
