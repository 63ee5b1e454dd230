"""From a torch ExportedProgram to MLIR and weights, with the rewrites of the `export` column."""

import collections
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from iree.compiler import ir
from iree.turbine import aot
from iree.turbine.aot.compiled_module import ExportTargetDef
from iree.turbine.aot.tensor_traits import ExternalTensorTrait
from torch._decomp import decomposition_table
from torch._ops import OpOverload
from torch.export.graph_signature import OutputKind, TensorArgument
from torch.nn import functional

from shark.frontends.model import Exported, torch_layer
from shark.frontends.torch import convolutions
from shark.frontends.torch.eager import to_numpy
from shark.frontends.weights import save_mlir, save_weights
from shark.schema.entry import SCOPE
from shark.schema.names import ATTENTION_FORMS, EXPORT_CHOICES, FAST

# IREE knows these and cannot lower them. transformers builds its masks with & and |.
_NOT_LOWERED = ("aten.__and__.Tensor", "aten.__or__.Tensor", "aten.meshgrid.indexing")
aten = torch.ops.aten
_QUERIES_IN_A_BLOCK, _MANY_QUERIES = 128, 512
_MADE = "export_choices"  # in a graph's metadata, which lowering keeps
_CONVOLUTIONS = (aten.conv1d.default, aten.conv2d.default, aten.conv3d.default)
_ATTENTION = aten.scaled_dot_product_attention.default


def export_functions(
    programs: Mapping[str, Any], module: Any, shape: str, folder: Path
) -> Exported:
    """Lowered programs that share a module's weights, as the functions of one MLIR module."""
    # Unlike turbine's own externalize_module_parameters, this stores tied weights once.
    buffers = {name: x for name, x in module.named_buffers() if x.is_floating_point()}
    weights = {name: x for name, x in [*module.named_parameters(), *buffers.items()] if x.numel()}
    for name, tensor in weights.items():
        ExternalTensorTrait(external_scope=SCOPE, external_name=name).set(tensor)
    functions = aot.FxPrograms()
    for name, program in programs.items():
        _store_state_last(program)
        for node in program.graph.nodes:
            # The importer makes a location from this: the layer, in place of this machine's paths.
            node.meta["stack_trace"] = f'File "{_layer_of(node)}", line 0,'
        functions.programs[name] = ExportTargetDef(program)
    mlir = save_mlir(aot.export(functions).mlir_module, folder / f"{shape}.mlir")
    archive = folder / "weights.irpa"
    if not archive.exists():
        save_weights(archive, {name: to_numpy(tensor) for name, tensor in weights.items()})
    made = {x for program in programs.values() for x in program.graph_module.meta.get(_MADE, ())}
    choices = tuple(choice for choice in EXPORT_CHOICES if choice in made)
    return Exported(mlir, "torch", archive if weights else None, choices)


def _store_state_last(program: Any) -> None:
    """The importer loads a buffer at its first use, and stores it as soon as its new value is made.

    So each is first used, and then given a value of its own, at the very end.
    """
    graph, signature = program.graph, program.graph_signature
    end, nodes = graph.output_node(), {node.name: node for node in graph.nodes}

    def copy_of(node: Any) -> Any:
        with graph.inserting_before(end):
            copy = graph.call_function(aten.clone.default, (node,))
        copy.meta["val"] = node.meta["val"]
        return copy

    updated = {x.target for x in signature.output_specs if x.kind == OutputKind.BUFFER_MUTATION}
    for name, buffer in signature.inputs_to_buffers.items():
        if buffer in updated:
            copy_of(nodes[name])
    results = list(end.args[0])
    for position, output in enumerate(signature.output_specs):
        if output.kind == OutputKind.BUFFER_MUTATION:
            results[position] = copy_of(results[position])
            output.arg = TensorArgument(results[position].name)
    end.args = (tuple(results),)


def lower(program: Any) -> Any:
    """The program in the operators that IREE imports."""
    table = {**_unknown_operators(program), **aot.current_aot_decompositions()}
    return program.run_decompositions(table)


