"""ONNX Runtime's profile, traced back from the graph that it optimised to the model's layers."""

import ast
import json
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnx
import onnxruntime

from shark.frontends.model import torch_layer
from shark.schema.gap import Kernel, Trace, is_heavy
from shark.schema.tensors import Array

# A node in the blocked layout has outputs of its own, and is named after the one that it replaces.
_BLOCKED = re.compile(r"(_bn)?_nchwc(_token_\d+)?$")


def traces(
    proto: Any, feed: Mapping[str, Array], threads: int, calls: int, names_from: str
) -> list[Trace]:
    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
        options.optimized_model_filepath = f"{folder}/optimised.onnx"
        weights_apart = "session.optimized_model_external_initializers_file_name"
        options.add_session_config_entry(weights_apart, "weights")
        session = onnxruntime.InferenceSession(
            proto.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        for _ in range(calls):
            session.run(None, feed)
        events = json.loads(Path(session.end_profiling()).read_bytes())
        optimised = onnx.load(options.optimized_model_filepath, load_external_data=False)
    layers = {
        name: tuple(dict.fromkeys(x for node in nodes for x in _layers(node, names_from)))
        for name, nodes in _origins(proto.graph, optimised.graph).items()
    }
    found, kernels = list[Trace](), list[Kernel]()
    for event in events:  # each is written as it ends
        if event["name"] == "model_run":
            found.append(Trace(event["dur"] * 1e-6, tuple(kernels)))
            kernels = []
        elif (node := event["name"].removesuffix("_kernel_time")) in layers:
            kernels.append(Kernel(event["args"]["op_name"], event["dur"] * 1e-6, layers[node]))
    return found


def _layers(node: Any, names_from: str) -> list[str]:
    """As IREE's locations have them."""
    if names_from != "torch":
        return [node.name]
    notes = {each.key: each.value for each in node.metadata_props}
    *modules, own = ast.literal_eval(notes.get("pkg.torch.onnx.name_scopes", "['']"))
    paths = modules[-1:] or [""]
    # Torch's exporter folds a batch norm away, and leaves its convolution with the norm's name.
    if "FuseBatchNorm" in notes.get("pkg.onnxscript.rewriter.rule_name", ""):
        paths.insert(0, node.input[1].rpartition(".")[0])
    return [torch_layer(path) or own for path in paths]


def _origins(graph: Any, optimised: Any) -> dict[str, list[Any]]:
    """For each optimised node, the model's nodes that it stands for. The main one is first."""
    maker = {name: node for node in graph.node for name in node.output}
    first_output = {node.name: node.output[0] for node in graph.node}

    def ends(node: Any) -> list[str]:
        named = [
            _BLOCKED.sub("", node.name),
            first_output.get(node.name.partition("/MatMulAdd")[0]),
        ]
        return [x for x in node.output if x in maker] or [x for x in named if x in maker]

    kept = {name for node in optimised.node for name in ends(node)}
    kept |= {tensor.name for tensor in optimised.initializer}
    found: dict[str, list[Any]] = {}
    made: dict[str, list[Any]] = {}  # by each optimised value
    for node in optimised.node:
        nodes, todo = [], [maker[name] for name in ends(node)]
        while todo:
            if (origin := todo.pop(0)) not in nodes:
                nodes.append(origin)
                if not (_BLOCKED.search(node.name) and is_heavy(origin.op_type)):
                    todo += [maker[x] for x in origin.input if x in maker and x not in kept]
        if is_heavy(node.op_type):
            nodes.sort(key=lambda origin: not is_heavy(origin.op_type))
        # One that only changes a layout counts for the node that made its input.
        found[node.name] = nodes or next((made[x][:1] for x in node.input if x in made), [])
        made |= dict.fromkeys(node.output, found[node.name])
    return found
