"""What certificates, requests and revocation lists are all compared by."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm

from localsalt.core.outcome import Changes
from localsalt.modules.x509.extensions import Extension
from localsalt.modules.x509.values import oid_name


def name_changes(key: str, old: x509.Name, new: x509.Name) -> Changes:
    return {} if old == new else {key: new.rfc4514_string()}


def digest_changes(signed: Any, digest: Any) -> Changes:
    """None where the old key or the new one brings its own digest."""
    try:
        old = signed.signature_hash_algorithm
    except UnsupportedAlgorithm:
        return {}
    return {"digest": digest.name} if old and digest and old.name != digest.name else {}


def listed_changes(key: str, old: dict[str, Any], new: dict[str, Any]) -> Changes:
    """Under `key`, the names that are added, changed and removed, if there are any."""
    found = {
        "added": [name for name in new if name not in old],
        "changed": [name for name in new if name in old and old[name] != new[name]],
        "removed": [name for name in old if name not in new],
    }
    return {key: found} if any(found.values()) else {}


def by_name(extensions: Iterable[Extension]) -> dict[str, Any]:
    """Each as it is encoded, since a value that was read may differ in form from one just made."""
    return {oid_name(it.oid): (it.critical, it.value.public_bytes()) for it in extensions}


def extension_changes(signed: Any, extensions: Iterable[Extension]) -> Changes:
    return listed_changes("extensions", by_name(signed.extensions), by_name(extensions))
