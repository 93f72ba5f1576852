"""Lists and copies files from the state tree and from other URLs, and to and from a master."""

from __future__ import annotations

import os
import stat
from fnmatch import fnmatchcase
from typing import Any

from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.core.errors import HostError, UsageError
from localsalt.core.registry import function
from localsalt.fileserver.snapshot import Entry, normalise, parse_url
from localsalt.host import files
from localsalt.host import files as host_files  # `cp.recv` has an argument named `files`
from localsalt.modules import _checksums, _sources
from localsalt.modules._sources import Fetching, Found, in_saltenv
from localsalt.modules.file.arguments import mode_text
from localsalt.modules.file.patterns import is_selected

_LOCAL = {"gzip": "files are read on this host, so there is no transfer to compress"}


def _find(ctx: Context, url: str, how: Fetching | None = None) -> Found | None:
    """None for a file that the tree or the host lacks, as Salt has it; a failed download raises."""
    if url.startswith("salt://"):
        file = ctx.files.find(*parse_url(url, ctx.saltenv))
        return Found(url, file) if file else None
    if not _sources.is_remote(url) and not os.path.isfile(url.removeprefix("file://")):
        return None
    how = how or Fetching()
    return _sources.find_source(ctx, url, how._replace(skip_verify=not how.source_hash))


def _entries(ctx: Context, saltenv: str | None, prefix: str) -> list[Entry]:
    prefix = prefix.strip("/")
    entries = ctx.files.walk(os.path.dirname(prefix), saltenv or ctx.saltenv)
    return [entry for entry in entries if entry.path.startswith(prefix)]


def _is_in_tree(ctx: Context, path: str) -> bool:
    return str(path).startswith("salt://")


@function(pure=True)
def envs(ctx: Context) -> list[str]:
    """The configured environments."""
    return sorted(ctx.files.saltenvs)


@function(pure=True)
def list_states(ctx: Context, saltenv: str | None = None) -> list[str]:
    """The name of every SLS."""
    return ctx.files.sls_names(saltenv or ctx.saltenv)


@function(pure=True)
def list_master(ctx: Context, saltenv: str | None = None, prefix: str = "") -> list[str]:
    """The files in the state tree whose paths start with `prefix`."""
    return [entry.path for entry in _entries(ctx, saltenv, prefix) if entry.kind == "file"]


@function(pure=True)
def list_master_dirs(ctx: Context, saltenv: str | None = None, prefix: str = "") -> list[str]:
    """The folders in the state tree whose paths start with `prefix`."""
    return [entry.path for entry in _entries(ctx, saltenv, prefix) if entry.kind == "folder"]


@function(pure=True)
def list_master_symlinks(ctx: Context, saltenv: str | None = None, prefix: str = "") -> Any:
    """The symlinks in the state tree whose paths start with `prefix`, with their targets."""
    return {entry.path: entry.link for entry in _entries(ctx, saltenv, prefix) if entry.link}


def _put(ctx: Context, found: Found, dest: str, makedirs: bool, text: str | None = None) -> str:
    if dest.endswith("/") or os.path.isdir(dest):
        dest = os.path.join(dest, os.path.basename(found.url.partition("?")[0]))
    if makedirs:
        files.make_folders(os.path.dirname(dest))
    if text is None:
        files.write(dest, found.file.chunks())
    else:
        files.write(dest, text, files.Attributes(mode=0o600))  # it may hold pillar data
    ctx.forget_facts()
    return dest


def _rendered_paths(
    ctx: Context, template: str | None, variables: dict[str, Any], *paths: str
) -> list[str]:
    if not template:
        return list(paths)
    from localsalt.render.pipeline import render_template

    return [render_template(ctx, path, template, origin=path, context=variables) for path in paths]


@function(refuses=_LOCAL)
def get_file(
    ctx: Context,
    path: str,
    dest: str,
    saltenv: str | None = None,
    makedirs: bool = False,
    template: str | None = None,
    **arguments: Any,
) -> str:
    """Copy a file to `dest` and return its new path, or empty text if there is no such file.

    `template` renders the two paths, not the content: see `get_template` for that.
    """
    ctx = in_saltenv(ctx, saltenv)
    path, dest = _rendered_paths(ctx, template, arguments, path, dest)
    if (found := _find(ctx, path)) is None:
        return ""
    return _put(ctx, found, dest, makedirs) if dest else _sources.cache(ctx, found)


@function
def get_template(
    ctx: Context,
    path: str,
    dest: str,
    template: str = "jinja",
    saltenv: str | None = None,
    makedirs: bool = False,
    context: Any = None,
    **arguments: Any,
) -> str:
    """Render a file to `dest` and return its path, or empty text if there is no such file.

    Other arguments, and the mapping `context`, are the template's variables.
    """
    ctx = in_saltenv(ctx, saltenv)
    if (found := _find(ctx, path)) is None:
        return ""
    text = _sources.render(ctx, found, template, arguments | dict(context or {}))
    if dest:
        return _put(ctx, found, dest, makedirs, text)
    return _sources.store_rendered(ctx, path, text, "give dest")


