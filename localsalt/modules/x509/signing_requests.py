"""Makes and encodes certificate signing requests."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from cryptography import x509

from localsalt.core.context import Context
from localsalt.core.registry import function
from localsalt.modules.x509 import extensions, fields, loading, output, values
from localsalt.modules.x509.loading import Key

REFUSED = fields.REFUSED
# Only an issuer can set these. Trees give a request the same arguments as its certificate.
_OF_ISSUERS = [name for name in extensions.OF_CERTIFICATES if name not in extensions.OF_REQUESTS]


class Requesting(NamedTuple):
    """Whose signing request it is.

    Arguments:
        private_key: The key that the request is for, and that signs it.
        private_key_passphrase: The passphrase of that key.
        digest: The hash for the signature.
        encoding: `pem` or `der`.
        subject: The subject: text like `CN=shop,O=Example`, a list of such parts, or a mapping.
    """

    private_key: Any
    private_key_passphrase: str | None = None
    digest: str = "sha256"
    encoding: str = "pem"
    subject: Any = None


class Draft(NamedTuple):
    """A request that has yet to be signed."""

    key: Key
    digest: Any
    subject: x509.Name
    extensions: list[extensions.Extension]


def checked(ctx: Context, requesting: Requesting, more: Mapping[str, Any]) -> dict[str, Any]:
    """All the arguments as one mapping, with their names checked. No file is read."""
    output.conceal(ctx, requesting.private_key, requesting.private_key_passphrase)
    values.one_of("encoding", requesting.encoding, ("pem", "der"))
    known = [*Requesting._fields, *extensions.OF_REQUESTS]
    given = fields.checked(ctx, {**requesting._asdict(), **more}, [*known, *_OF_ISSUERS])
    values.pass_over(ctx, given, *_OF_ISSUERS)
    return given


def draft(given: Mapping[str, Any]) -> Draft:
    subject = fields.subject_of(given)
    key = loading.private_key(given.get("private_key"), given.get("private_key_passphrase"))
    made = extensions.make_all(given, extensions.Parties(key.public_key()))
    return Draft(key, values.digest_for(key, given.get("digest", "sha256")), subject, made)


def sign(wanted: Draft) -> x509.CertificateSigningRequest:
    with values.blaming("the request cannot be signed"):
        builder = x509.CertificateSigningRequestBuilder().subject_name(wanted.subject)
        for extension in wanted.extensions:
            builder = builder.add_extension(extension.value, extension.critical)
        return builder.sign(wanted.key, wanted.digest)


@function(refuses=REFUSED, needs_live=True)
def create_csr(
    ctx: Context, requesting: Requesting, *, path: str | None = None, raw: bool = False, **more: Any
) -> str | bytes:
    """A new signing request, with the arguments of `x509.csr_managed`. `path` is a file for it."""
    data = output.plain_bytes(sign(draft(checked(ctx, requesting, more))), requesting.encoding)
    return output.save(ctx, path, data, "CSR") if path else output.answer(data, raw)


@function
def encode_csr(ctx: Context, csr: Any, encoding: str = "pem", raw: bool = False) -> str | bytes:
    """A signing request as `pem` or `der`."""
    return output.answer(output.plain_bytes(loading.request(csr), encoding), raw)
