"""Makes X.509 extensions from openssl's notation (`critical, CA:true`), or from lists and mappings.

Each maker takes the *items* of a value, which are its words or list entries without `critical`.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from cryptography import x509

from localsalt.core.data import as_list
from localsalt.core.errors import UsageError
from localsalt.modules.x509 import names, values
from localsalt.modules.x509.loading import Key

Items = list[Any]
Extension = x509.Extension[Any]

OF_REQUESTS = (
    *("basicConstraints", "keyUsage", "extendedKeyUsage", "subjectKeyIdentifier"),
    *("subjectAltName", "certificatePolicies", "policyConstraints", "inhibitAnyPolicy"),
    *("nameConstraints", "noCheck", "tlsfeature"),
)
_OF_ISSUERS = ("authorityKeyIdentifier", "issuerAltName", "authorityInfoAccess")
OF_CERTIFICATES = (*OF_REQUESTS, *_OF_ISSUERS, "crlDistributionPoints")
OF_REVOCATION_LISTS = (
    *_OF_ISSUERS,
    *("cRLNumber", "deltaCRLIndicator", "freshestCRL", "issuingDistributionPoint"),
)
OF_REVOKED = ("certificateIssuer", "CRLReason", "invalidityDate")

# openssl's word -> the attribute of `x509.KeyUsage`.
KEY_USAGES = {
    "digitalSignature": "digital_signature",
    "nonRepudiation": "content_commitment",
    "keyEncipherment": "key_encipherment",
    "dataEncipherment": "data_encipherment",
    "keyAgreement": "key_agreement",
    "keyCertSign": "key_cert_sign",
    "cRLSign": "crl_sign",
    "encipherOnly": "encipher_only",
    "decipherOnly": "decipher_only",
}
_PURPOSES = {
    "serverAuth": "1.3.6.1.5.5.7.3.1",
    "clientAuth": "1.3.6.1.5.5.7.3.2",
    "codeSigning": "1.3.6.1.5.5.7.3.3",
    "emailProtection": "1.3.6.1.5.5.7.3.4",
    "timeStamping": "1.3.6.1.5.5.7.3.8",
    "OCSPSigning": "1.3.6.1.5.5.7.3.9",
    "ipsecIKE": "1.3.6.1.5.5.7.3.17",
    "pkInitKDC": "1.3.6.1.5.2.3.5",
    "msCodeInd": "1.3.6.1.4.1.311.2.1.21",
    "msCodeCom": "1.3.6.1.4.1.311.2.1.22",
    "msCTLSign": "1.3.6.1.4.1.311.10.3.1",
    "msEFS": "1.3.6.1.4.1.311.10.3.4",
    "msSmartcardLogin": "1.3.6.1.4.1.311.20.2.2",
}
_ACCESS_METHODS = {
    "OCSP": "1.3.6.1.5.5.7.48.1",
    "caIssuers": "1.3.6.1.5.5.7.48.2",
    "caRepository": "1.3.6.1.5.5.7.48.5",
}
_NEVER_CRITICAL = (
    *("subjectKeyIdentifier", "authorityKeyIdentifier", "authorityInfoAccess"),
    *("cRLNumber", "freshestCRL"),
)


class Parties(NamedTuple):
    """Whom an extension may speak of. A self-signed certificate has no `issuer`."""

    subject_key: Key = None
    issuer_key: Key = None
    issuer: x509.Certificate | None = None


def make_all(given: Mapping[str, Any], parties: Parties) -> list[Extension]:
    """The extensions that `given` has a value for. Its other keys are not looked at."""
    return [_make(name, given[name], parties) for name in KINDS if given.get(name) is not None]


def make_only(given: Any, allowed: Collection[str], parties: Parties) -> list[Extension]:
    """`make_all`, for a mapping that may hold nothing but the extensions `allowed`."""
    if not isinstance(given, Mapping):
        raise UsageError("extensions must be a mapping of names to values")
    values.refuse_unknown(given, allowed, "such extension here as")
    return make_all(given, parties)


def _make(name: str, value: Any, parties: Parties) -> Extension:
    with values.blaming(name):
        items, critical = _split(value)
        if critical and name in _NEVER_CRITICAL:
            raise UsageError("it cannot be critical")
        if not items and name != "noCheck":
            raise UsageError("it is empty")
        made = KINDS[name].make(items, parties)
    return x509.Extension(made.oid, critical, made)


def _split(value: Any) -> tuple[Items, bool]:
    """A value's items, and whether it is critical. A mapping is one item."""
    if isinstance(value, Mapping):
        rest = {key: entry for key, entry in value.items() if key != "critical"}
        return [rest], bool(value.get("critical"))
    if isinstance(value, str):
        words = value.replace("critical ", "critical,", 1) if value[:9] == "critical " else value
        value = [word.strip() for word in words.split(",") if word.strip()]
    items = as_list(value)
    return [item for item in items if item != "critical"], "critical" in items


