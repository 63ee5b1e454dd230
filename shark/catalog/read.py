"""From a list's text to validated rows."""

import dataclasses
import difflib
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from shark.catalog.sheet import POSITIONAL, Record, Sheet, read_sheet
from shark.errors import UsageError
from shark.schema import cells
from shark.schema.case import DEVICES, FRAMEWORKS, Row, Tolerance
from shark.schema.source import parse_source


def read_rows(path: Path) -> list[Row]:
    sheet = read_sheet(path)
    home = path.resolve().parent
    rows: dict[str, Row] = {}
    for record in sheet.records:
        values = _values(sheet, record)
        try:
            row = make_row(values, home, record.first)
        except UsageError as error:
            raise UsageError(f"{path}:{record.first}: {error}") from error
        # macOS folders ignore case and the form of accents.
        other = rows.setdefault(unicodedata.normalize("NFC", row.folder).casefold(), row)
        if other is not row:
            clash = (
                f"repeats line {other.line}; a model appears once for each framework"
                if other.name == row.name
                else f"would share the folder {row.folder} with {other.name!r} on line {other.line}"
            )
            raise UsageError(f"{path}:{row.line}: column model_name: {row.name!r} {clash}")
    if not rows:
        raise UsageError(f"{path}: the list has no rows")
    return list(rows.values())


def select_rows(rows: Sequence[Row], names: Sequence[str], tags: Sequence[str] = ()) -> list[Row]:
    """The rows with one of the names and one of the tags. No names, or no tags, means any."""
    known = {name for row in rows for name in (row.name, row.folder)}
    for name in set(names) - known:
        raise UsageError(f"no row is named {name!r}{close_names(rows, name)}")
    chosen = [
        row
        for row in rows
        if (not names or {row.name, row.folder} & {*names}) and (not tags or {*tags} & {*row.tags})
    ]
    if not chosen:
        raise UsageError(f"no selected row has the tag {' or '.join(tags)}")
    return chosen


def close_names(rows: Sequence[Row], name: str) -> str:
    close = difflib.get_close_matches(name, dict.fromkeys(row.name for row in rows), 3, 0.4)
    return f"; close: {', '.join(close)}" if close else ""


def adhoc_row(texts: Mapping[str, str]) -> Row:
    """A row that is in no list, from the texts of its cells. It is named after its source."""
    values = _parsed(texts)
    if source := parse_source(values["source"]) if "source" in values else None:
        path = Path(source.name)
        if source.scheme == "file" and not path.exists():
            raise UsageError(f"{path} does not exist")
        if source.scheme == "file" and path.is_dir() and not source.variant:
            values.setdefault("framework", "tf" if (path / "saved_model.pb").exists() else "onnx")
        name = path.resolve().name if source.scheme == "file" else source.name
        values.setdefault("model_name", name[-100:])
    return make_row(values, Path.cwd())


def amend_row(row: Row, texts: Mapping[str, str]) -> Row:
    """A row with other inputs, flags or tolerances."""
    values = _parsed(texts)
    limits = {name: values.pop(name) for name in ("rtol", "atol", "min_snr") if name in values}
    if "flags" in texts:
        values = {"flags": (), "device_flags": {}, "run_flags": {}, **values}
    return dataclasses.replace(
        row, tolerance=dataclasses.replace(row.tolerance, **limits), **values
    )


def _parsed(texts: Mapping[str, str]) -> dict[str, Any]:
    values = {}
    for column, text in texts.items():
        try:
            if text:
                values[column] = cells.parse(column, text)
        except UsageError as error:
            raise UsageError(f"{column}: {error}") from error
    return values


def make_row(values: Mapping[str, Any], home: Path, line: int = 0) -> Row:
    """A row from parsed cells, by column name."""
    if "model_name" not in values:
        raise UsageError("column model_name is empty")
    source = parse_source(values["source"]) if "source" in values else None
    allowed = source.frameworks if source else FRAMEWORKS
    implied = source and len(allowed) <= 2
    framework = values.get("framework", allowed[0] if implied else "")
    if framework not in allowed:
        problem = f"{framework} cannot load {values['source']}" if framework else "empty"
        raise UsageError(f"column framework: {problem}; allowed: {', '.join(allowed)}")
    tags = values.get("tags", ())

    def per_device(kind: str) -> dict[str, Any]:
        return {d: values[f"{kind}_{d}"] for d in DEVICES if f"{kind}_{d}" in values}

    return Row(
        name=values["model_name"],
        framework=framework,
        dialect=values.get("dialect", "auto").replace("mhlo", "stablehlo"),
        source=values.get("source", ""),
        inputs=values.get("inputs", ""),
        tolerance=Tolerance(**{k: values[k] for k in ("rtol", "atol", "min_snr") if k in values}),
        first_output_only=values.get("out_type", "default") != "default",
        flags=values.get("flags", ()),
        device_flags=per_device("flags"),
        run_flags=per_device("run_flags"),
        xfails=per_device("xfail"),
        xfail_systems=values.get("xfail_os", ()),
        xfail_reason=values.get("xfail_reason", ""),
        tags=(*tags, "seeded") if source and source.seeded and "seeded" not in tags else tags,
        notes=values.get("notes", ""),
        timeout=values.get("timeout"),
        param_count=values.get("param_count"),
        home=home,
        line=line,
    )


def _values(sheet: Sheet, record: Record) -> dict[str, Any]:
    where = f"{sheet.path}:{record.first}"
    if not sheet.header and len(record.cells) < len(POSITIONAL) - 1:
        raise UsageError(
            f"{where}: {len(record.cells)} columns, but a list without a header has 11 or 12: "
            + ", ".join(POSITIONAL)
        )
    values = {}
    for index, text in enumerate(record.cells):
        column = sheet.columns[index] if index < len(sheet.columns) else ""
        if text and not column:
            raise UsageError(
                f"{where}: column {index + 1} has no name, yet holds {text!r}; "
                f"put quotes around a cell that contains {sheet.delimiter!r}"
            )
        try:
            if text:
                values[column] = cells.parse(column, text)
        except UsageError as error:
            cut = "[" in text and "]" not in text.rpartition("[")[2]
            hint = f"; put quotes around a cell that contains {sheet.delimiter!r}" if cut else ""
            raise UsageError(f"{where}: column {index + 1} ({column}): {error}{hint}") from error
    if "xfail_metal" in sheet.columns:
        values.setdefault("xfail_metal", ())
    return values
