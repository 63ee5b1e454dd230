"""Edits of a program through the bindings. They run only in the editor's child process."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from iree.compiler import ir, passmanager
from iree.compiler.dialects import arith, linalg

from shark.frontends.mlir.interface import port_of
from shark.graph import CannotEdit
from shark.graph.read import (
    block_of,
    bypassable,
    find_function,
    is_constant,
    is_used,
    stand_in,
    stored_numbers,
    values_of,
)
from shark.toolchain.mlir import children, nested

Numbers = Sequence[int]

_FUNCTIONS = ("func.func", "util.func")
# What converters note on a module, and the device that a partial compile has chosen.
_NOTES = ("sym_name", "tfl.", "tf.", "tf_saved_model.", "mhlo.", "jax.", "stream.affinity")


def isolate(function: Any) -> None:
    """Leave this function as the module's only public one: tensors in and out, and no calls."""
    if function.name not in _FUNCTIONS:
        raise CannotEdit(f"it is a {function.name}")
    module, name = function.parent, function.attributes["sym_name"].value
    functions = {
        x.attributes["sym_name"].value: x for x in children(module) if x.name in _FUNCTIONS
    }
    # IREE lowers a torch function to an asynchronous one, and a stub that waits for it.
    if inner := functions.pop(f"{name}$async", None):
        function.erase()
        ir.SymbolTable.set_symbol_name(inner, name)
        function = inner
    for other in functions.keys() - {name}:
        functions[other].attributes["sym_visibility"] = ir.StringAttr.get("private")
    drop_attributes(module, *_NOTES)
    if not any(op.name.startswith("tosa.") for op in nested(module)):
        drop_attributes(module, "tosa.")
    if any(str(each.type) == "!hal.buffer_view" for each in block_of(function).arguments):
        _unwrap(function)
    retype(function)
    if any(op.name.endswith(".call") for op in nested(function)):
        run_passes(function, "inline{default-pipeline=}")


def _unwrap(function: Any) -> None:
    """Take and return the tensors themselves, in place of buffer views and fences."""
    block = block_of(function)
    given = list(block.arguments)
    _set_outputs(function, [_exported(value) for value in children(function)[-1].operands])
    for argument in given:
        if str(argument.type) == "!hal.buffer_view":
            _import_as_argument(argument, block)
        elif str(argument.type) != "!hal.fence":
            argument.replace_all_uses_with(block.add_argument(argument.type, argument.location))
    for op in reversed(children(function)):
        if op.name == "hal.tensor.barrier":
            for result, source in zip(op.results, op.operands, strict=False):
                result.replace_all_uses_with(source)
        if op.name.startswith("hal.") and not any(map(is_used, op.results)):
            op.erase()
    if any(map(is_used, given)):
        raise CannotEdit("the function does more with its buffers than import them")
    for index in reversed(range(len(given))):
        block.erase_argument(index)
    drop_attributes(function, "iree.abi.", "iree.reflection", "inlining_policy")


def _exported(value: Any) -> Any:
    if isinstance(value, ir.OpResult) and value.owner.operation.name == "hal.tensor.export":
        return value.owner.operands[0]
    return value


def _import_as_argument(view: Any, block: Any) -> None:
    users = [use.owner.operation for use in view.uses]
    imports = [op for op in users if op.name == "hal.tensor.import"]
    # One that nothing imports still keeps its place among the arguments.
    tensor = block.add_argument(imports[0].result.type if imports else view.type, view.location)
    for op in imports:
        op.result.replace_all_uses_with(tensor)
    for op in users:
        if op.name == "hal.buffer_view.dim" and imports:
            with ir.InsertionPoint(op):
                axis = arith.constant(ir.IndexType.get(), op.attributes["index"].value)
                size = ir.Operation.create("tensor.dim", [ir.IndexType.get()], [tensor, axis])
            op.result.replace_all_uses_with(size.result)


