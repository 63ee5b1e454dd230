import jax.numpy as jnp
import numpy as np
from jax._src.internal_test_util.test_harnesses import all_harnesses

CALLS = {each.fullname: each.dyn_fun for each in all_harnesses}


def program(x00, x01):
    y00 = CALLS[
        "scatter_mul_no_xla_unique_indices_shape_uint8_1_50_3_scatterindices_32_updateshape_1_3_dimension_numbers_ScatterDimensionNumbers_update_window_dims_0_1_inserted_window_dims_1_scatter_dims_to_operand_dims_1_operand_batching_dims_scatter_indices_batching_dims_indicesaresorted_False_uniqueindices_True_mode_GatherScatterMode_PROMISE_IN_BOUNDS_enablexla_False"
    ](x00, x01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = jnp.array(rng.integers(0, 8, (13, 50, 3)), "uint8")
    x01 = jnp.array(rng.integers(0, 5, (1, 3)), "uint8")
    return program, [x00, x01]