def _settings(items: Items, *known: str) -> dict[str, Any]:
    """Items such as `CA:true` and `{ca: true}` as one mapping, with the spelling of `known`."""
    given: dict[str, Any] = {}
    for item in items:
        if isinstance(item, Mapping):
            given.update(item)
        else:
            key, _, value = str(item).partition(":")
            given[key.strip()] = value.strip()
    spelling = {key.lower(): key for key in known}
    found = {spelling.get(str(key).lower(), key): value for key, value in given.items()}
    values.refuse_unknown(found, known, "setting")
    return found


def _only(items: Items) -> Any:
    if len(items) != 1:
        raise UsageError("it takes one value")
    return _settings(items, "value").get("value") if isinstance(items[0], Mapping) else items[0]


def _number(value: Any) -> int | None:
    return None if value is None else int(value)


def _grouped(items: Items) -> list[tuple[str, Any]]:
    """Items such as `OCSP;URI:http://...` and `{OCSP: ...}`, as pairs."""
    pairs: list[tuple[str, Any]] = []
    for item in items:
        if isinstance(item, Mapping):
            pairs += item.items()
        else:
            group, _, name = str(item).partition(";")
            pairs.append((group.strip(), name))
    return pairs


def _basic_constraints(items: Items, _: Parties) -> x509.ExtensionType:
    given = _settings(items, "ca", "pathlen")
    is_ca = values.one_of("CA", str(given.get("ca")).lower(), ("true", "false")) == "true"
    return x509.BasicConstraints(is_ca, _number(given.get("pathlen")))


def _key_usage(items: Items, _: Parties) -> x509.ExtensionType:
    # Trees also part these words with spaces alone.
    words = [word for item in items for word in str(item).split()]
    values.refuse_unknown(words, KEY_USAGES, "usage")
    return x509.KeyUsage(**{usage: word in words for word, usage in KEY_USAGES.items()})


def _extended_key_usage(items: Items, _: Parties) -> x509.ExtensionType:
    return x509.ExtendedKeyUsage([values.parse_oid(_PURPOSES.get(it, it)) for it in items])


def _subject_key_identifier(items: Items, parties: Parties) -> x509.ExtensionType:
    value = _only(items)
    if value == "hash":
        return x509.SubjectKeyIdentifier.from_public_key(parties.subject_key)
    digest = value if isinstance(value, bytes) else bytes.fromhex(str(value).replace(":", ""))
    return x509.SubjectKeyIdentifier(digest)


def held(signed: Any, kind: type[x509.ExtensionType]) -> Any:
    """The value of the extension of that kind; None if `signed` has none, or is None."""
    extensions = () if signed is None else signed.extensions
    return next((it.value for it in extensions if isinstance(it.value, kind)), None)


def _authority_key_identifier(items: Items, parties: Parties) -> x509.ExtensionType:
    given, issuer = _settings(items, "keyid", "issuer"), parties.issuer
    key_id = None
    if "keyid" in given:
        own = held(issuer, x509.SubjectKeyIdentifier)
        key_id = (own or x509.SubjectKeyIdentifier.from_public_key(parties.issuer_key)).digest
    if given.get("issuer") != "always" and key_id:
        return x509.AuthorityKeyIdentifier(key_id, None, None)
    if issuer is None:
        raise UsageError("it can name the issuer only if signing_cert is given")
    issuers = [x509.DirectoryName(issuer.issuer)]
    return x509.AuthorityKeyIdentifier(key_id, issuers, issuer.serial_number)


def _issuer_names(items: Items, parties: Parties) -> list[x509.GeneralName]:
    others = [item for item in items if item not in ("issuer:copy", {"issuer": "copy"})]
    if others == items:
        return names.general_names(items)
    copied = held(parties.issuer, x509.SubjectAlternativeName)
    if copied is None:
        raise UsageError("issuer:copy needs a signing_cert that has a subjectAltName")
    return [*copied, *names.general_names(others)]


def _authority_info_access(items: Items, _: Parties) -> x509.ExtensionType:
    return x509.AuthorityInformationAccess(
        x509.AccessDescription(values.parse_oid(_ACCESS_METHODS.get(method, method)), name)
        for method, places in _grouped(items)
        for name in names.general_names(places)
    )


def _reasons(given: Any) -> frozenset[x509.ReasonFlags] | None:
    return frozenset(map(x509.ReasonFlags, as_list(given))) or None


def _place(given: Mapping[str, Any]) -> tuple[Any, Any]:
    """The full and the relative name of a distribution point; one of them is None."""
    relative = given.get("relativename")
    full = names.general_names(given.get("fullname")) or None
    return full, names.relative(relative) if relative else None


def _distribution_points(items: Items) -> list[x509.DistributionPoint]:
    points = []
    for item in items:
        point = item if isinstance(item, Mapping) else {"fullname": item}
        given = _settings([point], "fullname", "relativename", "crlissuer", "reasons")
        full, relative = _place(given)
        issuers = names.general_names(given.get("crlissuer")) or None
        reasons = _reasons(given.get("reasons"))
        points.append(x509.DistributionPoint(full, relative, reasons, issuers))
    return points


