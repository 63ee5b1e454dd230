"""The list as a grid of text: its delimiter, header and records, and where each one lies."""

import csv
import difflib
import io
import re
from dataclasses import dataclass
from pathlib import Path

from shark.errors import UsageError
from shark.schema.case import DEVICES

MAX_BYTES = 32 << 20
POSITIONAL = (
    *("model_name", "dialect", "framework", "rtol", "atol", "out_type", "flags"),
    *("xfail_cpu", "xfail_cuda", "xfail_vulkan", "xfail_reason", "xfail_os"),
)
COLUMNS = dict.fromkeys(
    (
        *POSITIONAL,
        *("source", "inputs", "tags", "notes", "timeout", "min_snr", "param_count"),
        *(f"{kind}_{device}" for kind in ("flags", "run_flags", "xfail") for device in DEVICES),
    )
)
_DELIMITERS = ",;\t"


@dataclass(frozen=True)
class Record:
    first: int  # line numbers, from 1; a quoted cell can span lines
    last: int
    cells: list[str]


@dataclass(frozen=True)
class Sheet:
    path: Path
    lines: list[str]  # with their endings, and without the byte-order mark
    delimiter: str
    header: Record | None
    columns: tuple[str, ...]
    records: list[Record]


def read_sheet(path: Path) -> Sheet:
    lines = io.StringIO(_read_text(path), newline="").readlines()
    delimiter, header_line = _find_header(lines)
    records = _records(path, lines, delimiter, header_line or 1)
    if not header_line:
        return Sheet(path, lines, delimiter, None, POSITIONAL, records)
    return Sheet(path, lines, delimiter, records[0], _columns(path, records[0]), records[1:])


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UsageError(f"{path}: a model list may have at most {MAX_BYTES >> 20} MiB")
        return path.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise UsageError(f"cannot read the model list {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f'{path}:{line}: not UTF-8 text; save the list as "CSV UTF-8"') from error


def _column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().strip('"').strip().lower())


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith(("#", '"#'))


def _find_header(lines: list[str]) -> tuple[str, int | None]:
    """The delimiter, and the line of the header. What stands above the header is a title."""
    content = [(n, line) for n, line in enumerate(lines[:200], 1) if not _is_comment(line)]
    for number, line in content:
        delimiter = max(_DELIMITERS, key=line.count)
        names = [_column_name(cell) for cell in line.split(delimiter)]
        if "model_name" in names or sum(name in COLUMNS for name in names) > 1:
            return delimiter, number
        if sum(map(bool, names)) >= len(POSITIONAL) - 4:
            return delimiter, None  # a row, which must never be dropped as a title
    text = "".join(line for _, line in content)
    return max(_DELIMITERS, key=text.count), None


def _records(path: Path, lines: list[str], delimiter: str, start: int) -> list[Record]:
    records = []
    source = enumerate(lines[start - 1 :], start)
    for first, line in source:
        if _is_comment(line):
            continue
        last, cells = first, None
        while cells is None:
            try:
                chunk = lines[first - 1 : last]
                cells = next(csv.reader(chunk, delimiter=delimiter, skipinitialspace=True), [])
                if '"' in line and _ends_in_quotes(chunk, delimiter):
                    (last, _), cells = next(source), None
            except (StopIteration, csv.Error) as error:
                raise UsageError(f"{path}:{first}: a quote opens here and never closes") from error
        if any(stripped := [cell.strip() for cell in cells]):
            records.append(Record(first, last, stripped))
    return records


def _ends_in_quotes(chunk: list[str], delimiter: str) -> bool:
    """Whether the record would run on into a further line."""
    reader = csv.reader([*chunk, "\n"], delimiter=delimiter, skipinitialspace=True)
    next(reader)
    return reader.line_num > len(chunk)


def _columns(path: Path, header: Record) -> tuple[str, ...]:
    names = tuple(_column_name(cell) for cell in header.cells)
    for index, name in enumerate(names):
        where = f"{path}:{header.first}: column {index + 1}"
        if name and name not in COLUMNS:
            close = difflib.get_close_matches(name, COLUMNS, 1)
            guess = f" (did you mean {close[0]}?)" if close else ""
            raise UsageError(f"{where}: unknown: {name!r}{guess}; allowed: {', '.join(COLUMNS)}")
        if name and name in names[:index]:
            raise UsageError(f"{where}: {name} appears twice")
    if "model_name" not in names:
        raise UsageError(f"{path}:{header.first}: the header needs a model_name column")
    return names
