"""Grains and functions that need a network, a name or processes of their own."""

import pytest

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def machine(shared_host):
    shared_host.write("/etc/salt/minion", "id: web1\n")
    shared_host.sh("""
        ip link add a0 address 02:00:00:00:00:01 type veth peer name b0
        ip address add 10.1.0.9/24 brd + dev a0
        ip address add 10.1.0.10/24 dev a0
        ip address add fd00::9/64 dev a0 nodad
        ip link set a0 up
        ip route add default via 10.1.0.1
    """)
    return shared_host


def test_addresses_and_routes(machine):
    first = {"address": "10.1.0.9", "netmask": "255.255.255.0", "label": "a0"}
    assert machine.function("network.interfaces")["a0"] == {
        "up": True,
        "parent": "b0",
        "hwaddr": "02:00:00:00:00:01",
        "inet": [first | {"broadcast": "10.1.0.255"}],
        "secondary": [first | {"type": "inet", "address": "10.1.0.10", "broadcast": None}],
        "inet6": [{"address": "fd00::9", "prefixlen": "64", "scope": "global"}],
    }
    assert machine.function("network.ip_addrs", "a*", type="private") == ["10.1.0.9", "10.1.0.10"]
    assert machine.function("network.subnets") == ["10.1.0.0/24"]
    assert machine.function("network.in_subnet", "fd00::/16") is True
    (route,) = machine.function("network.default_route")
    assert (route["gateway"], route["flags"], route["interface"]) == ("10.1.0.1", "UG", "a0")
    way = {"destination": "10.9.9.9", "gateway": "10.1.0.1", "interface": "a0"}
    assert machine.function("network.get_route", "10.9.9.9") == way | {"source": "10.1.0.9"}


def test_renaming_the_host_shows_in_its_grains(machine):
    machine.write("/etc/hostname", "old\n")
    machine.write(
        "/etc/hosts", "127.0.0.1 localhost # old\n10.1.0.9  old.site.test old\n::2 old.site.test\n"
    )
    assert machine.call("network.mod_hostname", "bad name").status == 1
    assert machine.function("system.set_computer_name", "new") is True
    assert machine.sh("uname -n; cat /etc/hostname") == "new\nnew\n"
    assert machine.read("/etc/hosts").startswith(
        "127.0.0.1 localhost # old\n10.1.0.9  old.site.test new\n"
    )
    expected = {
        "os_family": "Debian",
        "osarch": machine.sh("dpkg --print-architecture").strip(),
        "init": "systemd",
        "machine_id": machine.read("/etc/machine-id").strip(),
        "nodename": "new",
        "fqdn": "old.site.test",
        "domain": "site.test",
        "fqdn_ip4": ["10.1.0.9"],
        "ipv4": ["10.1.0.9", "10.1.0.10", "127.0.0.1"],
        "ip4_gw": "10.1.0.1",
        "ip6_gw": False,
    }
    assert machine.function("grains.item", *expected) == expected


def test_the_description_survives_a_shell(machine):
    text = 'Rack "7" costs $5'
    machine.write("/etc/machine-info", "PRETTY_HOSTNAME=old\nCHASSIS=vm")
    machine.function("system.set_computer_desc", text)
    assert machine.sh('. /etc/machine-info; echo "$CHASSIS $PRETTY_HOSTNAME"') == f"vm {text}\n"
    assert machine.function("system.get_computer_desc") == text


def test_pkill_ends_what_matches(machine):
    machine.sh("cp /bin/sleep /usr/local/bin/ours; systemd-run -u ours -p Type=exec ours 600")
    pid = int(machine.sh("systemctl show --value -p MainPID ours"))
    assert machine.function("ps.pgrep", "ours") == [pid]
    assert machine.function("ps.pkill", "ours") == {"killed": [pid]}


@pytest.mark.parametrize(("function", "mode"), [("reboot", "reboot"), ("shutdown", "poweroff")])
def test_a_shutdown_is_scheduled(machine, function, mode):
    machine.function(f"system.{function}", 600)
    scheduled = machine.read("/run/systemd/shutdown/scheduled")
    machine.sh("shutdown -c")
    assert f"MODE={mode}" in scheduled


def test_what_is_on_a_device(machine):
    machine.sh("head -c 1M /dev/zero >/tmp/image; mkswap -L 'my swap' /tmp/image")
    assert machine.function("disk.blkid", "/tmp/image")["/tmp/image"]["LABEL"] == "my swap"
    assert machine.function("disk.fstype", "/tmp/image") == "swap"
