"""run.json and results.jsonl."""

import dataclasses
import platform
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from shark import machine, packages
from shark.errors import UsageError
from shark.files import FormatError, decode, encode, sha256_of, write_atomically
from shark.result import FORMAT, CaseResult, Run
from shark.settings import Settings

RUN, RESULTS, BENCH = "run.json", "results.jsonl", "bench_results.csv"
_PACKAGES = ("shark-tank", "iree-base-compiler", "iree-base-runtime", "numpy")
_FRAMEWORKS = ("torch", "iree-turbine", "transformers", "tensorflow", "onnxruntime")


class Recorder:
    """Writes each result as it comes, so that a run that is killed leaves a partial record."""

    def __init__(self, settings: Settings, selected: Sequence[str], compiler: str) -> None:
        self.folder = settings.results_dir
        self.results: list[CaseResult] = []
        versions = {"python": platform.python_version(), "iree-compile": compiler}
        self.run = Run(
            FORMAT,
            datetime.now(UTC).isoformat(timespec="seconds"),
            machine.describe(),
            versions | packages.versions((*_PACKAGES, *_FRAMEWORKS)),
            settings.recorded(),
            sha256_of(settings.models),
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
        green = finished and not problems and not any(result.red for result in self.results)
        self.run = dataclasses.replace(
            self.run, finished=finished, green=green, problems=tuple(problems)
        )
        write_atomically(self.folder / RUN, encode(self.run))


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
