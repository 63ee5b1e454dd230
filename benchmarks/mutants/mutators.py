"""The faults that a compiler could plant, one function for each kind.

A mutator takes an operation of a linalg program. For each fault that fits there, it yields a
description and a function that plants it.
"""

import itertools
from functools import partial

from iree.compiler import ir

from benchmarks.mutants import dataflow, edits
from benchmarks.mutants.conditional import CONDITIONAL
from benchmarks.mutants.dataflow import FLOAT_INPUT, INTEGER_INPUT, WEIGHT

_MISTAKEN_FOR = {
    "arith.addf": ("arith.subf", "arith.mulf"),
    "arith.subf": ("arith.addf",),
    "arith.mulf": ("arith.addf", "arith.divf"),
    "arith.divf": ("arith.mulf",),
    "arith.negf": ("math.absf",),
    "arith.maximumf": ("arith.minimumf", "arith.addf"),
    "arith.minimumf": ("arith.maximumf",),
    "arith.addi": ("arith.subi", "arith.ori"),
    "arith.subi": ("arith.addi",),
    "arith.muli": ("arith.addi",),
    "arith.andi": ("arith.ori",),
    "arith.maxsi": ("arith.minsi", "arith.maxui"),
    "arith.minsi": ("arith.maxsi", "arith.minui"),
    "arith.shli": ("arith.shrui",),
    "arith.shrsi": ("arith.shrui",),
    "arith.shrui": ("arith.shli",),
    "arith.extsi": ("arith.extui",),
    "arith.sitofp": ("arith.uitofp",),
    "math.exp": ("math.exp2", "math.expm1"),
    "math.erf": ("math.tanh",),
    "math.tanh": ("math.erf",),
    "math.sqrt": ("math.rsqrt",),
    "math.rsqrt": ("math.sqrt",),
}
_CLAMPS = ("arith.maximumf", "arith.minimumf", "arith.maxsi", "arith.minsi")
_SUMS = ("arith.addf", "arith.addi")
_COMMUTATIVE = (*_SUMS, "arith.mulf", "arith.muli")
_ORDERED = ("arith.subf", "arith.divf", "arith.subi", "arith.cmpf", "arith.cmpi", "arith.shrsi")
_NARROWER = {"f64": ("f32",), "f32": ("f16", "bf16"), "i64": ("i32",), "i32": ("i16",)}


def wrong_operator(op):
    if not dataflow.is_scalar(op):
        return
    for name in _MISTAKEN_FOR.get(op.name, ()):
        yield f"becomes {name}", partial(edits.substitute, op, name)
    if op.name in _CLAMPS and dataflow.constant(op.operands[1]) is not None:
        yield "is left out", partial(edits.bypass, op, op.operands[0])


def swapped_operands(op):
    if dataflow.is_scalar(op) and op.name in _ORDERED:
        yield "has its operands swapped", partial(edits.swap_operands, op, 0, 1)
    if dataflow.is_scalar(op) and op.name == "arith.select":
        yield "has its branches swapped", partial(edits.swap_operands, op, 1, 2)
    is_product = dataflow.is_structured(op) and "matmul" in op.name and dataflow.is_static(op)
    if is_product and op.operands[0].type == op.operands[1].type:
        yield "has its operands swapped", partial(edits.swap_operands, op, 0, 1)


def wrong_constant(op):
    if dataflow.is_structured(op):
        operands = dataflow.inputs(op)
    elif dataflow.is_scalar(op) or op.name == "linalg.fill":
        operands = op.operands
    else:
        return
    for index, operand in enumerate(operands):
        value = dataflow.constant(operand)
        if value is not None:
            for wrong in _near(value, dataflow.element_type(operand)):
                change = f"takes {wrong:.10g} for {value:.10g} as operand {index}"
                yield change, partial(edits.set_number, op, index, wrong)


def _near(value, kind):
    if not isinstance(kind, ir.FloatType):
        return [value - 1 if value > 0 else value + 1, *([0] if abs(value) > 1 else [])]
    if abs(value) > 1e30:  # stands for infinity
        return [0]
    return [value * 1.01, value * 2, 0] if value else [0.01, 1]


