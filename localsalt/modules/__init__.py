"""Execution functions: they read or change the host."""
