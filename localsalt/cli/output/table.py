"""The `table` outputter: each list in a return becomes a table."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from localsalt.cli.output.style import Style

_WIDEST_CELL = 50
_STEP = "    "


def table_lines(value: Any, style: Style, indent: str = "") -> Iterator[str]:
    """`value` has only the types of JSON. What is in no list is shown as it is, under its key."""
    if not isinstance(value, dict):
        yield from (indent + style.paint("green", line) for line in str(value).splitlines())
        return
    for key in sorted(value, key=str):
        label = str(key).replace("\n", "\\n")  # else it could pass for another host
        yield f"{indent}{style.paint('cyan', label)}:"
        yield f"{indent}----------"
        if isinstance(value[key], list):
            yield from (indent + _STEP + line for line in _drawn(_rows(value[key]), style))
        else:
            yield from table_lines(value[key], style, indent + _STEP)


def _rows(items: list[Any]) -> list[list[Any]]:
    """The cells. Mappings get a row of headings, with a column for each key that any has."""
    if items and all(isinstance(item, dict) for item in items):
        keys = sorted({key for item in items for key in item}, key=str)
        headings = [str(key).replace("_", " ").title() for key in keys]
        return [headings, *([item.get(key, "") for key in keys] for item in items)]
    return [item if isinstance(item, list) else [item] for item in items]


def _drawn(rows: list[list[Any]], style: Style) -> Iterator[str]:
    cells = [[_wrapped(cell) for cell in row] for row in rows]
    columns = zip_longest(*cells, fillvalue=[""])
    widths = [max(len(line) for cell in column for line in cell) for column in columns]
    if not widths:
        return
    rule = "-" * (sum(widths) + 3 * len(widths) + 1)
    yield rule
    for row in cells:
        full_row = row + [[""]] * (len(widths) - len(row))
        for texts in zip_longest(*full_row, fillvalue=""):
            padded = map(str.center, texts, widths)
            yield style.paint("bold", f"| {' | '.join(padded)} |")
        yield rule


def _wrapped(cell: Any) -> list[str]:
    wrapper = textwrap.TextWrapper(_WIDEST_CELL, break_long_words=False, break_on_hyphens=False)
    text = Style().paint("bold", cell)  # control characters are spelt out before it is measured
    return [part for line in text.split("\n") for part in wrapper.wrap(line) or [""]]
