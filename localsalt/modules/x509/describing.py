"""Tells what a certificate, a request or a revocation list says, under Salt's keys."""

from __future__ import annotations

import contextlib
import hashlib
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from localsalt.core.context import Context
from localsalt.core.registry import function
from localsalt.modules.x509 import extensions, keys, loading, names, pem, values
from localsalt.modules.x509.names import general_text, general_texts
from localsalt.modules.x509.values import hex_pairs, oid_name, time_text

Fields = dict[str, Any]


def _name(key: str, name: x509.Name) -> Fields:
    short_hash = hashlib.sha1(name.public_bytes(), usedforsecurity=False).digest()[:4]
    return {
        key: names.attributes_of(name),
        f"{key}_hash": hex_pairs(short_hash[::-1]),
        f"{key}_str": name.rfc4514_string(),
    }


def _key(public_key: loading.Key) -> Fields:
    return {"key_size": keys.size_of(public_key), "key_type": keys.algorithm_of(public_key)}


def _extensions(signed: Any) -> Fields:
    by_type = {kind.type: name for name, kind in extensions.KINDS.items()}
    return {
        by_type[type(it.value)]: {"critical": it.critical, **_extension(it.value)}
        for it in signed.extensions
        if type(it.value) in by_type
    }


def _extension(value: x509.ExtensionType) -> Fields:
    match value:
        case x509.BasicConstraints():
            return {"ca": value.ca, "pathlen": value.path_length}
        case x509.KeyUsage():
            # Without keyAgreement, `cryptography` refuses to tell of the two that narrow it.
            return {
                word: (value.key_agreement or not word.endswith("Only")) and getattr(value, usage)
                for word, usage in extensions.KEY_USAGES.items()
            }
        case x509.AuthorityKeyIdentifier():
            serial = value.authority_cert_serial_number
            return {
                "keyid": hex_pairs(value.key_identifier) if value.key_identifier else None,
                "issuer": general_texts(value.authority_cert_issuer) or None,
                "issuer_sn": hex_pairs(serial) if serial else None,
            }
        case x509.IssuingDistributionPoint():
            return _place(value) | {
                "onysomereasons": _reasons(value.only_some_reasons),  # as Salt spells it
                "onlyuser": value.only_contains_user_certs,
                "onlyCA": value.only_contains_ca_certs,
                "onlyAA": value.only_contains_attribute_certs,
                "indirectCRL": value.indirect_crl,
            }
        case x509.PolicyConstraints():
            return {
                "inhibitPolicyMapping": value.inhibit_policy_mapping,
                "requireExplicitPolicy": value.require_explicit_policy,
            }
        case x509.NameConstraints():
            return {
                "excluded": general_texts(value.excluded_subtrees),
                "permitted": general_texts(value.permitted_subtrees),
            }
    return {"value": _single_value(value)}


def _single_value(value: x509.ExtensionType) -> Any:
    match value:
        case x509.ExtendedKeyUsage():
            return [oid_name(usage) for usage in value]
        case x509.SubjectKeyIdentifier():
            return hex_pairs(value.digest)
        case x509.SubjectAlternativeName() | x509.IssuerAlternativeName():
            return general_texts(value)
        case x509.CertificateIssuer():
            return general_texts(value)
        case x509.AuthorityInformationAccess():
            return [{oid_name(it.access_method): _location(it.access_location)} for it in value]
        case x509.CRLDistributionPoints() | x509.FreshestCRL():
            return [_distribution_point(point) for point in value]
        case x509.CertificatePolicies():
            return [_policy(policy) for policy in value]
        case x509.InhibitAnyPolicy():
            return value.skip_certs
        case x509.TLSFeature():
            return [feature.name for feature in value]
        case x509.CRLNumber() | x509.DeltaCRLIndicator():
            return value.crl_number
        case x509.CRLReason():
            return value.reason.value
        case x509.InvalidityDate():
            return time_text(value.invalidity_date)
    return True  # noCheck says all by being there


def _location(name: x509.GeneralName) -> str:
    return general_text(name).partition(":")[2]


def _reasons(reasons: frozenset[x509.ReasonFlags] | None) -> list[str]:
    return sorted(reason.value for reason in reasons or ())


def _place(point: x509.DistributionPoint | x509.IssuingDistributionPoint) -> Fields:
    relative = point.relative_name.rfc4514_string() if point.relative_name else None
    return {"fullname": general_texts(point.full_name), "relativename": relative}


