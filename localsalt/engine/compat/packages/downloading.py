"""Downloads one wheel. pip finds it, and we fetch it, as only we can go on in a later run."""

from __future__ import annotations

import contextlib
import netrc
import os
from collections.abc import Iterator, Sequence
from urllib.parse import quote, unquote, urlsplit

from localsalt.core.config import Config
from localsalt.core.errors import SourceError
from localsalt.engine.compat.packages import pip, wheels
from localsalt.engine.compat.packages.errors import DownloadError
from localsalt.engine.compat.packages.requirements import Package
from localsalt.host import downloads, resuming
from localsalt.host.kept_parts import KeptPart, kept_part


def download(
    config: Config, package: Package, options: Sequence[str], scratch: str, deadline: float
) -> str:
    """Download the package's wheel for this host, and return its path, which is in `scratch`."""
    links = (
        [package.url] if package.url else pip.links_to(config, package, options, scratch, deadline)
    )
    offered = {_file_name(url): url for url in reversed(links) if _may_be_pinned(package, url)}
    names = wheels.fitting(package, offered)
    if names and offered[names[0]].startswith(("http://", "https://")):
        url, path = _with_login(offered[names[0]], options), f"{scratch}/{names[0]}"
        # By name, since a signed URL is new each time.
        with kept_part(config, names[0], " ".join(package.hashes)) as part:
            part.deadline = deadline
            if _receive(config, package, url, part, is_only_choice=len(names) == 1):
                part.move_to(path)
                return path
    return pip.download(config, package, options, scratch, deadline)


def _file_name(url: str) -> str:
    return os.path.basename(unquote(urlsplit(url).path))


def _may_be_pinned(package: Package, url: str) -> bool:
    digest = url.partition("#sha256=")[2]
    return not digest or digest in package.hashes


def _receive(
    config: Config, package: Package, url: str, part: KeptPart, is_only_choice: bool
) -> bool:
    """Complete the part. False if pip may do better, with its own config or another wheel."""
    size_before = part.size

    def is_the_wheel(chunks: Iterator[bytes]) -> bool:
        return wheels.is_pinned(package, chunks)

    try:
        with resuming.download(config, url, part, {}, is_the_wheel) as got:
            downloads.require_success(url, got)
    except SourceError as error:
        is_refused = not isinstance(error, downloads.TransferError)
        if not part.received and (is_refused or not part.size):
            return False
        has_paid_twice = part.size - size_before < part.received
        raise DownloadError(error.cause, is_costly=has_paid_twice, is_passing=True) from None
    if is_the_wheel(part.chunks()):
        return True
    digest = wheels.digest_of(part.chunks())
    part.discard()
    if "html" in got.headers.get("content-type", ""):
        cause = "a web page came in place of its wheel, such as a carrier's own"
        raise DownloadError(cause, is_costly=True, is_passing=True)
    if not is_only_choice:
        return False
    raise DownloadError(pip.unlisted_hash(digest), is_costly=True)


def _with_login(url: str, options: Sequence[str]) -> str:
    """The URL with the login that the requirements file, or else .netrc, has for its server."""
    parts = urlsplit(url)._replace(fragment="")
    server = parts.netloc.rpartition("@")[2]
    if "@" in parts.netloc and "****@" not in parts.netloc:  # pip shows a password so
        return parts.geturl()
    for option in options:
        named = urlsplit(option.partition(" ")[2])
        if named.scheme == parts.scheme and named.netloc.endswith(f"@{server}"):
            return parts._replace(netloc=named.netloc).geturl()
    with contextlib.suppress(OSError, ValueError, netrc.NetrcParseError):
        if login := netrc.netrc(os.environ.get("NETRC")).authenticators(parts.hostname or ""):
            server = f"{quote(login[0], safe='')}:{quote(login[2], safe='')}@{server}"
    return parts._replace(netloc=server).geturl()
