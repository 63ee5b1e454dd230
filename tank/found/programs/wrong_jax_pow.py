import jax.numpy as jnp
import numpy as np
from jax._src.internal_test_util.test_harnesses import all_harnesses

CALLS = {each.fullname: each.dyn_fun for each in all_harnesses}


def program(x00, x01):
    y00 = CALLS["pow_broadcast_lhs_float32_rhs_float32_4_5_6_"](x00, x01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = jnp.array(rng.uniform(2.51, 5.02, ()), "float32")
    x01 = jnp.array(rng.uniform(-7.61, 6.43, (4, 5, 6)), "float32")
    return program, [x00, x01]
