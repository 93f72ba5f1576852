"""Filters for encodings, digests and random values."""

from __future__ import annotations

import base64
import hashlib
import hmac
import os
import random
from collections.abc import Sequence
from functools import partial
from typing import Any

from localsalt.render.filters.strings import to_bytes

# Salt's, so that a name keeps the UUID that it has always had.
_UUID_NAMESPACE = "91633ebf-1c86-5e33-935a-28061f4b480e"


def digest(algorithm: str, instr: str | bytes) -> str:
    return hashlib.new(algorithm, to_bytes(instr), usedforsecurity=False).hexdigest()


md5 = partial(digest, "md5")
sha1 = partial(digest, "sha1")
sha256 = partial(digest, "sha256")
sha512 = partial(digest, "sha512")


def base64_encode(instr: str | bytes) -> str:
    return base64.b64encode(to_bytes(instr)).decode()


def base64_decode(instr: str | bytes) -> str | bytes:
    """Bytes only if the result is not UTF-8."""
    decoded = base64.b64decode(to_bytes(instr))
    try:
        return decoded.decode()
    except UnicodeDecodeError:
        return decoded


def hmac_compute(string: str, shared_secret: str) -> str:
    return hmac.digest(to_bytes(shared_secret), to_bytes(string), "sha256").hex()


def hmac_(string: str, shared_secret: str, challenge_hmac: str) -> bool:
    expected = base64.b64encode(bytes.fromhex(hmac_compute(string, shared_secret)))
    return hmac.compare_digest(expected, to_bytes(challenge_hmac))


def uuid(val: str) -> str:
    from uuid import UUID, uuid5

    return str(uuid5(UUID(_UUID_NAMESPACE), to_bytes(val).decode()))


def file_hashsum(path: str, form: str = "sha256") -> str:
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, form).hexdigest()


def random_hash(size: int = 9_999_999_999, hash_type: str | None = None) -> str:
    return digest(hash_type or "md5", str(random.SystemRandom().randint(0, size)))


rand_str = random_hash


def random_str(size: int = 32) -> str:
    return base64_encode(os.urandom(size))[:size]


def random_sample(value: Sequence[Any], size: int, seed: Any = None) -> list[Any]:
    # Seeded as in Salt, so that a host keeps the choice that it had.
    return random.Random(None if seed is None else sha512(str(seed))).sample(value, size)


def random_shuffle(value: Sequence[Any], seed: Any = None) -> list[Any]:
    return random_sample(value, len(value), seed)
