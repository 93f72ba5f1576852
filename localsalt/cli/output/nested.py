"""The `nested` outputter."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from localsalt.cli.output.style import Style


def nested_lines(value: Any, style: Style, indent: int = 0, bullet: str = "") -> Iterator[str]:
    margin = " " * indent
    if isinstance(value, Mapping):
        if indent:
            yield margin + style.paint("cyan", "-" * 10)
        for key in _sorted(value):
            label = f"{bullet}{key}".replace("\n", "\\n")  # else it could pass for another host
            yield f"{margin}{style.paint('cyan', label)}:"
            yield from nested_lines(value[key], style, indent + 4)
    elif isinstance(value, list | tuple):
        for item in value:
            if isinstance(item, Mapping | list | tuple):
                yield margin + style.paint("green", "|_")
                yield from nested_lines(item, style, indent + 2)
            else:
                yield from nested_lines(item, style, indent, "- ")
    elif isinstance(value, str | bytes):
        text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else value
        for number, line in enumerate(text.splitlines()):
            yield margin + style.paint("green", (" " * len(bullet) if number else bullet) + line)
    else:
        yield margin + style.paint("yellow", f"{bullet}{value}")


def _sorted(keys: Mapping[Any, Any]) -> list[Any]:
    try:
        return sorted(keys)
    except TypeError:
        return sorted(keys, key=str)
