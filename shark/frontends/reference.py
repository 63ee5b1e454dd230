"""A model's goldens: the framework's answer, once it is shown to be the same each time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np

from shark.errors import SharkError, StageError
from shark.frontends.model import Model, Outputs
from shark.schema.tensors import Array, blocks, type_of
from shark.system.limits import shortage_in
from shark.text import excerpt

# A few random bits can come out the same twice.
_RUNS_IF_RANDOM = 16
# Threads add in any order. A difference of this share of the largest value is put down to that.
_ROUNDING = 1e-6


class InputsRejected(StageError):
    """The framework does not run the model on some inputs."""


@contextmanager
def catching_rejections() -> Iterator[None]:
    """Each framework has types of its own for refusing inputs. They come out as one."""
    try:
        yield
    except (SharkError, MemoryError, ImportError, OSError):
        raise
    except Exception as error:
        if shortage_in(str(error)):
            raise
        # Without the stack that TensorFlow puts in its messages.
        lines = (line.strip() for line in str(error).splitlines())
        kept = [x for x in lines if x and not x.startswith(("File ", "Detected at", "Graph exec"))]
        raise InputsRejected("\n".join(kept) or type(error).__name__, "setup") from error


@contextmanager
def ignoring_rejections() -> Iterator[None]:
    with suppress(InputsRejected), catching_rejections():
        yield


def answer(model: Model, inputs: Sequence[Array]) -> Outputs:
    with model.keeping_state():
        return model.run(inputs)


def count_not_finite(outputs: Outputs) -> int:
    floats = (array for array in outputs.values() if array.dtype.kind in "fcV")
    return sum(int(np.count_nonzero(~np.isfinite(array))) for array in floats)


def odd_values(array: Array) -> set[str]:
    """Which of NaN and infinity it holds."""
    if array.dtype.kind in "iub" or np.isfinite(array).all():
        return set()
    return {name for name, test in (("nan", np.isnan), ("inf", np.isinf)) if test(array).any()}


def require_deterministic(model: Model, inputs: Sequence[Array], first: Outputs) -> None:
    """Refuse a model that does not give its `first` answer again."""
    for _ in range(_RUNS_IF_RANDOM):
        with model.keeping_state():
            again = model.run_again(inputs)
        drawn = model.random_operators()
        for name, array in first.items():
            if name not in again or not same(array, again[name], 0 if drawn else _ROUNDING):
                raise _refusal(f'the output "{name}" differs from run to run', drawn)
        if not drawn:
            return
        if not model.redraws:
            raise _refusal("its answer depends on the framework's random numbers", drawn)


def same(first: Array, again: Array, rounding: float) -> bool:
    if first.shape != again.shape:
        return False
    if all(a.tobytes() == b.tobytes() for a, b in blocks(first, again)):
        return True
    if first.dtype.kind not in "fc":
        return False
    largest = float(np.abs(first[np.isfinite(first)]).max(initial=0))
    return np.allclose(first, again, rtol=0, atol=rounding * largest, equal_nan=True)


def wide_answer(model: Model, inputs: Sequence[Array], own: Outputs) -> list[Array]:
    """The reference for each of the framework's `own` outputs."""
    try:
        with catching_rejections(), model.keeping_state():
            wide = list(model.run_wide(inputs).values())
    except InputsRejected as complaint:
        problem = f"atol=auto needs the model in f64, which fails: {excerpt(str(complaint), 3)}"
        raise StageError(problem, "setup", advice=["give atol a number"]) from complaint
    if [array.shape for array in wide] != [array.shape for array in own.values()]:
        raise StageError("atol=auto: the model and its reference differ in their outputs", "setup")
    for (name, array), reference in zip(own.items(), wide, strict=True):
        # The distance becomes the tolerance, so a reference that is wrong would let anything pass.
        if type_of(array) == "f32" and not model.quantised and not same(array, reference, 0.01):
            problem = (
                f'atol=auto: "{name}" is too far from its f64 reference for rounding to explain'
            )
            raise StageError(problem, "setup", advice=["give atol a number"])
    return wide


def _refusal(fault: str, drawn: Sequence[str]) -> StageError:
    origin = f"; it has {', '.join(drawn)}" if drawn else ""
    return StageError(
        f"the model is refused, since {fault}{origin}",
        "setup",
        advice=["no compiler could match it: make the noise an input, or export without it"],
    )
