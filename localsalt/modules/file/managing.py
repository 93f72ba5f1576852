"""The steps of file.managed as functions, from which users' own states are often built."""

from __future__ import annotations

import os
from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import HostError, LocalsaltError, SourceError, UsageError, describe
from localsalt.core.outcome import Changes
from localsalt.core.redact import without_credentials
from localsalt.core.registry import function
from localsalt.fileserver.roots import disk_file
from localsalt.host import accounts, files
from localsalt.modules import _checksums, _sources
from localsalt.modules._sources import Fetching
from localsalt.modules.file import backups, diffs, flags
from localsalt.modules.file.arguments import Permissions, absolute, mode_text, parse_mode
from localsalt.modules.file.diffs import Content

_STATE_ONLY = """
signature source_hash_sig signed_by_any signed_by_all keyring gnupghome sig_backend seuser serole
setype serange ignore_ordering ignore_whitespace ignore_comment_characters new_file_diff keep_mode
"""
_REFUSED = dict.fromkeys(_STATE_ONLY.split(), "use the state file.managed")


def _fetched(
    ctx: Context, source: Any, fetching: Fetching, template: str | None, variables: dict[str, Any]
) -> Content:
    found = _sources.find_source(ctx, source, fetching)
    if not template:
        return found.file
    known = variables | {"source": without_credentials(found.url)}
    return _sources.render(ctx, found, template, known).encode(errors="surrogateescape")


def _variables(name: str, permissions: Permissions, *layers: Any) -> dict[str, Any]:
    user, group, mode = permissions
    known = {"name": name, "user": user, "group": group, "mode": mode and mode_text(mode)}
    return known | {key: value for layer in layers for key, value in dict(layer or {}).items()}


def _content(
    ctx: Context, contents: Any, sfn: str, source: Any, source_sum: Any, fetching: Fetching
) -> Content | None:
    """From the first that is given: `contents`, the copy `sfn`, or `source`."""
    if contents is not None:
        return contents if isinstance(contents, bytes) else os.fsencode(str(contents))
    if sfn and (copy := disk_file(sfn)):
        return copy
    if sfn and not source:
        raise SourceError(f"{sfn} is not a file on this host")
    if source and (digest := dict(source_sum or {}).get("hsum")):
        fetching = fetching._replace(source_hash=digest)
    return _sources.find_source(ctx, source, fetching).file if source else None


def _differences(
    ctx: Context, path: str, content: Content | None, permissions: Permissions, attrs: str | None
) -> Changes:
    status, old = files.status(path), disk_file(files.resolve(path))
    if status is None:
        return {"newfile": path}
    changes = permissions.differences(ctx, status)
    if attrs and flags.differ(path, attrs):
        changes["attrs"] = attrs
    if content is None or _sources.holds(path, content, status):
        return changes
    if old is None:
        raise HostError(f"{path} is not a regular file")
    return {"diff": diffs.content_diff(ctx, old, content), **changes}


def _result(name: str, ret: Any) -> dict[str, Any]:
    """The caller's state result, which is added to; or a new one."""
    return ret or {"name": name, "changes": {}, "comment": "", "result": True}


@function(refuses=_REFUSED)
def get_managed(
    ctx: Context,
    name: str,
    template: str | None,
    source: Any,
    source_hash: str | None,
    source_hash_name: str | None,
    user: Any,
    group: Any,
    mode: Any,
    attrs: str | None,
    saltenv: str | None,
    context: Any,
    defaults: Any,
    skip_verify: bool = False,
    verify_ssl: bool = True,
    use_etag: bool = False,
    **variables: Any,
) -> list[Any]:
    """Fetch and render a source. Returns the path of a copy, its checksum, and any error's text."""
    if not source:
        return ["", {}, ""]
    ctx, kind = _sources.in_saltenv(ctx, saltenv), ctx.config["hash_type"]
    fetching = Fetching(source_hash, source_hash_name, skip_verify, verify_ssl, use_etag)
    known = _variables(name, Permissions.given(user, group, mode), variables, defaults, context)
    try:
        if template:
            content = diffs.bytes_of(_fetched(ctx, source, fetching, template, known))
            text = content.decode(errors="surrogateescape")
            path = _sources.store_rendered(ctx, name, text, "use the state file.managed")
        else:
            path = _sources.cache(ctx, _sources.find_source(ctx, source, fetching))
    except LocalsaltError as error:
        return ["", {}, describe(error)]
    digest = _checksums.digest_of(files.read_chunks(path), kind)
    return [path, {"hash_type": kind, "hsum": digest}, ""]


@function(refuses=_REFUSED)
def check_file_meta(
    ctx: Context,
    name: str,
    sfn: str,
    source: Any,
    source_sum: Any,
    user: Any,
    group: Any,
    mode: Any,
    attrs: str | None,
    saltenv: str | None,
    contents: Any = None,
    verify_ssl: bool = True,
) -> Changes:
    """How a file differs from `contents`, the copy `sfn` or `source`, and in owner and mode."""
    ctx = _sources.in_saltenv(ctx, saltenv)
    content = _content(ctx, contents, sfn, source, source_sum, Fetching(verify_ssl=verify_ssl))
    return _differences(ctx, absolute(name), content, Permissions.given(user, group, mode), attrs)


