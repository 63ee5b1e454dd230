"""Downloads from the Hugging Face hub."""

import dataclasses
import glob
from pathlib import Path

import huggingface_hub

from shark.errors import StageError
from shark.frontends import Request
from shark.process import excerpt
from shark.source import parse_source


def download(request: Request) -> Request:
    source = parse_source(request.source)
    # The star takes in an ONNX file's external data. Pickled weights are never fetched.
    patterns = ["config.json", "model*.safetensors", "model.safetensors.index.json"]
    if source.hub_file:
        patterns = [glob.escape(source.hub_file) + "*"]
    try:
        snapshot = Path(
            huggingface_hub.snapshot_download(
                source.hub_repo, revision=request.revision or None, allow_patterns=patterns
            )
        )
    except (OSError, ValueError) as error:
        reason = excerpt(str(error), 3)
        raise StageError(f"cannot download {source.hub_repo} from the hub\n{reason}") from error
    path = snapshot / source.hub_file
    if not (path.exists() if source.hub_file else any(path.glob("*.safetensors"))):
        raise StageError(f"{source.hub_repo} has no {source.hub_file or 'safetensors weights'}")
    return dataclasses.replace(request, download=str(path), revision=snapshot.name)
