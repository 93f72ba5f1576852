"""States for files, folders and links."""

from localsalt.states.file import (
    caching,
    directory,
    edits,
    insertions,
    keyvalue,
    links,
    managed,
    moving,
    presence,
    recurse,
    serialize,
    tidying,
)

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
