"""Imports pygit2, which only runs with a Git source pay for."""

from __future__ import annotations

import contextlib
import os
from functools import cache

from localsalt.fileserver.git.address import Access


@cache
def load_pygit2() -> None:
    """Call before `import pygit2`, which raises on a host that has no CA certificates."""
    try:
        _import_with(SSL_CERT_FILE="/")  # no file, so the bundle waits for `load_certificates`
    except ImportError:
        raise
    except Exception:  # there is no folder of certificates either
        _import_with(SSL_CERT_FILE="/", SSL_CERT_DIR="/")
    import pygit2

    levels = pygit2.enums.ConfigLevel
    for level in (levels.SYSTEM, levels.XDG, levels.GLOBAL):
        pygit2.settings.search_path[level] = ""  # or an `insteadOf` there could swap the remote
    # Only objects are read from a repository: none of its hooks or filters run.
    pygit2.settings.owner_validation = False
    pygit2.settings.enable_fsync_gitdir(True)


def prepare_trust(access: Access) -> None:
    """Load the bundle now if it is sure to be needed, or if libgit2 would not say when it is."""
    if access.proxy or (access.address.scheme == "https" and not _bundle_is_in_folder()):
        load_certificates()


def _bundle_is_in_folder() -> bool:
    """As on Debian, where the same CAs lie beside it, and are read one by one when needed."""
    import ssl

    bundle, folder, *_ = ssl.get_default_verify_paths()
    if not (bundle and folder):
        return False
    return os.path.dirname(os.path.realpath(bundle)) == os.path.realpath(folder)


@cache
def load_certificates() -> None:
    """Trust the system's bundle of CAs, or SSL_CERT_FILE. Parsing it is slow."""
    load_pygit2()
    import ssl

    import pygit2

    if bundle := ssl.get_default_verify_paths().cafile:
        with contextlib.suppress(pygit2.GitError):  # a bundle that is no use vouches for nobody
            pygit2.settings.set_ssl_cert_locations(bundle, None)


def _import_with(**variables: str) -> None:
    saved = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        import pygit2  # noqa: F401
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(saved)
