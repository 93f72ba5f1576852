"""Says where a keyserver has a key. The usual downloader fetches it, so dirmngr is not needed."""

from __future__ import annotations

from urllib.parse import urlsplit

from localsalt.core.errors import UsageError

_DEFAULT = "keys.openpgp.org"
_SCHEMES = {"hkp": "http", "hkps": "https", "http": "http", "https": "https"}


def url_of(keyserver: str | None, identifier: str) -> str:
    """A server that is named without a scheme is asked over HTTPS."""
    server = keyserver or _DEFAULT
    parts = urlsplit(server if "://" in server else f"hkps://{server}")
    if parts.scheme not in _SCHEMES:
        raise UsageError(f"a keyserver's scheme is one of {', '.join(_SCHEMES)}: {parts.scheme!r}")
    port = ":11371" if parts.scheme == "hkp" and not parts.port else ""
    address = f"{_SCHEMES[parts.scheme]}://{parts.netloc}{port}"
    return f"{address}/pks/lookup?op=get&options=mr&search=0x{identifier}"
