"""run.json and results.jsonl."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from shark.errors import UsageError
from shark.report.bench_csv import bench_csv
from shark.schema.result import FORMAT, CaseResult, Record, Run
from shark.system.files import FormatError, decode, encode, write_atomically

RUN, RESULTS, BENCH, SUMMARY = "run.json", "results.jsonl", "bench_results.csv", "summary.md"


def write_run(folder: Path, run: Run, results: Sequence[CaseResult]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in (RUN, BENCH, SUMMARY):  # an earlier run's must never stand beside these results
        (folder / name).unlink(missing_ok=True)
    write_atomically(folder / RESULTS, b"".join(map(_line, results)))
    write_views(folder, run, results)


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


def parse_results(data: bytes, where: str) -> list[CaseResult]:
    # A line without its end was cut by a kill, and its run is not marked as finished.
    return [
        decode(line, CaseResult, FORMAT, f"{where}/{RESULTS}") for line in data.split(b"\n")[:-1]
    ]


def read_run(folder: Path) -> Record:
    try:
        run = decode((folder / RUN).read_bytes(), Run, FORMAT, str(folder / RUN))
        return Record(run, parse_results((folder / RESULTS).read_bytes(), str(folder)))
    except OSError as error:
        raise UsageError(f"{folder} is not a folder of results: {error}") from error
    except FormatError as error:
        raise UsageError(str(error)) from error
