"""Keeps decrypted values out of everything that leaves the process."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

MASK = "**********"
# Masking shorter text wherever it occurs would garble output, and so give the secret away.
SHORTEST_SEARCHED = 6
_URL_USERINFO = re.compile(r"\b([a-z][a-z0-9+.-]{0,30}://)([^/\s'\"]+)@", re.IGNORECASE)


class Secrets:
    """The secrets that this process has seen."""

    def __init__(self) -> None:
        self._forms: set[str] = set()
        self._longest_first: list[str] | None = None
        # Known by identity, so that the value is masked under its own key and an equal plain
        # value elsewhere is not.
        self._short: dict[int, str] = {}

    def add(self, secret: str) -> None:
        if len(secret.strip()) < SHORTEST_SEARCHED:
            if secret.strip():
                self._short[id(secret)] = secret
            return
        for text in {secret, secret.strip(), *map(str.strip, secret.splitlines())}:
            if len(text) >= SHORTEST_SEARCHED:
                self._forms.update(_forms(text))
        self._longest_first = None

    def found_in(self, content: str | bytes) -> bool:
        """Whether `content` holds any secret, however short."""
        if not self._forms and not self._short:
            return False
        text = content.decode(errors="replace") if isinstance(content, bytes) else content
        return any(form in text for form in self._forms) or any(
            short.strip() in text for short in self._short.values()
        )

    def mask(self, text: str) -> str:
        if self._longest_first is None:
            self._longest_first = sorted(self._forms, key=len, reverse=True)
        for form in self._longest_first:
            text = text.replace(form, MASK)
        return without_credentials(text)

    def mask_data(self, data: Any) -> Any:
        """A masked copy of `data`, keys included."""
        if isinstance(data, str):
            return MASK if id(data) in self._short else self.mask(data)
        if isinstance(data, bytes):
            text = data.decode(errors="surrogateescape")
            return self.mask(text).encode(errors="surrogateescape")
        if isinstance(data, Mapping):
            return {self._mask_key(key): self.mask_data(value) for key, value in data.items()}
        if isinstance(data, list | tuple | set | frozenset):
            return [self.mask_data(item) for item in data]
        if isinstance(data, int | float) and self._forms and str(data) in self._forms:
            return MASK  # a secret that went through a template and was read back as a number
        return data

    def _mask_key(self, key: Any) -> Any:
        masked = self.mask_data(key) if isinstance(key, str) else key
        if masked == key:
            return key
        # Two keys that differ only in their secrets must not become one.
        return f"{masked}#{hash(key) & 0xFFFFFF:06x}"


def without_credentials(text: str) -> str:
    """`text` with the passwords and tokens in its URLs masked."""
    if "@" not in text or "://" not in text:
        return text
    return _URL_USERINFO.sub(_mask_userinfo, text)


def _mask_userinfo(match: re.Match[str]) -> str:
    scheme, userinfo = match.groups()
    # Over HTTP either half may be the token; over SSH a lone name is just a name.
    if ":" in userinfo or scheme.lower().endswith(("http://", "https://")):
        return f"{scheme}{MASK}@"
    return match[0]


def _forms(text: str) -> Iterator[str]:
    """The ways in which `text` commonly appears once quoted or encoded."""
    import base64
    import json
    from urllib.parse import quote, quote_plus

    raw = text.encode(errors="surrogateescape")
    yield text
    yield json.dumps(text)[1:-1]
    yield json.dumps(text, ensure_ascii=False)[1:-1]
    yield repr(text)[1:-1]
    yield text.replace("'", "''")
    yield text.replace("'", "'\"'\"'")
    yield from (quote(raw), quote(raw, safe=""), quote_plus(raw))
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        yield encode(raw).decode()
        # Inside longer input (`user:secret`) it may start at any of three offsets; keep the
        # characters that do not depend on its neighbours.
        for offset, skip in ((0, 0), (1, 2), (2, 3)):
            yield encode(bytes(offset) + raw).decode()[skip : (offset + len(raw)) * 4 // 3]
