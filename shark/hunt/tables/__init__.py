"""Each framework's own table of operators and valid samples. These run in a worker process."""

import importlib
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from shark.frontends.model import Model, Outputs
from shark.hunt.recipes import array_text
from shark.schema.hunt import Operand, Step
from shark.schema.tensors import Array

# Data is filled with noise, at any size. A setting, such as indices or a shape, keeps its values.
Role = Literal["data", "setting", "constant setting"]
# How often each type is drawn, of those that an operator takes.
_TYPES = {
    **{"f32": 16, "f16": 2, "bf16": 1, "f64": 1, "cf32": 0.05},
    **{"i64": 3, "i32": 3, "i16": 0.5, "i8": 1, "ui8": 1.5, "ui32": 0.5, "i1": 1.5},
}


@dataclass(frozen=True, kw_only=True)
class Sample:
    """One call of an operator."""

    arrays: Sequence[Array]
    roles: Sequence[Role]
    write: Callable[[Sequence[str]], str]  # the call's text, given the names of the arrays
    traits: Sequence[str] = ()
    opset: int = 0
    results: int = 0  # how many it is to have, where the caller chooses


class Table(ABC):
    framework: str

    @abstractmethod
    def operators(self) -> dict[str, int]:
        """Each with a rough count of the ways in which it can be called."""

    @abstractmethod
    def sample(self, operator: str, element: str, boldness: float, rng: random.Random) -> Sample:
        """A call, which need not be valid. `element` is its type, or empty for any.

        `boldness`, from 0 to 1, is how far it may stray from the table's own samples.
        """

    @abstractmethod
    def answer(self, step: Step, arrays: Sequence[Array], opset: int) -> Array | list[Array]:
        """Raises if the framework does not take the call."""

    def results(self, step: Step, known: Mapping[str, Array], opset: int) -> dict[str, Array]:
        """A step's results by name, given the program's inputs and earlier results."""
        answer = self.answer(step, [known[each.name] for each in step.operands], opset)
        outputs = answer if isinstance(answer, list) else [answer]
        return {each.name: array for each, array in zip(step.results, outputs, strict=True)}

    def constant(self, operand: Operand) -> str:
        """The line that defines it."""
        return f"{operand.name} = {array_text(operand, self.framework)}"

    def second_answer(self, model: Model, inputs: Sequence[Array]) -> Outputs:
        """From another reference than the one that made the goldens."""
        return model.run_wide(inputs)


def table_of(framework: str) -> Table:
    table: Table = importlib.import_module(f"{__name__}.{framework}").TABLE
    return table


def choose_type(allowed: Collection[str], rng: random.Random) -> str:
    names = [name for name in _TYPES if name in allowed]
    return rng.choices(names, [_TYPES[name] for name in names])[0]
