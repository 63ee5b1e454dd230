import jax.numpy as jnp
import numpy as np
from jax._src.internal_test_util.test_harnesses import all_harnesses

CALLS = {each.fullname: each.dyn_fun for each in all_harnesses}


def program(x00):
    y00 = CALLS["fft_dims_shape_float32_14_15_16_17_ffttype_2_fftlengths_17_"](x00)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = jnp.array(rng.uniform(-14.6, 11.6, (3, 15, 6, 17)), "float32")
    return program, [x00]
