"""JAX functions: their arguments, their types, and their way through IREE."""

import functools
import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from shark.errors import StageError, UsageError
from shark.frontends.inputs.prepare import apply_row
from shark.frontends.jax.model import JaxModel
from shark.frontends.protocol import Request
from shark.schema.inputs import parse_inputs
from shark.schema.tensors import type_of
from tests.programs import BF16

W = np.random.default_rng(0).normal(size=(16, 16)).astype(np.float32) / 4
X = np.random.default_rng(1).normal(size=(3, 16)).astype(np.float32)
RECIPE = """
import jax, numpy as np

def net():
    first, second = np.random.standard_normal((2, 32, 32)).astype("f4") / 6

    @jax.jit
    def forward(params, batch, unused):
        with jax.named_scope("squash"):
            x = jax.numpy.tanh(batch["x"])
        with jax.named_scope("dense"):
            x = jax.nn.relu(x @ params["w"])
        return {"y": x @ second, "best": batch["x"].max(-1)}

    return forward, ({"w": first}, {"x": np.random.standard_normal((2, 32))}, np.ones(1))
"""


def converted(function, example, dtype):
    model = JaxModel(function, example)
    apply_row([model], Request("model", "jax", "", "", "", dtype=dtype))
    return model, model.examples[0].inputs


def test_arguments_are_inputs_weights_or_constants():
    @functools.partial(jax.jit, static_argnames="activation")
    def function(params, batch, key, activation):
        y = getattr(jnp, activation)(batch["x"] @ params["w"])
        return [y[batch["ids"]], None, {"noise": jax.random.uniform(key)}]

    batch = {"x": X.astype(np.float64), "ids": np.array([2, 0])}
    model = JaxModel(function, ({"w": W}, batch, jax.random.key(0), "tanh"))
    assert [(x.name, x.type) for x in model.spec.tensors] == [
        ("batch.ids", "i32"),
        ("batch.x", "f32"),
    ]
    outputs = model.run(model.examples[0].inputs)
    assert list(outputs) == ["0", "2.noise"]
    np.testing.assert_allclose(outputs["0"], np.tanh(X @ W)[[2, 0]], atol=1e-6)
    by_keyword = JaxModel(lambda z, a: z - a, [{"a": X, "z": X}])
    assert [x.name for x in by_keyword.spec.tensors] == ["z", "a"]


@pytest.mark.parametrize("dtype", [np.float32, np.float16, jnp.bfloat16])
def test_at_another_size_no_operation_or_rounding_is_optimised_away(dtype):
    def function(x):
        return [jnp.log(jnp.exp(x * 100)), (x + 1000) - 1000, (x * x).astype("f4") / 3]

    model, inputs = JaxModel(function, (X[:1].astype(dtype),)), X.astype(dtype)
    by_rows = [list(model.run([row[None]]).values()) for row in inputs]
    for position, output in enumerate(model.run([inputs]).values()):
        wanted = np.concatenate([each[position] for each in by_rows])
        np.testing.assert_allclose(output.astype("f4"), wanted.astype("f4"), rtol=1e-6)
    assert np.isinf(model.run([inputs])["0"].astype("f4")).any()
    assert not np.isinf(jax.jit(function)(X)[0]).any()  # as XLA would have it


def test_what_cannot_be_checked_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r"do not fit the function\(x\)"):
        JaxModel(lambda x: x, (X, X))
    with pytest.raises(UsageError, match="only constants and weights"):
        JaxModel(lambda params: params, (W,))
    with pytest.raises(UsageError, match='take the int64 input "ids" as int32'):
        JaxModel(lambda ids: ids).prepare(parse_inputs("ids:i64[2]"))
    with pytest.raises(StageError, match=r"lapack_.* only XLA can run"):
        JaxModel(jnp.linalg.cholesky, (W,)).export("static", tmp_path)


def test_a_type_reaches_closed_over_weights_loops_and_named_types(tmp_path):
    def function(x):
        start = jnp.zeros(16, jnp.float32)
        last, _ = jax.lax.scan(lambda h, row: (jnp.tanh(h @ W + row), None), start, x)
        return jnp.where(jnp.arange(16) < 15, last, -1e9)

    model, inputs = converted(function, (X,), "f16")
    own, wide = model.run(inputs)["output"], model.run_wide(inputs)["output"]
    assert (type_of(own), type_of(wide)) == ("f16", "f64")
    expected = np.zeros(16)
    for row in inputs[0]:
        expected = np.tanh(expected @ W.astype(np.float16).astype(np.float64) + row)
    expected[15] = np.finfo(np.float16).min
    np.testing.assert_allclose(wide, expected, rtol=1e-12)
    assert 1e-5 < np.abs(own - expected).max() < 1e-2
    assert "f32" not in model.export("static", tmp_path).mlir.read_text()


def test_a_function_keeps_its_own_casts_where_its_weights_are_passed():
    def function(params, x):
        wide = (x @ params).astype(jnp.float32)
        return jnp.sqrt(wide * wide).astype(x.dtype)

    model, inputs = converted(function, (W, X * 1000), "f16")  # whose squares overflow in f16
    np.testing.assert_allclose(model.run(inputs)["output"], np.abs(X * 1000 @ W), atol=4)


@pytest.fixture
def net(suite):
    Path("recipe.py").write_text(RECIPE)
    inputs = "batch.x:f32[rows,32] rows=2/5"
    suite.row("net", framework="jax", source="py:recipe:net", inputs=inputs)


@pytest.mark.usefixtures("net")
def test_a_recipe_passes_is_timed_and_has_its_faulty_layer_named(suite):
    static = suite.case("net", "--benchmark", "--num_iterations=2", "--num_warmup_iterations=1")
    dynamic = suite.case("net", shape="dynamic")
    assert (static.outcome, dynamic.outcome) == ("passed", "passed"), dynamic.message
    assert (static.param_count, dynamic.sizes) == (2048, 2)
    assert (static.timings[0].engine, static.timings[0].comparable) == ("jax", True)
    [mlir] = suite.cache.glob("entries/built/net_jax/*/static.mlir")
    assert mlir.read_text().count("parameter.named") == 2
    assert str(suite.root) not in mlir.read_text()

    ran = suite.shark("layers", "net", f"--flags={' '.join(BF16)}")
    assert ran.status == 1 and "at fault: dense" in ran.output, ran.output


@pytest.mark.usefixtures("net")
def test_bf16_is_judged_against_f64(suite):
    ran = suite.shark("check", "net", "--dtype=bf16", "--atol=auto", "--inputs=")
    assert ran.status == 0, ran.output
    [manifest] = suite.cache.glob("entries/built/net_jax/*/manifest.json")
    program = json.loads(manifest.read_text())["programs"]["static"]
    types = [{x["type"] for x in program["sets"][0][role]} for role in ("goldens", "references")]
    assert types == [{"bf16"}, {"f64"}]
    assert program["weights"]
