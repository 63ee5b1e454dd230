"""What is recorded of a bug."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

SEED = 25


@dataclass(frozen=True, kw_only=True, eq=False)
class Bug:
    name: str  # also that of its model's function, in its part's FRAMEWORK_models.py
    framework: Literal["onnx", "torch", "jax", "mlir"]
    fault: str
    # Model-labelled. Ordinary: the witness is of the typical or the edge ring.
    kind: Literal["ordinary", "extreme"]
    witness: list[np.ndarray]  # the arguments of a call that goes wrong. The suite never sees them.
    calls: int = 1  # the call is made this often, and the last one goes wrong
    broken: str  # a release that has the bug
    fixed: str | None = None  # a later release that does not, if there is one
    report: str | None = None
    seen: bool = False  # the suite was designed with this bug in view, so it cannot be set aside


def noise(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype("f4")


def names_to_set_aside(bugs: Iterable[Bug]) -> set[str]:
    """A third of all the bugs, drawn from those that were not seen."""
    bugs = list(bugs)
    names = [bug.name for bug in bugs if not bug.seen]
    names.sort(key=lambda name: hashlib.sha256(f"{SEED} {name}".encode()).digest())
    return set(names[: round(len(bugs) / 3)])
