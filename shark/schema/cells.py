"""The meaning of each cell. A parser raises UsageError with what is allowed."""

import math
import re
import shlex
from collections.abc import Collection
from typing import NamedTuple

from shark.errors import UsageError
from shark.schema.entry import RINGS
from shark.schema.failure import MARK_STAGES, Mark
from shark.schema.frameworks import FRAMEWORKS
from shark.schema.inputs import parse_inputs
from shark.schema.names import ATTENTION_FORMS, EXPORT_CHOICES, PRESETS, SHAPES
from shark.schema.source import parse_source

_DIALECTS = ("linalg", "tm_tensor", "torch", "onnx", "stablehlo", "mhlo", "tosa", "auto")
_SYSTEMS = {"linux": "linux", "macos": "darwin", "darwin": "darwin", "windows": "win32"}
_PYTEST_MARKERS = (
    *("skip", "skipif", "xfail", "parametrize", "usefixtures", "filterwarnings"),
    *("tryfirst", "trylast", "xdist_group", "timeout", "and", "or", "not"),
)
# The suite sets these itself. A row that did could test some other module, or other inputs.
_RESERVED_RUN_FLAGS = ("--module", "--function", "--input", "--output", "--device", "--parameters")


class Latency(NamedTuple):
    """A limit on the time of one call."""

    seconds: float
    percentile: float = 50

    def __str__(self) -> str:
        prefix = "" if self.percentile == 50 else f"p{self.percentile:g}:"
        return f"{prefix}{self.seconds * 1e3:g}ms"


def name(text: str) -> str:
    if re.search(r"[\x00-\x1f\x7f]", text) or len(text.encode()) > 180:
        raise UsageError("a name is one line of at most 180 bytes")
    return text


def choice(allowed: Collection[str], text: str) -> str:
    if text.lower() not in allowed:
        raise UsageError(f"{text!r} is not allowed; allowed: {', '.join(allowed)}")
    return text.lower()


def framework(text: str) -> str:
    return choice(FRAMEWORKS, text)


def dialect(text: str) -> str:
    return choice(_DIALECTS, text).replace("mhlo", "stablehlo")


def first_output_only(text: str) -> bool:
    return choice(("default", "tf_hf", "tf_vit"), text) != "default"


def number(text: str, low: float = 0) -> float:
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        as_decimal, as_thousands = text.replace(",", "."), text.replace(",", "")
        raise UsageError(f"{text!r} is ambiguous; write {as_decimal} or {as_thousands}")
    try:
        value = float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        value = math.nan
    if not low <= value < math.inf:
        raise UsageError(f"{text!r} is not allowed; allowed: a finite number from {low:g} up")
    return value


def atol(text: str) -> float | str:
    if text.lower() in ("auto", "inf"):
        return "auto" if text.lower() == "auto" else math.inf
    try:
        return number(text)
    except UsageError as error:
        raise UsageError(f"{error}, auto, or inf with min_cosine") from error


def cosine(text: str) -> float:
    if not 0 < (value := number(text)) <= 1:
        raise UsageError(f"{text!r} is not allowed; allowed: a number above 0, up to 1")
    return value


