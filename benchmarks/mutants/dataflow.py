"""Questions about the operations of a linalg program. Nothing here changes one."""

from iree.compiler import ir
from iree.compiler.dialects import linalg

# What a value can be computed from.
FLOAT_INPUT, INTEGER_INPUT, WEIGHT = "float input", "integer input", "weight"
FUNCTIONS = ("func.func", "util.func")
_SIZES = ("tensor.dim", "hal.buffer_view.dim")  # which read none of a tensor's values


def operations(module):
    """Every operation, in the order of the text, with the scalar ones inside linalg's."""
    found = []

    def visit(op):
        found.append(op)
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit, ir.WalkOrder.PRE_ORDER)
    return found


def is_structured(op):
    """A linalg operation that computes tensors that are not empty."""
    if op is None or not op.name.startswith("linalg.") or not len(op.regions):
        return False
    kinds = [x.type for x in op.operands if isinstance(x.type, ir.RankedTensorType)]
    return op.name != "linalg.fill" and all(all(x.shape) for x in kinds)


def dynamic_axes(value):
    rank = value.type.rank if isinstance(value.type, ir.RankedTensorType) else 0
    return [axis for axis in range(rank) if value.type.is_dynamic_dim(axis)]


def is_static(op):
    return not any(map(dynamic_axes, op.operands))


def is_scalar(op):
    """A step of a structured operation's body."""
    return len(op.results) == 1 and is_structured(op.parent)


def is_live(op):
    """False for a bounds check, and for the argmax that torch's softmax computes and drops."""
    if not is_scalar(op):
        return True
    for use in op.result.uses:
        user = use.owner.operation
        if user.name == "linalg.yield":
            if list(op.parent.results[use.operand_number].uses):
                return True
        elif user.name != "cf.assert" and is_live(user):
            return True
    return False


def producer(value):
    return value.owner.operation if isinstance(value, ir.OpResult) else None


def inputs(op):
    """A structured operation's `ins`."""
    return list(op.operands)[: -len(op.results)]


def indexing_maps(op):
    return [each.value for each in linalg.get_indexing_maps(op)]


def loops_of(affine_map):
    """For each axis, the loop that indexes it, or None for a constant or a sliding window."""
    return [x.position if isinstance(x, ir.AffineDimExpr) else None for x in affine_map.results]


def reduction_loops(op):
    output = indexing_maps(op)[-1]
    return [loop for loop in range(output.n_dims) if loop not in loops_of(output)]


def outside(value):
    """For an argument of a structured operation's body, the operand that it reads."""
    if isinstance(value, ir.BlockArgument) and is_structured(value.owner.owner.operation):
        return value.owner.owner.operation.operands[value.arg_number]
    return value


def is_maximum(value):
    """Whether a scalar is read from the result of a reduction to the largest value."""
    op = producer(outside(value))
    while op is not None and op.name in ("tensor.expand_shape", "tensor.collapse_shape"):
        op = producer(op.operands[0])
    if not (is_structured(op) and reduction_loops(op)):
        return False
    return any(x.operation.name == "arith.maximumf" for x in op.regions[0].blocks[0])


def function_of(op):
    return op if op.name in FUNCTIONS else function_of(op.parent)


def tensor_arguments(op):
    """The positions of the tensors and buffers that the operation's function takes."""
    return [
        each.arg_number
        for each in function_of(op).regions[0].blocks[0].arguments
        if isinstance(each.type, ir.RankedTensorType) or str(each.type) == "!hal.buffer_view"
    ]


def constant(value):
    """The number that a scalar, or every element of a tensor, is known to be. Otherwise None."""
    op = producer(value)
    if op is None or op.name != "arith.constant":
        return None
    attribute = op.attributes["value"]
    if isinstance(attribute, ir.DenseElementsAttr) and attribute.is_splat:
        attribute = attribute.get_splat_value()
    return attribute.value if isinstance(attribute, ir.FloatAttr | ir.IntegerAttr) else None


def element_type(value):
    return value.type.element_type if isinstance(value.type, ir.ShapedType) else value.type


def origins(value):
    """Which of the inputs and the weights a value is computed from."""
    found, seen, todo = set(), set(), [value]
    while todo:
        value = outside(todo.pop())
        if value in seen:
            continue
        seen.add(value)
        op = producer(value)
        if op is None or op.name == "hal.tensor.import":
            is_float = isinstance(element_type(value), ir.FloatType)
            found.add(FLOAT_INPUT if is_float else INTEGER_INPUT)
        elif is_structured(op) and not inputs(op):
            found.add(INTEGER_INPUT)  # positions, from which a causal mask is made
        elif op.name == "util.global.load" or _is_table(op):
            found.add(WEIGHT)
        else:
            todo += [] if op.name in _SIZES else op.operands
            if is_structured(op):  # a gather reads its table from inside the body
                body = op.regions[0].blocks[0]
                todo += [x.operands[0] for x in body if x.operation.name == "tensor.extract"]
    return found


def _is_table(op):
    if op.name != "arith.constant" or constant(op.result) is not None:
        return False
    return isinstance(element_type(op.result), ir.FloatType)
