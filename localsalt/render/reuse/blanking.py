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

_PLAIN_TEXT: Key[_PlainText] = Key("the text of the pillar's files")


def blanked(ctx: Context, kind: str, key: str, value: Any) -> Any:
    """A copy of the value of the `pillar` or `grain` `key`, with a mask for each secret."""
    if ctx.secrets.mask_pillar("pillar.items", [], {key: value}) != {key: value}:
        raise NotReusable  # a secret boolean, which would show by what depends on it
    plain_text = ctx.once(_PLAIN_TEXT, lambda: _PlainText(ctx))

    def is_open(leaf: Any) -> bool:
        return ctx.secrets.mask_data(leaf) == leaf and (kind == "grain" or plain_text.holds(leaf))

    def copy(part: Any) -> Any:
        if isinstance(part, list):
            return list(map(copy, part))
        if not isinstance(part, dict):
            return part if is_open(part) else MASK
        if not all(map(is_open, part)):
            raise NotReusable
        return type(part)(zip(part, map(copy, part.values()), strict=True))

    return copy(value)


class _PlainText:
    """What the pillar's files say before anything is decrypted or rendered."""

    def __init__(self, ctx: Context) -> None:
        files = ctx.run.cache.get(PILLAR_FILES) or []
        self._text = b"\n".join(file.read() for file in files).decode(errors="replace")
        self._words = set(re.findall(r"\w+", self._text))

    def holds(self, leaf: Any) -> bool:
        if leaf is None or isinstance(leaf, bool):
            return True
        text = str(leaf)
        # By words too, or a short value would be found within a longer one.
        if not self._words.issuperset(re.findall(r"\w+", text)):
            return False
        return all(line.strip() in self._text for line in text.splitlines())
