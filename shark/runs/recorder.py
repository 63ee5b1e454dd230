"""The record of a run that is under way."""

import dataclasses
import platform
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

from shark.errors import SharkError
from shark.report.terminal import ordered_dispatches
from shark.runs import record
from shark.runs.across import with_other_devices
from shark.schema.case import Build, Case
from shark.schema.result import FORMAT, CaseResult, Run
from shark.settings import Settings
from shark.store.releases import tools_of
from shark.system import machine, packages
from shark.system.commit import checkout_of, current_sha
from shark.system.files import encode, is_document
from shark.system.outputs import OutputFolder

_PACKAGES = ("shark-tank", "iree-base-compiler", "iree-base-runtime", "numpy")
_FRAMEWORK_PACKAGES = ("torch", "iree-turbine", "transformers", "tensorflow", "onnxruntime")


class Recorder:
    """Writes each result as it comes, so that a run that is killed leaves a partial record."""

    def __init__(
        self,
        settings: Settings,
        selected: Sequence[str],
        list_hash: str,
        held: ExitStack,
        folder: Path | None = None,
        side: Build | None = None,
    ) -> None:
        """The folder of results is this run's alone until `held` closes.

        A side of a gate has a folder and an IREE of its own.
        """
        self.folder, self._settings = folder or settings.results_dir, settings
        iree = side.iree if side else settings.iree_dir
        compiler = tools_of(iree, settings).compiler_version()
        self.results: list[CaseResult] = []
        versions = {"python": platform.python_version(), "iree-compile": compiler}
        self.run = Run(
            format=FORMAT,
            started=datetime.now(UTC).isoformat(timespec="milliseconds"),
            machine=machine.describe(),
            versions=versions | packages.versions((*_PACKAGES, *_FRAMEWORK_PACKAGES)),
            options=settings.recorded() | {"iree_dir": iree and str(iree)},
            list_hash=list_hash,
            selected=tuple(selected),
            commit=current_sha(settings),
            checkout=checkout_of(settings),
            shard=settings.shard and "/".join(map(str, settings.shard)),
        )
        self.uploaded = ""
        held.enter_context(record.writing(self.folder))
        record.write_run(self.folder, self.run, [])

    def keep_log(self, result: CaseResult, text: str) -> None:
        """For a log that a worker wrote, perhaps on another machine."""
        for name in record.log_names([result]):
            record.folder(self.folder).write(name, text.encode())

    def add(self, case: Case, result: CaseResult) -> None:
        self.results.append(result)
        record.append_result(self.folder, result)
        _write_dispatches(self._settings.dispatch_benchmarks_dir / case.folder, result)

    def close(self, finished: bool, problems: Sequence[str], plan: str = "") -> None:
        """A shard is not uploaded: the merged run is."""
        green = finished and not problems and not any(result.red for result in self.results)
        self.run = dataclasses.replace(
            self.run, finished=finished, green=green, problems=tuple(problems), plan=plan
        )
        if (told := with_other_devices(self.results)) != self.results:
            self.results = told
            record.rewrite_results(self.folder, told)
        record.write_views(self.folder, self.run, self.results)
        if self._settings.upload_url and self.results and not self._settings.shard:
            from shark.runs import archive  # its libraries are slow to import

            try:
                self.uploaded = archive.upload(
                    self.folder, self._settings.upload_url, "", self._settings.single_writer
                )
            except SharkError as error:
                failure = f"the results were not uploaded: {error}"
                self.run = dataclasses.replace(self.run, green=False, problems=(*problems, failure))
                record.write_views(self.folder, self.run, self.results)


def _write_dispatches(folder: Path, result: CaseResult) -> None:
    if not result.profile:
        return
    text, data = "ordered-dispatches.txt", "ordered-dispatches.json"
    out = OutputFolder(
        folder, "profile", lambda: (text, data) if is_document(folder / data) else ()
    )
    out.write(text, ordered_dispatches(result.label, result.profile).encode())
    out.write(data, encode({"format": FORMAT, "case": result.id, **vars(result.profile)}))
