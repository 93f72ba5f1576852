"""SELinux: its mode, booleans, ports, file contexts and policy modules.

Where SELinux is on, each file, folder or link that a state makes gets its policy's label, and a
replaced one keeps its own. In a folder of a type that `restorecon` leaves alone, such as a
container's volume, it gets the folder's. To label one file otherwise, give `file.managed` or an
`x509` state the argument `selinux`.

Arguments:
    protocol: The protocol, such as `tcp`, if `name` is only a label.
    port: The port or range, if `name` is only a label.
    filetype: What the rule is for: all (`a`), files (`f`), folders (`d`), links (`l`), sockets
        (`s`), pipes (`p`) or devices (`b`, `c`).
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.core.errors import HostError, UsageError
from localsalt.core.outcome import Applied, Converged, Deferred, Failed, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import Content, InImage, Makes, Managed, Undo, nothing
from localsalt.host import commands, selinux
from localsalt.host.selinux import DISABLED, PERMISSIVE
from localsalt.modules import _switches
from localsalt.modules.file.arguments import absolute
from localsalt.modules.selinux import contexts, modes, policy_modules, ports
from localsalt.modules.selinux.booleans import list_sebool, on_or_off, setsebools
from localsalt.modules.selinux.contexts import Label
from localsalt.states._postponing import doing, postponed

_AT_BOOT = Deferred("SELinux is set up once the image has booted")


def _once_ready(ctx: Context, program: str, plan: Callable[[], Outcome], action: str) -> Outcome:
    """Look only on a running host, and after an earlier state may have installed `program`."""
    if not ctx.live:
        return _AT_BOOT
    return plan() if commands.which(program) else postponed(plan, action)


def _config_file(ctx: Context) -> list[Managed]:
    """The file /etc/selinux/config."""
    return [Content(selinux.CONFIG)]


@state(
    manages=_config_file,
    undo=Undo.FILES | Undo.SELINUX,
    in_image=InImage.AT_BOOT,
    makes=Makes.NOTHING,
)
def mode(ctx: Context, name: Any) -> Outcome:
    """Have SELinux `enforcing`, `permissive` or `disabled`, now and after a reboot.

    Turning it on or off takes a reboot. Until then, `disabled` is permissive, and the other two
    fail. A host on which it is off boots permissive and relabels its files; the next run enforces.

    Arguments:
        name: `enforcing`, `permissive` or `disabled`.
    """
    wanted = modes.mode_named(name)
    if not ctx.live:
        return _AT_BOOT
    now, at_boot = selinux.mode(), selinux.mode_at_boot()
    if now == DISABLED and wanted != DISABLED:
        return _turn_on(ctx, wanted, at_boot)
    if now == DISABLED and at_boot is None:  # it is not even installed
        return Converged(f"SELinux is {DISABLED}")
    is_in_force = now == wanted or (now, wanted) == (PERMISSIVE, DISABLED)
    if is_in_force and at_boot == wanted:
        return Converged(f"SELinux is {wanted}{'' if now == wanted else ' from the next boot'}")
    changes = {"old": at_boot if is_in_force else now, "new": wanted}
    return doing(changes, lambda: modes.setenforce(ctx, wanted), f"make SELinux {wanted}")


def _turn_on(ctx: Context, wanted: str, at_boot: str | None) -> Outcome:
    needs = "SELinux is off until the host has rebooted, with a kernel that turns it on"
    if at_boot == modes.next_boot(wanted):
        return Failed(needs)
    changes = {"old": at_boot, "new": modes.next_boot(wanted)}

    def apply() -> Applied:
        modes.setenforce(ctx, wanted)
        return Failed(needs, changes)

    return Pending(changes, apply, "turn SELinux on", predict=lambda: Failed(needs, changes))


@state(manages=nothing, undo=Undo.SELINUX, in_image=InImage.AT_BOOT)
def boolean(
    ctx: Context, name: str, value: Any = None, booleans: Any = None, persist: bool = False
) -> Outcome:
    """Have a boolean of the policy on or off.

    Arguments:
        name: The boolean.
        value: True or `on`, or False or `off`.
        booleans: Several to set in one step, in place of `name`: a mapping of names to values, or a
            list of names that all get `value`.
        persist: Keep the value after a reboot too.
    """
    given: dict[str, Any] = {}
    for item in as_list(booleans or name):
        given |= item if isinstance(item, dict) else {item: value}
    wanted = {str(key): on_or_off(key, given[key]) for key in given}
    lasting = bool(_switches.switch("persist", persist))
    action = f"set {', '.join(wanted)}"

    def plan() -> Outcome:
        running, changes = ctx.fact("selinux booleans", selinux.booleans), {}
        for key, new in wanted.items():
            if key not in running:
                return Failed(f"the policy has no boolean {key}")
            old = [running[key], list_sebool(ctx)[key]["Default"]] if lasting else running[key]
            change = {"old": old, "new": [new, new] if lasting else new}
            if change["old"] != change["new"]:
                changes[key] = change
        if not changes:
            return Converged(", ".join(f"{key} is {new}" for key, new in wanted.items()))
        pairs = {key: wanted[key] for key in changes}
        return doing(changes, lambda: setsebools(ctx, pairs, lasting), action)

    return _once_ready(ctx, "semanage" if lasting else "setsebool", plan, action)


@state(manages=nothing, undo=Undo.SELINUX, in_image=InImage.AT_BOOT)
def port_policy_present(
    ctx: Context,
    name: str,
    sel_type: str,
    protocol: str | None = None,
    port: str | None = None,
    sel_range: str | None = None,
) -> Outcome:
    """Give a port an SELinux type.

    Arguments:
        name: The protocol and the port, such as `tcp/2222` or `udp/5000-5010`.
        sel_type: The type, such as `ssh_port_t`.
        sel_range: The range of levels. It is used only when the rule is written, and is not
            compared.
    """
    protocol, port = ports.parse(name, protocol, port)
    subject = f"{protocol}/{port}"
    action = f"make {subject} {sel_type}"

    def plan() -> Outcome:
        old = ports.rule(ctx, protocol, port)
        if old and old["sel_type"] == sel_type:
            return Converged(f"{subject} is {sel_type}")
        return doing(
            {"old": old, "new": {"sel_type": sel_type, "protocol": protocol, "port": port}},
            lambda: ports.port_add_policy(ctx, subject, sel_type, sel_range=sel_range),
            action,
        )

    return _once_ready(ctx, "semanage", plan, action)


@state(manages=nothing, undo=Undo.SELINUX, in_image=InImage.AT_BOOT)
def port_policy_absent(
    ctx: Context,
    name: str,
    sel_type: str | None = None,
    protocol: str | None = None,
    port: str | None = None,
) -> Outcome:
    """Have no added rule for a port. The policy's own rules cannot be deleted.

    Arguments:
        name: The protocol and the port, such as `tcp/2222`.
        sel_type: Delete the rule only if it has this type.
    """
    protocol, port = ports.parse(name, protocol, port)
    subject = f"{protocol}/{port}"
    action = f"delete the rule for {subject}"

    def plan() -> Outcome:
        added = ports.rule(ctx, protocol, port, only_local=True)
        old = ports.port_get_policy(ctx, subject, sel_type)
        if old and added:
            changes = {"old": old, "new": None}
            return doing(changes, lambda: ports.port_delete_policy(ctx, subject), action)
        if old and sel_type:
            return Failed(f"{subject} is {sel_type} in the policy itself; give it another type")
        return Converged(f"no such rule has been added for {subject}")

    return _once_ready(ctx, "semanage", plan, action)


@state(manages=nothing, undo=Undo.SELINUX, in_image=InImage.AT_BOOT)
def fcontext_policy_present(
    ctx: Context,
    name: str,
    sel_type: str,
    filetype: str = "a",
    sel_user: str | None = None,
    sel_level: str | None = None,
) -> Outcome:
    """Have a rule that gives a type to the paths which match a pattern.

    New files follow the rule. For those that exist, add `selinux.fcontext_policy_applied`.

    Arguments:
        name: A regular expression for the paths.
        sel_type: The type, such as `httpd_sys_content_t`.
        sel_user: The SELinux user, such as `system_u`.
        sel_level: The level, such as `s0`.

    Example:
        /srv/shop(/.*)?:
          selinux.fcontext_policy_present:
            - sel_type: httpd_sys_content_t
    """
    label = Label(sel_type, sel_user, sel_level)
    new = {"filetype": contexts.filetype_id_to_string(ctx, filetype), **label.given}
    action = f"have the policy label {name} as {sel_type}"

    def plan() -> Outcome:
        old = contexts.rule(ctx, name, filetype)
        if old and label.matches(old):
            return Converged(f"the policy labels {name} as {sel_type}")
        return doing(
            {"old": {name: {key: old.get(key) for key in new}} if old else {}, "new": {name: new}},
            lambda: contexts.fcontext_add_policy(ctx, name, filetype, label),
            action,
        )

    return _once_ready(ctx, "semanage", plan, action)


@state(manages=nothing, undo=Undo.SELINUX, in_image=InImage.AT_BOOT)
def fcontext_policy_absent(
    ctx: Context, name: str, filetype: str = "a", *, label: Label
) -> Outcome:
    """Have no added rule for a pattern, or none that fits the arguments. No file changes.

    Arguments:
        name: The regular expression of the rule.
    """
    contexts.filetype_id_to_string(ctx, filetype)
    action = f"delete the rule for {name}"

    def plan() -> Outcome:
        added = contexts.rule(ctx, name, filetype, only_local=True)
        old = contexts.fcontext_get_policy(ctx, name, filetype, label)
        if old and added:
            changes = {"old": {name: old}, "new": {}}
            return doing(
                changes, lambda: contexts.fcontext_delete_policy(ctx, name, filetype), action
            )
        if old and label.given:
            return Failed(f"the rule for {name} is the policy's own; give it another type")
        return Converged(f"no such rule has been added for {name}")

    return _once_ready(ctx, "semanage", plan, action)


@state(manages=nothing, undo=Undo.FILES, in_image=InImage.AT_BOOT)
def fcontext_policy_applied(ctx: Context, name: str, recursive: bool = False) -> Outcome:
    """Give a path the type that the policy has for it.

    This is restorecon without `-F`, so it leaves types such as a container's alone.

    Arguments:
        name: The path.
        recursive: Also label everything below it.

    Example:
        /srv/shop:
          selinux.fcontext_policy_applied:
            - recursive: true
    """
    path, action = absolute(name), f"relabel {name}"
    below = bool(_switches.switch("recursive", recursive))

    def plan() -> Outcome:
        if changes := contexts.mislabelled(path, below):
            return Pending(changes, lambda: contexts.relabel(path, below), action)
        return Converged(f"{path} is labelled as the policy says")

    if ctx.live and not os.path.lexists(path):  # an earlier state may make it
        return postponed(plan, action)
    return _once_ready(ctx, "restorecon", plan, action)


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.AT_BOOT)
def module(
    ctx: Context,
    name: str,
    module_state: Any = "Enabled",
    version: str = "any",
    install: bool = False,
    source: str | None = None,
    remove: bool = False,
) -> Outcome:
    """Have a policy module enabled, disabled or removed.

    To load a file that has changed, call `selinux.install_semod` with `onchanges`.

    Arguments:
        name: The module.
        module_state: `enabled` or `disabled`.
        version: It can only be `any`, since semodule keeps no versions.
        install: Install the module from `source`, if it is missing.
        source: The URL or path of its .pp or .cil file. By default it is `name`.
        remove: Remove the module.
    """
    enabled = policy_modules.is_enabled(module_state)
    if version != "any":
        raise UsageError("version can only be `any`, since semodule keeps no versions")
    if install and remove:
        raise UsageError("give only one of install and remove")
    wanted = None if remove else _word(enabled)
    action = f"have the module {name} {wanted or 'removed'}"

    def plan() -> Outcome:
        found = policy_modules.getsemod(ctx, name)
        old = _word(found["Enabled"]) if found else None
        if old == wanted:
            return Converged(f"the module {name} is {wanted or 'absent'}")
        return doing({"old": old, "new": wanted}, change, action)

    def change() -> None:
        if remove:
            policy_modules.remove_semod(ctx, name)
            return
        if install and not policy_modules.getsemod(ctx, name):
            policy_modules.install_semod(ctx, source or name)
        if not (found := policy_modules.getsemod(ctx, name)):
            raise HostError(f"the policy has no module {name}")
        if found["Enabled"] != enabled:
            policy_modules.setsemod(ctx, name, enabled)

    return _once_ready(ctx, "semodule", plan, action)


def _word(enabled: bool) -> str:
    return "enabled" if enabled else "disabled"


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.AT_BOOT)
def module_remove(ctx: Context, name: str) -> Outcome:
    """Have no policy module of this name.

    Arguments:
        name: The module.
    """
    return module(ctx, name, remove=True)