def cut(
    function: Any,
    ops: Numbers,
    sources: Sequence[Numbers],
    outputs: Sequence[Numbers],
    shapes: Sequence[Numbers] = (),
) -> None:
    """Keep only `ops`, as a function from `sources` to `outputs`.

    `shapes`, one for each source, fix the sizes that ONNX's importer left open.
    """
    block = block_of(function)
    values, old, body = values_of(function), len(block.arguments), children(function)[:-1]
    _set_outputs(function, [values[op, result] for op, result in outputs])
    for index, (op, result) in enumerate(sources):
        argument = _add_argument(block, values[op, result].type, shapes[index] if shapes else None)
        values[op, result].replace_all_uses_with(argument)
    for index in sorted(set(range(len(body))) - set(ops), reverse=True):
        body[index].erase()
    for index in reversed(range(old)):
        block.erase_argument(index)
    retype(function)


def _add_argument(block: Any, kind: Any, shape: Numbers | None) -> Any:
    port = port_of("", kind)
    if shape is None or isinstance(kind, ir.ShapedType) or None not in (port.dims or ()):
        return block.add_argument(kind, ir.Location.unknown())
    fixed = ir.Type.parse(f"!torch.vtensor<{list(shape)},{port.element}>")
    argument = block.add_argument(fixed, ir.Location.unknown())
    start = ir.InsertionPoint.at_block_begin(block)
    return ir.Operation.create("torch.tensor_static_info_cast", [kind], [argument], ip=start).result


def skip(function: Any, index: int) -> None:
    """Give an operation's users an operand instead. Not an integer, which may be an index."""
    body = children(function)
    op = body[index]
    alike = [x for x in op.operands if len(op.results) == 1 and x.type == op.results[0].type]
    if op.name.startswith("linalg.") and alike and alike[-1] == op.operands[-1]:
        alike.pop()  # its `outs`, which may be unwritten
    if not alike or not port_of("", alike[0].type).element.startswith(("f", "bf")):
        raise CannotEdit("no operand can stand for the result")
    op.result.replace_all_uses_with(alike[0])
    erase_unused(body)


def bypass(function: Any, chosen: Numbers) -> None:
    """Leave out scalar operations, by their positions in the list that `bypassable` gives."""
    ops = bypassable(function)
    for op in (ops[index] for index in sorted(chosen, reverse=True)):
        if len(op.results):
            if (value := stand_in(op)) is None:  # the edits so far left it with none
                raise CannotEdit("no value can stand for the result")
            op.result.replace_all_uses_with(value)
        op.erase()
    erase_unused(
        [op for outer in children(function) for op in nested(outer) if not len(op.regions)]
    )
    erase_unused(children(function))


def splat(function: Any, ops: Numbers) -> None:
    """Give each of these weights one value throughout."""
    body = children(function)
    for op in (body[index] for index in ops):
        if name := stored_numbers(op):
            numbers = op.attributes[name]
            op.attributes[name] = _splat(numbers.type, numbers)
        else:
            with ir.InsertionPoint(op), op.location:
                constant = arith.constant(op.result.type, _splat(op.result.type, None))
            op.result.replace_all_uses_with(constant)
            op.erase()


def _splat(kind: Any, numbers: Any) -> Any:
    element = kind.element_type
    if isinstance(element, ir.FloatType):  # not 0 or 1, which the compiler would fold away
        return ir.DenseElementsAttr.get_splat(kind, ir.FloatAttr.get(element, 0.5))
    if not isinstance(element, ir.IntegerType):
        raise CannotEdit(f"there is no splat of {element}")
    # Integers may be indices or shifts, for which one of their own values is safest.
    value = int(numbers[0]) if isinstance(numbers, ir.DenseIntElementsAttr) else 1
    return ir.DenseElementsAttr.get_splat(kind, ir.IntegerAttr.get(element, value))


def drop_unused_arguments(function: Any) -> tuple[int, ...]:
    """Returns the positions that the others had."""
    block = block_of(function)
    used = [is_used(argument) for argument in block.arguments]
    for index in reversed(range(len(used))):
        if not used[index]:
            block.erase_argument(index)
    retype(function)
    return tuple(index for index, kept in enumerate(used) if kept)


