"""Samba's accounts."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.errors import CommandError, UsageError
from localsalt.core.registry import function
from localsalt.host import commands
from localsalt.modules import _lines
from localsalt.modules._md4 import md4

Account = dict[str, str]

HASH = "nt hash"
_FLAGS = "account flags"
_SETTABLE_FLAGS = frozenset("NDHLX")
# An argument, what pdbedit lists it as, and the option that sets it.
_FIELDS = (
    ("domain", "domain", "--domain="),
    ("profile", "profile path", "--profile="),
    ("script", "logon script", "--script="),
    ("drive", "homedir drive", "--drive="),
    ("homedir", "home directory", "--homedir="),
    ("fullname", "full name", "--fullname="),
    ("account_desc", "account desc", "--account-desc="),
    ("account_control", _FLAGS, "--account-control="),
    ("user_sid", "user sid", "-U"),
)
REFUSED = {"machine_sid": "pdbedit does not list it, so it cannot be compared"}


class Settings(NamedTuple):
    """What a Samba account has.

    Arguments:
        password: The password. A new account needs one.
        password_hashed: Take `password` as an NT hash, which pdbedit accepts only on its command
            line.
        domain: The account's domain.
        profile: The path of its roaming profile.
        script: The script that runs when the user logs on.
        drive: The drive letter for the home folder, such as `'H:'`.
        homedir: The network path of the home folder.
        fullname: The user's full name.
        account_desc: A description of the account.
        account_control: All the flags to have, out of N (no password needed), D (disabled), H (home
            folder needed), L (locked) and X (the password does not expire).
        user_sid: The whole SID, or its last number.
        reset_login_hours: Allow logins at every hour.
        reset_bad_password_count: Forget failed logins.
    """

    password: str | None = None
    password_hashed: bool = False
    domain: str | None = None
    profile: str | None = None
    script: str | None = None
    drive: str | None = None
    homedir: str | None = None
    fullname: str | None = None
    account_desc: str | None = None
    account_control: str | None = None
    user_sid: str | None = None
    reset_login_hours: bool = False
    reset_bad_password_count: bool = False

    def options(self, account: Account) -> list[str]:
        """What pdbedit needs to make `account` so, but for its password."""
        options = []
        for argument, label, option in _FIELDS:
            if (value := getattr(self, argument)) is None:
                continue
            wanted = _flags(value) if label == _FLAGS else _lines.one_line(argument, value)
            if not _is_met(label, account.get(label, ""), wanted):
                options.append(option + wanted)
        if self.reset_login_hours and set(account.get("logon hours", "")) != {"F"}:
            options.append("--logon-hours-reset")
        if self.reset_bad_password_count and account.get("bad password count") != "0":
            options.append("--bad-password-count-reset")
        return options

    def password_differs(self, account: Account) -> bool:
        if not self.password:
            return False
        return account.get(HASH) != _hash_of(self.password, self.password_hashed)


def _flags(text: str) -> str:
    letters = set(text.upper()) - set("[ U]")
    if letters - _SETTABLE_FLAGS:
        raise UsageError(f"account_control takes N, D, H, L and X, not {text!r}")
    return f"[{''.join(sorted(letters))}]"


def _is_met(label: str, current: str, wanted: str) -> bool:
    if label == _FLAGS:
        return set(current) & _SETTABLE_FLAGS == set(wanted) & _SETTABLE_FLAGS
    return current == wanted or (label == "user sid" and current.endswith(f"-{wanted}"))


def _hash_of(password: str, hashed: bool) -> str:
    if not hashed:
        return md4(password.encode("utf-16le")).hex().upper()
    if not re.fullmatch(r"[0-9A-Fa-f]{32}", password):
        raise UsageError("with password_hashed, the password is 32 hexadecimal digits")
    return password.upper()


def _change(ctx: Context, login: str, *options: str, stdin: str | None = None) -> None:
    user = _lines.one_line("a login", login)
    done = commands.run(["pdbedit", f"--user={user}", *options], stdin=stdin)
    ctx.forget_facts()
    if done.retcode:  # not `commands.check`, which would quote a hash among the options
        raise CommandError(f"pdbedit cannot change {login}: {done.stderr.strip()}")


def _accounts() -> dict[str, Account]:
    listing = commands.check(["pdbedit", "--list", "--verbose", "--smbpasswd-style"])
    accounts = {}
    for block in re.split(r"(?m)^-+$", listing):
        pairs = (line.split(":", 1) for line in block.splitlines() if ":" in line)
        if account := {label.strip().lower(): value.strip() for label, value in pairs}:
            accounts[account.get("unix username", "")] = account
    return {login: account for login, account in accounts.items() if login}


@function
def generate_nt_hash(ctx: Context, password: str) -> str:
    """A password's hash, for `password_hashed`."""
    return _hash_of(password, hashed=False)


@function(aliases=("list",))
def list_users(ctx: Context, verbose: bool = True, hashes: bool = False) -> Any:
    """The details of each account, or without `verbose` only the names."""
    logins = ctx.fact("samba accounts", _accounts)
    return {login: get_user(ctx, login, hashes) for login in logins} if verbose else list(logins)


@function(aliases=("get",))
def get_user(ctx: Context, login: str, hashes: bool = False) -> Account:
    """The details of an account; empty if there is none."""
    account = ctx.fact("samba accounts", _accounts).get(login, {})
    return {key: value for key, value in account.items() if hashes or not key.endswith(" hash")}


@function
def delete(ctx: Context, login: str) -> dict[str, str]:
    """Remove an account."""
    if not get_user(ctx, login):
        return {login: "absent"}
    _change(ctx, login, "--delete")
    return {login: "deleted"}


@function
def create(
    ctx: Context,
    login: str,
    password: str,
    password_hashed: bool = False,
    machine_account: bool = False,
) -> dict[str, str]:
    """Add an account for a user of the system, or set its password."""
    wanted = _hash_of(password, password_hashed)
    before = get_user(ctx, login, hashes=True)
    if before.get(HASH) == wanted:
        return {login: "unchanged"}
    if any(character in password for character in "\n\r\0"):
        raise UsageError("a password must be a single line")
    if not (before and password_hashed):
        machine = ["--machine"] if machine_account else []
        _change(ctx, login, "--create", "-t", *machine, stdin=f"{password}\n" * 2)
    if get_user(ctx, login, hashes=True).get(HASH) != wanted:
        _change(ctx, login, "--modify", f"--set-nt-hash={wanted}")
    return {login: "updated" if before else "created"}


@function(refuses=REFUSED)
def modify(ctx: Context, login: str, settings: Settings) -> dict[str, str]:
    """Change an account, or with a `password` add it. See the state pdbedit.managed."""
    done = "unchanged"
    if settings.password:
        done = create(ctx, login, settings.password, settings.password_hashed)[login]
    if not (account := get_user(ctx, login)):
        return {login: "absent"}
    if options := settings.options(account):
        _change(ctx, login, "--modify", *options)
    return {login: "updated" if options and done == "unchanged" else done}
