"""A virtual machine whose agent follows a repository, and whose power a test can cut."""

import json
import select
import shutil
import socket
import subprocess
import time
from pathlib import Path

from tests.support import guest_driver
from tests.support.needs import need_program
from tests.support.qemu import bootstrap, console_of, make_disk, qemu_command
from tests.support.target import BIN

MANAGED = "/srv/shop"
STATE = "/var/lib/localsalt"
PATIENCE = 900  # seconds, for any one thing that a test waits for
_REMOTE = "/run/infra.git"  # in memory and sent at each boot, so no power cut can harm it
CONFIG = json.dumps({"localsalt": {"repo": f"file://{_REMOTE}", "poll": 2, "splay": 0}})
_DRIVER_UNIT = f"""\
[Unit]
Before=localsalt.service localsalt-confirm.service
[Service]
Type=notify
ExecStart=/usr/bin/python3.11 -IS /usr/local/lib/guest_driver.py {MANAGED} {STATE}
TimeoutStartSec=infinity
"""
# With no KVM, each of Debian's other units would cost time at every boot and in every trial.
_KEPT_UNITS = """
    basic.target dbus-org.freedesktop.login1.service dbus.service dbus.socket final.target
    local-fs.target multi-user.target reboot.target shutdown.target sockets.target sysinit.target
    systemd-journald-dev-log.socket systemd-journald.service systemd-journald.socket
    systemd-logind.service systemd-reboot.service timers.target umount.target user.slice
"""
# For speed too. With random addresses, QEMU would translate each library again for each process.
_KERNEL_OPTIONS = """
    norandmaps nokaslr mitigations=off init_on_alloc=0 transparent_hugepage=never audit=0
    apparmor=0 selinux=0 cryptomgr.notests quiet systemd.show_status=0
    no_timer_check tsc=reliable lpj=1000000
"""
# A busy guest's clock counts instructions, 2 ns each. So it sees a slow but steady processor, and
# no timeout of systemd or the agent depends on the load of this machine.
_OWN_CLOCK = ["-icount", "shift=1"]


def make_image(root, disk, repo):
    """The disk of a host that has booted once, and has converged on the tip of `repo`."""
    _bake(root, repo)
    make_disk(root, disk)
    machine = Machine(root, disk, repo)
    try:
        machine.power_on()
        machine.start_agent()
        machine.wait_until(lambda ledger: ledger.get("last_success"))
        # The host has its id and key now, and so later boots can save that time.
        said = machine.sh("systemctl stop localsalt && rm /etc/systemd/system/*/*-identity.service")
        assert not said + machine.sh("sync")
    finally:
        machine.cut_power()


def _bake(root, repo):
    bootstrap(root)
    subprocess.run([BIN / "localsalt", "bake", root, repo.url, "--enroll"], check=True)
    (root / "etc/salt/minion.d/localsalt.conf").write_text(CONFIG)
    add_driver(root)
    for path in list((root / "lib/systemd/system").rglob("*")):
        if (path.is_symlink() or path.is_file()) and path.name not in _KEPT_UNITS.split():
            path.unlink()
    shutil.rmtree(root / "lib/systemd/system-generators")


def add_driver(root):
    """What a root needs for `Machine` to work with it."""
    shutil.copy(guest_driver.__file__, root / "usr/local/lib")
    for folder in (MANAGED, STATE):
        (root / folder.lstrip("/")).mkdir(exist_ok=True)
    units = root / "etc/systemd/system"
    (units / "driver.service").write_text(_DRIVER_UNIT)
    (units / "multi-user.target.wants/driver.service").symlink_to("../driver.service")
    (units / "default.target").symlink_to("/lib/systemd/system/multi-user.target")
    with open(root / "etc/systemd/journald.conf", "a") as journald:
        journald.write("Storage=volatile\nForwardToConsole=yes\n")


