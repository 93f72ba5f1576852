"""`localsalt secret`."""