def _below(ctx: Context, url: str) -> tuple[str, str, list[Entry]]:
    path, saltenv = parse_url(url, ctx.saltenv)
    return normalise(path), f"?saltenv={saltenv}", ctx.files.walk(path, saltenv)


def _empty_folders(entries: list[Entry]) -> list[str]:
    parents = {os.path.dirname(entry.path) for entry in entries}
    return [entry.path for entry in entries if entry.kind == "folder" and entry.path not in parents]


@function(refuses=_LOCAL)
def get_dir(
    ctx: Context,
    path: str,
    dest: str,
    saltenv: str | None = None,
    template: str | None = None,
    **arguments: Any,
) -> list[str]:
    """Copy a salt:// folder into the folder `dest`; returns the new paths."""
    ctx = in_saltenv(ctx, saltenv)
    path, dest = _rendered_paths(ctx, template, arguments, path, dest)
    folder, query, entries = _below(ctx, path)

    def placed(inside: str) -> str:
        return os.path.join(dest, inside.removeprefix(os.path.dirname(folder)).lstrip("/"))

    made = [placed(empty) for empty in _empty_folders(entries)]
    for empty in made:
        files.make_folders(empty)
    for entry in entries:
        if entry.kind == "file":
            made.append(
                get_file(ctx, f"salt://{entry.path}{query}", placed(entry.path), None, True)
            )
    return sorted(made)


@function
def get_url(
    ctx: Context,
    path: str,
    dest: str | None = "",
    saltenv: str | None = None,
    makedirs: bool = False,
    source_hash: str | None = None,
) -> str | bool:
    """Fetch a URL to `dest`, or by default to the cache, and return the path.

    With `dest=None`, return the content. False if the tree has no such file.
    """
    ctx = in_saltenv(ctx, saltenv)
    if (found := _find(ctx, path, Fetching(source_hash))) is None:
        return False
    if dest is None:
        content = found.file.read().decode(errors="surrogateescape")
        _sources.drop_cached(ctx, path)
        return content
    return _put(ctx, found, dest, makedirs) if dest else _sources.cache(ctx, found)


@function(pure=_is_in_tree)
def get_file_str(ctx: Context, path: str, saltenv: str | None = None) -> str | bool:
    """A file's content; False if there is no such file."""
    found = _find(in_saltenv(ctx, saltenv), path)
    return found.file.read().decode(errors="surrogateescape") if found else False


@function
def cache_file(
    ctx: Context,
    path: str,
    saltenv: str | None = None,
    source_hash: str | None = None,
    verify_ssl: bool = True,
    use_etag: bool = False,
) -> str | bool:
    """The path of a copy in the cache; False if there is no such file."""
    ctx = in_saltenv(ctx, saltenv)
    found = _find(ctx, path, Fetching(source_hash, verify_ssl=verify_ssl, use_etag=use_etag))
    return _sources.cache(ctx, found) if found else False


@function
def cache_files(ctx: Context, paths: Any, saltenv: str | None = None) -> list[str | bool]:
    """`cache_file` for a list, or for paths with commas between them."""
    listed = paths.split(",") if isinstance(paths, str) else as_list(paths)
    return [cache_file(ctx, str(path), saltenv) for path in listed]


@function
def cache_dir(
    ctx: Context,
    path: str,
    saltenv: str | None = None,
    include_empty: bool = False,
    include_pat: Any = None,
    exclude_pat: Any = None,
) -> list[str | bool]:
    """`cache_file` for each file below a salt:// folder that the patterns select."""
    ctx = in_saltenv(ctx, saltenv)
    _, query, entries = _below(ctx, path)
    cached = [
        cache_file(ctx, f"salt://{entry.path}{query}")
        for entry in entries
        if entry.kind == "file" and is_selected(entry.path, include_pat, exclude_pat)
    ]
    for empty in _empty_folders(entries) if include_empty else ():
        files.make_folders(folder := _sources.cache_path(ctx, f"salt://{empty}{query}"))
        cached.append(folder)
    return cached


@function
def cache_master(ctx: Context, saltenv: str | None = None) -> list[str | bool]:
    """`cache_file` for the whole state tree."""
    return cache_dir(ctx, "salt://", saltenv)


@function
def cache_dest(ctx: Context, url: str, saltenv: str | None = None) -> str:
    """Where the cache keeps, or would keep, a URL."""
    if not _sources.is_cacheable(url):
        return url.removeprefix("file://")
    return _sources.cache_path(in_saltenv(ctx, saltenv), url)


@function
def is_cached(ctx: Context, path: str, saltenv: str | None = None) -> str:
    """The path of a URL's copy in the cache; empty text if it has none."""
    copy = cache_dest(ctx, path, saltenv)
    return copy if _sources.is_cacheable(path) and os.path.isfile(copy) else ""


