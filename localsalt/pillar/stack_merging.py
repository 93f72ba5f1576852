"""How PillarStack merges: a mapping's key `__`, or a list's first item `__: NAME`, says how."""

from __future__ import annotations

from typing import Any

_MARK = "__"
_STRATEGIES = ("merge-last", "merge-first", "remove", "overwrite")


def merge(old: Any, new: Any) -> Any:
    """`new` over `old`; neither is changed. Raises `ValueError` for an unknown strategy."""
    if isinstance(old, dict) and isinstance(new, dict):
        return _merge_mappings(old, new)
    if isinstance(old, list) and isinstance(new, list):
        return _merge_lists(old, new)
    return _unmarked(new)


def _merge_mappings(old: dict[Any, Any], new: dict[Any, Any]) -> Any:
    strategy = _checked(new.get(_MARK, "merge-last"))
    if strategy == "overwrite":
        return _unmarked(new)
    if strategy == "remove":
        return {key: value for key, value in old.items() if key not in new}
    merged = old.copy()
    for key, value in new.items():
        if key == _MARK:
            continue
        if key in old and strategy == "merge-first":
            merged[key] = merge(_unmarked(value), old[key])
        else:
            merged[key] = merge(old.get(key), value)
    return merged


def _merge_lists(old: list[Any], new: list[Any]) -> list[Any]:
    strategy = _checked(new[0][_MARK]) if _is_marked(new) else "merge-last"
    items: list[Any] = _unmarked(new)
    if strategy == "overwrite":
        return items
    if strategy == "remove":
        return [item for item in old if item not in items]
    return items + old if strategy == "merge-first" else old + items


def _is_marked(items: list[Any]) -> bool:
    return bool(items) and isinstance(items[0], dict) and _MARK in items[0]


def _unmarked(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _unmarked(item) for key, item in value.items() if key != _MARK}
    if isinstance(value, list) and _is_marked(value):
        return value[1:]
    return value


def _checked(strategy: Any) -> str:
    if strategy not in _STRATEGIES:
        raise ValueError(f"`{_MARK}` must be one of {', '.join(_STRATEGIES)}, not {strategy!r}")
    return str(strategy)
