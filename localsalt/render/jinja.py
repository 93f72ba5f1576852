"""Renders Jinja in a sandbox, with Salt's variables and its rules for imports."""

from __future__ import annotations

import posixpath
import re
import traceback
from collections.abc import Mapping
from functools import cache
from typing import Any

import jinja2
from jinja2.environment import TemplateModule
from jinja2.sandbox import SandboxedEnvironment

from localsalt.core.context import Context
from localsalt.core.errors import ConfigError, Location, PillarError, RenderError, describe
from localsalt.fileserver.roots import DiskFile, disk_file
from localsalt.fileserver.snapshot import SourceFile
from localsalt.host import memory
from localsalt.render import bytecode
from localsalt.render.filters import Filters, salt_tests
from localsalt.render.filters.functions import GLOBALS
from localsalt.render.language import MarkingGenerator, SaltTags
from localsalt.render.printing import printable
from localsalt.render.syntax import JinjaOptions, Source, read_source
from localsalt.render.text import Text, without_secrets
from localsalt.render.untrusted import Untrusted
from localsalt.render.untrusted_output import Printer
from localsalt.render.variables import Functions, ModuleFunctions, file_variables, loaded

_OUR_CLASSES = r"'localsalt\.[\w.]+\.(Ordered|\w*Grains|Options) object'"


def render(
    ctx: Context,
    source: Source,
    options: JinjaOptions,
    variables: dict[str, Any],
    foreign: Untrusted | None = None,
) -> Text:
    """With `foreign`, the result may hold its tokens."""
    rendering = Rendering(ctx, options, variables)
    rendering.printer = Printer(foreign) if foreign else None
    try:
        template = rendering.template(source, {})
        text = rendering.run(template, template.new_context())
    except (PillarError, ConfigError):
        raise  # no fault of this template's
    except Exception as error:
        memory.lift()  # it may have none left; `within_memory` restores the bound
        raise _explained(ctx, error, source) from None
    # Jinja drops the final newline. Salt puts it back, though not for an included file.
    return text._replace(content=text.content + "\n") if source.text.endswith("\n") else text


class Rendering:
    """One file being rendered, with all that it imports. Each import runs once in it."""

    def __init__(self, ctx: Context, options: JinjaOptions, variables: dict[str, Any]) -> None:
        self.ctx = ctx
        self.at: tuple[Environment, int, bool]  # set by the compiled templates
        self.printer: Printer | None = None
        self._options = options
        self._shared = environment_for(ctx, options)
        self._variables = {**self._shared.globals, **variables}
        self._imported: dict[str, jinja2.Template] = {}
        # To Salt, `./` is the folder of whichever file it last loaded by a full path.
        self._last_folder: str | None = variables.get("tpldir")

    def template(self, source: Source, own_variables: dict[str, Any]) -> jinja2.Template:
        try:
            code = bytecode.compiled(self.ctx, source, self._options, self._shared.compile)
        except jinja2.TemplateSyntaxError as error:
            where = Location(source.origin, source.line_in_file(error.lineno))
            raise RenderError(f"invalid Jinja: {error.message}", where) from None
        environment = self._shared.bound(self, source)
        if self.printer:
            self.printer.adopt(environment, source.text)
        template = Template.from_code(environment, code, self._variables | own_variables)
        template.name = source.path or source.origin
        return template

    def run(self, template: jinja2.Template, context: jinja2.runtime.Context) -> Text:
        pieces, marks = [], []
        for piece in template.root_render_func(context):
            environment, line, literal = self.at
            source = environment.source
            # The `#jinja2:` line was taken out of the middle of this piece.
            if literal and source.header_line == 2 and line == 1 and "\n" in piece[:-1]:
                shebang, piece = piece.split("\n", 1)
                pieces.append(shebang + "\n")
                marks.append((source.origin, 1, True))
                line = 2
            pieces.append(piece)
            marks.append((source.origin, source.line_in_file(line), literal))
        return Text("".join(pieces), template.environment.source.origin, pieces, marks)  # type: ignore[attr-defined]

    def load(self, name: str, importer: Source) -> jinja2.Template:
        relative = name.partition("/")[0] in (".", "..")
        path = self._resolve(name, importer) if relative else name
        if path not in self._imported:
            found = self._find(path)
            if found is None:
                cause = f"there is no template {name!r} in the environment {self.ctx.saltenv!r}"
                cause += ", nor on this host" if name.startswith("/") else ""
                raise jinja2.TemplateNotFound(name, cause)
            own = file_variables(path)
            if relative and self._last_folder:
                own = file_variables(posixpath.join(self._last_folder, "x")) | {"tplfile": name}
                own["tpldot"] = own["tpldot"] or "."
            self._last_folder = own["tpldir"]
            source = read_source(found, path)
            self._imported[path] = self.template(source, own)
        return self._imported[path]

    def _find(self, path: str) -> SourceFile | None:
        if path.startswith("/"):
            return self._find_by_path_on_disk(path)
        leaves_tree = posixpath.normpath(path).partition("/")[0] == ".."
        return None if leaves_tree else self.ctx.files.find(path, self.ctx.saltenv)

    def _find_by_path_on_disk(self, path: str) -> SourceFile | None:
        from localsalt.fileserver.by_path import in_revision

        ctx = self.ctx
        if place := in_revision(ctx, path):
            return place.file
        # `/app/map.jinja` is also a way to write `app/map.jinja`.
        if in_tree := ctx.files.find(posixpath.normpath(path), ctx.saltenv):
            return in_tree
        if ctx.catalog.withholds(f"the file {path}"):
            return _Unread(path)
        return disk_file(path)

    def _resolve(self, name: str, importer: Source) -> str:
        """Where Salt would look; failing that, beside the importing file."""
        own_folder = None if importer.path is None else posixpath.dirname(importer.path)
        folders = [folder for folder in (self._last_folder, own_folder) if folder is not None]
        paths = dict.fromkeys(posixpath.normpath(posixpath.join(top, name)) for top in folders)
        existing = [path for path in paths if self._find(path)]
        if len(existing) > 1:
            self.ctx.warn(
                f"{importer.origin}: {name!r} means {existing[0]} here, as in Salt, "
                f"and not {existing[1]}; write the full path"
            )
        return existing[0] if existing else "../"


