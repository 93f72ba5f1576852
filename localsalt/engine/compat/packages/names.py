"""Compares packages' names, and finds those that a file lists only because Salt needs them.

Each extension depends on Salt, so a compiled file has all of Salt's dependencies: some ninety,
one of them with no wheel. pip-compile and uv note under each package, in a comment, who wants it.
"""

from __future__ import annotations

import re

# A package's line, and the indented lines below it.
_ENTRY = re.compile(r"(?m)^([A-Za-z0-9][\w.-]*)(.*(?:\n[ \t].*)*)")


def normalised(name: str) -> str:
    """A package's name in the form in which names are compared."""
    return re.sub(r"[-_.]+", "-", name).lower()


def only_for_salt(text: str) -> set[str]:
    """The names of those packages. One with no `# via` comment is wanted for its own sake."""
    wanted_by: dict[str, set[str]] = {}
    for name, rest in _ENTRY.findall(text):
        via = re.search(r"(?s)\s# via\s(.*)", rest)
        words = re.findall(r"[^\s#,]+", via[1]) if via else ["its own sake"]
        wanted_by.setdefault(normalised(name), set()).update(map(normalised, words))
    unwanted = {*wanted_by, "salt"}
    while wanted := {name for name in unwanted - {"salt"} if wanted_by[name] - unwanted}:
        unwanted -= wanted
    return unwanted
