"""What #grad is in every framework: a model whose outputs are a loss and its gradients."""

import dataclasses
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from shark.errors import UsageError
from shark.frontends import proven, reference
from shark.frontends.model import Keep, Model, Outputs
from shark.schema import tensors
from shark.schema.entry import Tensor
from shark.schema.tensors import Array, type_of, widened

LOSS = "loss"
# Below this share of the largest gradient, one may be only what rounding left of a zero.
_SMALL = {"f16": 2**-9, "bf16": 2**-6, "f64": 1e-14}
_SMALL_F32 = 1e-5
_STEP = 2**-17  # of each weight: some times what an f32 sum loses


class Differentiated(proven.TracedModel):
    """Goes before a framework's model among the bases of a class."""

    gives_gradients = True

    @abstractmethod
    def run_with(self, inputs: Sequence[Array], parameters: Sequence[Array]) -> Outputs:
        """As `run` before it clears any noise, with these values of its parameters."""

    def run(self, inputs: Sequence[Array]) -> Outputs:
        """A gradient that is zero but for rounding, such as that of a key's bias, is zero."""
        own = self.run_with(inputs, list(self.parameters.values()))
        if _small(own):
            with reference.ignoring_rejections():  # it has no f64 form
                return _cleared(own, _cancelled(own, super().run_wide(inputs)))
        return own

    def run_wide(self, inputs: Sequence[Array], keep: Keep | None = None) -> Outputs:
        wide = super().run_wide(inputs, keep)
        own = self.run_with(inputs, list(self.parameters.values()))
        return _cleared(wide, _cancelled(own, wide))

    def nearby_answers(self, inputs: Sequence[Array]) -> list[Outputs]:
        """A gradient jumps where the input of a ReLU crosses zero, and rounding can take it across.

        Two opposite steps of the weights cancel in the gradients, but for such jumps.
        """
        weights, sides = list(self.parameters.values()), []
        if not weights or any(type_of(array) != "f32" for array in weights):
            return []  # a narrow type's own rounding crosses far more of them
        for step in (_STEP, -_STEP):
            rng = np.random.default_rng(0)
            moved = [x * (1 + step * rng.standard_normal(x.shape, np.float32)) for x in weights]
            sides.append(self.run_with(inputs, list(map(np.asarray, moved))))
        own = self.run_with(inputs, weights)
        return [{name: np.asarray(sides[0][name] - own[name] + sides[1][name]) for name in own}]

    def trace_dynamic(self) -> proven.Trace:
        trace = super().trace_dynamic()  # type: ignore[safe-super]
        if not (call := trace.call):
            return trace

        def cleared(inputs: Sequence[Array]) -> list[Array]:
            """With zeros where `run` has them, and the program has next to nothing."""
            own = self.run(inputs)
            found = dict(zip(own, call([*inputs, *self.parameters.values()]), strict=True))
            return list(_cleared(found, [x for x in _small(found) if not own[x].any()]).values())

        return dataclasses.replace(trace, call=cleared)


def name_of(parameter: str) -> str:
    """That of its gradient."""
    return f"grad.{parameter.removeprefix('params.')}"


def loss_of(floats: Mapping[str, Any], ramp: Callable[[Any], Any], widen: Any) -> Any:
    """A model's own loss among its float outputs, or else their squared error against a ramp.

    A plain sum would not do: that of a softmax is constant. `ramp(n)` counts from 0 to n - 1.
    """
    if not floats:
        raise UsageError("#grad needs a loss or other float outputs, and the model gives none")
    own = floats.get(LOSS, next(iter(floats.values())))
    if LOSS in floats or own.ndim == 0:
        return own.mean() if own.ndim else own
    errors = []
    for output in floats.values():
        target = ramp(output.shape[-1]) / output.shape[-1] if output.ndim else 0
        error = widen(output) - target
        errors.append((error * error).mean())
    return sum(errors[1:], errors[0])


def _peak(array: Array) -> float:
    sizes = np.abs(widened(array))
    return float(sizes[np.isfinite(sizes)].max(initial=0))


def _small(outputs: Outputs) -> list[str]:
    peaks = {name: _peak(array) for name, array in outputs.items() if name != LOSS}
    largest = max(peaks.values())
    return [
        name
        for name, peak in peaks.items()
        if peak <= _SMALL.get(type_of(outputs[name]), _SMALL_F32) * largest
        if np.isfinite(outputs[name]).all()
    ]


def _cancelled(own: Outputs, wide: Outputs) -> list[str]:
    """The small gradients that f64 does not bear out. The others are checked as they are."""
    return [
        name
        for name in _small(own)
        if type_of(own[name]) == "f64"
        or _peak(widened(own[name]) - wide[name]) >= max(_peak(own[name]), _peak(wide[name])) / 2
    ]


def _cleared(outputs: Outputs, names: Sequence[str]) -> Outputs:
    return outputs | {name: np.zeros_like(outputs[name]) for name in names}


def save_parameters(model: Model, folder: Path) -> tuple[Tensor, ...]:
    """Every input set names the same files."""
    saved = (
        tensors.save(folder, f"parameter{index}.bin", name, array)
        for index, (name, array) in enumerate(model.parameters.items())
    )
    return tuple(dataclasses.replace(tensor, is_parameter=True) for tensor in saved)


def with_peaks(goldens: Sequence[Tensor], outputs: Outputs) -> tuple[Tensor, ...]:
    """See verify/gradients.py."""
    peaks = (float(f"{_peak(outputs[golden.name]):.3g}") for golden in goldens)
    return tuple(dataclasses.replace(x, peak=y) for x, y in zip(goldens, peaks, strict=True))