def drop_attributes(op: Any, *prefixes: str) -> None:
    for name in [name for name in op.attributes if name.startswith(prefixes)]:
        del op.attributes[name]


def erase_unused(ops: Sequence[Any]) -> None:
    """Those of them that have results, and that nothing reads."""
    for op in reversed(ops):
        if len(op.results) and not any(map(is_used, op.results)):
            op.erase()


def _set_outputs(function: Any, outputs: Sequence[Any]) -> None:
    end = children(function)[-1]
    ir.Operation.create(end.name, operands=list(outputs), ip=ir.InsertionPoint(end))
    end.erase()


def retype(function: Any) -> None:
    """Make the function's type that of its block, without what described the old one."""
    arguments, results = block_of(function).arguments, children(function)[-1].operands
    kind = ir.FunctionType.get([x.type for x in arguments], [x.type for x in results])
    function.attributes["function_type"] = ir.TypeAttr.get(kind)
    drop_attributes(function, "arg_attrs", "res_attrs", "tied_operands", "tf.entry_function")


def run_passes(function: Any, passes: str) -> None:
    """On the whole module, which must be valid."""
    function.parent.verify()
    passmanager.PassManager.parse(f"builtin.module({passes})").run(function.parent)


_SIZE_ATTRIBUTES = ("static_sizes", "static_output_shape")
# The verifier checks neither torch's shapes, nor indices that are data.
_UNCHECKED = ("torch", "gather", "scatter", "dynamic_", "tensor.extract ")
# Nor does it check these once a size is dynamic.
_UNCHECKED_IF_DYNAMIC = ("shape", "slice", "tensor.cast", "conv", "pool", "window")
_PADDING = 6  # sizes so near one another may be a tensor's with and without its padding
_NEARBY = 16


def shrink(function: Any, sizes: Sequence[int], least: int) -> None:
    """Make each of `sizes` as small as is valid wherever it appears, but no less than `least`."""
    if any(map(_is_unchecked, nested(function))):
        raise CannotEdit("its shapes cannot be verified")
    chosen: dict[int, int] = {}
    # A convolution's input can shrink only once its output has.
    for size in [*sizes, *sizes]:
        trials = ({**chosen, **x} for x in _smaller(size, chosen.get(size, size), sizes, least))
        chosen = next((each for each in trials if _is_valid(function, each)), chosen)
    if not chosen:
        raise CannotEdit("no smaller shapes are valid")
    _resize(function, chosen)


def share_sizes(function: Any, shapes: Sequence[Sequence[int]]) -> None:
    """Where only an argument's size is read, read that of one whose values are used too.

    `shapes` are those of the arguments' values. Without them any dynamic size will do.
    """
    tensors = [x for x in block_of(function).arguments if isinstance(x.type, ir.RankedTensorType)]
    measured = [x for x in tensors if all(use.owner.name == "tensor.dim" for use in x.uses)]
    holders: dict[int, tuple[Any, int]] = {}
    for tensor in (each for each in tensors if each not in measured):
        for axis in filter(tensor.type.is_dynamic_dim, range(tensor.type.rank)):
            holders.setdefault(shapes[tensor.arg_number][axis] if shapes else axis, (tensor, axis))
    for tensor, op in [(x, use.owner.operation) for x in measured for use in x.uses]:
        if not is_constant(op.operands[1]):
            continue
        axis = op.operands[1].owner.attributes["value"].value
        if found := holders.get(shapes[tensor.arg_number][axis] if shapes else axis):
            op.operands[0] = found[0]
            if found[1] != axis:
                with ir.InsertionPoint(op):
                    op.operands[1] = arith.constant(ir.IndexType.get(), found[1])
    if all(map(is_used, measured)):
        raise CannotEdit("every argument is needed")
    erase_unused([op for op in children(function) if op.name == "arith.constant"])


