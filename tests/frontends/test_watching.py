"""Branches, constants, ties and undefined answers inside torch and JAX models."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from jax import lax
from torch.nn import functional

import shark
from shark.frontends.inputs import sequences
from shark.frontends.model import Observed
from shark.frontends.torch.model import TorchModel
from tests.traced import Module, in_jax, in_torch, prepared

X = "x:f32[2,6]"
TIED = [np.float32([[3, 1, 3, 1, 1, 3], [0, 0, 0, 0, 0, 0]])]
DISTINCT = [np.float32([[3, 1, 4, 0, 5, 9], [2, 6, 5, 3, 8, 7]])]


def torch_nested(x):
    def inner(x):
        return torch.cond(x.max() > 777, lambda x: x * 3, lambda x: x * 4, (x,))

    return torch.cond(x.mean() > 300, inner, lambda x: x + 1, (x,))


def jax_nested(x):
    return lax.cond(x.mean() > 300, lambda: lax.cond(x.max() > 777, abs, jnp.sin, x), lambda: x + 1)


def torch_loop(x):
    return torch.while_loop(lambda x: x.abs().sum() < 50, lambda x: (x.abs() * 2 + 1,), (x,))[0]


def jax_loop(x):
    return lax.while_loop(lambda x: abs(x).sum() < 50, lambda x: abs(x) * 2 + 1, x)


@pytest.mark.parametrize(
    ("make", "function", "count", "constants"),
    [
        (in_torch, torch_nested, 4, [300, 777]),
        (in_jax, jax_nested, 4, [300, 777]),
        (in_torch, torch_loop, 2, [50]),
        (in_jax, jax_loop, 2, [50]),
    ],
)
def test_every_branch_is_found_and_some_set_takes_it(make, function, count, constants):
    model = make(function, X)
    assert (len(model.branches()), model.compared_constants()) == (count, constants)
    assert len(model.observe(TIED).branches) == 1
    assert sequences.choose(model, True, False)["static"].signature.untaken == ()


@pytest.mark.parametrize(
    ("make", "function"),
    [
        (in_torch, lambda x: x.topk(2).indices),
        (in_torch, lambda x: x.argsort(descending=True)[:, :2].int()),
        (in_torch, lambda x: x.argmax(1)),
        (in_torch, lambda x: x.argmin()),
        (in_torch, lambda x: x.max(1, keepdim=True).indices),
        (in_torch, lambda x: x.kthvalue(2).indices),
        (in_torch, lambda x: x.median(1).indices),
        (in_torch, lambda x: x.cummax(1).indices),
        (in_torch, lambda x: functional.max_pool1d(x, 3, return_indices=True)[1]),
        (in_jax, lambda x: lax.top_k(x, 2)[1]),
        (in_jax, lambda x: jnp.argsort(x, descending=True, stable=False)[:, :2]),
        (in_jax, lambda x: x.argmin(1)),
    ],
)
def test_other_ties_give_other_indices_of_the_same_values(make, function):
    model = make(function, X)
    [choice] = model.observe(TIED).choices
    own, other = (run(TIED)["output"] for run in (model.run, model.run_with_other_ties))
    assert choice.output == "output" and not np.array_equal(own, other)
    picked = [
        np.take_along_axis(choice.keys, x.reshape(choice.indices.shape), choice.axis)
        for x in (own, other)
    ]
    np.testing.assert_array_equal(*picked)
    np.testing.assert_array_equal(
        model.run(DISTINCT)["output"], model.run_with_other_ties(DISTINCT)["output"]
    )


@pytest.mark.parametrize(
    ("make", "function"),
    [
        (in_torch, lambda x: functional.max_pool1d(x, 2) + x.topk(3).values),
        (in_torch, lambda x: x.sort(stable=True).indices),
        (in_jax, jnp.argsort),
        (in_jax, jnp.sort),
    ],
)
def test_there_is_no_choice_where_one_answer_is_right(make, function):
    assert make(function, X).observe(TIED) == Observed()


@pytest.mark.parametrize(
    ("make", "function", "cause"),
    [
        (in_torch, lambda x: (100 * (1 / x)).to(torch.int8), "a cast"),
        (in_torch, lambda x: torch.zeros(2, 10).scatter(1, x.long().abs() % 10, x), "twice"),
        (
            in_torch,
            lambda x: functional.interpolate(1 / (x[None] + 1e-9), 9, mode="linear"),
            "huge",
        ),
        (in_torch, lambda x: torch.bucketize(x[1], x[0]), "out of order"),
        (in_torch, lambda x: torch.searchsorted(x[0], x[1]), "out of order"),
        (in_jax, lambda x: (100 * (1 / x)).astype("i1"), "a cast"),
        (in_jax, lambda x: jnp.zeros(10).at[x[0].astype(int)].set(x[1] + jnp.arange(6)), "twice"),
        (in_torch, lambda x: torch.zeros(10).put(x[0].long(), x[1] + torch.arange(6)), "twice"),
        (in_torch, lambda x: functional.max_unpool1d(x + torch.arange(6), x.long(), 2), "twice"),
    ],
)
def test_an_undefined_answer_is_named(make, function, cause):
    model = make(function, X)
    assert cause in model.why_undefined(TIED)
    assert not model.why_undefined([np.float32([[1, 2, 3, 4, 5, 6]] * 2)])


@pytest.mark.parametrize(
    ("make", "function"),
    [
        (in_torch, lambda x: torch.while_loop(lambda x: x.norm() < 9, lambda x: (x * 2,), (x,))[0]),
        (in_jax, jax.vmap(lambda x: lax.while_loop(lambda x: x @ x < 99, lambda x: x * 2, x))),
    ],
)
def test_a_loop_that_never_ends_is_given_up(make, function, monkeypatch):
    monkeypatch.setattr("shark.frontends.watch._MOST_TRIPS", 50)
    model = make(function, X)
    with pytest.raises(OverflowError, match="a loop has not ended"):
        model.why_undefined([np.zeros((2, 6), "f4")])
    assert not model.why_undefined(DISTINCT)
    assert np.array_equal(
        model.run(DISTINCT)["output"], model.run_with_other_ties(DISTINCT)["output"]
    )


def test_large_weights_are_widened_for_one_run_alone():
    layers = torch.nn.Sequential(torch.nn.Embedding(300, 300), torch.nn.Linear(300, 300))
    model, ids = prepared(TorchModel(layers), "input:i64[3]=0..299"), np.int64([0, 7, 299])
    wide = model.run_wide([ids])["output"]
    assert {x.dtype for x in layers.parameters()} == {torch.float32}
    np.testing.assert_allclose(wide, layers.double()(torch.tensor(ids)).detach(), atol=1e-13)


def test_ties_pass_and_indices_of_other_values_are_red(suite):
    def ties(x):
        values, indices = x.relu().topk(12)
        return values, indices.roll(
            1, 1
        ) if is_faulty and torch.compiler.is_exporting() else indices

    is_faulty, x = False, torch.randn(4, 16)
    assert shark.check(Module(ties), x, cache=suite.cache)[0].outcome == "passed"
    is_faulty = True
    with pytest.raises(shark.CheckFailed, match="failed at compare"):
        shark.check(Module(ties), x, cache=suite.cache)


def on_zeros(x, mask):
    return torch.where(x == 0, 1.0, x)


def on_left_padding(x, mask):
    return x + (mask[:, :1] == 0) * mask[:, -1:]


def on_nan(x, mask):
    return x.nan_to_num(nan=0, posinf=torch.inf, neginf=-torch.inf)


@pytest.mark.parametrize(
    "fault",
    [on_nan, *(pytest.param(x, marks=pytest.mark.long) for x in (on_zeros, on_left_padding))],
)
def test_a_fault_that_typical_inputs_miss_is_red(suite, fault):
    def function(x, mask):
        return (fault(x, mask) if torch.compiler.is_exporting() else x) + mask

    module, inputs = Module(function), "x:f32[2,8] mask:i64[2,8]=mask"
    if fault is on_nan:
        assert shark.check(module, inputs=inputs, cache=suite.cache)[0].outcome == "passed"
    with pytest.raises(shark.CheckFailed, match=r"the typical .*inputs passed"):
        shark.check(module, inputs=inputs, extreme=fault is on_nan, cache=suite.cache)


def test_statistics_that_a_batch_norm_updates_are_the_models_own_change_to_its_inputs():
    def norm(training):
        def function(x, mean, variance):
            return functional.batch_norm(x, mean, variance, training=training)

        model = TorchModel(function, [torch.randn(4, 3), torch.zeros(3), torch.ones(3)])
        model.run(model.examples[0].inputs)
        return model.overwritten_inputs()

    assert (norm(training=True), norm(training=False)) == ([1, 2], [])
