import jax.numpy as jnp
import numpy as np
from jax._src.internal_test_util.test_harnesses import all_harnesses

CALLS = {each.fullname: each.dyn_fun for each in all_harnesses}


def program(x00, x01):
    y00 = CALLS[
        "select_and_scatter_add_tpu_dtypes_shape_float16_2_4_6_selectprim_ge_windowdimensions_1_3_1_windowstrides_1_2_1_padding_0_0_0_0_0_0_"
    ](x00, x01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = jnp.array(rng.uniform(1.75, 3.95, (4, 1, 1)), "float16")
    x01 = jnp.array(rng.uniform(-7.4, 6.73, (4, 4, 1)), "float16")
    return program, [x00, x01]
