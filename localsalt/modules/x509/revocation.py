"""Makes and encodes certificate revocation lists."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from cryptography import x509

from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.core.errors import UsageError
from localsalt.core.registry import function
from localsalt.modules.x509 import extensions, loading, output, signatures, values

_DAYS_VALID = 100
_OF_ENTRIES = ("certificate", "serial_number", "not_after", "revocation_date", "extensions")


class Revoking(NamedTuple):
    """Who signs a revocation list, and what it holds.

    Arguments:
        signing_private_key: The key that signs.
        revoked: A list of mappings. Each has `certificate`, or `serial_number` and perhaps
            `not_after`. It may have `revocation_date`, and under `extensions` any of `CRLReason`,
            `invalidityDate` and `certificateIssuer`.
        signing_cert: The certificate of the CA that signs. It must be given.
        signing_private_key_passphrase: The passphrase of the key that signs.
        include_expired: Also list the certificates that have expired.
        days_valid: The days until its next update. The default is 100.
        digest: The hash for the signature.
        encoding: `pem` or `der`.
        extensions: A mapping with any of `authorityKeyIdentifier`, `authorityInfoAccess`,
            `issuerAltName`, `issuingDistributionPoint`, `freshestCRL`, `deltaCRLIndicator` and
            `cRLNumber`, which counts up by itself if it is `auto`.
    """

    signing_private_key: Any
    revoked: Any
    signing_cert: Any = None
    signing_private_key_passphrase: str | None = None
    include_expired: bool = False
    days_valid: Any = None
    digest: str = "sha256"
    encoding: str = "pem"
    extensions: Any = None

    def check(self, ctx: Context, older: Mapping[str, Any]) -> None:
        """Check what can be without reading a file. `older` are the remaining arguments."""
        output.conceal(ctx, self.signing_private_key, self.signing_private_key_passphrase)
        others = dict(older)
        values.pass_over(ctx, others, "text")
        values.refuse_unknown(others, self._fields)
        values.one_of("encoding", self.encoding, ("pem", "der"))
        if not self.signing_cert:
            raise UsageError("a revocation list names its issuer, so it needs signing_cert")


class Entry(NamedTuple):
    revocation_date: datetime | None
    extensions: list[extensions.Extension]


class Draft(NamedTuple):
    """A revocation list that has yet to be signed."""

    signer: signatures.Signer
    digest: Any
    issuer: x509.Name
    entries: dict[int, Entry]  # by serial number
    extensions: list[extensions.Extension]
    lifetime: timedelta


def draft(revoking: Revoking) -> Draft:
    signer = signatures.load_signer(
        revoking.signing_private_key, revoking.signing_private_key_passphrase, revoking.signing_cert
    )
    assert signer.certificate is not None  # `check` has seen to it
    parties = extensions.Parties(None, signer.key.public_key(), signer.certificate)
    entries = {}
    for listed in as_list(revoking.revoked):
        given = _as_mapping(listed)
        serial, expiry = _identify(given)
        if expiry and expiry < values.now() and not revoking.include_expired:
            continue
        date = given.get("revocation_date")
        entries[serial] = Entry(
            values.parse_time("revocation_date", date) if date else None,
            extensions.make_only(given.get("extensions") or {}, extensions.OF_REVOKED, parties),
        )
    own = extensions.make_only(revoking.extensions or {}, extensions.OF_REVOCATION_LISTS, parties)
    digest = values.digest_for(signer.key, revoking.digest)
    days_valid = _DAYS_VALID if revoking.days_valid is None else revoking.days_valid
    lifetime = values.days("days_valid", days_valid)
    return Draft(signer, digest, signer.certificate.subject, entries, own, lifetime)


def _as_mapping(listed: Any) -> dict[str, Any]:
    """One entry of `revoked`. Older trees give it a title, with a list of settings below."""
    if not isinstance(listed, Mapping):
        raise UsageError("each entry of revoked must be a mapping, such as {serial_number: 0A}")
    given = dict(listed)
    if len(given) == 1 and isinstance(settings := next(iter(given.values())), list):
        given = {key: value for part in settings for key, value in _as_items(part)}
    if "reason" in given:
        given["extensions"] = {**given.get("extensions", {}), "CRLReason": given.pop("reason")}
    values.refuse_unknown(given, _OF_ENTRIES, "setting in revoked called")
    return given


def _as_items(part: Any) -> list[tuple[str, Any]]:
    with values.blaming("revoked"):
        return list(dict(part).items())


def _identify(given: Mapping[str, Any]) -> tuple[int, datetime | None]:
    """The serial number of a revoked certificate, and when it expires if that is known."""
    if "certificate" in given:
        certificate = loading.certificate(given["certificate"])
        return certificate.serial_number, certificate.not_valid_after_utc
    if not given.get("serial_number"):
        raise UsageError("each entry of revoked needs serial_number or certificate")
    expiry = values.parse_time("not_after", given["not_after"]) if "not_after" in given else None
    return values.parse_serial(given["serial_number"]), expiry


def sign(wanted: Draft) -> x509.CertificateRevocationList:
    now = values.now()
    with values.blaming("the revocation list cannot be signed"):
        builder = x509.CertificateRevocationListBuilder().issuer_name(wanted.issuer)
        builder = builder.last_update(now).next_update(now + wanted.lifetime)
        for serial, entry in wanted.entries.items():
            revoked = x509.RevokedCertificateBuilder().serial_number(serial)
            revoked = revoked.revocation_date(entry.revocation_date or now)
            for extension in entry.extensions:
                revoked = revoked.add_extension(extension.value, extension.critical)
            builder = builder.add_revoked_certificate(revoked.build())
        for extension in wanted.extensions:
            builder = builder.add_extension(extension.value, extension.critical)
        return builder.sign(wanted.signer.key, wanted.digest)


@function(needs_live=True)
def create_crl(
    ctx: Context, revoking: Revoking, path: str | None = None, raw: bool = False, **older: Any
) -> str | bytes:
    """A new revocation list, with the arguments of `x509.crl_managed`. `path` is a file for it."""
    revoking.check(ctx, older)
    data = output.plain_bytes(sign(draft(revoking)), revoking.encoding)
    return output.save(ctx, path, data, "CRL") if path else output.answer(data, raw)


@function
def encode_crl(ctx: Context, crl: Any, encoding: str = "pem", raw: bool = False) -> str | bytes:
    """A revocation list as `pem` or `der`."""
    return output.answer(output.plain_bytes(loading.revocation_list(crl), encoding), raw)


@function
def verify_crl(ctx: Context, crl: Any, cert: Any) -> bool:
    """Whether the key of `cert` has signed a revocation list."""
    return loading.revocation_list(crl).is_signature_valid(loading.public_key(cert, None, "cert"))
