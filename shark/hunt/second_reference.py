"""Whether a second reference bears out the goldens that IREE missed. It runs in a worker."""

from pathlib import Path

import numpy as np

from shark.frontends import reference
from shark.frontends.inputs.prepare import prepared_model
from shark.frontends.protocol import Request
from shark.hunt.tables import table_of
from shark.schema import tensors
from shark.schema.entry import InputSet


def doubt(request: Request, entry: Path, failed: InputSet, tolerance: float) -> str:
    """Why that set's goldens cannot be trusted. Empty if they can."""
    model = prepared_model(request)
    inputs = [tensors.load(entry, each) for each in failed.inputs]
    if model.why_undefined(inputs):
        return "the specification leaves the answer open"
    with reference.ignoring_rejections(), np.errstate(all="ignore"):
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
    return "the second reference does not take the inputs"
