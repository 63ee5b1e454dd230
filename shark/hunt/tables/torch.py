"""torch's operators, from the OpInfo database that its own tests use."""

import collections
import contextlib
import itertools
import math
import random
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from shark.frontends.torch.eager import to_numpy, to_torch
from shark.hunt.tables import Role, Sample, Table, choose_type
from shark.schema.hunt import Step
from shark.schema.inputs import TYPE_OF_DTYPE, TYPES
from shark.schema.tensors import Array

_MOST_SAMPLES = 300


class _Name(str):
    """Stands in a call for a tensor, and is written without quotes."""

    def __repr__(self) -> str:
        return str(self)


class _Torch(Table):
    framework = "torch"

    def __init__(self) -> None:
        torch.set_num_threads(1)  # or a server that has loaded the table could not fork
        from torch.testing._internal.common_methods_invocations import op_db

        self._samples: dict[tuple[str, str], list[Any]] = {}
        self._infos = collections.defaultdict(list)
        for info in op_db:
            if not info.has_nondeterministic_output and info.supported_dtypes("cpu"):
                self._infos[info.name].append(info)

    def operators(self) -> dict[str, int]:
        def ways(name: str, info: Any) -> int:
            is_pointwise = "Ufunc" in type(info).__name__
            return 1 if is_pointwise else 4 if name.startswith("nn.functional") else 2

        return {name: sum(ways(name, x) for x in infos) for name, infos in self._infos.items()}

    def sample(self, operator: str, element: str, boldness: float, rng: random.Random) -> Sample:
        info = rng.choice(self._infos[operator])
        dtypes = (str(each).removeprefix("torch.") for each in info.supported_dtypes("cpu"))
        element = element or choose_type({TYPE_OF_DTYPE.get(each, "") for each in dtypes}, rng)
        dtype = getattr(torch, TYPES[element])
        if (place := (info.full_name, element)) not in self._samples:
            self._samples[place] = _samples(info, dtype)
        given = rng.choice(self._samples[place])
        leaves, tree = pytree.tree_flatten(([given.input, *given.args], given.kwargs))
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        # The table's own function may be a wrapper, so the call is written as a user would.
        is_function = hasattr(torch, operator.partition(".")[0])
        is_method = hasattr(torch.Tensor, operator) and (not is_function or rng.random() < 0.5)

        def write(names: Sequence[str]) -> str:
            left = map(_Name, names)
            named = [next(left) if isinstance(x, torch.Tensor) else x for x in leaves]
            positional, keywords = tree.unflatten(named)
            words = [*map(repr, positional), *(f"{key}={x!r}" for key, x in keywords.items())]
            owner = words.pop(0) if is_method else "torch" if is_function else "torch.ops.aten"
            is_property = is_method and not callable(getattr(torch.Tensor, operator))
            return f"{owner}.{operator}" + ("" if is_property else f"({', '.join(words)})")

        def role(tensor: Any) -> Role:
            is_data = tensor.is_floating_point() or tensor.dtype in (dtype, torch.bool)
            return "data" if is_data else "setting"

        settings = [*enumerate(given.args, 1), *given.kwargs.items()]
        return Sample(
            arrays=[to_numpy(each) for each in tensors],
            roles=[role(each) for each in tensors],
            write=write,
            traits=[f"{key}={_kind_of(value)}" for key, value in settings],
        )

    def answer(self, step: Step, arrays: Sequence[Array], opset: int) -> Array | list[Array]:
        scope = {"torch": torch, "np": np, "inf": math.inf, "nan": math.nan}
        scope |= {x.name: to_torch(y.copy()) for x, y in zip(step.operands, arrays, strict=True)}
        exec("\n".join([*step.constants, f"result = {step.call}"]), scope)
        result = scope["result"]
        return list(map(to_numpy, result)) if isinstance(result, tuple | list) else to_numpy(result)


def _samples(info: Any, dtype: Any) -> list[Any]:
    """Those with no empty tensor. A few tables fail part of the way through."""
    found = []
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)
    with contextlib.suppress(Exception):
        # `sample_inputs` would spend most of a draw's time in looking for the test that calls it.
        samples = info.sample_inputs_func(info, "cpu", dtype, False)
        for each in itertools.islice(samples, _MOST_SAMPLES):
            leaves = pytree.tree_leaves((each.input, each.args, each.kwargs))
            if all(x.numel() for x in leaves if isinstance(x, torch.Tensor)):
                found.append(each)
    return found


def _kind_of(value: Any) -> str:
    is_setting = isinstance(value, bool | int | str | None | torch.dtype)
    return str(value) if is_setting else type(value).__name__


TABLE = _Torch()
