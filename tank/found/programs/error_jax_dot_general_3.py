import jax.numpy as jnp
import numpy as np
from jax._src.internal_test_util.test_harnesses import all_harnesses

CALLS = {each.fullname: each.dyn_fun for each in all_harnesses}


def program(y00, x11):
    y10 = CALLS[
        "dot_general_dtypes_and_precision_lhs_complex64_3_4_rhs_complex64_4_2_dimensionnumbers_1_0_precision_Precision_HIGH_enable_xla_True"
    ](y00, x11)
    return y10


def model():
    rng = np.random.default_rng(0)
    y00 = jnp.array(rng.uniform(-2.81, 6.4, (6, 13)), "complex64")
    x11 = jnp.array(rng.uniform(-4.29, 6.8, (13, 9)), "complex64")
    return program, [y00, x11]
