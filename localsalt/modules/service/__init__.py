"""Services, with systemd."""

from __future__ import annotations

from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.core.registry import function
from localsalt.core.tuples import NamedTuple
from localsalt.host import commands
from localsalt.modules.service.provider import Verb, services

_NO_ROOT = {"root": "run inside the chroot instead"}


class Unmasking(NamedTuple):
    """Which masks are lifted first.

    Arguments:
        unmask: First lift a lasting mask on the service.
        unmask_runtime: First lift a mask that lasts until the next boot.
    """

    unmask: bool = False
    unmask_runtime: bool = False


def masks_to_lift(ctx: Context, name: str, unmasking: Unmasking) -> list[bool]:
    """For each mask in the way, whether it is a runtime one."""
    asked = {False: unmasking.unmask, True: unmasking.unmask_runtime}
    return [runtime for runtime in asked if asked[runtime] and services(ctx).masked(name, runtime)]


def is_the_agents_alias(ctx: Context, name: str) -> bool:
    """Masterless trees turn Salt's daemon off. To obey would cut this host off for good."""
    is_salts_name = name in ("salt-minion", "salt-minion.service")
    return is_salts_name and services(ctx).unit_of(name) == "localsalt.service"


def _spare(ctx: Context, name: str) -> bool:
    ctx.warn(f"{name} is only a name of localsalt, which is left as it is unless you name it")
    return True


def lift_masks(ctx: Context, name: str, unmasking: Unmasking) -> None:
    for runtime in masks_to_lift(ctx, name, unmasking):
        services(ctx).set_masked(name, False, runtime)


def _control(
    ctx: Context, verb: Verb, name: str, no_block: bool | None, unmasking: Unmasking
) -> bool:
    manager = services(ctx)
    lift_masks(ctx, name, unmasking)
    if no_block is None:
        no_block = manager.online and manager.hosts_us(name)
    manager.control(verb, name, no_block)
    return True


@function(needs_live=True, lenient=True)
def start(ctx: Context, name: str, no_block: bool = False, *, unmasking: Unmasking) -> bool:
    """Start a service. With `no_block`, do not wait for it."""
    return _control(ctx, "start", name, no_block, unmasking)


@function(needs_live=True, lenient=True)
def stop(ctx: Context, name: str, no_block: bool | None = None) -> bool:
    """Stop a service. `no_block` is the default for the service that runs this call."""
    if is_the_agents_alias(ctx, name):
        return _spare(ctx, name)
    return _control(ctx, "stop", name, no_block, Unmasking())


@function(needs_live=True, lenient=True)
def restart(ctx: Context, name: str, no_block: bool | None = None, *, unmasking: Unmasking) -> bool:
    """Restart a service. `no_block` is the default for the service that runs this call."""
    return _control(ctx, "restart", name, no_block, unmasking)


@function(needs_live=True, lenient=True)
def reload(ctx: Context, name: str, no_block: bool = False, *, unmasking: Unmasking) -> bool:
    """Have a service read its configuration again."""
    return _control(ctx, "reload", name, no_block, unmasking)


@function(needs_live=True, lenient=True)
def force_reload(ctx: Context, name: str, no_block: bool = True, *, unmasking: Unmasking) -> bool:
    """Reload a service, or restart it if it cannot reload."""
    return _control(ctx, "force-reload", name, no_block, unmasking)


@function(lenient=True)
def systemctl_reload(ctx: Context) -> bool:
    """Have systemd read its unit files again."""
    services(ctx).reread()
    return True


@function(lenient=True)
def status(ctx: Context, name: str, sig: str | None = None) -> bool | dict[str, bool]:
    """Whether a service is running; a mapping for a glob. `sig` is as in service.running."""
    manager = services(ctx)
    if not any(char in name for char in "*?["):
        return manager.status(name, sig).running
    import fnmatch

    return {each: manager.status(each).running for each in fnmatch.filter(manager.names(), name)}


