"""How far rounding, and the order of ties, move a framework's own answers.

Rounding is measured against the model in f64, and against itself on inputs that are changed in
their last bits. The second shows where the framework is exact by luck, as a norm of a flat row is.
"""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Sequence

import numpy as np

from shark.errors import UsageError
from shark.frontends import reference
from shark.frontends.inputs.sets import SetWithOutputs
from shark.frontends.model import Choice, Model, Outputs
from shark.schema.entry import Ring, Rounding
from shark.schema.inputs import InputSpec
from shark.schema.tensors import Array, blocks, is_float, type_of, widened

_LAST_BITS = {"f16": 2**-10, "bf16": 2**-7, "f64": 2**-51}
_F32_BITS, _QUANTISED_BITS = 2**-22, 2**-12  # the second is enough to move some values by a step
_MOST_RELATIVE = 1e-4  # an error above this share of its value is counted as an absolute one
_TRIALS, _MANY_VALUES = 3, 1 << 12  # an answer with many values needs only one trial
_FAR, _VERY_FAR = 1e-4, 1e-2  # from an answer in f32 to one in f64, as shares of it


def measure(
    model: Model, sequence: Sequence[SetWithOutputs]
) -> dict[SetWithOutputs, SetWithOutputs]:
    """Each set with its rounding and ties, less the edge sets that have no stable answer.

    For a model with state they are consecutive calls, and their outputs must be those.
    """
    with model.keeping_state():
        looks = [_look_inside(model, each) for each in sequence]
    most = max(_trials(model, each, look) for each, look in zip(sequence, looks, strict=True))
    for trial in range(most):
        with model.keeping_state():
            for each, look in zip(sequence, looks, strict=True):
                is_wanted = trial < _trials(model, each, look)
                if is_wanted or model.stateful:
                    share = nudge_share(model, each.inputs, each.ring) if is_wanted else 0
                    inputs = nudged(model.spec, each.inputs, trial, share)
                    look.nudged.append(_attempt(model.run, inputs))
    measured = {}
    for each, look in zip(sequence, looks, strict=True):
        if each.ring == "typical" or look.is_stable(each):
            measured[each] = look.applied_to(each)
        elif model.stateful:  # the calls after it would start from another state
            break
    return measured


@dataclasses.dataclass
class _Look:
    """Other answers to one set. None is for inputs that the framework refused."""

    wide: Outputs | None = None
    other_ties: Outputs | None = None
    choices: Sequence[Choice] = ()
    nudged: list[Outputs | None] = dataclasses.field(default_factory=list)

    def is_stable(self, each: SetWithOutputs) -> bool:
        """Whether rounding leaves its shapes, and its NaNs and infinities, as they are."""
        others = [*self.nudged, *([self.wide] if self.wide else [])]
        return all(
            other and all(_is_alike(x, other.get(name)) for name, x in each.outputs.items())
            for other in others
        )

    def applied_to(self, each: SetWithOutputs) -> SetWithOutputs:
        ranked = {choice.output: choice for choice in self.choices if choice.output}
        rounding = {
            name: self._rounding(name, own, ranked.get(name)) for name, own in each.outputs.items()
        }
        return dataclasses.replace(each, rounding=rounding, choices=tuple(ranked.values()))

    def _rounding(self, name: str, own: Array, choice: Choice | None) -> Rounding:
        answers = [x for x in (*self.nudged, self.wide) if x and name in x]
        others = [x[name] for x in answers if x[name].shape == own.shape]
        if choice:
            return rounding_of(_picked(choice, own), [_picked(choice, x) for x in others])
        if self.other_ties and not reference.same(own, self.other_ties[name], 1e-5):
            return Rounding(any_answer=True)
        return rounding_of(own, others)


def _look_inside(model: Model, each: SetWithOutputs) -> _Look:
    """Leaves a model that has state as the call does."""
    look, inputs = _Look(), each.inputs
    keeping = model.keeping_state if model.stateful else contextlib.nullcontext
    if not each.outputs:
        return look
    if not model.bit_true:
        with keeping(), contextlib.suppress(UsageError):  # it has no wider form
            look.wide = _attempt(model.run_unrounded, inputs)
    if look.wide and not _differs_by_rounding(model, each, look.wide):
        look.wide = None
    with keeping(), reference.ignoring_rejections():
        look.nudged += model.nearby_answers(inputs)
        look.choices = model.observe(inputs).choices
    if look.choices:
        with keeping():
            look.other_ties = _attempt(model.run_with_other_ties, inputs)
    if model.stateful:
        model.run(inputs)
    return look


