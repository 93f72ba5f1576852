"""What the network states have asked for on this host, and the links that it adds up to.

Several states may shape one link's file: its own, its routes, its bridge's and the system's. So
their arguments are kept, and every file is made from all of them.
"""

from __future__ import annotations

import json
from typing import Any

from localsalt.core.errors import UsageError
from localsalt.core.tuples import NamedTuple
from localsalt.host import records
from localsalt.modules.ip import arguments, values
from localsalt.modules.ip.arguments import Interface, System
from localsalt.modules.ip.model import Link, Links

# Beside the managers' files, so that a rollback and an image treat it as they do those.
PATH = "/etc/salt/network.json"


class Declared(NamedTuple):
    interfaces: dict[str, dict[str, Any]]
    routes: dict[str, list[Any]]
    system: dict[str, Any]
    managers: dict[str, str]  # by link: whose files it is in

    def with_interface(self, name: str, given: Interface) -> Declared:
        return self._replace(interfaces={**self.interfaces, name: _given(given)})

    def with_routes(self, name: str, routes: list[Any]) -> Declared:
        merged = {**self.routes, name: routes}
        return self._replace(routes={link: given for link, given in merged.items() if given})

    def with_system(self, given: System, retain: bool) -> Declared:
        return self._replace(system={**(self.system if retain else {}), **_given(given)})

    def text(self) -> str:
        fields = records.versioned(self._asdict())
        return json.dumps(fields, indent=2, sort_keys=True, default=str) + "\n"

    def links(self) -> dict[str, Link]:
        """Every link that has a file, each after those that it rests on."""
        own = {
            name: arguments.link(name, records.known(Interface, given))
            for name, given in sorted(self.interfaces.items())
        }
        links = _with_ports(own)
        system = records.known(System, self.system)
        for name, link in links.items():
            if not link.master:
                links[name] = _with_routes(link, self.routes.get(name, []))
        _add_system(links, system)
        return {name: links[name] for name in sorted(links, key=lambda it: _height(links, it))}


def read() -> Declared:
    found = records.read_file(PATH, lambda fields: records.known(Declared, fields))
    return found or Declared({}, {}, {}, {})


def _given(group: Interface | System) -> dict[str, Any]:
    return {key: value for key, value in group._asdict().items() if value is not None}


def _with_ports(own: Links) -> dict[str, Link]:
    """Either a port or its master may name the other. A port keeps no addresses."""
    # A port is left as it is until its master is there to take the address over.
    links = {name: it for name, it in own.items() if not it.master or it.master in own}
    masters: dict[str, str] = {}
    claims = [(name, link.master) for name, link in links.items() if link.master]
    claims += [(port, name) for name, link in links.items() for port in link.ports]
    for port, master in claims:
        if own[master].kind not in ("bridge", "bond"):
            raise UsageError(f"{port} cannot join {master}, which is not a bridge or a bond")
        if own[master].enabled and masters.setdefault(port, master) != master:
            raise UsageError(f"{port} cannot be a port of both {masters[port]} and {master}")
    for name, link in links.items():
        ports = tuple(sorted(port for port in masters if masters[port] == name))
        links[name] = link._replace(ports=ports, master=None)
    for port, master in masters.items():
        was = links.get(port, Link(port))
        kept = ("device", "enabled", "may_be_absent", "mtu", "mac", "ports", "hooks")
        links[port] = Link(port, master=master, **{key: getattr(was, key) for key in kept})
    return links


def _with_routes(link: Link, given: list[Any]) -> Link:
    """When a link moves to another subnet, its old routes must not hold that up."""
    routes = arguments.routes(given)
    return link._replace(routes=tuple(it for it in routes if not it.via or link.may_reach(it.via)))


def _add_system(links: dict[str, Link], system: System) -> None:
    search = values.domains("search", system.search)
    for name, link in links.items():
        if link.is_addressed:
            links[name] = link._replace(search=tuple(dict.fromkeys((*link.search, *search))))
    if system.gateway is None:
        return
    gateway = values.address("gateway", system.gateway)
    for name, link in links.items():
        is_named = name == system.gatewaydev and link.addresses and link.may_reach(gateway)
        if is_named or (not system.gatewaydev and link.has_neighbour(gateway)):
            if not any(own.version == gateway.version for own in link.gateways):
                links[name] = link._replace(gateways=(*link.gateways, gateway))
            return


def _height(links: Links, name: str, above: tuple[str, ...] = ()) -> int:
    if name in above:
        raise UsageError(f"{name} would rest on itself")
    below = links[name].rests_on if name in links else ()
    return max((1 + _height(links, other, (*above, name)) for other in below), default=0)
