"""One look-up across the config, the grains and the pillar, in that order."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from localsalt.core import data
from localsalt.core.context import Context
from localsalt.core.registry import function
from localsalt.render.variables import Options


class Omit(NamedTuple):
    omit_opts: bool = False
    omit_grains: bool = False
    omit_pillar: bool = False
    omit_master: bool = False
    omit_all: bool = False

    def sources(self, ctx: Context) -> Iterator[Mapping[str, Any]]:
        """One at a time, so that a key found in the config never needs the pillar."""
        if self.omit_all:
            return
        if not self.omit_opts:
            yield Options(ctx)
        if not self.omit_grains:
            yield ctx.grains
        if not self.omit_pillar:
            yield ctx.pillar
        if not self.omit_master and isinstance(ctx.pillar.get("master"), dict):
            yield ctx.pillar["master"]


@function(pure=True)
def get(
    ctx: Context,
    key: Any,
    default: Any = "",
    delimiter: str = ":",
    merge: Any = None,
    *,
    omit: Omit,
) -> Any:
    """The first value at `a:b:c`. With `merge` (`recurse` or `overwrite`), all of them merged.

    A value that is an `sdb://` address is looked up.
    """
    if merge is None:
        sources: Any = omit.sources(ctx)
    else:
        top = str(key).partition(delimiter)[0]
        strategy = "overwrite" if merge == "overwrite" else "recurse"
        combined: dict[str, Any] = {}
        for source in reversed(list(omit.sources(ctx))):
            if top in source:
                combined = data.merge(combined, {top: data.clone(source[top])}, strategy)
        sources = [combined]
    for source in sources:
        if (value := data.traverse(source, key, data.MISSING, delimiter)) is not data.MISSING:
            return data.clone(_looked_up(ctx, value))
    return _looked_up(ctx, default)


def _looked_up(ctx: Context, value: Any) -> Any:
    """An `sdb://` address that leads nowhere is an error: it would be taken for the secret."""
    if isinstance(value, str) and value.startswith("sdb://"):
        return ctx.call("sdb.get", value, strict=True)
    return value


@function(pure=True)
def option(
    ctx: Context, value: str, default: Any = None, *, wildcard: bool = False, omit: Omit
) -> Any:
    """The first value of a key, taken literally. With `wildcard`, every key that matches."""
    if wildcard:
        sources = reversed(list(omit.sources(ctx)))
        found = {key: each[key] for each in sources for key in each if fnmatchcase(str(key), value)}
        return found or default or {}
    for source in omit.sources(ctx):
        if value in source:
            return data.clone(source[value])
    return "" if default is None else default


@function(name="merge", pure=True)
def merge_values(ctx: Context, value: str, default: Any = "", *, omit: Omit) -> Any:
    """A key's lists joined, or its mappings combined, from the config and the pillar."""
    sources = omit._replace(omit_grains=True).sources(ctx)
    first, *others = [source[value] for source in sources if value in source] or [default]
    for other in others:
        if isinstance(first, dict) and isinstance(other, dict):
            first = other | first
        elif isinstance(first, list) and isinstance(other, list):
            first = first + other
    return first


@function(pure=True)
def items(ctx: Context) -> dict[str, Any]:
    """The configuration in force, with the defaults and folders that a template's `opts` has."""
    options = Options(ctx)
    added = {key: options[key] for key in options if key not in ("grains", "pillar")}
    return added | dict(ctx.config)


@function(pure=True)
def valid_fileproto(ctx: Context, uri: str) -> bool:
    """Whether Salt knows the scheme of this address as that of a file's `source`."""
    scheme, colon, _ = uri.lower().partition(":")
    return bool(colon) and scheme in ("salt", "file", "http", "https", "ftp", "s3", "swift")


@function(pure=True)
def dot_vals(ctx: Context, value: str) -> dict[str, Any]:
    """The options whose names start with `value` and a dot."""
    return {key: ctx.config[key] for key in ctx.config if str(key).startswith(f"{value}.")}


@function(pure=True)
def backup_mode(ctx: Context, backup: Any = "") -> Any:
    """`backup`, or else the configured `backup_mode`."""
    return backup or ctx.config["backup_mode"]


@function(pure=True)
def manage_mode(ctx: Context, mode: Any) -> str | None:
    """A file mode as four digits."""
    return None if mode is None else str(mode).strip("\"'").lstrip("0").zfill(4)
