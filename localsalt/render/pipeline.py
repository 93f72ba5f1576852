"""Takes a file through the renderers that its shebang, or the `renderer` option, names."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from localsalt.core import saltyaml
from localsalt.core.context import Context
from localsalt.core.errors import Location, RenderError, UsageError, suggestion
from localsalt.core.tuples import NamedTuple
from localsalt.fileserver.snapshot import SourceFile
from localsalt.render.runaways import within_memory
from localsalt.render.syntax import Source, prepare, read_source, without_tags
from localsalt.render.text import Text, load_json, load_sops, load_yaml, without_secrets
from localsalt.render.untrusted import untrusted_in
from localsalt.render.variables import common_variables, sls_variables
from localsalt.secrets.dependants import known_text
from localsalt.secrets.sops import is_sops

_OLD_NAMES = {
    "yaml_jinja": "jinja|yaml",
    "json_jinja": "jinja|json",
    "yaml_mako": "mako|yaml",
    "json_mako": "mako|json",
}
_OPENERS = ("_start_string", "_prefix")  # how the names of such Jinja options end
_CIPHERS = ("gpg", "age")
_ALWAYS_OURS = ("jinja", "yaml", "json", "py", "stateconf", *_CIPHERS)
_ENGINES = ("jinja", "mako", "py")
_NEEDLESS_FLAGS = (["yaml", "-o"], ["jinja", "-s"])  # keep the order; take text: both always hold


class Document:
    """The data of a rendered file."""

    def __init__(
        self,
        data: Any,
        origin: str,
        parsed: Text | None = None,
        written: Mapping[Any, Any] | None = None,
    ) -> None:
        self.data = data
        self._written = written or {}  # for a key that a renderer has renamed, its name in the text
        self.origin = origin
        self._parsed = parsed

    @property
    def text(self) -> str | None:
        """The YAML or JSON that the data was parsed from, if it was."""
        return None if self._parsed is None else self._parsed.content

    def locate(self, *path: Any) -> Location:
        """The file and source line of the key or list item at `path`. Parses the text again."""
        if self._parsed is None:
            return Location(self.origin)
        steps = [self._written.get(step, step) for step in path]
        return self._parsed.locate(saltyaml.line_of(self._parsed.content, steps))


class _Job(NamedTuple):
    ctx: Context
    source: Source
    variables: dict[str, Any]
    is_parsed: bool = True  # false for a template whose result stays text


def render_sls(
    ctx: Context, source: SourceFile, path: str, sls: str, context: Mapping[str, Any] | None = None
) -> Document:
    """Render the state, top or pillar file at `path` in `ctx.files`. An empty one gives `{}`."""
    variables = sls_variables(sls, path, source.origin) | dict(context or {})
    return render_document(ctx, read_source(source, path), variables)


def render_document(
    ctx: Context, source: Source, variables: Mapping[str, Any], default: str | None = None
) -> Document:
    """`default` is the pipeline for a text with no shebang."""
    if not source.text.strip():
        return Document({}, source.origin)
    return within_memory(source.origin, lambda: _document(ctx, source, variables, default))


def _document(
    ctx: Context, source: Source, variables: Mapping[str, Any], default: str | None
) -> Document:
    source = _defused(ctx, source)
    value: Any = Text(source.text, source.origin)
    if is_sops(source.text):  # data, never a template
        return Document(load_sops(ctx, value), source.origin, value)
    job = _Job(ctx, source, common_variables(ctx) | dict(variables))
    parsed = written = None
    for name, *words in _stages(ctx, source, default or ctx.config["renderer"]):
        if name in _CIPHERS:
            value = _decrypt(job, name, value)
        elif name == "stateconf":
            value, parsed, written = _stateconf(job, value, words, parsed)
        elif users_own := _users_renderer(ctx, name):
            value, parsed = _through(users_own, job, value, words), None
        else:
            parsed = value if name in ("yaml", "json") else None
            value = _STAGES[name](job, _as_text(job, name, value))
    data = value.content if isinstance(value, Text) else value
    return Document(_restored(ctx, data), source.origin, parsed, written)


def _users_renderer(ctx: Context, name: str) -> Callable[..., Any] | None:
    """The tree's own renderer of that name. The common ones are always ours, and cost no search."""
    return None if name in _ALWAYS_OURS else ctx.catalog.renderer(ctx, name)


def _through(renderer: Callable[..., Any], job: _Job, value: Any, words: list[str]) -> Any:
    origin = job.source.origin
    given = value.content if isinstance(value, Text) else value
    result = renderer(given, origin, job.variables, " ".join(words))
    return Text(result, origin) if isinstance(result, str) else result


def _defused(ctx: Context, source: Source, *openers: list[str]) -> Source:
    """In a reaction, a template that is no file of the tree may have event data in its text."""
    untrusted = untrusted_in(ctx)
    if untrusted is None or source.path is not None:
        return source
    return source._replace(text=untrusted.defused(source.text, *openers))


