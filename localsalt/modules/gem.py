"""Ruby's gems. `gem_bin` names another gem program than the one on PATH."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.core.registry import function
from localsalt.modules import _installers

REFUSES = {"ruby": "rvm and rbenv are not supported; name that Ruby's gem in gem_bin"}


class Ruby(NamedTuple):
    runas: str | None = None
    gem_bin: str | None = None


class Installing(NamedTuple):
    """Which version of a gem is installed, and how.

    Arguments:
        version: A version, or a requirement such as `>= 1.2`.
        rdoc: Also make its documentation for RDoc.
        ri: Also make its documentation for ri.
        pre_releases: Accept versions that are not final.
        proxy: The URL of a proxy.
        source: The URL of a further server to look on.
    """

    version: str | None = None
    rdoc: bool = False
    ri: bool = False
    pre_releases: bool = False
    proxy: str | None = None
    source: str | None = None


def _gem(ctx: Context, ruby: Ruby, *args: str) -> str:
    done = _installers.run(ctx, [ruby.gem_bin or "gem", *args], ruby.runas)
    return _installers.output(f"gem {args[0]}", done)


def _change(ctx: Context, ruby: Ruby, *args: str) -> str:
    ctx.forget_facts()
    return _gem(ctx, ruby, *args)


def _gems(gems: Any) -> list[str]:
    return _installers.names(gems.split() if isinstance(gems, str) else as_list(gems))


@function(refuses=REFUSES)
def install(ctx: Context, gems: Any, *, on: Ruby, how: Installing) -> str:
    """Install gems, by name or from files. `version` may be a requirement such as `~> 1.2`."""
    documents = ",".join(kind for kind in ("rdoc", "ri") if getattr(how, kind))
    options = [f"--document={documents}" if documents else "--no-document"]
    options += ["--prerelease"] if how.pre_releases else []
    values = {"--version": how.version, "--http-proxy": how.proxy, "--source": how.source}
    options += [f"{option}={value}" for option, value in values.items() if value]
    return _change(ctx, on, "install", *_gems(gems), *options)


@function(refuses=REFUSES)
def uninstall(ctx: Context, gems: Any, *, on: Ruby) -> str:
    """Remove every version of gems, with their programs."""
    return _change(ctx, on, "uninstall", *_gems(gems), "--all", "--executables")


@function(refuses=REFUSES)
def update(ctx: Context, gems: Any, *, on: Ruby) -> str:
    """Update gems."""
    return _change(ctx, on, "update", *_gems(gems))


@function(refuses=REFUSES)
def update_system(ctx: Context, version: str = "", *, on: Ruby) -> str:
    """Update RubyGems itself."""
    return _change(ctx, on, "update", "--system", *_gems(version))


@function(refuses=REFUSES)
def version(ctx: Context, *, on: Ruby) -> str:
    """The version of RubyGems."""
    return _gem(ctx, on, "--version")


@function(refuses=REFUSES)
def list_(ctx: Context, prefix: str = "", *, on: Ruby) -> dict[str, list[str]]:
    """The versions of the gems, or of those whose names start with `prefix`."""
    listing = ctx.fact(("gem list", on), lambda: _gem(ctx, on, "list", "--local"))
    found = re.findall(r"(?m)^(\S+) \((.+)\)", listing)
    return {name: versions.split(", ") for name, versions in found if name.startswith(prefix)}


def has(ctx: Context, name: str, wanted: str | None, on: Ruby) -> bool:
    """Whether the gem is installed in a version that meets the requirement."""
    listed = list_(ctx, on=on).get(name, [])
    versions = [one.removeprefix("default: ").split()[0] for one in listed]
    if not versions or not wanted or wanted in versions:
        return bool(versions)
    query = ["list", "--local", "--installed", "--exact", name, f"--version={wanted}"]
    return _installers.run(ctx, [on.gem_bin or "gem", *query], on.runas).retcode == 0


@function(refuses=REFUSES)
def list_upgrades(ctx: Context, *, on: Ruby) -> dict[str, str]:
    """The newest version of each gem that is out of date."""
    return dict(re.findall(r"(?m)^(\S+) \(\S+ < (\S+)\)", _gem(ctx, on, "outdated")))


@function(refuses=REFUSES)
def sources_list(ctx: Context, *, on: Ruby) -> list[str]:
    """The servers that gems come from."""
    listing = ctx.fact(("gem sources", on), lambda: _gem(ctx, on, "sources", "--list"))
    return [line.strip() for line in listing.splitlines() if "://" in line]


@function(refuses=REFUSES)
def sources_add(ctx: Context, source_uri: str, *, on: Ruby) -> str:
    """Add a server, which must answer."""
    return _change(ctx, on, "sources", f"--add={source_uri}")


@function(refuses=REFUSES)
def sources_remove(ctx: Context, source_uri: str, *, on: Ruby) -> str:
    """Remove a server."""
    return _change(ctx, on, "sources", f"--remove={source_uri}")


def named_by_file(path: str) -> tuple[str, str | None]:
    """The name and version in `NAME-VERSION[-PLATFORM].gem`."""
    stem = path.rpartition("/")[2].removesuffix(".gem")
    found = re.match(r"(.+?)-(\d+\.[\w.]+|\d+$)", stem)
    return (found[1], found[2]) if found else (stem, None)
