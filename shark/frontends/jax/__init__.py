"""JAX, through StableHLO."""
