"""The kernel's links, addresses, routes and rules, as values that can be stored and given back.

Each keeps the kernel's own attributes, so what we do not understand is restored as well. A link is
always told by its name, since its number changes when it is made again.
"""

from __future__ import annotations

import contextlib
import ipaddress
import socket
import struct
from typing import NamedTuple

from localsalt.host.grains import netlink

Attributes = dict[int, bytes]
IPV4, IPV6 = int(socket.AF_INET), int(socket.AF_INET6)

# From linux/rtnetlink.h, if_link.h, if_addr.h and fib_rules.h.
_NEW_LINK, _NEW_ADDRESS, _NEW_ROUTE, _NEW_RULE = 16, 20, 24, 32
_DELETE, _GET = 1, 2  # added to one of the above
_CREATE, _EXCLUSIVE, _APPEND = 0x400, 0x200, 0x800
_ROUTE = struct.Struct("=BBBBBBBBI")  # and a rule
_HOP = struct.Struct("=HBBi")

_HARDWARE, _NAME, _MTU, _PARENT, _MASTER, _INFO, _ELSEWHERE = 1, 3, 4, 5, 10, 18, 37
_KIND, _SETTINGS, _VETH_PEER = 1, 2, 1
_UP, _HAS_CARRIER = 1, 0x10000

_PEER, _LOCAL, _LABEL, _BROADCAST, _LIFETIMES, _FLAGS, _ADDRESS_METRIC = 1, 2, 3, 4, 6, 8, 9
_PERMANENT, _NO_PREFIX_ROUTE, _FOREVER = 0x80, 0x200, 0xFFFFFFFF
_CHOSEN_FLAGS = 0x712  # the others are the kernel's to set

_TO, _DEVICE, _GATEWAY, _METRIC, _SOURCE, _HOPS, _TIMES, _TABLE = 1, 4, 5, 6, 7, 9, 12, 15
_HOP_OBJECT, _ON_LINK, _CACHED = 30, 4, 0x200
_MARK, _SUPPRESS, _RULE_PROTOCOL, _INVERTED = 10, 14, 21, 2
MAIN_TABLE = 254
BY_KERNEL, BY_ROUTER, BY_DHCP = 2, 9, 16
_BY_HAND = (0, 3, 4)  # or by a manager. Any other protocol is a routing daemon's.
_PENALTY = 20000  # what NetworkManager adds to a metric while it sees no internet


class Link(NamedTuple):
    """A network interface."""

    name: str
    number: int
    hardware_type: int
    kind: str  # such as `bridge`; empty for hardware
    is_up: bool
    has_carrier: bool
    mtu: int
    mac: str
    master: str
    parent: str  # or a veth's other end; empty if that is in another namespace
    settings: str  # those of its kind, in hex

    def make(self) -> None:
        """Make the link again, down and with no master."""
        settings = bytes.fromhex(self.settings)
        attributes = {_NAME: _terminated(self.name)}
        if self.mac.strip("0") and len(self.mac) == 12:
            attributes[_HARDWARE] = bytes.fromhex(self.mac)
        if self.kind == "veth":
            peer = bytes(netlink.LINK.size) + netlink.packed({_NAME: _terminated(self.parent)})
            settings = netlink.packed({_VETH_PEER: peer})
        elif self.parent:
            attributes[_PARENT] = _number_of(self.parent)
        if self.kind not in ("bridge", "bond"):
            _change_link(0, attributes | self._info(settings), _CREATE | _EXCLUSIVE)
            return
        _change_link(0, attributes | self._info(b""), _CREATE | _EXCLUSIVE)
        for setting, value in netlink.attributes_in(settings).items():
            with contextlib.suppress(OSError):  # it lists some that do not suit its mode
                self._set(self._info(netlink.packed({setting: value})))

    def remove(self) -> None:
        body = netlink.LINK.pack(0, 0, self.number, 0, 0)
        netlink.change(_NEW_LINK + _DELETE, 0, body)

    def take_name_back(self, present: Link) -> None:
        present.set_up(False)
        _change_link(present.number, {_NAME: _terminated(self.name)})

    def set_up(self, is_up: bool) -> None:
        number = socket.if_nametoindex(self.name)
        netlink.change(_NEW_LINK, 0, netlink.LINK.pack(0, 0, number, _UP if is_up else 0, _UP))

    def set_mtu(self) -> None:
        self._set({_MTU: _packed(self.mtu)})

    def set_mac(self) -> None:
        self.set_up(False)
        self._set({_HARDWARE: bytes.fromhex(self.mac)})

    def set_master(self) -> None:
        self.set_up(False)  # a bond takes no link that is up
        self._set({_MASTER: _number_of(self.master) if self.master else _packed(0)})

    def _set(self, attributes: Attributes) -> None:
        _change_link(socket.if_nametoindex(self.name), attributes)

    def _info(self, settings: bytes) -> Attributes:
        more = {_SETTINGS: settings} if settings else {}
        return {_INFO: netlink.packed({_KIND: _terminated(self.kind)} | more)}


