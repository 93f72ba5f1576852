"""Makes and encodes private keys."""

from __future__ import annotations

from typing import Any

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed448, ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, pkcs12

from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.core.registry import function
from localsalt.modules.x509 import loading, output, values
from localsalt.modules.x509.loading import Key

ENCODINGS = ("pem", "der", "pkcs12")
# Salt takes these from its older module, and does nothing with them.
RETIRED = ("cipher", "verbose", "text")

_PUBLIC_CLASSES = {
    "rsa": rsa.RSAPublicKey,
    "ec": ec.EllipticCurvePublicKey,
    "ed25519": ed25519.Ed25519PublicKey,
    "ed448": ed448.Ed448PublicKey,
}
_CURVES = {256: ec.SECP256R1(), 384: ec.SECP384R1(), 521: ec.SECP521R1()}
_SIZES = {"rsa": (2048, 3072, 4096), "ec": tuple(_CURVES)}  # the first is the default
_COMPATIBLE_ROUNDS = 50_000


def algorithm_of(public_key: Key) -> str | None:
    kinds = (name for name, kind in _PUBLIC_CLASSES.items() if isinstance(public_key, kind))
    return next(kinds, None)


def size_of(key: Key) -> int | None:
    """In bits. None for a kind of key that has only one size."""
    return getattr(key, "key_size", None)


def wanted_size(algo: str, keysize: Any) -> int | None:
    """`keysize`, or the default for `algo`."""
    values.one_of("algo", algo, _PUBLIC_CLASSES)
    if algo not in _SIZES:
        if keysize:
            raise UsageError(f"an {algo} key has only one size, so leave out keysize")
        return None
    with values.blaming("keysize"):
        return int(keysize or _SIZES[algo][0])


def require_makeable(algo: str, size: int | None) -> None:
    if size is not None:
        values.one_of(f"keysize for {algo}", str(size), [str(bits) for bits in _SIZES[algo]])


def generate(algo: str, size: int | None) -> Key:
    require_makeable(algo, size)
    if size is None:
        return (ed448.Ed448PrivateKey if algo == "ed448" else ed25519.Ed25519PrivateKey).generate()
    if algo == "ec":
        return ec.generate_private_key(_CURVES[size])
    return rsa.generate_private_key(public_exponent=65537, key_size=size)


def encryption(passphrase: Any, old_pkcs12: bool) -> serialization.KeySerializationEncryption:
    """With `old_pkcs12`, the weak ciphers that older systems need to open a PKCS#12 file."""
    secret = loading.password(passphrase)
    if secret is None:
        return serialization.NoEncryption()
    if not old_pkcs12:
        return serialization.BestAvailableEncryption(secret)
    builder = PrivateFormat.PKCS12.encryption_builder().kdf_rounds(_COMPATIBLE_ROUNDS)
    builder = builder.key_cert_algorithm(pkcs12.PBES.PBESv1SHA1And3KeyTripleDESCBC)
    return builder.hmac_hash(hashes.SHA1()).build(secret)


def key_bytes(key: Key, encoding: str, passphrase: Any, old_pkcs12: bool) -> bytes:
    if values.one_of("encoding", encoding, ENCODINGS) == "pkcs12":
        cipher = encryption(passphrase, old_pkcs12)
        return pkcs12.serialize_key_and_certificates(None, key, None, None, cipher)
    form = Encoding.PEM if encoding == "pem" else Encoding.DER
    data: bytes = key.private_bytes(form, PrivateFormat.PKCS8, encryption(passphrase, False))
    return data


def public_pem(key: Key) -> str:
    data: bytes = key.public_bytes(Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    return data.decode()


def take_older_arguments(ctx: Context, keysize: Any, older: dict[str, Any]) -> Any:
    """`keysize`, or else `bits`, as it was once called. Any other argument is an error."""
    others = dict(older)
    values.pass_over(ctx, others, *RETIRED)
    keysize = others.pop("bits", keysize)
    values.refuse_unknown(others, ("algo", "keysize", "passphrase", "encoding", "overwrite"))
    return keysize


@function(needs_live=True)  # or every clone of an image would have the same key
def create_private_key(
    ctx: Context,
    algo: str = "rsa",
    keysize: Any = None,
    passphrase: str | None = None,
    encoding: str = "pem",
    pkcs12_encryption_compat: bool = False,
    path: str | None = None,
    raw: bool = False,
    **older: Any,
) -> str | bytes:
    """A new private key, with the arguments of `x509.private_key_managed`.

    With `path` it is written there, for its owner alone to read, and is not returned.
    """
    size = wanted_size(algo, take_older_arguments(ctx, keysize, older))
    data = key_bytes(generate(algo, size), encoding, passphrase, pkcs12_encryption_compat)
    if path:
        return output.save(ctx, path, data, "Private key", is_secret=True)
    return output.secret_answer(ctx, data, raw)


@function
def encode_private_key(
    ctx: Context,
    private_key: Any,
    encoding: str = "pem",
    passphrase: str | None = None,
    private_key_passphrase: str | None = None,
    pkcs12_encryption_compat: bool = False,
    raw: bool = False,
) -> str | bytes:
    """A key that `private_key_passphrase` opens, in another encoding or under `passphrase`."""
    key = loading.private_key(private_key, private_key_passphrase)
    data = key_bytes(key, encoding, passphrase, pkcs12_encryption_compat)
    return output.secret_answer(ctx, data, raw)


@function
def get_private_key_size(
    ctx: Context, private_key: Any, passphrase: str | None = None
) -> int | None:
    """The size of an RSA or EC key in bits. None for the other kinds."""
    return size_of(loading.private_key(private_key, passphrase))


@function(refuses={"asObj": "the key is always returned as PEM"})
def get_public_key(ctx: Context, key: Any, passphrase: str | None = None) -> str:
    """The public key of a private key, a certificate or a signing request, as PEM."""
    return public_pem(loading.public_key(key, passphrase, "key"))


@function
def verify_private_key(
    ctx: Context, private_key: Any, public_key: Any, passphrase: str | None = None
) -> bool:
    """Whether a private key belongs to a public key, a certificate or a signing request."""
    own = loading.private_key(private_key, passphrase).public_key()
    return bool(own == loading.public_key(public_key))
