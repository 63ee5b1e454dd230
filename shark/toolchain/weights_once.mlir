// The preset `weights-once`: a tuning spec for data-tiled f32 products with few rows.
// Tiles have 16 rows on AVX-512, and 8 on AVX2 and Arm.
//
// IREE gives each workgroup a few tiles of rows, so it reads all the weights again for each.
// Here a workgroup has all the rows and one tile of columns, and the weights are read once.
// It takes products of 32 to 272 rows and at least 256 columns, and leaves all others alone.
//
// Keep to one named_sequence. IREE 3.14 verifies several in parallel while it holds the lock of
// its specs, and now and then waits for that lock for ever.
module attributes {transform.with_named_sequence} {
  transform.named_sequence @weights_once(%dispatch: !transform.any_op {transform.readonly})
      -> !transform.any_op attributes {iree_codegen.tuning_spec_entrypoint} {
    %products = transform.structured.match ops{["linalg.mmt4d", "linalg.batch_mmt4d"]} in %dispatch
      : (!transform.any_op) -> !transform.any_op
    transform.foreach %products : !transform.any_op {
    ^each(%each: !transform.any_op):
      // Each rule stops at the first match that fails, and the next rule is tried.
      transform.sequence %each : !transform.any_op failures(suppress) {
      ^rules(%product: !transform.any_op):
        transform.sequence %product : !transform.any_op failures(propagate) {
        ^mmt4d_16(%op: !transform.any_op):
          %rows = transform.get_operand %op[0] : (!transform.any_op) -> !transform.any_value
          %weights = transform.get_operand %op[1] : (!transform.any_op) -> !transform.any_value
          transform.iree.match.cast_compatible_type %rows = tensor<?x?x16x1xf32> : !transform.any_value
          transform.iree.match.cast_compatible_type %weights = tensor<?x?x16x1xf32> : !transform.any_value
          transform.iree.match.dim_bounds %rows[0], umin = 2, umax = 17 : !transform.any_value
          transform.iree.match.dim_bounds %weights[0], umin = 16, umax = 100000 : !transform.any_value
          %config = transform.param.constant #iree_codegen.compilation_info<
            lowering_config = #iree_cpu.lowering_config<distribution = [0, 1, 0, 0, 0, 0],
              vector_common_parallel = [1, 1, 0, 16, 16, 0], vector_reduction = [0, 0, 1, 0, 0, 1]>,
            translation_info = #iree_codegen.translation_info<pipeline = #iree_cpu.pipeline<Mmt4dTilingExpert>>
          > -> !transform.any_param
          transform.annotate %op "compilation_info" = %config : !transform.any_op, !transform.any_param
        }

        transform.sequence %product : !transform.any_op failures(propagate) {
        ^batch_mmt4d_16(%op: !transform.any_op):
          %rows = transform.get_operand %op[0] : (!transform.any_op) -> !transform.any_value
          %weights = transform.get_operand %op[1] : (!transform.any_op) -> !transform.any_value
          transform.iree.match.cast_compatible_type %rows = tensor<1x?x?x16x1xf32> : !transform.any_value
          transform.iree.match.cast_compatible_type %weights = tensor<1x?x?x16x1xf32> : !transform.any_value
          transform.iree.match.dim_bounds %rows[1], umin = 2, umax = 17 : !transform.any_value
          transform.iree.match.dim_bounds %weights[1], umin = 16, umax = 100000 : !transform.any_value
          %config = transform.param.constant #iree_codegen.compilation_info<
            lowering_config = #iree_cpu.lowering_config<distribution = [1, 0, 1, 0, 0, 0, 0],
              vector_common_parallel = [1, 1, 1, 0, 16, 16, 0], vector_reduction = [0, 0, 0, 1, 0, 0, 1]>,
            translation_info = #iree_codegen.translation_info<pipeline = #iree_cpu.pipeline<Mmt4dTilingExpert>>
          > -> !transform.any_param
          transform.annotate %op "compilation_info" = %config : !transform.any_op, !transform.any_param
        }

        transform.sequence %product : !transform.any_op failures(propagate) {
        ^mmt4d_8(%op: !transform.any_op):
          %rows = transform.get_operand %op[0] : (!transform.any_op) -> !transform.any_value
          %weights = transform.get_operand %op[1] : (!transform.any_op) -> !transform.any_value
          transform.iree.match.cast_compatible_type %rows = tensor<?x?x8x1xf32> : !transform.any_value
          transform.iree.match.cast_compatible_type %weights = tensor<?x?x8x1xf32> : !transform.any_value
          transform.iree.match.dim_bounds %rows[0], umin = 4, umax = 34 : !transform.any_value
          transform.iree.match.dim_bounds %weights[0], umin = 32, umax = 100000 : !transform.any_value
          %config = transform.param.constant #iree_codegen.compilation_info<
            lowering_config = #iree_cpu.lowering_config<distribution = [0, 1, 0, 0, 0, 0],
              vector_common_parallel = [1, 1, 0, 8, 8, 0], vector_reduction = [0, 0, 1, 0, 0, 1]>,
            translation_info = #iree_codegen.translation_info<pipeline = #iree_cpu.pipeline<Mmt4dTilingExpert>>
          > -> !transform.any_param
          transform.annotate %op "compilation_info" = %config : !transform.any_op, !transform.any_param
        }

        transform.sequence %product : !transform.any_op failures(propagate) {
        ^batch_mmt4d_8(%op: !transform.any_op):
          %rows = transform.get_operand %op[0] : (!transform.any_op) -> !transform.any_value
          %weights = transform.get_operand %op[1] : (!transform.any_op) -> !transform.any_value
          transform.iree.match.cast_compatible_type %rows = tensor<1x?x?x8x1xf32> : !transform.any_value
          transform.iree.match.cast_compatible_type %weights = tensor<1x?x?x8x1xf32> : !transform.any_value
          transform.iree.match.dim_bounds %rows[1], umin = 4, umax = 34 : !transform.any_value
          transform.iree.match.dim_bounds %weights[1], umin = 32, umax = 100000 : !transform.any_value
          %config = transform.param.constant #iree_codegen.compilation_info<
            lowering_config = #iree_cpu.lowering_config<distribution = [1, 0, 1, 0, 0, 0, 0],
              vector_common_parallel = [1, 1, 1, 0, 8, 8, 0], vector_reduction = [0, 0, 0, 1, 0, 0, 1]>,
            translation_info = #iree_codegen.translation_info<pipeline = #iree_cpu.pipeline<Mmt4dTilingExpert>>
          > -> !transform.any_param
          transform.annotate %op "compilation_info" = %config : !transform.any_op, !transform.any_param
        }
      }
    }
    transform.yield %dispatch : !transform.any_op
  }
}
