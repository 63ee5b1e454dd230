"""What other frameworks load in order to run it. For MLIR there is only entry.py."""

from pathlib import Path
from typing import NoReturn

from shark.errors import UsageError
from shark.schema.source import Source


def load(source: Source, path: Path) -> NoReturn:
    raise UsageError(f"{source.name} is MLIR, which no framework can run for comparison")
