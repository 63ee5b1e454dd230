import jax.numpy as jnp
import numpy as np
from jax._src.internal_test_util.test_harnesses import all_harnesses

CALLS = {each.fullname: each.dyn_fun for each in all_harnesses}


def program(x00):
    y00 = CALLS["digamma_shape_float32_20_20_"](x00)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = jnp.array(rng.uniform(-8.24, 6.93, (9, 9)), "float32")
    return program, [x00]
