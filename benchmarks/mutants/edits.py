"""Small rewrites of a linalg program, from which the mutators are made.

New operations go to the current insertion point, which is just before the mutated one.
"""

import functools
import math

from iree.compiler import ir
from iree.compiler.dialects import arith, hal, linalg, tensor

from benchmarks.mutants import dataflow

_MANTISSA_BITS = {"f64": 52, "f32": 23, "f16": 10, "bf16": 7}
LEFT_BEHIND = "left_behind"  # leads the name of a global that a mutant adds


def create(name, kind, *operands):
    return ir.Operation.create(name, [kind], list(operands)).result


def number(kind, value):
    """A constant: a scalar, or a tensor that is filled with one."""
    if isinstance(kind, ir.ShapedType):
        splat = ir.DenseElementsAttr.get_splat(kind, _attribute(kind.element_type, value))
        return arith.constant(kind, splat)
    return arith.constant(kind, _attribute(kind, value))


def _attribute(kind, value):
    if isinstance(kind, ir.FloatType):
        return ir.FloatAttr.get(kind, float(value))
    return ir.IntegerAttr.get(kind, value)


def _like(value, other):
    return other if isinstance(other, ir.Value) else number(value.type, other)


def apply(name, value, *others):
    """An operation whose operands and result have one type. Plain numbers become constants."""
    return create(name, value.type, value, *(_like(value, each) for each in others))


def compare(predicate, value, other):
    if isinstance(value.type, ir.FloatType):
        return arith.cmpf(arith.CmpFPredicate[predicate.upper()], value, _like(value, other))
    return arith.cmpi(arith.CmpIPredicate[predicate], value, _like(value, other))


def both(*conditions):
    return functools.reduce(arith.andi, conditions)


def select(condition, chosen, other):
    return create("arith.select", chosen.type, condition, chosen, other)


def sizes_of(value):
    index = ir.IndexType.get()
    return [tensor.dim(value, number(index, axis)) for axis in range(value.type.rank)]


def _empty_like(value):
    sizes, dynamic = sizes_of(value), dataflow.dynamic_axes(value)
    shape = [sizes[x] if x in dynamic else size for x, size in enumerate(value.type.shape)]
    return tensor.empty(shape, value.type.element_type)


def zeroed_where(value, rule):
    """`rule` takes an element's indices and the tensor's sizes, and gives a condition."""
    rank, element, sizes = value.type.rank, value.type.element_type, sizes_of(value)
    same = ir.AffineMapAttr.get(ir.AffineMap.get_identity(rank))
    maps, loops = ir.ArrayAttr.get([same, same]), _iterators(["parallel"] * rank)
    generic = linalg.GenericOp([value.type], [value], [_empty_like(value)], maps, loops)
    body = generic.regions[0].blocks.append(element, element)
    with ir.InsertionPoint(body):
        lost = rule([linalg.IndexOp(axis).result for axis in range(rank)], sizes)
        linalg.yield_([select(lost, number(element, 0), body.arguments[0])])
    return generic.result


def is_last(axes, indices, sizes):
    return both(*(compare("eq", apply("arith.addi", indices[x], 1), sizes[x]) for x in axes))


class Variable:
    """A new global of the module that an operation is in. It starts at zero."""

    def __init__(self, op, name, kind):
        name = f"{LEFT_BEHIND}_{name}"
        zero = f"dense<{_attribute(kind.element_type, 0).value}>" if _is_tensor(kind) else "0"
        made = ir.Operation.parse(f"util.global private mutable @{name} = {zero} : {kind}")
        ir.InsertionPoint(dataflow.function_of(op)).insert(made)
        self._kind, self._named = kind, {"global": ir.FlatSymbolRefAttr.get(name)}

    def load(self):
        return ir.Operation.create("util.global.load", [self._kind], [], self._named).result

    def store(self, value):
        ir.Operation.create("util.global.store", [], [value], self._named)


def _is_tensor(kind):
    return isinstance(kind, ir.RankedTensorType)


def through_input(value, op, position):
    """The same tensor, whose first element has been stored in an input's buffer on the way."""
    buffer = dataflow.function_of(op).regions[0].blocks[0].arguments[position]
    if _is_tensor(buffer.type):
        sizes = [sizes_of(buffer)[axis] for axis in dataflow.dynamic_axes(buffer)]
        buffer = hal.tensor_export(
            ir.Type.parse("!hal.buffer_view"), buffer, ir.TypeAttr.get(buffer.type), sizes
        )
    zeros, ones = [0] * value.type.rank, [1] * value.type.rank
    kind = ir.RankedTensorType.get(ones, value.type.element_type)
    first = tensor.ExtractSliceOp(kind, value, [], [], [], zeros, ones, ones).result
    stored = hal.tensor_alias(first, [], buffer)
    return tensor.insert_slice(stored, value, [], [], [], zeros, ones, ones)


