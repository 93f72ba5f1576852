"""The functions that every template can call."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, NoReturn

from jinja2 import pass_context
from jinja2.runtime import Context

from localsalt.data import clone, update
from localsalt.errors import RenderError
from localsalt.render.variables import loaded


def _raise(msg: Any) -> NoReturn:
    raise RenderError(str(msg))


@pass_context
def _show_full_context(context: Context) -> dict[str, Any]:
    values = {name: loaded(value) for name, value in context.get_all().items() if name != "salt"}
    return {
        name: dict(value) if isinstance(value, Mapping) else value
        for name, value in values.items()
        if isinstance(value, str | int | float | list | tuple | Mapping | None)
    }


@pass_context
def _ifelse(
    context: Context,
    *args: Any,
    tgt_type: str = "compound",
    minion_id: str | None = None,
    merge: Mapping[Any, Any] | None = None,
    merge_lists: bool = False,
) -> Any:
    """The value after the first condition or target that holds; else the last argument."""
    if len(args) % 2 == 0:
        raise RenderError("ifelse takes pairs of a condition and a value, then a default")
    ctx = context.environment.rendering.ctx  # type: ignore[attr-defined]
    for condition, value in zip(args[:-1:2], args[1::2], strict=True):
        holds = condition
        if isinstance(condition, str):
            holds = ctx.call(f"match.{tgt_type}", condition, *filter(None, [minion_id]))
        if holds and merge:
            return update({} if value is None else value, clone(merge), merge_lists)
        if holds:
            return value
    return args[-1]


GLOBALS = {
    "raise": _raise,
    "odict": OrderedDict,
    "show_full_context": _show_full_context,
    "ifelse": _ifelse,
}
