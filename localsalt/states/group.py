"""Groups and their members.

Arguments:
    name: The group's name.
    local: Refused if true.
"""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.errors import CommandError, UsageError
from localsalt.core.outcome import Applied, Changes, Converged, Failed, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules import _accounts, group


class _Wanted(NamedTuple):
    gid: int | None
    members: list[str] | None
    addusers: list[str]
    delusers: list[str]

    def differences(self, current: dict[str, Any]) -> Changes:
        found: Changes = {}
        users = current["members"]
        if self.gid not in (None, current["gid"]):
            found["gid"] = self.gid
        if self.members is not None and set(self.members) != set(users):
            found["members"] = self.members
        if missing := [user for user in self.addusers if user not in users]:
            found["addusers"] = missing
        if unwanted := [user for user in self.delusers if user in users]:
            found["delusers"] = unwanted
        return found


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def present(
    ctx: Context,
    name: str,
    gid: int | None = None,
    system: bool = False,
    addusers: Any = None,
    delusers: Any = None,
    members: Any = None,
    non_unique: bool = False,
    local: bool = False,
) -> Outcome:
    """Make sure that a group exists.

    Arguments:
        gid: The group's number.
        system: Give a new group a number from the range for system groups.
        addusers: A list of users who must be in it.
        delusers: A list of users who must not be in it.
        members: The whole list of its users, in place of `addusers` and `delusers`.
        non_unique: Allow a `gid` that another group has.

    Example:
        shop:
          group.present:
            - system: true
            - addusers: [www-data]
    """
    _accounts.refuse_local(local)
    if members is not None and (addusers or delusers):
        raise UsageError("give either members, or addusers and delusers")
    wanted = _Wanted(
        _accounts.number("gid", gid),
        _accounts.names(members) if _accounts.is_set(members) else None,
        _accounts.names(addusers),
        _accounts.names(delusers),
    )
    if both := sorted(set(wanted.addusers) & set(wanted.delusers)):
        raise UsageError(f"{', '.join(both)} cannot be in both addusers and delusers")

    def create() -> Applied:
        group.add(ctx, name, wanted.gid, system, non_unique=non_unique)
        return _mend(ctx, name, wanted, non_unique) or group.info(ctx, name)

    def update() -> Applied:
        return _mend(ctx, name, wanted, non_unique) or {"Final": "All changes applied successfully"}

    current = group.info(ctx, name)
    if not current:
        return Pending({}, create, f"add the group {name}")
    if differences := wanted.differences(current):
        listed = "; ".join(f"{key}: {value}" for key, value in differences.items())
        return Pending({}, update, f"change the group {name} ({listed})")
    return Converged(f"The group {name} is as it should be")


def _mend(ctx: Context, name: str, wanted: _Wanted, non_unique: bool) -> Failed | None:
    """One unknown user does not keep the others from being added or removed."""
    todo = wanted.differences(group.info(ctx, name))
    steps = [partial(group.adduser, ctx, name, user) for user in todo.get("addusers", ())]
    steps += [partial(group.deluser, ctx, name, user) for user in todo.get("delusers", ())]
    if "members" in todo:
        steps.append(partial(group.members, ctx, name, todo["members"]))
    if "gid" in todo:
        steps.append(partial(group.chgid, ctx, name, todo["gid"], non_unique=non_unique))
    errors = []
    for step in steps:
        try:
            step()
        except CommandError as error:
            errors.append(str(error))
    if left := wanted.differences(group.info(ctx, name)):
        return Failed("\n".join([f"The group {name} still differs", *errors]), {"Failed": left})
    return None


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def absent(ctx: Context, name: str, local: bool = False) -> Outcome:
    """Make sure that a group does not exist."""
    _accounts.refuse_local(local)
    if not group.info(ctx, name):
        return Converged(f"There is no group {name}")

    def remove() -> Changes:
        group.delete(ctx, name)
        return {name: ""}

    return Pending({}, remove, f"remove the group {name}")
