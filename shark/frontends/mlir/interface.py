"""What a module asks of its caller: its functions' signatures, and its parameters."""

import codecs
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from iree.compiler import ir

from shark.errors import UsageError
from shark.frontends.data.arrays import require_file
from shark.frontends.data.call_files import decode_text
from shark.schema.tensors import describe
from shark.text import excerpt
from shark.toolchain.mlir import children, nested

_FUNCTIONS = ("func.func", "util.func", "vhlo.func_v1")
_MAX_NESTING = 32
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_IREE_DIALECTS = ("util.", "flow.", "stream.")
_NAME_ATTRIBUTES = ("iree.abi.name", "ml_program.identifier", "jax.result_info")
_WRITTEN_ATTRIBUTES = ("iree.abi.output", "tf.aliasing_output", "jax.buffer_donor")
_STORES = (
    *("util.global.store", "util.global.address", "ml_program.global_store", "memref.get_global"),
    *("tosa.variable_write", "torch.global_slot.set"),
)
_OTHER_NAMES = {"complex<f32>": "cf32", "complex<f64>": "cf64", "index": "i64"}
# The bindings have no classes for these, nor for VHLO's or quantised types. For each, the form
# that they print of that one type or attribute is read.
_TORCH_TENSOR = re.compile(r"!torch\.v?tensor(?:<(?:\[(?P<dims>.*?)\]|\*), ?(?P<element>.+)>)?")
_PARAMETER = re.compile(
    r'#(?:flow|stream)\.parameter\.named<(?:"(?P<scope>.*?)"::)?"(?P<key>.*?)"(?:, \{.*\})?> : '
)


@dataclass(frozen=True)
class Port:
    """An argument or a result."""

    name: str
    element: str  # as MLIR spells it, such as si8; "" if it is left open
    dims: tuple[int | None, ...] | None  # None where a size, or the rank, is left open
    non_tensor: str = ""  # its type, if it is a scalar, a list or the like

    def __str__(self) -> str:
        dims: list[Any] = (
            ["*"] if self.dims is None else ["?" if x is None else x for x in self.dims]
        )
        return describe(self.element or "?", dims)


@dataclass(frozen=True)
class Signature:
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    overwrites: tuple[int, ...] = ()  # the positions of the inputs that it says it may write to


@dataclass(frozen=True)
class Parameter:
    scope: str
    key: str
    type: Port


@dataclass(frozen=True)
class Interface:
    functions: dict[str, Signature]  # those that are public
    parameters: tuple[Parameter, ...]
    imports: tuple[str, ...]  # the functions that it calls in other modules
    stateful: bool = False  # a call can leave something behind for the next
    rewritten: str = ""  # the module's text, where IREE could not compile the file as it is


def read_interface(path: Path) -> Interface:
    with require_file(path).open("rb") as file:
        has_bom = file.read(3).startswith(_BYTE_ORDER_MARKS)
    text = decode_text(path.read_bytes()) if has_bom else ""  # IREE reads none
    with ir.Context():
        try:
            module = ir.Module.parse(text) if has_bom else ir.Module.parseFile(str(path))
        except (ir.MLIRError, UnicodeDecodeError) as error:
            said = excerpt(str(error).partition("error: ")[2] or str(error), 1)
            raise UsageError(f"the installed IREE cannot parse {path}: {said}") from error
        if _nesting(module.operation) > _MAX_NESTING:
            raise UsageError(f"{path} has modules nested more than {_MAX_NESTING} deep")
        top = module.operation
        # IREE compiles only the outermost module's own functions.
        while [op.name for op in children(top)] == ["builtin.module"]:
            top = children(top)[0].detach_from_parent()
        if top != module.operation:
            text = top.get_asm(enable_debug_info=True)
        every = {_text(op, "sym_name"): op for op in children(top) if op.name in _FUNCTIONS}
        defined = {name: op for name, op in every.items() if children(op)}
        functions = {name: _signature(op) for name, op in defined.items() if not _is_private(op)}
        used, parameters = _references(top)
        imports = tuple(x for x in every if x not in defined and x in used and "." in x)
        return Interface(
            functions=functions,
            parameters=parameters,
            imports=imports,
            stateful=any(map(_holds_state, children(top))),
            rewritten=text,
        )


def _nesting(module: Any) -> int:
    depth, modules = 0, [module]
    while modules:
        depth += 1
        modules = [op for each in modules for op in children(each) if op.name == "builtin.module"]
    return depth


def _text(op: Any, name: str) -> str:
    if name not in op.attributes:
        return ""
    attribute = op.attributes[name]
    return attribute.value if isinstance(attribute, ir.StringAttr) else str(attribute).split('"')[1]


def _is_private(op: Any) -> bool:
    return _text(op, "sym_visibility") not in ("", "public")


def _signature(function: Any) -> Signature:
    inputs = [_imported(each) for each in function.regions[0].blocks[0].arguments]
    last = children(function)[-1]
    if ".return" in last.name:
        outputs = [_exported(each) for each in last.operands]
    else:
        outputs = function.attributes["function_type"].value.results
    return Signature(
        _ports("input", inputs, _names(function, "arg_attrs")),
        _ports("output", outputs, _names(function, "res_attrs")),
        _overwritten(function),
    )


