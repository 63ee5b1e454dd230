"""The dashboard: static files that open from disk, with no network.

    data.js                   the nights, and each case's steps
    nights/<key>/night.js     one night's verdict, and a line for each of its cases
    nights/<key>/<digit>.js   all else about those of its cases whose key starts so
    cases/<key>.js            one case, night by night

Files are named after what they hold, so a page that is open stays right while the site is rebuilt.
"""

import collections
import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from shark.report import comparison, metrics, terminal
from shark.report.site import cases
from shark.schema.result import Record
from shark.schema.site import FORMAT, CaseNight, NightCard, NightVerdict, SpeedStep, Story
from shark.system.files import decode, encode, key_of, write_atomically

_ASSETS = Path(__file__).parent


@dataclass(frozen=True)
class CaseExtras:
    story: Story | None  # None if the night did not try it
    commands: dict[str, str]  # by title
    links: dict[str, str]  # files in the night's folder, by title


class Site:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        (folder / "cases").mkdir(parents=True, exist_ok=True)

    def folder_of(self, night: str) -> Path:
        (folder := self._folder / "nights" / _key(night)).mkdir(parents=True, exist_ok=True)
        return folder

    def add_night(
        self,
        card: NightCard,
        verdict: NightVerdict,
        record: Record,
        extras: Mapping[str, CaseExtras],
        analysis: Path | None,
    ) -> None:
        folder, recorded = self.folder_of(card.name), _analyses(analysis)
        lines, details = [], collections.defaultdict[str, dict[str, Any]](dict)
        for result in record.results:
            key, more = _key(result.id), extras[result.id]
            lines.append({**cases.summary(result), "key": key, "story": more.story})
            detail = {
                "result": cases.slimmed(result),
                "commands": more.commands,
                "links": more.links,
            }
            details[key[0]][key] = detail | recorded.get(result.id, {})
        for digit, each in details.items():
            self._write(folder / f"{digit}.js", each)
        night = {**vars(verdict), "cases": lines, "causes": cases.causes(record.results)}
        self._write(folder / "night.js", night)

    def close(
        self,
        nights: Sequence[NightCard],
        readings: Mapping[str, Sequence[CaseNight]],
        steps: Mapping[str, Sequence[SpeedStep]],
        verdict: NightVerdict,
        newest: Record,
    ) -> None:
        """`verdict` is that of the newest night."""
        site = self._folder
        for case, each in readings.items():
            self._write(site / "cases" / f"{_key(case)}.js", each)
        cards = [{**vars(night), "key": _key(night.name)} for night in nights]
        self._write(
            site / "data.js", {"format": FORMAT, "nights": cards, "steps": [*steps.items()]}
        )
        for folder in site.glob("nights/*/night.js"):
            if folder.parent.name not in (card["key"] for card in cards):
                shutil.rmtree(folder.parent)
        (site / "js").mkdir(exist_ok=True)
        for pattern in ("*.html", "*.css", "js/*.js"):
            for path in _ASSETS.glob(pattern):
                shutil.copyfile(path, site / path.relative_to(_ASSETS))
        verification = metrics.verification(*newest) | {"green": int(nights[-1].green)}
        (site / "metrics.json").write_bytes(encode(metrics.metrics(newest.results)))
        (site / "verification.json").write_bytes(encode(verification))
        parts = [comparison.changes_text(verdict.changes, markdown=True)] if verdict.changes else []
        text = "\n".join([*parts, "### Models\n", terminal.grid(newest.results, markdown=True), ""])
        (site / "summary.md").write_text(text, encoding="utf-8")

    def _write(self, path: Path, value: object) -> None:
        """A page that is opened from disk may load scripts, but may not fetch data."""
        name, text = path.relative_to(self._folder).as_posix(), msgspec.json.encode(value).decode()
        write_atomically(path, f'loaded("{name}", JSON.parse({json.dumps(text)}));\n'.encode())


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
