"""The record of a run that is under way."""

import dataclasses
import platform
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from shark.errors import SharkError
from shark.report.terminal import ordered_dispatches
from shark.runs import record
from shark.schema.case import Case
from shark.schema.result import FORMAT, CaseResult, Run
from shark.settings import Settings
from shark.system import machine, packages
from shark.system.commit import current_sha
from shark.system.files import encode
from shark.toolchain.tools import Tools

_PACKAGES = ("shark-tank", "iree-base-compiler", "iree-base-runtime", "numpy")
_FRAMEWORK_PACKAGES = ("torch", "iree-turbine", "transformers", "tensorflow", "onnxruntime")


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
            versions | packages.versions((*_PACKAGES, *_FRAMEWORK_PACKAGES)),
            settings.recorded(),
            list_hash,
            tuple(selected),
            commit=current_sha(settings),
            shard=settings.shard and "/".join(map(str, settings.shard)),
        )
        record.write_run(self.folder, self.run, [])
        self.uploaded = ""

    def add(self, case: Case, result: CaseResult) -> None:
        self.results.append(result)
        _write_dispatches(self._settings.dispatch_benchmarks_dir / case.folder, result)
        record.append_result(self.folder, result)

    def close(self, finished: bool, problems: Sequence[str], plan: str = "") -> None:
        """A shard is not uploaded: the merged run is."""
        green = finished and not problems and not any(result.red for result in self.results)
        self.run = dataclasses.replace(
            self.run, finished=finished, green=green, problems=tuple(problems), plan=plan
        )
        record.write_views(self.folder, self.run, self.results)
        if self._settings.upload_url and not self._settings.shard:
            from shark.runs import archive

            try:
                self.uploaded = archive.upload(self.folder, self._settings.upload_url, "")
            except SharkError as error:
                failure = f"the results were not uploaded: {error}"
                self.run = dataclasses.replace(self.run, green=False, problems=(*problems, failure))
                record.write_views(self.folder, self.run, self.results)


def _write_dispatches(folder: Path, result: CaseResult) -> None:
    if result.profile:
        folder.mkdir(parents=True, exist_ok=True)
        text = ordered_dispatches(result.label, result.profile)
        (folder / "ordered-dispatches.txt").write_text(text, encoding="utf-8")
        data = {"format": FORMAT, "case": result.id, **vars(result.profile)}
        (folder / "ordered-dispatches.json").write_bytes(encode(data))
