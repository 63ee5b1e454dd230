"""Data as it was read, and its arrangement against a model's inputs and outputs."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from shark.errors import UsageError
from shark.schema.tensors import Array

# np.savez calls its positional arguments arr_N.
_NUMBERED = {"input": r"(?:input|arr)_(\d+)", "output": r"output_(\d+)"}


@dataclass(frozen=True)
class DataSet:
    """One call."""

    label: str  # what messages call it
    function: str = ""
    # By input_N and output_N, or by the model's own names. An output may be left out.
    arrays: Mapping[str, Array] = field(default_factory=dict)
    positional: bool = False  # from a flag file, which has an order and no names
    output_count: int | None = None  # where the data says: a flag file lists every output


@dataclass(frozen=True)
class Data:
    sets: tuple[DataSet, ...]
    parameters: tuple[tuple[str, Path], ...] = ()  # archives, each with its scope or ""
    files: tuple[Path, ...] = ()  # all that it was read from, and the archives
    other_flags: tuple[str, ...] = ()  # of iree-run-module, which have no effect here


def arrange(
    each: DataSet, inputs: Sequence[str], outputs: Sequence[str] | None = None
) -> tuple[list[Array], list[Array | None]]:
    """A set's inputs and goldens, in the model's order. None stands for a missing golden.

    Without `outputs`, which a model may tell only once it has run, there are only the inputs.
    """
    input_keys = _keys(each.arrays, "input", inputs, each.positional)
    given = [key for key in each.arrays if key in input_keys or _number("input", key) is not None]
    if None in input_keys or len(given) != len(inputs):
        found = [key for key in each.arrays if _number("output", key) is None]
        counted = len(found) if each.positional else _counted("array", found)
        raise UsageError(f"{each.label}: expected {_counted('input', inputs)}, found {counted}")
    arrays = [each.arrays[key] for key in input_keys if key]
    if outputs is None:
        return arrays, []
    rest = {key: array for key, array in each.arrays.items() if key not in input_keys}
    output_keys = _keys(rest, "output", outputs, each.positional)
    if each.output_count not in (None, len(outputs)):
        raise UsageError(
            f"{each.label}: expected {_counted('output', outputs)}, found {each.output_count} "
            "in --expected_output; write (ignored) for one that has no golden"
        )
    if strays := [key for key in rest if key not in output_keys]:
        raise UsageError(
            f"{each.label}: expected goldens for some of {_counted('output', outputs)}, "
            f"found {', '.join(strays)}"
        )
    return arrays, [rest[key] if key else None for key in output_keys]


def _keys(
    keys: Collection[str], role: str, names: Sequence[str], positional: bool
) -> list[str | None]:
    """For each of the model's names, the key of the array that stands for it."""
    numbered = {number: key for key in keys if (number := _number(role, key)) is not None}
    # Keras counts from input_1. Keys that look like numbers are names, if the model has them all.
    if not positional and {*numbered.values()} <= {*names}:
        numbered = {}
    named = {*keys} - {*numbered.values()}
    return [name if name in named else numbered.get(at) for at, name in enumerate(names)]


def _number(role: str, key: str) -> int | None:
    match = re.fullmatch(_NUMBERED[role], key)
    return int(match[1]) if match else None


def _counted(noun: str, names: Sequence[str]) -> str:
    listed = f" ({', '.join(names)})" if names else ""
    return f"{len(names)} {noun}{'' if len(names) == 1 else 's'}{listed}"
