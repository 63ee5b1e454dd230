import jax.numpy as jnp
import numpy as np
from jax._src.internal_test_util.test_harnesses import all_harnesses

CALLS = {each.fullname: each.dyn_fun for each in all_harnesses}


def program(x00):
    y00 = CALLS[
        "reduce_window_mul_dtypes_shape_float32_4_6_initvalue_1_windowdimensions_2_2_windowstrides_1_1_padding_0_0_0_0_basedilation_1_1_windowdilation_1_1_enablexla_True"
    ](x00)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = jnp.array(rng.uniform(-7.09, 6.69, (9, 5)), "float32")
    return program, [x00]
