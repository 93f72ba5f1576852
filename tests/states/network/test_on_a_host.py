"""The network states with each real manager, on veth links to a router that serves DHCP."""

import json

import pytest

from tests.formulas.support import FORMULAS
from tests.support.host import outcomes_in_a_container, wait_for

STATIC = {"proto": "static", "ipaddr": "192.0.2.10", "netmask": "255.255.255.0"}
ROUTE = {"name": "office", "ipaddr": "10.2.0.0", "netmask": "255.255.0.0", "gateway": "192.0.2.3"}
# As a distribution or cloud-init leaves a host: `wan` by DHCP, and `lan` at an address of its own.
FOUND = {
    "ifupdown": {
        "/etc/network/interfaces": "source /etc/network/interfaces.d/50-*\n",
        "/etc/network/interfaces.d/50-cloud-init": """\
            auto wan lan
            iface wan inet dhcp
            iface lan inet static
                address 198.51.100.2/24
            """,
    },
    "networkd": {
        "/etc/systemd/network/10-wan.network": "[Match]\nName=wan\n[Network]\nDHCP=ipv4\n",
        "/etc/systemd/network/10-lan.network": (
            "[Match]\nName=lan\n[Network]\nAddress=198.51.100.2/24\n"
        ),
    },
    "netplan": {
        "/etc/netplan/50-cloud-init.yaml": """\
            network:
              version: 2
              ethernets:
                id0: {match: {name: wan}, dhcp4: true, addresses: [192.0.2.99/24]}
                lan: {addresses: [198.51.100.2/24]}
            """
    },
    "nm": {
        f"/etc/NetworkManager/system-connections/{name}.nmconnection": (
            f"[connection]\nid={name}\ntype=ethernet\ninterface-name={name}\n"
            f"autoconnect-priority=120\n[ipv4]\n{ipv4}\n"
        )
        for name, ipv4 in [
            ("wan", "method=auto"),
            ("lan", "method=manual\naddress1=198.51.100.2/24"),
        ]
    },
}
START = {
    "ifupdown": "ifup -a",
    "networkd": "systemctl start systemd-networkd",
    "netplan": "chmod 600 /etc/netplan/*; netplan generate; systemctl start systemd-networkd",
    "nm": "chmod 600 /etc/NetworkManager/system-connections/*; systemctl start NetworkManager",
}


@pytest.fixture(scope="module")
def equipped(shared_host):
    shared_host.write("/usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n")
    shared_host.run("chmod", "+x", "/usr/sbin/policy-rc.d")
    packages = "ifupdown isc-dhcp-client network-manager netplan.io dnsmasq-base"
    shared_host.install("--no-install-recommends", *packages.split())
    shared_host.sh("""
        systemctl reload dbus
        mkdir -p /etc/cloud/cloud.cfg.d
        ip netns add router
        ip -n router link add hub type bridge
        ip -n router address add 192.0.2.1/24 dev hub
        ip -n router link set hub up
        systemd-run ip netns exec router dnsmasq -k --port=0 --no-ping --dhcp-authoritative \
            --dhcp-range=192.0.2.100,192.0.2.150 --dhcp-option=6,192.0.2.53
        """)
    return shared_host


def reset(host):
    host.sh("""
        systemctl stop NetworkManager systemd-networkd.socket systemd-networkd
        systemctl reset-failed
        for file in /run/dhclient*.pid; do kill $(cat $file) || true; rm -f $file; done
        for link in wan lan br0; do ip link delete $link || true; done
        rm -rf /etc/salt/network.json /etc/network/interfaces.d/* /run/network/ifstate* \
            /etc/systemd/network/* /run/systemd/network/* /etc/netplan/* /run/NetworkManager \
            /etc/NetworkManager/system-connections/* /etc/NetworkManager/conf.d/* \
            /etc/cloud/cloud.cfg.d/* /etc/dhcp/*/zz-localsalt /var/lib/dhcp/*
        : >/etc/resolv.conf
        : >/etc/network/interfaces
        for link in wan lan; do
            ip link add $link type veth peer name $link netns router
            ip -n router link set $link up
        done
        ip -n router link set wan master hub
        """)


def run_by(host, manager):
    reset(host)
    for path, text in FOUND[manager].items():
        host.write(path, text)
    host.sh(START[manager])
    wait_for(lambda: has_lease(host, "wan") and addresses(host, "lan"))
    host.manager = manager
    return host


@pytest.fixture(params=FOUND)
def box(request, equipped):
    return run_by(equipped, request.param)


def addresses(host, link):
    shown = host.run("ip", "-j", "address", "show", "dev", link, "scope", "global", check=False)
    found = [it for each in json.loads(shown.stdout or "[]") for it in each["addr_info"] if it]
    return sorted(f"{it['local']}/{it['prefixlen']}" for it in found)


def has_lease(host, link):
    return "dynamic" in host.run("ip", "-4", "address", "show", "dev", link, check=False).stdout


