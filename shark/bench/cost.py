"""The cost model: FLOPs and bytes for each operator."""

import math
import runpy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from shark.errors import UsageError
from shark.toolchain.operators import Operator

Rule = Callable[[Operator], float | None]

# One FLOP each, on floats or on a quantised model's integers. Casts, comparisons, selects and
# index arithmetic are free; a transcendental function counts as one.
_ARITHMETIC = (
    *("math.", "complex.add", "complex.sub", "complex.mul", "complex.div"),
    *(f"arith.{name}" for name in ("addf", "subf", "mulf", "divf", "negf", "max", "min")),
)
_INTEGER = ("arith.addi", "arith.subi", "arith.muli", "arith.divsi", "arith.divui")
_MOVES = (
    *("tensor.pad", "tensor.concat", "tensor.extract_slice", "tensor.insert_slice"),
    *("tensor.insert", "tensor.from_elements", "tensor.splat", "tensor.gather"),
    *("linalg.pack", "linalg.unpack", "iree_encoding.set_encoding", "iree_encoding.unset_encoding"),
    *("iree_linalg_ext.gather", "iree_linalg_ext.im2col", "iree_linalg_ext.map_store"),
)


def loop_nest(op: Operator) -> float | None:
    """The rule for linalg: iterations times the arithmetic in one."""
    if op.name.startswith(("arith.", "math.")):  # a scalar operation on every element
        return math.prod(op.outputs[0]) if op.name.startswith((*_ARITHMETIC, *_INTEGER)) else 0
    if op.loops is None:
        return None
    if op.name.endswith("_q") or "quantized" in op.name:
        return 2 * math.prod(op.loops)  # its zero points are taken out of the loop
    counted = _ARITHMETIC if "linalg.index" in op.body else (*_ARITHMETIC, *_INTEGER)
    return math.prod(op.loops) * sum(name.startswith(counted) for name in op.body)


def _attention(op: Operator) -> float:
    query, key, value = op.inputs[:3]
    scores = math.prod(query[:-1]) * math.prod(key) // (math.prod(query[:-2]) * query[-1])
    return scores * (2 * query[-1] + 2 * value[-1] + 5)


RULES: dict[str, Rule] = {
    **dict.fromkeys(_MOVES, lambda op: 0),
    "linalg.softmax": lambda op: 5 * math.prod(op.outputs[0]),  # max, subtract, exp, add, divide
    "iree_linalg_ext.scan": lambda op: math.prod(op.outputs[0]),
    "iree_linalg_ext.attention": _attention,
    "iree_linalg_ext.online_attention": _attention,
}


@dataclass(frozen=True)
class Cost:
    operator: Operator
    flops: float | None  # None: there is no rule, or a size is not known

    @property
    def weight_bytes(self) -> int:
        return sum(self.operator.weights.values())


@dataclass(frozen=True)
class Total:
    flops: float
    weight_bytes: int  # a weight that several operators read counts once
    activation_bytes: int
    uncounted: int  # operators whose FLOPs are not in the sum

    @property
    def intensity(self) -> float | None:
        moved = self.weight_bytes + self.activation_bytes
        return self.flops / moved if moved else None


def load_rules(path: Path | None) -> dict[str, Rule]:
    """The built-in rules, with those of the `RULES` dictionary in a user's file laid over them."""
    if not path:
        return RULES
    try:
        own = runpy.run_path(str(path)).get("RULES")
    except Exception as error:
        raise UsageError(f"cannot load the rules in {path}: {error!r}") from error
    if not isinstance(own, dict) or not all(map(callable, own.values())):
        raise UsageError(f"{path} must define RULES = {{operator name: function}}")
    return RULES | own


def cost_of(op: Operator, rules: Mapping[str, Rule]) -> Cost:
    if any(size < 0 for shape in (*op.inputs, *op.outputs, op.loops or ()) for size in shape):
        return Cost(op, None)
    try:
        flops = rules.get(op.name, loop_nest)(op)
        return Cost(op, None if flops is None else float(flops))
    except Exception as error:
        raise UsageError(f"the rule for {op.name} failed on {op.layer}: {error!r}") from error


def total_of(costs: Sequence[Cost]) -> Total:
    weights = {name: size for each in costs for name, size in each.operator.weights.items()}
    return Total(
        sum(each.flops or 0 for each in costs),
        sum(weights.values()),
        sum(each.operator.activation_bytes for each in costs),
        sum(each.flops is None for each in costs),
    )
