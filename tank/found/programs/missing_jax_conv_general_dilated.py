import jax.numpy as jnp
import numpy as np
from jax._src.internal_test_util.test_harnesses import all_harnesses

CALLS = {each.fullname: each.dyn_fun for each in all_harnesses}


def program(x00, x01):
    y00 = CALLS[
        "conv_general_dilated_dtype_precision_lhs_float16_2_3_9_10_rhs_float16_3_3_4_5_windowstrides_1_1_padding_0_0_0_0_lhsdilation_1_1_rhsdilation_1_1_dimensionnumbers_NCHW_OIHW_NCHW_featuregroupcount_1_batchgroupcount_1_precision_Precision_HIGHEST_preferred_float64_enablexla_True"
    ](x00, x01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = jnp.array(rng.uniform(-8.3, 8.07, (3, 3, 17, 10)), "float16")
    x01 = jnp.array(rng.uniform(-9.12, 6.86, (3, 3, 8, 5)), "float16")
    return program, [x00, x01]
