"""The bugs' two parts, and each model as the files that its user would hold."""

import hashlib
import importlib
import inspect
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.real_bugs.bug import Bug

PARTS = {"open": "open_part", "aside": "set_aside"}
MODEL_FILES = {"onnx": "model.onnx", "torch": "model.pt2", "jax": "model.py", "mlir": "model.mlir"}


@dataclass(frozen=True)
class Entry:
    part: str
    bug: Bug

    @property
    def source(self) -> Path:
        return Path(__file__).parent / PARTS[self.part] / f"{self.bug.framework}_models.py"

    @property
    def make_model(self) -> Callable[[], Any]:
        module = importlib.import_module(f"{__package__}.{PARTS[self.part]}.{self.source.stem}")
        return getattr(module, self.bug.name)

    @property
    def digest(self) -> str:
        """Changes with the model or the record, and so ends what was kept of earlier runs."""
        text = self.source.read_text() + repr(self.bug)
        arrays = b"".join(array.tobytes() for array in self.bug.witness)
        return hashlib.sha256(text.encode() + arrays).hexdigest()[:12]


def load(part: str) -> list[Entry]:
    module = importlib.import_module(f"{__package__}.{PARTS[part]}")
    return [Entry(part, bug) for bug in module.BUGS]


def write_model(entry: Entry, folder: Path) -> None:
    path = folder / MODEL_FILES[entry.bug.framework]
    match entry.bug.framework:
        case "onnx":
            path.write_bytes(entry.make_model().SerializeToString())
        case "torch":
            import torch

            torch.manual_seed(0)
            torch.export.save(entry.make_model(), path)
        case "jax":
            shutil.copy(inspect.getfile(entry.make_model), path)
        case "mlir":
            text, function, example = entry.make_model()
            path.write_text(text)
            inputs = {f"input_{index}": array for index, array in enumerate(example)}
            np.savez(folder / "example.npz", **inputs, output_0=function(*example))


def check_arguments(bug: Bug) -> list[str]:
    """The least that `shark check` needs, in the model's folder. MLIR has no framework to ask."""
    match bug.framework:
        case "jax":
            return [f"py:model:{bug.name}", "--framework=jax"]
        case "mlir":
            return ["model.mlir", "--data=example.npz"]
    return [MODEL_FILES[bug.framework]]
