"""Short ways to write a small model."""

from collections.abc import Callable
from typing import Any

import numpy as np


def onnx_model(signature: str, *nodes: str, opset: int = 19, **constants: Any) -> Any:
    """From ONNX's text syntax."""
    import onnx.parser

    header = f'<ir_version: 10, opset_import: ["": {opset}]>'
    body = "\n".join(nodes)
    model = onnx.parser.parse_model(f"{header} main {signature} {{ {body} }}")
    for name, value in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


def torch_program(model: Callable[..., Any], *example: Any, free: tuple[int, ...] = (0,)) -> Any:
    """Export a module or a function. `free` are the axes that may vary, in every input."""
    import torch

    if not isinstance(model, torch.nn.Module):
        model = type("Model", (torch.nn.Module,), {"forward": staticmethod(model)})()
    shapes = [dict.fromkeys(free, torch.export.Dim.DYNAMIC) for _ in example]
    return torch.export.export(model.eval(), example, dynamic_shapes=shapes if free else None)
