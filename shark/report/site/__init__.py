"""The dashboard: static files that open from disk, with no network."""

import collections
import dataclasses
import json
import re
import shutil
from collections.abc import Iterable, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import msgspec

from shark.bench.steps import find_steps
from shark.report import comparison, metrics, terminal
from shark.schema.changes import Changes
from shark.schema.result import NATIVE, CaseResult, Record
from shark.system.files import decode, encode
from shark.toolchain.diagnostics import gist

FORMAT = 1
_ASSETS = ("index.html", "style.css", "page.js", "charts.js")


def write_site(
    runs: Iterable[tuple[str, Record]], changed: Changes | None, analysis: Path | None, site: Path
) -> None:
    """`runs` has each run's name, oldest first. Only the newest is held whole."""
    history: dict[str, list[dict[str, Any]]] = collections.defaultdict(list)
    nights = []
    for night, (name, (run, results)) in enumerate(runs):
        nights.append({"name": name, "green": run.green})
        for result in results:
            history[result.id].append(_point(night, result))
    recorded = _analyses(analysis)

    (site / "cases").mkdir(parents=True, exist_ok=True)
    cases = []
    for index, result in enumerate(results):
        trend = _mark_steps(history[result.id])
        detail = {"result": result, "trend": trend, **recorded.get(result.id, {})}
        _write_script(site / "cases" / f"{index}.js", f"loadedCases[{index}]", detail)
        cases.append(_summary(result, trend))
    data = {
        "format": FORMAT,
        "nights": nights,
        "run": dataclasses.replace(run, selected=()),
        "changes": changed,
        "cases": cases,
        "causes": causes(results),
    }
    _write_script(site / "data.js", "window.report", data)
    for name in _ASSETS:
        (site / name).write_bytes(resources.files(__name__).joinpath(name).read_bytes())
    with resources.as_file(resources.files("plotly") / "package_data/plotly.min.js") as library:
        shutil.copyfile(library, site / "plotly.min.js")
    (site / "metrics.json").write_bytes(encode(metrics.metrics(results)))
    (site / "verification.json").write_bytes(encode(metrics.verification(run, results)))
    parts = [comparison.changes_text(changed, markdown=True)] if changed else []
    text = "\n".join([*parts, "### Models\n", terminal.grid(results, markdown=True), ""])
    (site / "summary.md").write_text(text, encoding="utf-8")


def causes(results: Sequence[CaseResult]) -> list[dict[str, Any]]:
    """Failures whose errors differ only in their numbers and places, the new ones first."""
    groups = collections.defaultdict(list)
    for index, result in enumerate(results):
        if result.outcome in ("failed", "xfailed"):
            text = gist(result.message).replace(result.model, "…")[:160]
            if result.stage == "compare" and result.accuracy:
                text = f"wrong values on {result.device}"
            groups[result.stage, re.sub(r"(?<![if\d])\d+", "N", text)].append((index, text))
    found = [
        {
            "stage": stage,
            "text": members[0][1],
            "cases": [index for index, _ in members],
            "models": len({(results[n].model, results[n].framework) for n, _ in members}),
            "known": not any(results[n].red for n, _ in members),
        }
        for (stage, _), members in groups.items()
    ]
    return sorted(found, key=lambda each: (each["known"], -each["models"]))


def _point(night: int, result: CaseResult) -> dict[str, Any]:
    own, base = result.timing(NATIVE), result.timing(result.framework)
    return {
        "night": night,
        "verdict": terminal.verdict(result),
        "seconds": own and own.median,
        "interval": own and own.interval,
        "baseline": base and base.median,
        "setting": f"{result.machine} {result.entry[:8]}",
    }


def _mark_steps(points: list[dict[str, Any]]) -> list[dict[str, Any]]:
    timed = [point for point in points if point["seconds"]]
    for at in find_steps([point["seconds"] for point in timed]):
        same = timed[at - 1]["setting"] == timed[at]["setting"]
        timed[at]["step"] = "step" if same else "step: another machine or entry"
    return points


def _summary(result: CaseResult, trend: Sequence[dict[str, Any]]) -> dict[str, Any]:
    fields = ("id", "model", "framework", "device", "shape", "outcome", "tags", "device_name")
    return {
        **{name: getattr(result, name) for name in fields},
        "verdict": terminal.verdict(result),
        "timings": [(x.engine, x.median, x.interval) for x in result.timings if x.comparable],
        "steps": [point["night"] for point in trend if "step" in point],
    }


def _analyses(folder: Path | None) -> dict[str, dict[str, Any]]:
    """What `shark analyze` and `shark layers` wrote, by case."""
    found: dict[str, dict[str, Any]] = collections.defaultdict(dict)
    for kind in ("analysis", "layers"):
        for path in folder.glob(f"*/{kind}.json") if folder else ():
            data = decode(path.read_bytes(), dict[str, Any], 1, str(path))
            found[data["case"]][kind] = data
    return found


def _write_script(path: Path, target: str, value: object) -> None:
    """A page that is opened from disk may load scripts, but may not fetch data."""
    path.write_text(f"{target} = JSON.parse({json.dumps(msgspec.json.encode(value).decode())});\n")
