"""What a frontend provides: a Model, from `load(source, path)` in its folder's sources.py.

For a source with several functions, `load` returns a list with a Model for each.
"""

import contextlib
import functools
import importlib
import inspect
import json
import os
import pkgutil
import random
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np

from shark.errors import MissingFramework, UsageError
from shark.frontends.protocol import Request
from shark.schema.entry import InputSet, Program
from shark.schema.frameworks import FRAMEWORKS
from shark.schema.inputs import InputSpec
from shark.schema.result import Trace
from shark.schema.source import Source, parse_source
from shark.schema.tensors import Array
from shark.system import packages

Dims = Sequence[int | str | None]  # None is a dynamic dimension with no name
Outputs = dict[str, Array]
Keep = Callable[[str, list[Array]], None]

# What a recipe may need beside its row's framework, and the extra that installs it.
_EXTRAS = {"keras": "tf", "tensorflow": "tf", "torch": "torch", "torchvision": "vision"}


@dataclass(frozen=True)
class Operation:
    name: str
    operator: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    axis: int = 0  # the one that it indexes

    @functools.cached_property
    def kind(self) -> str:
        """One name for `GatherV2`, `GATHER` and `Gather`."""
        return re.sub(r"_|v\d$", "", self.operator.lower())


@dataclass(frozen=True)
class Dataflow:
    """Values go by name. An input's is the one that it has in the spec."""

    operations: Sequence[Operation] = ()
    shape: Callable[[str], Dims] = lambda value: ()
    constant: Callable[[str], Array | None] = lambda value: None


@dataclass(frozen=True)
class Arguments:
    """A call's arguments: any nesting of arrays and constants, some of which are its inputs."""

    leaves: list[Any]
    names: dict[int, str]  # of the leaves that are inputs, by their position
    unflatten: Callable[[list[Any]], Any]  # from leaves to (positional, keyword)

    def call(self, function: Callable[..., Any], inputs: Sequence[Any]) -> Any:
        """With these inputs in the place of its own."""
        given = dict(zip(self.names, inputs, strict=True))
        leaves = [given.get(position, leaf) for position, leaf in enumerate(self.leaves)]
        positional, keyword = self.unflatten(leaves)
        return function(*positional, **keyword)


@dataclass(frozen=True)
class Example:
    """Inputs that came with a model, and perhaps their outputs."""

    inputs: Sequence[Array]
    outputs: Mapping[str, Array | None] | None = None  # None for one that is not to be checked
    label: str = ""
    # For one from the row's data: its goldens, given the names of the model's outputs.
    goldens: Callable[[Sequence[str]], Mapping[str, Array | None]] | None = None


@dataclass(frozen=True)
class Choice:
    """One run of an operator that picks places by their values: a sort, a top-k, an argmax."""

    keys: Array  # the values that it compared
    axis: int
    indices: Array  # what it picked, in order. It has the keys' shape, but for that axis
    output: str = ""  # the model's output that holds these very indices, if one does


@dataclass(frozen=True)
class Observed:
    """What happened inside one run."""

    branches: frozenset[str] = frozenset()  # those that it took
    choices: Sequence[Choice] = ()


@dataclass(frozen=True)
class Exported:
    """The function is always `main`."""

    mlir: Path
    dialect: str
    weights: Path | None
    choices: tuple[str, ...] = ()  # the export choices that changed it
    # Runs it in the framework, if it was rewritten on its way to MLIR and the framework can.
    run: Callable[[Sequence[Array]], Sequence[Array]] | None = None

    def program(self, function: str, sets: Sequence[InputSet]) -> Program:
        return Program(
            mlir=self.mlir.name,
            function=function,
            dialect=self.dialect,
            weights=self.weights.name if self.weights else None,
            sets=tuple(sets),
            export=self.choices,
        )


