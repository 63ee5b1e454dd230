"""Files that describe calls: iree-run-module's flag files, and run_module_io.json.

A flag file has a flag to a line. Paths start at the file's folder.
"""

import codecs
import difflib
import functools
import http.client
import re
import tempfile
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from shark.errors import StageError, UsageError
from shark.frontends.data.arrays import (
    Data,
    DataSet,
    is_lfs_pointer,
    read_npy_file,
    require_file,
    require_small,
)
from shark.frontends.data.values import ValueReader
from shark.schema.inputs import RUNTIME_TYPES, TYPE_OF_DTYPE
from shark.schema.tensors import Array, dtype_of
from shark.text import redact

_TORCH_OPS = "run_module_io.json"
_READ = ("function", "input", "expected_output", "parameters", "flagfile")
_FORMER_NAMES = {"entry_function": "function", "function_input": "input"}
_NOT_TYPOS = ("output", "parameter_mode")
_ARCHIVES = (".irpa", ".safetensors", ".gguf")
_MAX_INCLUDED = 200
_FLAG = re.compile(r"--(?P<name>[A-Za-z][\w-]*)(?:=(?P<value>.*))?")


@dataclass(frozen=True)
class _FlagLine:
    name: str
    value: str
    file: Path
    line: int


def describes_calls(path: Path) -> bool:
    """A flag file has a line that gives a value to a flag that is read, however it is spelt."""
    if path.name == _TORCH_OPS:
        return True
    with path.open("rb") as file:
        text = decode_text(file.read(1 << 16))
    names = {*re.findall(r"(?:^|[\r\n])[ \t]*--([\w-]+)=", text)}
    return "\0" not in text and any(_meant(_FORMER_NAMES.get(name, name)) for name in names)


def _meant(name: str) -> str:
    """The flag that is read and has this name, or one much like it."""
    close = difflib.get_close_matches(name, _READ, 1, 0.8)
    return close[0] if close and name not in _NOT_TYPOS else ""


def read_calls(path: Path, label: str) -> Data:
    """A flag file that names a function more than once holds a call for each."""
    if path.name == _TORCH_OPS:
        return _read_torch_ops(path, label)
    flags = list(_flags(path, (), []))
    calls = _calls([x for x in flags if x.name in ("function", "input", "expected_output")])
    sets, files = [], [path, *(flag.file for flag in flags)]
    for number, call in enumerate(calls, 1):
        each, read = _set(call, f"{label}, call {number}" if len(calls) > 1 else label)
        sets.append(replace(each, follows=number > 1))
        files += read
    parameters = [_archive(flag) for flag in flags if flag.name == "parameters"]
    files += [file for _, file in parameters]
    others = tuple(f"--{x.name}={x.value}".rstrip("=") for x in flags if x.name not in _READ)
    return Data(tuple(sets), tuple(dict.fromkeys(parameters)), tuple(dict.fromkeys(files)), others)


def decode_text(content: bytes) -> str:
    """Without its byte-order mark. PowerShell writes UTF-16."""
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")


def _flags(path: Path, within: tuple[Path, ...], included: list[Path]) -> Iterator[_FlagLine]:
    """`within` are the files that led to this one, and `included` all that have been so far."""
    for number, text in enumerate(decode_text(path.read_bytes()).splitlines(), 1):
        if not (line := text.strip()) or line.startswith(("#", "//")):
            continue
        flag = _flag(line, path, number)
        yield flag
        if flag.name == "flagfile":
            with _at(flag):
                included.append(other := require_file(path.parent / flag.value))
                if other.resolve() in (*within, path.resolve()):
                    raise UsageError(f"{other} includes itself")
                if len(included) > _MAX_INCLUDED:
                    raise UsageError(f"--flagfile= may bring in at most {_MAX_INCLUDED} files")
            yield from _flags(other, (*within, path.resolve()), included)


def _flag(line: str, path: Path, number: int) -> _FlagLine:
    match = _FLAG.fullmatch(line.removesuffix(" \\").rstrip())  # as pasted from a shell
    if not match:
        raise UsageError(
            f"{path}:{number}: expected one --flag=value or a # comment, found {line[:60]!r}"
        )
    value = re.sub(r"""^(["'])(.*)\1$""", r"\2", (match["value"] or "").strip())
    flag = _FlagLine(_FORMER_NAMES.get(match["name"], match["name"]), value, path, number)
    with _at(flag):
        if flag.name not in _READ and (meant := _meant(flag.name)):
            raise UsageError(f"there is no flag --{flag.name}; close: --{meant}")
        if re.search(r"\s--[a-z]", value):
            raise UsageError("expected one flag to a line, found several")
    return flag


@contextmanager
def _at(flag: _FlagLine) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{flag.file}:{flag.line}: {error}") from error


