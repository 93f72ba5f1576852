"""Reads a function's arguments from a command line, by Salt's rules."""

from localsalt.job import parse_arguments, parse_value

__all__ = ["parse_arguments", "parse_value"]