def _restored(ctx: Context, data: Any) -> Any:
    untrusted = untrusted_in(ctx)
    return untrusted.as_text(data) if untrusted else data


def _as_text(job: _Job, stage: str, value: Any) -> Text:
    if not isinstance(value, Text):
        cause = f"the {stage} renderer needs text, but the one before it gives data"
        raise RenderError(cause, Location(job.source.origin, 1))
    return value


def render_template(
    ctx: Context,
    text: str | bytes,
    engine: str = "jinja",
    *,
    origin: str,
    path: str | None = None,
    context: Mapping[str, Any] | None = None,
) -> str:
    """Render as `template:` does. `path` is the text's place in `ctx.files`, if it has one.

    Binary content comes back unrendered: encode the result with `surrogateescape`.
    """
    if engine not in _ENGINES:
        raise UsageError(f"the template engine {engine!r} is not supported: use jinja, mako or py")
    if isinstance(text, bytes):
        if engine != "py" and _is_binary(text):
            if text.startswith((b"\xff\xfe", b"\xfe\xff")):
                ctx.warn(f"{origin} is UTF-16, so it is not rendered; save it as UTF-8")
            return text.decode(errors="surrogateescape")
        # A byte order mark in a managed file is a part of its content.
        mark = "\ufeff" if engine != "py" and text.startswith(b"\xef\xbb\xbf") else ""
        text = mark + saltyaml.decode(text, origin)
    source = Source(text, origin, path)
    return known_text(ctx, lambda ctx: _template_text(ctx, source, engine, context or {}))


def _template_text(ctx: Context, source: Source, engine: str, context: Mapping[str, Any]) -> str:
    given = saltyaml.ordered(dict(context))  # it was written in an SLS file
    if engine == "py":
        given = {"context": given.copy()} | given
    source = _defused(ctx, source) if engine == "jinja" else source
    job = _Job(ctx, source, common_variables(ctx) | given, is_parsed=False)
    text = Text(source.text, source.origin)
    rendered = within_memory(source.origin, lambda: _STAGES[engine](job, text))
    if not isinstance(rendered, Text):
        cause = f"run() must return text, not {type(rendered).__name__}"
        raise RenderError(cause, Location(source.origin))
    return str(_restored(ctx, rendered.content))


def _is_binary(content: bytes) -> bool:
    """Such as an image in a folder of templates: Salt copies it as it is."""
    try:
        content.decode()
    except UnicodeDecodeError:
        from localsalt.render.filters.system import looks_binary

        return looks_binary(content[:2048])
    return False


def _stages(ctx: Context, source: Source, default: str) -> list[list[str]]:
    """Each renderer's name, then its arguments."""
    first_line = source.text.partition("\n")[0].partition("\r")[0]
    has_shebang = first_line.startswith("#!") and not first_line.startswith("#!/")
    pipeline = first_line[2:].strip() if has_shebang else default
    stages = [part.split() or [""] for part in _OLD_NAMES.get(pipeline, pipeline).split("|")]
    for name, *words in stages:
        if cause := _objection(ctx, name, words):
            raise RenderError(cause, Location(source.origin, 1 if has_shebang else None))
    return stages


def objection_to(ctx: Context, renderer: str) -> str | None:
    """Why a shebang cannot have this name; None if it can."""
    return None if renderer in _OLD_NAMES else _objection(ctx, renderer, [])


def _objection(ctx: Context, name: str, words: list[str]) -> str | None:
    known = built_in_renderers()
    is_users_own = _users_renderer(ctx, name) is not None
    if name not in known and not is_users_own:
        hint = suggestion(name, known) or f": use {', '.join(known)}"
        return f"the renderer {name!r} is not supported{hint}"
    if name in ctx.config["renderer_blacklist"]:
        return f"the renderer {name!r} is in renderer_blacklist"
    if name not in (ctx.config["renderer_whitelist"] or [name]):
        return f"the renderer {name!r} is not in renderer_whitelist"
    takes_words = is_users_own or name == "stateconf"
    if words and not takes_words and [name, *words] not in _NEEDLESS_FLAGS:
        return f"the renderer {name!r} does not take {' '.join(words)!r}; is a `|` missing?"
    return None


def _jinja(job: _Job, text: Text) -> Text:
    # What an earlier stage has made is not the file's own text, and is never cached.
    source = job.source._replace(text=text.content, derived=text.content is not job.source.text)
    source, options = prepare(job.ctx, source, is_sls=bool(job.variables.get("sls")))
    if openers := [text for key, text in options if key.endswith(_OPENERS) and text]:
        source = _defused(job.ctx, source, openers)
    if (plain := without_tags(source, options)) is not None:
        return plain
    from localsalt.render.jinja import render

    untrusted = untrusted_in(job.ctx) if job.is_parsed else None
    return render(job.ctx, source, options, job.variables, untrusted)


