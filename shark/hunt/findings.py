"""A hunt's folder: each cause as a marked row of found.csv, with its recipe and its report."""

import csv
import dataclasses
import io
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from pathlib import Path

from shark.catalog.read import read_rows
from shark.catalog.sheet import edit_cells, read_sheet
from shark.diagnose.reduce import reduce_failure
from shark.diagnose.reduce.subject import Subject
from shark.errors import SharkError, UsageError
from shark.hunt import causes, recipes
from shark.hunt.trial import Trials, clears, kind_of
from shark.pipeline import run_case
from shark.runs.update_xfails import update_list
from shark.schema.case import Case, cases_of
from shark.schema.hunt import FILE, FORMAT, LIST, Cause, Hunt
from shark.schema.result import CaseResult
from shark.schema.row import Row
from shark.settings import Settings
from shark.system.files import decode, encode, write_atomically
from shark.system.log import Progress, Waypoint, collecting_warnings, log
from shark.text import first_line

_PROGRAMS, _REPORTS = "programs", "reports"
_COLUMNS = ("model_name", "framework", "source", "inputs", "rtol", "atol", "timeout", "tags")
_PATIENCE = 4  # a cause is confirmed with this many times the search's deadline
_REDUCING_SECONDS = 20
_Results = list[tuple[Case, CaseResult]]


def read_hunt(folder: Path) -> Hunt:
    if (folder / FILE).exists():
        return decode((folder / FILE).read_bytes(), Hunt, FORMAT, str(folder / FILE))
    for name in (LIST, _PROGRAMS, _REPORTS):
        if (folder / name).exists():
            raise UsageError(
                f"{folder / name} is not a hunt's, since there is no {FILE} beside it: "
                "move it, or choose another folder"
            )
    return Hunt()


