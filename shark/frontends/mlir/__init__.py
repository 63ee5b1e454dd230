"""MLIR as it is. Nothing here can run it, so its goldens come from the row's data."""
