"""States for files, folders and links.

A path must be absolute, or start with `~`. A mode is octal, and is best written in quotes:
`'0644'`.

Arguments:
    name: The path of the file.
    makedirs: Make the folders above it, if they are missing.
    show_changes: Show a diff in the state's changes.
    backup: The suffix under which the old file is kept beside the new one. False keeps none.
    ignore_if_missing: Succeed if the file does not exist.
    create: With False, a file that does not exist is not made.
"""

from localsalt.core.registry import parts_on_demand
from localsalt.states.file import directory, links, managed, presence, serialize

# The parts that nearly every tree needs are imported above, and the others on demand.
__all__ = [
    "caching",
    "directory",
    "edits",
    "insertions",
    "keyvalue",
    "links",
    "managed",
    "moving",
    "presence",
    "recurse",
    "serialize",
    "tidying",
]
__getattr__ = parts_on_demand(__name__, __all__)
