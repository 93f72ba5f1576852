"""What is refused, and what is done to others' files. Nothing here touches this machine's links."""

import json

import pytest
import yaml

from localsalt.core.errors import UsageError
from localsalt.modules.ip import arguments, declared, ifupdown, netplan
from localsalt.modules.ip.arguments import Interface
from localsalt.modules.ip.declared import Declared
from localsalt.modules.ip.model import Link

STATIC = {"ipaddr": "192.0.2.10/24"}


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"ipaddr": "192.0.2.300/24"}, "must be an IPv4 address"),
        ({"ipaddr": "192.0.2.10"}, "needs a netmask"),
        ({"ipaddr": "192.0.2.10", "netmask": "255.0.255.0"}, "is not a netmask"),
        ({"ipaddr": "192.0.2.10", "netmask": "0.0.0.255"}, "is not a netmask"),
        ({"ipaddr": "192.0.2.255/24"}, "not an address that a host can have"),
        ({"proto": "static"}, "needs an ipaddr"),
        ({"proto": "ppp"}, "proto must be one of"),
        (STATIC | {"gateway": "192.0.3.1"}, "in no subnet of eth0"),
        (STATIC | {"gateway": "192.0.2.10"}, "the address of eth0 itself"),
        (STATIC | {"bridge": "br0"}, "give them to br0"),
        ({"proto": "dhcp", "gateway": "192.0.2.1"}, "needs a static IPv4 address"),
        ({"enable_ipv6": False, "ipv6addr": "2001:db8::1/64"}, "enable_ipv6 is false"),
        ({"dns": ["dns.example.org"]}, "dns must be an IP address"),
        ({"search": ["a.example\nup reboot"]}, "must be a domain"),
        ({"mtu": "big"}, "mtu must be a number"),
        ({"hwaddr": "41132441"}, "in quotes"),
        ({"ports": "eth1"}, "only for `type: bridge`"),
        ({"type": "bridge", "ports": ["eth1; reboot"]}, "a link's name"),
        ({"type": "bond"}, "mode must be one of"),
        ({"type": "slave"}, "needs a master"),
        ({"type": "vlan"}, "a VLAN needs a name such as"),
        ({"type": "vlan", "vlan_raw_device": "eth1", "vlan_id": 4095}, "from 1 to 4094"),
        ({"onboot": "no"}, "must agree with enabled"),
    ],
)
def test_a_bad_value_is_refused(given, cause):
    with pytest.raises(UsageError, match=cause):
        arguments.link("eth0", Interface(**given))


@pytest.mark.parametrize(
    ("route", "cause"),
    [
        ({"ipaddr": "10.2.0.1/16"}, "did you mean 10.2.0.0/16"),
        ({"ipaddr": "10.2.0.0/16", "gateway": "2001:db8::1"}, "an IPv6 address"),
        ({"ipaddr": "10.2.0.0/16", "via": "192.0.2.1"}, "not 'via'"),
        ("10.2.0.0/16", "a list of mappings"),
    ],
)
def test_a_bad_route_is_refused(route, cause):
    with pytest.raises(UsageError, match=cause):
        arguments.routes([route])


def test_check_finds_a_bad_value_and_an_argument_that_is_left_out(site):
    site.write("work/top.sls", "base: {'*': [main]}")
    site.write(
        "work/main.sls",
        """
        eth0: {network.managed: [{ipaddr: 192.0.2.10/24}, {gateway: 192.0.3.1}]}
        eth1: {network.managed: [{speed: 100}]}
        eth2: {network.routes: [{routes: [{ipaddr: 10.2.0.1/16}]}]}
        system: {network.system: [{hostname: a b}]}
        """,
    )
    site.write("work/hosts/debian.yaml", "grains: {os: Debian, osrelease: '12'}")
    errors = str(json.loads(site.localsalt("check", site.work, "--json").stdout)["errors"])
    for cause in ("in no subnet", "call ethtool", "is not a network", "must be a host name"):
        assert cause in errors


def test_a_link_cannot_rest_on_itself():
    bridges = {"a": {"type": "bridge", "ports": "b"}, "b": {"type": "bridge", "ports": "a"}}
    with pytest.raises(UsageError, match="would rest on itself"):
        Declared(bridges, {}, {}, {}).links()


def test_a_stored_declaration_opens_and_drops_routes_of_an_old_subnet(tmp_path, monkeypatch):
    stored = tmp_path / "network.json"
    stored.write_text("""{
      "format": 1,
      "interfaces": {"eth0": {"enabled": true, "type": "eth", "ipaddr": "192.0.2.10/24"}},
      "managers": {"eth0": "ifupdown"},
      "routes": {"eth0": [{"ipaddr": "10.2.0.0/16", "gateway": "192.0.2.3"}]},
      "system": {"gateway": "192.0.2.1"}
    }""")
    monkeypatch.setattr(declared, "PATH", str(stored))

    link = declared.read().links()["eth0"]
    moved = declared.read().with_interface("eth0", Interface(ipaddr="10.0.0.2/24")).links()["eth0"]

    routes = [str(route) for route in (*link.default_routes, *link.routes)]
    assert routes == ["0.0.0.0/0 via 192.0.2.1", "10.2.0.0/16 via 192.0.2.3"]
    assert (moved.gateways, moved.routes) == ((), ())


def test_ifupdown_keeps_the_stanzas_of_other_links(tmp_path, monkeypatch):
    main, more = tmp_path / "interfaces", tmp_path / "more/card"
    main.write_text("source-directory more\nauto lo eth0 eth0.5\niface lo inet loopback\n")
    more.parent.mkdir()
    more.write_text("allow-hotplug eth0\niface eth0 inet dhcp\nmtu 900\niface eth01 inet dhcp\n")
    monkeypatch.setattr(ifupdown, "_MAIN", str(main))
    edited = {}

    ifupdown.make_way(Link("eth0"), edited)

    def in_force(path):
        return [line for line in edited[str(path)].splitlines() if line and line[0] != "#"]

    assert in_force(more) == ["iface eth01 inet dhcp"]
    assert in_force(main)[1:] == [
        "auto lo eth0.5",
        "iface lo inet loopback",
        "source /etc/network/interfaces.d/localsalt-*",
    ]


def test_netplan_keeps_a_links_name_and_puts_a_glob_last(tmp_path, monkeypatch):
    path = tmp_path / "50-cloud-init.yaml"
    path.write_text("""
        network:
          ethernets:
            all-en: {match: {name: en*}, dhcp4: true}
            id0: {match: {macaddress: 52:54:00:12:34:56}, set-name: ens99, dhcp4: true}
        """)
    monkeypatch.setattr(netplan.network_managers, "netplan_files", lambda: [str(path)])
    edited = {}

    netplan.make_way(Link("ens99"), edited)

    assert edited[f"{path}.before-localsalt"] == path.read_text()
    assert yaml.safe_load(edited[str(path)])["network"]["ethernets"] == {
        "ens99": {"match": {"macaddress": "52:54:00:12:34:56"}, "set-name": "ens99"},
        "zz-all-en": {"match": {"name": "en*"}, "dhcp4": "true"},
    }
    path.write_text(edited[str(path)])
    netplan.make_way(Link("ens99"), again := {})
    assert again == {}
