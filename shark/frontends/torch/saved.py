"""A .pt2 file: an exported program, with the sizes and constants that it was saved with."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from shark.errors import UsageError
from shark.frontends import formulas, specs
from shark.frontends.torch import arguments
from shark.frontends.torch.model import TorchModel
from shark.schema.inputs import TYPES, InputSpec


class SavedProgram(TorchModel):
    def __init__(self, path: Path) -> None:
        try:
            self.program = program = torch.export.load(path)
        except RuntimeError as error:
            raise UsageError(f"{path} is not a program saved by torch.export: {error}") from error
        if not program.example_inputs:
            raise UsageError(f"{path} must be saved with its example inputs")
        module = program.module()
        positional, keyword = program.example_inputs
        super().__init__(
            module, arguments.of_call(module.forward, positional, keyword, torch.is_tensor)
        )
        self.spec = self._declared()

    def _declared(self) -> InputSpec:
        """Each symbol takes its example's size, then the nearest other that its range allows."""
        user_inputs = self.program.graph_signature.user_inputs
        nodes = (x for x in self.program.graph.nodes if x.name in user_inputs)
        values = [x.meta["val"] for x in nodes if torch.is_tensor(x.meta.get("val"))]
        tensors, sizes, derived = [], dict[str, tuple[int, ...]](), {}
        for tensor, value in zip(self.spec.tensors, values, strict=True):
            dims = list(tensor.dims)
            for axis, dim in enumerate(value.shape):
                if isinstance(dim, torch.SymInt) and dim.node.expr.free_symbols:
                    dims[axis] = name = specs.dim_name(str(dim))
                    if not dim.node.expr.is_Symbol:
                        derived[name] = str(dim)
                    sizes |= self._sizes(dim.node.expr, int(tensor.dims[axis]), sizes)
            tensors.append(dataclasses.replace(tensor, dims=tuple(dims)))
        return formulas.resized(InputSpec(tuple(tensors), sizes, derived), {})

    def _sizes(
        self, expression: Any, size: int, known: dict[str, Any]
    ) -> dict[str, tuple[int, ...]]:
        import sympy

        symbol = next((x for x in expression.free_symbols if str(x) not in known), None)
        if symbol is None:
            return {}
        others = {x: known[str(x)][0] for x in expression.free_symbols if str(x) in known}
        now = int(sympy.solve(expression.subs(others) - size, symbol)[0])
        allowed = self.program.range_constraints.get(symbol)
        return {str(symbol): (now, now + 1 if allowed is None or now < allowed.upper else now - 1)}

    def dimension(self, name: str, sizes: Sequence[int]) -> Any:
        """The program's own guards give each dimension its range, and its ties to others."""
        return torch.export.Dim.AUTO

    def convert(self, dtype: str) -> None:
        """Its graph spells out the type of each tensor that it makes or casts."""
        super().convert(dtype)
        new = getattr(torch, TYPES[dtype])
        for node in self.module.graph.nodes:
            node.args, node.kwargs = pytree.tree_map(
                lambda x: new if x is torch.float32 else x, (node.args, node.kwargs)
            )
        self.module.recompile()
