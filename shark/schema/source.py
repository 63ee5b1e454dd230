"""The `source` column: where a model comes from."""

import contextlib
import dataclasses
import functools
import os
import re
from dataclasses import dataclass
from pathlib import Path

from shark.errors import UsageError
from shark.schema import contents
from shark.schema.frameworks import FRAMEWORKS

_SCHEMES = dict.fromkeys(scheme for each in FRAMEWORKS.values() for scheme in each.schemes)
_SUFFIXES = {suffix for each in FRAMEWORKS.values() for suffix in each.suffixes}
_WITH_FUNCTIONS = (".mlir", ".mlirbc", ".tflite", "folder")
_PRETRAINED = re.compile(
    r"(?P<name>.+?)(#(?P<fragment>[\w-]+(#grad)?))?(\?(?P<options>\w+=[^/]*))?"
)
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
    grad: bool = False  # `#grad`: the loss and its gradients
    function: str = ""  # `#encode`: one of a saved model's functions or signatures
    options: tuple[tuple[str, str], ...] = ()
    holds: str = ""  # the kind of a path that has been looked at: see contents.py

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
    def is_pinned(self) -> bool:
        """Whether its revision is a commit, which unlike a branch or a tag cannot move."""
        return bool(re.fullmatch("[0-9a-f]{40}", self.revision))

    @property
    def recipe_module(self) -> str:
        return self.name.partition(":")[0] if self.scheme == "py" else ""

    @property
    def is_file(self) -> bool:
        """Whether it is a saved model, on disk or on the hub."""
        return self.scheme == "file" or bool(self.hub_file)

    @property
    def seeded(self) -> bool:
        return self.scheme not in ("file", "py") and not self.hub_repo

    @property
    def kind(self) -> str:
        """Its scheme; or for a saved model, what it holds, its suffix or the word "folder"."""
        if not self.is_file:
            return self.scheme
        return self.holds or _suffix(self.name) or "folder"

    def has_processor(self, home: Path) -> bool:
        """Whether a tokenizer or a processor may come with it, to read text, images and audio."""
        is_folder = self.scheme == "file" and self.kind in (contents.PRETRAINED, "folder")
        return bool(self.hub_repo) or (is_folder and (home / self.name / "config.json").is_file())

    def processor_folder(self, home: Path, download: str) -> Path:
        """`download` is the model's file from the hub, which may lie some folders deep."""
        if not self.hub_repo:
            return home / self.name
        depth = len(Path(self.hub_file).parts)
        return Path(download).parents[depth - 1] if depth else Path(download)

    @property
    def frameworks(self) -> tuple[str, ...]:
        """Those that can load it."""
        if self.int8:
            return ("tflite",)
        if self.holds in contents.REFUSALS:  # its row fails, whichever it names
            return tuple(FRAMEWORKS)
        return tuple(
            name
            for name, each in FRAMEWORKS.items()
            if self.kind in (*each.schemes, *each.suffixes)
            or (self.kind == "folder" and each.folders)
        )


def parse_source(text: str, home: Path | None = None) -> Source:
    """Only `home` lets it look at a path, to tell what that holds and where its name ends."""
    return _parsed(text, home) if home else _by_its_text(text)


@functools.cache
def _by_its_text(text: str) -> Source:
    return _parsed(text, None)


def _parsed(text: str, home: Path | None) -> Source:
    if home and (pretrained := _pretrained_folder(text, home)):
        return pretrained
    scheme, colon, rest = text.partition(":")
    if scheme == "hf" and rest.startswith((".", "/")):  # as no name on the hub does
        return _local_source(rest, home)
    if not colon or not scheme.isalpha():
        return _local_source(text, home)
    match = _NAMED.fullmatch(rest)
    if scheme not in _SCHEMES or not match:
        schemes = ", ".join(f"{name}:NAME" for name in _SCHEMES)
        raise UsageError(f"{text!r} is not a source; allowed: a path, {schemes}")
    if scheme == "py" and not re.fullmatch(r"[\w.]+:\w+", match["name"]):
        raise UsageError(f"{text!r} is not a recipe; allowed: py:module:function")
    source = Source(scheme, match["name"], match["revision"] or "", options=_options(match))
    if source.revision and not source.hub_repo:
        raise UsageError(f"{text!r} has a revision, which only a model on the hub can have")
    return _with_fragment(_checked_options(source, text), match["fragment"] or "", text)


