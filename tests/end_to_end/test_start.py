"""The README's start, run from its own text, and what `enroll` does to real systemd."""

import re

import pytest

from tests.support.host import wait_for
from tests.support.target import BIN, REPO

pytestmark = pytest.mark.slow
URL = "git://127.0.0.1/infra.git"
SECRET = "first-s3cret"
UNIT = "/etc/systemd/system/localsalt.service"
PACKAGED = "/usr/lib/systemd/system/localsalt.service"


@pytest.fixture(scope="module")
def machine(shared_host):
    """It is the laptop of the user ada and the Git server too."""
    shared_host.sh("""
        chmod o+x /root  # the checkout or its Python may be bound below it
        useradd -m ada
        printf '[user]\\nname = Ada\\nemail = ada@example.test\\n' >~ada/.gitconfig
        git init -q --bare -b main /srv/git/infra.git
        systemd-run git daemon --listen=127.0.0.1 --base-path=/srv/git --export-all \\
            --enable=receive-pack
        mkdir /srv/tree; echo 'base: {}' >/srv/tree/top.sls
    """)
    wait_for(lambda: shared_host.run("git", "ls-remote", URL, check=False).status == 0)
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


def readme_steps():
    section = (REPO / "README.md").read_text().partition("\n## Start\n")[2]
    blocks = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)[:4]
    return [block.replace("https://git.example.org/infra.git", URL) for block in blocks]


def as_ada(host, script, typed=""):
    shell = ["runuser", "-u", "ada", "--", "sh", "-ec", f"cd; {script}"]
    return host.run(*shell, stdin=typed.encode()).output


def main_pid(host):
    return int(host.sh("systemctl show -P MainPID localsalt"))


def test_the_readme_takes_a_new_user_to_a_host_with_a_secret(host):
    start, enroll, set_secret, look = readme_steps()

    def enrolled():
        host.write("/etc/salt/minion", "localsalt: {poll: 1}")
        return host.sh(enroll)

    def status():
        return host.sh("localsalt status", check=False)

    def wait_until_converged():
        commit = as_ada(host, "git -C infra rev-parse HEAD")[:10]
        wait_for(lambda: f"Converged at {commit}" in host.sh("journalctl -u localsalt"), 120)
        wait_for(lambda: status().startswith("OK"))

    as_ada(host, start)
    printed = enrolled().splitlines()[-1].strip()
    assert host.sh("systemctl is-enabled localsalt") == "enabled\n"
    wait_until_converged()

    script = set_secret.replace("localsalt secret rekey --add age1...", printed)
    assert SECRET not in as_ada(host, f"cd infra\n{script}", typed=SECRET)
    wait_until_converged()
    assert host.sh(look).endswith(f"{SECRET}\n")

    reinstall(host)  # so that it comes back with a key that is no recipient
    key = enrolled().split()[-1]
    waiting = wait_for(lambda: re.search("awaiting rekey.*?`(.*?)`", status()), 120)
    assert key in waiting[1] and host.read("/run/localsalt-hello") is None
    as_ada(host, f"cd infra; {waiting[1]}; git commit -am 'Add a host'; git push")
    wait_until_converged()
    assert host.sh(look).endswith(f"{SECRET}\n")
    assert SECRET not in host.sh("journalctl; git -C /srv/git/infra.git log -p")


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
