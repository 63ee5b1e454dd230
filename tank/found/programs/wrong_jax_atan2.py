import jax.numpy as jnp
import numpy as np
from jax._src.internal_test_util.test_harnesses import all_harnesses

CALLS = {each.fullname: each.dyn_fun for each in all_harnesses}


def program(x00, x01):
    y00 = CALLS["atan2_broadcasting_lhs_float32_1_20_rhs_float32_20_20_"](x00, x01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = jnp.array(rng.uniform(-2.86, 6.62, (8, 8)), "float32")
    x01 = jnp.array(rng.uniform(-8.11, 7.05, (8, 8)), "float32")
    return program, [x00, x01]