def _options(match: re.Match[str]) -> tuple[tuple[str, str], ...]:
    pairs = [option.partition("=") for option in (match["options"] or "").split("&") if option]
    return tuple((key, value) for key, _, value in pairs)


def _suffix(name: str) -> str:
    return next((x for x in _SUFFIXES if name.lower().endswith(x)), "")


def _pretrained_folder(text: str, home: Path) -> Source | None:
    """A folder from save_pretrained has one name, however it is spelt."""
    spelt = text.removeprefix("hf:")
    if not (match := _PRETRAINED.fullmatch(spelt)):
        return None
    is_plain = contents.exists(path := home / spelt)
    folder = contents.folder_of(path if is_plain else home / match["name"])
    if not contents.is_pretrained(folder):
        return None
    # One that has an ONNX file too stands for that, unless the spelling says otherwise.
    says_so = not is_plain or folder != home / text
    if not says_so and contents.kind_of(folder) != contents.PRETRAINED:
        return None
    source = Source("file", _relative(folder, home), holds=contents.PRETRAINED)
    if is_plain:
        return source
    source = dataclasses.replace(source, options=_options(match))
    return _with_fragment(source, match["fragment"] or "", text)


def _relative(path: Path, home: Path) -> str:
    """Links keep their names, since one may be pointed elsewhere."""
    return os.path.relpath(path.resolve() if ".." in path.parts else path, home)


def _local_source(text: str, home: Path | None) -> Source:
    path, mark, option = text.partition("?original=")
    options = (("original", option),) if mark else ()
    before, _, fragment = path.rpartition("#")
    is_saved = before.lower().endswith((*_SUFFIXES, "/"))
    is_there = before and home and contents.exists(home / before)
    is_there = is_there and home and not contents.exists(home / path)
    is_name = re.fullmatch(r"[\w$.-]+", fragment)
    if not (before and is_name and (is_saved or is_there or fragment == "int8")):
        before, fragment = path, ""
    source = Source("file", before, options=options)
    if not home:  # what may follow its name depends on what it holds
        with contextlib.suppress(UsageError):
            return _with_fragment(source, fragment, text)
        return source
    source = _looked_at(source, home)
    if source.holds in contents.REFUSALS:
        return source
    return _with_fragment(_checked_options(source, text), fragment, text)


def _looked_at(source: Source, home: Path) -> Source:
    name, path = source.name, home / source.name
    if (folder := contents.folder_of(path)) is not path:
        name = str(Path(name).parent)
    holds = contents.kind_of(folder)
    # Text has no signature, and a damaged file is best described by its own loader.
    if holds == "unknown" and _suffix(name) and (home / name).is_file():
        holds = ""
    return dataclasses.replace(source, name=name, holds=holds)


def _checked_options(source: Source, text: str) -> Source:
    """A saved model takes one option at most. Other sources check theirs as they are loaded."""
    allowed = ("original",) if source.kind in (".onnx", ".tflite") else ()
    for key, _ in source.options:
        if source.is_file and key not in allowed:
            raise UsageError(
                f"{text!r} has no option {key!r}; allowed: {', '.join(allowed) or 'none'}"
            )
    return source


def _with_fragment(source: Source, fragment: str, text: str) -> Source:
    """Give what follows `#` its meaning, or refuse it where nothing would read it."""
    if not fragment:
        return source
    task, _, last = fragment.rpartition("#")
    if last == "grad" and source.kind not in _WITH_FUNCTIONS:
        if "torch" not in source.frameworks or task == "generate":
            raise UsageError(f"{text!r} cannot take #grad, which goes with a torch or JAX model")
        return _with_fragment(dataclasses.replace(source, grad=True), task, text)
    if fragment == "int8":
        if "tf" in source.frameworks and not source.hub_file:
            return dataclasses.replace(source, int8=True)
    elif source.kind in ("hf", "config"):
        return dataclasses.replace(source, task=fragment)
    elif source.kind in _WITH_FUNCTIONS:
        return dataclasses.replace(source, function=fragment)
    uses = (
        "#task goes with a transformers model, #int8 with a TensorFlow model, "
        "and #function with MLIR, a TFLite file or a SavedModel"
    )
    raise UsageError(f"{text!r} cannot take #{fragment}: {uses}")
