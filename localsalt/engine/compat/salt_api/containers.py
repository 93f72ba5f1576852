"""The containers of `salt.utils`, and its functions that filter and compare them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, MutableSet
from typing import Any, NoReturn


class _NotSet:
    """A default that differs from every value, None included."""

    def __bool__(self) -> bool:
        return False

    def __repr__(self) -> str:
        return "<Constant.NOT_SET>"


NOT_SET = _NotSet()


class OrderedSet(MutableSet[Any]):
    """A set that remembers the order in which its items came."""

    def __init__(self, items: Iterable[Any] | None = None) -> None:
        self._items = dict.fromkeys(items or ())

    def __contains__(self, item: object) -> bool:
        return item in self._items

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: Any) -> Any:
        return list(self)[index]

    def __eq__(self, other: object) -> bool:
        if isinstance(other, OrderedSet):
            return list(self) == list(other)
        return isinstance(other, Iterable) and set(self) == set(other)

    def __repr__(self) -> str:
        return f"OrderedSet({list(self)})"

    def add(self, value: Any) -> None:
        self._items[value] = None

    def discard(self, value: Any) -> None:
        self._items.pop(value, None)

    def update(self, items: Iterable[Any]) -> None:
        self._items.update(dict.fromkeys(items))

    def copy(self) -> OrderedSet:
        return OrderedSet(self)


class _Frozen:
    """Refuses changes. A copy is an ordinary container, which takes them."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("a frozen value cannot be changed")

    __setitem__ = __delitem__ = __iadd__ = __ior__ = clear = pop = popitem = _refuse
    setdefault = update = append = extend = insert = remove = reverse = sort = _refuse

    def __reduce_ex__(self, protocol: Any) -> Any:
        return (dict, (dict(self),)) if isinstance(self, dict) else (list, (list(self),))  # type: ignore[call-overload]


class ImmutableDict(_Frozen, dict[Any, Any]):
    """A frozen mapping."""


class ImmutableList(_Frozen, list[Any]):
    """A frozen list."""


def freeze(value: Any) -> Any:
    """A copy of `value` that cannot be changed at any depth."""
    if isinstance(value, Mapping):
        return ImmutableDict({key: freeze(item) for key, item in value.items()})
    if isinstance(value, list):
        return ImmutableList(map(freeze, value))
    return frozenset(value) if isinstance(value, set) else value


def cmp(first: Any, second: Any) -> int:
    """-1, 0 or 1. Mappings have no order, so unequal ones give -1."""
    if first == second:
        return 0
    return -1 if isinstance(first, dict) or first < second else 1


def encode(value: Any, encoding: str | None = None, errors: str = "strict", **_: Any) -> Any:
    """`value` with the text in it, at any depth, turned into bytes."""
    if isinstance(value, Mapping):
        return dict(encode(list(value.items()), encoding, errors))
    if isinstance(value, list | tuple):
        return [encode(item, encoding, errors) for item in value]
    return value.encode(encoding or "utf-8", errors) if isinstance(value, str) else value


def filter_falsey(data: Any, recurse_depth: int | None = None, ignore_types: Any = ()) -> Any:
    """`data` less its empty and false items, and theirs for `recurse_depth` further levels."""

    def filtered(item: Any) -> Any:
        return filter_falsey(item, recurse_depth - 1, ignore_types) if recurse_depth else item

    def stays(item: Any) -> bool:
        return bool(item) or isinstance(item, tuple(ignore_types))

    if isinstance(data, dict):
        pairs = ((key, filtered(item)) for key, item in data.items())
        return type(data)((key, item) for key, item in pairs if stays(item))
    if isinstance(data, list | tuple | set):
        return type(data)(filter(stays, map(filtered, data)))
    return data


def recursive_diff(
    old: Any,
    new: Any,
    ignore_keys: Any = None,
    ignore_order: bool = False,
    ignore_missing_keys: bool = False,
) -> dict[str, Any]:
    """`old` and `new`, each cut down to where they differ. Empty if they do not."""

    def compare(before: Any, after: Any) -> dict[str, Any]:
        return recursive_diff(before, after, ignore_keys, ignore_order, ignore_missing_keys)

    olds: Any
    news: Any
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        skipped = {*(ignore_keys or ()), *(old.keys() - new.keys() if ignore_missing_keys else ())}
        olds = {key: old[key] for key in old if key not in skipped}
        news = {key: new[key] for key in new if key not in skipped}
        for key in olds.keys() & news.keys():
            if inner := compare(old[key], new[key]):
                olds[key], news[key] = inner["old"], inner["new"]
            else:
                del olds[key], news[key]
    elif isinstance(old, set) and isinstance(new, set):
        olds, news = old - new, new - old
    elif isinstance(old, list | tuple) and isinstance(new, list | tuple):
        if ignore_order:
            olds = [one for one in old if all(compare(one, other) for other in new)]
            news = [other for other in new if all(compare(one, other) for one in old)]
        else:
            differing = list(filter(None, map(compare, old, new)))
            olds = [*(inner["old"] for inner in differing), *old[len(new) :]]
            news = [*(inner["new"] for inner in differing), *new[len(old) :]]
        olds, news = type(old)(olds), type(new)(news)
    else:
        return {} if old == new else {"old": old, "new": new}
    return {"old": olds, "new": news} if olds or news else {}
