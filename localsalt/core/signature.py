"""Matches the arguments that a user gives to the parameters of a state or function."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from localsalt.core.context import Context
    from localsalt.core.traits import Hook

_TAKES_STAR_ARGS, _TAKES_STAR_KWARGS = 0x04, 0x08  # flags of a code object
_TEXT_ANNOTATIONS = ("str", "str | None")


class Signature:
    """A function's parameters, read from its code object: `inspect` is slow to import."""

    takes_variables = False

    def __init__(self, run: Callable[..., Any]) -> None:
        code = run.__code__
        declared = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]
        ordered = declared[: code.co_argcount - 1]
        values = dict(zip(reversed(ordered), reversed(run.__defaults__ or ()), strict=False))
        values.update(run.__kwdefaults__ or {})

        self.any_positional = bool(code.co_flags & _TAKES_STAR_ARGS)
        self.any_keywords = bool(code.co_flags & _TAKES_STAR_KWARGS)
        self.takes_variables = self.any_keywords and "variables" in run.__annotations__
        self.defaults: dict[str, Any] = {}
        self.positional: list[str] = []
        # The name that users give -> the group that holds it, if any, and its name in Python.
        self.parameters: dict[str, tuple[str | None, str]] = {}
        self._ordered = ordered
        self.groups: dict[str, Any] = {}
        self._text: set[str] = set()
        for name in declared:
            annotation = run.__annotations__.get(name)
            group = run.__globals__.get(annotation) if isinstance(annotation, str) else annotation
            if isinstance(group, type) and hasattr(group, "_field_defaults"):
                self._add_group(name, group)
                if name in ordered:
                    fields = group._fields  # type: ignore[attr-defined]
                    self.positional += [field.removesuffix("_") for field in fields]
            else:
                self._add(None, name, annotation, values)
                if name in ordered:
                    self.positional.append(name.removesuffix("_"))

    @cached_property
    def required(self) -> list[str]:
        return [key for key in self.parameters if key not in self.defaults]

    @cached_property
    def _unfilled_groups(self) -> dict[str, Any]:
        """Each group with its defaults, if it needs no argument. Most calls leave most so."""
        groups = self.groups.items()
        return {name: it() for name, it in groups if len(it._field_defaults) == len(it._fields)}

    def _add_group(self, name: str, group: Any) -> None:
        self.groups[name] = group
        for field in group._fields:
            annotation = group.__annotations__[field]
            annotation = getattr(annotation, "__forward_arg__", annotation)
            self._add(name, field, annotation, group._field_defaults)

    def _add(self, group: str | None, name: str, annotation: Any, values: dict[str, Any]) -> None:
        public = name.removesuffix("_")
        self.parameters[public] = (group, name)
        if name in values:
            self.defaults[public] = values[name]
        if annotation in _TEXT_ANNOTATIONS:
            self._text.add(public)

    def bind(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        """Python's arguments for a user's. Unknown keywords are dropped."""
        extra = list(args[len(self.positional) :])
        if extra and not self.any_positional:
            raise TypeError(f"takes at most {len(self.positional)} unnamed arguments")
        given = dict(zip(self.positional, args, strict=False))
        if repeated := given.keys() & kwargs.keys():
            raise TypeError(f"was given {next(iter(repeated))!r} twice")
        given.update(kwargs)
        for key in self.required:
            if key not in given:
                raise TypeError(f"needs the argument {key!r}")

        keywords: dict[str, Any] = {}
        fields: dict[str, dict[str, Any]] = {}
        for key, value in given.items():
            if key in self.parameters:
                group, name = self.parameters[key]
                if type(value) is not str and key in self._text:
                    value = _as_text(key, value)
                if group is None:
                    keywords[name] = value
                else:
                    fields.setdefault(group, {})[name] = value
            elif self.any_keywords:
                keywords[key] = value
        keywords.update(self._unfilled_groups)
        for group, values in fields.items():
            keywords[group] = self.groups[group](**values)
        if extra:
            return [keywords.pop(name) for name in self._ordered] + extra, keywords
        return [], keywords

    def call_hook(
        self, hook: Hook, ctx: Context, args: Sequence[Any], keywords: Mapping[str, Any]
    ) -> Any:
        """Call `hook` with those that it names of the arguments that `bind` has returned."""
        code = hook.__code__
        names = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]
        given = dict(zip(self._ordered, args, strict=False)) | dict(keywords)
        named = {
            name: given[name] if name in given else self.defaults[name.removesuffix("_")]
            for name in names
        }
        if code.co_flags & _TAKES_STAR_KWARGS:
            own = {group or name for group, name in self.parameters.values()}
            named |= {key: value for key, value in keywords.items() if key not in own}
        extra = args[len(self._ordered) :] if code.co_flags & _TAKES_STAR_ARGS else ()
        return hook(ctx, *extra, **named)


def _as_text(key: str, value: Any) -> Any:
    if isinstance(value, list | dict):
        kind = "list" if isinstance(value, list) else "mapping"
        raise TypeError(f"needs text for {key!r}, not a {kind}")
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    # Booleans stay: trees write `user: False` to mean "not set".
    return str(value) if type(value) in (int, float) else value
