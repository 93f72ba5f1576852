"""User accounts. `root` names another root file system to work on."""

from __future__ import annotations

import os
import pwd
import re
from collections.abc import Mapping, Sequence
from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import CommandError, HostError, UsageError
from localsalt.core.registry import FOR_OTHER_SYSTEMS, function
from localsalt.host import accounts, commands, files
from localsalt.modules import _accounts, group
from localsalt.modules._accounts import is_set

GECOS_FIELDS = ("fullname", "roomnumber", "workphone", "homephone", "other")
NO_LOGIN_CLASSES = {"loginclass": FOR_OTHER_SYSTEMS}
_OPTIONS = {"uid": "-u", "gid": "-g", "home": "-d", "shell": "-s", "name": "-l"}
_COULD_NOT_REMOVE_FILES = 12  # userdel's status


@function
def info(ctx: Context, name: str, root: str | None = None) -> dict[str, Any]:
    """A user's IDs, groups, home, shell and GECOS fields; empty if there is no such user."""
    if root:
        entry = next((entry for entry in _entries(root) if entry[0] == name), None)
        return _described(ctx, entry, root) if entry else {}
    try:
        return _described(ctx, pwd.getpwnam(str(name)), None)
    except (KeyError, ValueError):
        return {}


@function
def getent(ctx: Context, refresh: bool = False, root: str | None = None) -> list[dict[str, Any]]:
    """The `user.info` of every user. It is read afresh with or without `refresh`."""
    return [_described(ctx, entry, root) for entry in _entries(root)]


@function
def list_users(ctx: Context, root: str | None = None) -> list[str]:
    """The names of all users, sorted."""
    return sorted(entry[0] for entry in _entries(root))


@function
def list_groups(ctx: Context, name: str) -> list[str]:
    """The names of a user's groups, the primary one included, sorted."""
    return list(info(ctx, name).get("groups", []))


@function
def primary_group(ctx: Context, name: str) -> str:
    """The name of a user's primary group."""
    return str(accounts.group_name(accounts.user(name).pw_gid))


def _entries(root: str | None) -> Sequence[Sequence[Any]]:
    if not root:
        return pwd.getpwall()
    return [row for row in _accounts.rows("passwd", 7, root) if (row[2] + row[3]).isdecimal()]


def _described(ctx: Context, entry: Sequence[Any], root: str | None) -> dict[str, Any]:
    name, passwd, uid, gid, gecos, home, shell = entry
    return {
        "gid": int(gid),
        "groups": _groups_of(ctx, name, int(gid), root),
        "home": home,
        "name": name,
        "passwd": passwd,
        "shell": shell,
        "uid": int(uid),
        **dict(zip(GECOS_FIELDS, gecos.split(",", 4) + [""] * 4, strict=False)),
    }


def _groups_of(ctx: Context, name: str, gid: int, root: str | None) -> list[str]:
    # Only the file is listed: listing a directory service can take minutes.
    local = group.getent(ctx, root=root or "/")
    gids = {gid, *(entry["gid"] for entry in local if name in entry["members"])}
    found = set()
    if not root:
        gids.update(os.getgrouplist(name, gid))
        remote = map(accounts.group_name, gids - {entry["gid"] for entry in local})
        found = {known for known in remote if isinstance(known, str)}
    return sorted(found | {entry["name"] for entry in local if entry["gid"] in gids})


@function(refuses=NO_LOGIN_CLASSES)
def add(
    ctx: Context,
    name: str,
    uid: int | None = None,
    gid: int | str | None = None,
    groups: Any = None,
    home: str | None = None,
    shell: str | None = None,
    unique: bool = True,
    system: bool = False,
    fullname: str = "",
    roomnumber: str = "",
    workphone: str = "",
    homephone: str = "",
    other: str = "",
    createhome: bool = True,
    nologinit: bool = False,
    root: str | None = None,
    usergroup: bool | None = None,
    local: bool = False,
) -> bool:
    """Make a user. The arguments are those of the state `user.present`."""
    _accounts.refuse_local(local)
    options = _options({"uid": uid, "home": home, "shell": shell})
    options += _group_options(name, gid, _accounts.names(groups), usergroup, root)
    details = (fullname, roomnumber, workphone, homephone, other)
    if comment := gecos(dict(zip(GECOS_FIELDS, details, strict=True))):
        options += ["-c", comment]
    flags = {"-o": not unique and is_set(uid), "-r": system, "-l": nologinit}
    options += ["-m" if createhome else "-M", *(flag for flag, on in flags.items() if on)]
    return _accounts.change(ctx, "useradd", options, name, root)


def _options(fields: Mapping[str, Any]) -> list[Any]:
    given = [field for field in _OPTIONS if is_set(fields.get(field))]
    return [word for field in given for word in (_OPTIONS[field], fields[field])]


