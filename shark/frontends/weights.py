"""Weights apart from the MLIR, in an IREE parameter archive."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from iree import runtime
from iree.compiler import ir

from shark.frontends.model import Exported
from shark.schema.entry import SCOPE
from shark.schema.tensors import Array

_CONSTANTS = {"stablehlo.constant": "value", "tosa.const": "values"}
_MOVABLE_TYPES = ("f16", "bf16", "f32", "f64", "i8", "i16", "i32")
# Smaller constants stay: shapes, paddings and zero points must be visible to the compiler.
_MIN_ELEMENTS = 256
_NEED_CONSTANTS = ("tosa.rescale", "tosa.table")


def save_weights(path: Path, arrays: Mapping[str, Array]) -> Path | None:
    if not arrays:
        return None
    index = runtime.ParameterIndex()
    for name, array in arrays.items():
        index.add_buffer(name, np.ascontiguousarray(array).reshape(-1).view(np.uint8))
    index.create_archive_file(str(path))
    return path


def copy_weights(source: Path, names: Collection[str], target: Path) -> None:
    index = runtime.ParameterIndex()
    index.load(str(source))
    kept = {
        name: np.frombuffer(x.file_view, np.uint8) for name, x in index.items() if name in names
    }
    save_weights(target, kept)


def save_mlir(module: Any, path: Path) -> Path:
    """Locations are kept: they name the layer that a dispatch or an error came from."""
    module.verify()
    # Converters record the full paths of their temporary files, which differ with each build.
    # Only a file has a line number: an ONNX node's name often begins with a slash too.
    text = re.sub(r'loc\("/[^"]*/(?=[^"/]*":\d)', 'loc("', module.get_asm(enable_debug_info=True))
    path.write_text(text, encoding="utf-8")
    return path


def split_constants(mlir: bytes | str, dialect: str, shape: str, folder: Path) -> Exported:
    """Move a StableHLO or TOSA module's large constants into an archive."""
    arrays: dict[str, Array] = {}
    with ir.Context(), ir.Location.unknown():
        module = ir.Module.parse(mlir)
        for op in _large_constants(module):
            name, kind = f"weight{len(arrays)}", op.result.type
            arrays[name] = _contents(op.attributes[_CONSTANTS[op.name]])
            declaration = ir.Operation.parse(
                f'util.global private @{name} = #flow.parameter.named<"{SCOPE}"::"{name}"> : {kind}'
            )
            ir.InsertionPoint.at_block_begin(module.body).insert(declaration)
            load = ir.Operation.create(
                "util.global.load",
                results=[kind],
                attributes={"global": ir.FlatSymbolRefAttr.get(name)},
                loc=op.location,
                ip=ir.InsertionPoint(op),
            )
            op.result.replace_all_uses_with(load.result)
            op.erase()
        path = save_mlir(module.operation, folder / f"{shape}.mlir")
    return Exported(path, dialect, save_weights(folder / f"{shape}.irpa", arrays))


def _contents(constant: Any) -> Array:
    if not isinstance(constant.type.element_type, ir.BF16Type):
        return np.array(constant)
    # The bindings give no buffer for bf16, but a large constant is printed as its bytes.
    return np.frombuffer(bytes.fromhex(str(constant).split('"')[1].removeprefix("0x")), np.uint8)


def _large_constants(module: Any) -> list[Any]:
    found = []

    def visit(op: Any) -> Any:
        if op.name in _CONSTANTS:
            value, kind = op.attributes[_CONSTANTS[op.name]], op.result.type
            if (
                isinstance(value, ir.DenseElementsAttr)
                and not value.is_splat
                and len(value) >= _MIN_ELEMENTS
                and str(kind.element_type) in _MOVABLE_TYPES
                and not any(use.owner.name in _NEED_CONSTANTS for use in op.result.uses)
            ):
                found.append(op)
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit)
    return found
