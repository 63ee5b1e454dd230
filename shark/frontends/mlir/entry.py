"""From an MLIR file and its data, checked against its signatures, to an entry."""

import dataclasses
import difflib
import functools
import json
import math
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from iree import runtime

from shark.errors import UsageError
from shark.frontends.build import LocalFiles
from shark.frontends.data import read_data
from shark.frontends.data.arrays import Data
from shark.frontends.mlir.calls import FittedCall, fit_calls, plain_type
from shark.frontends.mlir.interface import Interface, Parameter, read_interface
from shark.frontends.protocol import Request
from shark.schema import tensors
from shark.schema.entry import Absence, InputSet, Manifest, Program, Signature, Tensor
from shark.schema.inputs import TYPES, element_bytes
from shark.schema.source import parse_source
from shark.text import excerpt

_RUNTIME_MODULES = ("hal.", "io_parameters.")
# Of the same size, so that only the header of a .safetensors file tells them apart.
_SAFETENSORS_FLOATS = {"F16": "f16", "BF16": "bf16", "F8_E4M3": "f8E4M3FN", "F8_E5M2": "f8E5M2"}
_Stored = dict[str, tuple[Path, Any]]  # by key: the archive, and its entry


def checked_calls(interface: Interface, data: Data, function: str = "") -> list[FittedCall]:
    """Raises UsageError unless the module can be called on the data."""
    if foreign := [name for name in interface.imports if not name.startswith(_RUNTIME_MODULES)]:
        raise UsageError(
            f"the MLIR calls {', '.join(foreign)} of another module; a case has only one"
        )
    calls = fit_calls(data.sets, interface, function)
    for name in (*(call.function for call in calls), *(scope for scope, _ in data.parameters)):
        if not re.fullmatch(r"(\w[\w.-]*)?", name.replace("$", "_")):
            raise UsageError(f"expected a name of letters, digits and _.-, found {name!r}")
    _check_parameters(interface.parameters, data.parameters)
    return calls


def build(request: Request, folder: Path) -> Manifest:
    os.chdir(request.home)
    files = LocalFiles(request)
    source = parse_source(request.source, Path(request.home))
    path = Path(request.download or source.name)
    interface, data = read_interface(path), read_data(Path(request.data))
    calls = checked_calls(interface, data, source.function)
    programs = _programs(_copy_module(path, interface, data, calls, folder), calls, interface)
    called = {call.function for call in calls}
    idle = "" if source.function else ", ".join(x for x in interface.functions if x not in called)
    absent = {} if "dynamic" in programs else {"dynamic": _no_dynamic(interface, calls)}
    return files.manifest(
        programs,
        data.files,
        absent=absent,
        param_count=sum(map(_elements, interface.parameters)) or None,
        warnings=(f"unchecked, for want of data: {idle}",) if idle else (),
    )


def _copy_module(
    path: Path, interface: Interface, data: Data, calls: Sequence[FittedCall], folder: Path
) -> Program:
    """The program with all the calls."""
    if interface.rewritten:
        mlir = folder / "model.mlir"
        mlir.write_text(interface.rewritten, encoding="utf-8")
    else:
        mlir = shutil.copyfile(path, folder / f"model{path.suffix.lower()}")
    archives = tuple(
        (scope, shutil.copyfile(file, folder / f"weights{number}{file.suffix}").name)
        for number, (scope, file) in enumerate(data.parameters)
    )
    sets = [_save_call(call, interface, number, folder) for number, call in enumerate(calls)]
    if len({call.function for call in calls}) == 1:
        sets = [dataclasses.replace(each, function="") for each in sets]
    return Program(
        mlir=mlir.name,
        function=calls[0].function,
        dialect="auto",
        weights=None,
        sets=tuple(sets),
        parameters=archives,
        signatures={call.function: Signature(stateful=interface.stateful) for call in calls},
    )


