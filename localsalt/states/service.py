"""Services, with systemd.

Arguments:
    name: The service, or any other systemd unit, such as `backup.timer`.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.core.outcome import Applied, Converged, Deferred, Failed, Outcome, Pending
from localsalt.core.registry import FOR_OTHER_SYSTEMS, on_watch, state
from localsalt.core.traits import (
    Asset,
    Attributes,
    Control,
    InImage,
    Makes,
    Managed,
    Presence,
    Running,
    Undo,
    nothing,
)
from localsalt.core.tuples import NamedTuple
from localsalt.modules._switches import switch
from localsalt.modules.service import Unmasking, is_the_agents_alias, lift_masks, masks_to_lift
from localsalt.modules.service.provider import Verb, services

_REFUSED = {"enabled": "write 'enable'", "timeout": FOR_OTHER_SYSTEMS}


class Handling(NamedTuple):
    """How a service is started, stopped and restarted.

    Arguments:
        enable: Whether it starts at boot. By default that is left as it is.
        sig: Text in the daemon's command line. It is looked for if the service is an init script,
            whose daemon systemd does not watch.
        init_delay: Seconds to sleep after starting or stopping it.
        wait: The most seconds to watch a service that is still busy after its start.
        no_block: Do not wait for the service, nor check it. This is the default for the service
            that runs the state, which restarts after the run.
        reload: On a watch, reload it rather than restart it.
        force: With `reload`, restart it if it cannot reload.
        full_restart: On a watch, stop it and then start it.
    """

    enable: Any = None
    sig: str | None = None
    init_delay: Any = None
    wait: Any = 3
    no_block: bool | None = None
    reload: bool = False
    force: bool = False
    full_restart: bool = False


def _run_and_links(ctx: Context, name: str, handling: Handling) -> Iterator[Managed]:
    """Whether the service runs; with `enable`, also its links in `/etc/systemd/system`."""
    unit = services(ctx).unit_of(name)
    if unit.endswith(".service"):  # systemd leaves no sign on disk that another kind is active
        yield Running(unit)
    if handling.enable is not None:
        yield from _boot_links(ctx, name)


def _boot_links(ctx: Context, name: str) -> list[Managed]:
    """The links in `/etc/systemd/system` by which it starts at boot."""
    return [Presence(link) for link in services(ctx).boot_links(name)]


def _mask_link(ctx: Context, name: str, runtime: bool) -> list[Managed]:
    """The link that masks it."""
    return [Attributes(services(ctx).mask_link(name, bool(runtime)))]


def _the_service(ctx: Context, name: str) -> list[Asset]:
    manager = services(ctx)
    facts = {"enabled": manager.enabled(name), "running": manager.status(name).running}
    return [Asset("service", manager.unit_of(name), (mark for mark in facts if facts[mark]))]


def _restarts(ctx: Context, handling: Handling) -> Control:
    return Control(watch="reload" if handling.reload else "restart")


def _stops(ctx: Context) -> Control:
    return Control(run="stop", watch="stop")


def _restarts_if_asked(ctx: Context, handling: Handling) -> Control:
    return _restarts(ctx, handling) if handling.reload or handling.full_restart else Control()


def _leaves_running(ctx: Context) -> Control:
    return Control()


def _reacts_at_once(ctx: Context, sfun: str, handling: Handling) -> Control:
    return Control(run="stop" if sfun == "dead" else _restarts(ctx, handling).watch)


@state(
    refuses=_REFUSED,
    manages=_run_and_links,
    undo=Undo.SERVICES,
    in_image=InImage.STARTS_AT_BOOT,
    assets=_the_service,
    makes=Makes.SERVICES,
    service=_restarts,
)
def running(ctx: Context, name: str, *, handling: Handling, unmasking: Unmasking) -> Outcome:
    """Start a service that is not running, and restart it when something it watches changes.

    Changed unit files are loaded first. A service that dies at once fails the state, which then
    shows its log.

    Example:
        /etc/nginx/conf.d/shop.conf:
          file.managed:
            - contents: server_tokens off;

        web-server:
          service.running:
            - name: nginx
            - enable: true
            - reload: true
            - watch:
              - file: /etc/nginx/conf.d/shop.conf
    """
    return _Service(ctx, name, handling, unmasking).converge(run=True)


@state(
    refuses=_REFUSED,
    manages=_run_and_links,
    undo=Undo.SERVICES,
    in_image=InImage.STARTS_AT_BOOT,
    assets=_the_service,
    service=_stops,
)
def dead(ctx: Context, name: str, *, handling: Handling) -> Outcome:
    """Stop a service. One that does not exist counts as stopped.

    So does `salt-minion`, where that is only another name of localsalt's own service.

    Arguments:
        wait, reload, force, full_restart: Passed over: the service is only ever stopped.

    Example:
        apache2:
          service.dead:
            - enable: false
    """
    return _Service(ctx, name, handling, Unmasking()).converge(run=False)


@state(
    refuses=_REFUSED,
    manages=_boot_links,
    undo=Undo.SERVICES,
    in_image=InImage.STARTS_AT_BOOT,
    assets=_the_service,
    makes=Makes.SERVICES,
    service=_restarts_if_asked,
)
def enabled(ctx: Context, name: str, *, handling: Handling, unmasking: Unmasking) -> Outcome:
    """Have a service start at boot, without starting it now.

    Arguments:
        enable: Passed over: the service is always enabled.
        reload: On a watch, reload the service if it is running.
        full_restart: On a watch, stop the service and start it, if it is running.
    """
    return _Service(ctx, name, handling._replace(enable=True), unmasking).converge(run=None)


@state(
    manages=_boot_links,
    undo=Undo.SERVICES,
    in_image=InImage.STARTS_AT_BOOT,
    assets=_the_service,
    service=_leaves_running,
)
def disabled(ctx: Context, name: str) -> Outcome:
    """Keep a service from starting at boot, without stopping it now."""
    return _Service(ctx, name, Handling(enable=False), Unmasking()).converge(run=None)


@state(
    manages=_mask_link,
    undo=Undo.SERVICES,
    in_image=InImage.STARTS_AT_BOOT,
    assets=_the_service,
    service=_leaves_running,
)
def masked(ctx: Context, name: str, runtime: bool = False) -> Outcome:
    """Keep anything from starting a service.

    Arguments:
        runtime: Mask it only until the next boot.
    """
    return _mask(ctx, name, True, bool(runtime))


@state(
    manages=_mask_link,
    undo=Undo.SERVICES,
    in_image=InImage.STARTS_AT_BOOT,
    assets=_the_service,
    service=_leaves_running,
)
def unmasked(ctx: Context, name: str, runtime: bool = False) -> Outcome:
    """Lift the mask on a service.

    Arguments:
        runtime: Lift a mask that lasts until the next boot, and not a lasting one.
    """
    return _mask(ctx, name, False, bool(runtime))


@on_watch(running)
def _restart(ctx: Context, name: str, *, handling: Handling, unmasking: Unmasking) -> Outcome:
    return _Service(ctx, name, handling, unmasking).react()


@on_watch(dead)
def _stop(ctx: Context, name: str, *, handling: Handling) -> Outcome:
    if not services(ctx).status(name).running:
        return Converged(f"{name} is stopped")
    return dead(ctx, name, handling=handling)


@on_watch(enabled, disabled, masked, unmasked)
def _restart_if_asked(ctx: Context, name: str, *, handling: Handling) -> Outcome:
    if not (handling.reload or handling.full_restart):
        return Failed("Only service.running and service.dead react to a watch; use require here")
    if not services(ctx).status(name).running:
        return Converged(f"{name} is not running, so there is nothing to restart")
    return _Service(ctx, name, handling, Unmasking()).react()


@state(
    manages=nothing,
    undo=Undo.SERVICES,
    in_image=InImage.STARTS_AT_BOOT,
    assets=_the_service,
    service=_reacts_at_once,
)
def mod_watch(
    ctx: Context, name: str, sfun: str = "running", *, handling: Handling, unmasking: Unmasking
) -> Outcome:
    """Do what a watch does to service.running or, with `sfun: dead`, to service.dead.

    Arguments:
        sfun: `running` or `dead`.
    """
    if sfun not in ("running", "dead"):
        raise UsageError(f"sfun is 'running' or 'dead', not {sfun!r}")
    if sfun == "dead":
        return _stop(ctx, name, handling=handling)
    return _restart(ctx, name, handling=handling, unmasking=unmasking)


def _mask(ctx: Context, name: str, wanted: bool, runtime: bool) -> Outcome:
    manager = services(ctx)
    kind = "runtime masked" if runtime else "masked"
    if manager.masked(name, runtime) == wanted:
        return Converged(f"{name} is {kind}" if wanted else f"{name} is not {kind}")
    if runtime and not manager.online:
        return Deferred(f"a runtime mask on {name} needs a running systemd")
    return Pending(
        {kind: {"old": not wanted, "new": wanted}},
        lambda: manager.set_masked(name, wanted, runtime),
        f"{'mask' if wanted else 'unmask'} {name}",
    )


class _Service:
    """As in Salt, a dry run predicts no `changes`, and a run reports `{name: whether it runs}`."""

    def __init__(self, ctx: Context, name: str, handling: Handling, unmasking: Unmasking) -> None:
        self.ctx = ctx
        self.name = name
        self.manager = services(ctx)
        self.handling = handling
        self.unmasking = unmasking
        self.enable = switch("enable", handling.enable)
        self.delay = _seconds("init_delay", handling.init_delay)
        self.wait = _seconds("wait", handling.wait)

    def converge(self, run: bool | None) -> Outcome:
        if (run is False or self.enable is False) and is_the_agents_alias(self.ctx, self.name):
            return Converged(f"{self.name} is only a name of localsalt, which is left as it is")
        status = self.manager.status(self.name, self.handling.sig)
        if not status.exists:
            return self._missing(run)
        verbs: list[Verb] = []
        if run and self.manager.online and not status.running:
            verbs = self._start_verbs()
        elif run is False and (status.running or status.starting):
            verbs = ["stop"]
        lift = masks_to_lift(self.ctx, self.name, self.unmasking)
        toggle = self.enable is not None and self.manager.enabled(self.name) != self.enable
        if run and status.running and (toggle or lift) and self.ctx.changed_watches:
            verbs = self._watch_verbs()  # the hook does not follow a state that made changes
        steps = ["unmask"] * bool(lift) + verbs + ["enable" if self.enable else "disable"] * toggle
        if steps:
            later = ", to start at boot" if run and not self.manager.online else ""
            return self._pending(lambda: self._apply(verbs, toggle), steps, later)
        if run and not self.manager.online:
            return Deferred(f"starting {self.name} needs a running systemd")
        words = {True: "running", False: "stopped", None: "enabled" if self.enable else "disabled"}
        settled = Converged(f"{self.name} is {words[run]}")
        return self._rereading(settled) if status.outdated else settled

    def react(self) -> Outcome:
        if not self.manager.online:
            return Deferred(f"restarting {self.name} needs a running systemd")
        status = self.manager.status(self.name, self.handling.sig)
        if not status.exists:
            return self._missing(run=True)
        verbs = self._watch_verbs() if status.running else self._start_verbs()
        return self._pending(lambda: self._apply(verbs, toggle=False), list(verbs))

    def _pending(self, apply: Callable[[], Applied], steps: list[str], note: str = "") -> Pending:
        return Pending({}, apply, f"{' and '.join(steps)} {self.name}{note}")

    def _missing(self, run: bool | None) -> Outcome:
        absent = f"There is no service {self.name}"
        if run is None and not self.enable:
            return Converged(absent)
        verb = {True: "start", False: "stop", None: "enable"}[run]
        outcome = Converged(absent) if run is False else Failed(absent)
        return self._pending(lambda: outcome, [verb], ", if an earlier state brings it")

    def _rereading(self, settled: Converged) -> Pending:
        """Loading a changed unit file is no change to the service."""

        def apply() -> Applied:
            self.manager.reread()
            return settled

        return Pending({}, apply, predict=lambda: settled)

    def _start_verbs(self) -> list[Verb]:
        # `start` does nothing to an init script that is "active" without its daemon.
        return ["restart"] if self.manager.status(self.name).running else ["start"]

    def _watch_verbs(self) -> list[Verb]:
        if self.handling.reload:
            return ["force-reload" if self.handling.force else "reload"]
        if self.handling.full_restart and not self.manager.hosts_us(self.name):
            return ["stop", "start"]
        return ["restart"]

    def _apply(self, verbs: list[Verb], toggle: bool) -> Applied:
        changes = {}
        if masks_to_lift(self.ctx, self.name, self.unmasking):
            lift_masks(self.ctx, self.name, self.unmasking)
            changes[self.name] = True
            toggle = self.enable is not None and self.manager.enabled(self.name) != self.enable
        problem = self._control(verbs) if verbs else None
        if verbs and not problem:
            changes[self.name] = verbs != ["stop"]
        if toggle:
            self.manager.set_enabled(self.name, bool(self.enable))
            if self.manager.enabled(self.name) == self.enable:
                changes[self.name] = True
            elif self.enable:
                problem = problem or f"{self.name} is still not enabled"
            elif not changes and not problem:
                return Converged(f"{self.name} has no switch for boot: other units start it")
        return Failed(problem, changes) if problem else changes

    def _control(self, verbs: list[Verb]) -> str | None:
        """What went wrong, if systemctl was content and yet the service is not as it should be."""
        manager, name = self.manager, self.name
        no_block = self.handling.no_block
        if no_block is None:
            no_block = manager.hosts_us(name)
        for verb in verbs:
            manager.control(verb, name, no_block and verb == verbs[-1])
        time.sleep(self.delay)
        if no_block:
            return None
        if verbs == ["stop"]:
            return f"{name} is running again" if manager.status(name).running else None
        alive = manager.survives(name, 0 if verbs == ["reload"] else self.wait)
        if alive and (not self.handling.sig or manager.status(name, self.handling.sig).running):
            return None
        return f"{name} did not stay running after its {verbs[-1]}\n{manager.log(name)}".strip()


def _seconds(argument: str, value: Any) -> float:
    try:
        return max(float(value or 0), 0)
    except (TypeError, ValueError):
        raise UsageError(f"{argument} is a number of seconds, not {value!r}") from None
