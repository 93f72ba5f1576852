"""`user.present` and `user.absent`."""

from __future__ import annotations

import os
from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import HostError, describe
from localsalt.core.outcome import Applied, Changes, Converged, Failed, Outcome, Pending
from localsalt.core.registry import FOR_OTHER_SYSTEMS, state
from localsalt.core.traits import Asset, InImage, Makes, Undo, nothing
from localsalt.core.tuples import NamedTuple
from localsalt.host import files
from localsalt.modules import _accounts, group, shadow, user
from localsalt.states.user.membership import Membership
from localsalt.states.user.password import REDACTED, Password

_WINDOWS_ONLY = ("win_homedrive", "win_profile", "win_logonscript", "win_description")
_REFUSED = user.NO_LOGIN_CLASSES | dict.fromkeys(_WINDOWS_ONLY, FOR_OTHER_SYSTEMS)


class Account(NamedTuple):
    """The part of a user that is kept in /etc/passwd.

    Arguments:
        uid: The user's number.
        allow_uid_change: Let `uid` change for a user who exists. Otherwise a different one fails
            the state.
        unique: With False, `uid` may be one that another user has.
        system: Give a new user a number from the range for system accounts.
        nologinit: Give a new user no entry in the lastlog database.
        shell: The login shell.
        home: The home folder.
        createhome: Make the home folder, if it is missing.
        persist_home: When `home` changes, move the old folder there.
        fullname: The full name, in the comment field.
        roomnumber: The room number, in the comment field.
        workphone: The telephone number at work, in the comment field.
        homephone: The telephone number at home, in the comment field.
        other: The last part of the comment field.
    """

    uid: Any = None
    allow_uid_change: bool = False
    unique: bool = True
    system: bool = False
    nologinit: bool = False
    shell: str | None = None
    home: str | None = None
    createhome: bool = True
    persist_home: bool = False
    fullname: str | None = None
    roomnumber: str | None = None
    workphone: str | None = None
    homephone: str | None = None
    other: str | None = None

    def fields(self) -> dict[str, Any]:
        """The managed ones among the fields of `user.info`."""
        details = {field: getattr(self, field) for field in user.GECOS_FIELDS}
        fields = {
            "uid": _accounts.number("uid", self.uid),
            "home": self.home or None,
            "shell": self.shell or None,
            **{field: str(value) for field, value in details.items() if value is not None},
        }
        return {field: value for field, value in fields.items() if value is not None}


def _the_user(ctx: Context, name: str) -> list[Asset]:
    marks = ["group"] if group.info(ctx, name) else []  # one of the same name
    if current := user.info(ctx, name):
        marks += ["there", f"uid {current['uid']}"]
    return [Asset("user", name, marks)]


@state(
    refuses=_REFUSED,
    manages=nothing,
    undo=Undo.IMPOSSIBLE,
    in_image=InImage.RUNS,
    makes=Makes.USERS,
    assets=_the_user,
)
def present(
    ctx: Context,
    name: str,
    *,
    account: Account,
    membership: Membership,
    login: Password,
    local: bool = False,
) -> Outcome:
    """Make sure that a user exists. What is not given is left as it is.

    Example:
        alice:
          user.present:
            - fullname: Alice Example
            - shell: /bin/bash
            - groups: [adm]
            - optional_groups: [docker]
    """
    _accounts.refuse_local(local)
    user.gecos(account.fields())
    login.check()
    wanted = _User(ctx, name, account, membership, login)
    current = user.info(ctx, name)
    if not current:
        return Pending({}, wanted.create, f"add the user {name}")
    differences = wanted.differences()
    for key, allowed in (("uid", account.allow_uid_change), ("gid", membership.allow_gid_change)):
        if key in differences and not allowed:
            return Failed(
                f"The {key} of {name} is {current[key]}, not {differences[key]}. "
                f"Set allow_{key}_change to change it; files outside the home keep the old one."
            )
    if differences:
        return Pending({}, wanted.update, f"change the user {name} ({_listed(differences)})")
    return Converged(f"The user {name} is as it should be")


