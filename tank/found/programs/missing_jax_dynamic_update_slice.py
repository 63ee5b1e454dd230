import jax.numpy as jnp
import numpy as np
from jax._src.internal_test_util.test_harnesses import all_harnesses

CALLS = {each.fullname: each.dyn_fun for each in all_harnesses}


def program(x00):
    c01 = jnp.array([5.203], "float32")
    c02 = jnp.array([1], "uint32")
    y00 = CALLS[
        "dynamic_update_slice_shapes_operand_float32_3_update_float32_1_start_indices_array_1_dtype_uint32_enable_xla_True"
    ](x00, c01, c02)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = jnp.array(rng.uniform(1.89, 4.06, (5,)), "float32")
    return program, [x00]
