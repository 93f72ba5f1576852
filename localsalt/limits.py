"""Bounds on input, far above real use. Past them comes a refusal rather than a hang."""

MAX_INCLUDE_DEPTH = 100
MAX_FILE_SIZE = 64 << 20  # bytes in an SLS file or an imported template
