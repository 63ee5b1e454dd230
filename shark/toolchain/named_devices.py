"""Named devices: the built-in ones, and those of the file devices.toml beside the list."""

import dataclasses
import difflib
import os
import re
import shlex
import tomllib
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from shark.errors import UsageError
from shark.schema import cells
from shark.schema.case import Build
from shark.schema.names import DEVICES, PRESETS, column_spelling, device_kind
from shark.schema.values import RELEASE
from shark.system import machine
from shark.system.ssh import parse_url
from shark.system.user_text import read_text
from shark.text import redact

FILE, FORMAT = "devices.toml", 1
Table = Mapping[str, Any]
_TAKEN = ("os", "reason")  # xfail_os and xfail_reason are columns already

_X86, _ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"
BUILT_IN: dict[str, Table] = {
    **{f"x86-64-v{level}": {"triple": _X86, "target": f"x86-64-v{level}"} for level in (2, 3, 4)},
    "o3": {"flags": ("--iree-opt-level=O3", "--iree-opt-data-tiling")},
    "arm64": {"triple": _ARM, "target": "cortex-a76"},
    "arm64-sve": {
        "triple": _ARM,
        "features": "+sve",
        "flags": ("--iree-llvmcpu-enable-scalable-vectorization",),
    },
    "riscv64": {
        "triple": "riscv64-unknown-linux-gnu",
        "target": "generic-rv64",
        "features": "+m,+a,+f,+d,+c,+v,+zvl256b",
        "flags": ("--iree-llvmcpu-target-abi=lp64d",),
    },
    "android-arm64": {"triple": "aarch64-linux-android34"},
}


def file_beside(models: Path) -> Path:
    return models.resolve().with_name(FILE)


def read_devices(models: Path) -> dict[str, Build]:
    """Every named device that goes with a list. The list itself need not exist."""
    path = file_beside(models)
    return parse_devices(read_text(path) if path.exists() else "", path)


def parse_devices(text: str, path: Path) -> dict[str, Build]:
    # Text that is pasted from a web page has no-break spaces.
    text = re.sub(r"\r\n?", "\n", text).replace("\N{NO-BREAK SPACE}", " ")
    try:
        document = tomllib.loads(text)
        if (found := document.pop("format", FORMAT)) != FORMAT:
            raise _Problem(f"this version reads format {FORMAT}, not {found!r}", "format")
        own = {name: _table(name, table) for name, table in document.items()}
        _require_distinct([*(BUILT_IN | own)])
        return {name: _build(name, own, path.parent) for name in BUILT_IN | own}
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"at line (\d+)", str(error))
        number = line[1] if line else len(text.splitlines())
        hint = 'a device is [name], and then lines such as target = "cortex-a76"'
        raise UsageError(f"{path}:{number}: {error}; {hint}") from error
    except _Problem as error:
        where = f"[{error.device}] {error.key}".strip()
        raise UsageError(f"{path}:{_line_of(text, error)}: {where}: {error}") from error


class _Problem(UsageError):
    def __init__(self, problem: object, device: str, key: str = "") -> None:
        super().__init__(problem)
        self.device, self.key = device, key


def _line_of(text: str, problem: _Problem) -> int:
    """tomllib keeps no positions, so this is the shortest start of the file that holds the key."""
    lines, whole = text.split("\n"), 0
    for count in range(1, len(lines) + 1):
        try:
            table = tomllib.loads("\n".join(lines[:count])).get(problem.device)
        except tomllib.TOMLDecodeError:  # a value of several lines is cut
            continue
        if table is not None and (not problem.key or problem.key in table):
            break
        whole = count
    return whole + 1


def _text(value: object) -> str:
    if not isinstance(value, str) or not value.strip() or re.search(r"[\x00-\x1f]", value):
        raise UsageError(f"{value!r} is not allowed; allowed: one line of text in quotes")
    return value.strip()


def _matching(pattern: str, allowed: str) -> Callable[[object], str]:
    def parse(value: object) -> str:
        if not re.fullmatch(pattern, text := _text(value)):
            raise UsageError(f"{text!r} is not allowed; allowed: {allowed}")
        return text

    return parse


def _words(value: object) -> list[str]:
    if isinstance(value, list):
        return [_text(each) for each in value]
    if not isinstance(value, str):
        raise UsageError(f"{value!r} is not allowed; allowed: flags in quotes, or a list of them")
    return cells.words(value)


def _flags(value: object) -> tuple[str, ...]:
    """Unlike a row's, they need not start with --iree-, since a plugin has flags of its own."""
    found: list[str] = []
    for word in _words(value):
        shape, rest = cells.split_shape(word)
        for part in [rest] if rest.startswith("-") else rest.split("/"):
            if part not in PRESETS and not re.match(r"--(?!o(=|$))\w", part):
                allowed = f"the compiler's flags as --name=value, and {', '.join(PRESETS)}"
                raise UsageError(f"{part!r} is not allowed; allowed: {allowed}")
            found.append(f"{shape}:{part}" if shape else part)
    return tuple(found)


def _runner(value: object) -> str:
    allowed = "local, qemu, ssh://[USER@]HOST[:PORT], or a command to put before IREE's tools"
    text = _text(value)
    if text.startswith("ssh://"):
        parse_url(text)
    elif re.match(r"\S*://|ssh:", text) or not cells.words(text):
        raise UsageError(f"{redact(text)!r} is not allowed; allowed: {allowed}")
    return text


