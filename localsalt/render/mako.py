"""Renders Mako. A template is users' own Python, and runs in no sandbox."""

from __future__ import annotations

import posixpath
from typing import Any

from mako import exceptions
from mako.lookup import TemplateCollection
from mako.template import Template

from localsalt.core.context import Context
from localsalt.core.errors import ConfigError, Location, PillarError, RenderError, describe
from localsalt.fileserver.roots import disk_file
from localsalt.fileserver.snapshot import parse_url
from localsalt.host import memory
from localsalt.render.syntax import Source, read_source
from localsalt.render.text import Text, without_secrets
from localsalt.render.untrusted import Untrusted
from localsalt.render.variables import loaded

_MARK = "\ufeff"
_PRINT = "_localsalt_print"  # the variable that holds what turns each `${...}` into text


def render(
    ctx: Context, source: Source, variables: dict[str, Any], foreign: Untrusted | None = None
) -> Text:
    """The rendered text. With `foreign`, a value that could change its structure is an error."""

    def printed(value: Any) -> str:
        if foreign and foreign.may_have_shaped(str(value)):
            raise RenderError("this value may come from outside, and only Jinja keeps that as text")
        return str(value)

    lookup = _Lookup(ctx)
    mark = _MARK if source.text.startswith(_MARK) else ""  # it would hide a `%` that follows it
    variables = variables | {_PRINT: printed}
    try:
        unmarked = source._replace(text=source.text.removeprefix(_MARK))
        template = lookup.compiled(unmarked, f"/{source.path or 'template'}")
        # Mako keeps these names for itself.
        names = {key: it for key, it in variables.items() if key not in template.reserved_names}
        content = template.render_unicode(**{key: loaded(it) for key, it in names.items()})
    except (PillarError, ConfigError):
        raise  # no fault of this template's
    except Exception as error:
        memory.lift()  # it may have none left; `within_memory` restores the bound
        raise _explained(ctx, error, source, lookup.origins) from None
    if source.text.endswith("\n") and not content.endswith("\n"):
        content += "\n"
    return Text(mark + content, source.origin)


class _Lookup(TemplateCollection):  # type: ignore[misc]
    """Finds what `<%include>`, `<%namespace>` and `<%inherit>` name."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._templates: dict[str, Template] = {}
        self.origins: set[str] = set()

    def compiled(self, source: Source, uri: str) -> Template:
        self.origins.add(source.origin)
        text = source.text.replace("\r\n", "\n")
        try:
            return Template(
                text,
                source.origin,
                uri,
                lookup=self,
                strict_undefined=True,
                default_filters=[f"context[{_PRINT!r}]"],
            )
        except (exceptions.SyntaxException, exceptions.CompileException) as error:
            cause = str(error).partition(" in file '")[0]
            where = Location(source.origin, error.lineno)
            raise RenderError(f"invalid Mako: {cause}", where) from None

    def adjust_uri(self, uri: str, filename: str | None) -> str:
        """`filename` is the address of the template that names `uri`."""
        if uri.startswith(("salt://", "file://", "/")):
            return uri
        return posixpath.join(posixpath.dirname(filename or "/"), uri)

    def get_template(self, uri: str, relativeto: str | None = None) -> Template:
        if uri not in self._templates:
            path, saltenv = parse_url(uri, self._ctx.saltenv)
            if uri.startswith("file://"):
                file: Any = disk_file(uri.removeprefix("file://"))
            else:
                file = self._ctx.files.find(path, saltenv)
            if file is None:
                raise RenderError(f"there is no template {uri!r} in the environment {saltenv!r}")
            self._templates[uri] = self.compiled(read_source(file, path), uri)
        return self._templates[uri]


def _explained(ctx: Context, error: Exception, source: Source, origins: set[str]) -> RenderError:
    if isinstance(error, RenderError) and error.location:
        return RenderError(without_secrets(ctx, error.cause), error.location)
    frames = exceptions.RichTraceback(error, error.__traceback__).traceback
    places = [Location(file, line or None) for file, line, *_ in frames if file in origins]
    where = places[-1] if places else Location(source.origin)
    return RenderError(without_secrets(ctx, describe(error)), where)
