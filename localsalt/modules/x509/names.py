"""Reads and shows names: a subject's (`CN=shop`), and general ones (`DNS:shop.example`)."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.x509 import NameOID

from localsalt.core.data import as_list
from localsalt.core.errors import UsageError
from localsalt.modules.x509 import values

# In the order in which they stand in a subject.
ATTRIBUTES = {
    "C": NameOID.COUNTRY_NAME,
    "ST": NameOID.STATE_OR_PROVINCE_NAME,
    "L": NameOID.LOCALITY_NAME,
    "STREET": NameOID.STREET_ADDRESS,
    "O": NameOID.ORGANIZATION_NAME,
    "OU": NameOID.ORGANIZATIONAL_UNIT_NAME,
    "CN": NameOID.COMMON_NAME,
    "MAIL": NameOID.EMAIL_ADDRESS,
    "SN": NameOID.SURNAME,
    "GN": NameOID.GIVEN_NAME,
    "UID": NameOID.USER_ID,
    "SERIALNUMBER": NameOID.SERIAL_NUMBER,
}
_KINDS = ("dns", "ip", "email", "uri", "rid", "dirname")


def distinguished(given: Any) -> x509.Name:
    """From an RFC 4514 text, a list of its parts, or a mapping such as `{CN: shop}`."""
    if isinstance(given, Mapping):
        values.refuse_unknown(given, ATTRIBUTES, "attribute")
        present = [name for name in ATTRIBUTES if given.get(name) is not None]
        return x509.Name([_attribute(name, given[name]) for name in present])
    if isinstance(given, list):
        return x509.Name([relative(part) for part in given])
    try:
        return x509.Name.from_rfc4514_string(str(given))
    except ValueError:
        raise UsageError(f"{given!r} is not a name such as CN=shop,O=Example") from None


def _attribute(name: str, value: Any) -> x509.NameAttribute[Any]:
    if isinstance(value, bool | list | dict):  # YAML reads Norway's `NO` as false
        raise UsageError(f"{name} must be text, not {value!r}; put it in quotes")
    with values.blaming(name):
        return x509.NameAttribute(ATTRIBUTES[name], str(value))


def relative(text: Any) -> x509.RelativeDistinguishedName:
    parts = distinguished(str(text)).rdns
    if len(parts) != 1:
        raise UsageError(f"{text!r} must be one part of a name, such as CN=shop")
    return parts[0]


def attributes_of(name: x509.Name) -> dict[str, Any]:
    found = {short: name.get_attributes_for_oid(oid) for short, oid in ATTRIBUTES.items()}
    return {short: held[0].value for short, held in found.items() if held}


def general_names(items: Any) -> list[x509.GeneralName]:
    """From one or more of `DNS:shop.example` and `{DNS: shop.example}`."""
    found = []
    for item in as_list(items):
        if isinstance(item, Mapping):
            found += [_general(str(kind), value) for kind, value in item.items()]
            continue
        kind, colon, value = str(item).partition(":")
        if not colon:
            raise UsageError(f"{item!r} must start with its kind, as in DNS:{item}")
        found.append(_general(kind.strip(), value.strip()))
    return found


def _general(kind: str, value: Any) -> x509.GeneralName:
    kind = values.one_of("the kind of a name", kind.lower(), _KINDS)
    if kind == "dirname":
        return x509.DirectoryName(distinguished(value))
    text = str(value)
    if kind == "rid":
        return x509.RegisteredID(values.parse_oid(text))
    if kind == "ip":
        return x509.IPAddress((ipaddress.ip_network if "/" in text else ipaddress.ip_address)(text))
    if kind == "email":
        user, at, domain = text.rpartition("@")
        return x509.RFC822Name(user + at + _domain(domain, "" if at else r"\."))
    if kind == "uri":
        host = urlsplit(text).netloc.rpartition("@")[2].partition(":")[0]
        ascii_text = text if host.isascii() else text.replace(host, _domain(host), 1)
        return x509.UniformResourceIdentifier(ascii_text)
    return x509.DNSName(_domain(text, r"\*?\."))


def _domain(text: str, may_start_with: str = "") -> str:
    """A domain in ASCII, as a certificate must have it."""
    start = re.match(may_start_with, text)
    prefix = start[0] if start else ""
    domain = text.removeprefix(prefix)
    if not domain.isascii():
        import idna

        domain = idna.encode(domain).decode()
    if not re.fullmatch(r"[\w-]+(\.[\w-]+)*\.?", domain):
        raise UsageError(f"{text!r} is not a domain name")
    return prefix + domain


def general_text(name: x509.GeneralName) -> str:
    match name:
        case x509.DNSName():
            return f"DNS:{name.value}"
        case x509.IPAddress():
            return f"IP:{name.value.exploded}"
        case x509.RFC822Name():
            return f"mail:{name.value}"
        case x509.UniformResourceIdentifier():
            return f"URI:{name.value}"
        case x509.RegisteredID():
            return f"RID:{name.value.dotted_string}"
        case x509.DirectoryName():
            return f"dirName:{name.value.rfc4514_string()}"
    return str(name)


def general_texts(names: Iterable[x509.GeneralName] | None) -> list[str]:
    return [general_text(name) for name in names or ()]
