"""Containers of Docker or Podman."""

from __future__ import annotations

import re
from typing import Any

from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.core.errors import UsageError
from localsalt.core.outcome import Applied, Changed, Changes, Converged, Failed, Outcome, Pending
from localsalt.core.registry import on_watch, state
from localsalt.core.traits import Asset, Control, InImage, Makes, Managed, Text, Undo, nothing
from localsalt.core.tuples import NamedTuple
from localsalt.modules.docker import _earlier as earlier
from localsalt.modules.docker import _keeping as keeping
from localsalt.modules.docker import _lifecycle as lifecycle
from localsalt.modules.docker._client import EngineError, UnreachableError, engine, look_up
from localsalt.modules.docker._comparing import differences
from localsalt.modules.docker._lifecycle import Container, state_of
from localsalt.modules.docker._registries import at_hand
from localsalt.modules.docker._replacing import left_aside, replace, tidy_up
from localsalt.modules.docker._settings import REFUSED, Reading, Settings, settings_of
from localsalt.modules.docker.commands import Running, check_name_is_free, run_once
from localsalt.states._docker import asking, signs_of_life, subjects


class Handling(NamedTuple):
    force: bool = False
    start: bool = True
    watch_action: str = "force"
    shutdown_timeout: int | None = None
    client_timeout: float | None = None


def _checked(ctx: Context, name: str, image: str, reading: Reading, **options: Any) -> list[Text]:
    """Raise for a bad argument, in `check` as in a run. A plan has no text to show."""
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]+", name, re.ASCII):
        raise UsageError(f"{name!r} cannot name a container: use 2 or more of A-Z a-z 0-9 _ . -")
    if not image:
        raise UsageError("a container needs an 'image'")
    settings_of(options, reading)
    for port in as_list(options.get("port_bindings") or options.get("publish")):
        if isinstance(port, int):
            ctx.warn(
                f"{name} publishes its port {port} on one that the engine picks; put ports in "
                f"quotes, since YAML also reads {port // 60}:{port % 60:02} as that number"
            )
    return []


def _reaction(ctx: Context, handling: Handling) -> Control:
    return Control(watch="restart" if handling.watch_action == "force" else "reload")


def _whether_it_runs(ctx: Context, name: str, handling: Handling) -> list[Managed]:
    """Whether the container runs."""
    found = _if_the_engine_answers(ctx, name) if handling.start else None
    return signs_of_life(found["Id"]) if found else []


def _container(ctx: Context, name: str) -> list[Asset]:
    return [Asset("container", name, ["there"] if _if_the_engine_answers(ctx, name) else [])]


def _if_the_engine_answers(ctx: Context, name: str) -> Container | None:
    try:
        return look_up(ctx, "container", name)
    except UnreachableError:
        return None


@state(
    manages=_whether_it_runs,
    undo=Undo.CONTAINERS,
    in_image=InImage.NEEDS_LIVE,
    makes=Makes.CONTAINERS,
    assets=_container,
    content=_checked,
    service=_reaction,
    refuses=REFUSED,
)
def running(
    ctx: Context, name: str, image: str, *, handling: Handling, reading: Reading, **options: Any
) -> Outcome:
    """Have a container run from `image`, which is pulled only if the engine lacks it.

    It is replaced if its image or a setting differs, or with `force`. If the new one cannot be
    pulled, created or started, or ends within `docker.settle` seconds (1), the old one runs on.
    With `start: False` it need only exist. A watch replaces it, unless `watch_action` names a
    signal such as `SIGHUP`. `client_timeout` is how long a pull may be silent (600 seconds).

    These settings take Salt's forms and short names: auto_remove, binds, blkio_weight,
    blkio_weight_device, cap_add, cap_drop, cgroup_parent, cgroupns, command, cpu_period, cpu_quota,
    cpu_shares, cpuset_cpus, cpuset_mems, detach, device_cgroup_rules, device_read_bps,
    device_read_iops, device_write_bps, device_write_iops, devices, dns, dns_opt, dns_search,
    domainname, entrypoint, environment, extra_hosts, group_add, healthcheck, hostname, init,
    ipc_mode, labels, links, log_config, log_driver, log_opt, mac_address, mem_limit,
    mem_reservation, mem_swappiness, memswap_limit, nano_cpus, network_disabled, network_mode,
    networks, oom_kill_disable, oom_score_adj, pid_mode, pids_limit, port_bindings, ports,
    privileged, publish_all_ports, read_only, restart_policy, runtime, security_opt, shm_size,
    stdin_open, stop_signal, stop_timeout, storage_opt, sysctls, tmpfs, tty, ulimits, user,
    userns_mode, uts_mode, volume_driver, volumes, volumes_from and working_dir.
    """
    _checked(ctx, name, image, reading, **options)
    wanted = _Wanted(ctx, name, image, settings_of(options, reading), handling)
    return asking(wanted.outcome)


