"""States for files, folders and links."""

from localsalt.states.file import directory, links, managed, presence, recurse, serialize

__all__ = ["directory", "links", "managed", "presence", "recurse", "serialize"]
