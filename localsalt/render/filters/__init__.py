"""Salt's Jinja filters and tests. A group of filters is imported when a template first uses one."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

# Each name is a function in the group's module, with an underscore added where Python needs one.
GROUPS = {
    "formats": "yaml json tojson python load_yaml load_json load_text",
}
_GROUP_OF = {name: group for group, names in GROUPS.items() for name in names.split()}


class Filters(dict[str, Callable[..., Any]]):
    """Jinja's own filters, less those that Salt replaces, and Salt's."""

    def __init__(self, jinjas: dict[str, Callable[..., Any]]) -> None:
        super().__init__({name: run for name, run in jinjas.items() if name not in _GROUP_OF})

    def __missing__(self, name: str) -> Callable[..., Any]:
        module = importlib.import_module(f"{__name__}.{_GROUP_OF[name]}")
        self[name] = getattr(module, f"{name}_", None) or getattr(module, name)
        return self[name]

    def __contains__(self, name: object) -> bool:
        return name in _GROUP_OF or super().__contains__(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401 - this is `get`


def salt_tests() -> dict[str, Callable[..., bool]]:
    return {"list": lambda value: isinstance(value, list)}
