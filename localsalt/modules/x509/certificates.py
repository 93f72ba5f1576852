"""Drafts, signs and encodes certificates."""

from __future__ import annotations

import os
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, pkcs7, pkcs12

from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.core.errors import UsageError
from localsalt.core.registry import function
from localsalt.modules.x509 import (
    extensions,
    fields,
    keys,
    loading,
    names,
    output,
    policies,
    signatures,
    values,
)
from localsalt.modules.x509.loading import Key

REFUSED = {
    **fields.REFUSED,
    "ca_server": "another host signs only through a Salt master; give signing_private_key",
}
_ENCODINGS = ("pem", "der", "pkcs7_pem", "pkcs7_der", "pkcs12")
_DAYS_VALID = 365


class Issuing(NamedTuple):
    """Who signs, whose key is certified, and for how long. A policy may set any of these.

    Arguments:
        signing_private_key: The key that signs. Without `signing_cert`, it is also the key that is
            certified.
        signing_private_key_passphrase: The passphrase of that key.
        signing_cert: The certificate of the CA that signs. Without it, the certificate is
            self-signed.
        digest: The hash for the signature. Ed25519 and Ed448 keys bring their own.
        private_key: The key to certify.
        private_key_passphrase: The passphrase of the key to certify.
        public_key: The key to certify, in place of `private_key`.
        csr: A signing request whose key is certified. Its extensions are taken too, unless the
            arguments give them.
        subject: The subject: text like `CN=shop,O=Example`, a list of such parts, or a mapping.
        serial_number: The serial number. By default it is random.
        not_before: The start of its validity, like `2031-01-31 23:59:00`, in UTC. By default it is
            when it is signed.
        not_after: The end of its validity, in the same form. It wins over `days_valid`.
        days_valid: For how many days it is valid. The default is 365.
        copypath: A folder that gets a copy of each new certificate, named by its serial number.
        prepend_cn: Start the name of that copy with the certificate's `CN`.
    """

    signing_private_key: Any = None
    signing_private_key_passphrase: str | None = None
    signing_cert: Any = None
    digest: str = "sha256"
    private_key: Any = None
    private_key_passphrase: str | None = None
    public_key: Any = None
    csr: Any = None
    subject: Any = None
    serial_number: Any = None
    not_before: Any = None
    not_after: Any = None
    days_valid: Any = None
    copypath: str | None = None
    prepend_cn: bool = False

    def conceal(self, ctx: Context) -> None:
        output.conceal(ctx, self.signing_private_key, self.signing_private_key_passphrase)
        output.conceal(ctx, self.private_key, self.private_key_passphrase)


class Packing(NamedTuple):
    """How a certificate is encoded, and what goes with it.

    Arguments:
        encoding: `pem`, `der`, `pkcs7_pem`, `pkcs7_der` or `pkcs12`, which holds the private key
            too.
        append_certs: A list of certificates to add after it, such as the chain of its CA.
        pkcs12_passphrase: The passphrase of a PKCS#12 file.
        pkcs12_encryption_compat: Encrypt a PKCS#12 file with the weak ciphers that old systems
            need.
        pkcs12_friendlyname: The name that a PKCS#12 file gives the certificate.
    """

    encoding: str = "pem"
    append_certs: Any = None
    pkcs12_passphrase: str | None = None
    pkcs12_encryption_compat: bool = False
    pkcs12_friendlyname: str | None = None

    def check(self, has_key: bool) -> None:
        values.one_of("encoding", self.encoding, _ENCODINGS)
        if self.encoding == "der" and self.append_certs:
            raise UsageError("DER holds one certificate, so append_certs needs another encoding")
        if self.encoding == "pkcs12" and not has_key:
            raise UsageError("a PKCS#12 file holds the key too, so it needs private_key")

    def chain(self) -> list[x509.Certificate]:
        """Every certificate in `append_certs`, where one file may hold several."""
        found = []
        for source in as_list(self.append_certs or None):
            stored = loading.stored_certificate(source, None, "append_certs")
            found += [stored.certificate, *stored.chain]
        return found

    def friendly_name(self) -> bytes | None:
        return self.pkcs12_friendlyname.encode() if self.pkcs12_friendlyname else None

    def pack(self, certificate: x509.Certificate, key: Key) -> bytes:
        chain = self.chain()
        if self.encoding == "pkcs12":
            cipher = keys.encryption(self.pkcs12_passphrase, self.pkcs12_encryption_compat)
            name = self.friendly_name()
            with values.blaming("private_key"):
                return pkcs12.serialize_key_and_certificates(name, key, certificate, chain, cipher)
        form = Encoding.PEM if self.encoding.endswith("pem") else Encoding.DER
        if self.encoding.startswith("pkcs7"):
            return pkcs7.serialize_certificates([certificate, *chain], form)
        return b"\n".join(part.public_bytes(form) for part in [certificate, *chain])