@on_watch(running)
def _react(
    ctx: Context, name: str, image: str, *, handling: Handling, reading: Reading, **options: Any
) -> Outcome:
    if handling.watch_action == "force":
        forced = handling._replace(force=True)
        return running(ctx, name, image, handling=forced, reading=reading, **options)

    def send() -> None:
        keeping.note_signal(ctx, name)
        with engine(ctx) as api:
            api.kill(name, handling.watch_action)

    def look() -> Outcome:
        if state_of(look_up(ctx, "container", name)) != "running":
            return Converged(f"{name} is not running, so it gets no signal")
        signal = handling.watch_action
        return Pending({"signal": signal}, send, f"send {signal} to {name}")

    return asking(look)


class _Wanted(NamedTuple):
    """A container as `running` asks for it."""

    ctx: Context
    name: str
    image: str
    settings: Settings
    handling: Handling

    def outcome(self) -> Outcome:
        aside = left_aside(self.ctx, self.name)
        if aside is None:
            return self._plan()
        changes: Changes = {"interrupted": lifecycle.name_of(aside)}

        def resume() -> Applied:
            tidy_up(self.ctx, self.name, aside, self.handling.start)
            rest = self._plan()
            if not isinstance(rest, Pending):
                return changes
            done = rest.apply()
            return changes | (done or rest.changes) if isinstance(done, dict | None) else done

        return Pending(changes, resume, f"finish replacing {self.name}")

    def _plan(self) -> Outcome:
        old = look_up(self.ctx, "container", self.name)
        if old is None:
            changes = {"image": {"old": None, "new": self.image}} | self._change_of_state(old)
            return Pending(changes, lambda: self._create(changes), f"create {self.name}")
        if changes := self._reasons_to_replace(old):
            return Pending(
                changes | self._change_of_state(old),
                lambda: self._renew(old),
                f"replace {self.name}",
            )
        if changes := self._change_of_state(old):
            return Pending(changes, lambda: self._start(old), f"start {self.name}")
        return Converged(f"The container {self.name} is as it should be")

    def _change_of_state(self, old: Container | None) -> Changes:
        was = state_of(old)
        new = "running" if self._should_run(old) else "stopped"
        if was == new or (old and not self.handling.start):
            return {}
        return {"state": {"old": was, "new": new}}

    def _should_run(self, old: Container | None) -> bool:
        return self.handling.start or state_of(old) == "running"

    def _reasons_to_replace(self, old: Container) -> Changes:
        changes: Changes = {"forced": True} if self.handling.force else {}
        image = look_up(self.ctx, "image", self.image)
        if image is None or image["Id"] != old["Image"]:
            was_named = old["Config"]["Image"]
            changes["image"] = {"old": was_named, "new": self.image}
            if image and was_named == self.image:  # the tag has moved
                changes["image"] = {"old": old["Image"], "new": image["Id"]}
        if settings := differences(self.ctx, old, self.settings):
            changes["container"] = settings
        return changes

    def _create(self, changes: Changes) -> Applied:
        at_hand(self.ctx, self.image, self.handling.client_timeout)
        keeping.note_container(self.ctx, self.name)
        made = lifecycle.create(self.ctx, self.name, self.image, self.settings)
        added = {"container_id": {"added": made}}
        if self.handling.start:
            try:
                lifecycle.start(self.ctx, made)
            except EngineError as error:
                return Failed(f"cannot start {self.name}: {error}", added)  # its logs stay
        return changes | added

    def _renew(self, old: Container) -> Applied:
        at_hand(self.ctx, self.image, self.handling.client_timeout)
        # What was pulled may be the same image under a new name.
        reasons, of_state = self._reasons_to_replace(old), self._change_of_state(old)
        if not reasons:
            if of_state:
                self._start(old)
            pulled = {"pulled": self.image} | of_state
            return Changed(f"{self.image} is the image that {self.name} has already", pulled)
        start, timeout = self._should_run(old), self.handling.shutdown_timeout
        keeping.note_container(self.ctx, self.name)
        new = replace(self.ctx, old, self.image, self.settings, start, timeout)
        return reasons | of_state | {"container_id": {"removed": old["Id"], "added": new}}

    def _start(self, old: Container) -> None:
        keeping.note_container(self.ctx, self.name)
        if state_of(old) == "paused":
            with engine(self.ctx) as api:
                api.unpause(old["Id"])
            return
        try:
            lifecycle.stop(self.ctx, old)  # one that keeps crashing waits ever longer to restart
            lifecycle.start(self.ctx, old["Id"])
        except EngineError as error:
            raise EngineError(f"cannot start {self.name}: {error}") from None


