"""`firewalld.present` and `firewalld.service`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.core.errors import CommandError
from localsalt.core.outcome import Applied, Changes, Converged, Deferred, Failed, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules.firewalld import client, daemon
from localsalt.modules.firewalld.client import Section
from localsalt.states.firewalld import entries
from localsalt.states.firewalld.entries import Entries, Kind


class Lists(NamedTuple):
    """What a zone allows.

    Arguments:
        block_icmp: A list of ICMP types to block.
        ports: A list of ports to open, each like `80/tcp` or `1000-2000/udp`.
        port_fwd: A list of ports to forward, each `PORT:TO_PORT:PROTOCOL`, with an optional
            `:TO_ADDRESS`.
        services: A list of services to allow, such as `ssh`.
        interfaces: A list of the zone's interfaces.
        sources: A list of the addresses or subnets whose traffic is the zone's.
        rich_rules: A list of rules in firewalld's rich language.
        prune_block_icmp, prune_ports, prune_port_fwd, prune_services, prune_interfaces,
            prune_sources, prune_rich_rules: Remove whatever that list does not name. Otherwise a
            list only adds to what the zone has.
    """

    block_icmp: Any = None
    prune_block_icmp: bool = False
    ports: Any = None
    prune_ports: bool = False
    port_fwd: Any = None
    prune_port_fwd: bool = False
    services: Any = None
    prune_services: bool = False
    interfaces: Any = None
    prune_interfaces: bool = False
    sources: Any = None
    prune_sources: bool = False
    rich_rules: Any = None
    prune_rich_rules: bool = False

    def wanted(self) -> list[Entries]:
        return [
            _entries(entries.ICMP_BLOCKS, self.block_icmp, self.prune_block_icmp),
            _entries(entries.PORTS, self.ports, self.prune_ports),
            _entries(entries.FORWARDS, self.port_fwd, self.prune_port_fwd),
            _entries(entries.SERVICES, self.services, self.prune_services),
            _entries(entries.INTERFACES, self.interfaces, self.prune_interfaces),
            _entries(entries.SOURCES, self.sources, self.prune_sources),
            _entries(entries.RICH_RULES, self.rich_rules, self.prune_rich_rules),
        ]


def _entries(kind: Kind, given: Any, prune: bool) -> Entries:
    texts = [kind.from_user(str(item)) for item in as_list(given or None)]
    return Entries(kind, list(dict.fromkeys(texts)), prune)


@state(manages=nothing, undo=Undo.FIREWALLD, in_image=InImage.AT_BOOT)
def present(
    ctx: Context, name: str, *, lists: Lists, default: bool = False, masquerade: bool | None = None
) -> Outcome:
    """Make sure that a zone exists and allows what is listed, permanently and at once.

    Arguments:
        name: The zone.
        default: Make it the default zone.
        masquerade: Whether traffic that leaves through it is masqueraded. By default that is left
            as it is.
    """
    zone = _Zone(ctx, name, lists.wanted(), default, masquerade)
    if not ctx.live:
        return Deferred("firewalld must be running")
    try:
        changes = zone.changes()
    except client.UnavailableError as error:
        return Pending({}, zone.apply, f"configure the zone {name} ({error} yet)")
    if not changes:
        return Converged(f"The zone {name} is as it should be")
    listed = "; ".join(f"{key}: {change['new']}" for key, change in changes.items())
    return Pending({}, zone.apply, f"configure the zone {name} ({listed})")


class _Zone(NamedTuple):
    ctx: Context
    name: str
    lists: list[Entries]
    default: bool
    masquerade: bool | None

    def all_zones(self) -> dict[str, Section]:
        # A heading may carry a remark: "public (active)".
        return {heading.split()[0]: zone for heading, zone in daemon.list_zones(self.ctx).items()}

    def read(self) -> Section:
        return self.all_zones().get(self.name, {})

    def changes(self) -> Changes:
        changes: Changes = {}
        zones, current = self.all_zones(), self.read()
        if self.name not in zones:
            changes[self.name] = {"old": list(zones), "new": self.name}
        if self.default and (old := daemon.default_zone(self.ctx)) != self.name:
            changes["default"] = {"old": old, "new": self.name}
        masquerades = current.get("masquerade") == ["yes"]
        if self.masquerade is not None and bool(self.masquerade) != masquerades:
            word = "set" if self.masquerade else "disabled"
            changes["masquerade"] = {
                "old": masquerades,
                "new": f"Masquerading successfully {word}.",
            }
        for wanted in self._usable_lists():
            changes |= wanted.change(current)
        return changes

    def _usable_lists(self) -> list[Entries]:
        """ICMP types vary with firewalld's version, so an unknown one is only a warning."""
        blocks, *others = self.lists
        if blocks.missing(self.read()):
            known = daemon.get_icmp_types(self.ctx)
            for unknown in sorted(set(blocks.wanted).difference(known)):
                self.ctx.warn(f"firewalld has no ICMP type {unknown!r}, so it is not blocked")
            blocks = blocks._replace(wanted=[name for name in blocks.wanted if name in known])
        return [blocks, *others]

    def apply(self) -> Applied:
        ctx, name = self.ctx, self.name
        changes, before, lists = self.changes(), self.read(), self._usable_lists()
        if not changes:
            return Converged(f"The zone {name} is as it should be")
        try:
            if not before:
                daemon.new_zone(ctx, name, restart=False)
            if "masquerade" in changes:
                verb = "add" if self.masquerade else "remove"
                client.tell(ctx, f"--{verb}-masquerade", zone=name, permanent=True)
            _edit(ctx, f"--zone={name}", lists, before, self.read)
        except CommandError as error:
            left = self.changes()
            return _partly_done(ctx, error, {k: v for k, v in changes.items() if k not in left})
        daemon.reload_rules(ctx)
        if "default" in changes:  # only now does the daemon know a new zone
            daemon.set_default_zone(ctx, name)
        return changes