@function(pure=_is_in_tree)
def hash_file(ctx: Context, path: str, saltenv: str | None = None) -> Any:
    """A file's checksum, by the option `hash_type`; something empty if there is no such file."""
    if (found := _find(in_saltenv(ctx, saltenv), path)) is None:
        return "" if path.startswith("salt://") else {}
    kind = ctx.config["hash_type"]
    return {"hash_type": kind, "hsum": _checksums.digest_of(found.file.chunks(), kind)}


@function(pure=_is_in_tree)
def stat_file(ctx: Context, path: str, saltenv: str | None = None, octal: bool = True) -> Any:
    """A file's mode as text, or without `octal` as `st_mode`; null if there is no such file."""
    if (found := _find(in_saltenv(ctx, saltenv), path)) is None:
        return None
    return mode_text(found.file.mode) if octal else stat.S_IFREG | found.file.mode


def _absolute(path: Any) -> str:
    if not os.path.isabs(str(path)):
        raise UsageError(f"{path!r} is not an absolute path")
    return str(path)


@function
def recv(ctx: Context, files: Any, dest: str) -> dict[str, bool]:
    """Write what `salt-cp` sends: `files` maps each file's path on the master to its content.

    `dest` is a folder that exists, or for one file its new path.
    """
    if not isinstance(files, dict) or not all(isinstance(it, str | bytes) for it in files.values()):
        raise UsageError("`files` must map paths to their content")
    if os.path.isdir(_absolute(dest)):
        paths = [os.path.join(dest, os.path.basename(str(source))) for source in files]
    elif len(files) == 1 and not dest.endswith("/"):
        paths = [dest]
    else:
        raise HostError(f"there is no folder {dest}")
    if len(set(paths)) < len(paths):
        raise UsageError(f"two of the files would have the same name in {dest}")
    for path, content in zip(paths, files.values(), strict=True):
        host_files.write(path, content)
    ctx.forget_facts()
    return dict.fromkeys(paths, True)


@function
def recv_chunked(
    ctx: Context,
    dest: str,
    chunk: Any,
    append: bool = False,
    compressed: bool = True,
    mode: int | None = None,
) -> bool:
    """Write one piece that `salt-cp --chunked` sends, in base64, and make any missing folders.

    The first piece replaces the file and sets its `mode`. A `chunk` of null makes a folder.
    """
    dest = _absolute(dest)
    if chunk is None:
        files.make_folders(dest)
    elif append:
        files.append(dest, _unpacked(chunk, compressed))
    else:
        content = _unpacked(chunk, compressed)
        files.make_folders(os.path.dirname(dest))
        files.write(dest, content, files.Attributes(mode=mode))
    ctx.forget_facts()
    return True


def _unpacked(chunk: Any, compressed: bool) -> bytes:
    import base64
    import gzip
    import zlib

    try:
        content = base64.b64decode(chunk, validate=True)
        return gzip.decompress(content) if compressed else content
    except (TypeError, ValueError, OSError, EOFError, zlib.error) as error:
        raise UsageError(f"the chunk cannot be read: {error}") from None


@function(needs_live=True)
def push(
    ctx: Context,
    path: str,
    keep_symlinks: bool = False,
    upload_path: str | None = None,
    remove_source: bool = False,
) -> bool:
    """Send a file, unmasked, to `minions/ID/files` in the cache of a master that has `file_recv`.

    It is stored by its real path, with `keep_symlinks` by `path`, or else as `upload_path`.
    """
    from localsalt.bus.master.failover import attached_channel
    from localsalt.bus.master.uploads import upload

    path = _absolute(path) if keep_symlinks else os.path.realpath(_absolute(path))
    if not os.path.isfile(path):
        raise HostError(f"there is no file {path}")
    name = str(upload_path or path)
    if ".." in name.split("/"):
        raise UsageError(f"{name!r} cannot be a path on the master: it holds `..`")
    upload(attached_channel(ctx), path, name)
    if remove_source:
        files.unlink(path)
        ctx.forget_facts()
    return True


@function(needs_live=True)
def push_dir(
    ctx: Context, path: str, glob: str | None = None, upload_path: str | None = None
) -> bool:
    """`cp.push` for each file below a folder whose name matches `glob`; false if there is none."""
    top = os.path.realpath(_absolute(path))
    if not os.path.isdir(top):
        return push(ctx, top, upload_path=upload_path)
    below = [os.path.join(folder, name) for folder, _, names in os.walk(top) for name in names]
    matching = [it for it in below if fnmatchcase(os.path.basename(it), str(glob or "*"))]
    chosen = sorted(filter(os.path.isfile, matching))  # not sockets, or links to nothing
    for file in chosen:
        renamed = f"{upload_path}/{os.path.relpath(file, top)}" if upload_path else None
        push(ctx, file, upload_path=renamed)
    return bool(chosen)