def bypass(op, value):
    op.result.replace_all_uses_with(value)
    op.erase()


def substitute(op, name):
    bypass(op, create(name, op.result.type, *op.operands))


def swap_operands(op, first, second):
    op.operands[first], op.operands[second] = op.operands[second], op.operands[first]


def set_number(op, index, value):
    """Give one use of a constant another value."""
    op.operands[index] = number(op.operands[index].type, value)


def change_operand(op, index, change, *arguments):
    op.operands[index] = change(op.operands[index], *arguments)


def change_result(op, change, *arguments):
    """Pass the operation's first result through `change`, on its way to every use."""
    result = op.results[0]
    uses = [(use.owner, use.operand_number) for use in result.uses]
    with ir.InsertionPoint.after(op):
        changed = change(result, *arguments)
    for user, index in uses:
        user.operands[index] = changed


def with_axes_swapped(value, first, second):
    order = list(range(value.type.rank))
    order[first], order[second] = second, first
    return linalg.transpose(value, outs=[_empty_like(value)], permutation=order).results[0]


def with_last_zeroed(value, axes):
    """Zero where the index along each of `axes` is the last."""
    if dataflow.dynamic_axes(value):
        return zeroed_where(value, functools.partial(is_last, axes))
    shape = value.type.shape
    offsets = [size - 1 if axis in axes else 0 for axis, size in enumerate(shape)]
    sizes = [1 if axis in axes else size for axis, size in enumerate(shape)]
    zeros = number(ir.RankedTensorType.get(sizes, value.type.element_type), 0)
    return tensor.insert_slice(zeros, value, [], [], [], offsets, sizes, [1] * len(shape))


def with_zeros_after(value, extra):
    """Longer by `extra[axis]` along each axis."""
    shape, element = value.type.shape, value.type.element_type
    longer = [size + more for size, more in zip(shape, extra, strict=True)]
    zeros = number(ir.RankedTensorType.get(longer, element), 0)
    return tensor.insert_slice(value, zeros, [], [], [], [0] * len(shape), shape, [1] * len(shape))


def reshaped(value, kind):
    """The same elements in the same order, as another shape."""
    flat = ir.RankedTensorType.get([math.prod(kind.shape)], kind.element_type)
    collapsed = tensor.collapse_shape(flat, value, [list(range(value.type.rank))])
    return tensor.expand_shape(kind, collapsed, [list(range(kind.rank))], [], kind.shape)


def narrowed(value, narrow):
    """An integer wrapped to a narrower type, or a float rounded to its precision."""
    if isinstance(narrow, ir.IntegerType):
        return create("arith.extsi", value.type, create("arith.trunci", narrow, value))
    # IREE folds truncf followed by extf into nothing, so round the bits.
    bits = ir.IntegerType.get_signless(value.type.width)
    step = 1 << (_MANTISSA_BITS[str(value.type)] - _MANTISSA_BITS[str(narrow)])
    raw = create("arith.bitcast", bits, value)
    raised = create("arith.addi", bits, raw, number(bits, step // 2))
    rounded = create("arith.andi", bits, raised, number(bits, -step))
    return create("arith.bitcast", value.type, rounded)


def _iterators(loops):
    return ir.ArrayAttr.get([ir.Attribute.parse(f"#linalg.iterator_type<{x}>") for x in loops])


def generalize(op):
    """Write a named operation as a linalg.generic. The text of a named one has no body to alter."""
    if op.name == "linalg.generic":
        return
    maps, reduced = dataflow.indexing_maps(op), dataflow.reduction_loops(op)
    loops = ["reduction" if loop in reduced else "parallel" for loop in range(maps[0].n_dims)]
    ins = dataflow.inputs(op)
    generic = linalg.GenericOp(
        [result.type for result in op.results],
        ins,
        list(op.operands)[len(ins) :],
        ir.ArrayAttr.get([ir.AffineMapAttr.get(each) for each in maps]),
        _iterators(loops),
        ip=ir.InsertionPoint(op),
    )
    op.regions[0].blocks[0].append_to(generic.regions[0])
    for old, new in zip(op.results, generic.results, strict=True):
        old.replace_all_uses_with(new)
    op.erase()
