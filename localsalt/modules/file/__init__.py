"""Reads and changes files. The `file` states are built on the same parts."""
