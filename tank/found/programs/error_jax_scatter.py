import jax.numpy as jnp
import numpy as np
from jax._src.internal_test_util.test_harnesses import all_harnesses

CALLS = {each.fullname: each.dyn_fun for each in all_harnesses}


def program(x00, x01):
    y00 = CALLS[
        "scatter_no_xla_unique_indices_shape_float32_1_2_3_scatterindices_1_2_updateshape_1_dimension_numbers_ScatterDimensionNumbers_update_window_dims_0_inserted_window_dims_1_2_scatter_dims_to_operand_dims_1_2_operand_batching_dims_scatter_indices_batching_dims_indicesaresorted_False_uniqueindices_True_mode_GatherScatterMode_FILL_OR_DROP_enablexla_False"
    ](x00, x01)
    return y00


def model():
    rng = np.random.default_rng(0)
    x00 = jnp.array(rng.uniform(-2.85, 6.68, (5, 2, 33)), "float32")
    x01 = jnp.array(rng.uniform(1.35, 2.69, (5,)), "float32")
    return program, [x00, x01]