def _differs_by_rounding(model: Model, each: SetWithOutputs, wide: Outputs) -> bool:
    """The f64 answer may come from other code, with bugs of its own, and would then excuse IREE's.

    Two opposite changes of the inputs cancel in the answer, but for its rounding.
    """
    arrays = (*each.inputs, *each.outputs.values())
    if model.quantised or any(type_of(array) in ("f16", "bf16") for array in arrays):
        return True
    if any(x.shape != wide[name].shape for name, x in each.outputs.items()):
        return False
    far = {name: rounding_of(x, [wide[name]]).overall for name, x in each.outputs.items()}
    if max(far.values()) < _FAR:
        return True
    if all(array.dtype.kind in "iub" for array in each.inputs):
        return max(far.values()) < _VERY_FAR
    sides = []
    for share in (_QUANTISED_BITS, -_QUANTISED_BITS):
        with model.keeping_state():
            sides.append(_attempt(model.run, nudged(model.spec, each.inputs, 0, share)))
    for name, own in each.outputs.items():
        both = [x[name] for x in sides if x and _is_alike(own, x[name])]
        if far[name] >= _FAR and len(both) == 2:
            with np.errstate(all="ignore"):
                middle = widened(both[0]) / 2 + widened(both[1]) / 2
            if rounding_of(own, [middle]).overall < far[name] / 30:
                return False
    return True


def _attempt(run: Callable[[Sequence[Array]], Outputs], inputs: Sequence[Array]) -> Outputs | None:
    with reference.ignoring_rejections(), np.errstate(all="ignore"):
        return run(inputs)
    return None


def _trials(model: Model, each: SetWithOutputs, look: _Look) -> int:
    """How many nudged runs. A nudge to a narrow type is large, so a typical set does without."""
    types = {type_of(array) for array in each.inputs if array.dtype.kind not in "iub"}
    has_better = each.ring == "typical" and look.wide and types <= {"f16", "bf16"}
    if (
        (each.exact and not model.quantised)
        or model.bit_true
        or not types
        or not each.outputs
        or has_better
    ):
        return 0
    return 1 if min(x.size for x in each.outputs.values()) >= _MANY_VALUES else _TRIALS


def nudge_share(model: Model, inputs: Sequence[Array], ring: Ring) -> float:
    """A few last bits. On an edge set, as many as a sum of all its values may lose."""
    floats = (type_of(array) for array in inputs if array.dtype.kind not in "iub")
    share = max((_LAST_BITS.get(element, _F32_BITS) for element in floats), default=0)
    if model.quantised:
        return max(share, _QUANTISED_BITS)
    if ring == "typical" or share > _F32_BITS:
        return share
    return share * max(1, math.sqrt(max(array.size for array in inputs)) / 16)


def nudged(spec: InputSpec, inputs: Sequence[Array], seed: int, share: float) -> list[Array]:
    """Each float changed by about that share of itself, or of the typical value where it is 0."""
    rng, changed = np.random.default_rng(seed), []
    for tensor, array in zip(spec.tensors, inputs, strict=True):
        is_setting = tensor.mask or tensor.values or array.dtype.kind in "iub"
        if share and not is_setting and array.size:
            values = widened(array)
            steps = share * rng.choice((-1.5, -1, 0.5, 1, 1.5, 2), array.shape)
            has_signs = is_float(tensor.type) and (values < 0).any()
            with np.errstate(all="ignore"):
                at_zero = steps if has_signs else np.abs(steps)
                array = np.where(values == 0, at_zero, values * (1 + steps)).astype(array.dtype)
        changed.append(array)
    return changed


def _is_alike(own: Array, other: Array | None) -> bool:
    if other is None or other.shape != own.shape:
        return False
    if own.dtype.kind in "iub":
        return True
    return all(
        np.array_equal(np.isfinite(a), np.isfinite(b)) and np.array_equal(np.isnan(a), np.isnan(b))
        for a, b in blocks(own, other)
    )


def _picked(choice: Choice, indices: Array) -> Array:
    """The values that some indices point at."""
    keys, axis = choice.keys, choice.axis
    places = indices.reshape(*keys.shape[:axis], -1, *keys.shape[axis:][1:]).astype(np.int64)
    return np.take_along_axis(keys, places.clip(0, keys.shape[axis] - 1), axis)


def rounding_of(own: Array, others: Sequence[Array]) -> Rounding:
    """The least that covers the distance from the framework's answer to each of the others.

    Part of it is relative, so that one huge value does not excuse errors in all the small ones.
    """
    absolute = relative = overall = 0.0
    for other in others:
        signal = noise = 0.0
        for block, other_block in blocks(own, other):
            with np.errstate(all="ignore"):
                kind = np.complex128 if own.dtype.kind == "c" else np.float64
                sizes = np.abs(block.astype(kind))
                errors = np.abs(block.astype(kind) - other_block.astype(kind))
                sizes, errors = sizes[np.isfinite(errors)], errors[np.isfinite(errors)]
                is_small = errors <= _MOST_RELATIVE * sizes
                shares = errors[is_small & (sizes > 1)] / sizes[is_small & (sizes > 1)]
                relative = max(relative, float(shares.max(initial=0)))
                absolute = max(absolute, float(errors[~is_small | (sizes <= 1)].max(initial=0)))
                signal, noise = signal + float(sizes @ sizes), noise + float(errors @ errors)
        if noise:
            overall = max(overall, math.sqrt(noise / signal) if 0 < signal < math.inf else 1)
    short = [float(f"{min(x, 1e300):.3g}") for x in (absolute, relative, overall)]
    return Rounding(absolute=short[0], relative=short[1], overall=short[2])