def _yaml(job: _Job, text: Text) -> Any:
    recurs = job.ctx.run.modes.placeholders  # a review compiles the same files for many hosts
    return load_yaml(job.ctx, text, saltyaml.ordered, recurs) or {}


def _json(job: _Job, text: Text) -> Any:
    if text.content.startswith("#!"):  # blanked, so that every later character keeps its place
        shebang, newline, rest = text.content.partition("\n")
        text = text._replace(content=" " * len(shebang) + newline + rest)
    return load_json(job.ctx, text) if text.content.strip() else {}


def _toml(job: _Job, text: Text) -> Any:
    import tomllib

    try:
        return saltyaml.ordered(tomllib.loads(text.content))
    except tomllib.TOMLDecodeError as error:
        cause, _, place = str(error).partition(" (at line ")
        line = int(place.partition(",")[0]) if place else None
        cause = without_secrets(job.ctx, f"invalid TOML: {cause}")
        raise RenderError(cause, text.locate(line)) from None


def _mako(job: _Job, text: Text) -> Text:
    _refuse_event_data(job, text, "$%<")
    if job.ctx.catalog.withholds("Python", {text.origin: text.content}):
        return Text("", text.origin)
    from localsalt.render.mako import render

    untrusted = untrusted_in(job.ctx) if job.is_parsed else None
    return render(job.ctx, job.source._replace(text=text.content), job.variables, untrusted)


def _refuse_event_data(job: _Job, text: Text, signs_of_code: str) -> None:
    untrusted = untrusted_in(job.ctx)
    if untrusted and job.source.path is None and untrusted.is_within(text.content, signs_of_code):
        raise RenderError(
            "it holds event data, which is never run as Python", Location(text.origin)
        )


def _python(job: _Job, text: Text) -> Any:
    _refuse_event_data(job, text, "(\n'\"=;")
    result = job.ctx.catalog.run_python(job.ctx, text.content, text.origin, job.variables)
    return Text(result, text.origin) if isinstance(result, str) else result


def _stateconf(
    job: _Job, value: Any, words: list[str], parsed: Text | None
) -> tuple[Any, Text | None, dict[Any, Any]]:
    """The data, the text that it was parsed from, and the IDs as they were written."""
    from localsalt.render import stateconf

    ctx, sls = job.ctx, str(job.variables.get("sls") or "")
    folder = {"sls_dir": sls.rpartition(".")[0].replace(".", "/") or sls or "."}

    def render(text: Text, form: str, parameters: dict[str, Any]) -> tuple[Any, Text]:
        for name in ("jinja", form):
            if cause := _objection(ctx, name, []):
                raise RenderError(cause)
        rendered = _jinja(job._replace(variables=job.variables | folder | parameters), text)
        return _STAGES[form](job, rendered), rendered

    try:
        options = stateconf.parse_options(words)
        if "p" not in options.flags:
            text = _as_text(job, "stateconf", value)
            if marker := stateconf.END_MARKER.search(text.content):
                head = text._replace(content=text.content[: marker.start()])
                stateconf.rewrite(ctx, render(head, options.format, {})[0], sls, "G")
            value, parsed = render(text, options.format, stateconf.variables(ctx, sls))
        high, written = stateconf.rewrite(ctx, value, sls, options.flags)
    except RenderError as error:
        raise RenderError(error.cause, error.location or Location(job.source.origin)) from None
    return high, parsed, written


def _decrypt(job: _Job, method: str, value: Any) -> Any:
    from localsalt.secrets import decrypt

    if isinstance(value, Text):
        return Text(decrypt(job.ctx, value.content, method, value.origin), value.origin)
    return decrypt(job.ctx, value, method, job.source.origin)


_STAGES: dict[str, Callable[[_Job, Text], Any]] = {
    "jinja": _jinja,
    "yaml": _yaml,
    "json": _json,
    "toml": _toml,
    "mako": _mako,
    "py": _python,
}


def check_syntax(ctx: Context, file: SourceFile, path: str) -> None:
    """For an SLS whose variables are not known yet. Only Jinja that comes first can be checked."""
    source = read_source(file, path)
    stages = list(_stages(ctx, source, ctx.config["renderer"])) if source.text.strip() else []
    if stages and stages[0][0] == "jinja":
        from localsalt.render.jinja import Rendering

        source, options = prepare(ctx, source, is_sls=True)
        Rendering(ctx, options, {}).template(source, {})


def built_in_renderers() -> list[str]:
    """The names that a shebang can give, besides those of a tree's own renderers."""
    return [*_STAGES, *_CIPHERS, "stateconf"]
