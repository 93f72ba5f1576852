"""Kernel parameters."""

from __future__ import annotations

from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.core.outcome import Changes, Converged, Deferred, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import Content, InImage, Managed, Undo
from localsalt.modules import sysctl


def _config_file(ctx: Context, config: str | None) -> list[Managed]:
    """The file that keeps the value."""
    return [Content(config or sysctl.default_config(ctx))]


@state(manages=_config_file, undo=Undo.FILES | Undo.SYSCTLS, in_image=InImage.AT_BOOT)
def present(ctx: Context, name: str, value: Any, config: str | None = None) -> Outcome:
    """Have a kernel parameter set, now and after a reboot.

    In an image, only the file is written.

    Arguments:
        name: The parameter.
        value: Its value, as text or a number.
        config: The file that keeps it. By default that is /etc/sysctl.d/99-salt.conf under systemd,
            and otherwise /etc/sysctl.conf.

    Example:
        net.ipv4.ip_forward:
          sysctl.present:
            - value: 1
    """
    if value is None or isinstance(value, list | dict):
        raise UsageError(f"the value of {name} must be text or a number, not {value!r}")
    path = config or sysctl.default_config(ctx)

    def apply() -> Changes:
        sysctl.persist(ctx, name, value, path)
        return {name: value}

    if sysctl.needs_assigning(ctx, name, value) or sysctl.edited_config(name, value, path):
        return Pending({}, apply, f"set {name} to {value}")
    if not ctx.live:
        return Deferred(f"{name} is in {path}, and is set at boot")
    return Converged(f"{name} is {value}")
