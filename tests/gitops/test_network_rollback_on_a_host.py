"""What a rollback does to links, addresses, routes and rules that no manager runs."""

import json

import pytest

from tests.support.first_release import unpack_first_release
from tests.support.gitrepo import GitRepo
from tests.support.host import Host
from tests.support.target import BIN
from tests.support.uplink import network_of

pytestmark = pytest.mark.xdist_group("bare network")

# wwan0 and ppp0 are veths too: a test host's kernel has no modems.
BEFORE = """
    for link in $(ls /sys/class/net | grep -v '^lo$'); do ip link del $link 2>/dev/null || :; done
    ip route flush table 7 2>/dev/null || :
    for v in 4 6; do ip -$v rule flush; ip -$v rule add pref 32766; done
    ip rule add pref 32767 table default
    rm -f /etc/resolv.conf /srv/killed; echo nameserver 10.1.0.1 >/etc/resolv.conf
    for link in eth0 eth1 eth2 eth3 wwan0; do
        ip link add $link up type veth peer name far-$link; ip link set far-$link up
    done
    ip link set far-eth3 netns far; ip -n far link set far-eth3 up
    ip link add br0 up address 02:00:00:00:00:01 type bridge priority 77
    ip link set eth1 master br0
    ip address add 10.1.0.2/24 dev eth0; ip address add 10.1.0.3/24 dev eth0 label eth0:a
    ip address add fd00:1::2/64 dev eth0; ip address add 10.2.0.2/24 dev br0
    ip address add 10.3.0.100/24 dev eth2 valid_lft 3600 preferred_lft 3600
    ip address add 10.4.0.2/24 dev eth3; ip address add 100.64.0.2/30 dev wwan0
    ip route add default via 10.1.0.1 src 10.1.0.3 mtu 1400
    ip route add default via 10.3.0.1 metric 100; ip route add default via 10.4.0.1 metric 200
    ip route add default via 100.64.0.1 metric 700
    ip route add default via fd00:1::1; ip route add 10.9.0.0/16 via 10.8.0.1 dev br0 onlink
    ip route add table 7 default nexthop via 10.1.0.1 weight 2 nexthop via 10.2.0.1
    ip route add table 7 blackhole 10.10.0.0/16
    ip route add table 1000 default via 100.64.0.1
    ip rule add pref 10 from 10.2.0.0/24 table 7; ip -6 rule add pref 11 fwmark 3 table 7
    ip rule add pref 12 from 100.64.0.2 table 1000
"""
UNDONE = {
    "addresses and the resolver": "ln -sf /run/nowhere /etc/resolv.conf; "
    "ip address flush dev eth0; ip address add 10.7.0.2/24 dev eth0; "
    "ip address add fd00:7::2/64 dev eth0; ip address del 10.3.0.100/24 dev eth2",
    "routes and rules": "ip route replace default via 10.1.0.9; ip route flush table 7; "
    "ip route replace default via fd00:1::9; ip route del 10.4.0.0/24; "
    "ip route del default metric 700; "
    "ip route add table 7 prohibit default; ip rule del pref 10; ip -6 rule add pref 5 prohibit; "
    "ip rule del pref 0; ip route replace default via 10.3.0.9 metric 100",
    "settings of links": "ip link set eth0 down mtu 1200; ip link set eth1 nomaster; "
    "ip link set wwan0 down; ip link set eth3 down; ip link set eth3 name wan",
    "links": "ip link del br0; ip link del eth2; ip link add br1 up type bridge; "
    "ip link set eth0 master br1; ip link add one type veth peer name two",
}
BY_ITSELF = """
    ip address flush dev wwan0; ip address add 100.64.9.2/30 dev wwan0
    ip route add default via 100.64.9.1 metric 700; ip route add table 1000 default via 100.64.9.1
    ip rule del pref 12; ip rule add pref 12 from 100.64.9.2 table 1000
    echo nameserver 100.64.9.1 >/etc/resolv.conf
    ip address flush dev eth2 scope global
    ip address add 10.33.0.7/24 dev eth2 valid_lft 3600 preferred_lft 3600
    ip route add default via 10.33.0.1 metric 100
    ip -n far link set far-eth3 down; ip address flush dev eth3
    ip link add docker0 up type bridge; ip address add 172.17.0.1/16 dev docker0
    ip link add veth1234567 up master docker0 type veth peer name veth89abcde
    ip link add tun0 up type veth peer name tun1; ip address add 10.88.0.2/24 dev tun0
    ip route add 192.0.2.7 via 10.1.0.1; ip route add 10.66.0.0/16 via 10.1.0.1 proto bird
"""


