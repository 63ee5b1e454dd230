"""What a saved model's file or folder holds, told without running or unpickling anything.

A kind that can be loaded is named after its usual suffix. The others are the keys of REFUSALS.
"""

import contextlib
import fnmatch
import os
import re
import zipfile
from pathlib import Path, PurePosixPath

PRETRAINED = "hf"  # a folder from save_pretrained, which loads as a model on the hub does
_PRETRAINED_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
# What a folder from save_pretrained is loaded from. Training leaves much else there.
_PRETRAINED_FILES = (
    *_PRETRAINED_WEIGHTS,
    *("*config.json", "*.index.json", "tokenizer*", "*token*.json", "normalizer.json"),
    *("vocab*", "merges.txt", "*.model", "*.spm", "modules.json", "[0-9]_*/*"),
)
_HEAD = 4096  # bytes
_PICKLE_HEAD = 1 << 20
_OLD_TORCH = b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19"  # torch.save, before it wrote zip files
_VARINT = rb"[\x80-\xff]*[\x00-\x7f]"
_SIGNATURES = {
    ".h5": rb"\x89HDF\r\n\x1a\n",
    ".tflite": rb"....TFL3",
    ".mlirbc": rb"ML\xefR",
    "weights": rb"....\0\0\0\0\{\s*\"|GGUF",  # safetensors, GGUF
    "pickle": rb"\x80[\x02-\x05]",
    "pointer": rb"version https://git-lfs",
    # Protocol buffers have no signature, but start with their first fields.
    ".onnx": rb"\x08[\x02-\x20][\x12\x1a\x22\x28\x32\x3a]",  # IR version, then a name or the graph
    ".pb": rb"\x0a" + _VARINT + rb"\x0a" + _VARINT + rb"[\w./>-]+\x12.[A-Z_]",  # a node's name, op
}

_TORCH_RECIPE = """\
write recipe.py, which builds the model and gives it these weights:
  import {imports}
  def make():
      model = MyModel()
      model.load_state_dict({weights})
      return model, torch.randn(1, 3, 224, 224)  # an example of its input
then run: shark check py:recipe:make"""
_KERAS_RECIPE = """\
write recipe.py, which builds the model and gives it these weights:
  def make():
      model = build_my_model()
      model.load_weights({path!r})
      return model
then run: shark check py:recipe:make"""
REFUSALS = {
    "weights": "has weights and no model",
    "pickle": "is a pickle, which runs code as it loads; if you trust it, load it in a recipe "
    "that returns the model and an example of its input, and run: shark check py:recipe:make",
    "pointer": "is a Git LFS pointer, and not the file itself; run: git lfs pull",
    "adapter": "has an adapter and not the model that it adapts; save both as one, with "
    "model.merge_and_unload().save_pretrained(FOLDER)",
    "config": "has a config.json and no weights for torch (model.safetensors or "
    "pytorch_model.bin); save the model there with save_pretrained",
    "compiled": "is compiled already; give the model or the MLIR that it was made from",
    "unknown": "holds no model that the suite knows; it loads a folder from save_pretrained, "
    "an exported torch program, TorchScript, ONNX, Keras, a SavedModel, a frozen graph, TFLite "
    "and MLIR. Load any other in a recipe: py:module:function",
}


def refusal(kind: str, path: Path) -> str:
    """Why what the path holds cannot be run, and the way on."""
    problem = f"{path} {REFUSALS[kind]}"
    if kind == "weights":
        return f"{problem}; {recipe_for(path)}"
    inner = [x for x in sorted(path.glob("*/")) if kind_of(x) not in REFUSALS]
    if kind == "unknown" and inner:
        return f"{path} holds no model itself; give one of its folders, such as {inner[-1]}"
    return problem


