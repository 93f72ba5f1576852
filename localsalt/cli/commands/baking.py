"""`localsalt bake`."""
