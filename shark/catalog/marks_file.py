"""NAME.marks.json, beside the list NAME.csv: the failure that each of its marks stands for."""

from collections.abc import Mapping
from pathlib import Path

from shark.errors import UsageError
from shark.schema.failure import FORMAT, KnownFailure, MarksFile
from shark.system.files import FormatError, decode, encode, write_atomically

KnownFailures = dict[str, tuple[KnownFailure, ...]]


def path_beside(models: Path) -> Path:
    return models.resolve().with_suffix(".marks.json")


def read_marks(models: Path) -> KnownFailures:
    path = path_beside(models)
    try:
        return decode(path.read_bytes(), MarksFile, FORMAT, str(path)).cases
    except FileNotFoundError:
        return {}
    except (OSError, FormatError) as error:
        raise UsageError(f"{error}; restore it, or remove it and run --update_xfails") from error


def write_marks(models: Path, cases: Mapping[str, tuple[KnownFailure, ...]]) -> None:
    write_atomically(path_beside(models), encode(MarksFile(FORMAT, dict(sorted(cases.items())))))
