"""Tells what a revision has done to the network from what has happened by itself. It does no I/O.

Nothing records who made a change, so this goes by what changes by itself: leases, a cable that is
pulled, modems and VPNs that dial again, and the links of containers.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import TypeVar

from localsalt.gitops.rollback.network import kernel
from localsalt.gitops.rollback.network.kernel import IPV4, IPV6, Address, Link, Route, Rule
from localsalt.gitops.rollback.network.snapshot import Snapshot

Item = TypeVar("Item", Address, Route, Rule)
_OF_GUESTS = re.compile(
    r"docker.*|br-[0-9a-f]{12}|veth\w{6,}|(podman|cni|virbr|lx[cd]br|incusbr|vnet)[\d-].*"
    r"|(flannel|cali|cilium|kube-|vb-|ve-|vz-).*"
)
_DIALLED_NAMES = re.compile(r"(ppp|ww|rmnet|qmimux|tun|tap|wg|tailscale|zt).*")
_DIALLED_KINDS = ("ppp", "tun", "wireguard", "ovpn", "ovpn-dco", "xfrm", "vti", "vti6", "wwan")
_DIALLED_HARDWARE = (512, 519, 0xFFFE)  # PPP, raw IP, and none
# The kernel makes these when their module is loaded, and never removes them.
_OF_MODULES = re.compile(r"(sit|tunl|gre|gretap|erspan|ip6tnl|ip6gre|ip6?_vti)0")


class Comparison:
    """The differences between two snapshots that a rollback should take back.

    The rollback has had the links in `renewed` set up afresh, and has changed those in `raised`.
    Either may take a while to find its carrier again.
    """

    def __init__(
        self,
        saved: Snapshot,
        now: Snapshot,
        renewed: Collection[str] = (),
        raised: Collection[str] = (),
    ) -> None:
        self.saved, self.now, self._renewed = saved, now, renewed
        self._bounced = {*renewed, *raised}
        self.is_same_boot = saved.boot == now.boot and saved.uptime <= now.uptime
        self._old = {link.name: link for link in saved.links}
        self._new = {link.name: link for link in now.links}
        known = self._new | self._old
        self._of_guests = {name for name, link in known.items() if self._is_of_guests(link)}
        self.dialled = {name for name, link in known.items() if self._is_dialled(link)}
        self.dialled -= self._of_guests
        self._redialled = {name for name in self.dialled if not self._is_same_call(name)}
        # The links that the host's own config describes, and that are still there.
        self._steady = {name for name in self._old if self._is_same_link(name)}
        self._steady -= self._of_guests | self._redialled

    # Links.

    def renamed_links(self) -> list[tuple[Link, Link]]:
        """Each as it was, and as it is."""
        return [
            (old, new)
            for old in self._old.values()
            for new in self._new.values()
            if old.name not in self._new
            and new.name not in self._old
            and old.mac == new.mac
            and (old.number == new.number if self.is_same_boot else not old.kind)
            and old.name not in self.dialled | self._of_guests
        ]

    def made_links(self) -> list[Link]:
        renamed = [new for _, new in self.renamed_links()]
        return [
            link
            for name, link in self._new.items()
            if name not in self._old and link not in renamed and self._was_made(link)
        ]

    def deleted_links(self) -> list[Link]:
        """Those that software had made. Hardware that has gone was unplugged."""
        spared = {old.name for old, _ in self.renamed_links()} | self.dialled | self._of_guests
        gone = [link for name, link in self._old.items() if name not in {*self._new, *spared}]
        return [link for link in gone if link.kind and not _OF_MODULES.fullmatch(link.name)]

    def changed_links(self) -> list[tuple[Link, Link]]:
        """Each as it should be, and as it is."""
        found = []
        for name in sorted(self._steady):
            old, new = self._old[name], self._new[name]
            wanted = new._replace(is_up=old.is_up, mtu=old.mtu, master=old.master)
            if self._keeps_its_mac(old):
                wanted = wanted._replace(mac=old.mac)
            if wanted != new:
                found.append((wanted, new))
        return found

    def disturbed_links(self) -> set[str]:
        """The links of which anything differs, which their managers should set up afresh."""
        names = {link.name for link in self.made_links() + self.deleted_links()}
        names |= {old.name for old, _ in self.renamed_links() + self.changed_links()}
        addresses = self.extra_addresses() + self.missing_addresses()
        names |= {address.link for address in addresses}
        names |= {name for it in self.extra_routes() + self.missing_routes() for name in it.links}
        names |= {name for name in self._steady if self._hidden_lease_differs(name)}
        return names - self.dialled - {"lo"}

    def _is_of_guests(self, link: Link) -> bool:
        """Whether it belongs to containers or virtual machines."""
        if _OF_GUESTS.fullmatch(link.name):
            return True
        if link.name not in self._old and link.kind == "bridge":
            ports = [it for it in self.now.links if it.master == link.name]
            return bool(ports) and all(self._is_of_guests(port) for port in ports)
        leads_elsewhere = link.kind == "veth" and not link.parent
        is_passing = link.name not in self._old or bool(link.master and link.name not in self._new)
        return leads_elsewhere and (is_passing or bool(_OF_GUESTS.fullmatch(link.master)))

    def _is_dialled(self, link: Link) -> bool:
        """Whether it is a modem's or a VPN's, whose address comes from the other end."""
        device_type = (self.now.device_types | self.saved.device_types).get(link.name)
        if link.hardware_type in _DIALLED_HARDWARE or device_type == "wwan":
            return True
        return link.kind in _DIALLED_KINDS or bool(_DIALLED_NAMES.fullmatch(link.name))

    def _was_made(self, link: Link) -> bool:
        if link.kind == "wireguard":  # one that takes all traffic may be what cut the host off
            return any(link.name in it.links and it.prefix <= 1 for it in self.now.routes)
        is_spared = link.name in self.dialled | self._of_guests or _OF_MODULES.fullmatch(link.name)
        return bool(link.kind) and not is_spared

    def _is_same_link(self, name: str) -> bool:
        """Hardware with a new number was plugged in again, and its manager sets it up."""
        old, new = self._old[name], self._new.get(name)
        if new is None:
            return False
        return bool(old.kind) or old.number == new.number or not self.is_same_boot

    def _is_same_call(self, name: str) -> bool:
        old, new = self._old.get(name), self._new.get(name)
        if not (old and new and self.is_same_boot and old.number == new.number):
            return False
        for family in (IPV4, IPV6):  # a link that is set down keeps only its IPv4 addresses
            before, now = (
                {it.text for it in _addresses(side, name, family)} for side in self._sides
            )
            if before or now:
                return before == now
        return False

    def _keeps_its_mac(self, link: Link) -> bool:
        """Bridges, bonds and Wi-Fi change theirs, and some hardware has a new one at each boot."""
        is_plain = link.kind in ("", "veth") and link.name not in self.saved.device_types
        has_master = link.master or self._new[link.name].master
        is_same = self.is_same_boot and link.number == self._new[link.name].number
        return is_plain and is_same and not has_master

    def _carrier_change(self, name: str) -> int:
        """1 if its cable was plugged in meanwhile, -1 if it was pulled, or else 0."""
        old, new = self._old[name], self._new[name]
        if name in self._bounced or not (old.is_up and new.is_up):
            return 0
        ports = [{it.name for it in side.links if it.master == name} for side in self._sides]
        return new.has_carrier - old.has_carrier if ports[0] == ports[1] else 0

    def _may_remove_from(self, name: str) -> bool:
        return name in self._steady and self._carrier_change(name) <= 0

    def _may_add_to(self, name: str) -> bool:
        return name in self._steady and self._carrier_change(name) >= 0

    # Addresses.

    def extra_addresses(self) -> list[Address]:
        return [
            address
            for address in _only_in(self.now.addresses, self.saved.addresses)
            if address.lifetime is None and not address.is_link_local
            if self._may_remove_from(address.link) and self._is_ours_to_set(address)
        ]

    def missing_addresses(self) -> list[Address]:
        """Static ones, and a lease that nothing has replaced, with the time that it has left."""
        found = []
        for address in _only_in(self.saved.addresses, self.now.addresses):
            link = address.link
            if not (self._may_add_to(link) and self._is_ours_to_set(address)):
                continue
            if address.is_link_local:
                has_one = any(it.link == link and it.is_link_local for it in self.now.addresses)
                if not has_one and self._new[link].has_carrier:  # the kernel waits for that
                    found.append(address)
            elif address.lifetime is None:
                found.append(address)
            elif not _leases(self.now, link, address.family) and (left := self._left_of(address)):
                found.append(address._replace(lifetime=left))
        return found

    def has_changed_by_itself(self) -> bool:
        """Whether a link has a new lease or call, which may have brought other name servers."""
        before, now = (
            {(it.link, it.network) for it in side.addresses if it.lifetime is not None}
            for side in self._sides
        )
        has_dialled = any(
            _addresses(side, name, family)
            for name in self._redialled
            for side in self._sides
            for family in (IPV4, IPV6)
        )
        lost = {(link, network) for link, network in before - now if ":" not in network}
        has_new_lease = bool(lost or now - before)  # an IPv6 prefix may be on its way back
        return has_dialled or has_new_lease or any(map(self._carrier_change, self._steady))

    def _left_of(self, lease: Address) -> int:
        passed = self.now.uptime - self.saved.uptime
        return max(int((lease.lifetime or 0) - passed), 0) if self.is_same_boot else 0

    def _is_ours_to_set(self, address: Address) -> bool:
        is_hidden = address.family == IPV4 and self._hides_its_lease(address.link)
        return address.link not in self.dialled and not is_hidden

    def _hides_its_lease(self, name: str) -> bool:
        """Whether its lease looks static, as one does if it has no end or udhcpc has set it."""
        has_address = bool(_addresses(self.saved, name, IPV4))
        return name in self.saved.with_dhcp and has_address and not _leases(self.saved, name, IPV4)

    def _hidden_lease_differs(self, name: str) -> bool:
        before, now = ({it.text for it in _addresses(side, name, IPV4)} for side in self._sides)
        return self._hides_its_lease(name) and before != now and not self._carrier_change(name)

    # Routes and rules.

    def extra_routes(self) -> list[Route]:
        found = []
        for route in _only_in(self.now.routes, self.saved.routes):
            if route.protocol == kernel.BY_KERNEL or not self._is_comparable(route):
                continue
            if self._redialled and route.is_to_one_host:  # a VPN's way to its server
                continue
            if self.dialled & {*route.links} and route.table != kernel.MAIN_TABLE:
                continue
            if self._has_a_client(route) and (
                route.protocol == kernel.BY_DHCP or self._is_renewed(route)
            ):
                continue
            if all(map(self._may_remove_from, route.links)):
                found.append(route)
        return found

    def missing_routes(self) -> list[Route]:
        """In an order that the kernel takes: the way to a gateway comes before the gateway."""
        found = [
            route
            for route in _only_in(self.saved.routes, self.now.routes)
            if self._is_comparable(route) and all(map(self._may_add_to, route.links))
            if not self._is_replaced(route) and not self._awaits_carrier(route)
        ]
        return sorted(found, key=lambda route: -route.scope)

    def links_without_their_router(self) -> set[str]:
        """The links that have lost a route or an address which an IPv6 router had advertised."""
        lost = _only_in(self.saved.routes, self.now.routes)
        names = {name for route in lost if _is_advertised(route) for name in route.links}
        names |= {it.link for it in self.missing_addresses() if it.is_advertised}
        return names & self._steady

    def extra_rules(self) -> list[Rule]:
        return [it for it in _only_in(self.now.rules, self.saved.rules) if self._is_settled(it)]

    def missing_rules(self) -> list[Rule]:
        return [it for it in _only_in(self.saved.rules, self.now.rules) if self._is_settled(it)]

    def _is_comparable(self, route: Route) -> bool:
        """Not if its link has moved to another network, where other routes are right."""
        if _is_advertised(route):
            return False
        for name in route.links:
            if route.family == IPV4 and self._hides_its_lease(name):
                before, now = (_addresses(side, name, IPV4) for side in self._sides)
            else:
                before, now = (_leases(side, name, route.family) for side in self._sides)
            has_moved = {it.network for it in before} != {it.network for it in now}
            if has_moved and (route.family == IPV4 or route.protocol == kernel.BY_KERNEL):
                return False
        return True

    def _is_replaced(self, route: Route) -> bool:
        """Whether a DHCP client or a new call has put another route in its place."""
        for other in self.now.routes:
            if other.destination != route.destination:
                continue
            if self._redialled & {*other.links} and other.metric == route.metric:
                return True
            is_the_clients = other.protocol == kernel.BY_DHCP or self._is_renewed(route)
            if other.links == route.links and self._has_a_client(route) and is_the_clients:
                return True
        return False

    def _awaits_carrier(self, route: Route) -> bool:
        """The kernel adds the routes to IPv6 subnets by itself, once it has one."""
        is_of_a_subnet = route.family == IPV6 and route.protocol == kernel.BY_KERNEL
        return is_of_a_subnet and not all(self._new[name].has_carrier for name in route.links)

    def _has_a_client(self, route: Route) -> bool:
        return route.family == IPV4 and any(
            _leases(self.now, name, IPV4) or self._hides_its_lease(name) for name in route.links
        )

    def _is_renewed(self, route: Route) -> bool:
        return any(name in self._renewed for name in route.links)

    def _is_settled(self, rule: Rule) -> bool:
        """Not if it may have come or gone with a call, a lease or a cable."""
        tables = {
            route.table
            for side in self._sides
            for route in side.routes
            if route.table != kernel.MAIN_TABLE and self._is_in_flux(route)
        }
        return not tables or not (rule.table in tables or rule.is_an_exception)

    def _is_in_flux(self, route: Route) -> bool:
        made = {link.name for link in self.made_links() + self.deleted_links()}
        if any(name not in self._steady and name not in made for name in route.links):
            return True
        steady = self._steady.intersection(route.links)
        return any(map(self._carrier_change, steady)) or not self._is_comparable(route)

    @property
    def _sides(self) -> tuple[Snapshot, Snapshot]:
        return self.saved, self.now


def _only_in(these: Sequence[Item], those: Sequence[Item]) -> list[Item]:
    others = {item.identity for item in those}
    return [item for item in these if item.identity not in others]


def _addresses(snapshot: Snapshot, link: str, family: int) -> list[Address]:
    found = (it for it in snapshot.addresses if (it.link, it.family) == (link, family))
    return [address for address in found if not address.is_link_local]


def _leases(snapshot: Snapshot, link: str, family: int) -> list[Address]:
    return [it for it in _addresses(snapshot, link, family) if it.lifetime is not None]


def _is_advertised(route: Route) -> bool:
    return route.protocol == kernel.BY_ROUTER or route.expires
