"""Faults that strike only at some sizes, at some values, or on a later call.

They are mutators, as in mutators.py. Each is right on most inputs, as the bugs are that a
compiler's own tests let through.
"""

import itertools
import math
from functools import partial

from iree.compiler import ir
from iree.compiler.dialects import arith

from benchmarks.mutants import dataflow, edits
from benchmarks.mutants.dataflow import FLOAT_INPUT, INTEGER_INPUT
from benchmarks.mutants.edits import apply, both, compare, select

_VECTORS, _WORKGROUPS = (2, 4, 8, 16, 32), (16, 32, 64)  # the widths of their tiles
_EXTREMES = ("arith.maximumf", "arith.minimumf")
_F16_LARGEST = 65504
_EXP_LIMIT = 88  # past it, either way, the result's exponent does not fit f32


def _loops(op):
    """What a loop of dynamic length can get wrong: the result, or an operand that is reduced.

    Yields words for it, the axis, and a function that zeroes the elements which a rule picks.
    """
    if not dataflow.is_structured(op):
        return
    for axis in dataflow.dynamic_axes(op.results[0]):
        yield f"axis {axis}", axis, partial(edits.change_result, op, edits.zeroed_where)
    reduced, dynamic = dataflow.reduction_loops(op), dataflow.dynamic_axes(op.operands[0])
    for axis, loop in enumerate(dataflow.loops_of(dataflow.indexing_maps(op)[0])):
        if loop in reduced and axis in dynamic:
            lose = partial(edits.change_operand, op, 0, edits.zeroed_where)
            yield f"reduced axis {axis}", axis, lose


def wrong_tiling(op):
    for words, axis, lose in _loops(op):
        for tile in _VECTORS:
            change = f"drops what is left of {words} after tiles of {tile}"
            yield change, partial(lose, partial(_in_remainder, axis, tile))
            change = f"drops the last tile where tiles of {tile} fill {words}"
            yield change, partial(lose, partial(_in_last_full_tile, axis, tile))
        for tile in _WORKGROUPS:
            change = f"computes only the first {tile} of {words}"
            yield change, partial(lose, partial(_past, axis, tile))


def _in_remainder(axis, tile, indices, sizes):
    whole = apply("arith.subi", sizes[axis], apply("arith.remui", sizes[axis], tile))
    return both(compare("ugt", sizes[axis], tile), compare("uge", indices[axis], whole))


def _in_last_full_tile(axis, tile, indices, sizes):
    filled = compare("eq", apply("arith.remui", sizes[axis], tile), 0)
    return both(filled, compare("uge", apply("arith.addi", indices[axis], tile), sizes[axis]))


def _past(axis, limit, indices, _):
    return compare("uge", indices[axis], limit)


def wrong_dimension(op):
    for words, axis, lose in _loops(op):
        yield f"skips {words} at a size of 1", partial(lose, partial(_is_unit, axis))
    if not dataflow.is_structured(op):
        return
    lose = partial(edits.change_result, op, edits.zeroed_where)
    for axis, other in itertools.permutations(dataflow.dynamic_axes(op.results[0]), 2):
        change = f"takes the size of axis {other} for that of axis {axis}"
        yield change, partial(lose, partial(_past_other, axis, other))
        change = f"stops axis {axis} one short where axis {other} is as long"
        yield change, partial(lose, partial(_ends_a_square, axis, other))


def _is_unit(axis, _, sizes):
    return compare("eq", sizes[axis], 1)


def _past_other(axis, other, indices, sizes):
    return compare("uge", indices[axis], sizes[other])


def _ends_a_square(axis, other, indices, sizes):
    return both(compare("eq", sizes[axis], sizes[other]), edits.is_last([axis], indices, sizes))


def _rewrite(op, expression):
    """Put an expression of the operation's operands in its place."""
    return lambda: edits.bypass(op, expression(*op.operands))


def _unless(op, condition, wrong):
    """The operation stays, but gives `wrong` where a condition on its operands holds."""

    def changed(result):
        return select(condition(*op.operands), edits.number(result.type, wrong), result)

    return partial(edits.change_result, op, changed)


def wrong_for_negatives(op):
    if not dataflow.is_scalar(op):
        return
    if op.name in ("math.erf", "math.tanh"):
        yield "loses its sign", _rewrite(op, lambda x: apply(op.name, apply("math.absf", x)))
    is_square = op.name == "arith.mulf" and op.operands[0] == op.operands[1]
    if is_square or op.name in ("math.powf", "math.fpowi"):
        yield "goes through a logarithm", _unless(op, lambda x, _: compare("olt", x, 0), math.nan)
    if op.name in _EXTREMES:
        yield "compares bits, as integers", _rewrite(op, partial(_by_bits, op.name))
    if op.name == "arith.index_cast":
        yield "is unsigned", partial(edits.substitute, op, "arith.index_castui")
    if op.name == "arith.divsi":
        yield "rounds down", partial(edits.substitute, op, "arith.floordivsi")


def _by_bits(name, first, second):
    bits = ir.IntegerType.get_signless(first.type.width)
    left, right = (edits.create("arith.bitcast", bits, x) for x in (first, second))
    return select(compare("sgt" if name == "arith.maximumf" else "slt", left, right), first, second)


def wrong_for_zeros(op):
    def first_is_zero(value, *_):
        return compare("oeq", value, 0)

    if not dataflow.is_scalar(op):
        return
    if op.name == "math.sqrt":
        yield "is x * rsqrt(x)", _unless(op, first_is_zero, math.nan)
    if op.name == "arith.divf":
        yield "refines its quotient by dividing by it", _unless(op, first_is_zero, math.nan)
    is_rectifier = op.name == "arith.select" and dataflow.constant(op.operands[2]) == 0
    if is_rectifier and isinstance(op.result.type, ir.FloatType):
        change = "takes its sign from x / |x|"
        yield change, _unless(op, lambda _, x, __: first_is_zero(x), math.nan)
    if op.name in ("math.erf", "math.tanh"):
        yield "takes its sign from x / |x|", _unless(op, first_is_zero, math.nan)
    if op.name == "tensor.extract" and len(op.operands) > 1:
        yield "takes index 0 for padding", _unless(op, lambda _, i, *__: compare("eq", i, 0), 0)