def wrong_stride(op):
    if dataflow.is_structured(op) and "strides" in op.attributes and dataflow.is_static(op):
        for name in ("strides", "dilations"):
            for axis, step in enumerate(op.attributes[name]):
                if _steps_taken(op, name, axis) == 0:
                    continue
                for wrong in filter(None, (step - 1, step + 1)):
                    change = f"has {wrong} for {step} in {name}[{axis}]"
                    yield change, partial(_set_step, op, name, axis, wrong)
    if op.name == "tensor.extract_slice" and len(op.operands) == 1:
        offsets, sizes, strides = (
            list(op.attributes[f"static_{name}"]) for name in ("offsets", "sizes", "strides")
        )
        for axis, length in enumerate(op.operands[0].type.shape):
            for offset, stride in (
                (offsets[axis] - 1, strides[axis]),
                (offsets[axis] + 1, strides[axis]),
                (offsets[axis], strides[axis] + 1),
            ):
                if offset >= 0 and sizes[axis] > 1 and offset + (sizes[axis] - 1) * stride < length:
                    change = f"starts at {offset} and steps by {stride} along axis {axis}"
                    yield change, partial(_set_slice, op, axis, offset, stride)


def _window_axes(op):
    loops = dataflow.loops_of(dataflow.indexing_maps(op)[0])
    return [axis for axis, loop in enumerate(loops) if loop is None]


def _steps_taken(op, name, axis):
    """How many times a sliding window takes its stride, or its dilation, along an axis."""
    at = _window_axes(op)[axis]
    strides = op.results[0].type.shape[at] - 1
    if name == "strides":
        return strides
    window = op.operands[0].type.shape[at] - strides * op.attributes["strides"][axis]
    return (window - 1) // op.attributes["dilations"][axis]


def _set_step(op, name, axis, step):
    steps = list(op.attributes[name])
    if step > steps[axis]:  # the window now runs past the end, where it finds zeros
        extra = [0] * op.operands[0].type.rank
        extra[_window_axes(op)[axis]] = _steps_taken(op, name, axis)
        edits.change_operand(op, 0, edits.with_zeros_after, extra)
    steps[axis] = step
    op.attributes[name] = ir.Attribute.parse(f"dense<{steps}> : {op.attributes[name].type}")
    # linalg keeps the maps that it worked out from the old steps.
    del op.attributes["linalg.memoized_indexing_maps"]


def _set_slice(op, axis, offset, stride):
    _set_item(op, "static_offsets", axis, offset)
    _set_item(op, "static_strides", axis, stride)


def _set_item(op, name, index, value):
    items = list(op.attributes[name])
    items[index] = value
    op.attributes[name] = ir.DenseI64ArrayAttr.get(items)


def wrong_padding(op):
    if op.name != "tensor.pad" or len(op.operands) != 1:
        return
    sides = zip(op.attributes["static_low"], op.attributes["static_high"], strict=True)
    for axis, (low, high) in enumerate(sides):
        for before, after in ((low + 1, high - 1), (low - 1, high + 1)):
            if min(before, after) >= 0:
                change = f"pads axis {axis} by {before} and {after}, for {low} and {high}"
                yield change, partial(_set_padding, op, axis, before, after)
    end = op.regions[0].blocks[0].operations[-1].operation
    value = dataflow.constant(end.operands[0])
    if value is not None:
        for wrong in _near(value, end.operands[0].type):
            yield f"pads with {wrong:g} for {value:g}", partial(edits.set_number, end, 0, wrong)


def _set_padding(op, axis, low, high):
    _set_item(op, "static_low", axis, low)
    _set_item(op, "static_high", axis, high)


def wrong_axis(op):
    if not dataflow.is_structured(op):
        return
    if op.name == "linalg.transpose" and dataflow.is_static(op):
        yield "is taken for a reshape", partial(_reshape_instead, op)
    # A pool's second operand only gives the size of its window.
    read = dataflow.inputs(op)[:1] if "pooling" in op.name else dataflow.inputs(op)
    for index, operand in enumerate(read):
        shape = operand.type.shape if isinstance(operand.type, ir.ShapedType) else []
        for first, second in itertools.combinations(range(len(shape)), 2):
            if shape[first] == shape[second] > 1:
                yield (
                    f"confuses axes {first} and {second} of operand {index}",
                    partial(
                        edits.change_operand, op, index, edits.with_axes_swapped, first, second
                    ),
                )