def _overwritten(function: Any) -> tuple[int, ...]:
    arguments = function.regions[0].blocks[0].arguments
    attributes = _attributes(function, "arg_attrs") or [()] * len(arguments)
    found: list[bool] = []
    for argument, own in zip(arguments, attributes, strict=True):
        is_storage = any(use.owner.operation.name == "hal.tensor.alias" for use in argument.uses)
        is_mutable = str(argument.type).startswith("!torch.tensor")
        is_declared = any(name in own for name in _WRITTEN_ATTRIBUTES)
        parts = list(_without_tuples([_unversioned(argument.type)]))
        found += [is_storage or is_mutable or is_declared] * len(parts)
    return tuple(position for position, is_written in enumerate(found) if is_written)


def _holds_state(op: Any) -> bool:
    """Whether it is a function that stores to a global, or a global buffer or list."""
    if op.name == "util.global":
        return str(op.attributes["type"]).startswith(("!hal.buffer", "!util.buffer", "!util.list"))
    return op.name in _FUNCTIONS and any(each.name.startswith(_STORES) for each in nested(op))


def _imported(argument: Any) -> Any:
    """A function that takes buffer views says what they hold only as it imports them."""
    users = (use.owner.operation for use in argument.uses)
    return next((x.result.type for x in users if x.name == "hal.tensor.import"), argument.type)


def _exported(value: Any) -> Any:
    if isinstance(value, ir.OpResult) and value.owner.operation.name == "hal.tensor.export":
        return value.owner.operands[0].type
    return value.type


def _attributes(function: Any, attribute: str) -> list[Any]:
    """Those of each argument, or of each result."""
    if attribute not in function.attributes or function.name.startswith("vhlo."):
        return []
    return list(function.attributes[attribute])


def _names(function: Any, attribute: str) -> list[str]:
    return [
        next((each[key].value for key in _NAME_ATTRIBUTES if key in each), "")
        for each in _attributes(function, attribute)
    ]


def _ports(role: str, types: Sequence[Any], names: Sequence[str]) -> tuple[Port, ...]:
    flat = list(_without_tuples([_unversioned(kind) for kind in types]))
    if len(names) != len(flat):
        names = [""] * len(flat)
    return tuple(port_of(names[at] or f"{role}{at}", kind) for at, kind in enumerate(flat))


def _unversioned(kind: Any) -> Any:
    """VHLO, which is StableHLO as it is saved, has a copy of each built-in type."""
    if not str(kind).startswith("!vhlo."):
        return kind
    text = re.sub(r"!vhlo\.(\w+)_v\d+", r"\1", str(kind))
    return ir.Type.parse(text.replace("bool", "i1"))


def _without_tuples(types: Sequence[Any]) -> Iterator[Any]:
    for kind in types:
        if isinstance(kind, ir.TupleType):
            yield from _without_tuples([kind.get_type(at) for at in range(kind.num_types)])
        else:
            yield kind


def port_of(name: str, kind: Any) -> Port:
    dims: tuple[int | None, ...] | None = None
    if isinstance(kind, ir.RankedTensorType | ir.UnrankedTensorType):
        element = str(kind.element_type)
        if kind.has_rank:
            dims = tuple(size if size >= 0 else None for size in kind.shape)
    elif match := _TORCH_TENSOR.fullmatch(str(kind)):
        element = match["element"] or ""
        if match["dims"] is not None:
            dims = tuple(None if x == "?" else int(x) for x in re.findall(r"\?|\d+", match["dims"]))
    else:
        return Port(name, "", None, "" if str(kind) == "!hal.buffer_view" else str(kind))
    if quantised := re.match(r"!quant\.uniform<([iu])(\d+)|!torch\.q([iu])i?nt(\d+)", element):
        sign, bits = filter(None, quantised.groups())
        element = f"{'ui' if sign == 'u' else 'si'}{bits}"
    return Port(name, "" if element == "unk" else _OTHER_NAMES.get(element, element), dims)


def parameters_of(module: Any) -> tuple[Parameter, ...]:
    return _references(module)[1]


def _references(module: Any) -> tuple[set[str], tuple[Parameter, ...]]:
    """The symbols that it uses, and its parameters, less those of globals that nothing reads."""
    found: list[tuple[str, Parameter]] = []
    symbols_used = {""}

    def visit(op: Any) -> Any:
        for name in op.attributes:
            attribute = op.attributes[name]
            if isinstance(attribute, ir.FlatSymbolRefAttr):
                symbols_used.add(attribute.value)
            elif op.name.startswith(_IREE_DIALECTS) and (parameter := parameter_in(attribute)):
                found.append((_text(op, "sym_name") if _is_private(op) else "", parameter))
        return ir.WalkResult.ADVANCE

    module.walk(visit)
    read = (each for symbol, each in found if symbol in symbols_used)
    return symbols_used, tuple(dict.fromkeys(read))


def parameter_in(attribute: Any) -> Parameter | None:
    # A constant has a class of its own, and may be too large to print.
    match = _PARAMETER.match(str(attribute)) if type(attribute) is ir.Attribute else None
    if not match:
        return None
    return Parameter(match["scope"] or "", match["key"], port_of(match["key"], attribute.type))
