"""One converge cycle, from fetch to report."""
