"""The groups that a user is in."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from localsalt.core.tuples import NamedTuple
from localsalt.host import accounts
from localsalt.modules import _accounts


class Membership(NamedTuple):
    """The groups that a user is in.

    Arguments:
        gid: The primary group, by name or number.
        usergroup: Whether the primary group is one with the user's own name. By default the
            system's settings decide for a new user.
        groups: A list of further groups, which must exist.
        optional_groups: A list of further groups, of which those that do not exist are skipped.
        remove_groups: If either list is given, take the user out of all other groups.
        allow_gid_change: Let the primary group change for a user who exists. Otherwise a different
            one fails the state.
    """

    gid: Any = None
    usergroup: bool | None = None
    groups: Any = None
    optional_groups: Any = None
    remove_groups: bool = True
    allow_gid_change: bool = False

    def missing(self) -> list[str]:
        """The required groups that do not exist."""
        return [name for name in _accounts.names(self.groups) if accounts.find_gid(name) is None]

    def listed(self) -> list[str]:
        """The required groups, and those optional ones that exist."""
        optional = _accounts.names(self.optional_groups)
        existing = [name for name in optional if accounts.find_gid(name) is not None]
        return list(dict.fromkeys(_accounts.names(self.groups) + existing))

    def primary(self, user: str) -> int | str | None:
        """The wanted primary group: its number if it exists yet, else its name."""
        if _accounts.is_set(self.gid):
            return _identity(str(self.gid))
        return accounts.find_gid(user) if self.usergroup else None

    def differences(self, current: dict[str, Any]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        primary = self.primary(current["name"])
        if primary is None:
            primary = current["gid"]
        elif primary != current["gid"]:
            found["gid"] = primary

        wanted = self.listed()
        if not self.remove_groups or not (wanted or _accounts.is_set(self.groups)):
            wanted += current["groups"]  # so an old primary group becomes a supplementary one
        wanted = sorted({name for name in wanted if _identity(name) != primary})
        held = _identities(current["groups"]) - {primary, current["gid"]}
        # Being in the group of one's own name is never a reason for a change.
        unwanted = held - _identities([*wanted, current["name"]])
        if unwanted or _identities(wanted) - held:
            found["groups"] = wanted
        return found


def _identity(group: str) -> int | str:
    """Groups are compared by number, since two names may share one."""
    number = accounts.find_gid(group)
    return group if number is None else number


def _identities(groups: Iterable[str]) -> set[int | str]:
    return set(map(_identity, groups))
