"""Downloads from the Hugging Face hub."""

import dataclasses
import glob
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import huggingface_hub

from shark.errors import StageError, disk_is_full
from shark.frontends.protocol import Request
from shark.schema.source import parse_source
from shark.text import excerpt


def current_revision(repo: str, revision: str) -> str:
    """Unlike a download, this does not answer from the hub's cache when the hub is down."""
    with _reaching(repo):
        return str(huggingface_hub.model_info(repo, revision=revision or None, timeout=20).sha)


def download(request: Request) -> Request:
    source = parse_source(request.source)
    # The star takes in an ONNX file's external data. Pickled weights are never fetched.
    patterns = ["config.json", "model*.safetensors", "model.safetensors.index.json"]
    if source.hub_file:
        patterns = [glob.escape(source.hub_file) + "*"]
    with _reaching(source.hub_repo):
        snapshot = Path(
            huggingface_hub.snapshot_download(
                source.hub_repo, revision=request.revision or None, allow_patterns=patterns
            )
        )
    path = snapshot / source.hub_file
    if not (path.exists() if source.hub_file else any(path.glob("*.safetensors"))):
        raise StageError(f"{source.hub_repo} has no {source.hub_file or 'safetensors weights'}")
    return dataclasses.replace(request, download=str(path), revision=snapshot.name)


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