def _calls(flags: Sequence[_FlagLine]) -> list[Sequence[_FlagLine]]:
    starts = [at for at, flag in enumerate(flags) if flag.name == "function"]
    if len(starts) < 2:
        return [flags] if flags else []
    if starts[0]:
        with _at(flags[0]):
            raise UsageError("in a file of several calls, each must begin with its --function=")
    return [flags[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]


def _set(call: Sequence[_FlagLine], label: str) -> tuple[DataSet, list[Path]]:
    """The set, and the files that its values came from."""
    inputs, input_files = _values([flag for flag in call if flag.name == "input"])
    goldens, golden_files = _values([flag for flag in call if flag.name == "expected_output"])
    arrays = {
        f"{role}_{number}": array
        for role, values in (("input", inputs), ("output", goldens))
        for number, array in enumerate(values)
        if array is not None
    }
    function = next((flag.value for flag in call if flag.name == "function"), "")
    each = DataSet(
        label=label,
        function=function,
        arrays=arrays,
        positional=True,
        output_count=len(goldens) or None,
    )
    return each, [*input_files, *golden_files]


def _values(flags: Sequence[_FlagLine]) -> tuple[list[Array | None], list[Path]]:
    reader, values = ValueReader(), list[Array | None]()
    for flag in flags:
        with _at(flag):
            ignored = (flag.name, flag.value) == ("expected_output", "(ignored)")
            values += [None] if ignored else reader.read(flag.value, flag.file.parent)
    reader.require_all_read()
    return values, list(reader.ends)


def _archive(flag: _FlagLine) -> tuple[str, Path]:
    scope, _, name = flag.value.partition("=") if "=" in flag.value else ("", "", flag.value)
    with _at(flag):
        path = require_file(flag.file.parent / name)
        if path.suffix not in _ARCHIVES:
            raise UsageError(f"expected parameters in {', '.join(_ARCHIVES)}, found {path.name}")
    return scope, path


@dataclass(frozen=True)
class _JsonForm:
    shape: tuple[Annotated[int, msgspec.Meta(ge=0, lt=1 << 40)], ...]
    dtype: str = "float32"
    coeff: float = 1
    offset: float = 0


@dataclass(frozen=True)
class _JsonValue:
    """Drawn from the seed, in a file beside this one, or at a URL."""

    Formula: _JsonForm | None = None
    value: str | None = None
    url: str | None = None
    meta: _JsonForm | None = None  # of a raw file


@dataclass(frozen=True)
class _TorchOpsCall:
    """run_module_io.json, of the torch_ops suite of iree-test-suites."""

    flat_args: list[_JsonValue]
    expected_output: list[_JsonValue | str] | None = field(default_factory=list)
    function_name: str = ""
    seed: int = 0
    rtol: float = 1e-5
    atol: float = 1e-8
    mode: str = "compare"  # or benchmark, for a case that has no goldens


def _read_torch_ops(path: Path, label: str) -> Data:
    try:
        call = msgspec.json.decode(decode_text(path.read_bytes()), type=_TorchOpsCall)
    except msgspec.DecodeError as error:
        raise UsageError(f"{path}: {error}") from error
    random, arrays, files = np.random.RandomState(call.seed), {}, [path]
    remote: dict[str, Callable[[], Array]] = {}
    for role, values in (("input", call.flat_args), ("output", call.expected_output or [])):
        for number, each in enumerate(values):
            value = _JsonValue(value=each) if isinstance(each, str) else each
            if form := value.Formula:
                require_small(form.shape, dtype_of(_element(form)))
                drawn = np.asarray(form.coeff * random.random_sample(form.shape) + form.offset)
                arrays[f"{role}_{number}"] = drawn.astype(dtype_of(_element(form)))
                continue
            file = path.parent / (value.value or _file_name(value.url or ""))
            if role == "output" and value.url and (not file.is_file() or is_lfs_pointer(file)):
                remote[f"{role}_{number}"] = functools.partial(_download, value.url, value.meta)
            else:
                files.append(file)
                arrays[f"{role}_{number}"] = _load_named_file(file, value.meta)
    only = DataSet(
        label=label,
        function=call.function_name,
        arrays=arrays,
        positional=True,
        remote=remote,
        timed_only=call.mode == "benchmark" and not call.expected_output,
    )
    tolerance = (f"--expected_rtol={call.rtol}", f"--expected_atol={call.atol}")
    return Data((only,), (), tuple(files), tolerance)


def _element(form: _JsonForm) -> str:
    if form.dtype not in TYPE_OF_DTYPE:
        raise UsageError(f"{form.dtype!r} is not a type; allowed: {', '.join(TYPE_OF_DTYPE)}")
    return TYPE_OF_DTYPE[form.dtype]


def _file_name(url: str) -> str:
    return urllib.parse.urlsplit(url).path.rpartition("/")[2]


def _download(url: str, form: _JsonForm | None) -> Array:
    """It is kept in the entry, so the suite's own folder stays as it is."""
    if not url.startswith(("https://", "http://")):
        raise UsageError(f"expected an http or https URL for a golden, found {redact(url)}")
    try:
        with urllib.request.urlopen(url, timeout=60) as answer:
            content = answer.read()
    except (OSError, ValueError, http.client.HTTPException) as error:
        gone = isinstance(error, urllib.error.HTTPError) and error.code in (403, 404, 410)
        problem = f"cannot download the golden {redact(url)}: {error}"
        raise StageError(problem, "setup" if gone else "machine") from error
    with tempfile.TemporaryDirectory() as scratch:
        (path := Path(scratch, f"golden{Path(_file_name(url)).suffix}")).write_bytes(content)
        try:
            return _load_named_file(path, form)
        except UsageError as error:
            raise UsageError(str(error).replace(str(path), redact(url))) from error


def _load_named_file(path: Path, form: _JsonForm | None) -> Array:
    if not form or path.suffix.lower() == ".npy":
        return read_npy_file(path)
    reader, kind = ValueReader(), "x".join([*map(str, form.shape), RUNTIME_TYPES[_element(form)]])
    (array,) = reader.read(f"{kind}=@{path.name}", path.parent)
    reader.require_all_read()
    return array