def footprint(host, link):
    """It changes if the link goes down, or if an address is taken off and put back."""
    return host.sh(f"cat /sys/class/net/{link}/carrier_changes; ip -4 -o address show dev {link}")


def mark(host, link):
    """Add an address, which every manager drops when it sets the link up afresh."""
    host.sh(f"ip address replace 203.0.113.7/32 dev {link}")
    return footprint(host, link)


def test_a_link_goes_from_dhcp_to_static_and_gets_routes(box):
    lan = mark(box, "lan")
    wanted = STATIC | {"gateway": "192.0.2.1", "dns": ["192.0.2.54"], "mtu": 1400}
    wanted |= {"ipv6addrs": ["2001:db8::a/64"], "ipv6gateway": "2001:db8::1"}

    box.three_step("network.managed", "wan", probe=lambda: addresses(box, "wan"), **wanted)

    assert addresses(box, "wan") == ["192.0.2.10/24", "2001:db8::a/64"]
    assert "via 192.0.2.1 dev wan" in box.sh("ip route show default")
    assert "via 2001:db8::1 dev wan" in box.sh("ip -6 route show default")
    assert box.read("/sys/class/net/wan/mtu") == "1400\n"
    assert box.sh("grep ^nameserver /etc/resolv.conf") == "nameserver 192.0.2.54\n"
    assert not box.sh("pgrep -x dhclient", check=False)
    if box.manager in ("ifupdown", "netplan"):
        assert "config: disabled" in box.sh("cat /etc/cloud/cloud.cfg.d/*")

    def route():
        return box.sh("ip route show 10.2.0.0/16")

    box.three_step("network.routes", "wan", probe=route, routes=[ROUTE])
    assert "via 192.0.2.3 dev wan" in route()

    wan = mark(box, "wan")
    assert box.state("network.managed", "wan", **wanted)["changes"] == {}
    assert footprint(box, "wan") == wan

    box.sh("ip address delete 192.0.2.10/24 dev wan")
    assert box.state("network.managed", "wan", **wanted)["result"] is True
    assert "192.0.2.10/24" in addresses(box, "wan")

    assert box.state("network.routes", "wan", routes=[])["result"] is True
    wait_for(lambda: not route())
    assert footprint(box, "lan") == lan


def test_a_bridge_takes_a_link_over_and_gives_it_back(box):
    lan = mark(box, "lan")
    sls = """
        wan: {network.managed: [{bridge: br0}]}
        br0: {network.managed: [{type: bridge}, {proto: dhcp}, {ports: wan}]}
        """

    first = box.apply(sls)

    assert first.status == 0, first.output
    assert has_lease(box, "br0")
    assert addresses(box, "wan") == []
    assert box.sh("ls /sys/class/net/br0/brif") == "wan\n"
    assert [it["changes"] for it in box.apply(sls).states.values()] == [{}, {}]
    box.function("ip.down", "br0")
    assert box.apply(sls).status == 0
    assert has_lease(box, "br0")
    assert "wan is a port" in box.state("network.managed", "wan", **STATIC)["comment"]

    back = box.apply("""
        br0: {network.managed: [{type: bridge}, {enabled: false}]}
        wan: {network.managed: [{proto: dhcp}]}
        """)

    assert back.status == 0, back.output
    assert has_lease(box, "wan")
    assert "master" not in box.sh("ip link show wan")
    assert "br0" not in box.sh("ip link show up")
    assert footprint(box, "lan") == lan


def test_a_link_is_kept_down_and_brought_up(box):
    def is_up():
        return bool(box.sh("ip link show dev lan up"))

    static = {"ipaddr": "198.51.100.3/24"}
    box.three_step("network.managed", "lan", probe=is_up, enabled=False, **static)
    assert not is_up()
    assert box.state("network.managed", "lan", **static)["result"] is True
    assert addresses(box, "lan") == ["198.51.100.3/24"]
    box.function("ip.down", "lan", "eth")
    assert not is_up()
    assert box.state("network.managed", "lan", **static)["changes"] == {"status": "lan is down"}
    assert is_up()
    box.function("ip.down", "lan", "eth")
    box.function("ip.up", "lan", "eth")
    wait_for(lambda: is_up() and addresses(box, "lan") == ["198.51.100.3/24"])


def test_a_file_of_networkd_that_would_win_is_named(equipped):
    host = run_by(equipped, "networkd")
    host.sh("cd /etc/systemd/network; mv 10-lan.network 00-lan.network; networkctl reload")
    wait_for(lambda: "00-lan.network" in host.sh("cat /run/systemd/netif/links/*", check=False))

    refused = host.state("network.managed", "lan", proto="dhcp")

    assert "00-lan.network would win" in refused["comment"]
    assert "localsalt" not in host.sh("ls /etc/systemd/network")


