"""From the labels that a user wrote, as names or numbers, to the numbers of a model's classes."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from shark.errors import UsageError

_NUMBER = re.compile(r"(-?[0-9]{1,9})([.,]0+)?")
_UNLABELLED = -1  # as data sets mark their test examples
_TRUTH = {"false": 0, "true": 1}
_SHOWN = 8
ANY_COUNT = 1 << 31  # of classes, for a model that gives a class and no scores


def class_names(folder: Path, count: int) -> tuple[str, ...]:
    """Those in the model's config.json, if it names that many. LABEL_0 is no name."""
    path = folder / "config.json"
    config = json.loads(path.read_text(encoding="utf-8-sig")) if path.is_file() else {}
    by_number = config.get("id2label") or dict(enumerate(config.get("label_names", ())))
    names = tuple(str(by_number[key]) for key in sorted(by_number, key=int))
    is_named = any(name != f"LABEL_{number}" for number, name in enumerate(names))
    return names if len(names) == count and is_named else ()


def number_labels(
    labels: Mapping[str, str], names: Sequence[str], count: int
) -> dict[str, int | None]:
    """`labels` has each label with a place that has it. A name wins over a number."""
    by_name: dict[str, int] = {}
    for number, name in enumerate(names):
        by_name.setdefault(spelling(name), number)
    for number, name in enumerate(names):
        for synonym in name.split(","):  # ImageNet has "tabby, tabby cat"
            by_name.setdefault(spelling(synonym), number)
    numbers: dict[str, int | None] = {}
    for label, place in labels.items():
        found = by_name.get(spelling(label))
        if found is None:
            found = as_number(label)
        if found is None or not _UNLABELLED <= found < count:
            known = ", ".join(map(repr, names[:_SHOWN])) + (", …" if names[_SHOWN:] else "")
            allowed = f"{known}, or a number" if names else "a number"
            raise UsageError(
                f"{place}: the model has no class {label[:60]!r}; "
                f"expected {allowed} from 0 to {count - 1}"
            )
        numbers[label] = None if found == _UNLABELLED else found
    return numbers


def as_number(label: str) -> int | None:
    match = _NUMBER.fullmatch(spelling(label).removeprefix("label "))
    return int(match[1]) if match else _TRUTH.get(spelling(label))


def spelling(name: str) -> str:
    return " ".join(name.replace("_", " ").casefold().split())


def in_order(labels: Iterable[str], count: int) -> tuple[str, ...]:
    """Names for a model that has none, as training tools number folders. All must be there."""
    names = sorted({spelling(label) for label in labels})
    return tuple(names) if len(names) == count else ()


def why_in_order(names: Sequence[str], count: int) -> str:
    remedy = "give the labels as numbers, or the model an id2label in its config.json"
    if not names:
        return f"the labels are not used, since the model does not name its classes: {remedy}"
    return (
        f"the model does not name its {count} classes, so the labels are numbered in alphabetical "
        f"order, {names[0]!r} first. If that is wrong, {remedy}"
    )
