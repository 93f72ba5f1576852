"""Debian systems with no Python, Git or CA certificates. Each is made once, in ~/.cache."""

import os
import shutil
import subprocess
from pathlib import Path

from tests.programs import CACHE
from tests.support.host import TESTHOST
from tests.support.needs import need_program, need_root

_BASE = "systemd systemd-sysv dbus mount procps iproute2 netbase apt-utils"
# Since Linux 6.7 a user namespace has handlers of its own, so the machine gains none.
_EMULATE = r"""
    mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
    sed "s#/usr/libexec/qemu-binfmt/aarch64-binfmt-P#$0/usr/bin/qemu-aarch64-static#
         s/:[A-Z]*\$/:F/" "$0/usr/lib/binfmt.d/qemu-aarch64.conf" >/proc/sys/fs/binfmt_misc/register
    exec "$@"
"""


def plain_image(suite):
    """The variables with which `testhost up` boots that release. It can install sshd."""
    need_root()
    need_program("mmdebstrap")
    folder = CACHE / f"localsalt-testhost-plain-{suite}"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "sources.list").write_text(f"deb {_mirror()} {suite} main\n")
    variables = {
        "TESTHOST_CACHE": str(folder),
        "TESTHOST_SUITE": suite,
        "TESTHOST_BASE": _BASE,
        "TESTHOST_SOURCES": str(folder / "sources.list"),
    }
    subprocess.run([TESTHOST, "build", "openssh-server"], env=os.environ | variables, check=True)
    # Debian 13 mounts a tmpfs there, which would hide the tests' folders.
    mask = folder / "images/current/etc/systemd/system/tmp.mount"
    if not mask.is_symlink():
        mask.symlink_to("/dev/null")
    return variables


def arm64_root():
    """A Debian 12 root. Copy it, and leave this one as it is."""
    need_root()
    root = CACHE / "localsalt-plain-arm64"
    if not root.is_dir():
        partial = root.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        options = ["--mode=root", "--skip=check/qemu", "--arch=arm64", "--variant=apt"]
        options += ["--aptopt=APT::Sandbox::User root", "--dpkgopt=force-unsafe-io"]
        emulated(need_program("mmdebstrap"), *options, "bookworm", partial, _mirror())
        partial.rename(root)
    return root


def emulated(*argv):
    """Run a command as root of a user namespace in which arm64 programs run. Gives its output."""
    once_mapped = ["unshare", "--user", "sh", "-c", 'echo; read -r _; exec "$@"', "sh"]
    apart = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    command = [*once_mapped, *apart, "sh", "-ec", _EMULATE, _qemu(), *argv]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
        process.stdout.readline()
        for name in ("uid_map", "gid_map"):
            Path(f"/proc/{process.pid}/{name}").write_text("0 0 65536")
        output, _ = process.communicate("\n")
    assert process.returncode == 0, output
    return output


def _qemu():
    """Only unpacked: to install it would register handlers for the whole machine."""
    folder = CACHE / "localsalt-qemu-user"
    if not (folder / "unpacked").is_dir():
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["apt-get", "-qq", "download", "qemu-user-static"], cwd=folder, check=True)
        subprocess.run(["dpkg-deb", "-x", max(folder.glob("*.deb")), folder / "new"], check=True)
        (folder / "new").rename(folder / "unpacked")
    return folder / "unpacked"


def _mirror():
    argv = ["apt-get", "indextargets", "--format", "$(REPO_URI)"]
    argv += ["Origin: Debian", "Codename: bookworm"]
    return subprocess.check_output(argv, text=True).split()[0]
