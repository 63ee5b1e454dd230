"""A specimen: a program, with its flags and inputs, that may show the failure."""

import math
from dataclasses import dataclass
from pathlib import Path

from shark.diagnose.reduce.outline import Outline
from shark.errors import StageError
from shark.schema.entry import Tensor
from shark.schema.inputs import element_bytes

MLIR = "reduced.mlir"
# A program that is no longer, and has no more data, fits in a bug report as it is.
SHORT_LINES, SMALL_BYTES = 20, 32_000


@dataclass(frozen=True)
class WrongOutput:
    position: int
    golden: Tensor  # the reference's answer
    atol: float


@dataclass(frozen=True)
class Evidence:
    """How a specimen failed: with a tool's error, or else with a wrong output."""

    module: Path
    error: StageError | None = None
    outputs: tuple[Tensor, ...] = ()
    wrong: WrongOutput | None = None


@dataclass(frozen=True)
class Specimen:
    mlir: Path
    function: str
    outline: Outline
    flags: tuple[str, ...]
    run_flags: tuple[str, ...]
    inputs: tuple[Tensor, ...] = ()  # by their full paths; none where nothing is run
    judged: tuple[int, ...] = ()  # for a mismatch, the outputs that may show it
    least_atol: float = 0.0
    lowered: bool = False  # it has left its framework's dialect
    layers: tuple[str, ...] = ()  # the model's, that it is from
    evidence: Evidence | None = None  # None until it has been seen to fail

    @property
    def lines(self) -> int:
        return self.outline.lines

    @property
    def data_bytes(self) -> int:
        """Of its inputs, and of the outputs and the golden that a reproducer keeps."""
        data = list(self.inputs)
        if self.evidence and self.evidence.wrong:
            data += [*self.evidence.outputs, self.evidence.wrong.golden]
        return sum(math.prod(each.shape) * element_bytes(each.type) for each in data)

    @property
    def excess(self) -> float:
        """How many times too large it is for a bug report. 1 if it is not."""
        return max(1, self.lines / SHORT_LINES, self.data_bytes / SMALL_BYTES)
