"""The `source` column: where a model comes from."""

import dataclasses
import re
from dataclasses import dataclass

from shark.errors import UsageError

# The frameworks that can load each kind of source. The first is the default.
_SCHEMES = {
    "hf": ("torch",),
    "config": ("torch",),
    "torchvision": ("torch",),
    "timm": ("torch",),
    "keras": ("tf", "tflite"),
    "py": ("torch", "tf", "tflite", "onnx"),
}
_SUFFIXES = {
    ".onnx": ("onnx",),
    ".pt2": ("torch",),
    ".keras": ("tf", "tflite"),
    ".tflite": ("tflite",),
}
_FOLDER = ("onnx", "tf", "tflite")
_NAMED = re.compile(r"(?P<name>[^@#?]+)(@(?P<revision>[^#?]+))?(#(?P<variant>[^?]+))?(\?(.+))?")


@dataclass(frozen=True)
class Source:
    """`scheme:name@revision#variant?key=value&key=value`, or a path."""

    scheme: str  # a key of _SCHEMES, or "file"
    name: str
    revision: str = ""
    variant: str = ""
    options: tuple[tuple[str, str], ...] = ()

    @property
    def hub_file(self) -> str:
        """The path within the repository, for `hf:org/name/path`."""
        return "/".join(self.name.split("/")[2:]) if self.scheme == "hf" else ""

    @property
    def hub_repo(self) -> str:
        if self.scheme == "hf":
            return "/".join(self.name.split("/")[:2])
        # timm names pretrained weights by a tag after a dot.
        return f"timm/{self.name}" if self.scheme == "timm" and "." in self.name else ""

    @property
    def is_file(self) -> bool:
        """Whether it is a saved model, on disk or on the hub."""
        return self.scheme == "file" or bool(self.hub_file)

    @property
    def seeded(self) -> bool:
        return self.scheme not in ("file", "py") and not self.hub_repo

    @property
    def frameworks(self) -> tuple[str, ...]:
        if self.variant == "int8":
            return ("tflite",)
        if not self.is_file:
            return _SCHEMES[self.scheme]
        return next((v for k, v in _SUFFIXES.items() if self.name.lower().endswith(k)), _FOLDER)


def parse_source(text: str) -> Source:
    scheme, colon, rest = text.partition(":")
    if not colon or not scheme.isalpha():
        path = text.removesuffix("#int8")
        return _checked(Source("file", path, variant=text[len(path) + 1 :]), text)
    match = _NAMED.fullmatch(rest)
    if scheme not in _SCHEMES or not match:
        schemes = ", ".join(f"{name}:NAME" for name in _SCHEMES)
        raise UsageError(f"{text!r} is not a source; allowed: a path, {schemes}")
    if scheme == "py" and not re.fullmatch(r"[\w.]+:\w+", match["name"]):
        raise UsageError(f"{text!r} is not a recipe; allowed: py:module:function")
    pairs = [option.partition("=") for option in (match[7] or "").split("&") if option]
    source = Source(
        scheme,
        match["name"],
        match["revision"] or "",
        match["variant"] or "",
        tuple((key, value) for key, _, value in pairs),
    )
    return _checked(source, text)


def _checked(source: Source, text: str) -> Source:
    """Refuse a part that nothing would read."""
    plain = dataclasses.replace(source, variant="")
    converted = "tf" in plain.frameworks and not source.hub_file
    has_task = source.scheme in ("hf", "config") and not source.is_file
    if source.variant and not (converted if source.variant == "int8" else has_task):
        uses = "#task goes with hf: and config:, and #int8 with a TensorFlow model"
        raise UsageError(f"{text!r} cannot take #{source.variant}: {uses}")
    if source.revision and not source.hub_repo:
        raise UsageError(f"{text!r} has a revision, which only a model on the hub can have")
    return source
