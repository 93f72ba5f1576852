"""`localsalt fleet`."""