def _unknown_operators(program: Any) -> dict[Any, Any]:
    """torch's own decompositions, for the operators that IREE lacks."""
    context = ir.Context()
    context.load_all_available_dialects()
    offered = functools.cache(torch.export.default_decompositions)  # slow, and seldom needed
    found = {}
    for op in {x.target for x in program.graph.nodes if isinstance(x.target, OpOverload)}:
        known = context.is_registered_operation(f"torch.{op}".removesuffix(".default"))
        if known and str(op) not in _NOT_LOWERED:
            continue
        if rule := offered()[op] if op in offered() else decomposition_table.get(op):
            found[op] = rule
    return found


def _layer_of(node: Any) -> str:
    """The path of the innermost module that a graph node belongs to."""
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    return torch_layer((paths or [""])[-1]) or str(node.name)


def rewrite(program: Any, choices: Collection[str]) -> tuple[Any, list[str]]:
    """The program with those choices made, and those of them that found nothing to change.

    They change only what IREE is given: the goldens stay those of the model as it was written.
    Work on weights alone costs nothing here, since IREE does it once, at load.
    """
    asked = [choice for choice in choices if choice != FAST]
    wanted = {*asked, *(_fast_choices(program.graph, asked) if FAST in choices else ())}
    # Rules first: the nodes that an edit makes do not know their shapes.
    rules = {name: x for name, x in _RULES.items() if name in wanted and x.finds(program.graph)}
    made = {*rules}
    made |= {name for name, edit in _EDITS.items() if name in wanted and edit(program.graph)}
    program.graph_module.recompile()
    program = program.run_decompositions(_decompositions([*rules.values()]))
    program.graph_module.meta[_MADE] = made
    return program, [choice for choice in asked if choice not in made]


def _fast_choices(graph: Any, asked: Collection[str]) -> list[str]:
    """Those that pay wherever they find something to change. `join-qkv` does not."""
    choices = ["expand-powers", "fold-batch-norm", "winograd", "sliced-pools", "sliced-depthwise"]
    if {*asked}.isdisjoint(ATTENTION_FORMS):
        nodes = graph.find_nodes(op="call_function", target=_ATTENTION)
        counts = (node.meta["val"].size(-2) for node in nodes)
        is_long = any(isinstance(count, int) and count >= _MANY_QUERIES for count in counts)
        choices.append("attention-blocks" if is_long else "late-softmax")
    return choices


@dataclass(frozen=True)
class _Rule:
    """Another way to write some operators. Both functions take the operator's arguments."""

    targets: tuple[Any, ...]
    rewritten: Callable[..., Any]
    suits: Callable[..., bool] = lambda *_, **__: True

    def finds(self, graph: Any) -> bool:
        calls = ((node.args, node.kwargs) for node in graph.nodes if node.target in self.targets)
        values = (torch.fx.map_arg(call, lambda node: node.meta["val"]) for call in calls)
        return any(self.suits(*arguments, **keywords) for arguments, keywords in values)


def _decompositions(rules: Sequence[_Rule]) -> dict[Any, Callable[..., Any]]:
    def decompose(target: Any, *arguments: Any, **keywords: Any) -> Any:
        for rule in rules:
            if target in rule.targets and rule.suits(*arguments, **keywords):
                return rule.rewritten(*arguments, **keywords)
        return NotImplemented  # the operator stays

    return {x: functools.partial(decompose, x) for rule in rules for x in rule.targets}


