"""For each finding of a gate, a command that shows it again from the list's checkout."""

import dataclasses
from pathlib import Path

from shark.pipeline import hints
from shark.runs.sides import Side
from shark.schema.case import Case
from shark.schema.gate import GateCase
from shark.settings import Settings


def command_for(
    found: GateCase, case: Case, sides: tuple[Side, Side], settings: Settings, threshold: float
) -> str:
    base, new = sides
    if found.finding in ("passes", "compiles", "skipped", "known failure"):
        if found.verdict in ("", "identical", "no change", "not slower"):
            return ""
    elif new.flags is None:
        return hints.check_command(case, _portable(new.settings))
    return hints.paired_command(case, _portable(settings), base.name, new.name, threshold)


def _portable(settings: Settings) -> Settings:
    """The reader has another cache, and the checkout in another place."""

    def near(path: Path) -> Path:
        return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path

    paths = {name: near(x) for name, x in vars(settings).items() if isinstance(x, Path)}
    paths["local_tank_cache"] = Settings.local_tank_cache
    return dataclasses.replace(settings, **paths)  # type: ignore[arg-type]
