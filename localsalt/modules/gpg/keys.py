"""Reads gpg's list of keys."""

from __future__ import annotations

import re
import time
from dataclasses import dataclass, field
from typing import Any

from localsalt.core.errors import UsageError

# Salt's name for a level of trust -> gpg's number for it, and its letter in a list of keys.
TRUST_LEVELS = {
    "expired": (1, "e"),
    "unknown": (2, "q"),
    "not_trusted": (3, "n"),
    "marginally": (4, "m"),
    "fully": (5, "f"),
    "ultimately": (6, "u"),
}
_TRUST_WORDS = {
    "e": "Expired",
    "n": "Not Trusted",
    "m": "Marginally Trusted",
    "f": "Fully Trusted",
    "u": "Ultimately Trusted",
    "r": "Revoked",
}


@dataclass
class Key:
    """A public key, or one of its subkeys."""

    keyid: str
    bits: str
    created: int
    expires: int | None
    validity: str  # gpg's letter
    owner_trust: str
    is_secret: bool
    fingerprint: str = ""
    grip: str = ""  # names the file of its secret half
    uids: list[str] = field(default_factory=list)
    subkeys: list[Key] = field(default_factory=list)

    @property
    def is_expired(self) -> bool:
        return self.expires is not None and self.expires <= time.time()

    def has_trust(self, level: str) -> bool:
        return self.owner_trust.replace("-", "q") == TRUST_LEVELS[level][1]

    def described(self) -> dict[str, Any]:
        """In Salt's form."""
        found: dict[str, Any] = {
            "keyid": self.keyid,
            "fingerprint": self.fingerprint,
            "created": date_of(self.created),
            "keyLength": self.bits,
            "trust": _TRUST_WORDS.get(self.validity, "Unknown"),
        }
        if self.uids:
            found["uids"] = self.uids
            found["ownerTrust"] = _TRUST_WORDS.get(self.owner_trust, "Unknown")
        if self.expires:
            found |= {"expires": date_of(self.expires), "expired": self.is_expired}
        if self.subkeys:
            found["subkeys"] = [subkey.described() for subkey in self.subkeys]
        return found


def date_of(seconds: int) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(seconds))


def parse(listing: str) -> list[Key]:
    """The keys in the output of `--with-colons`."""
    keys: list[Key] = []
    for line in listing.split("\n"):
        kind, *fields = line.split(":")
        if kind in ("pub", "sec", "sub", "ssb"):
            validity, bits, _, keyid, created, expires, _, trust, *_ = fields
            ends = int(expires) if expires else None
            last = Key(keyid, bits, int(created), ends, validity, trust, kind in ("sec", "ssb"))
            (keys if kind in ("pub", "sec") else keys[-1].subkeys).append(last)
        elif keys and kind == "fpr":
            last.fingerprint = fields[8]
        elif keys and kind == "grp":
            last.grip = fields[8]
        elif keys and kind == "uid":
            keys[-1].uids.append(fields[8].replace(r"\x3a", ":"))
    return keys


def identifier(given: Any, shortest: int = 16) -> str:
    """A key's ID or fingerprint, without the spaces or `0x` with which it may be written."""
    digits = "".join(str(given).split()).upper().removeprefix("0X")
    if not re.fullmatch(r"[0-9A-F]+", digits) or len(digits) not in (shortest, 16, 40, 64):
        raise UsageError(f"{given!r} is not the fingerprint of a key, or its ID of 16 digits")
    return digits


def find(keys: list[Key], wanted: str) -> Key | None:
    """The key that an `identifier` names."""
    return next((it for it in keys if wanted == it.fingerprint or it.keyid.endswith(wanted)), None)


def require_trust_level(level: Any) -> None:
    if level not in TRUST_LEVELS:
        raise UsageError(f"{level!r} is not a level of trust: use {', '.join(TRUST_LEVELS)}")