def _is_unchecked(op: Any) -> bool:
    kinds = [x.type for x in (*op.operands, *op.results) if isinstance(x.type, ir.ShapedType)]
    dynamic = not op.name.startswith("linalg.") and not all(x.has_static_shape for x in kinds)
    words = (*_UNCHECKED, *_UNCHECKED_IF_DYNAMIC) if dynamic else _UNCHECKED
    return any(word in f"{op.name} " for word in words)


def _smaller(size: int, now: int, sizes: Sequence[int], least: int) -> Iterator[dict[int, int]]:
    doubles = itertools.takewhile(lambda x: x < now, (least * 2**n for n in itertools.count()))
    padded = [other for other in sizes if size < other <= size + _PADDING]
    for target in sorted({*range(least, min(least + _NEARBY, now)), *doubles}):
        yield {size: target}
        if padded:
            yield {other: other - size + target for other in (size, *padded)}


def _is_valid(function: Any, sizes: Mapping[int, int]) -> bool:
    module = function.parent.clone(ip=False)
    copy = find_function(module, function.attributes["sym_name"].value)
    try:
        _resize(copy, sizes)
        return bool(module.verify()) and all(map(_stays_in_bounds, nested(copy)))
    except (CannotEdit, ir.MLIRError):
        return False


def _stays_in_bounds(op: Any) -> bool:
    """For a linalg loop nest. The verifier gives up on one that has any dynamic size."""
    maps = linalg.get_indexing_maps(op) if op.name.startswith("linalg.") else None
    axes = [
        pair
        for each, operand in zip(maps or (), op.operands, strict=False)
        if isinstance(operand.type, ir.RankedTensorType)
        for pair in zip(each.value.results, operand.type.shape, strict=True)
    ]
    last = {x.position: size - 1 for x, size in axes if isinstance(x, ir.AffineDimExpr)}
    windows = [(x, size) for x, size in axes if not isinstance(x, ir.AffineDimExpr)]
    return all(0 <= _value(index, last) < size for index, size in windows)


def _value(index: Any, loops: Mapping[int, int]) -> int:
    if isinstance(index, ir.AffineConstantExpr):
        return int(index.value)
    if isinstance(index, ir.AffineDimExpr) and loops.get(index.position, -1) >= 0:
        return loops[index.position]
    if isinstance(index, ir.AffineAddExpr):
        return _value(index.lhs, loops) + _value(index.rhs, loops)
    if isinstance(index, ir.AffineMulExpr):
        return _value(index.lhs, loops) * _value(index.rhs, loops)
    raise CannotEdit(f"the range of {index} is not known")


def _resize(function: Any, sizes: Mapping[int, int]) -> None:
    def resized(kind: Any) -> Any:
        if not isinstance(kind, ir.RankedTensorType):
            return kind
        shape = [sizes.get(size, size) for size in kind.shape]
        return ir.RankedTensorType.get(shape, kind.element_type, kind.encoding)

    ops = nested(function)
    for value in (*block_of(function).arguments, *(x for op in ops for x in op.results)):
        value.set_type(resized(value.type))
    for op in ops:
        for name in list(op.attributes):
            attribute = op.attributes[name]
            if name in _SIZE_ATTRIBUTES:
                op.attributes[name] = ir.DenseI64ArrayAttr.get([sizes.get(x, x) for x in attribute])
            elif isinstance(attribute, ir.DenseElementsAttr) and not len(op.operands):
                op.attributes[name] = _corner(attribute, resized(attribute.type))
            elif name == stored_numbers(op) and resized(attribute.type) != attribute.type:
                raise CannotEdit("a resource cannot be sliced")
    retype(function)


def _corner(numbers: Any, kind: Any) -> Any:
    if kind == numbers.type:
        return numbers
    if numbers.is_splat:
        return ir.DenseElementsAttr.get_splat(kind, numbers.get_splat_value())
    if str(kind.element_type) not in ("f16", "f32", "f64", "i8", "i16", "i32", "i64"):
        raise CannotEdit(f"the bindings cannot read {kind.element_type}")
    corner = np.array(numbers)[tuple(slice(size) for size in kind.shape)]
    return ir.DenseElementsAttr.get(np.ascontiguousarray(corner), type=kind.element_type)