class Address(NamedTuple):
    """An address of a link."""

    link: str
    family: int
    text: str  # such as 10.0.0.2/24
    scope: int
    lifetime: int | None  # the seconds that are left of a lease; None if it is static
    attributes: str  # in hex

    def __str__(self) -> str:
        return f"the address {self.text} of {self.link}"

    @property
    def identity(self) -> tuple[object, ...]:
        peer = _unpacked(self.attributes).get(_PEER)
        return self.link, self.text, peer, self.lifetime is None

    @property
    def network(self) -> str:
        return str(ipaddress.ip_interface(self.text).network)

    @property
    def is_advertised(self) -> bool:
        """Whether it comes from an IPv6 router's prefix. DHCPv6 leases single addresses."""
        return self.family == IPV6 and self.lifetime is not None and not self.text.endswith("/128")

    @property
    def is_link_local(self) -> bool:
        return self.text.startswith("fe80:")

    def add(self) -> None:
        attributes = _unpacked(self.attributes)
        if self.lifetime is not None:
            attributes[_LIFETIMES] = struct.pack("=4I", self.lifetime, self.lifetime, 0, 0)
        netlink.change(_NEW_ADDRESS, _CREATE | _EXCLUSIVE, self._body(attributes))

    def remove(self) -> None:
        netlink.change(_NEW_ADDRESS + _DELETE, 0, self._body(_unpacked(self.attributes)))

    def _body(self, attributes: Attributes) -> bytes:
        prefix, number = int(self.text.partition("/")[2]), socket.if_nametoindex(self.link)
        fields = netlink.ADDRESS.pack(self.family, prefix, 0, self.scope, number)
        return fields + netlink.packed(attributes)


class Route(NamedTuple):
    """A route in any table."""

    links: list[str]  # one for each next hop
    family: int
    prefix: int
    source_prefix: int
    service_type: int
    table: int
    protocol: int
    scope: int
    kind: int
    flags: int
    expires: bool
    attributes: str  # in hex, without the numbers of links

    def __str__(self) -> str:
        attributes = _unpacked(self.attributes)
        words = ["the route", _prefix_text(self.family, attributes.get(_TO), self.prefix)]
        if _GATEWAY in attributes:
            words += ["via", socket.inet_ntop(self.family, attributes[_GATEWAY])]
        words += [f"dev {link}" for link in self.links]
        return " ".join(words + ([] if self.table == MAIN_TABLE else [f"table {self.table}"]))

    @property
    def destination(self) -> tuple[object, ...]:
        return self.family, self.table, self.prefix, _unpacked(self.attributes).get(_TO)

    @property
    def metric(self) -> int:
        metric = _integer(_unpacked(self.attributes).get(_METRIC))
        return metric - _PENALTY if _PENALTY <= metric < 2 * _PENALTY else metric

    @property
    def identity(self) -> tuple[object, ...]:
        """What tells it from another. Its source address does not: that may be a lease."""
        attributes = _unpacked(self.attributes).items()
        rest = sorted(it for it in attributes if it[0] not in (_METRIC, _SOURCE))
        return (*self.links, *self.destination, self.metric, self.service_type, self.kind, *rest)

    @property
    def is_to_one_host(self) -> bool:
        return self.prefix == (32 if self.family == IPV4 else 128)

    def add(self) -> None:
        attributes = self._with_links()
        try:
            netlink.change(_NEW_ROUTE, _CREATE | _APPEND, self._body(attributes))
        except OSError as error:
            if isinstance(error, FileExistsError) or not attributes.pop(_SOURCE, None):
                raise
            netlink.change(_NEW_ROUTE, _CREATE | _APPEND, self._body(attributes))

    def remove(self) -> None:
        netlink.change(_NEW_ROUTE + _DELETE, 0, self._body(self._with_links()))

    def _with_links(self) -> Attributes:
        attributes = _unpacked(self.attributes)
        if _HOP_OBJECT in attributes:  # the kernel lists what that stands for, but takes only one
            return {k: v for k, v in attributes.items() if k not in (_GATEWAY, _HOPS)}
        if _HOPS in attributes:
            numbers = [socket.if_nametoindex(link) for link in self.links]
            attributes[_HOPS], _ = _renumbered(attributes[_HOPS], numbers)
        elif self.links:
            attributes[_DEVICE] = _number_of(self.links[0])
        return attributes

    def _body(self, attributes: Attributes) -> bytes:
        head = (self.family, self.prefix, self.source_prefix, self.service_type)
        tail = (self.protocol, self.scope, self.kind, self.flags)
        return _ROUTE.pack(*head, 0, *tail) + netlink.packed(attributes)


