"""A function's dataflow as plain values, the parts that can be cut out of it, and its editor.

The editor's child process runs the other files, since MLIR's bindings can crash.
"""

import math
import sys
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import msgspec

from shark.errors import SharkError
from shark.frontends.protocol import PACKAGE_HOME
from shark.schema.entry import Tensor
from shark.system import process

# A value is (the position of its operation in the function, which result). An argument's is -1.
Value = tuple[int, int]

# An integer tensor with no more elements than this is likely a shape, which must stay visible.
_SHAPE_ELEMENTS = 8


@dataclass(frozen=True)
class TensorType:
    """Of a tensor that IREE's tools can pass in and out."""

    element: str
    dims: tuple[int | None, ...]  # None where a size is dynamic

    @property
    def may_be_shape(self) -> bool:
        if len(self.dims) > 1 or None in self.dims or self.element not in ("i32", "i64"):
            return False
        return math.prod(size or 0 for size in self.dims) <= _SHAPE_ELEMENTS

    def holds(self, tensor: Tensor) -> bool:
        same_element = self.element.lstrip("u") == tensor.type.lstrip("u")
        if not same_element or len(self.dims) != len(tensor.shape):
            return False
        return all(dim in (None, size) for dim, size in zip(self.dims, tensor.shape, strict=True))


@dataclass(frozen=True)
class Op:
    """An operation of the function's own block, with whatever is nested in it."""

    name: str
    operands: tuple[Value, ...]
    results: tuple[TensorType | None, ...]  # None: no tensor, or one that is not all written
    computes: bool  # it is more than a constant, a size or a cast
    weight: bool  # it gives stored numbers, which are not all alike
    places: tuple[str, ...]  # the names and source lines in its location
    layer: str
    needs: tuple[int, ...] = ()  # where it reads the module's state: the operations that write it


@dataclass(frozen=True)
class Cut:
    """Some operations as a function of their own."""

    ops: tuple[int, ...]
    sources: tuple[Value, ...]  # its arguments
    outputs: tuple[Value, ...]


