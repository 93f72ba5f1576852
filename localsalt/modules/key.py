"""The fingerprints of the keys that this host uses with a Salt master."""

from __future__ import annotations

import hashlib
import os

from localsalt.bus.master.crypto import fingerprints
from localsalt.bus.master.keys import pinned_path
from localsalt.bus.master.options import pki_dir
from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.core.registry import function
from localsalt.host import files


@function
def finger(ctx: Context, hash_type: str | None = None) -> str:
    """The fingerprint of this host's key, as a Salt minion gives it; empty if it has no key yet.

    `salt-key` of Salt 3008 hashes another form of the key, which `localsalt attach` shows too.
    """
    return _fingerprint(ctx, os.path.join(pki_dir(ctx.config), "minion.pub"), hash_type)


@function
def finger_master(ctx: Context, hash_type: str | None = None) -> str:
    """The fingerprint of the master's pinned key, for `master_finger`; empty if none is pinned."""
    return _fingerprint(ctx, pinned_path(pki_dir(ctx.config)), hash_type)


def _fingerprint(ctx: Context, path: str, hash_type: str | None) -> str:
    kind = str(hash_type or ctx.config["hash_type"])
    if kind not in hashlib.algorithms_guaranteed or kind.startswith("shake"):
        raise UsageError(f"{kind!r} is no hash_type; use one such as sha256")
    pem = files.read_text(path)
    return fingerprints(pem, kind)[0] if pem else ""
