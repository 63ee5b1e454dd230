"""From a list's text to validated rows.

NAME.marks.json, beside the list NAME.csv, has the failure that each of its marks stands for.
"""

import dataclasses
import difflib
import functools
import itertools
import json
import math
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from shark.catalog.sheet import POSITIONAL, Sheet, read_sheet
from shark.errors import UsageError
from shark.schema import contents
from shark.schema.case import case_key
from shark.schema.failure import FORMAT, KnownFailure, MarksFile
from shark.schema.frameworks import FRAMEWORKS
from shark.schema.names import SHAPES
from shark.schema.row import COLUMNS, Column, Row
from shark.schema.source import Source, parse_source
from shark.system.csv_rows import SheetRow, refuse_conflict
from shark.system.files import FormatError, decode, encode, write_atomically
from shark.system.log import log

KnownFailures = dict[str, tuple[KnownFailure, ...]]


def path_beside(models: Path) -> Path:
    return models.resolve().with_suffix(".marks.json")


def read_marks(models: Path) -> KnownFailures:
    path = path_beside(models)
    try:
        content = path.read_bytes()
        text = content.decode(json.detect_encoding(content))  # which allows a byte-order mark
        refuse_conflict(path, text.splitlines())
        return decode(text, MarksFile, FORMAT, str(path)).cases
    except FileNotFoundError:
        return {}
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text: {error}") from error
    except (OSError, FormatError) as error:
        raise UsageError(f"{error}; restore it, or remove it and run --update_xfails") from error


def write_marks(models: Path, cases: Mapping[str, tuple[KnownFailure, ...]]) -> None:
    write_atomically(path_beside(models), encode(MarksFile(FORMAT, dict(sorted(cases.items())))))


class BadCell(UsageError):
    """Worded for a list. Where the value was typed, `_as_options` words it for that."""

    def __init__(self, column: str, problem: object) -> None:
        super().__init__(f"column {column}: {problem}")
        self.column, self.problem = column, problem


@contextmanager
def _as_options(typed: Collection[str]) -> Iterator[None]:
    try:
        yield
    except BadCell as error:
        if error.column not in typed:
            raise
        name = "" if error.column in ("source", "model_name") else f"--{error.column}: "
        raise UsageError(f"{name}{error.problem}") from error


def read_rows(path: Path) -> list[Row]:
    sheet, known = read_sheet(path), read_marks(path)
    if unknown := [name for name in sheet.columns if name and name not in sheet.known]:
        names = ", ".join(unknown)
        log.warning(f"{path}: these columns are not the suite's, and are ignored: {names}")
    home = path.resolve().parent
    rows: dict[str, Row] = {}
    for sheet_row in sheet.rows:
        values = _values(sheet, sheet_row)
        try:
            row = make_row(values, home, sheet_row.first, sheet.known)
        except UsageError as error:
            raise UsageError(f"{path}:{sheet_row.first}: {error}") from error
        # Each row needs a folder of its own, and macOS ignores case and the form of accents.
        folder = unicodedata.normalize("NFC", row.folder).casefold()
        other = rows.setdefault(folder, row)
        if other is not row:
            clash = (
                f"repeats line {other.line}; a model appears once for each framework"
                if other.name == row.name
                else f"would share the folder {row.folder} with {other.name!r} on line {other.line}"
            )
            raise UsageError(f"{path}:{row.line}: column model_name: {row.name!r} {clash}")
    if not rows:
        raise UsageError(f"{path}: the list has no rows")
    devices = {column.device for column in sheet.known.values() if column.device}
    listed = list(rows.values())
    return _with_known_failures(listed, known, devices) if known else listed


