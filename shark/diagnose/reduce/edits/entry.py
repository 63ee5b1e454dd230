"""Making the entry function a plain one: tensors in, tensors out, and no calls."""

from typing import Any

from iree.compiler import ir
from iree.compiler.dialects import arith

from shark.diagnose.reduce.edits import Inapplicable
from shark.diagnose.reduce.edits.walking import (
    block_of,
    is_used,
    nested,
    retype,
    run_passes,
    set_outputs,
)

_FUNCTIONS = ("func.func", "util.func")
# What converters note on a module, and the device that a partial compile has chosen.
_NOTES = ("sym_name", "tfl.", "tf.", "tf_saved_model.", "mhlo.", "jax.", "stream.affinity")
_OF_THE_ABI = ("iree.abi.", "iree.reflection", "inlining_policy")


def isolate(function: Any) -> None:
    """Leave this function as the module's only public one, with its calls inlined."""
    if function.name not in _FUNCTIONS:
        raise Inapplicable(f"{function.name} cannot be edited")
    module, name = function.parent, function.attributes["sym_name"].value
    symbols = {
        op.attributes["sym_name"].value: op.operation
        for op in module.regions[0].blocks[0]
        if "sym_name" in op.attributes
    }
    # IREE lowers a torch function to an asynchronous one, and a stub that waits for it.
    if inner := symbols.pop(f"{name}$async", None):
        function.erase()
        ir.SymbolTable.set_symbol_name(inner, name)
        function = symbols[name] = inner
    for other, op in symbols.items():
        if other != name and op.name in _FUNCTIONS:
            op.attributes["sym_visibility"] = ir.StringAttr.get("private")
    _drop_attributes(module, _NOTES)
    if not any(op.name.startswith("tosa.") for op in nested(module)):
        _drop_attributes(module, ("tosa.",))
    if any(str(each.type) == "!hal.buffer_view" for each in block_of(function).arguments):
        _unwrap(function)
    retype(function)
    if any(op.name.endswith(".call") for op in nested(function)):
        run_passes(function, "inline{default-pipeline=}")


def drop_annotations(function: Any) -> None:
    """Those of ONNX's importer that nothing reads. The caller leaves out locations too."""
    _drop_attributes(function, ("torch.onnx_meta.producer",))


def _drop_attributes(op: Any, prefixes: tuple[str, ...]) -> None:
    for name in [name for name in op.attributes if name.startswith(prefixes)]:
        del op.attributes[name]


def _unwrap(function: Any) -> None:
    """Take and return the tensors themselves, in place of buffer views and fences."""
    block = block_of(function)
    given = list(block.arguments)
    *_, end = block.operations
    set_outputs(function, [_exported(value) for value in end.operands])
    for argument in given:
        if str(argument.type) == "!hal.buffer_view":
            _import_as_argument(argument, block)
        elif str(argument.type) != "!hal.fence":
            argument.replace_all_uses_with(block.add_argument(argument.type, argument.location))
    for op in reversed([each.operation for each in block.operations]):
        if op.name == "hal.tensor.barrier":
            for result, source in zip(op.results, op.operands, strict=False):
                result.replace_all_uses_with(source)
        if op.name.startswith("hal.") and not any(map(is_used, op.results)):
            op.erase()
    if any(map(is_used, given)):
        raise Inapplicable("the function does more with its buffers than import them")
    for index in reversed(range(len(given))):
        block.erase_argument(index)
    _drop_attributes(function, _OF_THE_ABI)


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
