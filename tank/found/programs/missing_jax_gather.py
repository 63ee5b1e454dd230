import jax.numpy as jnp
import numpy as np
from jax._src.internal_test_util.test_harnesses import all_harnesses

CALLS = {each.fullname: each.dyn_fun for each in all_harnesses}


def program(x00):
    c01 = jnp.array([[[0], [1]], [[3], [-11]]], "int32")
    y00 = CALLS["gather_from_take_indices_name_8_neg_oob_axis_0_enable_xla_True_mode_clip"](
        x00, c01
    )
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = jnp.array(rng.uniform(4.02, 997, (7, 13, 7)), "float32")
    return program, [x00]