class Order(NamedTuple):
    """All that is asked of a certificate, once its signing policy has had its say."""

    issuing: Issuing
    fields: dict[str, Any]  # the subject, its attributes and the extensions


class Draft(NamedTuple):
    """A certificate that has yet to be signed. What is None is settled then."""

    signer: signatures.Signer
    digest: Any
    public_key: Key
    private_key: Key
    subject: x509.Name
    issuer: x509.Name
    extensions: list[extensions.Extension]
    serial_number: int | None
    not_before: datetime | None
    not_after: datetime | None
    lifetime: timedelta


def order_of(
    ctx: Context, issuing: Issuing, signing_policy: str | None, more: Mapping[str, Any]
) -> Order:
    """Check the names of the arguments, and apply the policy. No file is read."""
    issuing.conceal(ctx)
    known = [*Issuing._fields, *extensions.OF_CERTIFICATES]
    given = fields.checked(ctx, {**issuing._asdict(), **more}, known)
    if signing_policy:
        policy = policies.find(ctx, signing_policy)
        with values.blaming(f"the signing policy {signing_policy!r}"):
            given = fields.checked(ctx, policies.enforced(policy, given), known)
    issuing = Issuing(**{key: given[key] for key in Issuing._fields if key in given})
    issuing.conceal(ctx)
    return Order(issuing, given)


def draft(ctx: Context, order: Order) -> Draft:
    issuing = order.issuing
    subject = fields.subject_of(order.fields)
    signer = signatures.load_signer(
        issuing.signing_private_key, issuing.signing_private_key_passphrase, issuing.signing_cert
    )
    request = loading.request(issuing.csr) if issuing.csr else None
    public_key, private_key = _certified_keys(ctx, issuing, signer, request)
    parties = extensions.Parties(public_key, signer.key.public_key(), signer.certificate)
    made = extensions.make_all(order.fields, parties)
    if request:
        may_ask = [name for name in extensions.OF_REQUESTS if name not in order.fields]
        kinds = tuple(extensions.KINDS[name].type for name in may_ask)
        made += [asked for asked in request.extensions if isinstance(asked.value, kinds)]
    serial, start, end = issuing.serial_number, issuing.not_before, issuing.not_after
    days_valid = _DAYS_VALID if issuing.days_valid is None else issuing.days_valid
    return Draft(
        signer=signer,
        digest=values.digest_for(signer.key, issuing.digest),
        public_key=public_key,
        private_key=private_key,
        subject=subject,
        issuer=signer.certificate.subject if signer.certificate else subject,
        extensions=made,
        serial_number=None if serial is None else values.parse_serial(serial),
        not_before=values.parse_time("not_before", start) if start else None,
        not_after=values.parse_time("not_after", end) if end else None,
        lifetime=values.days("days_valid", days_valid),
    )


def _certified_keys(
    ctx: Context,
    issuing: Issuing,
    signer: signatures.Signer,
    request: x509.CertificateSigningRequest | None,
) -> tuple[Key, Key]:
    """The public key that is certified, and its private key if that is at hand."""
    if signer.certificate is None:
        if issuing.public_key or issuing.private_key not in (None, issuing.signing_private_key):
            ctx.warn("x509: with no signing_cert, signing_private_key is the key that is certified")
        return signer.key.public_key(), signer.key
    if issuing.private_key:
        key = loading.private_key(issuing.private_key, issuing.private_key_passphrase)
        return key.public_key(), key
    if issuing.public_key:
        return loading.public_key(issuing.public_key), None
    if request:
        return request.public_key(), None
    raise UsageError("with signing_cert, give the key to certify: private_key, public_key or csr")


