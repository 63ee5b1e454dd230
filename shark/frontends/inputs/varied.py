"""More input sets for a model that is cheap to run.

Two sets show a fault that moves most values. One wrong element behind a ReLU or a max pool, or a
wrong rounding of integers, shows on only a few inputs.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from shark.frontends import seeding
from shark.frontends.inputs.answered import Answered
from shark.frontends.model import Model, Outputs

_MOST_SETS = 16
# Up to these sizes, a call takes less time than starting the runtime does.
_CHEAP_PARAMETERS, _CHEAP_VALUES = 1 << 20, 1 << 16


def seeds(model: Model, first: Answered) -> Sequence[int]:
    """The seeds to draw from. A large model has none."""
    values = sum(array.size for array in (*first.inputs, *first.outputs.values()))
    few_parameters = model.param_count is not None and model.param_count <= _CHEAP_PARAMETERS
    return seeding.VARIED_SEEDS if few_parameters and values <= _CHEAP_VALUES else ()


def apart(kept: Sequence[Answered], candidates: Iterable[Answered]) -> list[Answered]:
    """The candidates to add: each is far from the other sets and from zero, and has no overflow.

    A set whose answer would pass for another's gets its entry refused. So far means at least half
    as far as the nearest two of `kept` and zero are.
    """
    return list(itertools.islice(_apart(kept, candidates), max(0, _MOST_SETS - len(kept))))


def _apart(kept: Sequence[Answered], candidates: Iterable[Answered]) -> Iterator[Answered]:
    first = kept[0].outputs
    known = [{name: np.zeros_like(x) for name, x in first.items()}, *(x.outputs for x in kept)]
    least = min(itertools.starmap(_gap, itertools.combinations(known, 2))) / 2
    for each in candidates:
        far = all(_gap(each.outputs, other) > least for other in known)
        if far and _not_finite(each.outputs) <= _not_finite(first):
            known.append(each.outputs)
            yield each


def _gap(one: Outputs, other: Outputs) -> float:
    """The largest difference between two answers, where both have a number."""
    gaps = [0.0]
    for name, array in one.items():
        if array.shape == other[name].shape:
            with np.errstate(all="ignore"):
                sizes = np.abs(array.astype(np.complex128) - other[name].astype(np.complex128))
            gaps.append(float(sizes[np.isfinite(sizes)].max(initial=0)))
    return max(gaps)


def _not_finite(outputs: Outputs) -> int:
    return sum(int((~np.isfinite(array)).sum()) for array in outputs.values())