def _group_options(
    name: str, gid: int | str | None, groups: list[str], usergroup: bool | None, root: str | None
) -> list[Any]:
    if not is_set(gid) and not usergroup and name in groups and _users_get_own_groups(root):
        gid = name  # useradd would try to make the group, and fail as it exists
    options = _options({"gid": gid})
    if usergroup is False:
        options.append("-N")
    elif usergroup and not is_set(gid):
        options.append("-U")
    only_primary = gid is not None and set(map(accounts.find_gid, groups)) == {
        accounts.find_gid(gid)
    }
    if groups and (root or not only_primary):
        options += ["-G", ",".join(groups)]
    return options


def _users_get_own_groups(root: str | None) -> bool:
    settings = files.read_text(os.path.join(root or "/", "etc/login.defs")) or ""
    return bool(re.search(r"^USERGROUPS_ENAB\s+yes", settings, re.MULTILINE))


def gecos(fields: Mapping[str, Any]) -> str:
    """The comment field of /etc/passwd."""
    values = ["" if fields.get(field) is None else str(fields[field]) for field in GECOS_FIELDS]
    for field, value in zip(GECOS_FIELDS, values, strict=True):
        for character in ":\n" if field == "other" else ",:\n":
            if character in value:
                raise UsageError(f"{field} cannot hold {character!r}: {value!r}")
    return ",".join(values).rstrip(",")


@function
def delete(
    ctx: Context,
    name: str,
    remove: bool = False,
    force: bool = False,
    root: str | None = None,
    local: bool = False,
) -> bool:
    """Remove a user: with `remove` their home and mail too, with `force` even while logged in."""
    _accounts.refuse_local(local)
    options = ["-r"] * bool(remove) + ["-f"] * bool(force)
    done = commands.run(_accounts.tool("userdel", options, name, root))
    ctx.forget_facts()
    complaints = done.stderr.strip().splitlines()
    only_mail = done.retcode == _COULD_NOT_REMOVE_FILES and all("/mail" in c for c in complaints)
    if done.retcode and not only_mail:
        raise CommandError(f"userdel failed with status {done.retcode}: {done.stderr.strip()}")
    return True


def modify(
    ctx: Context,
    name: str,
    fields: Mapping[str, Any],
    flags: Sequence[str] = (),
    root: str | None = None,
) -> bool:
    """Change several of the fields that `info` gives, in one call of usermod."""
    current = info(ctx, name, root)
    if not current:
        raise HostError(f"there is no user {name!r}")
    if "gid" not in fields:  # else the same list of groups takes another set of memberships
        fields = {field: value for field, value in fields.items() if value != current[field]}
    options = _options(fields)
    if fields.keys() & GECOS_FIELDS:
        options += ["-c", gecos({**current, **fields})]
    if "groups" in fields:
        options += ["-G", ",".join(fields["groups"])]
    return not options or _accounts.change(ctx, "usermod", [*flags, *options], name, root)


@function
def rename(ctx: Context, name: str, new_name: str, root: str | None = None) -> bool:
    """Change a user's login name."""
    return modify(ctx, name, {"name": new_name}, root=root)


@function
def chuid(ctx: Context, name: str, uid: int, root: str | None = None) -> bool:
    """Change a user's number."""
    return modify(ctx, name, {"uid": uid}, root=root)


@function
def chgid(ctx: Context, name: str, gid: int | str, root: str | None = None) -> bool:
    """Change a user's primary group."""
    return modify(ctx, name, {"gid": gid}, root=root)


@function
def chshell(ctx: Context, name: str, shell: str, root: str | None = None) -> bool:
    """Change a user's login shell."""
    return modify(ctx, name, {"shell": shell}, root=root)


@function
def chhome(
    ctx: Context, name: str, home: str, persist: bool = False, root: str | None = None
) -> bool:
    """Change a user's home folder; `persist` moves its contents."""
    return modify(ctx, name, {"home": home}, ["-m"] if persist else [], root)


@function
def chgroups(
    ctx: Context, name: str, groups: Any, append: bool = False, root: str | None = None
) -> bool:
    """Set a user's supplementary groups, or with `append` add to them."""
    return modify(ctx, name, {"groups": _accounts.names(groups)}, ["-a"] if append else [], root)


@function
def chfullname(ctx: Context, name: str, fullname: str, root: str | None = None) -> bool:
    """Change a user's full name."""
    return modify(ctx, name, {"fullname": fullname}, root=root)


@function
def chroomnumber(ctx: Context, name: str, roomnumber: str, root: str | None = None) -> bool:
    """Change a user's room number."""
    return modify(ctx, name, {"roomnumber": roomnumber}, root=root)


@function
def chworkphone(ctx: Context, name: str, workphone: str, root: str | None = None) -> bool:
    """Change a user's work phone number."""
    return modify(ctx, name, {"workphone": workphone}, root=root)


@function
def chhomephone(ctx: Context, name: str, homephone: str, root: str | None = None) -> bool:
    """Change a user's home phone number."""
    return modify(ctx, name, {"homephone": homephone}, root=root)


@function
def chother(ctx: Context, name: str, other: str, root: str | None = None) -> bool:
    """Change the last GECOS field, which may hold commas."""
    return modify(ctx, name, {"other": other}, root=root)