def share(text: str) -> float:
    """A spreadsheet may save 0.99 as 99%."""
    value = number(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not 0 < value <= 1:
        raise UsageError(f"{text!r} is not allowed; allowed: above 0 and up to 1, as 0.99 or 99%")
    return round(value, 12)


def latency(text: str) -> Latency:
    pattern = r"(?:p([\d.,]+)\s*:\s*)?([\d.,]+(?:e[+-]?\d+)?)\s*(us|μs|ms|s)"
    if match := re.fullmatch(pattern, text.casefold()):
        unit = {"s": 1, "ms": 1e-3}.get(match[3], 1e-6)
        limit = Latency(number(match[2]) * unit, number(match[1] or "50"))
        if limit.seconds > 0 and 0 < limit.percentile < 100:
            return limit
    raise UsageError(
        f"{text!r} is not allowed; allowed: a time in us, ms or s, such as 20ms for the median "
        "call or p99:25ms for a percentile below 100"
    )


def size(text: str) -> int:
    """In bytes."""
    match = re.fullmatch(r"([\d.,]+)\s*(?:([kmgt])(i)?)?b?", text.lower())
    if not match:
        raise UsageError(f"{text!r} is not a size such as 500M or 20G")
    power = " kmgt".index(match[2] or " ")
    return int(number(match[1]) * (1024 if match[3] else 1000) ** power)


def memory(text: str) -> int:
    if not text[-1].isalpha() or not (limit := size(text)):
        raise UsageError(f"{text!r} is not allowed; allowed: a size with its unit, such as 200M")
    return limit


def dtype(text: str) -> str:
    return choice(("f32", "f16", "bf16"), text)


def export(text: str) -> str:
    """In one order, so that the same choices give the same entry."""
    chosen = {choice(EXPORT_CHOICES, word) for word in words(text)}
    if chosen >= {*ATTENTION_FORMS}:
        raise UsageError("attention-blocks includes late-softmax; give one of them")
    return " ".join(each for each in EXPORT_CHOICES if each in chosen)


def seconds(text: str) -> float:
    return number(text, low=0.001)


def count(text: str) -> int:
    if not re.fullmatch(r"\d+(\.0{1,2})?|\d{1,3}([,.'\s]\d{3})+", text):
        raise UsageError(f"{text!r} is not allowed; allowed: a whole number")
    return int(re.sub(r"\.0{1,2}$|\D", "", text))


def words(text: str) -> list[str]:
    try:
        return [] if text.lower() == "none" else shlex.split(text)
    except ValueError as error:
        raise UsageError(f"{text!r}: {str(error).lower()}") from error


def flags(text: str) -> tuple[str, ...]:
    """A word that starts with `static:` or `dynamic:` passes that on to each of its flags."""
    found = []
    for word in words(text):
        shape, rest = split_shape(word)
        for part in [rest] if rest.startswith("-") else rest.split("/"):
            if part.lower() not in PRESETS and not part.startswith("--iree-"):
                raise UsageError(
                    f"{part!r} is not allowed; allowed: None, --iree-… flags separated by spaces, "
                    f"and presets joined by / ({', '.join(PRESETS)}), each perhaps after static: "
                    "or dynamic:"
                )
            flag = part if part.startswith("-") else part.lower()
            found.append(f"{shape}:{flag}" if shape else flag)
    return tuple(found)


def split_shape(flag: str) -> tuple[str, str]:
    """The one shape that a flag is for, if it names one, and the flag itself."""
    shape, _, rest = flag.partition(":")
    return (shape, rest) if shape in SHAPES else ("", flag)


def run_flags(text: str) -> tuple[str, ...]:
    found = words(text)
    for word in found:
        if not word.startswith("--") or word.partition("=")[0] in _RESERVED_RUN_FLAGS:
            raise UsageError(
                f"{word!r} is not allowed; allowed: flags of iree-run-module, separated by "
                f"spaces, other than {', '.join(_RESERVED_RUN_FLAGS)}"
            )
    return tuple(found)


def marks(text: str) -> tuple[Mark, ...]:
    if text.lower() == "false":
        return ()
    return tuple(map(_mark, text.lower().split()))


def _mark(word: str) -> Mark:
    *prefixes, stage = word.split(":")
    shape = next((each for each in SHAPES if each in prefixes), None)
    ring = next((each for each in RINGS[1:] if each in prefixes), RINGS[0])
    allowed = {shape} if stage == "skip" else {shape, "software"}
    if stage in ("true", "run", "compare", "timeout") and ring != "typical":
        allowed.add(ring)
    if stage not in ("true", "skip", *MARK_STAGES) or not allowed >= {*prefixes}:
        raise UsageError(
            f"{word!r} is not allowed; allowed: False, True, {', '.join(MARK_STAGES)}, "
            "with the optional prefixes static:, dynamic: and software:; edge: or extreme: before "
            "run, compare or timeout; and skip, static:skip or dynamic:skip"
        )
    return Mark(None if stage == "true" else stage, shape, "software" in prefixes, ring)


def systems(text: str) -> tuple[str, ...]:
    """As the values of sys.platform."""
    names = re.findall(r"[^\s,;/]+", text.lower())
    return tuple(_SYSTEMS[choice(_SYSTEMS, x)] for x in names if x not in ("none", "false"))


def tags(text: str) -> tuple[str, ...]:
    found = re.findall(r"[^\s,;]+", text)
    for tag in found:
        if tag in _PYTEST_MARKERS:
            raise UsageError(f"{tag!r} is one of pytest's own words; choose another tag")
        if not re.fullmatch(r"[^\W_][\w.-]*", tag):
            raise UsageError(f"{tag!r} is not allowed; allowed: letters, digits, _ . and -")
    return tuple(found)


def source(text: str) -> str:
    parse_source(text)
    return text


def inputs(text: str) -> str:
    parse_inputs(text)
    return " ".join(text.split())
