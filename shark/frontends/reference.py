"""A model's goldens: the framework's answer, once it is shown to be the same each time."""

from collections.abc import Sequence

import numpy as np

from shark.errors import StageError
from shark.frontends.model import Model, Outputs
from shark.schema.tensors import Array

# A few random bits can come out the same twice.
_RUNS_IF_RANDOM = 16
# Threads add in any order. A difference of this share of the largest value is put down to that.
_ROUNDING = 1e-6


def answer(model: Model, inputs: Sequence[Array]) -> Outputs:
    with model.keeping_state():
        return model.run(inputs)


def require_steady(model: Model, inputs: Sequence[Array], first: Outputs) -> None:
    """Refuse a model that does not give its `first` answer again."""
    for _ in range(_RUNS_IF_RANDOM):
        with model.keeping_state():
            again = model.run_again(inputs)
        drawn = model.random_operators()
        for name, array in first.items():
            if name not in again or not _same(array, again[name], 0 if drawn else _ROUNDING):
                raise _refusal(f'the output "{name}" differs from run to run', drawn)
        if not drawn:
            return
        if not model.redraws:
            raise _refusal("its answer depends on the framework's random numbers", drawn)


def _same(first: Array, again: Array, rounding: float) -> bool:
    if first.shape != again.shape:
        return False
    if first.tobytes() == again.tobytes():
        return True
    if first.dtype.kind not in "fc":
        return False
    largest = float(np.abs(first[np.isfinite(first)]).max(initial=0))
    return np.allclose(first, again, rtol=0, atol=rounding * largest, equal_nan=True)


def _refusal(fault: str, drawn: Sequence[str]) -> StageError:
    origin = f"; it has {', '.join(drawn)}" if drawn else ""
    return StageError(
        f"the model is refused, since {fault}{origin}",
        "setup",
        advice=["no compiler could match it: make the noise an input, or export without it"],
    )
