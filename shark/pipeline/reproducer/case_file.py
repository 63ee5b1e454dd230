"""case.json: what a reproducer records of its case. Format 1."""

from dataclasses import dataclass
from pathlib import Path

from shark.schema.entry import Program
from shark.schema.result import FORMAT, CaseResult
from shark.system.files import decode

CASE_FILE = "case.json"
CARRIED = "flag_"  # leads the name of a file that a flag names


@dataclass(frozen=True)
class Judging:
    """What decided the case's verdict, besides its program and the result's `rtol`."""

    atol: str  # as in its cell: a number, inf or auto
    min_snr: float | None
    min_cosine: float | None
    first_output_only: bool
    plain: bool  # the goldens may be the parts of one output
    timeout: float


@dataclass(frozen=True)
class CaseFile:
    format: int
    result: CaseResult
    versions: dict[str, str]
    machine: dict[str, str | int]
    program: Program
    judging: Judging | None = None  # early reproducers lack it


def read_case_file(folder: Path) -> CaseFile:
    path = folder / CASE_FILE
    return decode(path.read_bytes(), CaseFile, FORMAT, str(path))
