"""Filters that write and read YAML, JSON and XML."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from jinja2 import Undefined, pass_environment
from jinja2.environment import TemplateModule

from localsalt.errors import RenderError
from localsalt.render import text as texts
from localsalt.render.serialize import to_json, to_yaml

if TYPE_CHECKING:
    from localsalt.render.jinja import Environment

_UNSAFE_IN_HTML = {ord(character): f"\\u{ord(character):04x}" for character in "<>&'"}


def yaml(value: Any, flow_style: bool | None = True) -> str:
    return to_yaml(value, default_flow_style=flow_style).strip().removesuffix("\n...")


def json(value: Any, sort_keys: bool = True, indent: int | None = None) -> str:
    return to_json(value, sort_keys=sort_keys, indent=indent).strip()


def tojson(value: Any, indent: int | None = None, **options: Any) -> str:
    options = {"ensure_ascii": True, "indent": indent, **options}
    return to_json(value, **options).translate(_UNSAFE_IN_HTML)


def python(value: Any) -> str:
    from pprint import pformat

    return pformat(value).strip()


@pass_environment
def load_yaml(environment: Environment, value: Any) -> Any:
    return _load(environment, value, texts.load_yaml)


@pass_environment
def load_json(environment: Environment, value: Any) -> Any:
    return _load(environment, value, texts.load_json)


def load_text(value: Any) -> Any:
    return str(value) if isinstance(value, TemplateModule) else value


def _load(environment: Environment, value: Any, load: Callable[..., Any]) -> Any:
    ctx = environment.rendering.ctx
    if isinstance(value, TemplateModule):
        return load(ctx, value._text)  # type: ignore[attr-defined]
    if isinstance(value, Undefined):
        return value
    if not isinstance(value, str | bytes):
        raise RenderError(f"only text can be loaded, not a {type(value).__name__}")
    content = value.decode() if isinstance(value, bytes) else str.__str__(value)
    try:
        return load(ctx, texts.Text(content, ""))
    except RenderError as error:
        line = error.location and error.location.line
        raise RenderError(f"{error.cause}, in line {line or 1} of the loaded text") from None