def recipe_for(weights: Path) -> str:
    if weights.is_dir():
        weights = _pretrained_weights(weights)[0]
    if weights.suffix == ".index" or kind_of(weights) == ".h5":
        return _KERAS_RECIPE.format(path=str(weights).removesuffix(".index"))
    if weights.suffix == ".safetensors":
        loaded = f"safetensors.torch.load_file({str(weights)!r})"
        return _TORCH_RECIPE.format(imports="safetensors.torch, torch", weights=loaded)
    if weights.suffix in (".npz", ".gguf", ".msgpack"):
        return (
            "write a recipe that builds the model, gives it these weights, and returns it with an "
            "example of its input; then run: shark check py:recipe:make"
        )
    recipe = _TORCH_RECIPE.format(imports="torch", weights=f"torch.load({str(weights)!r})")
    return f"{recipe}\nof a training checkpoint, give load_state_dict the model's own entry"


def exists(path: Path) -> bool:
    """Unlike Path.exists, it takes any text, such as a long source that is no path."""
    return os.access(path, os.F_OK)


def kind_of(path: Path) -> str:
    """Empty if the path is absent or cannot be read."""
    with contextlib.suppress(OSError):
        if path.is_dir():
            return _folder_kind(path)
        if path.is_file():
            return _file_kind(path)
    return ""


def is_pretrained(folder: Path) -> bool:
    return exists(folder / "config.json") and bool(_pretrained_weights(folder))


def pretrained_files(folder: Path) -> set[Path]:
    return {path for pattern in _PRETRAINED_FILES for path in folder.glob(pattern)}


def folder_of(path: Path) -> Path:
    """The folder that is the model, if the path is one of its parts. Otherwise the path."""
    parts = ("config.json", "*.index.json", *_PRETRAINED_WEIGHTS)
    is_part = any(fnmatch.fnmatchcase(path.name, pattern) for pattern in parts)
    if path.name == "saved_model.pb" or (is_part and (path.parent / "config.json").is_file()):
        return path.parent if exists(path) else path
    return path


def _pretrained_weights(folder: Path) -> list[Path]:
    return sorted(path for pattern in _PRETRAINED_WEIGHTS for path in folder.glob(pattern))


def _folder_kind(folder: Path) -> str:
    names = os.listdir(folder)  # noqa: PTH208  (a warm case has no time for paths)
    if "saved_model.pb" in names or fnmatch.filter(names, "[!.]*.onnx"):
        return "folder"
    if is_pretrained(folder):
        return PRETRAINED
    if (folder / "adapter_config.json").exists():
        return "adapter"
    if (folder / "config.json").exists():
        return ".keras" if (folder / "model.weights.h5").exists() else "config"
    return "weights" if _pretrained_weights(folder) else "unknown"


def _file_kind(path: Path) -> str:
    with path.open("rb") as file:
        head = file.read(_HEAD)
        if head.startswith(_OLD_TORCH):
            return _pickle_kind(head + file.read(_PICKLE_HEAD))
    if head.startswith(b"PK\x03\x04"):
        with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            return _archive_kind(archive)
    found = next((x for x in _SIGNATURES if re.match(_SIGNATURES[x], head, re.DOTALL)), "unknown")
    # TensorFlow's and Flax's checkpoints have no signature at their start.
    return "weights" if found == "unknown" and path.suffix in (".index", ".msgpack") else found


def _archive_kind(archive: zipfile.ZipFile) -> str:
    members = {PurePosixPath(name).name: name for name in archive.namelist()}
    if members.keys() & {"archive_format", "serialized_exported_program.json"}:
        return ".pt2"
    if "constants.pkl" in members:
        return ".pt"  # TorchScript
    if "data.pkl" in members:
        with archive.open(members["data.pkl"]) as pickled:
            return _pickle_kind(pickled.read(_PICKLE_HEAD))
    if {"config.json", "metadata.json"} <= members.keys():
        return ".keras"
    if "module.fb" in members:
        return "compiled"
    return "weights" if all(name.endswith(".npy") for name in members) else "unknown"


def _pickle_kind(start: bytes) -> str:
    """Of a file from torch.save. Every torch module has this attribute, and no tensor has."""
    return ".pth" if b"_forward_hooks" in start else "weights"