def _truth(value: object) -> bool:
    if not isinstance(value, bool):
        raise UsageError(f"{value!r} is not allowed; allowed: true or false, without quotes")
    return value


_KEYS: dict[str, Callable[[object], object]] = {
    "device": _text,
    "target": _matching(r"\w[\w.+:-]*", "a chip's name, such as cortex-a76 or sm_86"),
    "triple": _matching(r"\w+(-[\w.]+){0,4}", f"an LLVM triple, such as {_ARM}"),
    "features": _matching(r"[+-][\w.-]+(,[+-][\w.-]+)*", "CPU features, such as +sve,+i8mm"),
    "flags": _flags,
    "run_flags": lambda value: cells.run_flags(shlex.join(_words(value))),
    "driver": _text,
    "iree_dir": _text,
    "runtime_dir": _text,
    "runner": _runner,
    "compile_only": _truth,
}


def _table(name: str, table: object) -> Table:
    if not isinstance(table, dict):
        raise _Problem("each device is a table: write [its-name] above its keys", name)
    if device_kind(column_spelling(name)) in DEVICES or device_kind(name.lower()) in DEVICES:
        raise _Problem(f'this name is taken; choose another, with device = "{name}"', name)
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,39}", name) or name.lower() in _TAKEN:
        allowed = f"up to 40 letters, digits, _ . and -, other than {' and '.join(_TAKEN)}"
        raise _Problem(f"this name is not allowed; allowed: {allowed}", name)
    parsed = {}
    for key, value in table.items():
        if key not in _KEYS:
            raise _Problem(f"unknown key{_hint(key, _KEYS)}", name, key)
        try:
            parsed[key] = _KEYS[key](value)
        except UsageError as error:
            raise _Problem(error, name, key) from error
    return parsed


def _require_distinct(names: list[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(column_spelling(name).replace(".", "_"), name)) != name:
            raise _Problem(f"its columns or files would be those of {other}; rename it", name)


def _hint(word: str, allowed: Collection[str]) -> str:
    close = difflib.get_close_matches(word, allowed, 1)
    meant = f" (did you mean {close[0]}?)" if close else ""
    return f"{meant}; allowed: {', '.join(allowed)}"


def no_such_device(name: str, named: Collection[str]) -> str:
    allowed = _hint(name, [*DEVICES, *named])
    return f"{redact(name)!r} is not a device{allowed}, a URI such as cuda://1, or one of {FILE}"


def _lineage(name: str, own: Mapping[str, Table]) -> tuple[list[str], str]:
    """The device and those that it starts from, and the kind or URI where they end."""
    names = [name]
    while True:
        last = names[-1]
        start = own.get(last, {}).get("device", "cpu")
        if last in BUILT_IN:
            if start not in (last, "cpu"):
                raise _Problem("a built-in device cannot start from another", last, "device")
            return names, "cpu"
        if device_kind(start) in DEVICES:
            return names, start
        if start in names:
            raise _Problem(f"it starts from itself: {', '.join([*names, start])}", last, "device")
        if start not in BUILT_IN | {**own}:
            raise _Problem(no_such_device(start, BUILT_IN | {**own}), last, "device")
        names.append(start)


def _build(name: str, own: Mapping[str, Table], home: Path) -> Build:
    """A table adds to the flags of the device that it starts from, and replaces its other keys."""
    names, start = _lineage(name, own)
    tables = [source.get(each, {}) for each in reversed(names) for source in (BUILT_IN, own)]
    keys = {key: value for table in tables for key, value in table.items()}
    for key in ("triple", "features"):
        if key in keys and device_kind(start) != "cpu":
            raise _Problem(f"only a CPU has this key, and {start} is none", name, key)
    iree, runtime_dir = keys.get("iree_dir"), keys.get("runtime_dir", "")
    if iree and not RELEASE.fullmatch(iree):
        iree = home / os.path.expanduser(iree)  # noqa: PTH111  (Path's raises for an unknown user)
    here = home / os.path.expanduser(runtime_dir)  # noqa: PTH111
    # A board's is a folder there, unless it is one beside this file, whose tools are then sent.
    is_there = keys.get("runner", "").startswith("ssh://") and not (home / runtime_dir).is_dir()
    if runtime_dir and not is_there:
        runtime_dir = str(here)
    build = Build(
        name=name,
        bases=tuple(names[1:]),
        device=start,
        target=keys.get("target", "generic" if "triple" in keys else None),
        triple=keys.get("triple", ""),
        features=keys.get("features", ""),
        driver=keys.get("driver", ""),
        iree=iree,
        runtime_dir=runtime_dir,
        device_flags=tuple(flag for table in tables for flag in table.get("flags", ())),
        device_run_flags=tuple(flag for table in tables for flag in table.get("run_flags", ())),
    )
    runner = "" if keys.get("compile_only") else keys.get("runner") or _usual_runner(build)
    return dataclasses.replace(build, runner=runner)


def _usual_runner(build: Build) -> str:
    """Of other architectures, only Arm Linux has a runtime that pip can fetch."""
    architecture = machine.architecture(build.triple.partition("-")[0])
    android = "android" in build.triple
    if architecture == machine.architecture() and (build.runtime_dir or not android):
        return "local"
    return "qemu" if build.runtime_dir or (architecture == "aarch64" and not android) else ""
