"""Plain signatures, such as openssl and cosign make, checked against public keys in PEM."""

from __future__ import annotations

import base64
import contextlib
import os
from typing import Any

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed448, ed25519, padding, rsa, utils

from localsalt.core.api import Context, UsageError, function
from localsalt.core.data import as_list
from localsalt.fileserver.snapshot import SourceFile
from localsalt.modules import _checksums, _sources

_DIGESTS = {"sha256": hashes.SHA256(), "sha384": hashes.SHA384(), "sha512": hashes.SHA512()}


def _content(ctx: Context, given: Any) -> bytes:
    """What a path or URL holds. Anything else is the content itself."""
    text = str(given)
    if "://" in text or (text.startswith("/") and os.path.isfile(text)):
        return _sources.open_source(ctx, text, skip_verify=True).read()
    return text.encode()


def _signature(ctx: Context, given: Any) -> bytes:
    content = _content(ctx, given)
    with contextlib.suppress(ValueError):
        return base64.b64decode(b"".join(content.split()), validate=True)
    return content


def _public_key(ctx: Context, given: Any) -> Any:
    content = _content(ctx, given)
    with contextlib.suppress(ValueError):
        return serialization.load_pem_public_key(content)
    with contextlib.suppress(ValueError):
        return x509.load_pem_x509_certificate(content).public_key()
    first_line = str(given).strip().partition("\n")[0]
    raise UsageError(f"{first_line!r} is not a public key or a certificate in PEM, or its file")


def _has_signed(key: Any, signatures: list[bytes], data: SourceFile | bytes, digest: str) -> bool:
    ways: list[tuple[Any, ...]]
    if isinstance(key, ed25519.Ed25519PublicKey | ed448.Ed448PublicKey):
        ways = [(data if isinstance(data, bytes) else data.read(),)]
    else:
        chunks = [data] if isinstance(data, bytes) else data.chunks()
        hashed = bytes.fromhex(_checksums.digest_of(chunks, digest))
        prehashed = utils.Prehashed(_DIGESTS[digest])
        if isinstance(key, ec.EllipticCurvePublicKey):
            ways = [(hashed, ec.ECDSA(prehashed))]
        elif isinstance(key, rsa.RSAPublicKey):
            pss = padding.PSS(padding.MGF1(_DIGESTS[digest]), padding.PSS.AUTO)
            ways = [(hashed, pss, prehashed), (hashed, padding.PKCS1v15(), prehashed)]
        else:
            raise UsageError("a public key must be RSA, ECDSA, Ed25519 or Ed448")
    for signature in signatures:
        for way in ways:
            with contextlib.suppress(InvalidSignature):
                key.verify(signature, *way)
                return True
    return False


@function
def verify(
    ctx: Context,
    text: str | None = None,
    filename: str | None = None,
    pubkey: str | None = None,
    signature: Any = None,
    digest: str | None = None,
    signed_by_any: Any = None,
    signed_by_all: Any = None,
) -> dict[str, Any]:
    """Check `signature`, one or a list, on `text` or `filename`. Gives `res` and `message`.

    It must be by `pubkey`, by one of `signed_by_any` and by each of `signed_by_all`. A key is RSA,
    ECDSA, Ed25519 or Ed448 in PEM, and a signature is binary or base64; each may be given as a
    path or URL. `digest` is `sha256` (the default), `sha384` or `sha512`.
    """
    if bool(text) == bool(filename):
        raise UsageError("give either text or filename")
    one_of = as_list(signed_by_any or None)
    all_of = [*as_list(signed_by_all or None), *as_list(pubkey or None)]
    if not signature or not (one_of or all_of):
        raise UsageError("give a detached signature, and a public key that should have made it")
    kind = (digest or "sha256").lower()
    if kind not in _DIGESTS:
        raise UsageError(f"digest must be one of {', '.join(_DIGESTS)}, not {digest!r}")
    data = text.encode() if text else _sources.open_source(ctx, filename)
    signatures = [_signature(ctx, given) for given in as_list(signature)]

    def has_signed(signer: Any) -> bool:
        return _has_signed(_public_key(ctx, signer), signatures, data, kind)

    if one_of and not any(map(has_signed, one_of)):
        return {"res": False, "message": "no key of signed_by_any has a valid signature on it"}
    for number, signer in enumerate(all_of, 1):
        if not has_signed(signer):
            return {"res": False, "message": f"it has no valid signature of key number {number}"}
    return {"res": True, "message": "The signature is valid"}
