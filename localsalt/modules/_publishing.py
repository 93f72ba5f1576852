"""Calls that were written for a master to publish, or to run, and that run on this host."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from localsalt.core import saltyaml
from localsalt.core.context import Context
from localsalt.core.errors import RenderError, UsageError
from localsalt.render.untrusted import Untrusted, untrusted_in

ORCHESTRATE = "state.orchestrate"
_RUNNERS = {
    "state.orchestrate": ORCHESTRATE,
    "state.orch": ORCHESTRATE,
    "state.sls": ORCHESTRATE,
    "test.arg": "test.arg",
    "mine.get": "mine.get",
}
BUILT_IN_RUNNERS = (*_RUNNERS, "event.send", "salt.cmd")
_KEYWORD = re.compile(r"([^\d\W][\w.-]*)=(?!=)(.*)", re.DOTALL)


def runner_call(
    name: str, args: list[Any], kwargs: dict[str, Any]
) -> tuple[str, list[Any], dict[str, Any]]:
    """The execution function that does a runner's work here, and its arguments."""
    if name == "salt.cmd" and (args or "fun" in kwargs):
        rest = {key: value for key, value in kwargs.items() if key not in ("fun", "with_pillar")}
        return (str(args[0]), args[1:], rest) if args else (str(kwargs["fun"]), [], rest)
    if name == "event.send":
        given = dict(zip(("tag", "data"), args, strict=False)) | kwargs
        return "event.fire", [], given | {"data": given.get("data") or {}}
    if name not in _RUNNERS:
        known = ", ".join(BUILT_IN_RUNNERS)
        raise UsageError(
            f"the runner {name} needs a Salt master; these work here: {known}, and any in _runners"
        )
    if _RUNNERS[name] == ORCHESTRATE:
        order = ("mods", "saltenv", "test", "exclude", "pillar", "pillarenv")
        args, kwargs = [], dict(zip(order, args, strict=False)) | kwargs
    return _RUNNERS[name], args, kwargs


def published_arguments(
    ctx: Context, function: str, arg: Any, kwarg: Any
) -> tuple[list[Any], dict[str, Any]]:
    """As a minion reads them: `key=value` in `arg` is a keyword, if the function takes it."""
    if not isinstance(kwarg, Mapping | None):
        raise UsageError("`kwarg` must be a mapping")
    untrusted = untrusted_in(ctx) or Untrusted(None)
    args, kwargs = [], dict(kwarg or {})
    for item in arg if isinstance(arg, list) else [] if arg is None else [arg]:
        written = untrusted.skeleton(item) if isinstance(item, str) else None
        match = _KEYWORD.fullmatch(written or "")
        if match and untrusted.as_text(match[1]) == match[1] and _takes(ctx, function, match[1]):
            kwargs[match[1]] = _value(untrusted, match[2])
        elif (
            isinstance(item, dict)
            and item.get("__kwarg__") is True
            and not untrusted.holds("__kwarg__")
        ):
            kwargs |= {key: value for key, value in item.items() if key != "__kwarg__"}
        else:
            args.append(item)
    return args, kwargs


def _takes(ctx: Context, function: str, keyword: str) -> bool:
    return not ctx.lookup("modules", function).unknown([keyword])


def _value(untrusted: Untrusted, text: str) -> Any:
    try:
        value = saltyaml.load(text)
    except RenderError:
        return untrusted.as_text(text)
    is_prose = isinstance(value, dict | list) and text[0] not in "{["
    if not text or is_prose or ("#" in text and text[0] not in "{['\""):
        return untrusted.as_text(text)
    return untrusted.from_yaml(value, text)
