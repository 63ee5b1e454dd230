"""The list as a grid of text: reading its rows, and changing cells with every other byte kept."""

import codecs
import difflib
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from shark.errors import UsageError
from shark.schema.names import column_spelling
from shark.schema.row import COLUMNS, Column, columns_with
from shark.settings import Settings
from shark.system.csv_rows import DELIMITERS, SheetRow, raw_cells, read_lines, read_rows
from shark.system.files import write_atomically
from shark.toolchain.named_devices import FILE, read_devices

MAX_BYTES = 32 << 20
POSITIONAL = (
    *("model_name", "dialect", "framework", "rtol", "atol", "out_type", "flags"),
    *("xfail_cpu", "xfail_cuda", "xfail_vulkan", "xfail_reason", "xfail_os"),
)
_ORDINARY_WORDS = ("date", "type", "tool", "votes")  # each is one letter from a column's name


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
    if os.path.isfile(path) and path.stat().st_size > MAX_BYTES:  # noqa: PTH113  (it never raises)
        raise UsageError(f"{path}: a model list may have at most {MAX_BYTES >> 20} MiB")
    if path.name == Settings.models.name and not os.path.lexists(path):
        raise UsageError(f"{path} does not exist; name a list with --models")
    lines = read_lines(path, "the model list")
    delimiter, header_line = _find_header(lines)
    rows = read_rows(path, lines, delimiter, header_line or 1, skip=_is_comment)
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


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith(("#", '"#'))


def _find_header(lines: list[str]) -> tuple[str, int | None]:
    """The delimiter, and the line of the header. What stands above the header is a title."""
    content = [(n, line) for n, line in enumerate(lines[:200], 1) if not _is_comment(line)]
    for number, line in content:
        delimiter = max(DELIMITERS, key=line.count)
        names = [column_spelling(cell) for cell in line.split(delimiter)]
        if "model_name" in names or sum(name in COLUMNS for name in names) > 1:
            return delimiter, number
        if sum(map(bool, names)) >= len(POSITIONAL) - 4:
            return delimiter, None  # a row, which must never be dropped as a title
    text = "".join(line for _, line in content)
    return max(DELIMITERS, key=text.count), None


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
