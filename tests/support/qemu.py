"""A Debian root, and a virtual machine with no network card that boots it."""

import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

from tests.support.needs import need_program

_VIRTIO = ["-device", "virtio-blk-pci,drive=disk"]


def bootstrap(root):
    """Make a Debian 12 root with systemd and a kernel. It needs a Debian mirror."""
    if made := os.environ.get("LOCALSALT_TEST_DEBIAN_ROOT"):  # to save two minutes
        subprocess.run(["cp", "-a", made, root], check=True)
        return
    _mmdebstrap(root)


def root_with(packages):
    """A root that also has these packages. It is made once, so copy it before you change it."""
    digest = hashlib.sha256(" ".join(packages).encode()).hexdigest()[:12]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    kept = cache / f"localsalt-root-{digest}"
    if not kept.exists():
        cache.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as work:
            _mmdebstrap(Path(work, "root"), *packages)
            Path(work, "root").rename(kept)
    return kept


def _mmdebstrap(root, *extra):
    own = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    packages = ",".join(["systemd", "systemd-sysv", "udev", "linux-image-cloud-amd64", *extra])
    options = ["--mode=root", "--variant=minbase", "--dpkgopt=force-unsafe-io"]
    options += ['--aptopt=APT::Sandbox::User "root"', f"--include={packages}", "bookworm", root]
    subprocess.run([*own, need_program("mmdebstrap"), *options], check=True)


def make_disk(root, disk):
    subprocess.run([need_program("mkfs.ext4"), "-q", "-d", root, disk, "2G"], check=True)


def qemu_command(root, disk, second_port, initrd=True, kernel_options=()):
    """Boots `disk` with the kernel of `root`, and exits when the guest reboots or powers off.

    The console is appended to the file `console_of(disk)`. `second_port` is the character device
    behind /dev/ttyS1. Without `initrd` the boot is faster; the disk is then NVMe, whose driver is
    built into the kernel.
    """
    (kernel,), (ramdisk,) = root.glob("boot/vmlinuz-*"), root.glob("boot/initrd.img-*")
    argv = [*_without_a_controller(disk, second_port), "-kernel", kernel]
    if initrd:
        device = "/dev/vda"
        argv += ["-initrd", ramdisk, *_VIRTIO]
    else:
        device = "/dev/nvme0n1"
        argv += ["-device", "nvme,drive=disk,serial=root"]
    options = [f"root={device}", "rootwait", "rw", "console=ttyS0", "panic=1", *kernel_options]
    return [*argv, "-append", " ".join(options)]


def bios_command(disk, second_port):
    """As `qemu_command`, but the disk's own boot loader chooses the kernel and its options."""
    return [*_without_a_controller(disk, second_port), *_VIRTIO]


def _without_a_controller(disk, second_port):
    argv = [need_program("qemu-system-x86_64"), "-accel", "tcg", "-nic", "none", "-m", "768"]
    argv += ["-display", "none", "-no-reboot"]
    argv += ["-drive", f"file={disk},format=raw,if=none,id=disk,cache=unsafe"]
    argv += ["-chardev", f"file,id=console,append=on,path={console_of(disk)}"]
    argv += ["-chardev", f"{second_port},id=second"]
    return [*argv, "-serial", "chardev:console", "-serial", "chardev:second"]


def console_of(disk):
    return disk.with_suffix(".console")
