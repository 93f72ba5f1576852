"""Salt's loaders, clients and renderers, which users' code builds where it has no `__salt__`.

Whatever options they are given, they stand for this host in this run.
"""

from __future__ import annotations

import io
import sys
from collections.abc import Callable, Mapping
from typing import Any

from localsalt.core.data import as_list
from localsalt.engine.compat.dunders import DUNDERS, RUNNERS, current, raising_as_salt

BUILT_IN_RENDERERS = ("jinja", "mako", "yaml", "json", "toml", "gpg")


def giving(dunder: Any) -> Callable[..., Any]:
    """A loader that returns `dunder`."""
    return lambda *args, **kwargs: dunder


def grains(*args: Any, **kwargs: Any) -> dict[str, Any]:
    """A copy of the host's grains."""
    return dict(current().ctx.grains)


def utils(*args: Any, **kwargs: Any) -> Any:
    """The `__utils__` of the calling module."""
    return sys._getframe(1).f_globals["__utils__"]


def minion_config(path: str | None = None, *args: Any, **kwargs: Any) -> dict[str, Any]:
    """The host's options, with those in the file at `path` over them."""
    from localsalt.core.config.load import read_mapping

    options = current().options
    # Reading these two would compile the pillar, which may be what is calling.
    found = {key: options[key] for key in options if key not in ("grains", "pillar")}
    with raising_as_salt():
        return found | (read_mapping(str(path)) if path else {})


class Caller:
    """`salt.client.Caller`: calls an execution function on this host."""

    def __init__(self, c_path: str | None = None, mopts: Any = None) -> None:
        self.opts = DUNDERS["__opts__"]

    def cmd(self, fun: str, *args: Any, **kwargs: Any) -> Any:
        return DUNDERS["__salt__"][fun](*args, **kwargs)

    function = cmd


class RunnerClient:
    """`salt.runner.RunnerClient`: calls a runner that needs no master."""

    def __init__(self, opts: Any = None) -> None:
        self.opts, self.functions = opts, RUNNERS

    def cmd(
        self, fun: str, arg: Any = None, pub_data: Any = None, kwarg: Any = None, **options: Any
    ) -> Any:
        in_full = bool(options.get("full_return"))
        args = list(arg) if isinstance(arg, tuple) else as_list(arg)
        return DUNDERS["__salt__"]["saltutil.runner"](fun, args, kwarg, in_full)


def renderer(name: str) -> Callable[..., Any]:
    """The `render` function of `salt.renderers.NAME`. Text comes back as a stream, as in Salt."""

    def render(given: Any, saltenv: str = "base", sls: str = "", **options: Any) -> Any:
        from localsalt.render.pipeline import render_document, render_template
        from localsalt.render.syntax import Source
        from localsalt.secrets import decrypt

        ctx = current().ctx._replace(saltenv=saltenv)
        origin = str(options.get("tmplpath") or "<string>")
        content = given.read() if hasattr(given, "read") else given
        with raising_as_salt():
            if name == "gpg":
                return decrypt(ctx, content, name, origin)
            if name in ("jinja", "mako"):
                variables = {"sls": sls, **(options.get("context") or {})}
                text = render_template(ctx, content, name, origin=origin, context=variables)
                return io.StringIO(text)
            if content.startswith("#!"):  # it names the renderer that is calling
                content = "\n" + content.partition("\n")[2]
            return render_document(ctx, Source(content, origin), {}, name).data

    return render


RENDERERS: Mapping[str, Callable[..., Any]] = {name: renderer(name) for name in BUILT_IN_RENDERERS}
# `salt.syspaths`, as Salt's packages for Linux have them.
PATHS = {
    "ROOT_DIR": "/",
    "CONFIG_DIR": "/etc/salt",
    "CACHE_DIR": "/var/cache/salt",
    "LOGS_DIR": "/var/log/salt",
    "SOCK_DIR": "/var/run/salt",
    "PIDFILE_DIR": "/var/run",
    "SRV_ROOT_DIR": "/srv",
    "BASE_FILE_ROOTS_DIR": "/srv/salt",
    "BASE_PILLAR_ROOTS_DIR": "/srv/pillar",
}