class Rule(NamedTuple):
    """A rule that chooses a routing table."""

    fields: list[int]
    attributes: str  # in hex

    def __str__(self) -> str:
        priority = _integer(_unpacked(self.attributes)[_METRIC])
        return f"the IPv{4 if self.fields[0] == IPV4 else 6} routing rule {priority}"

    @property
    def identity(self) -> tuple[object, ...]:
        attributes = _unpacked(self.attributes)
        attributes.pop(_RULE_PROTOCOL, None)
        return (*self.fields, *sorted(attributes.items()))

    @property
    def table(self) -> int:
        return _integer(_unpacked(self.attributes).get(_TABLE))

    @property
    def is_an_exception(self) -> bool:
        """Whether it is of the sort by which a VPN keeps its own packets out of its tunnel."""
        attributes = _unpacked(self.attributes)
        return _MARK in attributes or attributes.get(_SUPPRESS, b"\xff" * 4) != b"\xff" * 4

    def add(self) -> None:
        netlink.change(_NEW_RULE, _CREATE | _EXCLUSIVE, self._body())

    def remove(self) -> None:
        netlink.change(_NEW_RULE + _DELETE, 0, self._body())

    def _body(self) -> bytes:
        return _ROUTE.pack(*self.fields) + bytes.fromhex(self.attributes)


class Network(NamedTuple):
    """All of them at one moment, less what belongs to a routing daemon."""

    links: list[Link]
    addresses: list[Address]
    routes: list[Route]
    rules: list[Rule]


def read_network() -> Network:
    listed = netlink.links()
    names = {fields[2]: _text(attributes[_NAME]) for fields, attributes in listed}
    routes = _routes(names)
    with_router = {name for it in routes if it.protocol == BY_ROUTER for name in it.links}
    addresses = [
        it._replace(lifetime=_FOREVER) if it.link in with_router and _looks_derived(it) else it
        for it in _addresses(names)
    ]
    links = [_link(fields, attributes, names) for fields, attributes in listed]
    return Network(links, addresses, routes, _rules())


def _looks_derived(address: Address) -> bool:
    """Whether a manager seems to have made it from an advertised prefix that never expires.

    The kernel calls such an address static. One that a person chose ends in a small number.
    """
    attributes = _unpacked(address.attributes)
    if address.lifetime is not None or address.is_link_local or not address.text.endswith("/64"):
        return False
    return bool(_integer(attributes[_FLAGS]) & _NO_PREFIX_ROUTE) and any(attributes[_PEER][8:12])


def _link(fields: tuple[int, ...], attributes: Attributes, names: dict[int, str]) -> Link:
    _, hardware_type, number, flags, _ = fields
    info = netlink.attributes_in(attributes.get(_INFO, b""))
    parent = 0 if _ELSEWHERE in attributes else _integer(attributes.get(_PARENT))
    return Link(
        names[number],
        number,
        hardware_type,
        kind=_text(info.get(_KIND, b"")),
        is_up=bool(flags & _UP),
        has_carrier=bool(flags & _HAS_CARRIER),
        mtu=_integer(attributes.get(_MTU)),
        mac=attributes.get(_HARDWARE, b"").hex(),
        master=names.get(_integer(attributes.get(_MASTER)), ""),
        parent=names.get(parent, ""),
        settings=info.get(_SETTINGS, b"").hex(),
    )


