import jax.numpy as jnp
import numpy as np
from jax._src.internal_test_util.test_harnesses import all_harnesses

CALLS = {each.fullname: each.dyn_fun for each in all_harnesses}


def program(x00, x01):
    y00 = CALLS[
        "dot_general_different_dtypes_lhs_float32_4_3_rhs_complex64_3_6_dimensionnumbers_1_0_enable_xla_False"
    ](x00, x01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = jnp.array(rng.uniform(-2.68, 6.69, (9, 5)), "float32")
    x01 = jnp.array(rng.uniform(-7.53, 4.78, (5, 6)), "complex64")
    return program, [x00, x01]
