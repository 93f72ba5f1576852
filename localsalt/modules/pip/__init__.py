"""Python packages, through pip.

`bin_env` is a virtual environment, a pip or a Python; without it, the pip on PATH is used.
"""

from localsalt.modules.pip import functions

__all__ = ["functions"]
