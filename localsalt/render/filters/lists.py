"""Filters for lists. As in Salt, those that compare give sets for tuples and text."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from localsalt.render.filters.mappings import json_encode_dict

min_ = min
max_ = max
zip_ = zip
zip_longest = itertools.zip_longest
product = itertools.product
compress = itertools.compress
permutations = itertools.permutations
combinations = itertools.combinations
combinations_with_replacement = itertools.combinations_with_replacement
json_encode_list = json_decode_list = json_encode_dict


def sequence(data: Any) -> Any:
    return data if isinstance(data, list | tuple | set | Mapping) else [data]


def is_list(value: Any) -> bool:
    return isinstance(value, list)


def is_iter(thing: Any) -> bool:
    if isinstance(thing, str) or not isinstance(thing, Iterable):
        return False
    iter(thing)  # an undefined name fails here
    return True


def avg(lst: Any) -> float:
    numbers = list(lst) if is_iter(lst) else [float(lst)]
    return float(sum(numbers) / len(numbers))


def _without_repeats(values: Iterable[Any]) -> list[Any]:
    kept: list[Any] = []
    for value in values:
        if value not in kept:  # not a set: items may be mappings
            kept.append(value)
    return kept


def _collect(values: Iterable[Any], *given: Any) -> Any:
    if all(isinstance(each, Hashable) for each in given):
        return set(values)
    return _without_repeats(values)


def unique(values: Any) -> Any:
    return _collect(values, values)


def union(lst1: Any, lst2: Any) -> Any:
    return _collect([*lst1, *lst2], lst1, lst2)


def intersect(lst1: Any, lst2: Any) -> Any:
    others = _searchable(lst1, lst2)
    return _collect((item for item in lst1 if item in others), lst1, lst2)


def difference(lst1: Any, lst2: Any) -> Any:
    others = _searchable(lst1, lst2)
    return _collect((item for item in lst1 if item not in others), lst1, lst2)


def _searchable(lst1: Any, lst2: Any) -> Any:
    """A generator can be read only once; a list's items are sought in text as substrings."""
    return lst2 if isinstance(lst2, str) and not isinstance(lst1, Hashable) else list(lst2)


def symmetric_difference(lst1: Any, lst2: Any) -> Any:
    left, right = list(lst1), list(lst2)
    return _collect(difference(left, right) + difference(right, left), lst1, lst2)


def compare_lists(old: list[Any], new: list[Any]) -> dict[str, list[Any]]:
    added = [item for item in new if item not in old]
    removed = [item for item in old if item not in new]
    return {key: items for key, items in (("new", added), ("old", removed)) if items}


def exactly_n_true(iterable: Iterable[Any], amount: int = 1) -> bool:
    return sum(map(bool, iterable)) == amount


exactly_one_true = exactly_n_true


def substring_in_list(string_to_search_for: str, list_to_search: Iterable[str]) -> bool:
    return any(string_to_search_for in item for item in list_to_search)


def sorted_ignorecase(to_sort: Iterable[str]) -> list[str]:
    return sorted(to_sort, key=str.lower)


def flatten(data: Any, levels: int | None = None, preserve_nulls: bool = False) -> list[Any]:
    flat = []
    for item in data:
        if is_iter(item) and (levels is None or levels > 0):
            flat += flatten(item, levels and levels - 1, preserve_nulls)
        elif preserve_nulls or item not in (None, "None", "null"):
            flat.append(item)
    return flat
