"""The `source` column: where a model comes from."""

import dataclasses
import re
from dataclasses import dataclass

from shark.errors import UsageError
from shark.schema.frameworks import FRAMEWORKS

_SCHEMES = dict.fromkeys(scheme for each in FRAMEWORKS.values() for scheme in each.schemes)
_SUFFIXES = {suffix for each in FRAMEWORKS.values() for suffix in each.suffixes}
_NAMED = re.compile(
    r"(?P<name>[^@#?]+)(@(?P<revision>[^#?]+))?(#(?P<fragment>[^?]+))?(\?(?P<options>.+))?"
)


@dataclass(frozen=True)
class Source:
    """`scheme:name@revision#task?key=value&key=value`, or a path."""

    scheme: str  # "file" for a path
    name: str
    revision: str = ""
    task: str = ""  # `#fill-mask`: which head of a transformers model
    int8: bool = False  # `#int8`: quantise a TensorFlow model for TFLite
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
    def kind(self) -> str:
        """Its scheme; or for a saved model, its suffix or the word "folder"."""
        if not self.is_file:
            return self.scheme
        return next((x for x in _SUFFIXES if self.name.lower().endswith(x)), "folder")

    @property
    def frameworks(self) -> tuple[str, ...]:
        """Those that can load it."""
        if self.int8:
            return ("tflite",)
        return tuple(
            name
            for name, each in FRAMEWORKS.items()
            if self.kind in (*each.schemes, *each.suffixes)
            or (self.kind == "folder" and each.folders)
        )


def parse_source(text: str) -> Source:
    scheme, colon, rest = text.partition(":")
    if not colon or not scheme.isalpha():
        path = text.removesuffix("#int8")
        return _with_fragment(Source("file", path), text[len(path) + 1 :], text)
    match = _NAMED.fullmatch(rest)
    if scheme not in _SCHEMES or not match:
        schemes = ", ".join(f"{name}:NAME" for name in _SCHEMES)
        raise UsageError(f"{text!r} is not a source; allowed: a path, {schemes}")
    if scheme == "py" and not re.fullmatch(r"[\w.]+:\w+", match["name"]):
        raise UsageError(f"{text!r} is not a recipe; allowed: py:module:function")
    pairs = [option.partition("=") for option in (match["options"] or "").split("&") if option]
    options = tuple((key, value) for key, _, value in pairs)
    source = Source(scheme, match["name"], match["revision"] or "", options=options)
    if source.revision and not source.hub_repo:
        raise UsageError(f"{text!r} has a revision, which only a model on the hub can have")
    return _with_fragment(source, match["fragment"] or "", text)


def _with_fragment(source: Source, fragment: str, text: str) -> Source:
    """Give what follows `#` its meaning, or refuse it where nothing would read it."""
    if not fragment:
        return source
    if fragment == "int8":
        if "tf" in source.frameworks and not source.hub_file:
            return dataclasses.replace(source, int8=True)
    elif source.kind in ("hf", "config"):
        return dataclasses.replace(source, task=fragment)
    uses = "#task goes with hf: and config:, and #int8 with a TensorFlow model"
    raise UsageError(f"{text!r} cannot take #{fragment}: {uses}")
