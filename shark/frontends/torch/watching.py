"""What goes on inside a run of a torch model: its branches, its comparisons and its choices."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree
from torch.utils.weak import WeakIdKeyDictionary

from shark.frontends.conditions import IF_WAYS, NO_TRIPS, SOME_TRIPS, branch_name, inside
from shark.frontends.model import Choice
from shark.frontends.torch import undefined
from shark.frontends.torch.eager import Intercepting, to_numpy
from shark.frontends.watch import Watch, has_near_ties

_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_LIMITS = ("clamp", "clamp_min", "clamp_max", "maximum", "minimum", "hardtanh", "threshold")
_POOLS = {
    **{f"max_pool{rank}d_with_indices": rank for rank in (2, 3)},
    **{f"adaptive_max_pool{rank}d": rank for rank in (2, 3)},
}
# Each returns indices as its last result, in the forms that return any.
_CHOICES = (
    *("topk", "sort", "argmax", "argmin", "max", "min", "kthvalue", "median", "nanmedian"),
    *("mode", "cummax", "cummin", *_POOLS),
)
_KEEP_INDICES = (
    "_to_copy",
    "clone",
    "alias",
    "detach",
    "view",
    "squeeze",
    "unsqueeze",
    "slice",
    "flip",
)


@dataclass
class _Picked:
    keys: Any
    axis: int
    indices: Any  # as the operator gave them
    is_used: bool = False


class Watching(Intercepting):
    """With `exploring`, it also looks into the branches that the run does not take."""

    def __init__(self, inputs: Sequence[Any], *, exploring: bool = False) -> None:
        super().__init__()
        self.taken: set[str] = set()
        self.branches: dict[str, None] = {}
        self.undefined, self.may_be_undefined = "", False
        self._exploring, self._go_round = exploring, Watch(inputs).go_round
        self._scope, self._count = "", 0  # the branch that it is in, and that one's conditions
        self._constants: dict[float, bool] = {}  # true for those of conditions
        self._picks: list[_Picked] = []
        self._varying = WeakIdKeyDictionary(dict.fromkeys(inputs, True))
        self._holding = WeakIdKeyDictionary()  # each tensor that holds a pick's indices

    @property
    def constants(self) -> list[float]:
        return sorted(self._constants, key=lambda number: not self._constants[number])

    def choices(self, outputs: Mapping[str, Any]) -> list[Choice]:
        """Those whose indices were used. Their values are the same, whichever way a tie goes."""
        found = []
        for pick in self._picks:
            named = {name: x for name, x in outputs.items() if self._holding.get(x) is pick}
            shape = [*pick.keys.shape[: pick.axis], -1, *pick.keys.shape[pick.axis + 1 :]]
            if pick.is_used or named:
                fitting = {name: x for name, x in named.items() if _fits(x, pick)}
                for name, indices in (fitting or {"": pick.indices}).items():
                    picked = to_numpy(indices.reshape(shape))
                    found.append(Choice(to_numpy(pick.keys), pick.axis, picked, name))
        return found

    def operator(self, op: Any, args: Any, options: dict[str, Any]) -> Any:
        operands = [x for x in pytree.tree_leaves((args, options)) if torch.is_tensor(x)]
        result = op(*args, **options)
        if any(x in self._varying for x in operands):
            if risk := undefined.check_for(op, args, options):
                cause, applies = risk
                self.may_be_undefined = True
                self.undefined = self.undefined or (cause if applies(*args, **options) else "")
            self._varying.update(
                (x, True) for x in pytree.tree_leaves(result) if torch.is_tensor(x)
            )
            self._note_constants(op, [*args, *options.values()], result)
        for pick in (self._holding[x] for x in operands if x in self._holding):
            if _still_indices(op, args, result, pick):
                self._holding[result] = pick
            else:
                pick.is_used = True
        if (indices := _indices_in(op, args, options, result)) is not None:
            keys, axis = _along_one_axis(op, args, options)
            self._picks.append(_Picked(keys.clone(), axis, indices.clone()))
            self._holding[indices] = self._picks[-1]
        return result

    def _note_constants(self, op: Any, arguments: Sequence[Any], result: Any) -> None:
        name = op.overloadpacket.__name__.removesuffix("_")
        if name not in (*_COMPARISONS, *_LIMITS):
            return
        for each in arguments:
            is_scalar = torch.is_tensor(each) and each.numel() == 1 and each not in self._varying
            number = each.item() if is_scalar else each
            if type(number) in (int, float) and math.isfinite(number):
                decides = name in _COMPARISONS and result.numel() == 1
                self._constants[number] = decides or self._constants.get(number, False)

    def cond(self, condition: Any, ways: Sequence[Any], operands: Sequence[Any]) -> Any:
        name = self._next_name("cond")
        self.branches |= dict.fromkeys(branch_name(name, way) for way in IF_WAYS)
        chosen, names = int(bool(condition)), IF_WAYS[::-1]
        self._explore(name, names[1 - chosen], ways[1 - chosen], operands)
        return self._take(name, names[chosen], ways[chosen], operands)

    def while_loop(self, goes_on: Any, body: Any, carried: Any, fixed: Sequence[Any]) -> Any:
        name, self.may_be_undefined = self._next_name("while_loop"), True
        self.branches[branch_name(name, SOME_TRIPS)] = None
        first, trips = goes_on(*carried, *fixed), 0
        if torch.is_tensor(first) and first in self._varying:
            self.branches[branch_name(name, NO_TRIPS)] = None
        if not first:
            self.taken.add(branch_name(name, NO_TRIPS))
            self._explore(name, SOME_TRIPS, body, [*carried, *fixed])
        while goes_on(*carried, *fixed):
            carried, trips = self._take(name, SOME_TRIPS, body, [*carried, *fixed]), trips + 1
            self._go_round(trips)
        return tuple(carried)

    def _next_name(self, kind: str) -> str:
        self._count += 1
        return f"{self._scope}{kind} {self._count}"

    def _take(self, name: str, way: str, body: Callable[..., Any], operands: Any) -> Any:
        self.taken.add(branch_name(name, way))
        with self._inside(name, way):
            return body(*operands)

    def _explore(self, name: str, way: str, body: Callable[..., Any], operands: Any) -> None:
        if self._exploring:
            # The condition may be there to keep these very values out, even from a loop.
            with (
                contextlib.suppress(RuntimeError, LookupError, OverflowError),
                self._inside(name, way),
            ):
                body(*pytree.tree_map_only(torch.Tensor, torch.clone, operands))

    @contextlib.contextmanager
    def _inside(self, name: str, way: str) -> Iterator[None]:
        outer = self._scope, self._count
        self._scope, self._count = inside(name, way), 0
        try:
            yield
        finally:
            self._scope, self._count = outer


class OtherTies(Intercepting):
    """Makes each choice again, among ranks that put equal values in another order."""

    def operator(self, op: Any, args: Any, options: dict[str, Any]) -> Any:
        result = op(*args, **options)
        own = _indices_in(op, args, options, result)
        if own is None or args[0].isnan().any():
            return result
        others = _other_indices(op, args, options)
        other = next((each for each in others if not torch.equal(each, own)), own)
        return other if torch.is_tensor(result) else (result[0], other)


def _other_indices(op: Any, args: Any, options: dict[str, Any]) -> Iterator[Any]:
    keys, *rest = args
    if op.overloadpacket is torch.ops.aten.mode:  # it counts equal values, which ranks are not
        axis = _along_one_axis(op, args, options)[1]
        yield keys.size(axis) - 1 - op(keys.flip(axis), *rest, **options)[1]
        return
    places = torch.arange(keys.numel())
    shuffled = torch.from_numpy(np.random.default_rng(0).permutation(keys.numel()))
    for order in (places.flip(0), places, shuffled):
        ranks = torch.empty(keys.numel(), dtype=torch.float64)
        ranks[order[keys.flatten()[order].argsort(stable=True)]] = places.double()
        yield pytree.tree_leaves(op(ranks.reshape(keys.shape), *rest, **options))[-1]


def _indices_in(op: Any, args: Any, options: dict[str, Any], result: Any) -> Any:
    """None unless it is a choice."""
    name = op.overloadpacket.__name__
    if name not in _CHOICES or not (args[0].ndim and args[0].numel()):
        return None
    if options.get("stable"):
        keys, axis = _along_one_axis(op, args, options)
        if not has_near_ties(to_numpy(keys), axis):
            return None
    if name.startswith("arg"):
        return result
    return None if torch.is_tensor(result) else result[1]


def _along_one_axis(op: Any, args: Any, options: dict[str, Any]) -> tuple[Any, int]:
    """The keys, shaped so that the indices point along one axis, and that axis."""
    keys = args[0]
    if rank := _POOLS.get(op.overloadpacket.__name__):
        return keys.flatten(-rank), keys.ndim - rank
    given = {x.name: x.default_value for x in op._schema.arguments}
    given |= dict(zip(given, args, strict=False)) | options
    return (keys.flatten(), 0) if given["dim"] is None else (keys, given["dim"] % keys.ndim)


def _still_indices(op: Any, args: Any, result: Any, pick: _Picked) -> bool:
    """Indices still point at their keys after a cast, or a slice or a flip along their axis."""
    name = op.overloadpacket.__name__
    if name == "flip" and [x % result.ndim for x in args[1]] != [pick.axis]:
        return False
    return name in _KEEP_INDICES and _fits(result, pick)


def _fits(indices: Any, pick: _Picked) -> bool:
    """Whether they have the keys' shape, but for the chosen axis, which they may lack."""
    shape, axis = pick.keys.shape, pick.axis
    others = indices.shape[:axis] + indices.shape[axis + 1 :]
    fits = shape[:axis] + shape[axis + 1 :] in (indices.shape, others)
    return fits and indices.dtype in (torch.int32, torch.int64) and indices.numel() > 0
