"""A virtual machine with a device mapper and SELinux, which a test host's kernel may lack."""

import contextlib
import json
import shlex
import shutil
import socket
import subprocess

from localsalt.tools import runtime
from tests.support.qemu import bootstrap, console_of, make_disk, qemu_command
from tests.support.target import REPO, Result, Target

_PACKAGES = "git lvm2 netbase parted policycoreutils-python-utils python3 selinux-policy-default"
# Each change builds the policy again, which with all of Debian's 331 modules would take minutes.
_POLICY_MODULES = ("base", "getty", "ssh", "unconfined", "xdg", "xserver")
_PATIENCE = 1800  # seconds, for one answer
# In place of systemd, whose boot would take longer than the tests.
_INIT = """\
#!/bin/sh -e
export PATH=/usr/sbin:/usr/bin HOME=/root LOCALSALT_LIVE=1
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mountpoint -q /dev || mount -t devtmpfs dev /dev
load_policy -i
mount -t tmpfs run /run
modprobe -a loop dm-mod dm-snapshot dm-thin-pool
/lib/systemd/systemd-udevd --daemon
domain=unconfined_u:unconfined_r:unconfined_t:s0-s0:c0.c1023
exec runcon $domain python3 -m tests.support.disks_driver
"""
_KERNEL_OPTIONS = """
    init=/init security=selinux enforcing=0 audit=0 norandmaps nokaslr mitigations=off quiet
    cryptomgr.notests no_timer_check
"""


def _run_inside(root, script):
    own = ["unshare", "--mount", "--pid", "--fork", "--kill-child", f"--root={root}"]
    subprocess.run([*own, "sh", "-ec", f"mount -t proc proc /proc\n{script}"], check=True)


def _prepare(root):
    bootstrap(root)
    _run_inside(
        root,
        f"""
        export DEBIAN_FRONTEND=noninteractive
        apt-get -qq update
        apt-get -qq install --no-install-recommends -o APT::Sandbox::User=root {_PACKAGES}
    """,
    )
    for module in (root / "var/lib/selinux/default/active/modules/100").iterdir():
        if module.name not in _POLICY_MODULES:
            shutil.rmtree(module)

    runtime.write_tree(root / "opt/localsalt")
    (root / "usr/lib/python3/dist-packages/localsalt.pth").write_text("/opt/localsalt/lib\n")
    shutil.copytree(REPO / "tests/support", root / "opt/localsalt/lib/tests/support")
    (root / "etc/salt").mkdir()
    (root / "etc/salt/minion").write_text("id: guest\nfile_client: local\n")
    (root / "init").write_text(_INIT)
    (root / "init").chmod(0o755)
    rules = "/etc/selinux/default/contexts/files/file_contexts"
    _run_inside(root, f"semodule -n -B; setfiles -F -e /proc {rules} /")


@contextlib.contextmanager
def booted(folder):
    """A `Guest`, permissive at first. It needs a Debian mirror."""
    root, disk = folder / "root", folder / "disk.img"
    _prepare(root)
    make_disk(root, disk)
    ours, theirs = socket.socketpair()
    ours.settimeout(_PATIENCE)
    argv = qemu_command(root, disk, f"socket,fd={theirs.fileno()}", False, _KERNEL_OPTIONS.split())
    with theirs:
        qemu = subprocess.Popen(argv, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()])
    try:
        with ours, ours.makefile("rw") as port:
            assert port.readline() == "ready\n", console_of(disk).read_text(errors="replace")
            yield Guest(port)
    finally:
        qemu.kill()
        qemu.wait()


class Guest(Target):
    def __init__(self, port):
        self._port = port

    def _ask(self, kind, words):
        print(json.dumps([kind, words]), file=self._port, flush=True)
        return Result(*json.loads(self._port.readline()))

    def sh(self, command, check=True):
        done = self._ask("sh", [command])
        assert done.status == 0 or not check, done.output
        return done.stdout.strip()

    def write(self, path, text):
        self.sh(f"mkdir -p $(dirname {path}); printf %s {shlex.quote(text)} >{path}")

    def write_state_file(self, path, text):
        self.write(f"/srv/salt/{path}", text)

    def salt_call(self, *args):
        return self._ask("salt_call", ["--local", *args])

    def localsalt(self, *args):
        return self._ask("main", args)
