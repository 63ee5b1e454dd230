"""What a torch module keeps from one call to the next, found by calling it."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from shark.errors import StageError
from shark.frontends.proven import same_answers
from shark.frontends.torch import eager, tracing
from shark.frontends.torch.tracing import Forward, Slot
from shark.schema.tensors import Array

_CALLS = 6
_MUCH_LATER = 1_000_003  # for a count of calls
_MODULES_OWN = frozenset(vars(torch.nn.Module()))


@dataclass(frozen=True)
class Attribute:
    table: dict[str, Any]
    leaves: list[Any]
    structure: Any

    @property
    def shapes(self) -> tuple[Any, ...] | None:
        """None unless it holds tensors alone."""
        if not self.leaves or not all(map(torch.is_tensor, self.leaves)):
            return None
        return self.structure, [(x.shape, x.dtype) for x in self.leaves]


@dataclass(frozen=True)
class Change:
    name: str
    before: Attribute | None  # None if the call made it
    after: Attribute


@contextlib.contextmanager
def noting_changes(module: Any) -> Iterator[list[Change]]:
    """On the way out they are undone, and the list is filled."""
    before, changes = _attributes(module), list[Change]()
    with eager.keeping_state(module) as was_written:
        yield changes
        changes += [
            Change(name, before.get(name), after)
            for name, after in _attributes(module).items()
            if name not in before
            or before[name].structure != after.structure
            or not all(map(_is_same, before[name].leaves, after.leaves))
            or any(map(was_written, after.leaves))
        ]


def _attributes(module: Any) -> dict[str, Attribute]:
    found = {}
    for path, layer in module.named_modules():
        for table in (vars(layer), layer._buffers, layer._parameters):
            for key in table.keys() - _MODULES_OWN:
                name = f"{path}.{key}".removeprefix(".")
                found[name] = Attribute(table, *pytree.tree_flatten(table[key]))
    return dict(sorted(found.items()))


def _is_same(one: Any, other: Any) -> bool:
    plain = all(isinstance(x, int | float | str) for x in (one, other))
    return one is other or (plain and one == other)


def slots_for(
    module: Any, call: Forward, changes: Sequence[Change], inputs: Sequence[Array]
) -> list[Slot]:
    """What an export must hold to give the module's answers, call after call."""
    steady, from_zeros = [], []
    for change in changes:
        before, after = change.before, change.after
        if before and after.shapes and before.shapes == after.shapes:
            first = [tensor.detach().clone() for tensor in before.leaves]
            steady.append(Slot(change.name, after.table, after.structure.unflatten(first)))
        elif after.shapes and all(x is None for x in (before.leaves if before else ())):
            # A state that starts as None most often stands for zeros.
            zeros = [torch.zeros_like(tensor) for tensor in after.leaves]
            from_zeros.append(Slot(change.name, after.table, after.structure.unflatten(zeros)))
    calls = list(_answers(module, call, changes, inputs))
    for slots in [steady, steady + from_zeros] if from_zeros else [steady]:
        with eager.keeping_state(module):
            program = tracing.trace(module, call, slots, inputs).run_decompositions({})
        if _gives(program.module(), calls):
            needed = _buffers_behind_outputs(program)
            return [
                dataclasses.replace(x, carried=bool(needed & tracing.buffers_of(x).keys()))
                for x in slots
            ]
    raise _refusal(changes, steady)


def _answers(
    module: Any, call: Forward, changes: Sequence[Change], inputs: Sequence[Array]
) -> list[tuple[Sequence[Array], list[Array]]]:
    """Consecutive calls on different inputs, for as long as the module takes them."""
    found: list[tuple[Sequence[Array], list[Array]]] = []
    with eager.keeping_state(module):
        for number in range(_CALLS + 1):
            if number == _CALLS:
                for change in changes:
                    key = change.name.rpartition(".")[2]
                    if type(change.after.table.get(key)) in (int, float):
                        change.after.table[key] += _MUCH_LATER
            varied = [_varied(array, number) for array in inputs]
            try:
                found.append((varied, _run(call, varied)))
            except (RuntimeError, LookupError, ValueError, AssertionError):
                break
    return found


def _varied(array: Array, number: int) -> Array:
    """Other values of the same kind."""
    moved = np.roll(array, number) if array.ndim else array
    if array.dtype.kind in "iub":
        return moved
    return np.asarray(moved * (1 - number / 16)).astype(array.dtype)


def _run(call: Forward, inputs: Sequence[Array]) -> list[Array]:
    with eager.as_written():
        return [eager.to_numpy(x).copy() for x in call(*map(eager.to_torch, inputs))]


def _gives(exported: Any, calls: Sequence[tuple[Sequence[Array], list[Array]]]) -> bool:
    with eager.keeping_state(exported):
        return all(same_answers(wanted, _run(exported, inputs)) for inputs, wanted in calls)


def _buffers_behind_outputs(program: Any) -> set[str]:
    """Those that an output depends on, in this call or in a later one."""
    signature, nodes = program.graph_signature, {x.name: x for x in program.graph.nodes}
    updates = {buffer: nodes[name] for name, buffer in signature.buffers_to_mutate.items()}
    seen, waiting = set(), [nodes[name] for name in signature.user_outputs if name in nodes]
    while waiting:
        node = waiting.pop()
        if node.name not in seen:
            seen.add(node.name)
            waiting += node.all_input_nodes
            if update := updates.get(signature.inputs_to_buffers.get(node.name)):
                waiting.append(update)
    return {buffer for name, buffer in signature.inputs_to_buffers.items() if name in seen}


def _refusal(changes: Sequence[Change], steady: Sequence[Slot]) -> StageError:
    others = [change for change in changes if change.name not in (x.name for x in steady)]
    causes = ", ".join(itertools.islice(_causes(others or changes), 3))
    return StageError(
        f"the model is refused, since its export would drop an update of its state: {causes}",
        "setup",
        advice=["keep state in tensors of one shape, or pass it in and return it"],
    )


def _causes(changes: Sequence[Change]) -> Iterator[str]:
    for change in changes:
        before = change.before
        if not any(map(torch.is_tensor, change.after.leaves)):
            yield f"self.{change.name} is not a tensor"
        elif not before or not any(map(torch.is_tensor, before.leaves)):
            yield f"self.{change.name} holds no tensor until the first call"
        elif before.shapes != change.after.shapes:
            yield f"self.{change.name} changes its shape or type"
        else:
            yield f"torch.export does not see self.{change.name} change"
