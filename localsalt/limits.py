"""Bounds on input, far above real use. Past them comes a refusal rather than a hang."""

MAX_INCLUDE_DEPTH = 100
