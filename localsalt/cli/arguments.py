"""Reads a function's arguments from a command line, by Salt's rules."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from typing import Any

from localsalt.errors import RenderError

_KEYWORD = re.compile(r"([^\d\W][\w.-]*)=(?!=)(.*)", re.DOTALL)


def parse_arguments(
    words: Iterable[str], no_parse: Collection[str] = ()
) -> tuple[list[Any], dict[str, Any]]:
    args, kwargs = [], {}
    for word in words:
        match = _KEYWORD.fullmatch(word)
        if match and "\n" not in word.rstrip("\n"):  # a script that starts with `a=1` is not one
            key, text = match.groups()
            kwargs[key] = text if key in no_parse else parse_value(text)
        elif match and word[match.end(1) + 1 :].lstrip()[:1] in ("{", "["):
            kwargs[match[1]] = parse_value(" ".join(match[2].splitlines()))
        else:
            args.append(parse_value(word))
    return args, kwargs


def parse_value(text: str) -> Any:
    """The YAML value of `text`, unless it reads better as plain text."""
    if text == "None":
        return None
    is_digit_groups = "_" in text and not text.strip(" 0123456789_")
    if (
        text.strip() in ("", "---", "...", "|", "!")
        or is_digit_groups
        or re.search("[\t\r\n]", text)
    ):
        return text
    from localsalt import saltyaml

    try:
        value = saltyaml.load(text)
    except RenderError:
        return text
    if isinstance(value, dict | list):
        return value if text[0] in "{[" else text
    if "#" in text and isinstance(value, str | None):
        # What follows `#` is no comment here, unless the quotes made it a whole value.
        return value if text[0] in "'\"" and text[-1] == text[0] else text
    return value if isinstance(value, str | int | float | None) else text
