"""JAX models small enough to run in moments on a software Vulkan device.

No bias is zero and no gain is one, so that a compiler that dropped one would be caught.
"""

import jax
import jax.numpy as jnp
import numpy as np


def _drawn(*shape: int, fan_in: float = 4, mean: float = 0) -> np.ndarray:
    return (mean + np.random.standard_normal(shape) / np.sqrt(fan_in)).astype(np.float32)


def _norm_weights(width: int) -> dict:
    return {"gain": _drawn(width, fan_in=16, mean=1), "bias": _drawn(width)}


def _norm(weights: dict, x: jax.Array) -> jax.Array:
    return jax.nn.standardize(x, algorithm="stable") * weights["gain"] + weights["bias"]


def conv_net(width: int = 8):
    """A strided stem, a residual dilated block and a classifier. It closes over its weights."""
    stem, stem_bias = _drawn(3, 3, 3, width, fan_in=27), _drawn(width)
    dilated, norm = _drawn(3, 3, width, width, fan_in=9 * width), _norm_weights(width)
    mix, mix_bias = _drawn(1, 1, width, width, fan_in=width), _drawn(width)
    head, head_bias = _drawn(width, 10, fan_in=width), _drawn(10)

    def conv(x, kernel, stride=1, dilation=1):
        layout = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(
            x, kernel, (stride, stride), "SAME", None, (dilation, dilation), layout
        )

    def forward(image):
        with jax.named_scope("stem"):
            x = jax.nn.relu(conv(image, stem, stride=2) + stem_bias)
        with jax.named_scope("dilated"):
            branch = _norm(norm, conv(x, dilated, dilation=2))
        with jax.named_scope("mix"):
            x = x + jax.nn.gelu(conv(branch, mix) + mix_bias)
        with jax.named_scope("pool"):
            x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
        with jax.named_scope("head"):
            return x.mean((1, 2)) @ head + head_bias

    return forward, (_drawn(1, 16, 16, 3, fan_in=1),)


def attention(width: int = 32, heads: int = 4):
    """A pre-norm transformer block under a padding mask. Its weights are an argument."""
    size = width // heads
    params = {
        "norms": [_norm_weights(width), _norm_weights(width)],
        "qkv": [_drawn(width, heads, size, fan_in=width) for _ in "qkv"],
        # The keys have none: a softmax would cancel it.
        "biases": {"q": _drawn(heads, size), "v": _drawn(heads, size)},
        "out": (_drawn(heads, size, width, fan_in=width), _drawn(width)),
        "up": (_drawn(width, 2 * width, fan_in=width), _drawn(2 * width)),
        "down": (_drawn(2 * width, width, fan_in=2 * width), _drawn(width)),
    }

    @jax.jit
    def forward(params, tokens, mask):
        with jax.named_scope("norm1"):
            x = _norm(params["norms"][0], tokens)
        with jax.named_scope("scores"):
            q, k, v = (jnp.einsum("bsw,whd->bshd", x, w) for w in params["qkv"])
            q, v = q + params["biases"]["q"], v + params["biases"]["v"]
            scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / size**0.5
        with jax.named_scope("softmax"):
            shares = jax.nn.softmax(jnp.where(mask[:, None, None, :], scores, -1e4))
        with jax.named_scope("attend"):
            mixed = jnp.einsum("bhqk,bkhd->bqhd", shares, v)
            tokens = (
                tokens + jnp.einsum("bshd,hdw->bsw", mixed, params["out"][0]) + params["out"][1]
            )
        with jax.named_scope("norm2"):
            x = _norm(params["norms"][1], tokens)
        with jax.named_scope("mlp"):
            x = jax.nn.gelu(x @ params["up"][0] + params["up"][1])
            tokens = tokens + x @ params["down"][0] + params["down"][1]
        return {"hidden": tokens, "attention": shares}

    return forward, (params, _drawn(1, 12, width, fan_in=1), np.arange(12)[None] < 9)


def state_space(width: int = 8, states: int = 4):
    """A diagonal state-space layer, as in S5, run as a parallel scan."""
    rate, into, out = _drawn(states), _drawn(width, states), _drawn(states, width)

    def forward(signal):
        decay = jnp.broadcast_to(jnp.exp(-jax.nn.softplus(rate)), (len(signal), states))
        _, state = jax.lax.associative_scan(
            lambda a, b: (a[0] * b[0], a[1] * b[0] + b[1]), (decay, signal @ into)
        )
        return jax.nn.gelu(state @ out) + signal

    return forward, (_drawn(16, width, fan_in=1),)


def recurrent(width: int = 8):
    """A gated cell in `lax.scan`, which stays a loop in the program."""
    gate, new = _drawn(2 * width, width, fan_in=width), _drawn(2 * width, width, fan_in=width)

    def step(state, frame):
        both = jnp.concatenate([state, frame])
        state += jax.nn.sigmoid(both @ gate) * (jnp.tanh(both @ new) - state)
        return state, state

    return lambda frames: jax.lax.scan(step, jnp.zeros(width), frames)[1], (_drawn(6, width),)


def experts(width: int = 8, count: int = 4):
    """A mixture of experts: each token goes through the best two."""
    router, weights = _drawn(width, count), _drawn(count, width, width, fan_in=width)

    def forward(tokens):
        logits, chosen = jax.lax.top_k(tokens @ router, 2)
        answers = jnp.einsum("tw,tkwv->tkv", tokens, jnp.asarray(weights)[chosen])
        return (jax.nn.softmax(logits)[..., None] * jax.nn.silu(answers)).sum(1)

    return forward, (_drawn(6, width, fan_in=1),)