def _issuing_distribution_point(items: Items, _: Parties) -> x509.ExtensionType:
    flags = ("onlyuser", "onlyCA", "onlyAA", "indirectCRL")
    given = _settings(items, "fullname", "relativename", "onlysomereasons", *flags)
    full, relative = _place(given)
    return x509.IssuingDistributionPoint(
        full_name=full,
        relative_name=relative,
        only_contains_user_certs=given.get("onlyuser", False),
        only_contains_ca_certs=given.get("onlyCA", False),
        only_some_reasons=_reasons(given.get("onlysomereasons")),
        indirect_crl=given.get("indirectCRL", False),
        only_contains_attribute_certs=given.get("onlyAA", False),
    )


def _qualifier(given: Any) -> str | x509.UserNotice:
    """The URL of a statement of practice, or a notice."""
    if isinstance(given, str):
        return given
    notice = _settings([given], "organization", "noticeNumbers", "text")
    reference = None
    if notice.get("noticeNumbers"):
        reference = x509.NoticeReference(notice.get("organization"), notice["noticeNumbers"])
    return x509.UserNotice(reference, notice.get("text"))


def _certificate_policies(items: Items, _: Parties) -> x509.ExtensionType:
    return x509.CertificatePolicies(
        x509.PolicyInformation(
            values.parse_oid(policy), [_qualifier(it) for it in as_list(given or None)] or None
        )
        for policy, given in _grouped(items)
    )


def _policy_constraints(items: Items, _: Parties) -> x509.ExtensionType:
    known = ("requireExplicitPolicy", "inhibitPolicyMapping")
    given = _settings(items, *known)
    return x509.PolicyConstraints(*(_number(given.get(key)) for key in known))


def _name_constraints(items: Items, _: Parties) -> x509.ExtensionType:
    scopes: dict[str, list[x509.GeneralName]] = {"permitted": [], "excluded": []}
    for scope, given in _grouped(items):
        scopes[values.one_of("a scope", scope, scopes)] += names.general_names(given)
    return x509.NameConstraints(scopes["permitted"] or None, scopes["excluded"] or None)


def _tls_feature(items: Items, _: Parties) -> x509.ExtensionType:
    known = x509.TLSFeatureType.__members__
    return x509.TLSFeature([known[values.one_of("a feature", item, known)] for item in items])


def _invalidity_date(items: Items, _: Parties) -> x509.ExtensionType:
    # `cryptography` reads it back without a zone, and the two must compare as equal.
    return x509.InvalidityDate(values.parse_time("it", _only(items)).replace(tzinfo=None))


class Kind(NamedTuple):
    type: type[x509.ExtensionType]
    make: Callable[[Items, Parties], x509.ExtensionType]


def _from_items(kind: Any, read: Callable[[Items], Any]) -> Kind:
    """An extension whose class takes one argument."""
    return Kind(kind, lambda items, _: kind(read(items)))


def _from_issuer_names(kind: Any) -> Kind:
    return Kind(kind, lambda items, parties: kind(_issuer_names(items, parties)))


def _integer(items: Items) -> int:
    return int(_only(items))


KINDS = {
    "basicConstraints": Kind(x509.BasicConstraints, _basic_constraints),
    "keyUsage": Kind(x509.KeyUsage, _key_usage),
    "extendedKeyUsage": Kind(x509.ExtendedKeyUsage, _extended_key_usage),
    "subjectKeyIdentifier": Kind(x509.SubjectKeyIdentifier, _subject_key_identifier),
    "authorityKeyIdentifier": Kind(x509.AuthorityKeyIdentifier, _authority_key_identifier),
    "issuerAltName": _from_issuer_names(x509.IssuerAlternativeName),
    "authorityInfoAccess": Kind(x509.AuthorityInformationAccess, _authority_info_access),
    "subjectAltName": _from_items(x509.SubjectAlternativeName, names.general_names),
    "crlDistributionPoints": _from_items(x509.CRLDistributionPoints, _distribution_points),
    "issuingDistributionPoint": Kind(x509.IssuingDistributionPoint, _issuing_distribution_point),
    "certificatePolicies": Kind(x509.CertificatePolicies, _certificate_policies),
    "policyConstraints": Kind(x509.PolicyConstraints, _policy_constraints),
    "inhibitAnyPolicy": _from_items(x509.InhibitAnyPolicy, _integer),
    "nameConstraints": Kind(x509.NameConstraints, _name_constraints),
    "noCheck": Kind(x509.OCSPNoCheck, lambda *_: x509.OCSPNoCheck()),
    "tlsfeature": Kind(x509.TLSFeature, _tls_feature),
    "cRLNumber": _from_items(x509.CRLNumber, _integer),
    "deltaCRLIndicator": _from_items(x509.DeltaCRLIndicator, _integer),
    "freshestCRL": _from_items(x509.FreshestCRL, _distribution_points),
    "certificateIssuer": _from_issuer_names(x509.CertificateIssuer),
    "CRLReason": _from_items(x509.CRLReason, lambda items: x509.ReasonFlags(_only(items))),
    "invalidityDate": Kind(x509.InvalidityDate, _invalidity_date),
}
