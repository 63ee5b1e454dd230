"""Parameter archives against the parameters that a module reads."""

import difflib
import functools
import json
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from iree import runtime

from shark.errors import UsageError
from shark.frontends.mlir.interface import Parameter
from shark.schema.inputs import TYPES, element_bytes
from shark.text import excerpt

# Of the same size, so that only the header of a .safetensors file tells them apart.
_SAFETENSORS_FLOATS = {"F16": "f16", "BF16": "bf16", "F8_E4M3": "f8E4M3FN", "F8_E5M2": "f8E5M2"}

Stored = Mapping[str, tuple[Path, Any]]  # by key: the archive, and its entry


def check_parameters(wanted: Sequence[Parameter], archives: Sequence[tuple[str, Path]]) -> None:
    scopes = _index(archives)
    for each in wanted:
        if each.scope not in scopes:
            flag = f"--parameters={each.scope}=FILE" if each.scope else "--parameters=FILE"
            found = ", ".join(f"{path.name} in {_scope(scope)}" for scope, path in archives)
            raise UsageError(
                f"the MLIR reads parameters from {_scope(each.scope)}: "
                f"expected {flag} in a flag file, found {found or 'none'}"
            )
        _check(each, scopes[each.scope])


def count_parameters(parameters: Sequence[Parameter]) -> int | None:
    return sum(map(_elements, parameters)) or None


def _elements(parameter: Parameter) -> int:
    return math.prod(size or 0 for size in parameter.type.dims or ())


def _scope(name: str) -> str:
    return f'the scope "{name}"' if name else "the nameless scope"


def _index(archives: Sequence[tuple[str, Path]]) -> dict[str, Stored]:
    scopes: dict[str, dict[str, tuple[Path, Any]]] = {}
    for scope, path in archives:
        index, stored = runtime.ParameterIndex(), scopes.setdefault(scope, {})
        try:
            index.load(str(path))
        except (ValueError, RuntimeError, IndexError) as error:
            said = re.sub(r"^.*?\.c:\d+: ", "", excerpt(str(error), 1))
            raise UsageError(f"IREE cannot read the parameters in {path}: {said}") from error
        for key, entry in index.items():
            if stored.setdefault(key, (path, entry))[0] != path:
                raise UsageError(
                    f'both {stored[key][0]} and {path} have "{key}", in {_scope(scope)}; '
                    "a row has one set of weights"
                )
    return {**scopes}


def _check(wanted: Parameter, stored: Stored) -> None:
    if wanted.key not in stored:
        close = ", ".join(difflib.get_close_matches(wanted.key, stored, 3, 0))
        raise UsageError(
            f'expected the parameter "{wanted.key}" in {_scope(wanted.scope)}, '
            f"found {len(stored)} others, such as {close or 'none'}"
        )
    path, entry = stored[wanted.key]
    expected = f'the parameter "{wanted.key}" in {path}: expected {wanted.type}'
    element = wanted.type.element.replace("si", "i")
    if element in TYPES and element != "i1":  # narrower types may be packed, or not
        size = _elements(wanted) * element_bytes(element)
        if size != entry.length:
            raise UsageError(f"{expected}, which is {size} bytes, found {entry.length} bytes")
    if path.suffix == ".safetensors" and element in _SAFETENSORS_FLOATS.values():
        found = _SAFETENSORS_FLOATS.get(_header(path)[wanted.key]["dtype"], element)
        if found != element:
            raise UsageError(f"{expected}, found {found}")


@functools.lru_cache(maxsize=8)
def _header(safetensors: Path) -> Any:
    with safetensors.open("rb") as file:
        return json.loads(file.read(int.from_bytes(file.read(8), "little")))