def _addresses(names: dict[int, str]) -> list[Address]:
    found = []
    for (family, prefix, flags, scope, number), attributes in netlink.addresses():
        if family not in (IPV4, IPV6) or number not in names:
            continue
        text = socket.inet_ntop(family, attributes.get(_LOCAL) or attributes[_PEER])
        lifetime = None if flags & _PERMANENT else _integer(attributes[_LIFETIMES][4:8])
        wanted = (_PEER, _LOCAL, _LABEL, _BROADCAST, _ADDRESS_METRIC)
        kept = {kind: attributes[kind] for kind in wanted if kind in attributes}
        kept[_FLAGS] = _packed(_integer(attributes.get(_FLAGS)) & _CHOSEN_FLAGS)
        found.append(
            Address(names[number], family, f"{text}/{prefix}", scope, lifetime, _hex(kept))
        )
    return found


def _routes(names: dict[int, str]) -> list[Route]:
    found = []
    for fields, attributes in netlink.dump(_NEW_ROUTE + _GET, _ROUTE):
        family, prefix, source_prefix, service_type, _, protocol, scope, kind, flags = fields
        table = _integer(attributes.get(_TABLE))
        is_known = protocol in (*_BY_HAND, BY_ROUTER, BY_DHCP)
        is_of_a_subnet = protocol == BY_KERNEL and table == MAIN_TABLE
        if family not in (IPV4, IPV6) or flags & _CACHED or not (is_known or is_of_a_subnet):
            continue
        expires = bool(_integer(attributes.pop(_TIMES, b"")[8:12]))
        numbers = [_integer(attributes.pop(_DEVICE))] if _DEVICE in attributes else []
        if _HOPS in attributes:
            attributes[_HOPS], numbers = _renumbered(attributes[_HOPS], [])
        links = [names.get(number, "") for number in numbers]
        head = (family, prefix, source_prefix, service_type, table, protocol, scope, kind)
        found.append(Route(links, *head, flags & _ON_LINK, expires, _hex(attributes)))
    return found


def _rules() -> list[Rule]:
    found = []
    for (*fields, flags), attributes in netlink.dump(_NEW_RULE + _GET, _ROUTE):
        protocol = _integer(attributes.get(_RULE_PROTOCOL))
        if fields[0] in (IPV4, IPV6) and protocol in (*_BY_HAND, BY_KERNEL):
            attributes.setdefault(_METRIC, _packed(0))  # or the kernel would choose a priority
            found.append(Rule([*fields, flags & _INVERTED], _hex(attributes)))
    return found


def _renumbered(hops: bytes, numbers: list[int]) -> tuple[bytes, list[int]]:
    """A route's next hops with these link numbers, or with zeros; and the numbers that they had."""
    result, had = b"", list[int]()
    while hops:
        length, flags, weight, number = _HOP.unpack_from(hops)
        new = numbers[len(had)] if numbers else 0
        result += _HOP.pack(length, flags & _ON_LINK, weight, new) + hops[_HOP.size : length]
        had.append(number)
        hops = hops[length:]
    return result, had


def _change_link(number: int, attributes: Attributes, flags: int = 0) -> None:
    fields = netlink.LINK.pack(0, 0, number, 0, 0)
    netlink.change(_NEW_LINK, flags, fields + netlink.packed(attributes))


def _prefix_text(family: int, address: bytes | None, prefix: int) -> str:
    return f"{socket.inet_ntop(family, address)}/{prefix}" if address else "default"


def _number_of(link: str) -> bytes:
    return _packed(socket.if_nametoindex(link))


def _hex(attributes: Attributes) -> str:
    return netlink.packed(attributes).hex()


def _unpacked(text: str) -> Attributes:
    return netlink.attributes_in(bytes.fromhex(text))


def _integer(raw: bytes | None) -> int:
    return int(struct.unpack("=I", (raw or b"").ljust(4, b"\0"))[0])


def _packed(number: int) -> bytes:
    return struct.pack("=I", number)


def _text(raw: bytes) -> str:
    return raw.rstrip(b"\0").decode(errors="surrogateescape")


def _terminated(text: str) -> bytes:
    return text.encode(errors="surrogateescape") + b"\0"
