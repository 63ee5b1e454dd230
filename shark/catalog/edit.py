"""Change cells of a list in place, and leave every other byte as it was."""

import codecs
import re
from collections.abc import Mapping
from pathlib import Path

from shark.catalog.sheet import Sheet, SheetRow, raw_cells, read_sheet
from shark.errors import UsageError
from shark.system.files import write_atomically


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
