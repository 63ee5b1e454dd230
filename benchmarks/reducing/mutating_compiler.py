"""A compiler with one fault: it mutates the marked operation, in any program that has it.

python -m benchmarks.reducing.mutating_compiler REAL KIND CHANGE FILE [FLAG...]
"""

import re
import subprocess
import sys
import tempfile
from functools import partial

from iree.compiler import ir

from benchmarks.mutants import dataflow, edits
from benchmarks.mutants.mutators import MUTATORS

MARK = "mutant"  # an attribute. Its value is -1, or a position in a body that is not printed


def marked(mlir, mutation):
    with ir.Context(), ir.Location.unknown():
        module = ir.Module.parse(mlir)
        op, position = dataflow.operations(module)[mutation.position], -1
        if dataflow.is_scalar(op) and op.parent.name not in ("linalg.generic", "linalg.reduce"):
            op, position = op.parent, _body(op.parent).index(op)
        op.attributes[MARK] = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), position)
        return module.operation.get_asm(enable_debug_info=True)


def holds_mark(mlir):
    return bool(re.search(rf"\b{MARK} = ", mlir))


def _body(op):
    return [each.operation for each in op.regions[0].blocks[0]]


def _faults(op, kind):
    """A term is dropped wherever it now comes from, though its kind was named for its origin."""
    faults = dict(MUTATORS[kind](op))
    if op.name in ("arith.addf", "arith.addi"):
        faults |= {
            f"loses operand {n}": partial(edits.bypass, op, op.operands[1 - n]) for n in (0, 1)
        }
    if op.name == "arith.select":
        faults |= {
            f"always takes operand {n}": partial(edits.bypass, op, op.operands[n]) for n in (1, 2)
        }
    if dataflow.is_structured(op):
        faults["starts from zero"] = partial(edits.set_number, op, len(op.operands) - 1, 0)
    return faults


def _mutate(module, kind, change):
    for op in [each for each in dataflow.operations(module) if MARK in each.attributes]:
        position = op.attributes[MARK].value
        del op.attributes[MARK]
        target = op if position < 0 else _body(op)[position]
        holder = target.parent if dataflow.is_scalar(target) else None
        with ir.InsertionPoint(target):
            _faults(target, kind).get(change, lambda: None)()
        if holder is not None:
            edits.generalize(holder)


def main(real, kind, change, file, *flags):
    with ir.Context(), ir.Location.unknown(), tempfile.NamedTemporaryFile("w") as mutant:
        module = ir.Module.parseFile(file)
        _mutate(module, kind, change)
        print(module.operation.get_asm(enable_debug_info=True), file=mutant, flush=True)
        return subprocess.run([real, mutant.name, *flags]).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