@dataclass(frozen=True)
class Graph:
    lines: int
    # The rest is known only of a program that has been through an edit.
    arguments: tuple[TensorType | None, ...] = ()
    kept_arguments: tuple[int, ...] = ()  # their positions before the unused ones were dropped
    ops: tuple[Op, ...] = ()
    outputs: tuple[Value, ...] = ()
    sizes: tuple[int, ...] = ()  # the static sizes of its tensors, from the largest down
    scalars: tuple[Value, ...] = ()  # those that are computed, such as sizes
    bypassable: int = 0  # how many operations inside its own can be left out
    parameters: tuple[tuple[str, str], ...] = ()  # the weights that it reads, by scope and key

    @property
    def computing(self) -> list[int]:
        return [index for index, op in enumerate(self.ops) if op.computes]

    @property
    def has_state(self) -> bool:
        return any(op.needs for op in self.ops)

    @property
    def varying(self) -> list[int]:
        """The operations that depend on an argument or on state. The others are constant."""
        found = {-1}
        for index, op in enumerate(self.ops):
            if op.needs or any(source in found for source, _ in op.operands):
                found.add(index)
        return sorted(found - {-1})

    @property
    def live(self) -> list[int]:
        """Those of them that also lead to an output."""
        return sorted(set(self.varying).intersection(self.cut(self.outputs).ops))

    def type_of(self, value: Value) -> TensorType | None:
        op, result = value
        return self.arguments[result] if op < 0 else self.ops[op].results[result]

    def tensors(self, ops: Iterable[int]) -> list[Value]:
        """Those results of some operations that can be returned."""
        return [(op, at) for op in ops for at, kind in enumerate(self.ops[op].results) if kind]

    def cut_points(self, ops: Iterable[int]) -> list[Value]:
        """Those that can also be replaced by arguments, with no change to what their users do."""
        types = ((value, self.type_of(value)) for value in self.tensors(ops))
        return [value for value, kind in types if kind and not kind.may_be_shape]

    def cut(
        self, outputs: Sequence[Value], stops: Collection[Value] = (), keep: Iterable[int] = ()
    ) -> Cut:
        """What it takes to compute `outputs` and run the operations `keep`, from `stops`."""
        ops, sources = set[int](), set()
        todo = [value for value in outputs if value[0] < 0]

        def take(op: int) -> None:
            if op not in ops:
                ops.add(op)
                todo.extend(self.ops[op].operands)
                for writer in self.ops[op].needs:
                    take(writer)

        for op in (*keep, *(op for op, _ in outputs if op >= 0)):
            take(op)
        while todo:
            value = todo.pop()
            if value[0] < 0 or (value in stops and value not in outputs):
                sources.add(value)
            else:
                take(value[0])
        return Cut(tuple(sorted(ops)), tuple(sorted(sources)), tuple(dict.fromkeys(outputs)))

    def part(self, chosen: Collection[int]) -> Cut:
        """Some operations, fed by arguments, which return all that the others took of them."""
        chosen = set(chosen)
        stops = set(self.cut_points(op for op in self.computing if op not in chosen))
        inside = set(self.cut((), stops, chosen).ops)
        wanted = set(self.outputs)
        for index, op in enumerate(self.ops):
            if index not in inside and (op.computes or any(op.results)):
                wanted.update(op.operands)
        outputs = [value for value in self.tensors(sorted(chosen)) if value in wanted]
        return self.cut(outputs or self.tensors([max(chosen)]), stops, chosen)

    def around(self, chosen: Collection[int]) -> list[int]:
        """Some computing operations, with those that they feed and are fed by."""
        chosen, near = set(chosen), set(chosen)
        for index in self.computing:
            feeding = {op for op, _ in self.ops[index].operands if op >= 0}
            if index in chosen:
                near.update(op for op in feeding if self.ops[op].computes)
            elif feeding & chosen:
                near.add(index)
        return sorted(near)

    def located(self, places: Collection[str]) -> list[int]:
        """The operations at the one of these places that has the fewest, and so says most."""
        found: dict[str, list[int]] = {}
        for index in self.computing:
            for place in self.ops[index].places:
                if place in places:
                    found.setdefault(place, []).append(index)
        return min(found.values(), key=len, default=[])

    def feeders(self) -> dict[str, str]:
        """Each layer in order, with the last layer to make an input of its first operation."""
        found: dict[str, str] = {}
        varying = set(self.varying)
        for op in (self.ops[index] for index in sorted(varying)):
            last = max((source for source, _ in op.operands if source in varying), default=None)
            found.setdefault(op.layer, "" if last is None else self.ops[last].layer)
        return found


class CannotEdit(SharkError):
    """The edit does not fit this program, or leaves invalid MLIR."""


class EditorCrashed(CannotEdit):
    """A crash or a hang, which costs only this edit."""


class Editor(ExitStack):
    """The child is kept between edits, since starting it takes as long as a small compile."""

    seconds = math.inf  # that an edit may take
    _child: process.Server | None = None

    def edit(self, mlir: Path, function: str, target: Path, edit: str, *arguments: object) -> Graph:
        """Write the edited program as `target`. `edit` is a name in `__main__.py`'s table."""
        if not self._child:
            argv = [sys.executable, "-m", "shark.graph"]
            self._child = self.enter_context(process.serving(argv, PACKAGE_HOME))
        request = str(mlir.absolute()), function, str(target.absolute()), edit, arguments
        if not (line := self._child.ask(msgspec.json.encode(request), self.seconds)):
            said, self._child = self._child.last_words(), None
            self.close()
            raise EditorCrashed(f"MLIR's bindings crashed or hung\n{said}".strip())
        reply: Graph | str = msgspec.json.decode(line, type=Graph | str)
        if isinstance(reply, str):
            raise CannotEdit(f"the program could not be edited: {reply}")
        return reply
