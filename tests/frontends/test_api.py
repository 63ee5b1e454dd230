"""The Python API: inputs by name, JAX functions, timing and bundling."""

import inspect
import json

import numpy as np
import pytest
import torch

import shark
from tests.suite import needs_framework

RECIPE = """
import torch

class Difference(torch.nn.Module):
    def forward(self, left, right):
        return left - 2 * right

def make():
    return Difference(), {"right": torch.randn(3), "left": torch.randn(3)}
"""
LEFT, RIGHT = np.float32([1, 2, 3]), np.float32([5, 7, 9])


class Difference(torch.nn.Module):
    def forward(self, left, right):
        return left - 2 * right


def test_a_keyword_example_gives_a_model_in_the_order_of_forward(suite):
    example = {"right": torch.randn(3), "left": torch.randn(3)}
    compiled = shark.compile(Difference(), **example, cache=suite.cache)
    assert compiled.inputs == tuple(inspect.signature(compiled).parameters) == ("left", "right")
    assert "left: f32[3], right: f32[3]" in repr(compiled)
    for found in (compiled(LEFT, RIGHT), compiled(right=RIGHT, left=LEFT)):
        np.testing.assert_array_equal(found, LEFT - 2 * RIGHT)
    for named, complaint in [
        ({"left": LEFT}, "also needs right"),
        ({"left": LEFT, "rihgt": RIGHT}, "has no input 'rihgt'"),
    ]:
        with pytest.raises(shark.SharkError, match=complaint):
            compiled(**named)


def test_keywords_are_required_where_a_recipe_has_another_order_than_forward(suite):
    (suite.root / "recipe.py").write_text(RECIPE)
    compiled = shark.compile("py:recipe:make", framework="torch", cache=suite.cache)
    with pytest.raises(shark.SharkError, match="takes its inputs by keyword"):
        compiled(LEFT, RIGHT)
    np.testing.assert_array_equal(compiled(left=LEFT, right=RIGHT), LEFT - 2 * RIGHT)


def test_a_misspelt_option_is_not_taken_for_an_input(suite):
    with pytest.raises(shark.SharkError, match="'atoll' is neither an option nor an argument"):
        shark.check(Difference(), torch.randn(3), torch.randn(3), atoll=0.1, cache=suite.cache)


@needs_framework("jax")
def test_a_jax_function_is_checked_and_compiled(suite):
    import jax.numpy as jnp

    def function(left, right):
        return jnp.tanh(left) - 2 * right

    [result] = shark.check(function, right=RIGHT, left=LEFT, cache=suite.cache)
    assert (result.framework, result.outcome) == ("jax", "passed")
    compiled = shark.compile(function, right=RIGHT, left=LEFT, cache=suite.cache)
    np.testing.assert_allclose(compiled(LEFT, RIGHT), function(LEFT, RIGHT), rtol=1e-6)


@pytest.mark.slow
def test_a_module_is_timed_and_bundled_unless_it_is_over_its_limit(suite):
    model, example = Difference(), (torch.randn(3), torch.randn(3))
    [timed] = shark.check(model, *example, benchmark=True, cache=suite.cache)
    assert [x.engine for x in timed.timings if x.median] == ["shark_python", "shark_iree_c"]
    with pytest.raises(shark.CheckFailed, match=r"(?s)over max_memory.*no bundle was written"):
        shark.bundle(model, *example, to="app", max_memory="100k", cache=suite.cache)
    assert not (suite.root / "app").exists()
    result = shark.bundle(model, *example, to="app", cache=suite.cache)
    described = json.loads((suite.root / "app/bundle.json").read_text())
    assert described["sha256"] == result.module
    assert [x["name"] for x in described["functions"][0]["inputs"]] == ["left", "right"]
