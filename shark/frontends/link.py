"""Several exported functions as one program."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from iree import runtime
from iree.compiler import ir

from shark.frontends.model import Exported
from shark.frontends.weights import save_mlir, save_weights
from shark.schema.entry import SCOPE
from shark.schema.tensors import Array

_PARAMETER = f'parameter.named<"{SCOPE}"::"'


def link(parts: Mapping[str, Exported], shape: str, folder: Path) -> Exported:
    """Each part's `main` takes the part's name, which also leads its other symbols and weights."""
    weights: dict[str, Array] = {}
    with ir.Context(), ir.Location.unknown():
        modules = []
        for function, part in parts.items():
            text = part.mlir.read_text(encoding="utf-8")
            modules.append(ir.Module.parse(text.replace(_PARAMETER, f"{_PARAMETER}{function}.")))
            _rename(modules[-1], function)
            own = _load(part.weights) if part.weights else {}
            weights |= {f"{function}.{name}": array for name, array in own.items()}
        for module in modules[1:]:
            for op in list(module.body.operations):
                modules[0].body.append(op)
        mlir = save_mlir(modules[0].operation, folder / f"{shape}.mlir")
    return Exported(mlir, part.dialect, save_weights(folder / f"{shape}.irpa", weights))


def _load(path: Path) -> dict[str, Array]:
    index = runtime.ParameterIndex()
    index.load(str(path))
    return {name: np.frombuffer(each.file_view, np.uint8).copy() for name, each in index.items()}


def _rename(module: Any, function: str) -> None:
    symbols = [op for op in module.body.operations if "sym_name" in op.attributes]
    for op in symbols:
        old = ir.StringAttr(op.attributes["sym_name"]).value
        new = function if old == "main" else f"{function}.{old}"
        for user in module.body.operations:
            ir.SymbolTable.replace_all_symbol_uses(old, new, user)
        ir.SymbolTable.set_symbol_name(op, new)
