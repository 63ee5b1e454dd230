"""JAX recipes. The file is copied to where the suite runs, so it imports nothing from here."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

Recipe = tuple[Callable[..., jax.Array], tuple[np.ndarray, ...]]


def _noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape).astype("f4")


def clipped_lookup() -> Recipe:
    def lookup(table: jax.Array, ids: jax.Array) -> jax.Array:
        return jnp.take(table, ids, axis=0, mode="clip")

    return lookup, (_noise(5, 8), np.int32([0, 3, 1, 4]))
