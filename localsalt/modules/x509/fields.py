"""The arguments that fill a certificate or a request: its subject's attributes and extensions."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from cryptography import x509

from localsalt.core.context import Context
from localsalt.modules.x509 import names, values

REFUSED = dict.fromkeys(("nsComment", "nsCertType"), "Salt 3008 does not write it either")

# Spellings from Salt's older module.
_RENAMED = {
    "algorithm": "digest",
    "commonName": "CN",
    "localityName": "L",
    "stateOrProvinceName": "ST",
    "organizationName": "O",
    "organizationUnitName": "OU",
    "givenName": "GN",
    "surname": "SN",
    "Email": "MAIL",
    "emailAddress": "MAIL",
    "serialNumber": "SERIALNUMBER",
    "X509v3 Basic Constraints": "basicConstraints",
    "X509v3 Key Usage": "keyUsage",
    "X509v3 Extended Key Usage": "extendedKeyUsage",
    "X509v3 Subject Key Identifier": "subjectKeyIdentifier",
    "X509v3 Authority Key Identifier": "authorityKeyIdentifier",
    "X509v3 Issuer Alternative Name": "issuerAltName",
    "issuserAltName": "issuerAltName",
    "Authority Information Access": "authorityInfoAccess",
    "X509v3 Subject Alternative Name": "subjectAltName",
    "X509v3 CRL Distribution Points": "crlDistributionPoints",
    "X509v3 Certificate Policies": "certificatePolicies",
    "X509v3 Policy Constraints": "policyConstraints",
    "X509v3 Inhibit Any Policy": "inhibitAnyPolicy",
    "X509v3 Name Constraints": "nameConstraints",
    "OCSP No Check": "noCheck",
    "TLS Feature": "tlsfeature",
}


def respelled(given: Mapping[str, Any]) -> dict[str, Any]:
    return {_RENAMED.get(key, key): value for key, value in given.items()}


def checked(ctx: Context, given: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
    """`given` in today's spelling. It may hold a subject's attributes, and what is `known`.

    Salt passes over any other, and so leaves an extension with a typo out of the certificate.
    """
    found = {key: value for key, value in respelled(given).items() if value is not None}
    values.pass_over(ctx, found, "text", "version", "serial_bits")
    values.refuse_unknown(found, [*names.ATTRIBUTES, *known])
    return found


def subject_of(given: Mapping[str, Any]) -> x509.Name:
    """The argument `subject`, or else the attributes that are arguments of their own."""
    attributes = {key: given[key] for key in names.ATTRIBUTES if key in given}
    with values.blaming("subject"):
        return names.distinguished(given.get("subject") or attributes)
