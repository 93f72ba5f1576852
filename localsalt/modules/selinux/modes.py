"""Whether SELinux enforces its policy, now and after a reboot."""

from __future__ import annotations

from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.core.registry import function
from localsalt.host import files, selinux
from localsalt.host.selinux import DISABLED, ENFORCING, PERMISSIVE
from localsalt.modules import _switches


def mode_named(word: Any) -> str:
    if (is_on := _switches.meaning(word)) is not None:
        return ENFORCING if is_on else PERMISSIVE
    if (mode := str(word).capitalize()) not in (ENFORCING, PERMISSIVE, DISABLED):
        raise UsageError(f"SELinux's mode is enforcing, permissive or disabled, not {word!r}")
    return mode


def next_boot(mode: str) -> str:
    """The mode that the config file gets on the way to `mode`.

    A host that boots straight from off to enforcing may never come back, and no rollback could
    help. So it boots permissive first, and a later run switches over.
    """
    is_leap = mode == ENFORCING and selinux.mode() == DISABLED
    return PERMISSIVE if is_leap and selinux.mode_at_boot() != ENFORCING else mode


@function
def selinux_fs_path(ctx: Context) -> str | None:
    """Where the kernel shows SELinux; None if it is off."""
    return files.SELINUX if files.has_selinux() else None


@function
def getenforce(ctx: Context) -> str:
    """The mode now: `Enforcing`, `Permissive` or `Disabled`."""
    return selinux.mode()


@function
def getconfig(ctx: Context) -> str | None:
    """The mode in /etc/selinux/config."""
    return selinux.mode_at_boot()


@function(needs_live=True)
def setenforce(ctx: Context, mode: Any) -> str:
    """Set the mode as the state selinux.mode does, and return the one now in force."""
    wanted = mode_named(mode)
    if (at_boot := next_boot(wanted)) != selinux.mode_at_boot():
        selinux.set_mode_at_boot(at_boot)
        if selinux.mode() == DISABLED and at_boot != DISABLED:
            files.write("/.autorelabel", "")  # files made while it was off have no label
    if selinux.mode() != DISABLED:
        selinux.enforce(wanted == ENFORCING)
    return selinux.mode()