class _Unread(DiskFile):
    """Stands for a file of the host in a review, which must not read this machine's."""

    def __new__(cls, path: str) -> _Unread:
        return super().__new__(cls, path, 0, 0)

    def read(self) -> bytes:
        return b"{}"


class Module(TemplateModule):
    """An imported template, whose output can be traced to its lines."""

    def __init__(self, template: jinja2.Template, context: jinja2.runtime.Context) -> None:
        self._text = template.environment.rendering.run(template, context)  # type: ignore[attr-defined]
        super().__init__(template, context, self._text.pieces)


class Template(jinja2.Template):
    def make_module(
        self,
        vars: dict[str, Any] | None = None,
        shared: bool = False,
        locals: Mapping[str, Any] | None = None,
    ) -> TemplateModule:
        return Module(self, self.new_context(vars, shared, locals))

    def _get_default_module(self, ctx: jinja2.runtime.Context | None = None) -> TemplateModule:
        # Jinja would run it afresh for an importer with other globals, such as `tpldir`.
        return super()._get_default_module()


class _LazyContext(jinja2.runtime.Context):
    def resolve_or_missing(self, key: str) -> Any:
        return loaded(super().resolve_or_missing(key))


class Environment(SandboxedEnvironment):
    """There is one for each set of options; each template gets a cheap copy, from `bound`."""

    code_generator_class = MarkingGenerator
    context_class = _LazyContext
    rendering: Rendering
    source: Source

    def bound(self, rendering: Rendering, source: Source) -> Environment:
        copy = object.__new__(Environment)
        copy.__dict__.update(self.__dict__, rendering=rendering, source=source)
        copy.filters = rendering.ctx.catalog.filters(self.filters)
        return copy

    def traced(self, buffer: list[Any]) -> Text:
        """The text of a `load_yaml` block, from its pieces and the notes between them."""
        pieces, marks, mark = [], [], (self.source.origin, 1, False)
        for item in buffer:
            if isinstance(item, tuple):
                mark = (self.source.origin, self.source.line_in_file(item[1]), item[2])
            else:
                pieces.append(item)
                marks.append(mark)
        return Text("".join(pieces), self.source.origin, pieces, marks)

    def _load_template(self, name: str, globals: Any) -> jinja2.Template:
        return self.rendering.load(name if isinstance(name, str) else str(name), self.source)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if type(obj) in (Functions, ModuleFunctions):
            return self._function(obj, argument)
        return super().getitem(obj, argument)

    def getattr(self, obj: Any, attribute: str) -> Any:
        if type(obj) in (Functions, ModuleFunctions) and not hasattr(type(obj), attribute):
            return self._function(obj, attribute)
        return super().getattr(obj, attribute)

    def _function(self, holder: Any, name: Any) -> Any:
        """A missing function is undefined, with a message that says why."""
        try:
            is_module = type(holder) is Functions and "." not in name
            return holder.__getattr__(name) if is_module else holder[name]
        except (AttributeError, TypeError) as error:
            return self.undefined(hint=str(error))


def environment_for(ctx: Context, options: JinjaOptions) -> Environment:
    """The environment that all templates with these options share."""
    return _environment(options, bool(ctx.config["allow_undefined"]))


@cache
def _environment(options: JinjaOptions, allow_undefined: bool) -> Environment:
    try:
        environment = Environment(
            extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols", SaltTags],
            undefined=jinja2.Undefined if allow_undefined else jinja2.StrictUndefined,
            finalize=printable,
            optimized=False,  # it would call filters while compiling
            cache_size=0,
            **dict(options),
        )
    except AssertionError as error:
        raise ConfigError(f"the Jinja options cannot be used: {error}") from None
    environment.filters = Filters(environment.filters)
    environment.tests.update(salt_tests())
    environment.globals.update(GLOBALS)
    return environment


def _explained(ctx: Context, error: Exception, source: Source) -> RenderError:
    """One message, at the innermost line of a template that led to `error`."""
    places = []
    for frame, line in traceback.walk_tb(error.__traceback__):
        if template := frame.f_globals.get("__jinja_template__"):
            its = template.environment.source
            line = its.line_in_file(template.get_corresponding_lineno(line))
            places.append(Location(its.origin, line))
    cause = describe(error)
    if isinstance(error, RenderError) and error.location:
        places.append(error.location)
        cause = error.cause
    elif isinstance(error, RecursionError):
        cause = "imports, includes or macros call one another without end, or nest too deeply"
    elif isinstance(error, jinja2.TemplateError):
        cause = re.sub(_OUR_CLASSES, "the mapping", str(error.message))
    where = places[-1] if places else Location(source.origin)
    if places and places[0] != where and "(reached from " not in cause:
        cause += f" (reached from {places[0]})"
    return RenderError(without_secrets(ctx, cause), where)
