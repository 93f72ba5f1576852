"""The calls that the agent answers by itself, since a fleet is asked them all the time."""

from __future__ import annotations

import os
from typing import Any

from localsalt.core.config import Config
from localsalt.core.data import as_list


def ping_is_built_in(config: Config) -> bool:
    """Whether a child would surely find our own `test.ping`, which never opens a tree in Git."""
    if "test" in config["disable_modules"] or config["module_dirs"]:
        return False
    if config.get("return"):  # only a child calls returners
        return False
    if config.get("extension_modules"):
        return False
    roots = (str(root) for roots in config["file_roots"].values() for root in as_list(roots))
    return not any(
        any(mark in root for mark in ("*", "?", "[", "__env__"))
        or os.path.exists(os.path.join(root, "_modules"))
        for root in roots
    )


def sought_jid(items: list[Any]) -> str:
    """The argument of `saltutil.find_job`, however it is given."""
    first = items[0] if items else ""
    return str(first.get("jid") if isinstance(first, dict) else first).removeprefix("jid=")
