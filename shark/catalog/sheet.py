"""The list as a grid of text: reading its rows, and changing cells with every other byte kept."""

import codecs
import csv
import difflib
import io
import itertools
import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from shark.errors import UsageError
from shark.schema.names import column_spelling
from shark.schema.row import COLUMNS, Column, columns_with
from shark.system.files import write_atomically
from shark.system.user_text import read_text
from shark.toolchain.named_devices import FILE, read_devices

MAX_BYTES = 32 << 20
POSITIONAL = (
    *("model_name", "dialect", "framework", "rtol", "atol", "out_type", "flags"),
    *("xfail_cpu", "xfail_cuda", "xfail_vulkan", "xfail_reason", "xfail_os"),
)
_CONFLICT = re.compile(r"(<{7}|>{7}|\|{7})(\s|$)")
_DELIMITERS = ",;\t"
_ORDINARY_WORDS = ("date", "type", "tool", "votes")  # each is one letter from a column's name


@dataclass(frozen=True)
class SheetRow:
    """A row's cells as text, and its place in the file."""

    first: int  # line numbers, from 1; a quoted cell can span lines
    last: int
    cells: list[str]


@dataclass(frozen=True)
class Sheet:
    path: Path
    lines: list[str]  # with their endings, and without the byte-order mark
    delimiter: str
    header: SheetRow | None
    columns: tuple[str, ...]
    rows: list[SheetRow]
    known: Mapping[str, Column]  # the columns that it may have, with those of its named devices


def read_sheet(path: Path) -> Sheet:
    lines = io.StringIO(_read_text(path), newline="").readlines()
    refuse_conflict(path, lines)
    delimiter, header_line = _find_header(lines)
    rows = _rows(path, lines, delimiter, header_line or 1)
    header = rows.pop(0) if header_line else None
    known = columns_with(read_devices(path))
    columns = _columns(path, header, known) if header else POSITIONAL
    return Sheet(
        path=path,
        lines=lines,
        delimiter=delimiter,
        header=header,
        columns=columns,
        rows=rows,
        known=known,
    )


def refuse_conflict(path: Path, lines: Iterable[str]) -> None:
    for number, line in enumerate(lines, 1):
        if _CONFLICT.match(line):
            raise UsageError(f"{path}:{number}: a conflict marker is left from a merge; resolve it")


def _read_text(path: Path) -> str:
    if os.path.isfile(path) and path.stat().st_size > MAX_BYTES:  # noqa: PTH113  (it never raises)
        raise UsageError(f"{path}: a model list may have at most {MAX_BYTES >> 20} MiB")
    return read_text(path, "the model list", '"CSV UTF-8"')


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith(("#", '"#'))


def _find_header(lines: list[str]) -> tuple[str, int | None]:
    """The delimiter, and the line of the header. What stands above the header is a title."""
    content = [(n, line) for n, line in enumerate(lines[:200], 1) if not _is_comment(line)]
    for number, line in content:
        delimiter = max(_DELIMITERS, key=line.count)
        names = [column_spelling(cell) for cell in line.split(delimiter)]
        if "model_name" in names or sum(name in COLUMNS for name in names) > 1:
            return delimiter, number
        if sum(map(bool, names)) >= len(POSITIONAL) - 4:
            return delimiter, None  # a row, which must never be dropped as a title
    text = "".join(line for _, line in content)
    return max(_DELIMITERS, key=text.count), None


def _rows(path: Path, lines: list[str], delimiter: str, start: int) -> list[SheetRow]:
    rows = []
    source = enumerate(lines[start - 1 :], start)
    for first, line in source:
        if _is_comment(line):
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


def _columns(path: Path, header: SheetRow, known: Collection[str]) -> tuple[str, ...]:
    by_spelling = {column_spelling(name): name for name in known}
    names = tuple(by_spelling.get(each, each) for each in map(column_spelling, header.cells))
    for index, name in enumerate(names):
        where = f"{path}:{header.first}: column {index + 1}"
        if name and name not in known and (meant := _misspelt(name, known)):
            if name.startswith(("xfail_", "flags_", "run_flags_")):
                meant += f", or a device that {FILE} lacks"
            raise UsageError(
                f"{where}: unknown: {name!r} (did you mean {meant}?); "
                "give a column of your own a name that is less like one of the suite's"
            )
        if name in known and name in names[:index]:
            raise UsageError(f"{where}: {name} appears twice")
    if "model_name" not in names:
        raise UsageError(f"{path}:{header.first}: the header needs a model_name column")
    return names


def _misspelt(name: str, known: Collection[str]) -> str:
    """The column that an unknown name was probably meant for, if any."""
    for column in known:
        if len(name) == len(column) and name not in _ORDINARY_WORDS:
            one_wrong_letter = sum(a != b for a, b in zip(name, column, strict=True)) == 1
            if one_wrong_letter or sorted(name) == sorted(column):
                return column
    # Whatever follows one of these, the cell was meant to change a verdict.
    cutoff = 0 if name.startswith(("xfail", "flags", "run_flags", "rtol", "atol")) else 0.8
    close = difflib.get_close_matches(name, known, 1, cutoff)
    return close[0] if close and name not in _ORDINARY_WORDS else ""


def edit_cells(path: Path, changes: Mapping[int, Mapping[str, str]]) -> None:
    """Set cells, given by the row's line and the column's name. Missing columns are added."""
    sheet = read_sheet(path)
    wanted = dict.fromkeys(column for cells in changes.values() for column in cells)
    added = [column for column in wanted if column not in sheet.columns]
    columns = [*sheet.columns, *added]
    edits = [(sheet_row, changes.get(sheet_row.first, {})) for sheet_row in sheet.rows]
    if added and not sheet.header:
        raise UsageError(f"{path} needs a header before it can have the column {added[0]}")
    if added and sheet.header:
        edits = [(sheet_row, dict.fromkeys(added, "") | {**cells}) for sheet_row, cells in edits]
        edits.insert(0, (sheet.header, {column: column for column in added}))
    lines = list(sheet.lines)
    for sheet_row, cells in reversed(edits):
        if cells:
            by_index = {columns.index(column): text for column, text in cells.items()}
            lines[sheet_row.first - 1 : sheet_row.last] = [_rewrite(sheet, sheet_row, by_index)]
    encoding = "utf-8-sig" if path.read_bytes().startswith(codecs.BOM_UTF8) else "utf-8"
    write_atomically(path.resolve(), "".join(lines).encode(encoding))


def _rewrite(sheet: Sheet, sheet_row: SheetRow, cells: Mapping[int, str]) -> str:
    # The csv module would requote the cells that did not change.
    text = "".join(sheet.lines[sheet_row.first - 1 : sheet_row.last])
    body, mark = text.rstrip("\r\n"), sheet.delimiter
    raw = raw_cells(text, mark)
    raw += [""] * (max(cells) + 1 - len(raw))
    for index, cell in cells.items():
        quote = re.search(rf'["\r\n{mark}]', cell) or raw[index].startswith('"')
        raw[index] = '"' + cell.replace('"', '""') + '"' if quote else cell
    return mark.join(raw) + text[len(body) :]
