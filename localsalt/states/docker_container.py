"""Containers of Docker or Podman.

Arguments:
    name: The container's name.
    image: The image, such as `nginx:1.27`. It is pulled only if the engine lacks it.
    shutdown_timeout: The seconds that a container gets to stop, before it is killed.
"""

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
    """When a container is started and replaced.

    Arguments:
        force: Replace the container in every run.
        start: With False, the container need only exist.
        watch_action: What a watch does: `force` replaces the container, and a name such as `SIGHUP`
            sends it that signal.
        client_timeout: The most seconds for which a pull may be silent. The default is 600.
    """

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
    """Have a container run from an image.

    It is replaced if its image or a setting differs. If the new one cannot be pulled, created or
    started, the old one runs on. So it does if the new one ends within `docker.settle` seconds,
    which is 1 unless the config or the pillar sets it.

    One that Salt or `docker run` has made is kept if it matches. A container is also replaced when
    one that it links to, or whose network it shares, has been.

    A list may also be written as text with commas. A size is in bytes, or like `512m`.

    Arguments:
        command: The command, as text or a list of words. Also called `cmd`.
        entrypoint: The program that gets the command, in place of the image's.
        environment: Variables, as a mapping or a list of `NAME=value`. Changes never show their
            values. Also called `env`.
        binds: Volumes or folders of the host to mount, each like `data:/var/lib/app` or
            `/etc/app:/etc/app:ro`.
        port_bindings: Ports to publish, each in quotes, like `'8080:80'` or
            `'127.0.0.1:53:53/udp'`. Also called `publish`.
        networks: The only networks that it joins. Each is a name, or a name with a list of
            `aliases`, `links`, `ipv4_address`, `ipv6_address` or `link_local_ips`.
        restart_policy: `no`, `always`, `unless-stopped`, `on-failure` or, with a limit,
            `on-failure:5`. Also called `restart`.
        healthcheck: A mapping with `test`, and any of `interval`, `timeout`, `start_period`,
            `start_interval` and `retries`. A time is like `30s`.
        user: The user who runs the command, inside the container.
        working_dir: The folder in which the command runs. Also called `workdir`.
        labels: Labels, as a mapping or a list of `name=value`. Also called `label`.
        auto_remove: Have the engine remove the container when it ends. Also called `rm`.
        blkio_weight: Its share of disk traffic, from 10 to 1000.
        blkio_weight_device: Its share for each device, like `/dev/sda:200`.
        cap_add: Capabilities to add, such as `NET_ADMIN`.
        cap_drop: Capabilities to take away.
        cgroup_parent: The control group below which it runs.
        cgroupns: Its namespace of control groups: `host` or `private`.
        cpu_period: The period for `cpu_quota`, in microseconds.
        cpu_quota: The microseconds of processor time that it gets in each period.
        cpu_shares: Its share of processor time, relative to other containers.
        cpuset_cpus: The processors that it may use, like `0-2`. Also called `cpuset`.
        cpuset_mems: The memory nodes that it may use.
        detach: Passed over: it only matters to a terminal.
        device_cgroup_rules: Rules for the devices that it may use, like `c 188:* rwm`.
        device_read_bps, device_write_bps: The most bytes a second for each device, like
            `/dev/sda:10m`.
        device_read_iops, device_write_iops: The most operations a second for each device, like
            `/dev/sda:500`.
        devices: Devices of the host that it gets, like `/dev/ttyUSB0` or `/dev/sda:/dev/xvda:r`.
        dns: The addresses of its name servers.
        dns_opt: Options for its resolver. Also called `dns_option`.
        dns_search: The domains that its resolver searches.
        domainname: Its domain name.
        extra_hosts: Entries for its /etc/hosts, each like `printer:192.0.2.9`.
        group_add: Further groups for its user.
        hostname: Its host name.
        init: Run a small init as its first process.
        ipc_mode: Its IPC namespace, such as `host` or `container:NAME`. Also called `ipc`.
        links: Containers to link to, each `NAME` or `NAME:ALIAS`.
        log_config: A mapping with `type` and `config`, in place of `log_driver` and `log_opt`.
        log_driver: Where its logs go, such as `journald`.
        log_opt: Options for the log driver, like `max-size=10m`. Without `log_driver`, they are for
            the engine's usual one.
        mac_address: Its MAC address.
        mem_limit: The most memory that it may use. Also called `memory`.
        mem_reservation: The memory to which it is held when the host is short.
        mem_swappiness: How readily its memory is swapped out, from 0 to 100.
        memswap_limit: The most memory and swap together, or -1 for no limit. Also called
            `memory_swap`.
        nano_cpus: The most processors that it may use, in billionths.
        network_disabled: Give it no network.
        network_mode: `bridge`, `host`, `none`, `container:NAME` or the name of a network.
        oom_kill_disable: Do not kill it when it runs out of memory.
        oom_score_adj: How readily it is killed when the host is out of memory, from -1000 to 1000.
        pid_mode: Its namespace of processes, such as `host`.
        pids_limit: The most processes that it may have.
        ports: Ports of the container to expose without publishing them. Also called `expose`.
        privileged: Give it all capabilities, and the host's devices.
        publish_all_ports: Publish each exposed port on one that the engine picks. Also called
            `publish_all`.
        read_only: Make its root file system read-only.
        runtime: The runtime that runs it, such as `runc`.
        security_opt: Security options, such as `no-new-privileges`. Also called `security_opts`.
        shm_size: The size of its /dev/shm.
        stdin_open: Keep its standard input open. Also called `interactive`.
        stop_signal: The signal that stops it.
        stop_timeout: The seconds that the engine waits after that signal, before it kills it.
        storage_opt: Options for the storage driver, as a mapping or a list of `name=value`.
        sysctls: Kernel parameters, as a mapping or a list of `name=value`. Also called `sysctl`.
        tmpfs: Folders to keep in memory, each like `/tmp` or `/tmp:size=64m`.
        tty: Give it a terminal.
        ulimits: Limits, each like `nofile=1024` or, with a hard limit, `nofile=1024:4096`. Also
            called `ulimit`.
        userns_mode: Its namespace of users, such as `host`. Also called `user_ns_mode`.
        uts_mode: Its namespace for the host name, such as `host`.
        volume_driver: The driver for its volumes.
        volumes: Paths in the container that each get an unnamed volume. Also called `volume`.
        volumes_from: Containers whose volumes it mounts too.
        ...: Refused: any other argument is an error.

    Example:
        till:
          docker_container.running:
            - image: registry.example.com/shop/till:2.4.1
            - restart_policy: unless-stopped
            - port_bindings: ['127.0.0.1:8080:80']
            - binds: ['till-data:/var/lib/till']
            - environment:
                CURRENCY: EUR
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
    """Have containers stopped.

    Arguments:
        containers: A list of containers, in place of `name`.
        unpause: Stop a paused container too. Otherwise one fails the state.
        error_on_absent: Fail if a container does not exist.
    """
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
    """Have no such container. Its volumes and its image stay.

    Arguments:
        force: Remove it even if it runs. Otherwise that fails the state.
    """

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

    An exit status other than 0 fails the state, unless it has `failhard: False`.

    Arguments:
        ...: The settings of `docker_container.running`, such as `command` and `binds`. With
            `auto_remove`, no container is left behind.
    """
    _checked(ctx, name, image, reading, **options)
    settings = settings_of(options, reading)

    def apply() -> Applied:
        result = run_once(ctx._replace(only_shows=True), name, image, settings, how)
        if result.get("ExitCode") and (ctx.low or {}).get("failhard") is not False:
            return Failed(f"{name} has ended with status {result['ExitCode']}", result)
        return result

    def look() -> Outcome:
        check_name_is_free(ctx, name, how)
        return Pending({"image": image}, apply, f"run {name}")

    return asking(look)
