"""age files, decrypted in this process."""

from __future__ import annotations

from typing import Any

import pyrage

from localsalt.context import Context
from localsalt.errors import PillarError, describe


def decrypt_file(ctx: Context, armour: str) -> str:
    path = ctx.config.settings.age_identity
    if path is None:
        raise PillarError("no key is set: name its file as `age_identity` under `localsalt:`")
    identities = ctx.once(("age identities", path), lambda: read_identities(path))
    try:
        plain: bytes = pyrage.decrypt(armour.encode(), identities)
    except (pyrage.DecryptError, OSError) as error:
        raise PillarError(f"with the key in {path}: {error}") from None
    return plain.decode(errors="surrogateescape")


def read_identities(path: str) -> list[Any]:
    """The keys of an `age-keygen` file, or an OpenSSH private key."""
    try:
        with open(path, "rb") as stream:
            content = stream.read()
    except OSError as error:
        raise PillarError(f"cannot read the age identity {describe(error)}") from None
    lines = map(str.strip, content.decode("utf-8-sig", errors="replace").splitlines())
    try:
        if b"PRIVATE KEY-----" in content:
            return [pyrage.ssh.Identity.from_buffer(content)]
        keys = [pyrage.x25519.Identity.from_str(line) for line in lines if line[:1] not in "#"]
    except pyrage.IdentityError:
        keys = []
    if not keys:
        raise PillarError(f"{path} is not an age key, or an ed25519 or RSA key from OpenSSH")
    return keys
