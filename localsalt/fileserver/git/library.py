"""Imports pygit2, which only runs with a Git source pay for."""

from __future__ import annotations

import os
from functools import cache


@cache
def load_pygit2() -> None:
    """Call before `import pygit2`, which raises on a host that has no CA certificates."""
    try:
        import pygit2
    except ImportError:
        raise
    except Exception:
        _import_trusting_nobody()
        import pygit2
    levels = pygit2.enums.ConfigLevel
    for level in (levels.SYSTEM, levels.XDG, levels.GLOBAL):
        pygit2.settings.search_path[level] = ""  # or an `insteadOf` there could swap the remote
    # Only objects are read from a repository: none of its hooks or filters run.
    pygit2.settings.owner_validation = False
    pygit2.settings.enable_fsync_gitdir(True)


def _import_trusting_nobody() -> None:
    saved = dict(os.environ)
    os.environ.update(SSL_CERT_FILE="/", SSL_CERT_DIR="/")
    try:
        import pygit2  # noqa: F401
    finally:
        os.environ.clear()
        os.environ.update(saved)
