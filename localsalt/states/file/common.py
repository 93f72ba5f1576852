"""What several file states share."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from localsalt.context import Context
from localsalt.errors import HostError, UsageError
from localsalt.host import files
from localsalt.modules.file.arguments import Permissions

WINDOWS = dict.fromkeys(
    ("win_owner", "win_perms", "win_deny_perms", "win_inheritance", "win_perms_reset"),
    "it is for Windows",
)
SIGNATURES = dict.fromkeys(
    (
        *("signature", "source_hash_sig", "signed_by_any", "signed_by_all"),
        *("keyring", "gnupghome", "sig_backend"),
    ),
    "signatures of sources are not checked; pin the source with source_hash",
)


class Templating(NamedTuple):
    """`context` overrides `defaults`; both become variables of the template."""

    template: str | None = None
    context: Any = None
    defaults: Any = None

    def variables(self) -> dict[str, Any]:
        for key, value in (("context", self.context), ("defaults", self.defaults)):
            if value and not isinstance(value, Mapping):
                raise UsageError(f"{key} must be a mapping, not {type(value).__name__}")
        return {**(self.defaults or {}), **(self.context or {})}


class Accumulator(NamedTuple):
    """What the `file.accumulated` states of one name have collected for one file."""

    texts: list[Any]
    dependants: set[str]


def accumulators(ctx: Context, path: str) -> dict[str, Accumulator]:
    found: dict[str, Accumulator] = ctx.run.notes.setdefault(("accumulators", path), {})
    return found


def accumulator_variables(ctx: Context, path: str) -> dict[str, Any]:
    found = ctx.run.notes.get(("accumulators", path))
    return {"accumulator": {name: entry.texts for name, entry in found.items()}} if found else {}


def ensure_parent(path: str, makedirs: bool, permissions: Permissions | None = None) -> None:
    parent = os.path.dirname(path)
    if os.path.isdir(parent):
        return
    if not makedirs:
        raise HostError(f"the folder {parent} does not exist; create it first or set makedirs")
    files.make_folders(parent, permissions.attributes() if permissions else files.KEEP)


def folder_path(path: str) -> str:
    return path.rstrip("/") or "/"
