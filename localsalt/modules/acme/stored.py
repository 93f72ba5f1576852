"""Reads what certbot keeps of a certificate, without starting certbot."""

from __future__ import annotations

import os
import re
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from localsalt.core.errors import HostError, UsageError
from localsalt.host import files

FOLDER = "/etc/letsencrypt"
LIVE = f"{FOLDER}/live"


class Certificate(NamedTuple):
    """The certificate that is in use under one name."""

    names: list[str]  # sorted
    issuer: str
    serial_number: str
    not_before: datetime
    not_after: datetime
    rsa_bits: int | None  # None for another kind of key

    def renewal_date(self, days: float | None) -> datetime:
        """`days` before it expires; by default, when a third of its life is left.

        It is never in the first third: with too many `days`, each new one would be due at once.
        """
        third = (self.not_after - self.not_before) / 3
        window = third if days is None else min(timedelta(days=days), 2 * third)
        return self.not_after - window

    def summary(self) -> dict[str, Any]:
        return {
            "subject_alt_names": self.names,
            "issuer": self.issuer,
            "serial_number": self.serial_number,
            "not_before": self.not_before.isoformat(),
            "not_after": self.not_after.isoformat(),
        }


def path_of(certname: str, part: str) -> str:
    """The link to the newest `cert`, `chain`, `fullchain` or `privkey`."""
    if not re.fullmatch(r"[^/\s.][^/\s]*", str(certname)):
        raise UsageError(f"{certname!r} cannot be the name of a certificate")
    return f"{LIVE}/{certname}/{part}.pem"


def read(certname: str) -> Certificate | None:
    """None if there is none, or if it is damaged."""
    path = path_of(certname, "cert")
    if not os.path.isfile(path):
        return None
    from cryptography import x509
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey

    try:
        found = x509.load_pem_x509_certificate(b"".join(files.read_chunks(path)))
        alternatives = found.extensions.get_extension_for_class(x509.SubjectAlternativeName)
    except (ValueError, x509.ExtensionNotFound):
        return None
    key = found.public_key()
    return Certificate(
        sorted({str(name.value).lower() for name in alternatives.value}),
        found.issuer.rfc4514_string(),
        f"{found.serial_number:X}",
        found.not_valid_before_utc,
        found.not_valid_after_utc,
        key.key_size if isinstance(key, RSAPublicKey) else None,
    )


def _settings_path(certname: str) -> str:
    return f"{FOLDER}/renewal/{certname}.conf"


def server_of(certname: str) -> str | None:
    """The URL of the authority that issued it, if certbot has noted that."""
    settings = files.read_text(_settings_path(certname)) or ""
    found = re.search(r"^server *= *(\S+)", settings, re.MULTILINE)
    return found[1] if found else None


def has_default_server() -> bool:
    """Whether certbot's own config chooses an authority."""
    settings = files.read_text(f"{FOLDER}/cli.ini") or ""
    return bool(re.search(r"^\s*(server|staging|test-cert)\b", settings, re.MULTILINE))


def lacks_a_file(certname: str) -> bool:
    parts = ("cert", "chain", "fullchain", "privkey")
    return not all(os.path.isfile(path_of(certname, part)) for part in parts)


def require_whole_or_absent(certname: str) -> None:
    """Beside remains, certbot would get a certificate and then drop it, or give it a new name."""
    settings = _settings_path(certname)
    folders = (f"{LIVE}/{certname}", f"{FOLDER}/archive/{certname}")
    remains = [folder for folder in folders if os.path.isdir(folder) and os.listdir(folder)]
    if os.path.exists(settings):
        remains.append(settings)
        is_linked = os.path.islink(path_of(certname, "cert"))
        if is_linked and not lacks_a_file(certname) and read(certname):
            return
    if remains:
        raise HostError(
            f"the files of the certificate {certname} are damaged, or are not certbot's; "
            f"to get a new one, remove {', '.join(remains)}"
        )
