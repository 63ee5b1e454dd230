"""Listing a program's mutations, drawing some, and applying them. Programs are linalg, as text."""

import contextlib
import hashlib
import itertools
import random
from dataclasses import dataclass

from iree.compiler import ir

from benchmarks.mutants import dataflow, edits
from benchmarks.mutants.mutators import CONTROL, KINDS, MUTATORS
from shark.toolchain.mlir import layer_of


@dataclass(frozen=True)
class Mutation:
    kind: str  # a key of MUTATORS
    position: int | None  # of the operation, in the order of the text
    operation: str
    change: str
    layer: str = ""

    def __str__(self):
        return f"{self.operation} {self.change}" + (f" ({self.layer})" if self.layer else "")


UNCHANGED = Mutation(CONTROL, None, "the program", "is unchanged")


@contextlib.contextmanager
def _parsed(mlir):
    with ir.Context(), ir.Location.unknown():
        yield ir.Module.parse(mlir)


def find_mutations(mlir, kinds=KINDS):
    """Every mutation of these kinds that fits the program."""
    with _parsed(mlir) as module:
        return [
            Mutation(kind, position, _name(op), change, _layer(op))
            for position, op in enumerate(dataflow.operations(module))
            if dataflow.is_live(op)
            for kind in kinds
            for change, _ in MUTATORS[kind](op)
        ]


def _name(op):
    return f"{op.name} in {op.parent.name}" if dataflow.is_scalar(op) else op.name


def _layer(op):
    located = op.parent if dataflow.is_scalar(op) else op
    return layer_of(located)


def shuffled(mutations, seed):
    """One of each kind in turn, so that rare kinds are not crowded out by common ones."""
    by_kind = {}
    for mutation in mutations:
        by_kind.setdefault(mutation.kind, []).append(mutation)
    for kind, each in by_kind.items():
        random.Random(f"{seed} {kind}").shuffle(each)
    turns = itertools.zip_longest(*(by_kind[kind] for kind in MUTATORS if kind in by_kind))
    return [mutation for turn in turns for mutation in turn if mutation]


def draw(mlir, kinds, count, seed):
    """Up to `count` mutations that give different programs. A larger count starts alike."""
    candidates, drawn = shuffled(find_mutations(mlir, kinds), seed), []
    with _parsed(mlir) as module:
        seen = {_digest(module)}
        for mutation in candidates:
            if len(drawn) == count:
                break
            digest = _digest(_mutated(module, mutation))
            if digest not in seen:
                seen.add(digest)
                drawn.append(mutation)
    return drawn


def _digest(module):
    # Large constants are weights, which no mutator changes.
    return hashlib.sha256(module.operation.get_asm(large_resource_limit=0).encode()).digest()


def bundle(mlir, mutations, function):
    """One program that has `function` once for each mutation, under the name of `function_for`.

    IREE generates code once for dispatches that are alike, and a mutant differs in one or two.
    """
    with _parsed(mlir) as module:
        mutants = [_mutated(module, mutation) for mutation in mutations]
        for op in _own_symbols(module):
            op.erase()
        for number, mutant in enumerate(mutants):
            symbols = _own_symbols(mutant)
            for op in symbols:
                name = op.attributes["sym_name"].value
                if name != function:
                    op.attributes["sym_visibility"] = ir.StringAttr.get("private")
                renamed = function_for(name, number)
                for user in symbols:
                    ir.SymbolTable.replace_all_symbol_uses(name, renamed, user)
                ir.SymbolTable.set_symbol_name(op, renamed)
            for op in symbols:
                module.body.append(op)
        _forget_converter(module.operation.attributes)
        module.operation.verify()
        return module.operation.get_asm()


def function_for(name, number):
    return f"{name}_{number}"


def _own_symbols(module):
    """What each mutant has a copy of: the functions, and the globals that it added."""
    body = [op.operation for op in module.operation.regions[0].blocks[0]]
    return [op for op in body if op.name in dataflow.FUNCTIONS or _is_added(op)]


def _is_added(op):
    is_global = op.name == "util.global"
    return is_global and op.attributes["sym_name"].value.startswith(edits.LEFT_BEHIND)


def _mutated(module, mutation):
    """A copy of the module, with the mutation in it."""
    copy = module.operation.clone(ip=False)
    if mutation.position is not None:
        op = dataflow.operations(copy)[mutation.position]
        holder = op.parent if dataflow.is_scalar(op) else None
        with ir.InsertionPoint(op):
            dict(MUTATORS[mutation.kind](op))[mutation.change]()
        if holder is not None:
            edits.generalize(holder)
    return copy


def _forget_converter(attributes):
    """TensorFlow's counters and TFLite's metadata vary by build, and would spoil the cache."""
    for name in ("sym_name", "tfl.metadata"):
        if name in attributes:
            del attributes[name]
