"""What `enroll` does to real systemd."""

import pytest

from tests.support.host import wait_for
from tests.support.target import BIN, REPO

pytestmark = pytest.mark.slow
UNIT = "/etc/systemd/system/localsalt.service"
PACKAGED = "/usr/lib/systemd/system/localsalt.service"


@pytest.fixture(scope="module")
def machine(shared_host):
    shared_host.sh("""
        chmod o+x /root  # the checkout or its Python may be bound below it
        useradd -m ada
        mkdir /srv/tree; echo 'base: {}' >/srv/tree/top.sls
    """)
    return shared_host


@pytest.fixture
def host(machine):
    yield machine
    reinstall(machine)


def reinstall(host):
    host.sh(f"""
        systemctl disable --now localsalt || true
        rm -rf {UNIT} {PACKAGED} /etc/salt /var/lib/localsalt /var/cache/localsalt /run/localsalt*
        systemctl daemon-reload
    """)


def as_ada(host, script):
    shell = ["runuser", "-u", "ada", "--", "sh", "-ec", f"cd; {script}"]
    return host.run(*shell).output


def main_pid(host):
    return int(host.sh("systemctl show -P MainPID localsalt"))


def test_the_service_reads_the_named_config_and_is_not_disturbed(host):
    folder = '/srv/my "100%" $HOME'
    enroll = ["localsalt", "-c", folder, "enroll", "/srv/tree"]
    assert "starts at the next boot" in host.run(*enroll, "--no-start").stdout
    assert (host.sh("systemctl is-enabled localsalt"), main_pid(host)) == ("enabled\n", 0)

    host.run(*enroll)
    pid = main_pid(host)
    argv = host.read(f"/proc/{pid}/cmdline").split("\0")
    assert argv[-5:-1] == [str(BIN / "localsalt"), "-c", folder, "agent"]
    assert "Reloaded the service" in host.run(*enroll, "--id", "web1").stdout
    wait_for(lambda: "reloaded; jobs" in host.sh("journalctl -u localsalt"))
    assert main_pid(host) == pid

    other = host.run("localsalt", "enroll", "/srv/tree", check=False)
    assert f"runs the agent with the config in {folder}, not /etc/salt" in other.stderr
    assert host.read("/etc/salt/age.key") is None

    host.sh(f"echo '# mine' >>{UNIT}")
    assert f"Kept {UNIT}" in host.run(*enroll).stdout
    assert (host.read(UNIT)[-7:], main_pid(host)) == ("# mine\n", pid)


def test_a_packaged_unit_is_used_and_a_masked_one_respected(host):
    host.run("cp", REPO / "packaging/localsalt.service", PACKAGED)
    host.sh("systemctl mask localsalt")
    assert "is masked" in host.run("localsalt", "enroll", "/srv/tree", check=False).stderr
    host.sh("systemctl unmask localsalt; localsalt enroll /srv/tree")
    assert main_pid(host) and host.read(UNIT) is None


def test_without_root_or_systemd_it_says_what_it_left_out(host):
    assert "run this as root" in as_ada(host, "! localsalt enroll /srv/tree")
    assert "service: that needs root" in as_ada(host, "localsalt -c etc enroll /srv/tree")
    bare = "mount -t tmpfs tmpfs /run; localsalt enroll /srv/tree"
    assert "systemd is not running" in host.run("unshare", "-m", "sh", "-ec", bare).stdout
    assert host.read("/etc/salt/age.key") and host.read(UNIT) is None
