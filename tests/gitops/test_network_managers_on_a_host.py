"""Commits that cut a host off from its remote, under each network manager."""

import contextlib
import json
from pathlib import Path

import pytest

from tests.support.gitrepo import GitRepo
from tests.support.host import Host, wait_for
from tests.support.uplink import REMOTE, Router, network_of

pytestmark = pytest.mark.xdist_group("uplinks")

# For each manager: its packages, a script that gives eth0 a static address and eth1 a lease, and a
# command that changes eth0's address in its files and on the link. {n} is eth0's subnet.
MANAGERS = {
    "ifupdown": (
        ["ifupdown", "isc-dhcp-client"],
        """
        cat >>/etc/network/interfaces <<END
        auto eth0 eth1
        iface eth0 inet static
            address 10.{n}.0.2/24
            gateway 10.{n}.0.1
        iface eth1 inet dhcp
            metric 500
        END
        systemctl restart networking
        """,
        "ifdown eth0; sed -i s/10.{n}.0./10.77.0./ /etc/network/interfaces; ifup eth0",
    ),
    "networkd": (
        [],
        """
        cd /etc/systemd/network
        printf '[Match]\\nName=eth0\\n[Network]\\nAddress=10.{n}.0.2/24\\nGateway=10.{n}.0.1\\n' \
            >50-eth0.network
        echo IPv6AcceptRA=no >>50-eth0.network
        printf '[Match]\\nName=eth1\\n[Network]\\nDHCP=ipv4\\n' >50-eth1.network
        systemctl enable --now systemd-networkd
        """,
        "cd /etc/systemd/network; sed s/10.{n}.0./10.77.0./ 50-eth0.network >10-new.network; "
        "rm 50-eth0.network; networkctl reload; "
        "until ip route | grep via.10.77; do sleep 0.1; done",
    ),
    "NetworkManager": (
        ["network-manager"],
        """
        systemctl start NetworkManager
        nmcli connection add type ethernet con-name wan ifname eth0 ipv6.method link-local \
            ipv4.method manual ipv4.addresses 10.{n}.0.2/24 ipv4.gateway 10.{n}.0.1 \
            ipv4.route-metric 50
        nmcli connection add type ethernet con-name lan ifname eth1 ipv4.route-metric 500 \
            ipv6.route-metric 500
        """,
        "nmcli connection modify wan ipv4.addresses 10.77.0.2/24 ipv4.gateway 10.77.0.1; "
        "nmcli connection up wan",
    ),
}
FILES = """
    find /etc/network/interfaces* /etc/systemd/network /etc/NetworkManager/system-connections \
        -type f -exec stat -c '%n %a' {} + -exec cat {} + 2>/dev/null || true
"""


class Shop:
    """A host whose agent reaches its remote through eth0. It has a lease on eth1."""

    def __init__(self, host, router, repo, manager):
        self.host, self.repo, self.manager, self._count = host, repo, manager, 0
        self._ledger = Path(f"/proc/{host.pid}/root/var/lib/localsalt/ledger.json")
        packages, script, _ = MANAGERS[manager]
        host.write("/etc/NetworkManager/conf.d/test.conf", "[main]\nno-auto-default=*\n")
        if packages:
            host.install("--no-install-recommends", *packages)
        host.sh("sysctl -qw net.ipv6.conf.default.accept_dad=0")
        self.n, self.leased = router.connect(host), router.connect(host, "eth1")
        router.serve_leases(self.leased)
        host.sh(script.format(n=self.n))
        wait_for(self._is_online)
        self.network, self.files = network_of(host), host.sh(FILES)
        settings = {"repo": f"git://{REMOTE}/{repo.path.name}", "poll": 1, "splay": 0}
        host.write("/etc/salt/minion", f"id: shop\nlocalsalt: {json.dumps(settings)}\n")
        first = self.commit("first: test.nop")
        host.start_agent()
        self.finds_healthy(first)

    def _is_online(self):
        routes = self.host.sh("ip route; ip -6 route; ip -6 address")
        wanted = [f"default via 10.{n}.0.1" for n in (self.n, self.leased)]
        wanted += ["default via fe80", f"inet6 fd00:{self.leased}:"]
        return all(text in routes for text in wanted)

    def commit(self, states, **manifest):
        self._count += 1
        manifest = json.dumps({"confirm_within": 1} | manifest)
        files = {"main.sls": f"{states}\n# {self._count}", "localsalt.yaml": manifest}
        return self.repo.commit(files | {"top.sls": "base: {'*': [main]}"})

    @property
    def ledger(self):
        return json.loads(self._ledger.read_text()) if self._ledger.exists() else {}

    def finds_healthy(self, commit):
        wait_for(lambda: commit in json.dumps(self.ledger.get("healthy", [])[:1]), 180)

    def recovers_from(self, states, **manifest):
        """The rollback's report, once the network is as it was and the next commit has run."""
        commit = self.commit(states, **manifest)

        def is_over():
            ledger = self.ledger
            assert commit not in json.dumps(ledger["healthy"])
            return commit in json.dumps(ledger["quarantine"]) and not ledger["attempt"]

        wait_for(is_over, 300)
        self.finds_healthy(self.commit("plain: test.nop"))
        with contextlib.suppress(AssertionError):  # the next line says what differs
            wait_for(lambda: network_of(self.host) == self.network)
        assert network_of(self.host) == self.network
        assert self.host.sh(FILES) == self.files
        history = json.loads(self.host.sh("localsalt history --json"))
        return next(it["rollback"] for it in history if it["rollback"])


def command(text):
    return json.dumps({"bad": {"cmd.run": [{"name": text}]}})


@pytest.fixture(scope="module")
def repositories(tmp_path_factory):
    return tmp_path_factory.mktemp("git")


@pytest.fixture(scope="module")
def router(image, repositories):
    with Host(read_only=[repositories]) as host:
        yield Router(host, repositories)


@pytest.fixture(scope="module", params=MANAGERS)
def shop(request, router, repositories):
    with Host() as host:
        yield Shop(host, router, GitRepo(repositories / f"{request.param}.git"), request.param)


def test_a_commands_wrong_address_and_a_lease_made_static_go_back_to_the_manager(shop):
    wrong_address = MANAGERS[shop.manager][2].format(n=shop.n)
    lease = f"10.{shop.leased}.0.100/24"
    made_static = f"ip address flush dev eth1 scope global; ip address add {lease} dev eth1"
    rollback = shop.recovers_from(command(f"{wrong_address}; {made_static}"))
    assert "the Git remote answers" in rollback["reasons"][0]
    assert rollback["not_undone"] == ["cmd.run bad"]
    assert {"set eth0 up afresh", "set eth1 up afresh"} <= set(rollback["restored"])
    assert f"address eth1 {lease} leased" in shop.network


def test_a_wrong_address_from_network_managed_is_undone(shop):
    wrong = "proto: static, ipaddr: 10.77.0.2, netmask: 255.255.255.0, gateway: 10.77.0.1"
    rollback = shop.recovers_from(f"eth0: {{network.managed: [type: eth, enabled: true, {wrong}]}}")
    assert "the Git remote answers" in rollback["reasons"][0]
    assert "set eth0 up afresh" in rollback["restored"]
    assert "set eth1 up afresh" not in rollback["restored"]
    assert rollback["not_undone"] == []


@pytest.mark.parametrize("shop", ["ifupdown"], indirect=True)
def test_a_rollback_of_something_else_leaves_the_network_alone(shop):
    rollback = shop.recovers_from("/srv/a: file.managed", health=[{"cmd": "false", "within": 0}])
    assert rollback["restored"] == ["/srv/a"]
