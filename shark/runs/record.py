"""run.json and results.jsonl."""

import collections
import dataclasses
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec

from shark.errors import UsageError
from shark.report.bench_csv import bench_csv
from shark.schema.result import FORMAT, LOGS, CaseResult, Record, Run
from shark.system.files import FormatError, decode, encode, locked, write_atomically

RUN, RESULTS, BENCH, SUMMARY = "run.json", "results.jsonl", "bench_results.csv", "summary.md"
VERDICT, REDUCED = "verdict.json", "reduced.json"
GATE = "gate.json"  # in place of all these, in the folder of a gate


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Keep other runs out of a folder of results. Their lines would mix with ours."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        try:
            held.enter_context(locked(folder / ".lock", wait=False))
        except BlockingIOError:
            raise UsageError(
                f"another run is writing to {folder}; give this one its own --results_dir"
            ) from None
        yield


def write_run(folder: Path, run: Run, results: Sequence[CaseResult]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    # An earlier run's must never stand beside these results.
    for name in (RUN, BENCH, SUMMARY, VERDICT, REDUCED, GATE):
        (folder / name).unlink(missing_ok=True)
    write_atomically(folder / RESULTS, b"".join(map(_line, results)))
    write_views(folder, run, results)


def write_merged(folder: Path, merged: Record, parts: Sequence[Path]) -> None:
    """Write a merged run, with the logs from its parts' folders."""
    with writing(folder):
        write_run(folder, *merged)
        for part in parts:
            for name in log_names(merged.results):
                if (part / name).is_file() and part.resolve() != folder.resolve():
                    (folder / LOGS).mkdir(exist_ok=True)
                    shutil.copyfile(part / name, folder / name)


def log_names(results: Sequence[CaseResult]) -> list[str]:
    """Results may come from anyone, so a name that would leave the folder of logs is left out."""
    return [result.log for result in results if Path(result.log).parent == Path(LOGS)]


def write_views(folder: Path, run: Run, results: Sequence[CaseResult]) -> None:
    if run.options.get("benchmark"):
        write_atomically(folder / BENCH, bench_csv(results, run.started))
    write_atomically(folder / RUN, encode(run))


def append_result(folder: Path, result: CaseResult) -> None:
    with (folder / RESULTS).open("ab") as file:
        file.write(_line(result))


def _line(result: CaseResult) -> bytes:
    return msgspec.json.encode(result) + b"\n"


def nothing_checked(results: Sequence[CaseResult]) -> list[str]:
    """The problem of a run that put IREE to no test, if this is one."""
    tested = any(result.tried or result.red for result in results)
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


def read_run(folder: Path) -> Record:
    try:
        run = decode((folder / RUN).read_bytes(), Run, FORMAT, str(folder / RUN))
        return judged(run, parse_results((folder / RESULTS).read_bytes(), str(folder)))
    except OSError as error:
        raise UsageError(f"{folder} is not a folder of results: {error}") from error
    except FormatError as error:
        raise UsageError(str(error)) from error