class Machine:
    """It starts again by itself after a reboot, but not after `cut_power`."""

    # The kernel has less to set up.
    hardware = ("-nodefaults", "-m", "384")
    kernel_options = ("ipv6.disable=1",)

    def __init__(self, root, disk, repo):
        self.boots = []  # the kernel's id of each
        self._root, self._disk, self.repo = root, disk, repo
        self._qemu = None
        self._ledger = "{}"

    @property
    def ledger(self):
        """As the driver last reported it."""
        return json.loads(self._ledger)

    @property
    def console(self):
        """Of all boots. It has the journal, and so the agent's log."""
        return console_of(self._disk).read_text(errors="replace")

    def command(self, port):
        """The command that starts QEMU, with the driver's port behind `port`."""
        options = [*_KERNEL_OPTIONS.split(), *self.kernel_options]
        return qemu_command(self._root, self._disk, port, False, options)

    def power_on(self):
        """Boot, up to the moment before the agent starts."""
        self._port, theirs = socket.socketpair()
        self._unread, self._sent = b"", set()
        with theirs:
            self._qemu = subprocess.Popen(
                [*self.command(f"socket,fd={theirs.fileno()}"), *_OWN_CLOCK, *self.hardware],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self.boots.append(self._receive(time.monotonic() + PATIENCE)["boot"])

    def start_agent(self):
        self._send_repository()
        self._ask("release")

    def cut_power(self):
        """Kill QEMU. The guest's page cache goes with it."""
        if self._qemu:
            self._qemu.kill()
            self._qemu.wait()
            self._port.close()
            self._qemu = None

    def replay_journal(self):
        """Replay ext4's journal and check nothing else, as an initrd's fsck does first.

        On a busy machine, QEMU's NVMe disk has timed out in the kernel's own replay.
        """
        argv = [need_program("e2fsck"), "-p", "-E", "journal_only", self._disk]
        subprocess.run(argv, check=True)

    def push(self, files):
        commit = self.repo.commit(files)
        self._send_repository()
        return commit

    def read(self, folder):
        found = self._ask("read", folder)
        return {name: guest_driver.unpack(content) for name, content in found.items()}

    def write(self, files):
        self._ask("write", {path: guest_driver.pack(content) for path, content in files.items()})

    def sh(self, command):
        return self._ask("sh", command)

    def out(self, command):
        """What a command prints. It must succeed."""
        said, _, status = self.sh(f"{command}; printf '\\n%s' $?").rpartition("\n")
        assert status == "0", f"{command}: {said}"
        return said.strip()

    def changes(self, seconds=PATIENCE):
        """The name of each file that changes in `MANAGED` or `STATE`. Raises `TimeoutError`."""
        deadline = time.monotonic() + seconds
        while True:
            try:
                yield self._receive(deadline)["changed"]
            except EOFError:
                assert self._qemu.wait(PATIENCE) == 0
                said = self.console.strip().splitlines()[-1]
                assert "reboot: machine restart" in said or "reboot: Restarting" in said, said
                self.cut_power()
                self.power_on()
                self.start_agent()
                yield "ledger.json"

    def wait_until(self, holds):
        """Until something is true of the ledger."""
        changes = self.changes()
        while not holds(self.ledger):
            next(changes)

    def _send_repository(self):
        top = self.repo.path
        objects = {path for path in top.glob("objects/*/*") if path.is_file()} - self._sent
        paths = [*objects, top / "config", top / "HEAD", top / "refs/heads/main"]
        self.write({str(Path(_REMOTE, it.relative_to(top))): it.read_bytes() for it in paths})
        self._sent |= objects

    def _ask(self, *request):
        self._port.sendall(json.dumps(request).encode() + b"\n")
        deadline = time.monotonic() + PATIENCE
        while "answer" not in (message := self._receive(deadline)):
            pass
        return message["answer"]

    def _receive(self, deadline):
        while b"\n" not in self._unread:
            if not select.select([self._port], [], [], max(deadline - time.monotonic(), 0))[0]:
                raise TimeoutError(f"the guest's ledger stays at {self._ledger}")
            if not (received := self._port.recv(1 << 16)):
                raise EOFError("the guest has gone down")
            self._unread += received
        line, _, self._unread = self._unread.partition(b"\n")
        message = json.loads(line)
        self._ledger = message.get("ledger", self._ledger)
        return message