class Model(ABC):
    spec: InputSpec = InputSpec()  # the inputs, as far as the model itself tells
    fallback_spec: InputSpec = InputSpec()  # its inputs, if neither its spec nor its row tells any
    declared: InputSpec | None = None  # what it was before the row's data took its place
    examples: Sequence[Example] = ()
    examples_only: bool = False  # make no further inputs, unless the row describes them
    function: str = ""  # its name, if its source has several
    files: Sequence[Path] = ()  # those that its source names, such as external weights
    aliases: Mapping[str, str] = MappingProxyType({})  # other names of its inputs and outputs
    warnings: Sequence[str] = ()
    no_dynamic: str = ""  # why the framework has no route to a dynamic program
    param_count: int | None = None
    choices: Sequence[str] = ()  # the row's `export` column
    quantised: bool = False
    bit_true: bool = False  # its arithmetic is specified to the bit, so rounding excuses nothing
    stateful: bool = False  # `run` leaves something behind for the next, and so does its export
    redraws: bool = True  # whether `run_again` is sure to draw other random numbers

    # Under #grad: its weights, which its program takes after the inputs of its spec.
    parameters: Mapping[str, Array] = MappingProxyType({})
    gives_gradients: bool = False

    @property
    def has_data(self) -> bool:
        """Whether its examples are its row's `data`."""
        return self.declared is not None

    def warn(self, *texts: str) -> None:
        self.warnings = [*self.warnings, *texts]

    def prepare(self, spec: InputSpec) -> None:
        """Take these inputs from now on."""
        self.spec = spec

    def argument_names(self) -> Sequence[str]:
        """Those of its function, in order, if that is given its inputs by name."""
        return ()

    def nearby_answers(self, inputs: Sequence[Array]) -> list[Outputs]:
        """Where its answer jumps within rounding of these inputs: those on the other side."""
        return []

    def inputs_among(self, names: Collection[str]) -> list[str]:
        """Which of these names of arrays it would take as its inputs, if it has a choice."""
        return [tensor.name for tensor in self.spec.tensors]

    def processor(self) -> Callable[..., Mapping[str, Any]] | None:
        """Its own way from `images=` to arrays, if transformers has none for it."""
        return None

    def complete(self, named: Outputs) -> Outputs:
        """The arrays that its processor made, and any further inputs that it needs with them."""
        return named

    def dataflow(self) -> Dataflow:
        """Its graph, if it has one that tells which values its inputs may take."""
        return Dataflow()

    def branches(self) -> Sequence[str]:
        """A name for each way through each of its conditions and loops."""
        return ()

    def compared_constants(self) -> Sequence[float]:
        """The numbers that it compares values or sizes with, those of its conditions first."""
        return ()

    def observe(self, inputs: Sequence[Array]) -> Observed:
        """Run it, if it has any branch or choice. Its state is the caller's to keep."""
        return Observed()

    def run_with_other_ties(self, inputs: Sequence[Array]) -> Outputs:
        """As `run`, but each choice goes through equal values from the other end."""
        return self.run(inputs)

    def overwritten_inputs(self) -> Sequence[int]:
        """The positions of the inputs that it changes in place, once it has been run."""
        return ()

    def dynamic_ranges(self) -> Mapping[str, tuple[int, int | None]]:
        """The sizes that its dynamic program is right for, by dimension. It may have to export it.

        They hold all of the spec's sizes, and as much of its `ranges` as the framework can prove.
        """
        return self.spec.ranges

    def size_conditions(self) -> Sequence[str]:
        """What its dynamic program asks of the sizes within those ranges."""
        return ()

    def accepts_sizes(self, sizes: Mapping[str, int]) -> bool:
        """Whether its dynamic program holds for sizes within those ranges, such as odd ones."""
        return True

    def correct_declarations(self, answers: Sequence[tuple[Sequence[Array], Outputs]]) -> None:
        """Before the export: put right what it says of itself and these runs contradict."""
        return

    def convert(self, dtype: str) -> None:
        """Give its weights and arithmetic this type. Its float inputs will have it too."""
        raise UsageError("this kind of model cannot change its dtype")

    def run_wide(self, inputs: Sequence[Array], keep: Keep | None = None) -> Outputs:
        """The reference for atol=auto: as `run`, in f64, with the same weights and inputs.

        A quantised model runs its float original. `keep` is given the layers, as by `tap`.
        """
        raise UsageError("atol=auto needs a wider reference, and this kind of model has none")

    def run_unrounded(self, inputs: Sequence[Array]) -> Outputs:
        """What its own rounding is measured against: `run_wide`, but always on its own weights."""
        return self.run_wide(inputs)

    def why_undefined(self, inputs: Sequence[Array]) -> str:
        """The operation that has no specified answer on these inputs, if any. Ask before `run`."""
        return ""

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

    def traces(
        self, inputs: Sequence[Array], threads: int, calls: int, names_from: str
    ) -> list[Trace]:
        """A profile of each call of `native`, on cpu. Layers are named as in `names_from`."""
        raise UsageError("this framework has no profile by layer")

    def save_for_timing(self, path: Path) -> None:
        """Where loading a source converts it: the outcome, which loads much faster."""
        raise NotImplementedError

    def save_onnx(self, shape: str, path: Path) -> None:
        raise UsageError("this framework has no route to ONNX")


