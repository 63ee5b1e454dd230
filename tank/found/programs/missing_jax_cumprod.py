import jax.numpy as jnp
import numpy as np
from jax._src.internal_test_util.test_harnesses import all_harnesses

CALLS = {each.fullname: each.dyn_fun for each in all_harnesses}


def program(x00):
    y00 = CALLS[
        "cumprod_axis_by_fun_shape_float32_8_9_associative_scan_reductions_axis_0_reverse_False"
    ](x00)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = jnp.array(rng.uniform(-7.61, 6.57, (8, 9)), "float32")
    return program, [x00]
