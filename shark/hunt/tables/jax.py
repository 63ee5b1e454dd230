"""JAX's primitives, from the harnesses that its own tests use."""

import collections
import random
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import numpy as jnp
from jax._src.internal_test_util.test_harnesses import all_harnesses

from shark.hunt.tables import Role, Sample, Table, choose_type
from shark.schema.hunt import Step
from shark.schema.inputs import TYPE_OF_DTYPE
from shark.schema.tensors import Array


class _Jax(Table):
    framework = "jax"

    def __init__(self) -> None:
        self._calls = {each.fullname: each.dyn_fun for each in all_harnesses}
        self._harnesses: dict[str, list[Any]] = collections.defaultdict(list)
        for each in all_harnesses:
            if each.filter("cpu") and _has_one_answer(each):
                self._harnesses[each.group_name].append(each)

    def operators(self) -> dict[str, int]:
        return {name: 1 + len(some) // 20 for name, some in self._harnesses.items()}

    def sample(self, operator: str, element: str, boldness: float, rng: random.Random) -> Sample:
        by_type = collections.defaultdict(list)
        for each in self._harnesses[operator]:
            by_type[TYPE_OF_DTYPE.get(np.dtype(each.dtype).name, "")].append(each)
        harness = rng.choice(by_type[element or choose_type(by_type, rng)])
        arrays = [jnp.asarray(x) for x in harness.dyn_args_maker(np.random.RandomState(0))]

        def role(array: Any) -> Role:
            # JAX takes an index out of range, and its answer to one is often left open.
            is_data = array.dtype.kind not in "iu" or array.dtype == harness.dtype
            return "data" if is_data else "constant setting"

        return Sample(
            arrays=[np.asarray(each) for each in arrays],
            roles=[role(each) for each in arrays],
            write=lambda names: f'CALLS["{harness.fullname}"]({", ".join(names)})',
            traits=[word for word in harness.name.split("_") if word.isalpha()],
        )

    def answer(self, step: Step, arrays: Sequence[Array], opset: int) -> Array | list[Array]:
        scope: dict[str, Any] = {"CALLS": self._calls, "np": np, "jnp": jnp}
        scope |= {x.name: jnp.asarray(y) for x, y in zip(step.operands, arrays, strict=True)}
        exec("\n".join([*step.constants, f"result = {step.call}"]), scope)
        if isinstance(result := scope["result"], jax.Array):
            return np.asarray(result)
        return [np.asarray(each) for each in result]


def _has_one_answer(harness: Any) -> bool:
    """A general reduction may use its first value any number of times, and at other sizes a
    promise that indices are in bounds is broken.
    """
    promises = harness.params.get("mode") == jax.lax.GatherScatterMode.PROMISE_IN_BOUNDS
    return harness.group_name not in ("approx_top_k", "reduce") and not promises


TABLE = _Jax()
