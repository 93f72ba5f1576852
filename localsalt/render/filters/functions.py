"""The functions that every template can call."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, NoReturn

from jinja2 import pass_context
from jinja2.runtime import Context
from jinja2.utils import generate_lorem_ipsum

from localsalt.core.errors import RenderError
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
def _ifelse(context: Context, *args: Any, **options: Any) -> Any:
    ctx = context.environment.rendering.ctx  # type: ignore[attr-defined]
    return ctx.call("match.ifelse", *args, **options)


@pass_context
def _lipsum(context: Context, *args: Any, **options: Any) -> str:
    """Jinja's own, which is random."""
    ctx = context.environment.rendering.ctx  # type: ignore[attr-defined]
    return "" if ctx.catalog.withholds("lipsum") else generate_lorem_ipsum(*args, **options)


GLOBALS = {
    "lipsum": _lipsum,
    "raise": _raise,
    "odict": OrderedDict,
    "show_full_context": _show_full_context,
    "ifelse": _ifelse,
}
