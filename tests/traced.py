"""torch and JAX models of one function, prepared as a row would have them."""

import torch

from shark.frontends.inputs import prepare
from shark.frontends.jax.model import JaxModel
from shark.frontends.protocol import Request
from shark.frontends.torch.model import TorchModel


class Module(torch.nn.Module):
    """`function` is given the module too, if it has any attributes."""

    def __init__(self, function, **attributes):
        super().__init__()
        self.function, self.is_method = function, bool(attributes)
        for name, value in attributes.items():
            setattr(self, name, value)

    def forward(self, *inputs):
        return self.function(self, *inputs) if self.is_method else self.function(*inputs)


def prepared(model, inputs=""):
    [cell] = prepare.apply_row([model], Request("model", "", "", inputs, "")).values()
    prepare.fit_spec(model, cell)
    return model


def in_torch(function, inputs, **attributes):
    return prepared(TorchModel(Module(function, **attributes)), inputs)


def in_jax(function, inputs):
    return prepared(JaxModel(function), inputs)
