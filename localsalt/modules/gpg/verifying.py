"""Checks OpenPGP signatures. gpg's exit status does not tell: it is 0 for a revoked key too."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.modules.gpg import keychain, keys
from localsalt.modules.gpg.keychain import Gpg, Place

_FAULTS = {
    "BADSIG": "the signature of the key {} does not match the content",
    "REVKEYSIG": "the key {} is revoked",
    "EXPKEYSIG": "the key {} has expired",
    "EXPSIG": "the signature of the key {} has expired",
    "NO_PUBKEY": "the key {} is not in the keyring",
    "TRUST_NEVER": "the key {} is marked as not trusted",
    "ERRSIG": "the signature of the key {} is of a weak or unknown kind",
}
# How a binary signed message can begin: with a signature, a one-pass signature or compressed data.
_FIRST_PACKETS = b"\x88\x89\x90\xa0\xa1\xa2\xa3\xc2\xc4\xc8"
_END = b"-----END PGP SIGNATURE-----"
_TRUST_WORDS = {"MARGINAL": "Marginal", "FULLY": "Fully", "ULTIMATE": "Ultimate", "NEVER": "Never"}


class Signature(NamedTuple):
    key_id: str
    username: str | None
    fingerprints: list[str]  # of the primary key, then of the one that signed
    trust_level: str
    fault: str | None

    def is_by(self, signer: str) -> bool:
        return any(fingerprint.endswith(signer) for fingerprint in self.fingerprints)


class Verdict(NamedTuple):
    problem: str | None
    signatures: Sequence[Signature] = ()
    text: bytes = b""  # what an inline signature covers, if that was asked for


class Signers(NamedTuple):
    """Whose signatures are needed. With neither list, that of any key in the keyring will do."""

    signed_by_any: Any = None
    signed_by_all: Any = None

    def problem(self, signatures: Sequence[Signature]) -> str | None:
        good = [signature for signature in signatures if not signature.fault]
        faults = [signature.fault for signature in signatures if signature.fault]
        if not good:
            return "; ".join(faults) or "no signature was found"
        one_of, all_of = ([keys.identifier(key) for key in as_list(it or None)] for it in self)
        signed = {key for key in one_of + all_of if any(it.is_by(key) for it in good)}
        if one_of and signed.isdisjoint(one_of):
            return "; ".join(["no key of signed_by_any has a valid signature on it", *faults])
        if lacking := [key for key in all_of if key not in signed]:
            return "; ".join([f"it has no valid signature of {', '.join(lacking)}", *faults])
        return None


def verify(
    ctx: Context,
    place: Place,
    path: str,
    detached: Sequence[str],
    signers: Signers,
    wants_text: bool = False,
) -> Verdict:
    """Check the file `path` against the files `detached`, or with none, its inline signature."""
    if place.keyring and not os.path.isfile(place.keys_file(ctx)):
        return Verdict(f"the keyring {place.keyring} does not exist")
    signatures: list[Signature] = []
    with keychain.copy_of(ctx, place) as gpg:
        output = os.path.join(gpg.home, "signed")
        inline = ["--output", output, "--", path] if wants_text else ["--", path]
        for arguments in [["--", signature, path] for signature in detached] or [inline]:
            found, problem = _run(gpg, arguments)
            if problem:
                return Verdict(problem)
            signatures += found
        text = keychain.content_of(output)
    problem = signers.problem(signatures)
    if not (problem or detached or wants_text) and _has_unsigned_text(path):
        problem = "it has text before or after the part that is signed"
    return Verdict(problem, signatures, text)


def _run(gpg: Gpg, arguments: list[str]) -> tuple[list[Signature], str | None]:
    # In batch mode, gpg stops at the first signature that it does not like.
    options = ("--no-batch", "--weak-digest", "SHA1", "--status-fd", "1", "--verify")
    done = gpg.run(*options, *arguments)
    _, *reports = re.split(r"^\[GNUPG:\] NEWSIG.*", done.stdout, flags=re.MULTILINE)
    found = [_signature(report) for report in reports]
    is_malformed = re.search(r"^\[GNUPG:\] (ERROR|UNEXPECTED|NODATA) ", done.stdout, re.MULTILINE)
    if not found:
        return [], f"no signature was found ({keychain.complaint(done)})"
    if is_malformed or (done.retcode and not any(signature.fault for signature in found)):
        return [], keychain.complaint(done)
    return found, None


def _signature(report: str) -> Signature:
    """From gpg's status lines about one signature."""
    said: dict[str, str] = dict(re.findall(r"^\[GNUPG:\] (\w+) ?(.*)", report, re.MULTILINE))
    signer = next((said[word] for word in said if re.fullmatch(r"(?!VALID)\w+SIG", word)), "")
    key_id, _, username = signer.partition(" ")
    valid = said.get("VALIDSIG", "").split()
    fault = next((text.format(key_id) for word, text in _FAULTS.items() if word in said), None)
    if not fault and not (valid and "GOODSIG" in said):
        fault = f"gpg does not accept the signature of the key {key_id}"
    trust = next((it for word, it in _TRUST_WORDS.items() if f"TRUST_{word}" in said), "Undefined")
    name = None if "ERRSIG" in said else username
    return Signature(key_id, name, valid[-1:] + valid[:1], trust, fault)


def _has_unsigned_text(path: str) -> bool:
    """gpg passes over what surrounds a clearsigned message, but the file's reader would not."""
    with open(path, "rb") as stream:
        if stream.peek(1)[0] in _FIRST_PACKETS:  # binary, unless it only begins so
            return any(line.startswith(b"-----BEGIN PGP ") for line in stream)
        lines = (line.strip() for line in stream if line.strip())
        if not next(lines, b"").startswith(b"-----BEGIN PGP "):
            return True
        for line in lines:
            if line in (_END, b"-----END PGP MESSAGE-----"):
                return any(lines)
    return True
