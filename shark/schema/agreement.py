"""How far IREE's predictions on a row's data are the framework's."""

from dataclasses import dataclass
from typing import Literal

# What a model predicts for an example: a class, a token at each position, or a vector.
Kind = Literal["class", "token", "embedding"]


@dataclass(frozen=True)
class Difference:
    """An example whose prediction changed. For embeddings, the one with the least cosine."""

    place: str  # such as "reviews.csv, line 7"
    text: str = ""  # the start of its text, or its file's name
    framework: str = ""  # the class, or the first token that differs
    iree: str = ""
    label: str = ""
    position: int | None = None  # of that token


@dataclass(frozen=True)
class Agreement:
    kind: Kind
    output: str  # the name of the one that predictions are read from
    against: str  # the framework, or "user" for goldens that came with the data
    examples: int
    predictions: int  # one for each example, or for each of its tokens that is no padding
    equal: int = 0  # of the predictions. Embeddings have the next instead
    least_cosine: float | None = None
    labelled: int = 0  # of the examples
    accuracy: float | None = None  # IREE's, on those
    framework_accuracy: float | None = None
    differing: int = 0  # of the examples
    differences: tuple[Difference, ...] = ()  # the first hundred of those

    @property
    def score(self) -> float:
        """What `min_agreement` is a limit on."""
        return self.equal / self.predictions if self.least_cosine is None else self.least_cosine