@function(refuses=_REFUSED)
def check_managed_changes(
    ctx: Context,
    name: str,
    source: Any,
    source_hash: str | None,
    source_hash_name: str | None,
    user: Any,
    group: Any,
    mode: Any,
    attrs: str | None,
    template: str | None,
    context: Any,
    defaults: Any,
    saltenv: str | None,
    contents: Any = None,
    skip_verify: bool = False,
    verify_ssl: bool = True,
    **variables: Any,
) -> Changes:
    """The changes that a dry run of file.managed would predict."""
    ctx, permissions = _sources.in_saltenv(ctx, saltenv), Permissions.given(user, group, mode)
    fetching = Fetching(source_hash, source_hash_name, skip_verify, verify_ssl)
    content = _content(ctx, contents, "", None, None, fetching)
    if content is None and source:
        known = _variables(name, permissions, variables, defaults, context)
        content = _fetched(ctx, source, fetching, template, known)
    return _differences(ctx, absolute(name), content, permissions, attrs)


@function(refuses=_REFUSED)
def check_perms(
    ctx: Context,
    name: str,
    ret: Any,
    user: Any,
    group: Any,
    mode: Any,
    attrs: str | None = None,
    follow_symlinks: bool = False,
) -> list[Any]:
    """Set a file's owner and mode, unless the run is dry.

    Returns the state result `ret` with the changes, and the owner and mode that the file had.
    """
    path, result = absolute(name), _result(name, ret)
    permissions = Permissions.given(user, group, mode)
    if (status := files.status(path, follow_symlinks)) is None:
        raise HostError(f"{path} does not exist")
    changes = permissions.differences(ctx, status)
    if attrs and flags.differ(path, attrs):
        changes["attrs"] = {"old": flags.letters_of(path), "new": attrs}
    if changes and ctx.test:
        result["result"] = None
    elif changes:
        files.set_attributes(path, permissions.attributes(), follow_symlinks)
        if attrs:
            flags.assign(path, attrs)
        ctx.forget_facts()
    result["changes"].update(changes)
    before = {
        "luser": accounts.user_name(status.st_uid),
        "lgroup": accounts.group_name(status.st_gid),
        "lmode": mode_text(status.st_mode),
    }
    return [result, before]


@function(refuses=_REFUSED)
def manage_file(
    ctx: Context,
    name: str,
    sfn: str,
    ret: Any,
    source: Any,
    source_sum: Any,
    user: Any,
    group: Any,
    mode: Any,
    attrs: str | None,
    saltenv: str | None,
    backup: Any,
    makedirs: bool = False,
    template: str | None = None,
    show_changes: bool = True,
    contents: Any = None,
    dir_mode: Any = None,
    follow_symlinks: bool = True,
    skip_verify: bool = False,
    *,
    verify_ssl: bool = True,
    use_etag: bool = False,
) -> dict[str, Any]:
    """Give a file `contents`, or else the content of the copy `sfn` or of `source`.

    Returns the state result `ret` with the changes. A dry run only predicts them. A `template`
    must have been rendered to `sfn` by `file.get_managed`.
    """
    ctx, path, result = _sources.in_saltenv(ctx, saltenv), absolute(name), _result(name, ret)
    if template and contents is None and not (sfn and os.path.isfile(sfn)):
        raise UsageError(f"render the template of {path} with file.get_managed, and give it as sfn")
    permissions = Permissions.given(user, group, mode)
    fetching = Fetching(skip_verify=skip_verify, verify_ssl=verify_ssl, use_etag=use_etag)
    content = _content(ctx, contents, sfn, source, source_sum, fetching)
    changes = _differences(ctx, path, content, permissions, attrs)
    if "diff" in changes and not show_changes:
        changes["diff"] = diffs.HIDDEN
    if not changes:
        return result | {"comment": f"File {path} is in the correct state"}
    if ctx.test:
        result["changes"].update(changes)
        return result | {"result": None, "comment": f"Would update {path}"}
    if makedirs:
        folders = permissions._replace(mode=parse_mode(dir_mode))
        files.make_folders(os.path.dirname(path), folders.attributes())
    if changes.keys() & {"newfile", "diff"}:
        backups.back_up(ctx, path, backup)
        content = b"" if content is None else content
        chunks = content if isinstance(content, bytes) else content.chunks()
        files.write(path, chunks, permissions.attributes(), follow_symlinks)
    else:
        files.set_attributes(path, permissions.attributes(), follow_symlinks)
    if attrs:
        flags.assign(path, attrs)
    ctx.forget_facts()
    result["changes"].update(_as_new(path, permissions) if "newfile" in changes else changes)
    return result | {"comment": f"File {path} updated"}


def _as_new(path: str, permissions: Permissions) -> Changes:
    """Salt reports how a new file differs from the private one that it starts out with."""
    status = os.stat(path)
    changes: Changes = {"diff": "New file"}
    if status.st_uid != os.geteuid():
        changes["user"] = permissions.user
    if permissions.group is not None and status.st_gid != os.getegid():
        changes["group"] = permissions.group
    if mode_text(status.st_mode) != "0600":
        changes["mode"] = mode_text(status.st_mode)
    return changes
