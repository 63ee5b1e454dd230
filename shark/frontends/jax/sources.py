"""The one kind of source that loads into JAX: a recipe."""

import os
from pathlib import Path

from shark.errors import UsageError
from shark.frontends.jax.model import JaxModel
from shark.frontends.model import call_recipe
from shark.schema.source import Source


def load(source: Source, path: Path) -> JaxModel:
    # XLA reads these as the recipe makes its first array. IREE may need the same GPU's memory.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if threads := os.environ.get("OMP_NUM_THREADS"):
        os.environ["PJRT_NPROC"] = threads
    function, example = call_recipe(source)
    if not callable(function):
        raise UsageError(
            f"expected {source.name} to return a function and its example inputs, "
            f"found a {type(function).__name__} in the function's place"
        )
    return JaxModel(function, example)
