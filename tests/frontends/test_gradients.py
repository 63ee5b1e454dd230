"""#grad, and models that take derivatives themselves."""

import re

import numpy as np
import pytest
import torch

import shark
from tests import faults
from tests.suite import needs_framework

RECIPE = """
import torch

class Regression(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Linear(4, 6), torch.nn.Linear(6, 2)

    def forward(self, x, y):
        return torch.nn.functional.mse_loss(self.second(self.first(x).tanh()), y) * 1e-3

def make():
    return Regression(), (torch.randn(3, 4), torch.randn(3, 2))
"""
GRADIENTS = ["grad.first.weight", "grad.first.bias", "grad.second.weight", "grad.second.bias"]


def test_a_wrong_gradient_of_one_layer_is_named_however_small_it_is(suite):
    (suite.root / "recipe.py").write_text(RECIPE)
    suite.row("m", source="py:recipe:make#grad", tags="self-contained")
    sound = suite.case("m")
    assert sound.outcome == "passed", sound.message
    assert [x.name for x in sound.accuracy if x.input_set == 0] == ["loss", *GRADIENTS]

    entry = suite.built_entry(sound)
    lines = (entry.path / "static.mlir").read_text().splitlines()
    returned = re.findall(r"%\d+", next(x for x in lines if x.strip().startswith("return")))
    [line] = [n for n, x in enumerate(lines) if x.strip().startswith(f"{returned[2]} = ")]
    (suite.root / "recipe.py").unlink()
    faults.plant(entry, line, suite.tank, 1.02)
    faulty = suite.case("m")
    assert (faulty.outcome, faulty.stage, faulty.cause) == ("failed", "compare", "error")
    assert {x.name for x in faulty.accuracy if not x.passed} == {"grad.first.bias"}
    assert '"grad.first.bias"' in faulty.message


def test_the_parameters_are_inputs_of_the_compiled_gradient(suite):
    module, x = torch.nn.Linear(4, 2), torch.randn(3, 4)

    def loss(x):
        return module(x).square().mean()

    compiled = shark.compile(loss, x, grad=True, cache=suite.cache)
    assert compiled.outputs == ("loss", "grad.module.weight", "grad.module.bias")
    doubled = {name: 2 * value for name, value in compiled.parameters.items()}
    with torch.no_grad():
        for parameter in module.parameters():
            parameter *= 2
    wanted = (loss(x), *torch.autograd.grad(loss(x), list(module.parameters())))
    for found, right in zip(compiled(x, **doubled), wanted, strict=True):
        np.testing.assert_allclose(found, right.detach(), rtol=1e-5, atol=1e-6)


class Derives(torch.nn.Module):
    def __init__(self, how):
        super().__init__()
        self.layer, self.how = torch.nn.Linear(4, 1), how

    def forward(self, x):
        if self.how == "func":
            return torch.func.grad(lambda x: self.layer(x).tanh().sum())(x)
        if self.how == "autograd":
            x = x.detach().requires_grad_()
            return torch.autograd.grad(self.layer(x).tanh().sum(), x)[0]
        if self.how == "backward":
            self.zero_grad()
        self.layer(x).tanh().sum().backward()
        return self.layer.weight.grad


@pytest.mark.parametrize("how", ["backward", "autograd", "func"])
def test_a_model_may_take_derivatives_itself(suite, how):
    [result] = shark.check(Derives(how), torch.randn(3, 4), cache=suite.cache)
    assert result.outcome == "passed" and result.accuracy[0].snr_db > 100


def test_gradients_that_add_up_from_call_to_call_are_refused_with_the_way_on(suite):
    class Steps(Derives):
        def forward(self, x):
            gradient = super().forward(x)
            with torch.no_grad():
                self.layer.weight -= gradient
            return gradient

    with pytest.raises(shark.CheckFailed, match=r"(?s)second call.*#grad"):
        shark.check(Steps("backward"), torch.randn(3, 4), cache=suite.cache)


@needs_framework("jax")
@pytest.mark.parametrize("weights", ["given", "enclosed"])
def test_jax_gives_the_gradient_of_each_weight(suite, weights):
    import jax.numpy as jnp

    rng = np.random.default_rng(0)
    params = {"w": np.float32(rng.normal(size=(4, 2))), "b": np.float32(rng.normal(size=2))}
    x = np.float32(rng.normal(size=(3, 4)))

    def loss(params, x):
        return jnp.tanh(x @ params["w"] + params["b"]).mean()

    model = (loss, params, x) if weights == "given" else (lambda x: loss(params, x), x)
    [result] = shark.check(*model, grad=True, cache=suite.cache)
    assert {x.name for x in result.accuracy} == {"loss", "grad.w", "grad.b"}


def test_grad_is_refused_where_nothing_can_differentiate(suite):
    (suite.root / "m.onnx").write_bytes(b"\x08\x08\x12")
    ran = suite.shark("check", "m.onnx#grad")
    assert ran.status == 2 and "goes with a torch or JAX model" in ran.output