def _with_known_failures(rows: list[Row], known: KnownFailures, devices: set[str]) -> list[Row]:
    """A record whose row is gone may be a renamed row's, so a row with none is held to it."""
    places = [
        (shape, device)
        for shape, device in itertools.product(SHAPES, sorted(devices))
        if any(key.endswith(f"_{shape}_{device}") for key in known)
    ]
    owned = {case_key(row, *place) for row in rows for place in places}
    orphans = {
        (shape, kind): tuple(
            record
            for key, records in known.items()
            if key not in owned and key.endswith(f"_{shape}_{kind}")
            for record in records
        )
        for shape, kind in places
    }

    def with_records(row: Row) -> Row:
        own = {place: known.get(case_key(row, *place), ()) for place in places}
        found = own if any(own.values()) else orphans
        return dataclasses.replace(row, known_failures={x: found[x] for x in found if found[x]})

    return [with_records(row) if row.xfails else row for row in rows]


def select_rows(rows: Sequence[Row], names: Sequence[str], tags: Sequence[str] = ()) -> list[Row]:
    """Those with one of the names, whose tags fit one of the expressions. None means any."""
    known = {name for row in rows for name in (row.name, row.folder)}
    for name in names:
        if name not in known:
            raise UsageError(f"no row is named {name!r}{close_names(rows, name)}")
    chosen = [row for row in rows if not names or {row.name, row.folder} & {*names}]
    if expression := " or ".join(filter(str.strip, tags)):
        chosen = [row for row in chosen if _has_tags(row, expression)]
    if not chosen:
        raise UsageError(f"no selected row has the tag {expression}")
    return chosen


def _has_tags(row: Row, text: str) -> bool:
    from _pytest.mark.expression import Expression  # so that -m means what it does in pytest

    def has(tag: str, /, **_: object) -> bool:
        return tag in row.tags

    try:
        return Expression.compile(text).evaluate(has)
    except Exception as error:  # its class differs between pytest 8 and 9
        raise UsageError(f"-m: {text!r} is no expression such as 'small and not jax'") from error


def close_names(rows: Sequence[Row], name: str) -> str:
    close = difflib.get_close_matches(name, dict.fromkeys(row.name for row in rows), 3, 0.4)
    return f"; close: {', '.join(close)}" if close else ""


@_as_options(COLUMNS)
def adhoc_row(texts: Mapping[str, str]) -> Row:
    """A row that is in no list, from the texts of its cells. It is named after its source."""
    values = _parsed(texts)
    if "source" in values:
        source = parse_source(values["source"], Path.cwd())
        path = Path(source.name)
        if source.scheme == "file" and not path.exists():
            raise UsageError(f"{path} does not exist")
        if source.holds in contents.REFUSALS:
            raise UsageError(contents.refusal(source.holds, path))
        name = path.resolve().name if source.scheme == "file" else source.name
        values.setdefault("model_name", name[-100:])
    return dataclasses.replace(make_row(values, Path.cwd()), typed_cells=_typed(texts))


def amend_row(row: Row, texts: Mapping[str, str]) -> Row:
    """A row with other text in some cells. New `flags` replace those for each device too."""
    if "flags" in texts:
        row = dataclasses.replace(row, flags=(), device_flags={}, run_flags={})
    with _as_options(texts):
        fields = _fields(_parsed(texts))
        return _coherent(dataclasses.replace(row, typed_cells=_typed(texts), **fields))