def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    block: int | None = None,
) -> Any:
    """Softmax's division comes after the second product, where there is far less to divide."""
    given_type = query.dtype
    if given_type == torch.float16:  # the sums could overflow before they are divided
        query, key, value = query.float(), key.float(), value.float()
    if enable_gqa:
        key, value = (x.repeat_interleave(query.size(-3) // x.size(-3), -3) for x in (key, value))
    if is_causal:
        attn_mask = torch.arange(query.size(-2))[:, None] >= torch.arange(key.size(-2))
    if attn_mask is not None and attn_mask.dtype == torch.bool:  # data tiling cannot pad an i1
        attn_mask = torch.where(attn_mask, 0.0, -torch.inf).to(query.dtype)
    query = query * (query.size(-1) ** -0.5 if scale is None else scale)
    value = functional.pad(value, (0, 1), value=1.0)  # so the product sums the weights too

    def attend(rows: slice) -> Any:
        scores = query[..., rows, :] @ key.mT
        if attn_mask is not None:
            scores = scores + (attn_mask[..., rows, :] if attn_mask.size(-2) > 1 else attn_mask)
        # Both limits matter only for a row that is wholly masked, which gives zeros.
        top = scores.amax(-1, keepdim=True).clamp(min=torch.finfo(scores.dtype).min)
        summed = (scores - top).exp() @ value
        return (summed[..., :-1] / summed[..., -1:].clamp(min=0.5)).to(given_type)

    count = query.size(-2)
    if not block or not isinstance(count, int) or count <= block:
        return attend(slice(None))
    return torch.cat([attend(slice(at, at + block)) for at in range(0, count, block)], -2)


def _power(base: Any, exponent: float) -> Any:
    """GELU's tanh form has a cube."""
    return base * base if exponent == 2 else base * base * base


def _is_small_power(base: Any, exponent: float) -> bool:
    return exponent in (2, 3) and base.is_floating_point()


def _fold_batch_norm(graph: Any) -> bool:
    folded = False
    for norm in graph.find_nodes(op="call_function", target=aten.batch_norm.default):
        conv, gain, shift, mean, variance, training, _, epsilon, *_ = norm.args
        if conv.target not in _CONVOLUTIONS or len(conv.users) > 1 or training:
            continue
        image, weight = conv.args[:2]
        bias, *rest = conv.args[2:] or [None]
        new = _builder(graph, conv)
        with graph.inserting_before(norm):
            factor = new(aten.rsqrt.default, new(aten.add.Tensor, variance, epsilon))
            factor = new(aten.mul.Tensor, factor, gain) if gain else factor
            shape = [-1] + [1] * (weight.meta["val"].dim() - 1)
            weight = new(aten.mul.Tensor, weight, new(aten.reshape.default, factor, shape))
            bias = new(aten.sub.Tensor, bias, mean) if bias else new(aten.neg.default, mean)
            bias = new(aten.mul.Tensor, bias, factor)
            bias = new(aten.add.Tensor, bias, shift) if shift else bias
            # IREE starts a sum from a convolution's own bias, and then fuses less after it.
            summed = new(conv.target, image, weight, None, *rest)
            bias = new(aten.reshape.default, bias, shape[:-1])
            norm.replace_all_uses_with(new(aten.add.Tensor, summed, bias))
        graph.erase_node(norm)
        graph.erase_node(conv)
        folded = True
    return folded


def _join_linears(graph: Any) -> bool:
    """Those that have one input, as attention's Q, K and V do."""
    alike = collections.defaultdict(list)
    for node in graph.find_nodes(op="call_function", target=aten.linear.default):
        if all(x.op == "placeholder" for x in node.args[1:] if x):
            alike[node.args[0], len(node.all_input_nodes)].append(node)
    groups = [group for group in alike.values() if len(group) > 1]
    for group in groups:
        new, start = _builder(graph, group[0]), 0
        with graph.inserting_before(group[0]):
            weights = zip(*(node.all_input_nodes[1:] for node in group), strict=True)
            parts = [new(aten.cat.default, list(each)) for each in weights]
            joined = new(aten.linear.default, group[0].args[0], *parts)
        for node in group:
            end = start + node.args[1].meta["val"].size(0)
            node.target, node.args, start = aten.slice.Tensor, (joined, -1, start, end), end
    return bool(groups)


def _builder(graph: Any, like: Any) -> Callable[..., Any]:
    """Makes nodes that belong to the layer of `like`."""

    def new(target: Any, *arguments: Any) -> Any:
        node = graph.call_function(target, arguments)
        node.meta["nn_module_stack"] = like.meta.get("nn_module_stack", {})
        return node

    return new


_RULES = {
    "late-softmax": _Rule((_ATTENTION,), _attention),
    "attention-blocks": _Rule(
        (_ATTENTION,), functools.partial(_attention, block=_QUERIES_IN_A_BLOCK)
    ),
    "expand-powers": _Rule((aten.pow.Tensor_Scalar,), _power, _is_small_power),
    "winograd": _Rule(
        (aten.conv2d.default, aten.conv2d.padding),
        convolutions.winograd,
        convolutions.suits_winograd,
    ),
    "sliced-pools": _Rule(
        (aten.max_pool2d.default,), convolutions.sliced_pool, convolutions.is_small_pool
    ),
    "sliced-depthwise": _Rule(
        (aten.conv2d.default,), convolutions.sliced_depthwise, convolutions.is_small_depthwise
    ),
}
_EDITS = {"fold-batch-norm": _fold_batch_norm, "join-qkv": _join_linears}
