"""Takes out of a value of the pillar or the grains whatever may be a secret.

That is more than is masked in output. A pillar value counts as a secret unless it stands
unencrypted in one of the pillar's files, for it may be the hash of one, or the answer of a vault,
a command or `pillar=`.
"""

from __future__ import annotations

import re
from typing import Any

from localsalt.core.context import Context, Key
from localsalt.core.redact import MASK
from localsalt.render.caches import PILLAR_FILES
from localsalt.render.reuse.reads import NotReusable

_PLAIN_TEXT: Key[PlainText] = Key("the text of the pillar's files")
_SHORTEST_TELLING = 4  # a number of fewer digits stands somewhere in any pillar, by chance
_SPELLINGS = {True: ("true", "yes", "on"), False: ("false", "no", "off")}


def blanked(ctx: Context, kind: str, key: str, value: Any) -> Any:
    """A copy of the value of the `pillar` or `grain` `key`, with a mask for each secret."""
    if ctx.secrets.mask_pillar("pillar.items", [], {key: value}) != {key: value}:
        raise NotReusable  # a secret boolean, which would show by what depends on it
    plain_text = plain_text_of(ctx)

    def is_open(leaf: Any, under: Any = None) -> bool:
        if ctx.secrets.mask_data(leaf) != leaf:
            return False
        return kind == "grain" or plain_text.holds(leaf, under)

    def copy(part: Any, under: Any = None) -> Any:
        if isinstance(part, list):
            return list(map(copy, part))
        if isinstance(part, dict):
            if not all(map(is_open, part)):
                raise NotReusable
            return type(part)((name, copy(item, name)) for name, item in part.items())
        if is_open(part, under):
            return part
        if isinstance(part, bool):
            raise NotReusable  # the mask would pass for true
        return MASK

    return copy(value, key)


def plain_text_of(ctx: Context) -> PlainText:
    return ctx.once(_PLAIN_TEXT, lambda: PlainText(ctx))


class PlainText:
    """What the pillar's files say before anything is decrypted or rendered."""

    def __init__(self, ctx: Context) -> None:
        files = ctx.run.cache.get(PILLAR_FILES) or []
        written = b"\n".join(file.read() for file in files).decode(errors="replace")
        self.text = _unfolded(written)
        self._words = set(re.findall(r"\w+", self.text))
        # The last word of each key, with the first word of its value.
        pairs = re.findall(r"\b(\w++)[^\w\n:]*+:\s*+-?(?=(\w+))", written.lower())
        self._pairs = {(key, value.lstrip("0") or "0") for key, value in pairs}

    def holds(self, leaf: Any, under: Any) -> bool:
        """Whether the files have this value, which stands `under` a key unless that is None."""
        text = str(leaf)
        words = re.findall(r"\w+", text)
        is_short = isinstance(leaf, int | float) and len(text) < _SHORTEST_TELLING
        if under is not None and (is_short or isinstance(leaf, bool)):
            spellings = _SPELLINGS[leaf] if isinstance(leaf, bool) else words[:1]
            key = "".join(re.findall(r"\w+", str(under).lower())[-1:])
            return any((key, word) in self._pairs for word in spellings)
        if leaf is None or isinstance(leaf, bool):
            return True
        # By words too, or a short value would be found within a longer one.
        if not self._words.issuperset(words):
            return False
        return all(_unfolded(line) in self.text for line in text.splitlines())


def _unfolded(text: str) -> str:
    """`text` on one line, as YAML reads a long value that is written on several."""
    return " ".join(text.split())
