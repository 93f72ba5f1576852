"""Renders reaction files for an event, and reads the calls that they ask for."""

from __future__ import annotations

from collections.abc import Iterator
from math import inf
from typing import Any, NamedTuple

from localsalt.bus.event import Event
from localsalt.core.context import Context
from localsalt.core.data import as_list, clone
from localsalt.core.errors import CompileError, UsageError, suggestion
from localsalt.core.targeting import matches
from localsalt.engine.reactor.files import find_reactions
from localsalt.engine.reactor.rules import Files
from localsalt.fileserver.snapshot import SourceFile
from localsalt.modules._publishing import published_arguments
from localsalt.modules._runners import as_function_call
from localsalt.render.pipeline import render_sls

_KINDS = ("local", "caller", "runner", "wheel", "cmd")
_COMMON = ("args", "arg", "kwarg", "order", "name")
_PUBLISHING = ("tgt", "tgt_type", "expr_form", "delimiter", "timeout", "batch", "ret", "metadata")
_PLACES = {"first": -inf, "last": inf}
_UNORDERED = 1e9


class Call(NamedTuple):
    """One function that a reaction file asks for, with its arguments."""

    file: str
    id: str
    function: str
    args: list[Any]
    kwargs: dict[str, Any]
    order: float | None

    @property
    def label(self) -> str:
        return f"{self.id} in {self.file}"


class Reading(NamedTuple):
    """The calls for one event, and the errors met in reading them."""

    calls: list[Call]  # in the order in which they run
    errors: list[Exception]


def read_calls(ctx: Context, files: Files, event: Event) -> Reading:
    """Render `files` for `event`, and gather the calls that are for this host.

    A file or a reaction that is wrong does not keep the others from running.
    """
    calls: list[Call] = []
    errors: list[Exception] = []
    for reference in files:
        try:
            found = list(find_reactions(ctx, reference))
        except Exception as error:
            found = []
            errors.append(error)
        for name, saltenv, path, source in found:
            try:
                _read_file(
                    ctx._replace(saltenv=saltenv), name, path, source, event, Reading(calls, errors)
                )
            except Exception as error:
                errors.append(error)
    calls.sort(key=lambda call: _UNORDERED if call.order is None else call.order)
    return Reading(calls, errors)


def _read_file(
    ctx: Context, name: str, path: str, source: SourceFile, event: Event, into: Reading
) -> None:
    document = render_sls(ctx, source, path, "", {"tag": event.tag, "data": clone(event.data)})
    if not isinstance(document.data or {}, dict):
        raise CompileError("a reaction file must map IDs to reactions", document.locate())
    for id_, body in (document.data or {}).items():
        try:
            for function, options in _declarations(body):
                if call := _call(ctx, function, options):
                    into.calls.append(Call(name, str(id_), *call, _order(options.get("order"))))
        except UsageError as error:
            into.errors.append(CompileError(f"{id_}: {error.cause}", document.locate(id_)))


def _declarations(body: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each function under one ID, with its options.

    `local.cmd.run: [...]`, the same with no list, or `local: [cmd.run, ...]`.
    """
    body = {body: []} if isinstance(body, str) else body
    if not isinstance(body, dict):
        cause = "a reaction must be a function such as local.state.apply, with a list below it"
        raise UsageError(cause)
    for key, items in body.items():
        if not isinstance(items, list | None):
            raise UsageError(f"the arguments of {key} must be a list; are the dashes missing?")
        function, options = str(key), {}
        for item in items or ():
            if isinstance(item, dict):
                options.update(item)
            elif isinstance(item, str) and function in _KINDS:
                function += f".{item}"
            else:
                raise UsageError(f"each argument of {key} must be `key: value`, not {item!r}")
        yield function, options


def _call(
    ctx: Context, declared: str, options: dict[str, Any]
) -> tuple[str, list[Any], dict[str, Any]] | None:
    """The function, arguments and keywords of a reaction; None if it is for other hosts."""
    kind, _, function = declared.partition(".")
    if kind not in _KINDS or not function:
        raise UsageError(f"{declared} must start with local., caller. or runner.")
    if kind == "wheel":
        raise UsageError(f"{declared} needs a Salt master")
    if kind == "runner":
        args, kwargs = _arguments(options)
        loose = {key: value for key, value in options.items() if key not in _COMMON}
        return as_function_call(
            ctx, function, args, kwargs if "args" in options else loose | kwargs
        )
    known = (*_COMMON, *_PUBLISHING)
    for key in options:
        if key not in known:
            hint = suggestion(str(key), known) or "; a function's arguments go under `args`"
            ctx.warn(f"{declared} ignores {key!r}{hint}")
    if kind == "caller":
        return function, *_arguments(options)
    if "tgt" not in options:
        raise UsageError(f"{declared} needs `tgt`; caller.{function} needs none")
    matcher = options.get("tgt_type") or options.get("expr_form") or "glob"
    if not matches(ctx, options["tgt"], matcher, options.get("delimiter", ":")):
        return None
    if "args" in options:
        return function, *_arguments(options)
    return function, *published_arguments(ctx, function, options.get("arg"), options.get("kwarg"))


def _arguments(options: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    if "args" not in options:
        if not isinstance(options.get("kwarg"), dict | None):
            raise UsageError("`kwarg` must be a mapping")
        return as_list(options.get("arg")), dict(options.get("kwarg") or {})
    given = options["args"]
    items = as_list(given)
    if isinstance(given, dict) or all(isinstance(it, dict) and len(it) == 1 for it in items):
        return [], {str(key): value for item in items for key, value in item.items()}
    return items, {}


def _order(order: Any) -> float | None:
    if order is None:
        return None
    if isinstance(order, int | float):
        return 2 * _UNORDERED + order if order < 0 else order
    if not isinstance(order, str) or order not in _PLACES:
        raise UsageError(f"`order` must be a number, first or last, not {order!r}")
    return _PLACES[order]
