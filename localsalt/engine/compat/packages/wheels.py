"""Decides which pinned packages this host needs, and which wheels serve them."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator
from functools import cache

from packaging.markers import Marker
from packaging.tags import Tag, sys_tags
from packaging.utils import canonicalize_version, parse_wheel_filename

from localsalt.core.errors import CompileError
from localsalt.engine.compat.packages.requirements import Package, Requirements
from localsalt.host.distributions import shipped


def needed_here(requirements: Requirements) -> list[Package]:
    """The packages whose markers fit this host, less those that we ship."""
    ours = shipped()
    needed: dict[str, Package] = {}
    for package in requirements.packages:
        if not _applies(package) or package.name in ours:
            continue
        first = needed.setdefault(package.name, package)
        if not _is_same_version(first.version, package.version):
            raise CompileError(f"{package.pin} contradicts {first.where}", package.where)
    return list(needed.values())


def overruled(requirements: Requirements) -> Iterator[CompileError]:
    """A remark on each pin of a package that we ship in another version."""
    ours = shipped()
    for package in filter(_applies, requirements.packages):
        version = ours[package.name].version if package.name in ours else package.version
        if not _is_same_version(version, package.version):
            cause = f"{package.pin} is not installed: localsalt brings its own, {version}"
            yield CompileError(cause, package.where)


def not_committed(requirements: Requirements) -> list[Package]:
    """The packages that some host may need, and of which the repository has no wheel at all."""
    paths, ours = requirements.committed_wheels(), shipped()
    wanted = (it for it in requirements.packages if it.name not in ours and _applies(it))
    return [it for it in wanted if not any(is_named_for(it, path) for path in paths)]


def wrong_hash(package: Package, path: str) -> CompileError:
    return CompileError(f"{path} has none of the hashes of {package.pin}", package.where)


def is_named_for(package: Package, path: str) -> bool:
    """Whether a file's name is that of a wheel of this package, for any host."""
    try:
        name, version, _, _ = parse_wheel_filename(path.rpartition("/")[2])
    except ValueError:
        return False
    return name == package.name and _is_same_version(str(version), package.version)


def fitting(package: Package, paths: Iterable[str]) -> list[str]:
    """Those of `paths` that are named as wheels of the package for this host, the best first."""
    ranked = []
    for path in paths:
        if is_named_for(package, path):
            tags = parse_wheel_filename(path.rpartition("/")[2])[3]
            if ranks := [_ranks()[tag] for tag in tags if tag in _ranks()]:
                ranked.append((min(ranks), path))
    return [path for _, path in sorted(ranked)]


def is_pinned(package: Package, chunks: Iterable[bytes]) -> bool:
    """Whether this content has one of the package's hashes."""
    return digest_of(chunks) in package.hashes


def digest_of(chunks: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()


@cache
def _ranks() -> dict[Tag, int]:
    return {tag: rank for rank, tag in enumerate(sys_tags())}


def _is_same_version(one: str, other: str) -> bool:
    return canonicalize_version(one) == canonicalize_version(other)


def _applies(package: Package) -> bool:
    try:
        return not package.marker or Marker(package.marker).evaluate()
    except (ValueError, KeyError):
        raise CompileError(f"{package.marker!r} is not a valid marker", package.where) from None
