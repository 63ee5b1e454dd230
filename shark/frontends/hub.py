"""Downloads from the Hugging Face hub."""

import dataclasses
import functools
import glob
import posixpath
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import huggingface_hub
from huggingface_hub.utils import http_backoff

from shark.errors import StageError, UsageError, disk_is_full
from shark.frontends.protocol import Request
from shark.schema.source import Source, parse_source
from shark.text import excerpt

_PICKLES = (".pt2", ".pt", ".pth", ".ckpt", ".pkl", ".pickle", ".joblib")
_BUSY = (429, 500, 502, 503, 504)
_PROCESSOR_FILES = [
    *("config.json", "generation_config.json", "*processor_config.json", "tokenizer*"),
    *("special_tokens_map.json", "added_tokens.json", "normalizer.json"),
    *("vocab.*", "merges.txt", "*.model"),
]


def current_revision(repo: str, revision: str) -> str:
    """Unlike a download, this does not answer from the hub's cache when the hub is down."""
    with _reaching(repo):
        return str(huggingface_hub.model_info(repo, revision=revision or None, timeout=20).sha)


def download(request: Request) -> Request:
    source = parse_source(request.source)
    if source.hub_file.lower().endswith((*_PICKLES, ".bin")):
        raise UsageError(
            f"{source.hub_file} is a pickle, which runs code as it loads, and none is taken from "
            "the hub. If you trust it, download it and give its path"
        )
    patterns = ["config.json", "model*.safetensors", "model.safetensors.index.json"]
    if source.hub_file:  # a single file must have the suffix of a known kind
        patterns = [glob.escape(source.hub_file) + ("/*" if source.kind == "folder" else "")]
    if request.data or source.task == "generate":
        patterns += _PROCESSOR_FILES
    snapshot = _snapshot(source.hub_repo, request.revision, patterns)
    path = snapshot / source.hub_file
    if not source.hub_file and not any(path.glob("model*.safetensors")):
        raise StageError(f"{source.hub_repo} has no safetensors weights")
    if source.hub_file and not (path.is_dir() if source.kind == "folder" else path.is_file()):
        kind = "folder " if source.kind == "folder" else ""
        raise StageError(f"{source.hub_repo} has no {kind}{source.hub_file}")
    if source.kind == ".onnx":
        _download_companions(source, snapshot, request.references)
    elif source.kind == ".tflite" and (original := dict(source.options).get("original")):
        _download_beside(source, snapshot, [original])
    return dataclasses.replace(request, download=str(path), revision=snapshot.name)


def _download_companions(source: Source, snapshot: Path, with_original: bool) -> None:
    """An ONNX file's external weights; and for atol=auto, a quantised one's original."""
    from shark.frontends.onnx import files

    model = PurePosixPath(source.hub_file)
    usual = files.usual_original(model.name) if with_original else ""
    if original := dict(source.options).get("original", usual):
        _download_beside(source, snapshot, [original])
    for name in (model.name, original):
        if (path := snapshot / model.parent / name).is_file():
            names = [posixpath.join(posixpath.dirname(name), x) for x in files.external_files(path)]
            _download_beside(source, snapshot, names)


def _download_beside(source: Source, snapshot: Path, names: Collection[str]) -> None:
    if names:
        folder = PurePosixPath(source.hub_file).parent
        patterns = [glob.escape(posixpath.normpath(folder / name)) for name in names]
        _snapshot(source.hub_repo, snapshot.name, patterns)


def _snapshot(repo: str, revision: str, patterns: list[str]) -> Path:
    with _reaching(repo):
        return Path(
            huggingface_hub.snapshot_download(
                repo,
                revision=revision or None,
                allow_patterns=patterns,
                ignore_patterns=[f"*{suffix}" for suffix in _PICKLES],
            )
        )


@contextmanager
def _reaching(repo: str) -> Iterator[None]:
    # The client tries a busy hub again for files, as Retry-After says, but not for its API.
    huggingface_hub.get_session().get = functools.partial(
        http_backoff, "GET", retry_on_exceptions=(), retry_on_status_codes=_BUSY
    )
    try:
        yield
    except Exception as error:  # the client's transports have families of their own
        if disk_is_full(error):
            raise
        raise StageError(
            f"cannot download {repo} from the hub\n{excerpt(str(error), 3)}"
        ) from error