@function(lenient=True)
def available(ctx: Context, name: str) -> bool:
    """Whether there is such a service."""
    return services(ctx).status(name).exists


@function(lenient=True)
def missing(ctx: Context, name: str) -> bool:
    """Whether there is no such service."""
    return not available(ctx, name)


@function(refuses=_NO_ROOT, lenient=True)
def enable(ctx: Context, name: str, *, unmasking: Unmasking) -> bool:
    """Have a service start at boot."""
    lift_masks(ctx, name, unmasking)
    services(ctx).set_enabled(name, True)
    return True


@function(refuses=_NO_ROOT, lenient=True)
def disable(ctx: Context, name: str) -> bool:
    """Keep a service from starting at boot."""
    if is_the_agents_alias(ctx, name):
        return _spare(ctx, name)
    services(ctx).set_enabled(name, False)
    return True


@function(refuses=_NO_ROOT, lenient=True)
def enabled(ctx: Context, name: str) -> bool:
    """Whether a service is enabled. A static one, which has no such switch, counts as enabled."""
    return services(ctx).enabled(name)


@function(refuses=_NO_ROOT, lenient=True)
def disabled(ctx: Context, name: str) -> bool:
    """Whether a service is not enabled."""
    return not enabled(ctx, name)


@function(refuses=_NO_ROOT, lenient=True)
def mask(ctx: Context, name: str, runtime: bool = False) -> bool:
    """Keep anything from starting a service; with `runtime`, until the next boot."""
    services(ctx).set_masked(name, True, runtime)
    return True


@function(refuses=_NO_ROOT, lenient=True)
def unmask(ctx: Context, name: str, runtime: bool = False) -> bool:
    """Undo service.mask."""
    lift_masks(ctx, name, Unmasking(not runtime, runtime))
    return True


@function(refuses=_NO_ROOT, lenient=True)
def masked(ctx: Context, name: str, runtime: bool = False) -> bool:
    """Whether a service is masked for good or, with `runtime`, until the next boot."""
    return services(ctx).masked(name, runtime)


@function(refuses=_NO_ROOT, lenient=True)
def get_all(ctx: Context) -> list[str]:
    """The names of all services and other units."""
    return services(ctx).names()


@function(lenient=True)
def get_running(ctx: Context) -> list[str]:
    """The names of the running services."""
    return services(ctx).running()


@function(refuses=_NO_ROOT, lenient=True)
def get_enabled(ctx: Context) -> list[str]:
    """The names of the services that start at boot."""
    return _with_boot_state(ctx, "enabled")


@function(refuses=_NO_ROOT, lenient=True)
def get_disabled(ctx: Context) -> list[str]:
    """The names of the services that could start at boot and do not."""
    return _with_boot_state(ctx, "disabled")


@function(refuses=_NO_ROOT, lenient=True)
def get_static(ctx: Context) -> list[str]:
    """The names of the services that only other units start."""
    return _with_boot_state(ctx, "static")


@function(refuses=_NO_ROOT, lenient=True)
def show(ctx: Context, name: str) -> dict[str, Any]:
    """Everything that systemd knows of a unit."""
    return services(ctx).properties(name)


@function(needs_live=True)
def logs(ctx: Context, name: str, lines: int = 100) -> str:
    """The last `lines` of a unit's log in systemd's journal."""
    if type(lines) is not int or lines < 1:
        raise UsageError(f"lines must be a whole number above 0, not {lines!r}")
    argv = ["journalctl", "--no-pager", "--no-hostname", "--output=short-iso", f"--unit={name}"]
    return commands.check([*argv, f"--lines={lines}"], timeout=60).rstrip("\n")


@function(lenient=True)
def offline(ctx: Context) -> bool:
    """Whether systemd is installed but not running, as in a chroot."""
    return not services(ctx).online


def _with_boot_state(ctx: Context, wanted: str) -> list[str]:
    return sorted(name for name, state in services(ctx).boot_states().items() if state == wanted)
