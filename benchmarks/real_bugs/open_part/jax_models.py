"""JAX recipes. The file is copied to where the suite runs, so it imports nothing from here."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

Recipe = tuple[Callable[..., jax.Array], tuple[np.ndarray, ...]]


def _noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape).astype("f4")


def cube_root() -> Recipe:
    return lambda x: jnp.cbrt(x), (_noise(4, 8),)


def stable_ranking() -> Recipe:
    return lambda scores: jnp.argsort(scores, stable=True), (_noise(4, 8),)


def trajectory_gradient() -> Recipe:
    def loss(steps: jax.Array) -> jax.Array:
        return (jnp.cumsum(steps, axis=0) ** 2).sum()

    return jax.grad(loss), (_noise(20, 3),)


def byte_product() -> Recipe:
    def product(left: jax.Array, right: jax.Array) -> jax.Array:
        return jnp.dot(left, right, preferred_element_type=jnp.int32)

    draw = np.random.default_rng(0).integers
    return product, (draw(0, 256, (5, 8), "u1"), draw(0, 256, (8, 3), "u1"))
