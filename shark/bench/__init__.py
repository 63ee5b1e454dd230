"""Where the time goes: timings, dispatches, statistics and the cost model."""