def _is_same_release(cause: Cause, results: _Results) -> bool:
    """As the one that it was found in. A build folder may change and keep its version."""
    return all(
        result.compiler in ("", cause.compiler) and not isinstance(case.build.iree, Path)
        for case, result in results
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Findings:
    folder: Path
    hunt: Hunt
    trials: Trials
    pool: Executor

    @property
    def settings(self) -> Settings:
        settings = self.trials.settings
        deadline = _PATIENCE * settings.stage_timeout
        return dataclasses.replace(settings, extreme=True, stage_timeout=deadline)

    def save(self) -> None:
        write_atomically(self.folder / FILE, encode(self.hunt))
        if not (self.folder / LIST).exists():
            (self.folder / LIST).write_text(f"{','.join(_COLUMNS)},notes\n", encoding="utf-8")

    def look_for_mended(self, frameworks: Iterable[str]) -> None:
        """Run the known causes again, and bring their marks up to date."""
        results: _Results = []
        labels = {build.label for build in self.trials.builds}
        known = [
            cause
            for cause in self.hunt.causes.values()
            if cause.state == "open" and cause.chain.framework in frameworks
            if labels & {*cause.devices}
        ]
        rows = self._rows()  # the user may have deleted some
        known = [cause for cause in known if cause.name in rows]
        runs = self._each("checking the known causes", known, lambda x: self._run(rows[x.name]))
        for cause, own in zip(known, runs, strict=True):
            now = {x.device: x for _, x in own if x.shape == cause.chain.shape}
            changed = {device for device, x in now.items() if kind_of(x) not in (None, cause.kind)}
            gone = changed | {device for device, x in now.items() if clears(x, cause.failure.stage)}
            if gone & {*cause.devices} and _is_same_release(cause, own):
                log.warning(
                    f"{cause.name} did not fail as before, though IREE is the same: "
                    "it depends on chance or on this machine, and is not taken as mended"
                )
                continue
            results += own
            if devices := tuple(each for each in cause.devices if each not in gone):
                self._change(cause.name, devices=devices)
            else:
                self._change(cause.name, state="mended")
                causes.forget_programs(self.hunt, cause.name)
                self.hunt.last.mended.append(cause.name)
            if changed & {*cause.devices}:  # its new mark must not hide the fault that it has now
                outcomes = self.pool.submit(self.trials.of_chain, cause.chain, True).result()
                causes.record(self.hunt, cause.chain, outcomes)
        self._mark(results)

    def confirm(self) -> None:
        """Each new cause must fail in the same way by itself, as the row that it then becomes."""
        names = [name for name, x in self.hunt.causes.items() if x.state == "unconfirmed"]
        new = causes.ranked(self.hunt, names)

        def alone(cause: Cause) -> _Results:
            recipe = self.folder / _PROGRAMS / f"{cause.name}.py"
            recipe.parent.mkdir(exist_ok=True)
            recipe.write_text(recipes.recipe(cause.chain), encoding="utf-8")
            results = self._run(recipes.row_of(self._cells(cause), self.folder))
            if not any(
                x.shape == cause.chain.shape and kind_of(x) == cause.kind for _, x in results
            ):
                recipe.unlink()
                return []
            return results

        results: _Results = []
        for cause, own in zip(new, self._each("confirming", new, alone), strict=True):
            results += own
            if own:
                self._change(cause.name, state="open")
                self.hunt.last.new.append(cause.name)
            else:
                del self.hunt.causes[cause.name]
                self.hunt.last.dropped += 1
                causes.forget_programs(self.hunt, cause.name)
        listed = self._rows()
        self._append(
            self._cells(self.hunt.causes[x]) for x in self.hunt.last.new if x not in listed
        )
        self._skip_refused(results)
        self._mark(results)

    def reduce(self) -> None:
        """Write a report for each open cause that has not been reduced."""
        rows, builds = self._rows(), {build.label: build for build in self.trials.builds}
        names = [
            name
            for name, cause in self.hunt.causes.items()
            if cause.state == "open" and not (cause.report or cause.why_unreduced)
            if name in rows and cause.devices[0] in builds
        ]

        def report(cause: Cause) -> None:
            # A trial that hangs has the search's short deadline.
            row = dataclasses.replace(rows[cause.name], timeout=None)
            case = Case(row, cause.chain.shape, builds[cause.devices[0]])
            settings, budget = self.settings, _REDUCING_SECONDS
            if cause.kind == "hang":
                settings = dataclasses.replace(self.trials.settings, extreme=True)
                budget = max(budget, round(_PATIENCE * settings.stage_timeout))
            target = self.folder / _REPORTS / cause.name
            try:
                with collecting_warnings():
                    done = reduce_failure(Subject(case, settings), target, budget, jobs=1)
                self._change(cause.name, report=str(done.folder.relative_to(self.folder)))
            except SharkError as error:  # the program is small as it is
                saving = dataclasses.replace(settings, save_fails=True, repro_dir=target.parent)
                saved = run_case(case, saving).reproducer
                whole = f"{_REPORTS}/{Path(saved).name}" if saved else ""
                self._change(cause.name, report=whole, why_unreduced=first_line(error))

        self._each("reducing", causes.ranked(self.hunt, names), report)

    def _each(
        self, job: str, some: Sequence[Cause], work: Callable[[Cause], _Results | None]
    ) -> list[_Results]:
        progress, done = Progress(job), []
        for number, results in enumerate(self.pool.map(work, some), 1):
            progress.report(Waypoint(some[number - 1].name, number, len(some)))
            done.append(results or [])
        return done

    def _change(self, name: str, **fields: object) -> None:
        self.hunt.causes[name] = dataclasses.replace(self.hunt.causes[name], **fields)  # type: ignore[arg-type]

    def _rows(self) -> dict[str, Row]:
        path = self.folder / LIST
        return {row.name: row for row in read_rows(path)} if read_sheet(path).rows else {}

    def _run(self, row: Row) -> _Results:
        cases = cases_of([row], self.trials.builds)
        return [(case, run_case(case, self.settings)) for case in cases]

    def _cells(self, cause: Cause) -> dict[str, str]:
        cells = recipes.cells(cause.chain, f"{_PROGRAMS}.{cause.name}")
        return {
            **cells,
            "model_name": cause.name,
            "timeout": f"{self.settings.stage_timeout:g}" if cause.kind == "hang" else "",
            "tags": f"{cells['tags']} {cause.name.partition('_')[0]}",
            "notes": f"{cause.kind}: {', '.join(cause.chain.operators)}",
        }

    def _append(self, rows: Iterable[dict[str, str]]) -> None:
        """The list is the user's to edit, so what is there stays as it is."""
        path, text = self.folder / LIST, io.StringIO()
        sheet = read_sheet(path)
        writer = csv.DictWriter(
            text,
            sheet.columns,
            extrasaction="ignore",
            delimiter=sheet.delimiter,
            lineterminator="\n",
        )
        writer.writerows(rows)
        if text.getvalue():
            write_atomically(path, path.read_bytes().rstrip() + f"\n{text.getvalue()}".encode())

    def _skip_refused(self, results: _Results) -> None:
        """A program's other shape may be no check at all, and no other mark excuses that."""
        rows, cells = self._rows(), dict[int, dict[str, str]]()
        for case, result in results:
            if (
                result.cause == "setup"
                and case.shape != self.hunt.causes[case.row.name].chain.shape
            ):
                own = cells.setdefault(rows[case.row.name].line, {})
                own[f"xfail_{case.build.column}"] = f"{case.shape}:skip"
        if cells:
            edit_cells(self.folder / LIST, cells)

    def _mark(self, results: _Results) -> None:
        rows = self._rows()
        listed = [(dataclasses.replace(x, row=rows[x.row.name]), result) for x, result in results]
        if listed:
            update_list(self.folder / LIST, listed)
        self.save()