class TestWhateverTheManager:
    @pytest.fixture
    def box(self, equipped):
        return run_by(equipped, "ifupdown")

    def test_a_change_that_fails_is_taken_back(self, box):
        files = "cat /etc/network/interfaces /etc/network/interfaces.d/*; ls /etc/cloud/*"
        before = box.sh(files)

        failed = box.state("network.managed", "wan", pre_up_cmds=["false"], **STATIC)
        misspelt = box.state("network.managed", "wam", **STATIC)

        assert failed["result"] is False
        assert "the old files are back in force" in failed["comment"]
        assert "there is no link wam" in misspelt["comment"]
        assert box.sh(files) == before
        assert has_lease(box, "wan")
        # It must outlive the agent, whose cgroup systemd empties at a restart.
        assert "/run-" in box.sh("cat /proc/$(cat /run/dhclient.wan.pid)/cgroup")

    def test_the_system_has_a_name_a_gateway_and_domains(self, box):
        def probe():
            return box.sh("cat /etc/hostname /etc/resolv.conf; hostname; ip route show default")

        lines = box.function("ip.build_interface", "wan", "eth", True, **STATIC)
        assert "    address 192.0.2.10/24\n" in lines
        assert box.function("ip.get_interface", "wan") == lines
        assert has_lease(box, "wan")
        wanted = {"hostname": "till", "gateway": "192.0.2.4", "search": "shop.example"}

        box.three_step("network.system", "system", probe=probe, apply_hostname=True, **wanted)

        assert box.sh("hostname; cat /etc/hostname") == "till\ntill\n"
        assert "search shop.example\n" in box.read("/etc/resolv.conf")
        assert "via 192.0.2.4 dev wan" in box.sh("ip route show default")
        assert "GATEWAY=192.0.2.4\n" in box.function("ip.get_network_settings")
        assert box.function("ip.build_routes", "wan", routes=[ROUTE]) == [
            "10.2.0.0/16 via 192.0.2.3\n"
        ]
        box.function("ip.apply_network_settings")
        assert "10.2.0.0/16 via 192.0.2.3" in box.sh("ip route")
        far = box.state("network.system", "system", gateway="10.9.9.9")
        assert "needs a managed link in its subnet" in far["comment"]

    def test_an_alias_of_another_file_comes_back_with_its_link(self, box):
        alias = "auto lan:1\niface lan:1 inet static\naddress 10.5.0.1/24\n"
        box.write("/etc/network/interfaces.d/50-alias", alias)
        box.sh("ifup lan:1")

        assert box.state("network.managed", "lan", ipaddr="198.51.100.3/24")["result"] is True

        assert addresses(box, "lan") == ["10.5.0.1/24", "198.51.100.3/24"]

    def test_the_formula_orders_links_and_takes_routes_away(self, box):
        def converge(**more):
            bridge = {"type": "bridge", "ipaddr": "192.0.2.10/24", **more}
            pillar = {"network": {"interfaces": {"br0": bridge, "wan": {"bridge": "br0"}}}}
            roots = f"--file-root={FORMULAS / 'network'}"
            result = box.call(roots, "state.apply", "network", f"pillar={json.dumps(pillar)}")
            assert result.status == 0, result.output
            return [key for key, state in result.states.items() if state["changes"]]

        assert converge(routes=[ROUTE]) == [
            "network-link-wan",
            "network-link-br0",
            "network-routes-br0",
        ]
        assert "10.2.0.0/16 via 192.0.2.3 dev br0" in box.sh("ip route")
        assert converge() == ["network-routes-br0"]
        assert "10.2.0.0" not in box.sh("ip route")
        assert converge() == []

    def test_an_image_gets_files_and_nothing_is_applied(self, box):
        sls = "wan: {network.managed: [{ipaddr: 192.0.2.10/24}]}\n"
        sls += f"r: {{network.routes: [{{name: wan}}, {{routes: [{ROUTE}]}}]}}"

        outcomes_in_a_container(box, sls)

        assert outcomes_in_a_container(box, sls) == {"wan": "deferred", "r": "deferred"}
        assert has_lease(box, "wan")
        assert not box.sh("ls /etc/cloud/cloud.cfg.d")
        assert "address: 192.0.2.10" in box.sh("ifquery wan")


def test_cleaning_a_folder_leaves_the_files_of_links(shared_host):
    ours = {
        "/etc/network/interfaces.d": "localsalt-eth9",
        "/etc/systemd/network": "00-localsalt-eth9.network",
    }
    for folder, name in ours.items():
        shared_host.write(f"{folder}/{name}", "# the only file for this link\n")
        shared_host.write(f"{folder}/stray.localsalt", "")
    done = shared_host.apply("\n".join(f"{it}: {{file.directory: [clean: true]}}" for it in ours))
    assert (done.status, "which the network needs" in done.stderr) == (0, True)
    for folder, name in ours.items():
        left = shared_host.sh(f"ls {folder}").split()
        assert (name in left, "stray.localsalt" in left) == (True, False)
        shared_host.run("rm", f"{folder}/{name}")
