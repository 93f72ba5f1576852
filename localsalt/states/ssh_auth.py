"""The keys with which a user may log in.

Arguments:
    name: The public key, alone or as a whole line of authorized_keys.
    user: The user who logs in.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.core.errors import SourceError, UsageError
from localsalt.core.outcome import Applied, Changes, Converged, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import Content, InImage, Makes, Managed, Undo
from localsalt.modules.ssh import keys
from localsalt.modules.ssh.authorized import DEFAULT_FILE, AuthorizedKeys, file_path, keys_in_source
from localsalt.modules.ssh.keyfile import find_user
from localsalt.modules.ssh.keys import Key

_WORDS = {"add": "New", "update": "Updated"}


class Details(NamedTuple):
    """What goes with a key, and where it is kept.

    Arguments:
        enc: The key's type, such as `ssh-ed25519`, if the key does not state it.
        comment: The comment after the key, if it has none.
        source: The URL or path of a file of keys, in place of `name`.
        options: A list of sshd's options for the key, such as `no-pty`. They replace those in
            `source`.
        config: The file that keeps the keys, relative to the user's home. It may hold `%h` and
            `%u`.
        fingerprint_hash_type: Passed over: whole keys are compared.
    """

    enc: str = "ssh-rsa"
    comment: str = ""
    source: Any = ""
    options: Any = None
    config: str = DEFAULT_FILE
    fingerprint_hash_type: str | None = None

    def key(self, text: str) -> Key:
        return keys.from_arguments(text, self.enc, self.comment, self.options)

    def usable_key(self, ctx: Context, text: str) -> Key:
        key = self.key(text)
        keys.require_valid(key.key)
        if (actual := keys.embedded_type(key.key)) not in (None, key.enc):
            ctx.warn(f"sshd will not use the key ...{key.key[-12:]}: it is {actual}, not {key.enc}")
        return key


class _Plan(NamedTuple):
    changes: Changes
    wanted: list[Key]
    unwanted: set[str]


def _keys_file(ctx: Context, user: str, details: Details) -> list[Managed]:
    """The user's file of authorized keys."""
    account = find_user(user)
    return [Content(file_path(account, details.config))] if account else []


@state(manages=_keys_file, undo=Undo.FILES, in_image=InImage.RUNS)
def present(ctx: Context, name: str, user: str, details: Details) -> Outcome:
    """Make sure that `user` may log in with a key.

    A link of the user's that leads out of their own files fails the state.

    Example:
        deploy-key:
          ssh_auth.present:
            - user: root
            - name: AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f
            - enc: ssh-ed25519
            - comment: ada@laptop
    """

    def plan(authorized: AuthorizedKeys) -> _Plan:
        if details.source:
            wanted = keys_in_source(ctx, details.source, details.options)
        else:
            wanted = [details.usable_key(ctx, name)]
        words = set(_to_set(authorized, wanted).values())
        word = "Updated" if "Updated" in words else "New"
        label = name if details.source else wanted[0].key
        return _Plan({label: word} if words else {}, wanted, set())

    return _outcome(user, details, plan)


@state(manages=_keys_file, undo=Undo.FILES, in_image=InImage.RUNS, makes=Makes.NOTHING)
def absent(ctx: Context, name: str, user: str, details: Details) -> Outcome:
    """Make sure that `user` may not log in with a key, or with any of those in `source`.

    A key goes whatever its options and comment. A `salt://` source that is gone or empty removes
    nothing, with a warning.
    """

    def plan(authorized: AuthorizedKeys) -> _Plan:
        listed = _revoked(ctx, user, details.source) if details.source else [details.key(name)]
        unwanted = {key.key for key in listed} & authorized.held.keys()
        label = name if details.source else listed[0].key
        return _Plan({label: "Removed"} if unwanted else {}, [], unwanted)

    return _outcome(user, details, plan)


@state(manages=_keys_file, undo=Undo.FILES, in_image=InImage.RUNS)
def manage(ctx: Context, name: str, ssh_keys: Any, user: str, details: Details) -> Outcome:
    """Make sure that `user` may log in with the keys in `ssh_keys` and `source`, and no others.

    Arguments:
        name: Only a label.
        ssh_keys: A list of public keys. An empty one removes every key that `source` does not have.
        source: The URL or path of a file of further keys.
    """
    if not isinstance(ssh_keys, list | str):
        raise UsageError("ssh_keys must be a list; an empty one removes every key")

    def plan(authorized: AuthorizedKeys) -> _Plan:
        listed = [details.usable_key(ctx, text) for text in as_list(ssh_keys)]
        if details.source:
            listed += keys_in_source(ctx, details.source, details.options)
        wanted = {key.key: key for key in listed}
        removed = {key: "Key removed" for key in authorized.held if key not in wanted}
        listed = list(wanted.values())
        return _Plan(removed | _to_set(authorized, listed), listed, set(removed))

    return _outcome(user, details, plan)


def _revoked(ctx: Context, user: str, source: Any) -> list[Key]:
    """Trees delete the file of a key that is long gone, and keep the state."""
    try:
        return keys_in_source(ctx, source)
    except SourceError as error:
        if not str(source).startswith("salt://"):
            raise
        ctx.warn(f"no key of {user} is removed: {error}")
        return []


def _to_set(authorized: AuthorizedKeys, wanted: list[Key]) -> dict[str, str]:
    statuses = {key.key: authorized.status(key) for key in wanted}
    return {key: _WORDS[status] for key, status in statuses.items() if status != "exists"}


def _outcome(user: str, details: Details, plan: Callable[[AuthorizedKeys], _Plan]) -> Outcome:
    converged = Converged(f"The authorized keys of {user} are as they should be")
    action = f"change the authorized keys of {user}"

    def apply() -> Applied:
        authorized = AuthorizedKeys(user, details.config)
        changes, wanted, unwanted = plan(authorized)
        if not changes:
            return converged
        authorized.edit(wanted, unwanted)
        return changes

    try:
        changes = plan(AuthorizedKeys(user, details.config)).changes
    except SourceError:
        if not str(details.source).startswith(("/", "file://")):
            raise
        return Pending({}, apply, action)  # an earlier state may make the file
    listed = ", ".join(f"{word}: {key}" for key, word in changes.items())
    return Pending({}, apply, f"{action} ({listed})") if changes else converged
