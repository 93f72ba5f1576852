"""Finds the key that signs, and checks what a key has signed."""

from __future__ import annotations

from typing import Any, NamedTuple

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from localsalt.core.errors import UsageError
from localsalt.modules.x509 import loading
from localsalt.modules.x509.loading import Key


class Signer(NamedTuple):
    key: Key
    certificate: x509.Certificate | None  # None for a certificate that signs itself


def load_signer(signing_private_key: Any, passphrase: Any, signing_cert: Any) -> Signer:
    if not signing_private_key:
        raise UsageError("signing_private_key is needed, as an argument or in the signing policy")
    key = loading.private_key(signing_private_key, passphrase, "signing_private_key")
    if not signing_cert:
        return Signer(key, None)
    certificate = loading.certificate(signing_cert, "signing_cert")
    if certificate.public_key() != key.public_key():
        raise UsageError("signing_private_key is not the key of signing_cert")
    return Signer(key, certificate)


def is_signed_by(certificate: x509.Certificate, public_key: Key) -> bool:
    try:
        how: list[Any] = []
        if isinstance(public_key, rsa.RSAPublicKey | ec.EllipticCurvePublicKey):
            how.append(certificate.signature_algorithm_parameters)
        if isinstance(public_key, rsa.RSAPublicKey):
            how.append(certificate.signature_hash_algorithm)
        public_key.verify(certificate.signature, certificate.tbs_certificate_bytes, *how)
    except (InvalidSignature, UnsupportedAlgorithm, TypeError):  # the last two: another kind of key
        return False
    return True