@dataclass(frozen=True)
class Native:
    call: Callable[[Sequence[Array]], Outputs]  # host arrays in and out, so it is synchronous
    device: str


def torch_layer(path: str) -> str:
    """A torch module's name as its user knows it: we export the model as a wrapper's `model`."""
    return path.removeprefix("model").removeprefix(".")


def with_gradients(model: Model, framework: str) -> Model:
    """For #grad: the model that gives this one's loss and gradients."""
    if not FRAMEWORKS[framework].differentiates:
        raise UsageError("#grad needs a model that torch or JAX can differentiate")
    module = importlib.import_module(f"shark.frontends.{framework}.gradients")
    differentiated: Model = module.with_gradients(model)
    return differentiated


def load_models(request: Request, *, for_timing: bool = False) -> list[Model]:
    """The functions that the row asks for."""
    if not for_timing:
        os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"  # read once, as TensorFlow is imported
        os.environ["OMP_WAIT_POLICY"] = "PASSIVE"  # spinning threads slow many short calls
    os.chdir(request.home)
    sys.path.insert(0, request.home)
    source = parse_source(request.source, Path(request.home))
    module = importlib.import_module(f"shark.frontends.{request.framework}.sources")
    loaded = module.load(source, Path(request.download or source.name))
    models: list[Model] = loaded if isinstance(loaded, list) else [loaded]
    if source.grad:
        models = [with_gradients(model, request.framework) for model in models]
    if not source.function:
        return models
    if chosen := [model for model in models if model.function == source.function]:
        return chosen
    names = ", ".join(model.function for model in models) or "only one, which takes no name"
    raise UsageError(f"{source.name} has no function {source.function!r}; it has {names}")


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
    sys.dont_write_bytecode = True  # a stale .pyc would hide a quick edit of a recipe
    try:
        recipe = pkgutil.resolve_name(source.name)
    except (AttributeError, ModuleNotFoundError) as error:
        if isinstance(error, ModuleNotFoundError) and error.name in _EXTRAS:
            command = packages.install_command(_EXTRAS[error.name])
            raise MissingFramework(f"its recipe needs {error.name}: {command}") from error
        hint = (
            f"{source.recipe_module} is looked for beside the list, then among installed packages"
        )
        raise UsageError(f"cannot load the recipe {source.name}: {error}; {hint}") from error
    random.seed(0)  # Keras draws its default seeds from here
    np.random.seed(0)
    options = options_of(source)
    try:
        inspect.signature(recipe).bind(**options)
    except TypeError as error:
        raise UsageError(f"the recipe {source.name} does not fit its options: {error}") from error
    made = recipe(**options)
    model, example = made if isinstance(made, tuple) else (made, ())
    return model, example if isinstance(example, tuple | list) else (example,)