def wrong_for_large_values(op):
    if not dataflow.is_scalar(op):
        return
    if op.name == "math.exp":
        above = _unless(op, lambda x: compare("ogt", x, _EXP_LIMIT), math.nan)
        yield "overflows to NaN", above
        below = _unless(op, lambda x: compare("olt", x, -_EXP_LIMIT), math.inf)
        yield "wraps where it should underflow", below
    if op.name == "math.tanh":
        overflowing = _unless(op, lambda x: compare("ogt", x, _EXP_LIMIT / 2), math.nan)
        yield "is (exp(2x) - 1) / (exp(2x) + 1)", overflowing
    if op.name in ("math.erf", "math.tanh"):
        unclamped = _unless(op, lambda x: compare("ogt", apply("math.absf", x), 9), 0)
        yield "does not clamp the argument of its polynomial", unclamped
    if op.name == "arith.subf" and dataflow.is_maximum(op.operands[1]):
        yield "does not take the maximum off", partial(edits.bypass, op, op.operands[0])
    if op.name == "arith.mulf":
        yield "overflows as f16 does", partial(edits.change_result, op, _overflowed)
    if op.name == "tensor.extract" and len(op.operands) > 1:
        yield "clamps its index one short", partial(_clamp_index, op)
    if op.name == "arith.muli" and str(op.result.type) == "i32":
        narrow = ir.IntegerType.get_signless(16)
        yield "wraps as i16 does", partial(edits.change_result, op, edits.narrowed, narrow)


def _overflowed(value):
    too_large = compare("ogt", apply("math.absf", value), _F16_LARGEST)
    return select(too_large, apply("arith.mulf", value, math.inf), value)


def _clamp_index(op):
    limit = apply("arith.subi", edits.sizes_of(op.operands[0])[0], 2)
    op.operands[1] = apply("arith.minui", op.operands[1], limit)


def wrong_for_equals(op):
    if not dataflow.is_scalar(op):
        return
    if op.name in _EXTREMES:
        yield "picks neither of two equal values", _unless(op, partial(compare, "oeq"), 0)
    if op.name in ("arith.maxsi", "arith.minsi"):
        yield "picks neither of two equal values", _unless(op, partial(compare, "eq"), 0)
    if op.name in ("arith.cmpf", "arith.cmpi"):
        kind = arith.CmpFPredicate if op.name == "arith.cmpf" else arith.CmpIPredicate
        name = kind(op.attributes["predicate"].value).name.lower()
        if name[1:] in ("gt", "ge", "lt", "le"):
            other = name[:2] + ("e" if name[2] == "t" else "t")
            yield f"is {other} for {name}", _rewrite(op, partial(compare, other))


def _varies(op):
    is_whole = dataflow.is_structured(op) and not dataflow.is_scalar(op)
    return is_whole and bool(dataflow.origins(op.results[0]) & {FLOAT_INPUT, INTEGER_INPUT})


def state_left_behind(op):
    if not _varies(op):
        return
    for words, axis, lose in _loops(op):
        change = f"keeps the first call's size of {words}"
        yield change, partial(_keep_size, op, words.startswith("reduced"), axis, lose)
    if not op.results[0].type.has_static_shape:
        return
    for call in (2, 3):
        change = f"gives the first call's result from call {call} on"
        yield change, partial(edits.change_result, op, _stale, op, call)
    start = dataflow.producer(op.operands[-1])
    is_filled = start is not None and start.name == "linalg.fill" and len(op.results) == 1
    if is_filled and dataflow.constant(start.operands[0]) == 0:
        yield "starts from the last call's result", partial(_skip_fill, op)


def _keep_size(op, is_operand, axis, lose):
    """As a count of workgroups would, if it were worked out once."""
    value = op.operands[0] if is_operand else op.operands[len(dataflow.inputs(op))]
    now, kept = edits.sizes_of(value)[axis], edits.Variable(op, "size", ir.IndexType.get())
    before = kept.load()
    kept.store(first := select(compare("eq", before, 0), now, before))
    lose(partial(_past, axis, first))


def _stale(result, op, call):
    count = edits.Variable(op, "calls", ir.IndexType.get())
    kept = edits.Variable(op, "result", result.type)
    count.store(number := apply("arith.addi", count.load(), 1))
    kept.store(first := select(compare("eq", number, 1), result, kept.load()))
    return select(compare("uge", number, call), first, result)


def _skip_fill(op):
    total = edits.Variable(op, "total", op.result.type)
    op.operands[len(op.operands) - 1] = total.load()
    with ir.InsertionPoint.after(op):
        total.store(op.result)


def overwritten_input(op):
    """As if an input's buffer were free once it has been read."""
    if _varies(op) and dataflow.element_type(op.results[0]).width >= 8:
        for index in dataflow.tensor_arguments(op):
            change = f"keeps its first element in the buffer of input {index}"
            yield change, partial(edits.change_result, op, edits.through_input, op, index)


CONDITIONAL = {
    "tiling": wrong_tiling,
    "dimension": wrong_dimension,
    "negative": wrong_for_negatives,
    "zero": wrong_for_zeros,
    "large": wrong_for_large_values,
    "equal": wrong_for_equals,
    "state": state_left_behind,
    "overwrite": overwritten_input,
}
