"""`localsalt ssh`."""
