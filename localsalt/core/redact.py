"""Keeps decrypted values out of everything that leaves the process."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from localsalt.core.secret_pieces import SHORTEST_SEARCHED as SHORTEST_SEARCHED
from localsalt.core.secret_pieces import URL_USERINFO, pieces_of
from localsalt.core.secret_pieces import keyed_leaves as keyed_leaves

MASK = "**********"
# Text shorter than this is part of nearly every number or word.
_SHORTEST_FOUND_INSIDE = 4
# What may stand for punctuation, a space or an accent once it is escaped, quoted or folded.
_ESCAPED = r"\\x\w\w|\\u\w{4}|\\U\w{8}|\\[a-z]|&#?\w{2,6};|%[0-9A-Fa-f]{2}|[^A-Za-z0-9]"
_AS_HTML = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "'": "&#39;", '"': "&#34;"})


class Secrets:
    """The secrets that this process has seen."""

    key_digests = b""  # of the private keys that it has read

    def __init__(self) -> None:
        self._added: set[str] = set()
        self._forms: set[str] = set()
        self._sieve: _Sieve | None = None
        # By a secret's longest word: patterns, each with the words that any match of it holds.
        self._disguises: dict[str, dict[str, list[str]]] = {}
        # Known by identity, so that the value is masked under its own key and an equal plain
        # value elsewhere is not.
        self._whole: dict[int, Any] = {}
        self._short: list[str] = []
        self._by_key: set[tuple[str, str]] = set()  # a key, and the repr of its secret value
        self._of_whole: set[str] = set()  # the forms and patterns that are not those of pieces
        self._words: set[str] = set()  # pieces that are too ordinary to mask everywhere

    def add_private_key(self, key: bytes) -> None:
        """Note a key that opens secrets, so that digests which depend on one can be keyed by it."""
        from hashlib import sha256

        if (digest := sha256(key).digest()) not in self.key_digests:
            self.key_digests += digest

    def add(self, secret: str) -> None:
        """Mask `secret` from now on, also where it is quoted, encoded or split into pieces."""
        self._added.add(secret)
        self._of_whole.update(self._add_text(secret))
        self._add_pieces(secret.strip())

    def _add_text(self, secret: str) -> list[str]:
        """Returns the forms and patterns that will be searched for."""
        if len(secret.strip()) < SHORTEST_SEARCHED:
            if secret.strip():
                self._short.append(secret.strip())
                self.mask_whole(secret)
            return []
        forms: list[str] = []
        patterns = []
        for text in {secret, secret.strip(), *map(str.strip, secret.splitlines())}:
            if len(text) >= SHORTEST_SEARCHED:
                forms += _forms(text)
                for pattern, words in _disguise(text).items():
                    self._disguises.setdefault(max(words, key=len), {})[pattern] = words
                    patterns.append(pattern)
        self._forms.update(forms)
        self._sieve = None
        return forms + patterns

    def _add_pieces(self, secret: str) -> None:
        """Add what a template or a shell may take out of a secret."""
        pieces = pieces_of(secret)
        for value in pieces.values:
            self._add_text(value)
            self._add_pieces(value.strip())
        self._forms.update(pieces.telling)
        self._words.update(pieces.ordinary)
        self._sieve = None

    def add_value(self, key: Any, value: Any) -> None:
        """Add a decrypted value of any type, with the key that it stands under."""
        if value is None:
            return
        if not isinstance(value, bool):
            is_binary = isinstance(value, bytes)
            self.add(value.decode(errors="surrogateescape") if is_binary else str(value))
        self._mask_under(key, value)

    def _mask_under(self, key: Any, value: Any) -> None:
        # Python has just one True and one 5, so their identity says nothing of their origin.
        if (isinstance(value, int) and -5 <= value <= 256) or value == 0:
            self._by_key.add((str(key), repr(value)))
        else:
            self.mask_whole(value)

    def mask_pillar(self, function: str, args: Sequence[Any], returned: Any) -> Any:
        """Mask secret booleans and small numbers, if `function` is one that shows the pillar.

        `args` are all that it was given, the values of keywords too.
        """
        if not self._by_key or not function.startswith(("pillar.", "config.")):
            return returned
        return self._mask_by_key(returned, None, args)

    def _mask_by_key(self, data: Any, key: Any, args: Sequence[Any]) -> Any:
        if isinstance(data, dict):
            return {name: self._mask_by_key(value, name, args) for name, value in data.items()}
        if isinstance(data, list):
            return [self._mask_by_key(item, key, args) for item in data]
        if not isinstance(data, int | float):
            return data
        # What was asked for is a path, such as `a:b:0`, and the caller chooses its delimiter.
        paths = [str(path) for path in args if key is None or path == key]
        names = (name for name, shown in self._by_key if shown == repr(data))
        is_secret = any(name == str(key) or any(name in path for path in paths) for name in names)
        return MASK if is_secret else data

    def mask_whole(self, value: Any) -> None:
        """Mask this very object wherever it stands in data, whatever its length."""
        if value and value is not True:
            self._whole[id(value)] = value

    @contextmanager
    def following_short(self) -> Iterator[Callable[[Any], None]]:
        """Gives a function that finds, in data, the short secrets added within the block.

        For text that was decrypted first and parsed afterwards, which makes new objects.
        """
        start = len(self._short)

        def follow(data: Any) -> None:
            added = set(self._short[start:])
            values = list(keyed_leaves(data)) if added else []
            added -= {
                str(leaf)
                for key, leaf in values
                if id(leaf) in self._whole or (str(key), repr(leaf)) in self._by_key
            }
            for key, leaf in values:
                if str(leaf).strip() in added:
                    self._mask_under(key, leaf)

        yield follow

    @property
    def longest(self) -> int:
        """The length of the longest secret, in bytes."""
        return max((len(text.encode(errors="replace")) for text in self._added), default=0)

    def found_in(self, content: str | bytes) -> bool:
        """Whether `content` holds any secret, however short."""
        if not self._forms and not self._short:
            return False
        text = content.decode(errors="replace") if isinstance(content, bytes) else content
        return any(_holds(text, short) for short in set(self._short)) or self._hide(text) != text

    def held_by(self, text: str) -> list[str]:
        """The secrets that another process must know, to mask what it makes of `text`."""
        if not self.found_in(text):
            return []
        found = []
        for secret in sorted(self._added):
            alone = Secrets()
            alone.add(secret)
            if alone.found_in(text):
                found.append(secret)
        return found

    def mask(self, text: str) -> str:
        """`text` with every secret masked, and the credentials in its URLs too."""
        return without_credentials(self._hide_words(self._hide(text)))

    def _hide_words(self, text: str) -> str:
        """Mask an ordinary piece of a secret only where a shell or a program complains of it."""
        if not self._words or ": " not in text:
            return text

        def masked(match: re.Match[str]) -> str:
            return MASK if match[0] in self._words else match[0]

        # As in `sh: 1: WORD: not found`, and in `ls: cannot access 'WORD': No such file`.
        named = r"""(?<=: )\S{2,15}(?=: )|(?<= ['"‘])[^\s'"’]{2,15}(?=['"’](?::|$))"""  # noqa: RUF001
        return re.sub(named, masked, text, flags=re.MULTILINE)

    def _hide(self, text: str) -> str:
        if not self._forms:
            return text
        if self._sieve is None:
            self._sieve = _Sieve({*self._forms, *self._disguises})
        found = self._sieve.found_in(text)
        if not found:
            return text
        forms = sorted(self._forms & found, key=len, reverse=True)
        patterns = {
            pattern: words
            for longest in self._disguises.keys() & found
            for pattern, words in self._disguises[longest].items()
        }
        for of_whole in (True, False):  # once a piece is masked, its whole cannot be found
            for form in forms:
                if (form in self._of_whole) == of_whole:
                    text = text.replace(form, MASK)
            for pattern in sorted(patterns, reverse=True):  # a secret before one it starts with
                is_due = (pattern in self._of_whole) == of_whole
                if is_due and all(word in text for word in patterns[pattern]):  # compiling is slow
                    text = re.sub(pattern, MASK, text)
        return text

    def mask_data(self, data: Any) -> Any:
        """A masked copy of `data`, keys included."""
        texts: dict[str, str] = {}
        copy = self._mask_data(data, lambda text: texts.setdefault(text, text))
        # Most data has nothing to mask, and one search of it all is far quicker than one a text.
        together = "\n".join(texts)
        if self.mask(together) == together:
            return copy
        return self._mask_data(data, cache(self.mask))  # most keys and many values recur

    def _mask_data(self, data: Any, mask: Callable[[str], str]) -> Any:
        if id(data) in self._whole:
            return MASK
        if isinstance(data, str):
            return mask(data) if type(data) is str else self.mask(data)
        if isinstance(data, (int, float)):
            # A secret may have gone through a template, and been read back as a number.
            return MASK if self._forms and str(data) in self._forms else data
        if isinstance(data, bytes):
            text = data.decode(errors="surrogateescape")
            return self.mask(text).encode(errors="surrogateescape")
        if isinstance(data, Mapping):
            return self._mask_mapping(data, mask)
        if isinstance(data, list | tuple | set | frozenset):
            return [self._mask_data(item, mask) for item in data]
        return data

    def _mask_mapping(self, data: Mapping[Any, Any], mask: Callable[[str], str]) -> dict[Any, Any]:
        masked: dict[Any, Any] = {}
        for key, value in data.items():
            shown = mask(key) if isinstance(key, str) else key
            while shown in masked:  # keys that differ only in their secrets must stay apart
                shown = shown.replace(MASK, f"{MASK}*", 1) if MASK in shown else f"{shown} "
            masked[shown] = self._mask_data(value, mask)
        return masked


class _Sieve:
    """Finds many needles in one pass over a text.

    A needle of seven bytes or more covers one of the text's aligned groups of four, wherever it
    lies; so only needles that begin with such a group, give or take three bytes, are looked for.
    """

    def __init__(self, needles: Iterable[str]) -> None:
        self._by_start: dict[str, list[str]] = {}  # many needles start alike
        self._short: set[str] = set()
        self._by_group: dict[int, set[str]] = {}
        for needle in needles:
            self._by_start.setdefault(needle[:7], []).append(needle)
        for start in self._by_start:
            raw = start.encode(errors="surrogatepass")
            if len(raw) < 7:
                self._short.add(start)
                continue
            for offset in range(4):
                group = int.from_bytes(raw[offset : offset + 4], sys.byteorder)
                self._by_group.setdefault(group, set()).add(start)

    def found_in(self, text: str) -> set[str]:
        raw = text.encode(errors="surrogatepass")
        groups = memoryview(raw[: len(raw) & ~3]).cast("I")
        if not self._short and self._by_group.keys().isdisjoint(groups):
            return set()
        starts = set(self._short)
        for group in self._by_group.keys() & groups:
            starts |= self._by_group[group]
        found: set[str] = set()
        for start in starts:
            if start in text:
                found.update(needle for needle in self._by_start[start] if needle in text)
        return found


def _holds(text: str, short: str) -> bool:
    """Whether `text` holds a short secret, other than within a longer number or word.

    `1` is in `size 1M` and in `db1`, but not in `8081`; `on` is not in `monitor`.
    """
    if len(short) >= _SHORTEST_FOUND_INSIDE or short not in text:
        return short in text
    if short.isdigit():
        kind = "[0-9]"
    elif short.isalpha():
        kind = "[A-Za-z]"
    else:
        return True
    # In `\\non`, as JSON writes a line break, the letter before it belongs to no word.
    return bool(re.search(rf"(?:(?<!{kind})|(?<=\\.)){short}(?!{kind})", text))


def without_credentials(text: str) -> str:
    """`text` with the passwords and tokens in its URLs masked."""
    if "@" not in text or "://" not in text:
        return text
    return re.sub(URL_USERINFO, _mask_userinfo, text)


def _mask_userinfo(match: re.Match[str]) -> str:
    scheme, userinfo = match.groups()
    # Over HTTP either half may be the token; over SSH a lone name is just a name.
    if ":" in userinfo or scheme.lower().endswith(("http://", "https://")):
        return f"{scheme}{MASK}@"
    return match[0]


def _disguise(text: str) -> dict[str, list[str]]:
    """A pattern for `text` however its punctuation is written: as JSON, HTML, YAML or a URL.

    With it go its words.
    """
    words = re.findall("[A-Za-z0-9]+", text)
    if sum(map(len, words)) < SHORTEST_SEARCHED or "\n" in text.strip():
        return {}
    # Atomic, so that no text can make the search slow.
    rest = "".join(f"(?>(?:{_ESCAPED}){{1,200}}?{word})" for word in words[1:])
    return {words[0] + rest: words} if rest else {}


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
    yield re.sub("[<>&']", lambda match: f"\\u{ord(match[0]):04x}", json.dumps(text)[1:-1])
    yield re.sub("[\x80-\xff]", lambda match: f"\\x{ord(match[0]):02X}", text)  # as YAML does
    yield text.translate(_AS_HTML)
    yield text.replace("'", "''")
    yield text.replace("'", "'\"'\"'")
    yield from (quote(raw), quote(raw, safe=""), quote_plus(raw))
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        yield encode(raw).decode()
        # Inside longer input (`user:secret`) it may start at any of three offsets; keep the
        # characters that do not depend on its neighbours.
        for offset, skip in ((0, 0), (1, 2), (2, 3)):
            yield encode(bytes(offset) + raw).decode()[skip : (offset + len(raw)) * 4 // 3]