def _save_call(call: FittedCall, interface: Interface, number: int, folder: Path) -> InputSet:
    inputs = [
        tensors.save(folder, f"set{number}_input{at}.bin", name, array)
        for at, (name, array) in enumerate(call.inputs)
    ]
    goldens: list[Tensor] = []
    for at, golden in enumerate(call.goldens):
        if golden:
            saved = tensors.save(folder, f"set{number}_golden{at}.bin", golden.name, golden.array)
            narrower = "" if golden.output_type == saved.type else golden.output_type
            goldens.append(dataclasses.replace(saved, output_type=narrower))
    unchecked = tuple(at for at, golden in enumerate(call.goldens) if not golden)
    return InputSet(
        inputs=tuple(inputs),
        goldens=tuple(goldens),
        label=call.label,
        function=call.function,
        unchecked=unchecked,
        continues=call.follows if interface.stateful else number > 0,
        overwrites=interface.functions[call.function].overwrites,
    )


def _programs(
    whole: Program, calls: Sequence[FittedCall], interface: Interface
) -> dict[str, Program]:
    """The static case keeps to each function's first size, and the dynamic one has all."""
    first = {call.function: call.shapes for call in reversed(calls)}
    static, is_kept = [], True
    for each, call in zip(whole.sets, calls, strict=True):
        lacks_state = interface.stateful and call.follows and not is_kept
        if is_kept := call.shapes == first[call.function] and not lacks_state:
            static.append(each)
    programs = {"static": dataclasses.replace(whole, sets=tuple(static))}
    if len(static) < len(whole.sets):
        # The first calls of a flag file may have no goldens, and would check nothing alone.
        has_goldens = any(each.goldens for each in static)
        programs = {"static": programs["static"] if has_goldens else whole, "dynamic": whole}
    if interface.stateful:  # a golden holds for one call only
        return programs
    return {shape: _with_second_calls(program) for shape, program in programs.items()}


def _with_second_calls(program: Program) -> Program:
    """Some faults show only when a function is called again."""
    lone = (sets[0] for sets in program.functions.values() if len(sets) == 1)
    again = (
        dataclasses.replace(x, ring="edge", label="a second call", continues=True) for x in lone
    )
    return dataclasses.replace(program, sets=(*program.sets, *again))


def _no_dynamic(interface: Interface, calls: Sequence[FittedCall]) -> Absence:
    ports = (port for call in calls for port in interface.functions[call.function].inputs)
    if any(port.dims is None or None in port.dims for port in ports):
        return Absence("its data has inputs of one size; add an input set of another")
    return Absence("its functions take inputs of one size")


def _check_parameters(wanted: Sequence[Parameter], archives: Sequence[tuple[str, Path]]) -> None:
    scopes = _stored_by_scope(archives)
    for each in wanted:
        if each.scope not in scopes:
            flag = f"--parameters={each.scope}=FILE" if each.scope else "--parameters=FILE"
            found = ", ".join(f"{path.name} in {_scope(scope)}" for scope, path in archives)
            raise UsageError(
                f"the MLIR reads parameters from {_scope(each.scope)}: "
                f"expected {flag} in a flag file, found {found or 'none'}"
            )
        _check_parameter(each, scopes[each.scope])


def _elements(parameter: Parameter) -> int:
    return math.prod(size or 0 for size in parameter.type.dims or ())


def _scope(name: str) -> str:
    return f'the scope "{name}"' if name else "the nameless scope"


def _stored_by_scope(archives: Sequence[tuple[str, Path]]) -> dict[str, _Stored]:
    scopes: dict[str, _Stored] = {}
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
    return scopes


def _check_parameter(wanted: Parameter, stored: _Stored) -> None:
    if wanted.key not in stored:
        close = ", ".join(difflib.get_close_matches(wanted.key, stored, 3, 0))
        raise UsageError(
            f'expected the parameter "{wanted.key}" in {_scope(wanted.scope)}, '
            f"found {len(stored)} others, such as {close or 'none'}"
        )
    path, entry = stored[wanted.key]
    expected = f'the parameter "{wanted.key}" in {path}: expected {wanted.type}'
    element = plain_type(wanted.type.element)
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
