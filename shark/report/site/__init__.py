"""The dashboard: static files that open from disk, with no network.

    data.js                   the nights, and each case's steps
    nights/<key>/night.js     one night's verdict, and a line for each of its cases
    nights/<key>/<digit>.js   all else about those of its cases whose key starts so
    cases/<key>.js            one case, night by night
    works/data.js             all that works.html shows, beside the reports that it links to

Files are named after what they hold, so a page that is open stays right once the site is rebuilt.
"""

import collections
import dataclasses
import json
import operator
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from shark.report import exports
from shark.report.comparison import latency_text
from shark.schema.changes import Changes
from shark.schema.result import CaseResult
from shark.schema.site import FORMAT, CaseNight, CaseView, NightView, SpeedStep, WorksView
from shark.system.files import decode, encode, key_of
from shark.system.outputs import OutputFolder
from shark.toolchain.diagnostics import gist

INDEX, WORKS = "index.html", "works.html"
_ASSETS = Path(__file__).parent
_TOP = (INDEX, "style.css", "data.js", "metrics.json", "verification.json", "summary.md")
# The other files of a site from before sites had a ledger.
_UNLISTED = re.compile(
    r"(page|charts|plotly\.min|cases/([0-9a-f]{16}|\d+))\.js"
    r"|js/(address|case|changes|charts|elements|files|header|history|latency|measurements"
    r"|models|page)\.js"
    r"|nights/[0-9a-f]{16}/((night|[0-9a-f])\.js|(reduced-)?[0-9a-f]{16}\.(txt|zip))"
)
_FIELDS = (
    *("id", "model", "framework", "device", "shape", "outcome", "tags"),
    *("device_name", "target", "host", "source", "notes", "warnings"),
)
_SHOWN_DISPATCHES, _SHOWN_LINES = 15, 12


def site_folder(folder: Path) -> OutputFolder:
    """Refuses one in which a site would replace a file of the user's."""
    output = OutputFolder(folder, "site", unlisted=lambda: _unlisted(folder))
    output.require_free(*_TOP, WORKS)
    return output


@contextmanager
def writing_site(folder: Path) -> Iterator[Path]:
    """Gives the folder in which to write one. The old site stays until the new one is whole."""
    output = site_folder(folder)
    with tempfile.TemporaryDirectory() as scratch:
        site = Path(scratch)
        (site / "js").mkdir()
        for path in (_ASSETS / "style.css", *_ASSETS.glob("js/*.js")):
            shutil.copyfile(path, site / path.relative_to(_ASSETS))
        yield site
        output.replace_with(site)


def _unlisted(folder: Path) -> list[str]:
    data = folder / "data.js"
    if not (
        data.is_file() and data.read_bytes().startswith((b'loaded("data.js"', b"window.report"))
    ):
        return []
    paths = (path for x in ("*", "js/*", "cases/*", "nights/*/*") for path in folder.glob(x))
    names = (path.relative_to(folder).as_posix() for path in paths)
    return [*_TOP, *filter(_UNLISTED.fullmatch, names)]


def night_folder(site: Path, night: str) -> Path:
    (folder := site / "nights" / _key(night)).mkdir(parents=True, exist_ok=True)
    return folder


def write_night(site: Path, night: NightView, analysis: Path | None) -> dict[str, Any]:
    """Returns the night's line for the index."""
    run, results = night.record
    folder, analyses = night_folder(site, night.name), _analyses(analysis)
    lines, details = [], collections.defaultdict[str, dict[str, Any]](dict)
    for result in results:
        key, view = _key(result.id), night.cases[result.id]
        lines.append(_case_line(result, view))
        details[key[0]][key] = {
            "result": _slimmed(result),
            "commands": view.commands,
            "links": night.links.get(result.id, {}),
            **analyses.get(result.id, {}),
        }
    for digit, each in details.items():
        _write_data(site, folder / f"{digit}.js", each)
    data = {
        "reasons": night.reasons,
        "notes": night.notes,
        "base": night.base,
        "changes": night.changes and _change_lines(night.changes),
        "cases": lines,
        "causes": _causes(results),
    }
    _write_data(site, folder / "night.js", data)
    return {
        "key": _key(night.name),
        "name": night.name,
        "started": run.started,
        "commit": run.commit,
        "compiler": run.versions.get("iree-compile", ""),
        "green": not night.reasons,
        "finished": run.finished,
    }


def write_index(
    site: Path,
    nights: Sequence[dict[str, Any]],
    readings: Mapping[str, Sequence[CaseNight]],
    steps: Mapping[str, Sequence[SpeedStep]],
) -> None:
    """It links to the page of what works, if that has been written."""
    shutil.copyfile(_ASSETS / INDEX, site / INDEX)
    (site / "cases").mkdir()
    for case, each in readings.items():
        _write_data(site, site / "cases" / f"{_key(case)}.js", each)
    with_steps = [(case, found) for case, found in steps.items() if found]
    data = {"nights": nights, "steps": with_steps, "works": (site / WORKS).exists()}
    _write_data(site, site / "data.js", {"format": FORMAT, **data})


