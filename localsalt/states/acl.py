"""POSIX access control lists.

Arguments:
    name: The path.
    acl_name: The user or group that the entry is for. Without it, the entry is the owner's.
    acl_names: A list of the users or groups that the entries are for.
    perms: The permissions, such as `rw` or `rwX`.
    force: Remove all other entries whenever one has to be set.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.core.errors import HostError
from localsalt.core.outcome import Changes, Converged, Failed, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.host import accounts
from localsalt.modules import acl


class Scope(NamedTuple):
    """Which kind of entry, and on which paths.

    Arguments:
        acl_type: `user`, `group`, `mask` or `other`. With `default:` or `d:` before it, it means
            the entry that a folder hands down.
        recurse: Also cover everything in the folder.
    """

    acl_type: str
    recurse: bool = False

    def held(self, path: str, who: str) -> Iterator[tuple[int | None, bool]]:
        """For `path` and each below it: the permissions of `who`, and whether it is a folder."""
        kind, default = acl.parse_type(self.acl_type)
        number = (accounts.find_uid if kind == "user" else accounts.find_gid)(who) if who else None
        if not os.path.exists(path) or (who and number is None):
            yield None, False
            return
        for each, status in acl.covered(path, self.recurse):
            is_folder = stat.S_ISDIR(status.st_mode)
            if is_folder or not default or each == path:
                yield acl.read(each, default).get((kind, number)), is_folder

    def grants(self, path: str, who: str, perms: str) -> bool:
        wanted = acl.bits(perms)
        optional = int("X" in perms)  # a file gets it only if it is executable already
        return all(
            value == wanted or (not is_folder and value == wanted - optional)
            for value, is_folder in self.held(path, who)
        )

    def specs(self, names: list[str], perms: str = "") -> str:
        parsed = acl.parse_type(self.acl_type)
        return ",".join(parsed.spec(who) + (perms and f":{perms}") for who in names)

    def described(self, names: list[str], perms: Any) -> Changes:
        return {"acl_name": ", ".join(names), "acl_type": self.acl_type, "perms": perms}


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def present(
    ctx: Context,
    name: str,
    *,
    scope: Scope,
    acl_name: str = "",
    perms: str = "",
    force: bool = False,
) -> Outcome:
    """Give a user or group permissions on a path."""
    who = acl_name or ""
    if scope.grants(name, who, perms):
        return Converged(f"{name} has {scope.specs([who], perms)}")
    changes = {"new": scope.described([who], perms)}
    if (old := next(scope.held(name, who))[0]) is not None:
        changes["old"] = scope.described([who], acl.letters(old))
    return _granting(ctx, name, scope, [who], perms, force)._replace(changes=changes)


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def list_present(
    ctx: Context,
    name: str,
    *,
    scope: Scope,
    acl_names: Any = None,
    perms: str = "",
    force: bool = False,
) -> Outcome:
    """Like `acl.present`, for each of `acl_names`."""
    names = list(map(str, as_list(acl_names)))
    lacking = [who for who in names if not scope.grants(name, who, perms)]
    if not lacking:
        return Converged(f"{name} has {scope.specs(names, perms)}")
    changes = {"new": scope.described(names, perms)}
    if (old := next(scope.held(name, lacking[0]))[0]) is not None:
        changes["new"]["perms"] = acl.bits(perms)
        changes["old"] = scope.described(names, str(old))
    return _granting(ctx, name, scope, names, perms, force)._replace(changes=changes)


def _granting(
    ctx: Context, path: str, scope: Scope, names: list[str], perms: str, force: bool
) -> Pending:
    specs = scope.specs(names, perms)

    def apply() -> None:
        if not os.path.exists(path):
            raise HostError(f"{path} does not exist")
        for who in filter(None, names):
            (accounts.uid if acl.parse_type(scope.acl_type).kind == "user" else accounts.gid)(who)
        acl.setfacl(ctx, [*(["-b"] if force else []), "-m", specs], [path], scope.recurse)

    return Pending({}, apply, f"set {specs} on {path}")


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def absent(
    ctx: Context, name: str, *, scope: Scope, acl_name: str = "", perms: str = ""
) -> Outcome:
    """Have no entry for a user or group on a path.

    Arguments:
        perms: Passed over: the entry goes whatever its permissions are.
    """
    return list_absent(ctx, name, scope=scope, acl_names=[acl_name or ""])


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def list_absent(ctx: Context, name: str, *, scope: Scope, acl_names: Any = None) -> Outcome:
    """Like `acl.absent`, for each of `acl_names`."""
    if not os.path.exists(name):
        missing = f"{name} does not exist"
        return Pending({}, lambda: Failed(missing), predict=lambda: Converged(f"{missing} yet"))
    names = list(map(str, as_list(acl_names)))
    found = [who for who in names if any(held is not None for held, _ in scope.held(name, who))]
    if not found:
        return Converged(f"{name} has no entry {scope.specs(names)}")

    def apply() -> Changes:
        acl.setfacl(ctx, ["-x", scope.specs(found)], [name], scope.recurse)
        return {"old": {"acl_name": ", ".join(found), "acl_type": scope.acl_type}}

    return Pending({}, apply, f"remove {scope.specs(found)} from {name}")
