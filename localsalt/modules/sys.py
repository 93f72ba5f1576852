"""What functions and states there are, and how to call them."""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import LocalsaltError
from localsalt.core.registry import Function, Kind, function, functions_of


def _matching(ctx: Context, kind: Kind, patterns: tuple[Any, ...]) -> dict[str, Function]:
    """Each pattern is a module, a function or a glob; none means all."""
    found = {}
    for pattern in map(str, patterns or ("*",)):
        module_glob, _, function_glob = pattern.partition(".")
        for module in _modules(ctx, kind, (module_glob,)):
            for name, entry in ctx.catalog.functions_of(ctx, kind, module).items():
                if fnmatchcase(name, function_glob or "*"):
                    found[f"{module}.{name}"] = entry
    return dict(sorted(found.items()))


def _modules(ctx: Context, kind: Kind, patterns: tuple[Any, ...]) -> list[str]:
    if not (patterns and all(_is_built_in(kind, str(pattern)) for pattern in patterns)):
        _open_the_tree(ctx)
    names = ctx.catalog.module_names(ctx, kind)
    return [name for name in names if any(fnmatchcase(name, str(p)) for p in patterns or ("*",))]


def _is_built_in(kind: Kind, module: str) -> bool:
    return module.isidentifier() and bool(functions_of(kind, module))


def _open_the_tree(ctx: Context) -> None:
    """A tree in Git, with its modules and pinned extensions, counts only once it is open."""
    try:
        _ = ctx.sources
    except LocalsaltError as error:
        ctx.warn(f"the tree's own modules are left out: {error}")


def _heading(entry: Function) -> str:
    signature = entry.signature
    shown = [
        f"{name}={signature.defaults[name]!r}" if name in signature.defaults else name
        for name in signature.parameters
    ]
    shown += ["..."] if signature.any_positional or signature.any_keywords else []
    return f"{entry.name}({', '.join(shown)})"


def _doc(entry: Function) -> str:
    refused = f"\n\nNot supported: {', '.join(entry.refuses)}." if entry.refuses else ""
    return f"{_heading(entry)}\n\n{entry.doc}{refused}"


def _state_doc(entry: Function) -> str:
    from localsalt.modules import _manual

    module, _, short = entry.name.partition(".")
    if functions_of("states", module).get(short) is not entry:  # a user's own
        return _doc(entry)
    return f"{_heading(entry)}\n\n{_manual.as_text(entry)}"


def _argspec(entry: Function) -> dict[str, Any]:
    signature = entry.signature
    required = [name for name in signature.parameters if name not in signature.defaults]
    return {
        "args": [*required, *signature.defaults] or None,
        "defaults": list(signature.defaults.values()) or None,
        "varargs": signature.any_positional or None,
        "kwargs": signature.any_keywords or None,
    }


@function
def doc(ctx: Context, *patterns: Any) -> dict[str, str]:
    """The manual of functions, by module, name or glob."""
    return {name: _doc(entry) for name, entry in _matching(ctx, "modules", patterns).items()}


@function
def state_doc(ctx: Context, *patterns: Any) -> dict[str, str]:
    """The manual of states, by module, name or glob."""
    return {name: _state_doc(entry) for name, entry in _matching(ctx, "states", patterns).items()}


@function(pure=True)
def list_functions(ctx: Context, *patterns: Any) -> list[str]:
    """The names of functions, by module, name or glob."""
    return list(_matching(ctx, "modules", patterns))


@function(pure=True)
def list_state_functions(ctx: Context, *patterns: Any) -> list[str]:
    """The names of states, by module, name or glob."""
    return list(_matching(ctx, "states", patterns))


@function(pure=True)
def list_modules(ctx: Context, *patterns: Any) -> list[str]:
    """The names of execution modules."""
    return _modules(ctx, "modules", patterns)


@function(pure=True)
def list_state_modules(ctx: Context, *patterns: Any) -> list[str]:
    """The names of state modules."""
    return _modules(ctx, "states", patterns)


@function
def argspec(ctx: Context, module: str = "*") -> dict[str, Any]:
    """The arguments of functions, with their defaults."""
    return {name: _argspec(entry) for name, entry in _matching(ctx, "modules", (module,)).items()}


@function
def state_argspec(ctx: Context, module: str = "*") -> dict[str, Any]:
    """The arguments of states, with their defaults."""
    return {name: _argspec(entry) for name, entry in _matching(ctx, "states", (module,)).items()}


@function
def reload_modules(ctx: Context) -> bool:
    """Load users' own modules again."""
    ctx.catalog.reload()
    return True


def _chosen(names: Iterable[str], patterns: tuple[Any, ...]) -> list[str]:
    """Those of the dotted `names` that a pattern matches, as a whole or by their module."""
    globs = [glob for pattern in patterns or ("*",) for glob in (str(pattern), f"{pattern}.*")]
    return sorted({name for name in names if any(fnmatchcase(name, glob) for glob in globs)})


@function
def list_runner_functions(ctx: Context, *patterns: Any) -> list[str]:
    """The names of the runners that work with no master, by module, name or glob."""
    from localsalt.modules._publishing import BUILT_IN_RUNNERS

    return _chosen([*BUILT_IN_RUNNERS, *ctx.catalog.plugin_functions(ctx, "runners")], patterns)


@function
def list_runners(ctx: Context, *patterns: Any) -> list[str]:
    """The names of the modules that `sys.list_runner_functions` finds."""
    return sorted({name.partition(".")[0] for name in list_runner_functions(ctx, *patterns)})


@function
def runner_doc(ctx: Context, *patterns: Any) -> dict[str, str]:
    """The manual of users' own runners, by module, name or glob."""
    found = ctx.catalog.plugin_functions(ctx, "runners")
    return {name: _doc(found[name]) for name in _chosen(found, patterns)}


@function
def list_renderers(ctx: Context, *patterns: Any) -> list[str]:
    """The names of renderers, by name or glob."""
    from localsalt.render.pipeline import built_in_renderers

    return _chosen([*built_in_renderers(), *ctx.catalog.plugin_names(ctx, "renderers")], patterns)


@function
def list_returner_functions(ctx: Context, *patterns: Any) -> list[str]:
    """The names of returners' functions, by module, name or glob."""
    from localsalt.engine.returners import BUILT_IN

    ours = [f"{name}.returner" for name in BUILT_IN]
    return _chosen([*ours, *ctx.catalog.plugin_functions(ctx, "returners")], patterns)


@function
def list_returners(ctx: Context, *patterns: Any) -> list[str]:
    """The names of returners, by name or glob."""
    return sorted({name.partition(".")[0] for name in list_returner_functions(ctx, *patterns)})
