"""Shebang pipelines, and Jinja as Salt has it."""
