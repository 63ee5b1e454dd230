"""What a frontend provides: a Model, from `load(source, path)` in its folder's sources.py."""

import contextlib
import importlib
import json
import os
import pkgutil
import random
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from shark.errors import MissingFramework, UsageError
from shark.frontends import specs
from shark.frontends.protocol import Request
from shark.schema.inputs import InputSpec, parse_inputs
from shark.schema.source import Source, parse_source
from shark.schema.tensors import Array
from shark.system import packages

Outputs = dict[str, Array]
Keep = Callable[[str, list[Array]], None]

# What a recipe may need beside its row's framework, and the extra that installs it.
_EXTRAS = {"keras": "tf", "tensorflow": "tf", "torch": "torch", "torchvision": "vision"}


@dataclass(frozen=True)
class Example:
    """Inputs that came with a model, and perhaps their outputs."""

    inputs: Sequence[Array]
    outputs: Outputs | None = None


@dataclass(frozen=True)
class Exported:
    """The function is always `main`."""

    mlir: Path
    dialect: str
    weights: Path | None


class Model(ABC):
    spec: InputSpec = InputSpec()  # the inputs, as far as the model itself tells
    examples: Sequence[Example] = ()
    examples_only: bool = False  # make no further inputs, unless the row describes them
    no_dynamic: str = ""  # why the framework has no route to a dynamic program
    param_count: int | None = None
    redraws: bool = True  # whether `run_again` is sure to draw other random numbers

    def prepare(self, spec: InputSpec) -> None:
        """Called once, with the inputs as the row completes them."""
        self.spec = spec

    def make_valid(self, inputs: list[Array]) -> list[Array]:
        """Adjust seeded inputs where they depend on each other."""
        return inputs

    @abstractmethod
    def run(self, inputs: Sequence[Array]) -> Outputs:
        """The outputs, in the order of the exported function's results.

        They are computed on the CPU, at full precision, with the framework's rewrites off.
        """

    def run_again(self, inputs: Sequence[Array]) -> Outputs:
        """As `run`, with other random numbers."""
        return self.run(inputs)

    def random_operators(self) -> list[str]:
        """Those that the model is known to have, once it has been run again."""
        return []

    def keeping_state(self) -> contextlib.AbstractContextManager[None]:
        """Undoes what a run does to the model's buffers or variables."""
        return contextlib.nullcontext()

    @abstractmethod
    def export(self, shape: str, folder: Path) -> Exported: ...

    @abstractmethod
    def tap(self, inputs: Sequence[Array], shape: str, keep: Keep) -> None:
        """Run the model, and hand over each layer's outputs under its name in the MLIR."""

    @abstractmethod
    def native(self, threads: int, device: str, tf32: bool) -> "Native":
        """The model as the framework's own users would run it, on `device` if it can."""

    def save_for_timing(self, folder: Path) -> Path | None:
        """A file that loads much faster than the source does, if there is one."""
        return None

    def save_onnx(self, shape: str, path: Path) -> None:
        raise UsageError("this framework has no route to ONNX")


@dataclass(frozen=True)
class Native:
    call: Callable[[Sequence[Array]], Outputs]  # host arrays in and out, so it is synchronous
    device: str


def load_model(request: Request, *, for_timing: bool = False) -> Model:
    if not for_timing:
        os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"  # read once, as TensorFlow is imported
    os.chdir(request.home)
    sys.path.insert(0, request.home)
    source = parse_source(request.source, Path(request.home))
    module = importlib.import_module(f"shark.frontends.{request.framework}.sources")
    model: Model = module.load(source, Path(request.download or source.name))
    return model


def prepared_model(request: Request, *, for_timing: bool = False) -> Model:
    model = load_model(request, for_timing=for_timing)
    model.prepare(specs.complete(model.spec, parse_inputs(request.inputs)))
    return model


def options_of(source: Source) -> dict[str, Any]:
    """A source's `?key=value` options: JSON where they parse as it, else text."""

    def parse(text: str) -> Any:
        try:
            return json.loads(text)
        except ValueError:
            return text

    return {key: parse(text) for key, text in source.options}


def call_recipe(source: Source) -> tuple[Any, Sequence[Any]]:
    """A recipe returns a model, or a model and its example inputs."""
    module = source.name.partition(":")[0]
    try:
        recipe = pkgutil.resolve_name(source.name)
    except (AttributeError, ModuleNotFoundError) as error:
        if isinstance(error, ModuleNotFoundError) and error.name in _EXTRAS:
            command = packages.install_command(_EXTRAS[error.name])
            raise MissingFramework(f"its recipe needs {error.name}: {command}") from error
        hint = f"{module} is looked for beside the list, then among installed packages"
        raise UsageError(f"cannot load the recipe {source.name}: {error}; {hint}") from error
    random.seed(0)  # Keras draws its default seeds from here
    np.random.seed(0)
    made = recipe(**options_of(source))
    model, example = made if isinstance(made, tuple) else (made, ())
    return model, example if isinstance(example, tuple | list) else (example,)