@state(manages=nothing, undo=Undo.CONTAINERS, in_image=InImage.NEEDS_LIVE)
def stopped(
    ctx: Context,
    name: str,
    containers: Any = None,
    shutdown_timeout: int | None = None,
    unpause: bool = False,
    error_on_absent: bool = True,
) -> Outcome:
    """Have a container, or several `containers`, stopped. A paused one needs `unpause`."""
    names = subjects(name, "containers", containers)

    def look() -> Outcome:
        found = {each: look_up(ctx, "container", each) for each in names}
        missing = [each for each in names if found[each] is None]
        if missing and error_on_absent:
            failure = Failed(f"There is no container {', '.join(missing)}")
            # In a dry run, an earlier state may be about to create it.
            return Pending({}, lambda: failure, f"stop {', '.join(missing)}, once it is there")
        active = {each: old for each, old in found.items() if old and state_of(old) != "stopped"}
        if not active:
            return Converged(f"{', '.join(names)}: not running")
        paused = [each for each, old in active.items() if state_of(old) == "paused"]
        if paused and not unpause:
            return Failed(f"{', '.join(paused)}: paused; 'unpause: True' would stop it anyway")

        def stop() -> None:
            for each, old in active.items():
                keeping.note_container(ctx, each)
                lifecycle.stop(ctx, old, shutdown_timeout)

        changes = {
            each: {"state": {"old": state_of(old), "new": "stopped"}}
            for each, old in active.items()
        }
        return Pending(changes, stop, f"stop {', '.join(active)}")

    return asking(look)


@state(manages=nothing, undo=Undo.CONTAINERS, in_image=InImage.NEEDS_LIVE)
def absent(ctx: Context, name: str, force: bool = False) -> Outcome:
    """Have no such container. One that runs needs `force`. Its volumes and its image stay."""

    def look() -> Outcome:
        old = look_up(ctx, "container", name)
        if old is None:
            return Converged(f"The container {name} is absent")
        removal = Pending(
            {"removed": [old["Id"]]}, lambda: earlier.retire(ctx, old), f"remove {name}"
        )
        if state_of(old) == "stopped" or force:
            return removal
        failure = Failed(f"{name} is {state_of(old)}; 'force: True' would remove it anyway")
        # In a dry run, an earlier state may be about to stop it.
        return Pending({}, lambda: failure, f"remove {name}, if it has been stopped")

    return asking(look)


@state(
    manages=nothing,
    undo=Undo.IMPOSSIBLE,
    in_image=InImage.NEEDS_LIVE,
    content=_checked,
    refuses=REFUSED,
)
def run(
    ctx: Context, name: str, image: str, *, how: Running, reading: Reading, **options: Any
) -> Outcome:
    """Run a container to its end at every run, unless `creates`, `unless` or the like forbid it.

    It takes the settings of `docker_container.running`. An exit status other than 0 fails it,
    unless it says `failhard: False`. With `bg`, nothing waits for it. An earlier container of that
    name needs `replace`, and `force` if it still runs; `auto_remove` leaves none.
    """
    _checked(ctx, name, image, reading, **options)
    settings = settings_of(options, reading)

    def apply() -> Applied:
        result = run_once(ctx, name, image, settings, how)
        if result.get("ExitCode") and (ctx.low or {}).get("failhard") is not False:
            return Failed(f"{name} has ended with status {result['ExitCode']}", result)
        return result

    def look() -> Outcome:
        check_name_is_free(ctx, name, how)
        return Pending({"image": image}, apply, f"run {name}")

    return asking(look)
