"""run.json and results.jsonl."""

import dataclasses
import platform
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from shark import machine, packages
from shark.errors import UsageError
from shark.files import FormatError, decode, encode, write_atomically
from shark.result import FORMAT, CaseResult, Run
from shark.settings import Settings
from shark.toolchain.tools import Tools

RUN, RESULTS, BENCH = "run.json", "results.jsonl", "bench_results.csv"
_PACKAGES = ("shark-tank", "iree-base-compiler", "iree-base-runtime", "numpy")
_FRAMEWORKS = ("torch", "iree-turbine", "transformers", "tensorflow", "onnxruntime")


class Recorder:
    """Writes each result as it comes, so that a run that is killed leaves a partial record."""

    def __init__(self, settings: Settings, selected: Sequence[str], list_hash: str) -> None:
        self.folder, self._benchmark = settings.results_dir, settings.benchmark
        compiler = Tools(settings.iree_dir).compiler_version()
        self.results: list[CaseResult] = []
        versions = {"python": platform.python_version(), "iree-compile": compiler}
        self.run = Run(
            FORMAT,
            datetime.now(UTC).isoformat(timespec="seconds"),
            machine.describe(),
            versions | packages.versions((*_PACKAGES, *_FRAMEWORKS)),
            settings.recorded(),
            list_hash,
            tuple(selected),
        )
        self.folder.mkdir(parents=True, exist_ok=True)
        write_atomically(self.folder / RUN, encode(self.run))
        (self.folder / BENCH).unlink(missing_ok=True)
        (self.folder / RESULTS).write_bytes(b"")

    def add(self, result: CaseResult) -> None:
        self.results.append(result)
        with (self.folder / RESULTS).open("ab") as file:
            file.write(msgspec.json.encode(result) + b"\n")

    def close(self, finished: bool, problems: Sequence[str]) -> None:
        if self._benchmark:
            from shark.report.bench_csv import bench_csv

            write_atomically(self.folder / BENCH, bench_csv(self.results, self.run.started))
        green = finished and not problems and not any(result.red for result in self.results)
        self.run = dataclasses.replace(
            self.run, finished=finished, green=green, problems=tuple(problems)
        )
        write_atomically(self.folder / RUN, encode(self.run))


def nothing_checked(results: Sequence[CaseResult]) -> list[str]:
    """The problem of a run that put IREE to no test, if this is one."""
    tested = any(result.tried or result.red for result in results)
    return [] if tested else ["every case was skipped, so nothing was checked"]


def read_run(folder: Path) -> tuple[Run, list[CaseResult]]:
    try:
        run = decode((folder / RUN).read_bytes(), Run, FORMAT, str(folder / RUN))
        # A line without its end was cut by a kill, and its run is not marked as finished.
        lines = (folder / RESULTS).read_bytes().split(b"\n")[:-1]
        return run, [decode(line, CaseResult, FORMAT, str(folder / RESULTS)) for line in lines]
    except OSError as error:
        raise UsageError(f"{folder} is not a folder of results: {error}") from error
    except FormatError as error:
        raise UsageError(str(error)) from error
