"""The part of a user that is kept in /etc/shadow."""

from __future__ import annotations

from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.core.outcome import Changes
from localsalt.core.tuples import NamedTuple
from localsalt.modules import _accounts, _crypt, shadow

REDACTED = "XXX-REDACTED-XXX"
_NEVER_SET = ("!", "!!")  # Debian's mark and Red Hat's
_DAY_FIELDS = {
    "date": "lstchg",
    "mindays": "min",
    "maxdays": "max",
    "inactdays": "inact",
    "warndays": "warn",
    "expire": "expire",
}


class Password(NamedTuple):
    """A password, and when it and the account expire.

    Arguments:
        password: The hash of the password, as /etc/shadow has it.
        hash_password: Take `password` as plain text, and hash it.
        enforce_password: With False, set the password only if none was ever set.
        empty_password: Let the user log in with no password. It wins over `password`.
        password_lock: True locks the password, and False unlocks it.
        date: The day of the last change of password, as YYYY-MM-DD or in days since 1970.
        mindays: The fewest days between two changes of password.
        maxdays: The most days for which a password is valid.
        inactdays: For how many days an expired password still allows a login.
        warndays: How many days before the password expires the user is warned.
        expire: The day on which the account expires, as YYYY-MM-DD or in days since 1970.
    """

    password: str | None = None
    hash_password: bool = False
    enforce_password: bool = True
    empty_password: bool = False
    password_lock: bool | None = None
    date: Any = None
    mindays: Any = None
    maxdays: Any = None
    inactdays: Any = None
    warndays: Any = None
    expire: Any = None

    def check(self) -> None:
        """Refuse what cannot be set, before anything changes."""
        self._days()
        if self.password and not isinstance(self.password, str):
            raise UsageError("password must be text: put it in quotes")
        if self.password and not self.hash_password and not self.empty_password:
            shadow.check_hash(self.password)

    def differences(self, ctx: Context, name: str) -> Changes:
        """By argument, and safe to print."""
        if not self._manages_anything():
            return {}  # only root may read /etc/shadow
        entry = shadow.info(ctx, name)
        found: Changes = {}
        if self._password_differs(entry["passwd"]):
            found["password"] = "" if self.empty_password else REDACTED
        if self._lock_differs(entry["passwd"]):
            found["password_lock"] = self.password_lock
        days = self._days().items()
        return found | {key: day for key, day in days if entry[_DAY_FIELDS[key]] != day}

    def apply(self, ctx: Context, name: str) -> None:
        # Each step looks again: a new password drops the lock and moves the date.
        if "password" in self.differences(ctx, name):
            self._set_password(ctx, name)
        todo = self.differences(ctx, name)
        if days := {field: todo[key] for key, field in _DAY_FIELDS.items() if key in todo}:
            shadow.set_days(ctx, name, days)
        if "password_lock" in todo:
            (shadow.lock_password if self.password_lock else shadow.unlock_password)(ctx, name)

    def as_created(self) -> Changes:
        """What the result of a new account says of these arguments."""
        changes: Changes = {key: day for key, day in self._days().items() if day or key == "date"}
        if self.empty_password or self.password:
            changes["password"] = "" if self.empty_password else REDACTED
        return changes

    def _manages_anything(self) -> bool:
        given = self.password or self.empty_password or self._days()
        return bool(given) or self.password_lock is not None

    def _set_password(self, ctx: Context, name: str) -> None:
        if self.empty_password or not self.password:
            shadow.del_password(ctx, name)
            return
        hashed = _crypt.make_hash(self.password) if self.hash_password else self.password
        lock = "!" if self.password_lock and not hashed.startswith("!") else ""
        shadow.set_password(ctx, name, lock + hashed)

    def _password_differs(self, stored: str) -> bool:
        # A lock is a mark before the hash, and no difference where it is managed by itself.
        forms = {stored} if self.password_lock is None else {stored, stored.removeprefix("!")}
        if self.empty_password:
            return stored != "" and not (self.password_lock and stored == "!")
        if not self.password or not (self.enforce_password or stored in _NEVER_SET):
            return False
        if self.hash_password:
            return not any(_crypt.matches(self.password, form) for form in forms)
        return self.password not in forms

    def _lock_differs(self, stored: str) -> bool:
        return self.password_lock is not None and bool(self.password_lock) != stored.startswith("!")

    def _days(self) -> dict[str, int]:
        days = {key: _day_number(key, getattr(self, key)) for key in _DAY_FIELDS}
        days["expire"] = days["expire"] or None  # trees write 0 for "not set"
        return {key: day for key, day in days.items() if day is not None}


def _day_number(argument: str, value: Any) -> int | None:
    if argument in ("date", "expire") and str(value).count("-") == 2:
        from datetime import date

        try:
            return (date.fromisoformat(str(value)) - date(1970, 1, 1)).days
        except ValueError:
            raise UsageError(f"{argument} is not a date: {value!r}") from None
    return _accounts.number(argument, value)
