"""Models that the list builds from code: `py:tank.recipes.MODULE:FUNCTION`."""