class _User(NamedTuple):
    ctx: Context
    name: str
    account: Account
    membership: Membership
    login: Password

    def differences(self) -> Changes:
        current = user.info(self.ctx, self.name)
        found = self._field_differences(current) | self.login.differences(self.ctx, self.name)
        home = self.account.home or current["home"]
        if self.account.createhome and home and not os.path.isdir(home):
            found["createhome"] = home
        return found

    def _field_differences(self, current: dict[str, Any]) -> Changes:
        found = {key: new for key, new in self.account.fields().items() if current[key] != new}
        return found | self.membership.differences(current)

    def _require_groups(self) -> None:
        if missing := self.membership.missing():
            raise HostError(f"{self.name} needs groups that do not exist: {', '.join(missing)}")

    def create(self) -> Applied:
        ctx, name, account, membership, login = self
        self._require_groups()
        user.add(
            ctx,
            name,
            gid=membership.gid,
            groups=membership.listed(),
            usergroup=membership.usergroup,
            unique=account.unique,
            system=account.system,
            createhome=account.createhome,
            nologinit=account.nologinit,
            **account.fields(),
        )
        changes = user.info(ctx, name) | ({} if account.createhome else {"home": ""})
        try:
            # A new account has no lock to lift, only a mark that says "no password".
            login._replace(password_lock=login.password_lock or None).apply(ctx, name)
        except HostError as error:
            return Failed(f"Added the user {name}, but {error}", changes)
        return changes | login.as_created()

    def update(self) -> Applied:
        self._require_groups()
        before = self._snapshot()
        changes: Changes = {}
        try:
            self._modify()
            changes |= self._make_home()
            self.login.apply(self.ctx, self.name)
            left = self.differences()
            problem = f"The user {self.name} still differs ({_listed(left)})" if left else None
        except (HostError, OSError) as error:
            problem = describe(error)
        for old, new in zip(before, self._snapshot(), strict=True):
            changes |= {key: value for key, value in new.items() if value != old[key]}
        if "passwd" in changes:
            changes["passwd"] = REDACTED
        return Failed(problem, changes) if problem else changes

    def _snapshot(self) -> tuple[Changes, Changes]:
        return user.info(self.ctx, self.name), shadow.info(self.ctx, self.name)

    def _modify(self) -> None:
        fields = self._field_differences(user.info(self.ctx, self.name))
        flags = {
            "-m": "home" in fields and self.account.persist_home,
            "-o": "uid" in fields and not self.account.unique,
            "-a": "groups" in fields and not self.membership.remove_groups,
        }
        user.modify(self.ctx, self.name, fields, [flag for flag, on in flags.items() if on])

    def _make_home(self) -> Changes:
        current = user.info(self.ctx, self.name)
        home = current["home"]
        if not self.account.createhome or not home or os.path.isdir(home):
            return {}
        files.make_folders(home, files.Attributes(current["uid"], current["gid"], 0o755))
        return {"home": home}


def _listed(differences: Changes) -> str:
    return "; ".join(f"{key}: {value!r}" for key, value in differences.items())


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def absent(
    ctx: Context, name: str, purge: bool = False, force: bool = False, local: bool = False
) -> Outcome:
    """Make sure that a user does not exist.

    Arguments:
        purge: Remove their home folder and mail too.
        force: Remove them even while they are logged in.

    Example:
        bob:
          user.absent:
            - purge: true
    """
    _accounts.refuse_local(local)
    current = user.info(ctx, name)
    if not current:
        return Converged(f"There is no user {name}")

    def remove() -> Changes:
        user.delete(ctx, name, purge, force)
        gone = [known for known in current["groups"] if not group.info(ctx, known)]
        return {f"{known} group": "removed" for known in gone} | {name: "removed"}

    return Pending({}, remove, f"remove the user {name}")
