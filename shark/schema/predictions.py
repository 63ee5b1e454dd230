"""Which of a model's outputs holds its predictions, and how they are read from it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shark.schema.agreement import Kind
from shark.schema.entry import InputSet, Tensor
from shark.schema.tensors import Array, is_float, load

# The name of an output that says what it is, the most telling first.
_SCORES = ("logit", "prob|score|class|pred|label")
_VECTORS = ("sentence_embed", "(?<!token_)embed", "hidden_state|token_embed", "pool|feature")
NO_PREDICTION = -1  # where the scores hold a NaN


@dataclass(frozen=True)
class Head:
    kind: Kind
    index: int  # among the goldens
    is_named: bool  # otherwise only its shape suggests that it holds scores


def find_head(outputs: Sequence[Tensor]) -> Head | None:
    if any(output.peak is not None for output in outputs):  # a loss and its gradients
        return None
    for pattern in (*_SCORES, *_VECTORS, ""):
        for index, output in enumerate(outputs):
            kind = _as_vectors(output) if pattern in _VECTORS else _as_scores(output)
            if kind and re.search(pattern, output.name.lower()):
                return Head(kind, index, is_named=bool(pattern))
    return None


def _as_scores(output: Tensor) -> Kind | None:
    """Floats are scores along their last axis. Integers are the classes themselves."""
    shape = output.shape
    if output.type[0] == "c" or 0 in shape:
        return None
    if is_float(output.type):
        if shape[-1:] <= (1,):
            return None
        shape = shape[:-1] or (1,)
    kinds: dict[int, Kind] = {1: "class", 2: "token"}
    return kinds.get(len(shape))


def _as_vectors(output: Tensor) -> Kind | None:
    has_vectors = is_float(output.type) and len(output.shape) > 1 and 0 not in output.shape
    return "embedding" if has_vectors else None


def read_predictions(output: Array, kind: Kind, real: Array | None = None) -> Array:
    """A row for each example: its class, its tokens or its vector.

    Where each token has a vector, it is their mean. `real` tells the tokens from padding.
    """
    if kind == "embedding":
        vectors = output.astype(np.float64)
        if vectors.ndim == 3:
            counted = True if real is None else real[..., None]
            vectors = vectors.sum(axis=1, where=counted)  # a cosine takes no notice of length
        return vectors.reshape(len(vectors), -1)
    if output.dtype.kind in "iub":
        return output.astype(np.int64).reshape(len(output), -1)
    rows = []
    for example in np.atleast_2d(output):
        scores = np.atleast_2d(example).astype(np.float64)
        rows.append(np.where(np.isnan(scores).any(-1), NO_PREDICTION, scores.argmax(-1)))
    return np.stack(rows)


def real_tokens(folder: Path, each: InputSet, shape: Sequence[int]) -> Array | None:
    """Which positions of an output of this shape are no padding, if it has one for each token."""
    inputs = {tensor.name: tensor for tensor in each.inputs}
    is_decoder = "decoder_input_ids" in inputs
    mask = inputs.get("decoder_attention_mask" if is_decoder else "attention_mask")
    if mask and mask.shape == tuple(shape[:2]):
        return np.asarray(load(folder, mask) != 0)
    if is_decoder or not each.examples or each.inputs[0].shape != tuple(shape[:2]):
        return None
    real = np.ones(shape[:2], bool)
    for row, example in enumerate(each.examples):
        real[row, shape[1] - example.padding :] = False
    return real