class Rig:
    def __init__(self, host, repo):
        self.host, self.repo, self._count = host, repo, 0
        host.sh("sysctl -qw net.ipv6.conf.default.accept_dad=0; ip netns add far")
        host.serve_git(repo)
        host.write("/etc/salt/minion", "localsalt: {repo: 'git://127.0.0.1/infra.git'}")
        host.run("localsalt", "apply")

    def commit_bad(self, script, check="false"):
        """A commit that runs a script, and then fails its check."""
        self._count += 1
        states = {"bad": {"cmd.run": [{"name": f"set -e; : {self._count}; {script}"}]}}
        manifest = json.dumps({"health": [{"cmd": check, "within": 0}]})
        self.repo.commit({"main.sls": json.dumps(states), "localsalt.yaml": manifest})

    def rollback(self, *program):
        done = self.host.run(*(program or ["localsalt"]), "apply", "--json", check=False)
        return json.loads(done.stdout)["rollback"]

    def look(self):
        more = self.host.sh("cat /etc/resolv.conf /sys/class/net/br0/bridge/priority")
        return network_of(self.host) | set(more.splitlines())


@pytest.fixture(scope="module")
def shared_rig(image, tmp_path_factory):
    top = tmp_path_factory.mktemp("git")
    repo = GitRepo(top / "infra.git")
    repo.commit({"top.sls": "base: {'*': [main]}", "main.sls": "a: test.nop"})
    with Host(read_only=[top]) as host:
        host.sh("git config --system --add safe.directory '*'")
        yield Rig(host, repo)


@pytest.fixture
def rig(shared_rig):
    shared_rig.host.sh(BEFORE)
    return shared_rig


@pytest.mark.parametrize("what", UNDONE)
def test_what_a_command_did_is_undone(rig, what):
    before = rig.look()
    rig.commit_bad(f"{UNDONE[what]}; touch /srv/ran")
    rollback = rig.rollback()
    rig.host.run("rm", "/srv/ran")
    assert rollback["not_undone"] == ["cmd.run bad"]
    assert rig.look() == before


def test_what_changes_by_itself_meanwhile_is_left_alone(rig):
    rig.host.sh(BY_ITSELF)
    after = rig.look()
    rig.host.sh(BEFORE)
    rig.commit_bad(BY_ITSELF)
    assert rig.rollback()["restored"] == []
    assert rig.look() == after


def test_the_name_servers_of_a_command_are_undone_though_the_modem_then_dials_again(rig):
    redial = "ip address flush dev wwan0; ip address add 100.64.9.2/30 dev wwan0; false"
    rig.commit_bad("echo nameserver 10.7.0.1 >/etc/resolv.conf", check=redial)
    assert rig.rollback()["restored"] == ["/etc/resolv.conf"]
    assert {"nameserver 10.1.0.1", "address wwan0 100.64.9.2/30 static"} <= rig.look()


def test_a_rollback_in_a_later_process_and_boot_makes_links_again(rig):
    before = rig.look()
    rig.commit_bad("echo bad >/etc/systemd/network/bad.network; ip link del br0; kill -9 $PPID")
    assert rig.host.run("localsalt", "apply", check=False).status
    rig.host.sh(f"{BEFORE}\n    ip link del br0; ip route replace default via 10.1.0.9")
    rig.repo.commit({"main.sls": "good: test.nop", "localsalt.yaml": "{}"})
    rig.host.write("/run/boot_id", "another boot\n")
    rig.host.run("mount", "--bind", "/run/boot_id", "/proc/sys/kernel/random/boot_id")
    try:
        rig.host.run("localsalt", "apply")
    finally:
        rig.host.run("umount", "/proc/sys/kernel/random/boot_id")
    assert (rig.look(), rig.host.read("/etc/systemd/network/bad.network")) == (before, None)


def test_the_first_release_rolls_back_a_journal_that_holds_the_network(rig):
    tree = unpack_first_release(rig.repo.path.parent)
    rig.commit_bad("test -e /srv/killed || { touch /srv/killed; kill -9 $PPID; }")
    assert rig.host.run("localsalt", "apply", check=False).status
    assert "network-" in rig.host.sh("ls /var/lib/localsalt/undo")
    rollback = rig.rollback("env", "-C", tree, BIN / "python", "-m", "localsalt")
    assert rollback["not_undone"] == ["cmd.run bad"]


def test_a_config_under_root_dir_leaves_the_network_alone(rig):
    config = "root_dir: /srv/root\nlocalsalt: {repo: 'git://127.0.0.1/infra.git'}"
    rig.host.write("/srv/etc/minion", config)
    rig.repo.commit({"main.sls": "scratch: test.nop", "localsalt.yaml": "{}"})
    rig.host.run("localsalt", "-c", "/srv/etc", "apply")
    rig.commit_bad("ip address add 10.7.0.2/24 dev eth0")
    assert rig.rollback("localsalt", "-c", "/srv/etc")["restored"] == []
    assert "address eth0 10.7.0.2/24 static" in rig.look()
