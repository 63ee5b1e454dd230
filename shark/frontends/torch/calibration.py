"""Seeded torch weights that show faults."""

from typing import Any

import torch

from shark.frontends import seeding
from shark.frontends.torch.model import TorchModel


def calibrate(model: TorchModel) -> None:
    """Give seeded weights a scale at which every layer shows in the outputs.

    Fresh networks hide faults: logits near 1e-11, zero biases, layer scales of 1e-6.
    """

    def to_unit_scale(layer: Any, _: Any, output: Any) -> Any:
        scale = output.std().clamp(min=1e-12)
        for parameter in layer.parameters(recurse=False):
            parameter /= scale
        return output / scale

    layers = list(model.module.modules())
    with torch.no_grad():
        for parameter in model.module.parameters():
            if parameter.numel() and parameter.min() == parameter.max():
                parameter += 0.1 * torch.randn_like(parameter)
        scaled = (torch.nn.Linear, torch.nn.Conv1d, torch.nn.Conv2d)
        hooks = [x.register_forward_hook(to_unit_scale) for x in layers if isinstance(x, scaled)]
        for layer in layers:
            if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm):
                layer.training, layer.momentum = True, 1.0
        model.run(model.make_valid(seeding.calibration_batch(model.spec)))
    for hook in hooks:
        hook.remove()
    for layer in layers:
        layer.training = False