def _typed(texts: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    return tuple((name, text) for name, text in texts.items() if text and COLUMNS[name].is_option)


@functools.cache
def _parse(column: Column, text: str) -> Any:
    """Long lists repeat most of their cells."""
    return column.parse(text)


def _fields(values: Mapping[str, Any], columns: Mapping[str, Column] = COLUMNS) -> dict[str, Any]:
    """From values by column name to Row's fields."""
    fields: dict[str, Any] = {}
    if values.keys() & {"rtol", "atol"}:
        fields["has_tolerance"] = True
    elif values.get("dtype") in ("f16", "bf16"):
        fields["atol"] = "auto"  # f32's tolerance would fail on rounding alone
    for name, value in values.items():
        column = columns[name]
        if column.device:
            fields.setdefault(column.field, {})[column.device] = value
        else:
            fields[column.field] = value
    return fields


def _parsed(texts: Mapping[str, str]) -> dict[str, Any]:
    values = {}
    for column, text in texts.items():
        try:
            if text:
                values[column] = _parse(COLUMNS[column], text)
        except UsageError as error:
            raise BadCell(column, error) from error
    return values


def make_row(
    values: Mapping[str, Any], home: Path, line: int = 0, columns: Mapping[str, Column] = COLUMNS
) -> Row:
    """A row from parsed cells, by column name."""
    if "model_name" not in values:
        raise UsageError("column model_name is empty")
    try:
        source = parse_source(values["source"], home) if "source" in values else None
    except UsageError as error:
        raise BadCell("source", error) from error
    allowed = source.frameworks if source else tuple(FRAMEWORKS)
    framework = values.get("framework", "")
    if source and not framework:
        framework = _framework_of(source, values["source"], home)
    if framework not in allowed:
        problem = (
            f"{framework} cannot load {values['source']}"
            if framework
            else "none is given, and it cannot be told"
        )
        raise BadCell("framework", f"{problem}; allowed: {', '.join(allowed)}")
    tags = values.get("tags", ())
    if source and source.seeded and "seeded" not in tags:
        tags = (*tags, "seeded")
    fields = _fields({**values, "framework": framework, "tags": tags}, columns)
    return _coherent(Row(**fields, home=home, line=line))


def _framework_of(source: Source, text: str, home: Path) -> str:
    """Empty if it cannot be told. A Keras model is TensorFlow's unless the row says TFLite."""
    if source.int8 or source.kind not in ("py", "folder"):
        return source.frameworks[0]
    if source.holds == "folder":
        return "tf" if (home / source.name / "saved_model.pb").exists() else "onnx"
    if source.scheme == "py":
        from shark.frontends import recipes  # slow to import, and most lists do without

        return recipes.framework_of(text, home)
    return ""


def _coherent(row: Row) -> Row:
    """The row, unless some of its cells rule out others."""
    framework = FRAMEWORKS[row.framework]
    if row.atol == math.inf and row.min_cosine is None:
        raise BadCell("atol", "inf would pass any number; give min_cosine with it")
    if row.dtype and not framework.dtypes:
        able = " and ".join(name for name, each in FRAMEWORKS.items() if each.dtypes)
        raise BadCell("dtype", f"only {able} models can change type, not {row.framework}")
    rewrites = row.export not in ("", "fast")  # `fast` suits any model, and may choose nothing
    if rewrites and (
        row.framework != "torch" or parse_source(row.source, row.home).task == "generate"
    ):
        raise BadCell("export", "it rewrites torch models, other than #generate ones")
    if row.source and not framework.runs:
        if not row.data:
            raise BadCell("data", f"{row.source} needs its inputs and expected outputs")
        if row.atol == "auto" or row.inputs:
            column, what = ("inputs", "it") if row.inputs else ("atol", "auto")
            raise BadCell(column, f"{what} needs a framework to run the model, and MLIR has none")
    return row


def _values(sheet: Sheet, sheet_row: SheetRow) -> dict[str, Any]:
    where = f"{sheet.path}:{sheet_row.first}"
    if not sheet.header and len(sheet_row.cells) < len(POSITIONAL) - 1:
        raise UsageError(
            f"{where}: {len(sheet_row.cells)} columns, but a list without a header has 11 or 12: "
            + ", ".join(POSITIONAL)
        )
    values = {}
    for index, text in enumerate(sheet_row.cells):
        column = sheet.columns[index] if index < len(sheet.columns) else ""
        if text and not column:
            raise UsageError(
                f"{where}: column {index + 1} has no name, yet holds {text!r}; "
                f"put quotes around a cell that contains {sheet.delimiter!r}"
            )
        try:
            if text and column in sheet.known:
                values[column] = _parse(sheet.known[column], text)
        except UsageError as error:
            cut = "[" in text and "]" not in text.rpartition("[")[2]
            hint = f"; put quotes around a cell that contains {sheet.delimiter!r}" if cut else ""
            raise UsageError(f"{where}: column {index + 1} ({column}): {error}{hint}") from error
    if "xfail_metal" in sheet.columns:
        values.setdefault("xfail_metal", ())
    return values
