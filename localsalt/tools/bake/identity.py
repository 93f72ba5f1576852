"""What makes a system one particular host. An image holds none of it."""

from __future__ import annotations

import glob
import os
from collections.abc import Collection, Iterator

from localsalt.core.errors import Location, UsageError
from localsalt.gitops import baked
from localsalt.host import files
from localsalt.tools.bake import units
from localsalt.tools.bake.root import resolve

_STATE = "/var/lib/localsalt"
_HOST_KEYS = ("/etc/salt/age.key", "/etc/salt/pki/minion/minion.pem", f"{_STATE}/undo.key")
_SSH_KEYS = "/etc/ssh/ssh_host_*_key"
_PATTERNS = (
    *("/etc/salt/minion_id", "/etc/salt/age.key", "/etc/salt/age-[0-9]*.key"),
    *("/etc/salt/pki/minion/minion.pem", "/etc/salt/pki/minion/minion.pub", f"{_STATE}/*"),
    *("/var/lib/systemd/random-seed", "/var/lib/systemd/credential.secret"),
    *(_SSH_KEYS, f"{_SSH_KEYS}.pub"),
)
_OF_EVERY_CLONE = [
    f"{_STATE}/{name}" for name in ("trust.json", "python", baked.RECORD, baked.CHANGES)
]
_SSH_UNIT = "localsalt-ssh-keys.service"
_SSH_UNIT_TEXT = """\
[Unit]
Description=Make the SSH host keys that this clone of an image lacks
Before=ssh.service sshd.service
ConditionFileIsExecutable=/usr/bin/ssh-keygen

[Service]
Type=oneshot
ExecStart=/usr/bin/ssh-keygen -A

[Install]
WantedBy=multi-user.target
"""


def check(root: str, keep: bool | None) -> None:
    """A key may be the only one of its kind, so it does not go without the user's word."""
    for path in _HOST_KEYS if keep is None else ():
        if os.path.exists(resolve(root, path)):
            raise UsageError(
                f"it has been a host, whose key is {path}. For an image to clone, --reset-identity "
                "removes its keys, id and history; --keep-identity leaves it the same host",
                Location(root),
            )


def remove(spared: Collection[str]) -> Iterator[str]:
    """Inside the image."""
    kept = {*spared, *(f"{path}.pub" for path in spared), *_OF_EVERY_CLONE}
    found = sorted({path for pattern in _PATTERNS for path in glob.glob(pattern)} - kept)
    if not os.path.islink(dbus := "/var/lib/dbus/machine-id") and os.path.exists(dbus):
        found.append(dbus)
    for path in found:
        files.remove(path)
    # Empty and not absent: systemd would take that for a first boot, and enable units by preset.
    if (files.read_text("/etc/machine-id") or "").strip() not in ("", "uninitialized"):
        files.write("/etc/machine-id", "")
        found.append("/etc/machine-id")
    if found:
        yield f"Removed this identity: {', '.join(found)}"
    if any(path.startswith("/etc/ssh/") for path in found):
        units.install(_SSH_UNIT, _SSH_UNIT_TEXT)
        yield f"Enabled {_SSH_UNIT}, which makes SSH host keys when systemd boots"
