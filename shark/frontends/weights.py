"""A program's files: MLIR, and its weights apart in an IREE parameter archive."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from iree import runtime
from iree.compiler import ir

from shark.frontends.mlir.interface import parameter_in
from shark.frontends.model import Exported
from shark.schema.entry import SCOPE
from shark.schema.tensors import Array
from shark.toolchain.mlir import children, nested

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
    save_weights(
        target, {name: array.copy() for name, array in _weights_in(source) if name in names}
    )


def _weights_in(archive: Path) -> Iterator[tuple[str, Array]]:
    index = runtime.ParameterIndex()
    index.load(str(archive))
    for name, entry in index.items():
        yield name, np.frombuffer(entry.file_view, np.uint8)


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
        for op in [x for x in nested(module.operation) if _is_large_constant(x)]:
            name, kind = f"weight{len(arrays)}", op.result.type
            arrays[name] = _contents(op.attributes[_CONSTANTS[op.name]])
            with ir.InsertionPoint(op), op.location:
                load = _load(module, name, "", ir.Attribute.parse(_parameter(name, kind)))
            op.result.replace_all_uses_with(load)
            op.erase()
        path = save_mlir(module.operation, folder / f"{shape}.mlir")
    return Exported(path, dialect, save_weights(folder / f"{shape}.irpa", arrays))


def bind_state(mlir: bytes | str, values: Sequence[Array], updates: Mapping[int, int]) -> str:
    """Make globals of the last arguments of `main`, which start with these values.

    `updates` gives, by an argument's position, that of the result which is its next value.
    """
    with ir.Context(), ir.Location.unknown():
        module = ir.Module.parse(mlir)
        main = ir.SymbolTable(module.operation)["main"]
        block = main.regions[0].blocks[0]
        end, first = children(main)[-1], len(block.arguments) - len(values)
        for position, array in reversed(list(enumerate(values, first))):
            argument, name = block.arguments[position], f"state{position - first}"
            initial = _dense(array, argument.type)
            with ir.InsertionPoint.at_block_begin(block):
                if position in updates:
                    value = _load(module, name, "mutable", initial)
                else:
                    value = ir.Operation.create(
                        "stablehlo.constant", [argument.type], attributes={"value": initial}
                    ).result
            argument.replace_all_uses_with(value)
            block.erase_argument(position)
            if position in updates:
                stored, symbol = end.operands[updates[position]], ir.FlatSymbolRefAttr.get(name)
                with ir.InsertionPoint(end):
                    ir.Operation.create("util.global.store", [], [stored], {"global": symbol})
        results = [x for n, x in enumerate(end.operands) if n not in updates.values()]
        ir.Operation.create(end.name, [], results, ip=ir.InsertionPoint(end))
        end.erase()
        kind = ir.FunctionType.get([x.type for x in block.arguments], [x.type for x in results])
        main.attributes["function_type"] = ir.TypeAttr.get(kind)
        for name in {"arg_attrs", "res_attrs", "tf.entry_function"} & {*main.attributes}:
            del main.attributes[name]
        return str(module.operation.get_asm(enable_debug_info=True))


def _dense(array: Array, kind: Any) -> Any:
    if array.dtype == bool:
        return ir.DenseElementsAttr.get(np.array(array, order="C"))
    return ir.Attribute.parse(f'dense<"0x{array.tobytes().hex()}"> : {kind}')


def _load(module: Any, name: str, mutable: str, initial: Any) -> Any:
    """Declare a global, and read it at the present insertion point."""
    declaration = ir.Operation.parse(f"util.global private {mutable} @{name} : {initial.type}")
    declaration.attributes["initial_value"] = initial
    ir.InsertionPoint.at_block_begin(module.body).insert(declaration)
    symbol = {"global": ir.FlatSymbolRefAttr.get(name)}
    return ir.Operation.create("util.global.load", [initial.type], attributes=symbol).result


def _contents(constant: Any) -> Array:
    if not isinstance(constant.type.element_type, ir.BF16Type):
        return np.array(constant)
    # The bindings give no buffer for bf16, but a large constant is printed as its bytes.
    return np.frombuffer(bytes.fromhex(str(constant).split('"')[1].removeprefix("0x")), np.uint8)


def _is_large_constant(op: Any) -> bool:
    value = op.attributes[_CONSTANTS[op.name]] if op.name in _CONSTANTS else None
    return (
        isinstance(value, ir.DenseElementsAttr)
        and not value.is_splat
        and len(value) >= _MIN_ELEMENTS
        and str(op.result.type.element_type) in _MOVABLE_TYPES
        and not any(use.owner.name in _NEED_CONSTANTS for use in op.result.uses)
    )


def link(parts: Mapping[str, Exported], shape: str, folder: Path) -> Exported:
    """Each part's `main` takes the part's name, which also leads its other symbols and weights."""
    weights: dict[str, Array] = {}
    with ir.Context(), ir.Location.unknown():
        modules = []
        for function, part in parts.items():
            modules.append(ir.Module.parseFile(str(part.mlir)))
            _rename(modules[-1], function)
            own = _weights_in(part.weights) if part.weights else ()
            weights |= {f"{function}.{name}": array.copy() for name, array in own}
        for module in modules[1:]:
            for op in list(module.body.operations):
                modules[0].body.append(op)
        mlir = save_mlir(modules[0].operation, folder / f"{shape}.mlir")
    return Exported(mlir, part.dialect, save_weights(folder / f"{shape}.irpa", weights))


def _rename(module: Any, function: str) -> None:
    symbols = [op for op in module.body.operations if "sym_name" in op.attributes]
    for op in symbols:
        old = ir.StringAttr(op.attributes["sym_name"]).value
        new = function if old == "main" else f"{function}.{old}"
        for user in module.body.operations:
            ir.SymbolTable.replace_all_symbol_uses(old, new, user)
        ir.SymbolTable.set_symbol_name(op, new)
        if op.name != "util.global" or "initial_value" not in op.attributes:
            continue
        if parameter := parameter_in(value := op.attributes["initial_value"]):
            named = _parameter(f"{function}.{parameter.key}", value.type)
            op.attributes["initial_value"] = ir.Attribute.parse(named)


def _parameter(key: str, kind: Any) -> str:
    return f'#flow.parameter.named<"{SCOPE}"::"{key}"> : {kind}'
