"""The meaning of each option's value. A parser raises argparse's error with what is allowed."""

import argparse
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from shark.errors import UsageError
from shark.schema import cells
from shark.schema.frameworks import FRAMEWORKS
from shark.text import redact

RELEASE = re.compile(r"\d+\.\d+\.\d+(rc\d+)?")  # of IREE


def without_secrets(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    """The parser, with no URL's password in its complaint."""

    def parse_quietly(text: str) -> Any:
        try:
            return parse(text)
        except argparse.ArgumentTypeError as error:
            raise argparse.ArgumentTypeError(redact(str(error))) from None

    return parse_quietly


def path_of(text: str) -> Path | None:
    if re.match(r"\w+://", text):
        raise argparse.ArgumentTypeError(f"{text} is a URL, and this option takes a local path")
    return Path(text).expanduser().absolute() if text else None


def existing(text: str) -> Path | None:
    if (path := path_of(text)) and not path.exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return path


def iree(text: str) -> Path | str | None:
    """A folder, or else a release's number, which stays text."""
    return text if RELEASE.fullmatch(text) and not Path(text).is_dir() else existing(text)


def devices_of(text: str) -> tuple[str, ...]:
    """Which names there are depends on the list's devices.toml: `builds_of` checks them."""
    return tuple(dict.fromkeys(each.strip() for each in text.split(",")))


def engines_of(text: str) -> tuple[str, ...]:
    engines = tuple(each.strip() for each in text.split(","))
    allowed = ("shark_iree_c", "shark_python", "onnxruntime", "framework", *FRAMEWORKS)
    for engine in engines:
        if engine not in allowed:
            problem = f"{engine!r} is not an engine; allowed: {', '.join(allowed)}"
            raise argparse.ArgumentTypeError(problem)
    return engines


def other_engine(text: str) -> str:
    if text not in ("onnxruntime", "torch"):
        raise argparse.ArgumentTypeError(f"{text!r} is neither onnxruntime nor torch")
    return text


def size(text: str) -> int:
    try:
        return cells.size(text)
    except UsageError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def targets(text: str) -> tuple[tuple[str, str], ...]:
    pairs = tuple((each.partition("=")[::2]) for each in text.split(","))
    if not all(device and target for device, target in pairs):
        raise argparse.ArgumentTypeError(f"{text!r} is not DEVICE=TARGET, such as cuda=sm_86")
    return pairs


def run_flags(text: str) -> tuple[str, ...]:
    try:
        return cells.run_flags(text)
    except UsageError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def number(kind: Callable[[str], Any], low: float, high: float = math.inf) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            if math.isfinite(value := kind(text)) and low <= value <= high:
                return value
        except (ValueError, OverflowError):
            pass
        what = "a whole number" if kind is int else "a number"
        end = f"to {high:g}" if high < math.inf else "up"
        raise argparse.ArgumentTypeError(f"{text!r} is not {what} from {low:g} {end}")

    return parse


def truth(text: str) -> bool | str:
    """Any other word stays as it is: it was not meant for the option. See `without_swallowing`."""
    return {"true": True, "false": False}.get(text.lower(), text)


def dispatches(text: str) -> tuple[int, ...] | None:
    if text.lower() in ("none", "", "all"):
        return () if text.lower() == "all" else None
    if not re.fullmatch(r"[\s,]*\d[\d\s,]*", text):
        raise argparse.ArgumentTypeError(f'{text!r} is not All, None or numbers such as "3 7"')
    return tuple(map(int, re.findall(r"\d+", text)))


def prefix(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)*", text := text.strip("/")):
        raise argparse.ArgumentTypeError(f"{text!r} is not the name of a snapshot")
    return text


def sha(text: str) -> str:
    if not re.fullmatch(r"[0-9A-Za-z]*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a commit's SHA")
    return text


def shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is not I/N with I from 1 to N, such as 2/4")
    return int(match[1]), int(match[2])
