"""run.json and results.jsonl."""

import dataclasses
import platform
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from shark.errors import SharkError, UsageError
from shark.report.bench_csv import bench_csv
from shark.report.terminal import ordered_dispatches
from shark.schema.case import Case
from shark.schema.result import FORMAT, CaseResult, Run
from shark.settings import Settings
from shark.system import machine, packages
from shark.system.commit import current_sha
from shark.system.files import FormatError, decode, encode, write_atomically
from shark.toolchain.tools import Tools

RUN, RESULTS, BENCH, SUMMARY = "run.json", "results.jsonl", "bench_results.csv", "summary.md"
_PACKAGES = ("shark-tank", "iree-base-compiler", "iree-base-runtime", "numpy")
_FRAMEWORKS = ("torch", "iree-turbine", "transformers", "tensorflow", "onnxruntime")


class Recorder:
    """Writes each result as it comes, so that a run that is killed leaves a partial record."""

    def __init__(self, settings: Settings, selected: Sequence[str], list_hash: str) -> None:
        self.folder, self._settings = settings.results_dir, settings
        compiler = Tools(settings.iree_dir).compiler_version()
        self.results: list[CaseResult] = []
        versions = {"python": platform.python_version(), "iree-compile": compiler}
        self.run = Run(
            FORMAT,
            datetime.now(UTC).isoformat(timespec="milliseconds"),
            machine.describe(),
            versions | packages.versions((*_PACKAGES, *_FRAMEWORKS)),
            settings.recorded(),
            list_hash,
            tuple(selected),
            commit=current_sha(settings),
            shard=settings.shard and "/".join(map(str, settings.shard)),
        )
        write_run(self.folder, self.run, [])
        self.uploaded = ""

    def add(self, case: Case, result: CaseResult) -> None:
        self.results.append(result)
        _write_dispatches(self._settings.dispatch_benchmarks_dir / case.folder, result)
        with (self.folder / RESULTS).open("ab") as file:
            file.write(_line(result))

    def close(self, finished: bool, problems: Sequence[str], plan: str = "") -> None:
        """A shard is not uploaded: the merged run is."""
        green = finished and not problems and not any(result.red for result in self.results)
        self.run = dataclasses.replace(
            self.run, finished=finished, green=green, problems=tuple(problems), plan=plan
        )
        _write_views(self.folder, self.run, self.results)
        if self._settings.upload_url and not self._settings.shard:
            from shark.runs import archive

            try:
                self.uploaded = archive.upload(self.folder, self._settings.upload_url, "")
            except SharkError as error:
                failure = f"the results were not uploaded: {error}"
                self.run = dataclasses.replace(self.run, green=False, problems=(*problems, failure))
                _write_views(self.folder, self.run, self.results)


def write_run(folder: Path, run: Run, results: Sequence[CaseResult]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in (RUN, BENCH, SUMMARY):  # an earlier run's must never stand beside these results
        (folder / name).unlink(missing_ok=True)
    write_atomically(folder / RESULTS, b"".join(map(_line, results)))
    _write_views(folder, run, results)


def _write_views(folder: Path, run: Run, results: Sequence[CaseResult]) -> None:
    if run.options.get("benchmark"):
        write_atomically(folder / BENCH, bench_csv(results, run.started))
    write_atomically(folder / RUN, encode(run))


def _write_dispatches(folder: Path, result: CaseResult) -> None:
    if result.profile:
        folder.mkdir(parents=True, exist_ok=True)
        text = ordered_dispatches(result.label, result.profile)
        (folder / "ordered-dispatches.txt").write_text(text, encoding="utf-8")
        data = {"format": FORMAT, "case": result.id, **vars(result.profile)}
        (folder / "ordered-dispatches.json").write_bytes(encode(data))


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


def read_run(folder: Path) -> tuple[Run, list[CaseResult]]:
    try:
        run = decode((folder / RUN).read_bytes(), Run, FORMAT, str(folder / RUN))
        return run, parse_results((folder / RESULTS).read_bytes(), str(folder))
    except OSError as error:
        raise UsageError(f"{folder} is not a folder of results: {error}") from error
    except FormatError as error:
        raise UsageError(str(error)) from error
