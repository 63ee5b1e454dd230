"""Whether a second reference bears out the goldens that IREE missed. It runs in a worker."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from shark.frontends import reference
from shark.frontends.inputs.prepare import prepared_model
from shark.frontends.protocol import Request
from shark.hunt.tables import table_of
from shark.schema import tensors
from shark.schema.entry import InputSet
from shark.schema.hunt import Chain
from shark.schema.tensors import Array


def doubt(request: Request, entry: Path, chain: Chain, failed: InputSet, tolerance: float) -> str:
    """Why that set's goldens cannot be trusted, if so. It raises if there is no second answer."""
    model = prepared_model(request)
    inputs = [tensors.load(entry, each) for each in failed.inputs]
    with reference.catching_rejections(), np.errstate(all="ignore"):
        if failed.ring != "extreme" and _passes_on_odd_values(chain, inputs):
            return "one step gives the next a NaN or an infinity, which each is tried on alone"
        second = table_of(request.framework).second_answer(model, inputs)
        for stored, other in zip(failed.goldens, second.values(), strict=True):
            golden, other = tensors.widened(tensors.load(entry, stored)), tensors.widened(other)
            if golden.dtype.kind in "iub":
                agrees = np.array_equal(golden, other)
            else:
                agrees = golden.shape == other.shape and np.allclose(
                    golden, other, tolerance / 2, tolerance / 2, equal_nan=True
                )
            if not agrees:
                return "the framework and the second reference disagree"
    return ""


def _passes_on_odd_values(chain: Chain, inputs: Sequence[Array]) -> bool:
    table = table_of(chain.framework)
    arrays = {each.name: array for each, array in zip(chain.inputs, inputs, strict=True)}
    for step in chain.steps[:-1]:
        arrays |= table.results(step, arrays, chain.opset)
        if reference.odd_values(arrays[step.results[0].name]):
            return True
    return False
