import jax.numpy as jnp
import numpy as np
from jax._src.internal_test_util.test_harnesses import all_harnesses

CALLS = {each.fullname: each.dyn_fun for each in all_harnesses}


def program(x00):
    c01 = jnp.array([[-0.051], [-2.448], [3.72], [-2.53]], "float32")
    y00 = CALLS[
        "dot_general_dtypes_and_precision_lhs_float32_3_4_rhs_float32_4_2_dimensionnumbers_1_0_precision_Precision_HIGH_enable_xla_True"
    ](x00, c01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = jnp.array(rng.uniform(-0.764, 5.65, (3, 4)), "float32")
    return program, [x00]
