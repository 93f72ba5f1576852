"""The daemon: a small supervisor that runs jobs in child processes."""
