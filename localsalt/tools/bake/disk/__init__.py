"""Bakes a disk image: copies it, grows it, mounts its partitions, and saves the result."""
