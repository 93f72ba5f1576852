"""Loads keys, certificates, requests and revocation lists, in whatever encoding they come.

No error quotes its input, which may be a private key given under the wrong argument.
"""

from __future__ import annotations

import base64
import codecs
import contextlib
import os
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import pkcs7, pkcs12

from localsalt.core.errors import UsageError
from localsalt.host import files

T = TypeVar("T")
# Any of the many classes of key that `cryptography` has.
Key = Any

PEM_START = b"-----BEGIN"
_NOT_THIS = (ValueError, UnsupportedAlgorithm, x509.InvalidVersion)
_LONGEST_PATH = 255


class MissingFileError(UsageError):
    """A path leads nowhere. In a dry run, an earlier state may be about to make the file."""

    def __init__(self, argument: str, path: str) -> None:
        super().__init__(f"{argument}: there is no file {path}")
        self.argument = argument


class UnreadableError(UsageError):
    """The data is not of the kind that was asked for."""


class PassphraseError(UsageError):
    """The passphrase is wrong, missing or needless."""


class StoredKey(NamedTuple):
    key: Key
    encoding: str


class StoredCertificate(NamedTuple):
    certificate: x509.Certificate
    chain: list[x509.Certificate]
    encoding: str
    friendly_name: bytes | None = None


def is_path(source: Any) -> bool:
    """Whether `source` names a file, rather than being the data itself."""
    if not isinstance(source, str) or "\n" in source or PEM_START.decode() in source:
        return False
    return source.startswith("/") or (len(source) <= _LONGEST_PATH and os.path.isfile(source))


def data_of(source: Any, argument: str) -> bytes:
    """The bytes that a path, PEM text, hex or base64 stands for."""
    if isinstance(source, os.PathLike):
        source = os.fspath(source)
    if isinstance(source, bytes):
        return source
    if is_path(source):
        if not os.path.isfile(source):
            raise MissingFileError(argument, source)
        return b"".join(files.read_chunks(os.path.abspath(source)))
    if isinstance(source, str):
        if PEM_START.decode() in source:
            return source.encode()
        with contextlib.suppress(ValueError):
            return bytes.fromhex(source)
        with contextlib.suppress(ValueError):
            return base64.b64decode("".join(source.removeprefix("b64:").split()), validate=True)
    raise UnreadableError(f"{argument} must be a file's absolute path, PEM text, hex or base64")


def _load(source: Any, argument: str, kind: str, parse: Callable[[bytes], T]) -> T:
    data = data_of(source, argument).removeprefix(codecs.BOM_UTF8)
    where = f"{argument} ({source})" if is_path(source) else argument
    try:
        return parse(data)
    except PassphraseError as error:
        raise PassphraseError(f"{where}: {error}") from None
    except _NOT_THIS:
        raise UnreadableError(f"{where} does not hold {kind}") from None


def password(passphrase: Any) -> bytes | None:
    """An empty passphrase is none, as a template gives it for a key that the pillar lacks."""
    if passphrase is None or passphrase is False or isinstance(passphrase, bytes):
        return passphrase or None
    return str(passphrase).encode() or None


def _open_pkcs12(data: bytes, secret: bytes | None) -> pkcs12.PKCS12KeyAndCertificates:
    try:
        return pkcs12.load_pkcs12(data, secret)
    except ValueError as error:
        if "password" in str(error):
            raise PassphraseError("the passphrase does not open it") from None
        raise


@lru_cache(maxsize=8)  # checking an RSA key is slow, and one CA signs many certificates
def _parse_key(data: bytes, secret: bytes | None) -> StoredKey:
    is_pem = PEM_START in data
    if not is_pem:
        with contextlib.suppress(*_NOT_THIS):
            if key := _open_pkcs12(data, secret).key:
                return StoredKey(key, "pkcs12")
    load = serialization.load_pem_private_key if is_pem else serialization.load_der_private_key
    try:
        return StoredKey(load(data, secret), "pem" if is_pem else "der")
    except TypeError:
        if secret:
            raise PassphraseError("the key is not encrypted, but a passphrase is given") from None
        raise PassphraseError("the key is encrypted, and no passphrase is given") from None
    except ValueError:
        if secret is None:
            raise
    # The library's words for a wrong passphrase vary, but it always says when it wants one.
    try:
        load(data, None)
    except TypeError:
        raise PassphraseError("the passphrase does not decrypt the key") from None
    raise ValueError("not a key")


def stored_key(source: Any, passphrase: Any = None, argument: str = "private_key") -> StoredKey:
    secret = password(passphrase)
    return _load(source, argument, "a private key", lambda data: _parse_key(data, secret))


def private_key(source: Any, passphrase: Any = None, argument: str = "private_key") -> Key:
    return stored_key(source, passphrase, argument).key


def _parse_certificate(data: bytes, secret: bytes | None) -> StoredCertificate:
    if PEM_START + b" PKCS7" in data:
        first, *chain = pkcs7.load_pem_pkcs7_certificates(data)
        return StoredCertificate(first, chain, "pkcs7_pem")
    if PEM_START in data:
        first, *chain = x509.load_pem_x509_certificates(data)
        return StoredCertificate(first, chain, "pem")
    with contextlib.suppress(*_NOT_THIS):
        return StoredCertificate(x509.load_der_x509_certificate(data), [], "der")
    with contextlib.suppress(*_NOT_THIS):
        bag = _open_pkcs12(data, secret)
        if bag.cert:
            chain = [entry.certificate for entry in bag.additional_certs]
            name = bag.cert.friendly_name
            return StoredCertificate(bag.cert.certificate, chain, "pkcs12", name)
    first, *chain = pkcs7.load_der_pkcs7_certificates(data)
    return StoredCertificate(first, chain, "pkcs7_der")


def stored_certificate(
    source: Any, passphrase: Any = None, argument: str = "certificate"
) -> StoredCertificate:
    secret = password(passphrase)
    return _load(source, argument, "a certificate", lambda data: _parse_certificate(data, secret))


def certificate(source: Any, argument: str = "certificate") -> x509.Certificate:
    return stored_certificate(source, None, argument).certificate


def _either(pem: Callable[[bytes], T], der: Callable[[bytes], T]) -> Callable[[bytes], T]:
    return lambda data: pem(data) if PEM_START in data else der(data)


def request(source: Any) -> x509.CertificateSigningRequest:
    parse = _either(x509.load_pem_x509_csr, x509.load_der_x509_csr)
    return _load(source, "csr", "a signing request", parse)


def revocation_list(source: Any) -> x509.CertificateRevocationList:
    parse = _either(x509.load_pem_x509_crl, x509.load_der_x509_crl)
    return _load(source, "crl", "a revocation list", parse)


def public_key(source: Any, passphrase: Any = None, argument: str = "public_key") -> Key:
    """A public key, or that of a certificate, a private key or a request."""
    bare = _either(serialization.load_pem_public_key, serialization.load_der_public_key)
    secret = password(passphrase)

    def parse(data: bytes) -> Key:
        with contextlib.suppress(*_NOT_THIS):
            return bare(data)
        with contextlib.suppress(*_NOT_THIS):
            return _parse_certificate(data, secret).certificate.public_key()
        with contextlib.suppress(*_NOT_THIS):
            return _parse_key(data, secret).key.public_key()
        return _either(x509.load_pem_x509_csr, x509.load_der_x509_csr)(data).public_key()

    return _load(source, argument, "a key, a certificate or a signing request", parse)
