"""The ciphers and signatures of the protocol."""

from __future__ import annotations

import base64
import hashlib
import hmac
import os

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from localsalt.bus.master.errors import MasterError, StaleKeyError

_HASHES: dict[str, type[hashes.HashAlgorithm]] = {"SHA1": hashes.SHA1, "SHA224": hashes.SHA224}
_BLOCK = 16
_MAC = 32
_AES_KEY = 24


class SealingKey:
    """AES-192 in CBC mode, then HMAC-SHA256."""

    def __init__(self, text: bytes) -> None:
        self.text = text
        try:
            key = base64.b64decode(text)
        except ValueError:
            key = b""
        if len(key) != _AES_KEY + _MAC:
            raise MasterError("the master sent a session key of the wrong size")
        self._cipher, self._mac_key = algorithms.AES(key[:_AES_KEY]), key[_AES_KEY:]

    def seal(self, plain: bytes) -> bytes:
        vector, missing = os.urandom(_BLOCK), _BLOCK - len(plain) % _BLOCK
        encryptor = Cipher(self._cipher, modes.CBC(vector)).encryptor()
        body = vector + encryptor.update(plain + bytes([missing]) * missing) + encryptor.finalize()
        return body + hmac.digest(self._mac_key, body, "sha256")

    def open(self, sealed: bytes) -> bytes:
        body, mac = sealed[:-_MAC], sealed[-_MAC:]
        if not hmac.compare_digest(mac, hmac.digest(self._mac_key, body, "sha256")):
            raise StaleKeyError("a message is not sealed with the key that we have")
        if len(body) < 2 * _BLOCK or len(body) % _BLOCK:
            raise MasterError("a sealed message is cut short")
        decryptor = Cipher(self._cipher, modes.CBC(body[:_BLOCK])).decryptor()
        padded = decryptor.update(body[_BLOCK:]) + decryptor.finalize()
        return padded[: -padded[-1]]


def _hash(algorithm: str) -> hashes.HashAlgorithm:
    """From a name such as `OAEP-SHA1` or `PKCS1v15-SHA224`."""
    kind = _HASHES.get(algorithm.rpartition("-")[2])
    if kind is None:
        raise MasterError(f"the algorithm {algorithm!r:.40} is not supported")
    return kind()


def _oaep(algorithm: str) -> padding.OAEP:
    return padding.OAEP(padding.MGF1(_hash(algorithm)), _hash(algorithm), None)


def encrypt(key: rsa.RSAPublicKey, plain: bytes, algorithm: str) -> bytes:
    return key.encrypt(plain, _oaep(algorithm))


def decrypt(key: rsa.RSAPrivateKey, sealed: object, algorithm: str) -> bytes:
    try:
        return key.decrypt(sealed if isinstance(sealed, bytes) else b"", _oaep(algorithm))
    except ValueError:
        raise MasterError("the master sent a key that is not encrypted for this host") from None


def sign(key: rsa.RSAPrivateKey, message: bytes, algorithm: str) -> bytes:
    return key.sign(message, padding.PKCS1v15(), _hash(algorithm))


def is_signed(key: rsa.RSAPublicKey, message: object, signature: object, algorithm: str) -> bool:
    if not (isinstance(message, bytes) and isinstance(signature, bytes)):
        return False
    try:
        key.verify(signature, message, padding.PKCS1v15(), _hash(algorithm))
    except InvalidSignature:
        return False
    return True


def _x931_block(message: bytes, size: int) -> int:
    return int.from_bytes(
        b"\x6b" + b"\xbb" * (size - len(message) - 3) + b"\xba" + message + b"\xcc"
    )


def x931_sign(key: rsa.RSAPrivateKey, message: bytes) -> bytes:
    """`cryptography` lacks X9.31. This is not constant-time, so give it no one else's message."""
    numbers, size = key.private_numbers(), (key.key_size + 7) // 8
    block, modulus = _x931_block(message, size), numbers.public_numbers.n
    by_p, by_q = pow(block, numbers.dmp1, numbers.p), pow(block, numbers.dmq1, numbers.q)
    signature = by_q + numbers.q * (numbers.iqmp * (by_p - by_q) % numbers.p)
    return min(signature, modulus - signature).to_bytes(size)


def is_x931_signed(key: rsa.RSAPublicKey, message: bytes, signature: object) -> bool:
    if not isinstance(signature, bytes):
        return False
    numbers = key.public_numbers()
    value = pow(int.from_bytes(signature), numbers.e, numbers.n)
    return _x931_block(message, (key.key_size + 7) // 8) in (value, numbers.n - value)


def fingerprints(pem: str, hash_type: str = "sha256") -> list[str]:
    """Salt has hashed three forms of a key. The first is `master_finger`'s."""
    lines = pem.strip().splitlines()
    whole = "\n".join(lines)
    forms = ["".join(f"{line}\n" for line in lines[1:-1]), f"{whole}\n", whole]
    return [hashlib.new(hash_type, form.encode()).digest().hex(":") for form in forms]
