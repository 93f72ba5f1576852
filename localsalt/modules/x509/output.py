"""Hands over what a function has made: as its answer or as a file, and never into a report."""

from __future__ import annotations

import base64
import re
from typing import Any

from cryptography.hazmat.primitives.serialization import Encoding

from localsalt.core.context import Context
from localsalt.host import files
from localsalt.modules.file.arguments import absolute
from localsalt.modules.x509 import loading, values

PRIVATE = files.Attributes(mode=0o600)


def holds_private_key(data: bytes) -> bool:
    """Whether PEM text has a private key in it, encrypted or not."""
    return b"PRIVATE KEY-----" in data


def conceal(ctx: Context, *secrets: Any) -> None:
    """Mask passphrases and keys in all that a run of states reports. A path is no secret.

    Someone who calls a function by itself is shown the key that they have asked for.
    """
    if not (ctx.run.in_cycle or ctx.low or ctx.lazy_files.loaded):
        return
    for secret in secrets:
        if isinstance(secret, bytes):
            secret = secret.decode(errors="surrogateescape")
        if not isinstance(secret, str) or loading.is_path(secret):
            continue
        # The lines around a key are the same for all keys, and tell nothing.
        if body := re.sub("-----[A-Z0-9 ]+-----", "", secret).strip():
            ctx.secrets.add(body)


def plain_bytes(signed: Any, encoding: str) -> bytes:
    """A request or a revocation list, as PEM or DER."""
    values.one_of("encoding", encoding, ("pem", "der"))
    data: bytes = signed.public_bytes(Encoding.PEM if encoding == "pem" else Encoding.DER)
    return data


def answer(data: bytes, raw: bool) -> str | bytes:
    if raw:
        return data
    return (data if data.startswith(loading.PEM_START) else base64.b64encode(data)).decode()


def secret_answer(ctx: Context, data: bytes, raw: bool) -> str | bytes:
    """`answer`, for data that holds a private key."""
    result = answer(data, raw)
    conceal(ctx, result)
    return result


def save(ctx: Context, path: str, data: bytes, what: str, is_secret: bool = False) -> str:
    """Write a file, which is private from its first byte if it is new or holds a key."""
    target = absolute(path)
    is_private = is_secret or files.status(target) is None
    files.write(target, data, PRIVATE if is_private else files.KEEP)
    ctx.forget_facts()
    return f"{'PEM' if data.startswith(loading.PEM_START) else what} written to {path}"
