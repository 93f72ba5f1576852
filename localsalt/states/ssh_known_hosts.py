"""The keys that ssh expects of other hosts.

Arguments:
    name: The other host's name or address.
    user: The user whose file it is. By default it is the system's, /etc/ssh/ssh_known_hosts.
    port: The host's SSH port, if that is not 22.
    config: Another file, relative to the user's home or as an absolute path.
"""

from __future__ import annotations

from localsalt.core.context import Context
from localsalt.core.outcome import Applied, Changes, Converged, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import Content, InImage, Makes, Managed, Undo
from localsalt.modules.ssh import known_hosts
from localsalt.modules.ssh.keyfile import find_user


def _hosts_file(ctx: Context, user: str | None, config: str | None) -> list[Managed]:
    """The known_hosts file."""
    return [Content(known_hosts.file_path(user, config))]


@state(manages=_hosts_file, undo=Undo.FILES, in_image=InImage.RUNS)
def present(
    ctx: Context,
    name: str,
    user: str | None = None,
    fingerprint: str | None = None,
    key: str | None = None,
    port: int | None = None,
    enc: str | None = None,
    config: str | None = None,
    hash_known_hosts: bool = True,
    timeout: int = 5,
    fingerprint_hash_type: str | None = None,
) -> Outcome:
    """Make sure that a host's key is in the known_hosts file of `user`, or in the system's.

    Without `key`, the host is asked for its keys. With neither `key` nor `fingerprint`, it is asked
    in every run, and whatever it offers is trusted.

    Arguments:
        fingerprint: The fingerprint that one of the host's keys must have, in hex with colons or as
            ssh-keygen prints it.
        key: The host's public key, which is stored as it is given. It needs `enc`.
        enc: The key's type, such as `ssh-ed25519`. Without it, the host is asked for all its keys.
        hash_known_hosts: Hide the host's name in the file. With `key`, the other names in the file
            are hidden too.
        timeout: The most seconds to wait for the host.
        fingerprint_hash_type: The hash of a fingerprint in hex. The default is sha256.
    """
    label = known_hosts.labels(name, port)[0]
    known_hosts.check_pin(key, enc, fingerprint, fingerprint_hash_type)
    converged = Converged(f"The key of {label} is known")

    def apply() -> Applied:
        arguments = (fingerprint, key, port, enc, config, hash_known_hosts, timeout)
        done = known_hosts.set_known_host(ctx, user, name, *arguments, fingerprint_hash_type)
        return converged if done["status"] == "exists" else {"old": done["old"], "new": done["new"]}

    pending = Pending({}, apply, f"store the key of {label}")
    if user and not find_user(user):
        return pending
    status = known_hosts.check_known_host(
        ctx, user, name, key, fingerprint, config, port, fingerprint_hash_type
    )
    if status != "exists":
        return pending
    return converged if key or fingerprint else pending._replace(predict=lambda: converged)


@state(manages=_hosts_file, undo=Undo.FILES, in_image=InImage.RUNS, makes=Makes.NOTHING)
def absent(
    ctx: Context,
    name: str,
    user: str | None = None,
    config: str | None = None,
    port: int | None = None,
) -> Outcome:
    """Make sure that a host is not in the known_hosts file of `user`, or in the system's."""
    stored = None
    if not user or find_user(user):
        stored = known_hosts.get_known_host_entries(ctx, user, name, config, port)
    if not stored:
        return Converged(f"No key of {name} is known")

    def apply() -> Changes:
        known_hosts.rm_known_host(ctx, user, name, config, port)
        return {"old": stored, "new": None}

    return Pending({}, apply, f"forget the key of {name}")
