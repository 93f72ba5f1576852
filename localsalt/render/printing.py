"""How `{{ value }}` prints lists and mappings, so that YAML can read them back."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from jinja2 import Undefined

from localsalt.render.serialize import to_yaml

_NEVER_FOLDED = 2**31 - 1


class _Printed:
    """Shows as given, even inside a list."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return self._text


def printable(value: Any) -> Any:
    kind = type(value)
    if kind is str or kind is int:
        return value
    if kind is list or kind is tuple:
        return kind(map(_item, value))
    if isinstance(value, Mapping):
        pairs = (f"{key!r}: {_value(item)}" for key, item in value.items())
        return _Printed("{" + ", ".join(pairs) + "}")
    return value


def _item(item: Any) -> Any:
    if isinstance(item, Undefined):
        str(item)  # raises if undefined names are errors; a list would print `Undefined`
    return printable(item)


def _value(value: Any) -> str:
    if not isinstance(value, str):
        return str(printable(value))
    if "\n" in value or "\r" in value or "\t" in value:
        # Python would write '\n', which in YAML's single quotes is a backslash and a letter.
        return to_yaml(value, default_style='"', width=_NEVER_FOLDED).rstrip("\n")
    return repr(value)
