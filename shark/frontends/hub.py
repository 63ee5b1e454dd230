"""Downloads from the Hugging Face hub."""

import dataclasses
import glob
import posixpath
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import huggingface_hub

from shark.errors import StageError, disk_is_full
from shark.frontends.protocol import Request
from shark.schema.source import Source, parse_source
from shark.text import excerpt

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
    # Pickled weights are never fetched.
    patterns = ["config.json", "model*.safetensors", "model.safetensors.index.json"]
    if source.hub_file:
        patterns = [glob.escape(source.hub_file), glob.escape(source.hub_file) + "/*"]
    if request.data or source.task == "generate":
        patterns += _PROCESSOR_FILES
    snapshot = _snapshot(source.hub_repo, request.revision, patterns)
    path = snapshot / source.hub_file
    if not (path.exists() if source.hub_file else any(path.glob("*.safetensors"))):
        raise StageError(f"{source.hub_repo} has no {source.hub_file or 'safetensors weights'}")
    if source.kind == ".onnx":
        _download_companions(source, snapshot, request.references)
    return dataclasses.replace(request, download=str(path), revision=snapshot.name)


def _download_companions(source: Source, snapshot: Path, with_original: bool) -> None:
    """An ONNX file's external weights; and for atol=auto, a quantised one's original."""
    from shark.frontends.onnx import files

    model = PurePosixPath(source.hub_file)

    def fetch(names: Collection[str]) -> None:
        if names:
            patterns = [glob.escape(posixpath.normpath(model.parent / name)) for name in names]
            _snapshot(source.hub_repo, snapshot.name, patterns)

    fetch(files.external_files(snapshot / model))
    usual = files.usual_original(model.name) if with_original else ""
    if original := dict(source.options).get("original", usual):
        fetch([original])
        if (path := snapshot / model.parent / original).is_file():
            fetch(
                [posixpath.join(posixpath.dirname(original), x) for x in files.external_files(path)]
            )


def _snapshot(repo: str, revision: str, patterns: list[str]) -> Path:
    with _reaching(repo):
        return Path(
            huggingface_hub.snapshot_download(
                repo, revision=revision or None, allow_patterns=patterns
            )
        )


@contextmanager
def _reaching(repo: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the client's transports have families of their own
        if disk_is_full(error):
            raise
        raise StageError(
            f"cannot download {repo} from the hub\n{excerpt(str(error), 3)}"
        ) from error
