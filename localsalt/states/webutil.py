"""Users in password files for HTTP basic authentication.

Arguments:
    name: The user's name.
    htpasswd_file: The path of the password file.
"""

from __future__ import annotations

from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.core.outcome import Converged, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.host import commands
from localsalt.modules import webutil


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def user_exists(
    ctx: Context,
    name: str,
    htpasswd_file: str,
    password: str | None = None,
    options: str = "",
    force: bool = False,
    runas: str | None = None,
    update: bool = False,
) -> Outcome:
    """Have a user in the file. It needs Apache's `htpasswd`.

    Arguments:
        password: The password, as plain text. A user who is there keeps theirs, unless `update` or
            `force` is set.
        options: The letter of htpasswd that chooses the hash, such as `B` for bcrypt. The default
            is `m`.
        force: Set the password in every run.
        runas: The owner of a new file.
        update: Set the password if it differs.
    """
    webutil.hash_flags(options)
    known = webutil.has_user(htpasswd_file, name)
    if known and not (force or update):
        return Converged(f"{htpasswd_file} has the user {name}")
    if password is None:
        raise UsageError(f"{name} needs a password")
    comparable = known and not force and commands.which("htpasswd")
    if comparable and webutil.verify(ctx, htpasswd_file, name, password, options):
        return Converged(f"{htpasswd_file} has the user {name}, with that password")

    def apply() -> None:
        webutil.useradd(ctx, htpasswd_file, name, password, options, runas)

    return Pending({name: True}, apply, f"set the password of {name} in {htpasswd_file}")


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def user_absent(ctx: Context, name: str, htpasswd_file: str, runas: str | None = None) -> Outcome:
    """Have no such user in the file.

    Arguments:
        runas: Passed over: the file keeps its owner.
    """
    if not webutil.has_user(htpasswd_file, name):
        return Converged(f"{htpasswd_file} has no user {name}")

    def apply() -> None:
        webutil.userdel(ctx, htpasswd_file, name)

    return Pending({name: True}, apply, f"remove {name} from {htpasswd_file}")