def _distribution_point(point: x509.DistributionPoint) -> Fields:
    issuers = general_texts(point.crl_issuer)
    return _place(point) | {"crlissuer": issuers, "reasons": _reasons(point.reasons)}


def _policy(policy: x509.PolicyInformation) -> Fields:
    qualifiers = [_qualifier(qualifier) for qualifier in policy.policy_qualifiers or ()]
    return {oid_name(policy.policy_identifier): qualifiers}


def _qualifier(qualifier: str | x509.UserNotice) -> Fields:
    if isinstance(qualifier, str):
        return {"practice_statement": qualifier}
    reference = qualifier.notice_reference
    return {
        "organizataion": reference.organization if reference else None,  # as Salt spells it
        "notice_numbers": reference.notice_numbers if reference else None,
        "explicit_text": qualifier.explicit_text,
    }


@function
def read_certificate(ctx: Context, certificate: Any) -> dict[str, Any]:
    """A certificate's subject, issuer, dates, key, fingerprints and extensions."""
    loaded = loading.certificate(certificate)
    data = loaded.public_bytes(Encoding.DER)
    return {
        "version": loaded.version.value + 1,
        **_key(loaded.public_key()),
        "serial_number": hex_pairs(loaded.serial_number),
        "fingerprints": {
            digest: hex_pairs(hashlib.new(digest, data, usedforsecurity=False).digest())
            for digest in ("md5", "sha1", "sha256")
        },
        **_name("subject", loaded.subject),
        **_name("issuer", loaded.issuer),
        "not_before": time_text(loaded.not_valid_before_utc),
        "not_after": time_text(loaded.not_valid_after_utc),
        "public_key": keys.public_pem(loaded.public_key()),
        "extensions": _extensions(loaded),
        "signature_algorithm": oid_name(loaded.signature_algorithm_oid),
    }


@function
def read_certificates(ctx: Context, glob_path: str) -> dict[str, dict[str, Any]]:
    """`x509.read_certificate` for each file that matches and holds a certificate, by path."""
    found = {}
    for path in pem.matching_files(glob_path):
        with contextlib.suppress(loading.UnreadableError, loading.PassphraseError):
            found[path] = read_certificate(ctx, path)
    return found


@function
def read_csr(ctx: Context, csr: Any) -> dict[str, Any]:
    """A signing request's subject, key and extensions."""
    loaded = loading.request(csr)
    key_id = x509.SubjectKeyIdentifier.from_public_key(loaded.public_key())
    return {
        **_key(loaded.public_key()),
        **_name("subject", loaded.subject),
        "public_key_hash": hex_pairs(key_id.digest),
        "extensions": _extensions(loaded),
    }


@function
def read_crl(ctx: Context, crl: Any) -> dict[str, Any]:
    """A revocation list's issuer, dates and extensions, and what it revokes by serial number."""
    loaded = loading.revocation_list(crl)
    return {
        "issuer": names.attributes_of(loaded.issuer),
        "last_update": time_text(loaded.last_update_utc),
        "next_update": time_text(loaded.next_update_utc) if loaded.next_update_utc else None,
        "revoked_certificates": {
            hex_pairs(entry.serial_number).replace(":", ""): {
                "revocation_date": time_text(entry.revocation_date_utc),
                "extensions": _extensions(entry),
            }
            for entry in loaded
        },
        "extensions": _extensions(loaded),
        "signature_algorithm": oid_name(loaded.signature_algorithm_oid),
    }


@function
def expires(ctx: Context, certificate: Any, days: Any = 0) -> bool:
    """Whether a certificate has expired, or will within `days`."""
    left = loading.certificate(certificate).not_valid_after_utc - values.now()
    return left <= values.days("days", days)


def _identity(certificate: Any) -> Fields:
    found = {"path": certificate} if loading.is_path(certificate) else {}
    common_name = names.attributes_of(loading.certificate(certificate).subject).get("CN")
    return found if common_name is None else found | {"cn": common_name}


@function
def expired(ctx: Context, certificate: Any) -> dict[str, Any]:
    """A certificate's `path` and `cn`, and whether it has `expired`."""
    return _identity(certificate) | {"expired": expires(ctx, certificate)}


@function
def will_expire(ctx: Context, certificate: Any, days: Any) -> dict[str, Any]:
    """A certificate's `path` and `cn`, and whether it `will_expire` within `days`."""
    verdict = {"check_days": days, "will_expire": expires(ctx, certificate, days)}
    return _identity(certificate) | verdict