def sign(wanted: Draft) -> x509.Certificate:
    now = values.now()
    with values.blaming("the certificate cannot be signed"):
        serial = wanted.serial_number
        builder = (
            x509.CertificateBuilder()
            .subject_name(wanted.subject)
            .issuer_name(wanted.issuer)
            .public_key(wanted.public_key)
            .serial_number(x509.random_serial_number() if serial is None else serial)
            .not_valid_before(wanted.not_before or now)
            .not_valid_after(wanted.not_after or now + wanted.lifetime)
        )
        for extension in wanted.extensions:
            builder = builder.add_extension(extension.value, extension.critical)
        return builder.sign(wanted.signer.key, wanted.digest)


def keep_copy(ctx: Context, issuing: Issuing, certificate: x509.Certificate) -> None:
    """Put the certificate in the folder `copypath`, if one is given, under its serial number."""
    if not issuing.copypath:
        return
    name = f"{certificate.serial_number:x}.crt"
    common_name = names.attributes_of(certificate.subject).get("CN")
    if issuing.prepend_cn and common_name:
        name = f"{common_name.replace('/', '_')}-{name}"
    path = os.path.join(issuing.copypath, name)
    output.save(ctx, path, certificate.public_bytes(Encoding.PEM), "Certificate")


def _answer(ctx: Context, data: bytes, packing: Packing, raw: bool) -> str | bytes:
    if packing.encoding == "pkcs12":
        return output.secret_answer(ctx, data, raw)
    return output.answer(data, raw)


@function(refuses=REFUSED, needs_live=True)
def create_certificate(
    ctx: Context,
    *,
    signing_policy: str | None = None,
    path: str | None = None,
    overwrite: bool = True,
    raw: bool = False,
    issuing: Issuing,
    packing: Packing,
    **more: Any,
) -> str | bytes:
    """A new certificate, with the arguments of `x509.certificate_managed`.

    With `path` it is written there, unless the file exists and `overwrite` is off.
    """
    order = order_of(ctx, issuing, signing_policy, more)
    if path and not overwrite and os.path.isfile(path):
        return f"{path} exists, and overwrite is off"
    wanted = draft(ctx, order)
    packing.check(has_key=wanted.private_key is not None)
    certificate = sign(wanted)
    data = packing.pack(certificate, wanted.private_key)
    keep_copy(ctx, order.issuing, certificate)
    if path:
        return output.save(ctx, path, data, "Certificate", packing.encoding == "pkcs12")
    return _answer(ctx, data, packing, raw)


@function
def encode_certificate(
    ctx: Context,
    certificate: Any,
    packing: Packing,
    *,
    private_key: Any = None,
    private_key_passphrase: str | None = None,
    raw: bool = False,
) -> str | bytes:
    """A certificate in another encoding. Only `pkcs12` takes `private_key`, and needs it."""
    packing.check(has_key=bool(private_key))
    if private_key and packing.encoding != "pkcs12":
        raise UsageError("only the encoding pkcs12 can hold private_key")
    key = loading.private_key(private_key, private_key_passphrase) if private_key else None
    return _answer(ctx, packing.pack(loading.certificate(certificate), key), packing, raw)


@function(refuses={"ca_server": REFUSED["ca_server"]})
def get_signing_policy(ctx: Context, signing_policy: str) -> dict[str, Any]:
    """A policy under `x509_signing_policies` in the pillar or the config, with its key masked."""
    policy = policies.find(ctx, signing_policy)
    secret_keys = [key for key in policy if "private_key" in key]
    for key in secret_keys:
        if not loading.is_path(policy[key]):
            ctx.secrets.add_value(key, policy[key])
    return policy


@function
def verify_signature(
    ctx: Context,
    certificate: Any,
    signing_pub_key: Any = None,
    signing_pub_key_passphrase: str | None = None,
) -> bool:
    """Whether that key, or else its own, has signed a certificate. Nothing else is checked."""
    source = signing_pub_key or certificate
    key = loading.public_key(source, signing_pub_key_passphrase, "signing_pub_key")
    return signatures.is_signed_by(loading.certificate(certificate), key)
