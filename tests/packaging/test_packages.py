"""The .deb and the .rpm, on hosts that have nothing of ours."""

import pytest

from localsalt import __version__
from tests.packaging.support import TOGETHER, BareHost, build, other_version
from tests.support.gitrepo import GitRepo
from tests.support.host import wait_for

pytestmark = TOGETHER
VERSION_FILE = "/srv/version: {file.managed: [contents: '{{ grains.localsaltversion }}']}\n"
LEFTOVERS = "find /etc /usr /var/lib /var/cache /run -name '*localsalt*' -o -name '*salt-call*'"


def new_package(tree, tmp_path, version, changes=None, kind="deb"):
    source = other_version(tree, tmp_path / f"tree-{version}", version, changes)
    return build(tmp_path / version, "--quick", "--tree", source, "--format", kind)[f".{kind}"]


def enroll(host, tmp_path):
    repo = GitRepo(tmp_path / "infra.git")
    repo.commit({"top.sls": "base: {'*': [main]}", "main.sls": VERSION_FILE})
    host.serve_git(repo)
    host.write("/etc/salt/minion", "localsalt: {splay: 0, poll: 1h}")
    host.sh("localsalt enroll git://127.0.0.1/infra.git")
    wait_for(host.history)
    assert host.read("/srv/version") == f"{__version__}\n"
    return repo


def test_the_deb_from_install_to_purge(bare_host, packages, tree, tmp_path):
    host = bare_host
    host.install(packages[".deb"])
    assert (host.show("ActiveState"), host.show("UnitFileState")) == ("inactive", "disabled")
    assert "salt-common" in host.sh("dpkg-query -Wf '${Conflicts}' localsalt")
    assert host.run("systemd-analyze", "verify", "localsalt.service").output == ""
    repo = enroll(host, tmp_path)
    turned_off = host.salt_call("state.single", "service.dead", "salt-minion", "enable=False")
    assert "only a name of localsalt" in turned_off.output
    assert host.sh("systemctl is-active salt-minion") == "active\n"
    assert host.show("UnitFileState") == "enabled"
    host.sh("echo '# mine' >>/etc/salt/minion.d/00-localsalt.conf")
    first, key = host.history()[-1], host.read("/etc/salt/age.key")

    # The run goes on to a state that it has not loaded and 9.0.0 lacks, and to its checks.
    newer = new_package(tree, tmp_path, "9.0.0", {"states/host.py": None})
    upgrade = f"""
        {VERSION_FILE}
        localsalt: {{pkg.installed: [sources: [localsalt: {newer}]]}}
        {{% if grains.localsaltversion != '9.0.0' %}}
        afterwards: {{host.present: [ip: 192.0.2.1]}}
        {{% endif %}}
    """
    repo.commit({"main.sls": upgrade, "localsalt.yaml": "health: [cmd: touch /srv/checked]"})
    host.sh("systemctl restart localsalt")
    pid = host.show("MainPID")
    host.wait_for_log("restarting, to run the localsalt on disk")
    assert "afterwards" in host.read("/etc/hosts")
    assert host.read("/srv/checked") == ""
    wait_for(lambda: host.read("/srv/version") == "9.0.0\n")
    assert (host.show("MainPID"), host.show("ActiveState")) == (pid, "active")
    assert "[ERROR" not in host.journal()
    assert (host.history()[-1], host.read("/etc/salt/age.key")) == (first, key)
    assert "# mine" in host.read("/etc/salt/minion.d/00-localsalt.conf")
    assert host.sh("dpkg --verify localsalt | grep -v ' c /etc' || true") == ""

    host.write("/etc/salt/pki/minion/minion.pem", "Salt's")
    host.sh("apt-get purge -qq localsalt")
    assert host.sh(LEFTOVERS) == ""
    assert host.read(f"/proc/{pid}/stat") is None
    kept = ["/etc/salt/age.key", "/etc/salt/minion", "/etc/salt/pki/minion/minion.pem"]
    assert sorted(host.sh("find /etc/salt -type f").split()) == kept


def test_the_rpm_installs_and_is_erased(bare_host, packages):
    host = bare_host
    host.install("rpm")
    # Debian's own packages are not in rpm's database.
    assert "python3.11 is needed" in host.run("rpm", "-i", packages[".rpm"], check=False).output
    host.run("rpm", "-i", "--nodeps", packages[".rpm"])
    assert host.salt_call("test.ping").status == 0
    assert host.sh("rpm -V --nodeps localsalt") == ""
    assert host.sh("rpm -q --conflicts localsalt").split() == ["salt", "salt-minion"]
    assert host.show("ActiveState") == "inactive"
    host.sh("rpm -e localsalt")
    assert host.sh("find /usr /etc -name '*localsalt*' -o -name '*salt-call*'") == ""


@pytest.mark.release
def test_the_rpm_upgrades_under_a_running_agent(bare_host, packages, tree, tmp_path):
    host = bare_host
    host.install("rpm")
    host.run("rpm", "-i", "--nodeps", packages[".rpm"])
    enroll(host, tmp_path)
    newer = new_package(tree, tmp_path, "9.0.0", {"states/host.py": None}, "rpm")
    host.run("rpm", "-U", "--nodeps", newer)
    wait_for(lambda: host.read("/srv/version") == "9.0.0\n")
    assert host.read("/usr/lib/localsalt/current/lib/localsalt/states/host.py") is None
    assert host.show("UnitFileState") == "enabled"


@pytest.mark.release
def test_versions_that_cannot_start_do_not_strand_the_host(bare_host, packages, tree, tmp_path):
    host = bare_host
    host.install(packages[".deb"])
    host.write("/etc/systemd/system/localsalt.service.d/quick.conf", "[Service]\nRestartSec=0\n")
    enroll(host, tmp_path)

    host.install(new_package(tree, tmp_path, "8.0.0", {"gitops/cycle.py": "import missing"}))
    assert host.sh("localsalt --version") == f"localsalt {__version__}\n"
    host.wait_for_log("8.0.0 is installed but cannot start")

    host.install(new_package(tree, tmp_path, "9.0.0", {"agent/daemon.py": "run = None"}))
    wait_for(lambda: "9.0.0 failed 3 times" in host.sh("localsalt status", check=False), 120)
    assert host.sh("localsalt --version") == f"localsalt {__version__}\n"
    assert host.show("ActiveState") == "active"

    host.install(new_package(tree, tmp_path, "9.0.1"))
    wait_for(lambda: host.read("/srv/version") == "9.0.1\n")
    assert len(host.sh("ls /usr/lib/localsalt/versions").split()) == 2

    host.sh("apt-get remove -qq localsalt")
    assert host.show("ActiveState") == "inactive"
    host.install(packages[".deb"])
    assert host.show("ActiveState") == "active"
    assert host.history()


@pytest.mark.release
def test_the_real_build_for_the_hosts_python(image, tmp_path):
    built = build(tmp_path / "dist", "--quick", "--python", "3.11")
    with BareHost(tmp_path) as host:
        host.install(built[".deb"])
        enroll(host, tmp_path)
        host.sh("runuser -u nobody -- localsalt --version")
        host.sh(f"cd /mnt; tar -xf {built['.gz']}; localsalt-*/bin/salt-call --local test.ping")
