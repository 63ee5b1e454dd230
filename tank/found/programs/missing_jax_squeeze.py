import jax.numpy as jnp
import numpy as np
from jax._src.internal_test_util.test_harnesses import all_harnesses

CALLS = {each.fullname: each.dyn_fun for each in all_harnesses}


def program(x00):
    y00 = CALLS["squeeze_shapes_inshape_float32_2_1_3_1_dimensions_3_"](x00)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = jnp.array(rng.uniform(-2.92, 6.69, (4, 9, 16, 1)), "float32")
    return program, [x00]
