"""The package on a host that was enrolled from a tarball."""

import sys

from tests.packaging.support import TOGETHER
from tests.support.host import wait_for

pytestmark = TOGETHER
UNIT = "/etc/systemd/system/localsalt.service"
PYTHON = f"/usr/bin/python3.{sys.version_info.minor}"


def test_enrolling_again_and_then_installing_the_package(bare_host, packages):
    host = bare_host
    host.write("/etc/dpkg/dpkg.cfg.d/quick", "force-unsafe-io\n")
    host.write("/srv/tree/top.sls", "base: {'*': []}")
    enroll = "-c '/etc/my salt' enroll /srv/tree"
    host.sh(f"""
        mkdir /opt/one; tar -xf {packages[".gz"]} -C /opt/one --strip-components=1
        ln -s /opt/one/bin/localsalt /usr/local/bin; ln -s {PYTHON} /opt/python
        LOCALSALT_PYTHON=/opt/python localsalt {enroll}
    """)

    def agents_command():
        return host.read(f"/proc/{host.show('MainPID')}/cmdline") or ""

    assert agents_command().startswith("/opt/python\0")
    unit, pid = host.read(UNIT), host.show("MainPID")
    host.sh(f"LOCALSALT_PYTHON=/opt/python /opt/one/bin/localsalt {enroll}")
    assert (host.read(UNIT), host.show("MainPID")) == (unit, pid)

    host.sh(f"sed -i '/^User=/a Environment=MINE=1' {UNIT}")
    host.sh("echo 'localsalt: {unheard_of: 1}' >'/etc/my salt/minion'")
    refused = host.run("dpkg", "-i", packages[".deb"])
    assert "cannot start, so the old copy stays in use" in refused.output
    assert host.sh("readlink /usr/local/bin/localsalt") == "/opt/one/bin/localsalt\n"

    # The restart waits for whoever holds the run lock.
    host.sh("""
        rm '/etc/my salt/minion'
        systemd-run --unit run flock /run/localsalt/state.lock sh -c 'touch /run/held; sleep 1000'
    """)
    wait_for(lambda: host.read("/run/held") is not None)
    host.sh("/var/lib/dpkg/info/localsalt.postinst configure")
    waiter = host.sh("systemctl show --value -p MainPID localsalt-handover").strip()
    wait_for(lambda: f" WRITE {waiter} " in host.read("/proc/locks"))
    assert "\0/usr/bin/localsalt\0" not in agents_command()
    host.sh("systemctl stop run")
    wait_for(lambda: agents_command().endswith("\0/usr/bin/localsalt\0-c\0/etc/my salt\0agent\0"))
    environment = host.read(f"/proc/{host.show('MainPID')}/environ")
    assert "MINE=1" in environment and "LOCALSALT_PYTHON" not in environment
    assert host.sh("readlink -f /usr/local/bin/localsalt").startswith("/usr/lib/localsalt/")
    assert "/opt/python" in host.read("/usr/lib/localsalt/previous/bin/localsalt")
    assert "/opt/python" not in host.read("/opt/one/bin/localsalt")

    host.sh("dpkg --purge localsalt")
    assert host.sh(f"find /usr/local/bin {UNIT}* -name '*localsalt*'") == f"{UNIT}\n"
