"""A CSV or JSON Lines file with an example to a row: a text, or the path of an image or a sound."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from shark.errors import UsageError
from shark.schema.names import column_spelling
from shark.system.csv_rows import DELIMITERS, read_lines, read_rows
from shark.system.user_text import read_text

_JSON_LINES = (".jsonl", ".ndjson")
_SUFFIXES = (".csv", ".tsv", *_JSON_LINES)
# The names that a column may have. Of several that a file has, the first is taken.
_PAIRS = (
    ("text", "text_pair"),
    ("sentence1", "sentence2"),
    ("premise", "hypothesis"),
    ("question", "context"),
)
_TEXTS = ("text", "sentence", "review", "prompt", "content")
_PATHS = ("path", "image", "audio", "sound", "file", "file_name", "filename", "file_path")
_LABELS = ("label", "labels", "class", "category", "target", "sentiment")
_KNOWN = {*_TEXTS, *_PATHS, *_LABELS, *(name for pair in _PAIRS for name in pair)}
_NUMBERING = ("", "id", "idx", "index", "unnamed:_0")
_TITLE_LINES = 200
_NO_DELIMITER = "\x1f"  # for a file of one column, whose commas are part of its texts
_EXPECTED = "expected a column `text` or `path`, and perhaps `label`"

_Cells = Mapping[str, object]


@dataclass(frozen=True)
class Record:
    """One example, as the user gave it."""

    place: str  # what messages call it
    texts: tuple[str, ...] = ()  # one, or a pair
    file: Path | None = None
    frame: int = 0  # of an image that has several
    label: str = ""


def is_table(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and path.is_file()


def read_table(path: Path, file_suffixes: Sequence[str]) -> list[Record]:
    """A column with no known name holds paths if its first cell ends in one of the suffixes."""
    rows = dict(_json_rows(path) if path.suffix.lower() in _JSON_LINES else _csv_rows(path))
    if not rows:
        raise UsageError(f"{path} has no examples")
    names = list(dict.fromkeys(name for cells in rows.values() for name in cells))
    label = next((name for name in _LABELS if name in names), None)
    columns = _example_columns(path, names, label, rows, file_suffixes)
    holds_paths = columns[0] in _PATHS or (
        columns[0] not in _KNOWN and _names_files(rows, columns[0], file_suffixes)
    )
    records = []
    for line, cells in rows.items():
        where, place = f"{path}:{line}", f"{path.name}, line {line}"
        texts = tuple(_text(cells.get(name), name, where) for name in columns)
        its_label = _label(cells.get(label), where) if label else ""
        if holds_paths:
            # A path that was written on Windows has backslashes.
            file = path.parent / texts[0].replace("\\", "/")
            records.append(Record(place, file=file, label=its_label))
        else:
            records.append(Record(place, texts, label=its_label))
    return records


def _example_columns(
    path: Path,
    names: Sequence[str],
    label: str | None,
    rows: Mapping[int, _Cells],
    file_suffixes: Sequence[str],
) -> tuple[str, ...]:
    """Files come before texts, which beside them are captions or transcripts."""
    files = [(x,) for x in _PATHS if x in names and _names_files(rows, x, file_suffixes)]
    for columns in (*files, *_PAIRS, *((name,) for name in (*_TEXTS, *_PATHS))):
        if all(name in names for name in columns):
            return columns
    others = [name for name in names if name != label and name not in _NUMBERING]
    if len(others) != 1:
        raise UsageError(f"{path}: {_EXPECTED}; found {', '.join(map(repr, names))}")
    return (others[0],)


def _names_files(rows: Mapping[int, _Cells], column: str, suffixes: Sequence[str]) -> bool:
    first = next(iter(rows.values()))
    return str(first.get(column)).lower().endswith(tuple(suffixes))


def _text(cell: object, column: str, where: str) -> str:
    if not isinstance(cell, str | None):
        raise UsageError(f"{where}: expected text in {column!r}, found {str(cell)[:60]}")
    if not cell or not cell.strip():
        raise UsageError(f"{where}: {column!r} is empty; fill it in, or delete the row")
    return cell.strip().replace("\r\n", "\n")


def _label(cell: object, where: str) -> str:
    if isinstance(cell, list | dict):
        raise UsageError(f"{where}: expected one name or number as the label, found {cell!s:.60}")
    return "" if cell is None else str(cell).strip()


def _json_rows(path: Path) -> Iterator[tuple[int, _Cells]]:
    for line, text in enumerate(read_text(path, "the data").split("\n"), 1):
        if not text.strip():
            continue
        try:
            value = json.loads(text)
            str.encode(json.dumps(value, ensure_ascii=False))  # half of a surrogate pair fails
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{path}:{line}: not a line of JSON: {error}") from error
        if not isinstance(value, dict):
            raise UsageError(f'{path}:{line}: expected an object, such as {{"text": "good"}}')
        yield line, {column_spelling(name): cell for name, cell in value.items()}


def _csv_rows(path: Path) -> Iterator[tuple[int, _Cells]]:
    lines = read_lines(path, "the data")
    delimiter, start = _find_header(path, lines)
    header, *rows = read_rows(path, lines, delimiter, start)
    names = [column_spelling(cell) for cell in header.cells]
    if twice := next((x for x in names if x in _KNOWN and names.count(x) > 1), None):
        raise UsageError(f"{path}:{start}: the column {twice} appears twice")
    for row in rows:
        if any(row.cells[len(names) :]):
            raise UsageError(
                f"{path}:{row.first}: it has more cells than the header; "
                f"put quotes around a text that holds {delimiter!r}"
            )
        if list(map(column_spelling, row.cells)) != names:  # as where two files were joined
            yield row.first, dict(zip(names, row.cells, strict=False))


def _find_header(path: Path, lines: Sequence[str]) -> tuple[str, int]:
    """The delimiter, and the header's line. What stands above the header is a title.

    A title may be a column's name too, so the first line that names several columns wins.
    """
    found = []
    for number, line in enumerate(lines[:_TITLE_LINES], 1):
        delimiter = max(DELIMITERS, key=line.count)
        names = [column_spelling(cell) for cell in line.split(delimiter)]
        if known := sum(name in _KNOWN for name in names):
            found.append((known < 2, number, delimiter if names[1:] else _NO_DELIMITER))
    if not found:
        first = next((line.strip() for line in lines if line.strip()), "")
        raise UsageError(f"{path} has no header: {_EXPECTED}; it starts with {first[:60]!r}")
    _, number, delimiter = min(found)
    return delimiter, number
