"""The manual's two ways to a host that enforces Debian's whole policy, from its own GRUB.

It needs a Debian mirror.
"""

import json
import subprocess

import pytest

from tests.manual.page import Page
from tests.manual.sentence import command_line
from tests.support.disk_images import make_disk, partitions, write_files
from tests.support.gitrepo import GitRepo
from tests.support.machine import CONFIG, MANAGED, Machine, add_driver
from tests.support.needs import need_root
from tests.support.qemu import bios_command, root_with
from tests.support.target import BIN
from tests.support.verdicts import is_healthy, is_judged, is_rolled_back

pytestmark = pytest.mark.release

PACKAGES = "dbus grub-pc policycoreutils-python-utils python3 selinux-basics selinux-policy-default"
GRUB = """\
GRUB_TIMEOUT=0
GRUB_CMDLINE_LINUX_DEFAULT="console=ttyS0 panic=1 quiet systemd.show_status=0 \\
norandmaps nokaslr mitigations=off cryptomgr.notests no_timer_check tsc=reliable lpj=1000000"
"""
SETFILES = (
    "`unshare --root=FOLDER --mount-proc setfiles -F -e /proc"
    " /etc/selinux/default/contexts/files/file_contexts /`"
)
# Lists what a bake or a state made with another label than the policy's. SELinux must be on.
MISLABELLED = (
    "selinuxenabled && restorecon -nvR /etc/salt/minion.d /opt /srv /usr/local /var/lib/localsalt"
)


class FromGrub(Machine):
    hardware = ()  # GRUB needs a screen
    relabellings = 0

    def command(self, port):
        return bios_command(self._disk, port)

    def power_on(self):
        try:
            super().power_on()
        except EOFError:  # a boot that relabels starts no service, and reboots
            self.cut_power()
            self.relabellings += 1
            super().power_on()

    def commit(self, states, check="true"):
        manifest = {"health": [{"cmd": check, "within": 0}]}
        return self.push({"main.sls": states, "localsalt.yaml": json.dumps(manifest)})

    def reboot(self):
        boots = len(self.boots)
        self.out("systemd-run --on-active=1 systemctl reboot")
        self.wait_until(lambda _: len(self.boots) > boots)

    def modes(self):
        """Now, and at the next boot."""
        return self.out("getenforce; sed -n 's/^SELINUX=//p' /etc/selinux/config").split()


def in_mounted(disk, script):
    """Run a script while the disk's file system is at $FOLDER."""
    (folder := disk.with_suffix(".mounted")).mkdir(exist_ok=True)
    mount = f"FOLDER={folder}; mount -o loop,offset={partitions(disk)[1][0]} {disk} $FOLDER"
    subprocess.run(["unshare", "--mount", "sh", "-ec", f"{mount}\n{script}"], check=True)


@pytest.fixture
def baked(tmp_path):
    """Bakes the manual's disk with further states, and gives the disk and its machine."""
    need_root()
    root, disk = tmp_path / "root", tmp_path / "shop.img"
    machine = FromGrub(root, disk, repo := GitRepo(tmp_path / "infra.git"))

    def bake(states):
        subprocess.run(["cp", "-a", root_with(PACKAGES.split()), root], check=True)
        write_files(root, {"etc/default/grub.d/test.cfg": GRUB})
        (root / "etc/systemd/system/serial-getty@ttyS0.service").symlink_to("/dev/null")
        add_driver(root)
        plain = make_disk(tmp_path / "plain.img", 2048, "start=1MiB, bootable", {1: ("root", root)})
        recipe = Page("docs/images.md", shell=None).block("grub-install")
        repo.commit(
            {"top.sls": "base: {'*': [disk, main]}", "disk.sls": recipe, "main.sls": states}
        )
        bake = [BIN / "localsalt", "bake", plain, repo.url, "--enroll", "--output", disk]
        subprocess.run(bake, check=True)
        plain.unlink()
        in_mounted(disk, f"echo '{CONFIG}' >$FOLDER/etc/salt/minion.d/localsalt.conf")
        return disk, machine

    yield bake
    machine.cut_power()
    disk.unlink(missing_ok=True)


def test_selinux_is_turned_on_in_the_manuals_order(baked):
    _, machine = baked(f"{MANAGED}/old: {{file.managed: [contents: old]}}")
    machine.power_on()
    machine.start_agent()
    machine.wait_until(lambda ledger: ledger.get("last_success"))

    permissive = machine.commit("permissive: selinux.mode")
    machine.wait_until(lambda ledger: is_judged(ledger, permissive))
    assert machine.modes() == ["Disabled", "permissive"]
    assert "off until the host has rebooted" in machine.sh("localsalt status")

    machine.out(command_line("disks", "`selinux-activate`"))
    machine.reboot()
    machine.wait_until(lambda ledger: not ledger["failing_states"] and not ledger["attempt"])
    assert machine.modes() == ["Permissive", "permissive"]
    assert (machine.relabellings, machine.out(MISLABELLED)) == (1, "")

    broken = machine.commit("enforcing: selinux.mode", check="getenforce | grep Permissive")
    machine.wait_until(is_rolled_back(broken, to=permissive))
    assert machine.modes() == ["Permissive", "permissive"]

    machine.wait_until(is_healthy(machine.commit("enforcing: selinux.mode")))
    machine.reboot()
    assert_takes_a_commit_while_enforcing(machine)


def test_an_image_that_is_labelled_after_its_bake_boots_enforcing(baked):
    disk, machine = baked(f"""
        sed -i s/quiet/security=selinux/ /etc/default/grub.d/test.cfg && update-grub:
          cmd.run: [unless: grep security=selinux /boot/grub/grub.cfg]
        /etc/selinux/config: {{file.keyvalue: [key: SELINUX, value: enforcing]}}
        {MANAGED}/old: {{file.managed: [contents: old]}}
    """)
    in_mounted(disk, command_line("disks", SETFILES, FOLDER="$FOLDER"))
    machine.power_on()
    machine.start_agent()
    machine.wait_until(lambda ledger: ledger.get("last_success"))
    assert_takes_a_commit_while_enforcing(machine)
    assert machine.relabellings == 0


def assert_takes_a_commit_while_enforcing(machine):
    states = "enforcing: selinux.mode\n/root/.ssh/config: {file.managed: [makedirs: true]}"
    machine.wait_until(is_healthy(machine.commit(states)))
    assert machine.modes() == ["Enforcing", "enforcing"]
    assert ":ssh_home_t:" in machine.out("stat -c %C /root/.ssh/config")
    assert machine.out(MISLABELLED) == ""
    assert "Traceback" not in machine.console
