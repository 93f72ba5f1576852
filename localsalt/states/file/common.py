"""What several file states share."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from localsalt.core.context import Context, Key
from localsalt.core.data import MISSING, as_list, traverse
from localsalt.core.errors import HostError, UsageError
from localsalt.core.outcome import Failed, Pending
from localsalt.core.registry import FOR_OTHER_SYSTEMS
from localsalt.core.traits import Attributes, Managed, Presence
from localsalt.core.tuples import NamedTuple
from localsalt.host import accounts, files
from localsalt.modules.file.arguments import Permissions, absolute, parse_mode

WINDOWS = dict.fromkeys(
    ("win_owner", "win_perms", "win_deny_perms", "win_inheritance", "win_perms_reset"),
    FOR_OTHER_SYSTEMS,
)
SIGNATURES = dict.fromkeys(
    (
        *("signature", "source_hash_sig", "signed_by_any", "signed_by_all"),
        *("keyring", "gnupghome", "sig_backend"),
    ),
    "a folder has no signature; use file.managed or archive.extracted",
)

_ACCUMULATORS: Key[dict[str, Accumulator]] = Key("the accumulators of a file")


class Templating(NamedTuple):
    """How a text is rendered.

    Arguments:
        template: The engine that renders the content, such as `jinja`. Without it, the content is
            used as it is.
        context: A mapping of variables for the template. They win over `defaults`.
        defaults: A mapping of variables for the template.
    """

    template: str | None = None
    context: Any = None
    defaults: Any = None

    def variables(self) -> dict[str, Any]:
        for key, value in (("context", self.context), ("defaults", self.defaults)):
            if value and not isinstance(value, Mapping):
                raise UsageError(f"{key} must be a mapping, not {type(value).__name__}")
        return {**(self.defaults or {}), **(self.context or {})}


class Accumulator(NamedTuple):
    """What the `file.accumulated` states of one name have collected for one file."""

    texts: list[Any]
    dependants: set[str]


def named_node(ctx: Context, name: str) -> list[Managed]:
    """Its mode, owner and presence, and the target of a link."""
    return [Attributes(name)]


def named_path(ctx: Context, name: str) -> list[Managed]:
    """Whether anything is at the path."""
    return [Presence(name)]


def target_path(name: str) -> str:
    """The path for a `content` function. A `~` stays: only the host may expand it."""
    return name if name.startswith("~") else absolute(name)


def accumulators(ctx: Context, path: str) -> dict[str, Accumulator]:
    return ctx.once(_ACCUMULATORS, dict, path)


def accumulator_variables(ctx: Context, path: str) -> dict[str, Any]:
    found = ctx.run.cache.get(_ACCUMULATORS, path)
    return {"accumulator": {name: entry.texts for name, entry in found.items()}} if found else {}


def ensure_parent(path: str, makedirs: bool, permissions: Permissions | None = None) -> None:
    parent = os.path.dirname(path)
    if os.path.isdir(parent):
        return
    if not makedirs:
        raise HostError(f"the folder {parent} does not exist; create it first or set makedirs")
    files.make_folders(parent, permissions.attributes() if permissions else files.KEEP)


def folder_path(path: str) -> str:
    return path.rstrip("/") or "/"


def folder_mode(dir_mode: Any, file_mode: int | None) -> int | None:
    """Unless it is given, whoever may do anything with a file may enter its new folders."""
    given = parse_mode(dir_mode)
    if given is not None or file_mode is None:
        return given
    return file_mode & 0o777 | sum(1 << shift for shift in (0, 3, 6) if file_mode >> shift & 7)


def with_default_owner(permissions: Permissions, like: os.stat_result | None = None) -> Permissions:
    """What is not given is taken from `like`, or else is the running user and the user's group."""
    user, group, mode = permissions
    if user is None:
        user = accounts.user_name(like.st_uid if like else os.geteuid())
    if group is None and like:
        group = accounts.group_name(like.st_gid)
    elif group is None:
        uid = accounts.find_uid(user)
        known = uid is not None and accounts.user_name(uid) != uid
        group = accounts.group_name(accounts.user(user).pw_gid if known else os.getegid())
    return Permissions(user, group, mode)


def pillar_value(ctx: Context, key: str | None) -> Any:
    if (value := traverse(ctx.pillar, key, MISSING)) is MISSING:
        raise UsageError(f"there is no pillar {key!r}")
    return value


def when_present(lack: HostError, action: str) -> Pending:
    """Fails for a lack that, in a dry run, an earlier state may be about to mend."""
    return Pending({}, lambda: Failed(str(lack)), action)


def text_pieces(ctx: Context, path: str, value: Any) -> list[str]:
    pieces = as_list(value)
    if any(isinstance(piece, Mapping) for piece in pieces):
        ctx.warn(f"the text for {path} holds a mapping: quote a line that has `: `, or serialize")
    return [str(piece) for piece in pieces]


def as_lines(pieces: list[str]) -> str:
    return "".join(f"{line}\n" for piece in pieces for line in piece.splitlines())
