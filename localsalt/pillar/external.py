"""The entries of `ext_pillar` other than Git."""

from __future__ import annotations

import os
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from localsalt.core import data, saltyaml, targeting
from localsalt.core.context import Context
from localsalt.core.errors import PillarError, suggestion
from localsalt.fileserver.roots import DiskFile, Folder, disk_file
from localsalt.render.pipeline import render_sls


def external_pillar(ctx: Context, name: str, argument: Any, so_far: dict[str, Any]) -> Any:
    args = (
        [] if isinstance(argument, dict) else argument if isinstance(argument, list) else [argument]
    )
    kwargs = argument if isinstance(argument, dict) else {}
    if users_own := ctx.catalog.ext_pillar(ctx, name):
        return users_own(ctx.config.id, so_far, *args, **kwargs)
    if name not in _SOURCES:
        if extension := ctx.catalog.plugin(ctx, "pillar", f"{name}.ext_pillar"):
            return extension(ctx, ctx.config.id, so_far, *args, **kwargs)
        raise PillarError(f"this source is not supported{suggestion(name, [*_SOURCES, 'git'])}")
    return _SOURCES[name](ctx, *args, **kwargs)


def is_built_in(name: str) -> bool:
    return name == "git" or name in _SOURCES


def _from_command(ctx: Context, command: str) -> str:
    import shlex

    argv = [word.replace("%s", ctx.config.id) for word in shlex.split(command)]
    done = ctx.call("cmd.run_all", argv, timeout=ctx.config.settings.fetch_timeout)
    if done["retcode"]:
        raise PillarError(f"`{command}` failed with status {done['retcode']}: {done['stderr']}")
    return str(done["stdout"])


def _cmd_yaml(ctx: Context, command: str) -> Any:
    return saltyaml.load(_from_command(ctx, command), f"the output of `{command}`")


def _cmd_json(ctx: Context, command: str) -> Any:
    import json

    try:
        return json.loads(_from_command(ctx, command))
    except ValueError as error:
        raise PillarError(f"the output of `{command}` is not JSON: {error}") from None


def _file_tree(
    ctx: Context,
    root_dir: str,
    follow_dir_links: bool = False,
    keep_newline: bool | list[str] = False,
    template: bool = False,
    render_default: str | None = None,
    debug: bool = False,  # only ever added log lines
) -> Mapping[Any, Any]:
    if render_default:
        ctx = ctx._replace(config=ctx.config.overridden(renderer=render_default))
    found: dict[str, Any] = {}
    for top in _file_tree_folders(ctx, root_dir):
        skipped: tuple[str, ...] = ()
        for entry in sorted(Folder(top).walk("")):
            if entry.kind == "dangling" or entry.path.startswith(skipped):
                continue
            value: Any = {}
            if source := disk_file(os.path.join(top, entry.path)):
                value = _file_value(ctx, source, entry.path, keep_newline, template)
            elif entry.link and not follow_dir_links:
                skipped += (f"{entry.path}/",)
            for key in reversed(entry.path.split("/")):
                value = {key: value}
            data.update(found, value)
    return found


def _file_tree_folders(ctx: Context, root_dir: str) -> list[str]:
    roots = [root_dir]
    if not os.path.isabs(root_dir):
        bases = ctx.config["pillar_roots"].get(ctx.config["pillarenv"])
        if not bases:
            raise PillarError("a relative root_dir needs a pillarenv that pillar_roots has")
        roots = [os.path.join(base, root_dir) for base in data.as_list(bases)]
    groups = _own_nodegroups(ctx)
    below = [*(f"nodegroups/{name}" for name in groups), f"hosts/{ctx.config.id}"]
    return [os.path.join(root, folder) for root in roots for folder in below]


def _file_value(
    ctx: Context, source: DiskFile, path: str, keep_newline: bool | list[str], template: bool
) -> Any:
    value = render_sls(ctx, source, path, "").data if template else source.read()
    if isinstance(value, bytes):
        try:
            value = value.decode()
        except UnicodeDecodeError:
            return value
    patterns = ["*"] if keep_newline is True else keep_newline or []
    if isinstance(value, str) and not any(fnmatchcase(path, str(glob)) for glob in patterns):
        return value.removesuffix("\n")
    return value


def _stack(ctx: Context, *always: Any, **chosen: Any) -> Mapping[Any, Any]:
    from localsalt.pillar.stack import stacked_pillar

    return stacked_pillar(ctx, *always, **chosen)


def _nodegroups(ctx: Context, pillar_name: str | None = None) -> Mapping[Any, Any]:
    return {pillar_name or "nodegroups": _own_nodegroups(ctx)}


def _own_nodegroups(ctx: Context) -> list[str]:
    return [name for name in ctx.config["nodegroups"] if targeting.matches(ctx, name, "nodegroup")]


def _gpg(ctx: Context, *ignored: Any) -> Mapping[Any, Any]:
    """Salt's way to decrypt the sources before it; here the whole pillar always is."""
    return {}


_SOURCES: dict[str, Any] = {
    "cmd_yaml": _cmd_yaml,
    "cmd_json": _cmd_json,
    "file_tree": _file_tree,
    "gpg": _gpg,
    "nodegroups": _nodegroups,
    "stack": _stack,
}
