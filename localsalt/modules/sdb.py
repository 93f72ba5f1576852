"""Values in a store such as Vault, at `sdb://PROFILE/KEY`.

The profile is a mapping in the config or the pillar. Its `driver` comes from a Salt extension, or
from the tree's `_sdb`.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.core.registry import function

_SCHEME = "sdb://"


@function(harmless=True)
def get(ctx: Context, uri: Any, strict: bool = False) -> Any:
    """The value at an address. What is no address is returned as it is, unless `strict`."""
    if not strict and not str(uri).startswith(_SCHEME):
        return uri
    return _ask(ctx, "get", uri)


@function(name="set")
def set_value(ctx: Context, uri: str, value: Any) -> Any:
    """Store a value at an address."""
    return _ask(ctx, "set", uri, value)


@function
def delete(ctx: Context, uri: str) -> Any:
    """Remove the value at an address."""
    return _ask(ctx, "delete", uri)


def _ask(ctx: Context, action: str, uri: Any, *value: Any) -> Any:
    name, _, key = str(uri).removeprefix(_SCHEME).partition("/")
    if not (str(uri).startswith(_SCHEME) and name and key):
        raise UsageError(f"{uri!r} is not an address such as sdb://PROFILE/KEY")
    profile = ctx.config.get(name) or ctx.pillar.get(name)
    if not isinstance(profile, Mapping) or "driver" not in profile:
        raise UsageError(f"{uri}: the config and the pillar have no profile {name!r} with a driver")
    wanted = f"{profile['driver']}.{action}"
    driver = ctx.catalog.plugin(ctx, "sdb", wanted)
    if driver is None:
        raise UsageError(f"{uri}: no Salt extension, and nothing in _sdb, has {wanted}")
    return driver(ctx, key, *value, profile=dict(profile))
