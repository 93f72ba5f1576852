"""Salt's differs, serializers, URL helpers and version, for users' Python."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import total_ordering, wraps
from typing import Any
from urllib.parse import urlsplit

from localsalt import SALT_VERSION
from localsalt.core.errors import RenderError
from localsalt.engine.compat.salt_api.exceptions import SaltException
from localsalt.render import serializers

ABSENT = "<_null_>"  # Salt's stand-in for a key that one side lacks


class SerializationError(SaltException):
    """Data cannot be written in a format."""


class DeserializationError(SaltException):
    """Text cannot be read in a format."""


def serializer(name: str) -> dict[str, Any]:
    """The contents of `salt.serializers.NAME`."""

    def offered(convert: Callable[..., Any], failure: type[Exception]) -> Callable[..., Any]:
        def run(value: Any, **options: Any) -> Any:
            try:
                return convert(name, value, options)
            except RenderError as error:
                raise failure(str(error)) from None

        return run

    return {
        "available": True,
        "serialize": offered(serializers.serialize, SerializationError),
        "deserialize": offered(serializers.deserialize, DeserializationError),
    }


class DictDiffer:
    """Compares the top-level keys of two mappings."""

    def __init__(self, current_dict: Mapping[Any, Any], past_dict: Mapping[Any, Any]) -> None:
        self._new, self._old = current_dict, past_dict

    def added(self) -> set[Any]:
        return self._new.keys() - self._old.keys()

    def removed(self) -> set[Any]:
        return self._old.keys() - self._new.keys()

    def unchanged(self) -> set[Any]:
        return {key for key in self._old if key in self._new and self._old[key] == self._new[key]}

    def changed(self) -> set[Any]:
        return (self._old.keys() & self._new.keys()) - self.unchanged()


def deep_diff(old: Any, new: Any, ignore: Any = None) -> dict[str, Any]:
    """`old` and `new`, each less what the other also holds."""
    sides = {"old": _only_in(old, new, ignore or ()), "new": _only_in(new, old, ignore or ())}
    return {side: left for side, left in sides.items() if left}


def _only_in(one: Mapping[Any, Any], other: Mapping[Any, Any], ignore: Any) -> dict[Any, Any]:
    left = {}
    for key, value in one.items():
        if key in ignore or (key in other and other[key] == value):
            continue
        if isinstance(value, Mapping) and isinstance(other.get(key), Mapping):
            value = _only_in(value, other[key], ignore)
            if not value and not _only_in(other[key], one[key], ignore):
                continue
        left[key] = value
    return left


class RecursiveDictDiffer:
    """Compares two mappings at every depth.

    `diffs` has an `old` and a `new` at each place that differs.
    """

    def __init__(self, past_dict: Any, current_dict: Any, ignore_missing_keys: bool = True) -> None:
        self._ignore_missing = ignore_missing_keys
        self.diffs, self.old_values, self.new_values = self._compare(past_dict, current_dict)

    def _compare(self, old: Any, new: Any) -> tuple[Any, Any, Any]:
        """The differences, then the old and the new values at the places that differ."""
        diffs, olds, news = {}, {}, {}
        keys = new if self._ignore_missing else {**new, **old}
        for key in keys:
            before, after = old.get(key, ABSENT), new.get(key, ABSENT)
            if isinstance(before, dict) and isinstance(after, dict):
                inner_diffs, inner_olds, inner_news = self._compare(before, after)
                if inner_diffs:
                    diffs[key], olds[key], news[key] = inner_diffs, inner_olds, inner_news
            elif before != after:
                diffs[key] = {"new": after, "old": before}
                olds[key], news[key] = before, after
        return diffs, olds, news


def split(orig: str, sep: str | None = None) -> Iterator[str]:
    """As `str.split`, less a final empty piece."""
    pieces = orig.split(sep)
    return iter(pieces[:-1] if pieces and not pieces[-1] else pieces)


def alias_function(fun: Callable[..., Any], name: str, doc: str | None = None) -> Any:
    """A wrapper of `fun` under another name."""

    @wraps(fun)
    def alias(*args: Any, **kwargs: Any) -> Any:
        return fun(*args, **kwargs)

    alias.__name__, alias.__doc__ = name, doc or fun.__doc__
    return alias


def namespaced_function(function: Any, global_dict: dict[str, Any], **_: Any) -> Any:
    """`function` as one of the module whose globals are `global_dict`, which then offers it."""
    own = alias_function(function, function.__name__)
    own.__module__ = global_dict["__name__"]
    return own


def parse_url(url: str) -> tuple[str, str | None]:
    """The path and the environment of a `salt://` URL."""
    if not url.startswith("salt://"):
        return url, None
    path, _, saltenv = url.removeprefix("salt://").partition("?saltenv=")
    return path, saltenv or None


def create_url(path: str, saltenv: str | None = None) -> str:
    """The `salt://` URL of a path."""
    return f"salt://{path}?saltenv={saltenv}" if saltenv else f"salt://{path}"


def validate_url(url: str, protos: Any) -> bool:
    """Whether the scheme of `url` is one of `protos`."""
    return urlsplit(url).scheme in protos


@total_ordering
class SaltStackVersion:
    """A version of Salt, which compares with another, with text or with a tuple."""

    def __init__(self, major: int, minor: int | None = None) -> None:
        self.major, self.minor = major, minor
        self.info = (major, minor or 0)

    @classmethod
    def parse(cls, text: str) -> SaltStackVersion:
        return cls(*map(int, text.lstrip("v").split(".")[:2]))

    @classmethod
    def _of(cls, other: Any) -> SaltStackVersion:
        if isinstance(other, list | tuple):
            return cls(*other[:2])
        return other if isinstance(other, cls) else cls.parse(str(other))

    def __eq__(self, other: object) -> bool:
        return self.info == self._of(other).info

    def __lt__(self, other: Any) -> bool:
        return self.info < self._of(other).info

    def __str__(self) -> str:
        return ".".join(map(str, self.info))


VERSION = SaltStackVersion(*SALT_VERSION)
