"""A masterless Salt minion that converges a host from Git."""

import sys

from localsalt.core import old_names

__version__ = "0.2.0"

# The Salt release whose behaviour we follow; trees see it in the `saltversion` grains.
SALT_VERSION = (3008, 4)

sys.meta_path.insert(0, old_names.Finder())
