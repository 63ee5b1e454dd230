"""torch: goldens from eager mode, and MLIR through iree-turbine."""
