"""Salt's outputters."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping
from typing import Any

from localsalt.cli.output.nested import nested_lines
from localsalt.cli.output.style import Style as Style

OUTPUTTERS = (
    "highstate",
    "nested",
    "json",
    "yaml",
    "txt",
    "quiet",
    "raw",
    "pprint",
    "table",
    "newline_values_only",
)
STATE_MODES = ("full", "terse", "mixed", "changes", "filter")


def format_return(value: Any, outputter: str, style: Style, host: str = "local") -> str:
    """The text for a function's return value, under the key `host`."""
    if outputter == "highstate":
        from localsalt.cli.output.highstate import highstate_lines, is_state_return

        if is_state_return(value):
            return "\n".join(highstate_lines(value, style, host))
    if outputter in ("highstate", "nested"):
        return "\n".join(nested_lines({host: value}, style, style.indent or 0))
    value = plain(value)
    if outputter == "json":
        return to_json({host: value}, 4 if style.indent is None else style.indent)
    if outputter == "yaml":
        return _yaml({host: value}, style.indent)
    if outputter == "txt":
        lines = value.splitlines() if isinstance(value, str) else [value]
        return "\n".join(f"{host}: {line}" for line in lines)
    if outputter == "newline_values_only":
        return "\n".join(map(str, value if isinstance(value, list) else [value]))
    if outputter == "table":
        from localsalt.cli.output.table import table_lines

        return "\n".join(table_lines({host: value}, style))
    if outputter == "pprint":
        import pprint

        return pprint.pformat({host: value})
    return "" if outputter == "quiet" else str({host: value})


def plain(value: Any) -> Any:
    """`value` in the types that JSON has."""
    if isinstance(value, Mapping):
        return {_plain_key(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [plain(item) for item in value]
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, str):
        return str(value)  # not a subclass, such as Jinja's Markup
    return value if isinstance(value, int | float | None) else repr(value)


def _plain_key(key: Any) -> Any:
    return str(key) if isinstance(key, tuple) else plain(key)


def to_json(value: Any, indent: int = 4) -> str:
    import json

    text = json.dumps(value, indent=indent if indent >= 0 else None, ensure_ascii=False)
    # JSON allows these control characters as they are, and a terminal would obey them.
    return re.sub("[\x7f-\x9f]", lambda match: f"\\u{ord(match[0]):04x}", text)


def _yaml(value: Any, indent: int | None) -> str:
    import yaml

    flow = indent is not None and indent < 0
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    options: dict[str, Any] = {"default_flow_style": flow, "indent": None if flow else indent}
    return str(yaml.dump(value, Dumper=dumper, allow_unicode=True, **options)).rstrip("\n")


def emit(text: str, file: str | None = None, append: bool = False) -> None:
    """Write UTF-8, whatever the locale."""
    content = f"{text}\n".encode(errors="backslashreplace") if text else b""
    if file is None:
        sys.stdout.flush()  # in a pipe, what `print` has written is still waiting
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
        return
    flags = os.O_WRONLY | os.O_CREAT | (os.O_APPEND if append else os.O_TRUNC)
    with open(os.open(file, flags, 0o666), "wb") as stream:
        stream.write(content)
