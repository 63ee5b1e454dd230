"""The rows of a CSV file as spreadsheets save it, for the model list and for a row's data."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from shark.errors import UsageError
from shark.system.user_text import read_text

DELIMITERS = ",;\t"
_CONFLICT = re.compile(r"(<{7}|>{7}|\|{7})(\s|$)")


@dataclass(frozen=True)
class SheetRow:
    """A row's cells as text, and its place in the file."""

    first: int  # line numbers, from 1; a quoted cell can span lines
    last: int
    cells: list[str]


def read_lines(path: Path, what: str) -> list[str]:
    """With their endings, and without the byte-order mark."""
    lines = io.StringIO(read_text(path, what, '"CSV UTF-8"'), newline="").readlines()
    refuse_conflict(path, lines)
    return lines


def refuse_conflict(path: Path, lines: Iterable[str]) -> None:
    for number, line in enumerate(lines, 1):
        if _CONFLICT.match(line):
            raise UsageError(f"{path}:{number}: a conflict marker is left from a merge; resolve it")


def read_rows(
    path: Path,
    lines: list[str],
    delimiter: str,
    start: int,
    skip: Callable[[str], bool] | None = None,
) -> list[SheetRow]:
    """From line `start` on, without blank rows and the lines to `skip`."""
    rows = []
    source = enumerate(lines[start - 1 :], start)
    for first, line in source:
        if skip and skip(line):
            continue
        last = first
        try:
            while '"' in line and _ends_in_quotes(lines[first - 1 : last], delimiter):
                last, _ = next(source)
            chunk = lines[first - 1 : last]
            cells = next(csv.reader(chunk, delimiter=delimiter, skipinitialspace=True), [])
        except (StopIteration, csv.Error) as error:
            raise UsageError(f"{path}:{first}: a quote opens here and never closes") from error
        if last > first and not _quotes_pair_up("".join(chunk), delimiter):
            raise UsageError(
                f"{path}:{first}: a quote opens here and never closes: "
                f"it would take in every row as far as line {last}"
            )
        if any(stripped := [cell.strip() for cell in cells]):
            rows.append(SheetRow(first, last, stripped))
    return rows


def raw_cells(text: str, delimiter: str) -> list[str]:
    """A row's cells as they are written, with their quotes."""
    cell = rf'(?: *"(?:[^"]|"")*")?[^{delimiter}]*'
    return re.findall(rf"({cell}){delimiter}", text.rstrip("\r\n") + delimiter)


def _quotes_pair_up(text: str, delimiter: str) -> bool:
    """Whether a row of several lines is well formed, from its first cell of several lines on.

    The csv module closes a cell at the next quote that it meets, though that one opens another.
    """
    cells = raw_cells(text, delimiter)
    rest = itertools.dropwhile(lambda cell: not re.search(r"[\r\n]", cell), cells)
    return all(re.fullmatch(r' *"(?:[^"]|"")*" *|[^"]*', cell) for cell in rest)


def _ends_in_quotes(chunk: list[str], delimiter: str) -> bool:
    """Whether the row would run on into a further line."""
    reader = csv.reader([*chunk, "\n"], delimiter=delimiter, skipinitialspace=True)
    next(reader)
    return reader.line_num > len(chunk)