def _reshape_instead(op):
    edits.bypass(op, edits.reshaped(op.operands[0], op.result.type))


def _terms(op):
    """For a sum of two tensors: each term's place, what it is made from, and the other term."""
    if op.name in _SUMS and dataflow.is_scalar(op) and not dataflow.reduction_loops(op.parent):
        terms = list(op.operands)
        if all(isinstance(term, ir.BlockArgument) for term in terms):
            for index, term in enumerate(terms):
                yield index, dataflow.origins(term), terms[1 - index]


def _is_activation(origins):
    return FLOAT_INPUT in origins or {INTEGER_INPUT, WEIGHT} <= origins


def dropped_bias(op):
    for index, origins, other in _terms(op):
        if origins <= {WEIGHT} and _is_activation(dataflow.origins(other)):
            yield f"loses operand {index}", partial(edits.bypass, op, other)
    if dataflow.is_structured(op) and dataflow.reduction_loops(op) and dataflow.is_static(op):
        start = dataflow.producer(op.operands[-1])
        if start is not None and start.name in ("linalg.broadcast", "linalg.generic"):
            yield "starts from zero", partial(edits.set_number, op, len(op.operands) - 1, 0)


def dropped_mask(op):
    for index, origins, other in _terms(op):
        if origins == {INTEGER_INPUT} and _is_activation(dataflow.origins(other)):
            yield f"loses operand {index}", partial(edits.bypass, op, other)
    is_select = dataflow.is_scalar(op) and op.name == "arith.select"
    if is_select and dataflow.origins(op.operands[0]) == {INTEGER_INPUT}:
        for index in (1, 2):
            yield f"always takes operand {index}", partial(edits.bypass, op, op.operands[index])


def dropped_residual(op):
    for index, origins, other in _terms(op):
        if _is_activation(origins) and _is_activation(dataflow.origins(other)):
            yield f"loses operand {index}", partial(edits.bypass, op, other)


def wrong_tail(op):
    """A loop that stops one step early."""
    if not dataflow.is_structured(op):
        return
    long = [axis for axis, size in enumerate(op.results[0].type.shape) if size != 1]
    if long:
        yield "leaves its last element zero", partial(_zero_result, op, long)
    if len(long) > 1:
        for axis in long:
            yield f"leaves the last of axis {axis} zero", partial(_zero_result, op, [axis])
    reduced = dataflow.reduction_loops(op)
    for axis, loop in enumerate(dataflow.loops_of(dataflow.indexing_maps(op)[0])):
        if loop in reduced:
            yield (
                f"reduces axis {axis} without its last element",
                partial(edits.change_operand, op, 0, edits.with_last_zeroed, [axis]),
            )


def _zero_result(op, axes):
    edits.change_result(op, edits.with_last_zeroed, axes)


def narrower_accumulator(op):
    if op.name not in _SUMS or not dataflow.is_scalar(op):
        return
    is_total = any(use.owner.operation.name == "linalg.yield" for use in op.result.uses)
    if is_total and dataflow.reduction_loops(op.parent):
        for name in _NARROWER.get(str(op.result.type), ()):
            narrow = ir.Type.parse(name)
            yield f"sums in {name}", partial(edits.change_result, op, edits.narrowed, narrow)


def harmless_rewrite(op):
    """No fault: another way to compute the same thing. These are controls."""
    if dataflow.is_scalar(op) and op.name in _COMMUTATIVE:
        yield "has its operands swapped", partial(edits.swap_operands, op, 0, 1)
    if dataflow.is_structured(op) and op.name != "linalg.generic":
        yield "is written as loops", partial(edits.generalize, op)


FAULTS = {
    "operator": wrong_operator,
    "operands": swapped_operands,
    "constant": wrong_constant,
    "stride": wrong_stride,
    "padding": wrong_padding,
    "axis": wrong_axis,
    "bias": dropped_bias,
    "mask": dropped_mask,
    "residual": dropped_residual,
    "tail": wrong_tail,
    "accumulator": narrower_accumulator,
}
CONTROL = "control"
KINDS = (*FAULTS, *CONDITIONAL)
MUTATORS = {**FAULTS, **CONDITIONAL, CONTROL: harmless_rewrite}