@state(manages=nothing, undo=Undo.FIREWALLD, in_image=InImage.AT_BOOT)
def service(ctx: Context, name: str, ports: Any = None, protocols: Any = None) -> Outcome:
    """Make sure that a service is defined with exactly these `ports` and `protocols`.

    Arguments:
        name: The service.
        ports: A list of its ports, each like `80/tcp`.
        protocols: A list of its protocols, such as `gre`.
    """
    lists = [_entries(entries.PORTS, ports, True), _entries(entries.PROTOCOLS, protocols, True)]
    converged = Converged(f"The service {name} is as it should be")

    def read() -> Section:
        if name not in daemon.get_services(ctx):
            return {}
        return client.sections(client.ask(ctx, f"--info-service={name}", permanent=True))[name]

    def differences(current: Section) -> Changes:
        changes = lists[0].change(current) | lists[1].change(current)
        return changes if changes or current else {name: {"old": None, "new": name}}

    def apply() -> Applied:
        before = read()
        if not (changes := differences(before)):
            return converged
        try:
            if not before:
                daemon.new_service(ctx, name, restart=False)
            _edit(ctx, f"--service={name}", lists, before, read)
        except CommandError as error:
            left = differences(read())
            return _partly_done(ctx, error, {k: v for k, v in changes.items() if k not in left})
        daemon.reload_rules(ctx)
        return changes

    if not ctx.live:
        return Deferred("firewalld must be running")
    try:
        predicted = differences(read())
    except client.UnavailableError:
        predicted = differences({})
    return Pending(predicted, apply, f"define the service {name}") if predicted else converged


def _edit(
    ctx: Context, subject: str, lists: list[Entries], before: Section, read: Callable[[], Section]
) -> None:
    """One call for each list and verb, which is the fewest that firewall-cmd allows."""

    def tell(verb: str, kind: Kind, texts: list[str]) -> None:
        if texts:
            options = (f"--{verb}-{kind.option}={text}" for text in texts)
            client.tell(ctx, subject, *options, permanent=True)

    # Nothing is closed until all is open: a mistake in a new rule must not lock anyone out.
    for wanted in lists:
        tell("add", wanted.kind, wanted.missing(before))
    pruned = [wanted for wanted in lists if wanted.surplus(before)]
    for wanted in pruned:
        tell("remove", wanted.kind, wanted.surplus(before))
    # A removed range may have held a wanted port.
    after = read() if pruned else {}
    for wanted in pruned:
        tell("add", wanted.kind, wanted.missing(after))


def _partly_done(ctx: Context, error: CommandError, changes: Changes) -> Failed:
    """What was saved takes effect now, since a later run would see nothing left to reload for."""
    daemon.reload_rules(ctx)
    return Failed(str(error), changes)