def works_folder(site: Path) -> Path:
    (folder := site / "works").mkdir(exist_ok=True)
    return folder


def write_works(site: Path, works: WorksView) -> None:
    shutil.copyfile(_ASSETS / WORKS, site / WORKS)
    _write_data(site, works_folder(site) / "data.js", works)


def write_exports(site: Path, newest: NightView) -> None:
    """For other tools."""
    results = newest.record.results
    verification = exports.verification(results, green=not newest.reasons)
    (site / "metrics.json").write_bytes(encode(exports.metrics(results)))
    (site / "verification.json").write_bytes(encode(verification))
    (site / "summary.md").write_text(exports.summary(newest.changes, results), encoding="utf-8")


def _write_data(site: Path, path: Path, value: object) -> None:
    """A page that is opened from disk may load scripts, but may not fetch data."""
    name, text = path.relative_to(site).as_posix(), msgspec.json.encode(value).decode()
    path.write_text(f'loaded("{name}", JSON.parse({json.dumps(text)}));\n', encoding="ascii")


def _key(name: str) -> str:
    return key_of(name)[:16]


def _analyses(folder: Path | None) -> dict[str, dict[str, Any]]:
    """What `shark analyze` and `shark layers` wrote, by case."""
    found: dict[str, dict[str, Any]] = collections.defaultdict(dict)
    for kind in ("analysis", "layers", "gap"):
        for path in folder.glob(f"*/{kind}.json") if folder else ():
            data = decode(path.read_bytes(), dict[str, Any], 1, str(path))
            found[data["case"]][kind] = data
    return found


def _case_line(result: CaseResult, view: CaseView) -> dict[str, Any]:
    reading = view.reading
    timings = [x for x in result.timings if x.comparable and x.median]
    return {
        **{name: getattr(result, name) for name in _FIELDS},
        "key": _key(result.id),
        "verdict": reading.verdict,
        "colour": reading.colour,
        "history": view.history,
        "message": _message(result),
        "reason": result.xfail_reason,
        "setting": setting_of(result),
        "timings": [(x.engine, x.median, x.interval) for x in timings],
        "speedups": {
            engine: seconds / reading.seconds
            for engine, seconds in reading.baselines.items()
            if reading.seconds
        },
        "tokens_per_second": reading.tokens_per_second,
    }


def _change_lines(changes: Changes) -> list[dict[str, Any]]:
    """In the words of every other report. The slowest come first."""
    lines = [
        {
            "id": case.id,
            "finding": case.finding,
            "outcomes": f"{case.base} → {case.new}",
            "verdict": case.verdict,
            "speed": latency_text(case.latency) if case.latency else "",
            "ratio": case.latency.shift.ratio if case.latency and case.latency.shift else 0,
        }
        for case in changes.cases
    ]
    return sorted(lines, key=operator.itemgetter("ratio"), reverse=True)


def setting_of(result: CaseResult) -> str:
    """Two nights' times are alike only if this is."""
    return f"{result.machine} {result.device_name} {result.entry[:8]}"


def _message(result: CaseResult) -> str:
    """Without the commands and paths that hold only on the night's machine."""
    return re.sub(r"\n(reduce it|find the layer|full log): .*", "", result.message)


def _slimmed(result: CaseResult) -> CaseResult:
    """Without the samples and the long lists, which the page does not show."""
    profile, gap = result.profile, result.gap
    return dataclasses.replace(
        result,
        message=_message(result),
        timings=tuple(
            dataclasses.replace(x, samples=(), first_token_samples=()) for x in result.timings
        ),
        largest=tuple(dataclasses.replace(x, samples=()) for x in result.largest),
        commands=result.commands[-1:] if result.stage else (),
        profile=profile
        and dataclasses.replace(profile, dispatches=profile.dispatches[:_SHOWN_DISPATCHES]),
        gap=gap and dataclasses.replace(gap, lines=gap.lines[:_SHOWN_LINES]),
    )


def _causes(results: Sequence[CaseResult]) -> list[dict[str, Any]]:
    """Failures whose errors differ only in their numbers and places. New and known stay apart."""
    groups = collections.defaultdict(list)
    for result in results:
        if result.outcome in ("failed", "xfailed"):
            text = gist(result.message).replace(result.model, "…")[:160]
            if result.stage == "compare" and result.accuracy:
                text = f"wrong values on {result.device}"
            key = not result.red, result.stage, re.sub(r"(?<![if\d])\d+", "N", text)
            groups[key].append((result, text))
    found = [
        {
            "known": known,
            "stage": stage,
            "text": members[0][1],
            "cases": [result.id for result, _ in members],
            "models": len({(result.model, result.framework) for result, _ in members}),
        }
        for (known, stage, _), members in groups.items()
    ]
    return sorted(found, key=lambda each: -each["models"])
