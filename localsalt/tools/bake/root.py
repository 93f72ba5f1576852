"""Checks an image's root, and mounts in it what programs expect."""

from __future__ import annotations

import contextlib
import os

from localsalt.core.errors import HostError, Location, UsageError
from localsalt.host.grains.image import machine_of
from localsalt.host.mounts import read_mounts
from localsalt.tools.bake import kernel, own_disk

STAGE = "/run/localsalt-bake"  # in the image, in memory: all that the bake itself needs and keeps
_MOST_LINKS = 40
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_LINKS = {"fd": "/proc/self/fd", "ptmx": "pts/ptmx", "stdin": "fd/0", "stdout": "fd/1"}
_LINKS |= {"stderr": "fd/2"}
_KERNEL_SETTINGS = ("sys", "sysrq-trigger", "irq", "bus", "fs", "acpi", "scsi", "driver", "mtrr")
_SYSTEM_FOLDERS = ("/etc", "/usr", "/var")
_PLAIN = kernel.NO_SETUID | kernel.NO_DEVICES


def resolve(root: str, path: str) -> str:
    """Where `path` leads for a process whose root is `root`, as this machine names it."""
    done: list[str] = []
    todo, links = path.split("/"), 0
    while todo:
        part = todo.pop(0)
        if part == "..":
            del done[-1:]
        elif part in ("", "."):
            continue
        elif os.path.islink(here := os.path.join(root, *done, part)):
            if (links := links + 1) > _MOST_LINKS:
                raise HostError(f"{path} in {root} is a loop of symlinks")
            target = os.readlink(here)
            done, todo = [] if target.startswith("/") else done, target.split("/") + todo
        else:
            done.append(part)
    return os.path.join(root, *done)


def checked(given: str, shown_as: str | None = None) -> str:
    """The real path of a root that is safe to bake. Errors name `shown_as`, if it is given."""
    root, where = os.path.realpath(given), Location(shown_as or given)
    if not given or not os.path.isdir(root):
        is_there = os.path.exists(root)
        cause = "mount it, and name that folder" if is_there else "no such folder or disk"
        raise UsageError(f"this is no root file system: {cause}", where)
    if os.path.samefile(root, "/"):
        raise UsageError("this is the running system; `localsalt apply` converges that", where)
    for path in ("/bin/sh", "/etc/passwd"):
        if not os.path.isfile(resolve(root, path)):
            raise UsageError(f"this is no root file system: it has no {path}", where)
    for path in _SYSTEM_FOLDERS:
        with contextlib.suppress(OSError):
            if os.path.samefile(resolve(root, path), path):
                raise UsageError(f"its {path} is this machine's own", where)
    if _is_for_an_unknown_processor(resolve(root, "/bin/sh")):
        raise UsageError("its /bin/sh is for a processor that no grain can name", where)
    if os.geteuid():
        raise UsageError("baking needs root, or `unshare --map-auto --map-root-user` before it")
    return root


def _is_for_an_unknown_processor(program: str) -> bool:
    """And not for ours, which `uname` can name."""
    with open(program, "rb") as theirs, open("/proc/self/exe", "rb") as ours:
        header, own = theirs.read(20), ours.read(20)
    return header[:4] == own[:4] and header[18:] != own[18:] and not machine_of(program)


def mount_all(root: str, dry: bool) -> None:
    """In a mount namespace of our own. Other mounts below the root are parts of the image."""
    disk = None if dry else own_disk.find(root)
    kernel.bind_tree(root, root)
    is_overlaid = dry and _overlay(root)
    for name in ("proc", "sys", "dev", "run"):
        point = resolve(root, name)
        if os.path.realpath(point) == root:
            raise HostError(f"/{name} in {root} is a link to the root itself")
        if is_overlaid or not dry:
            os.makedirs(point, 0o755, exist_ok=True)
    if dry and not is_overlaid:
        for point in [root, *_mounts_below(root)]:
            kernel.make_read_only(point)
        kernel.mount("tmpfs", resolve(root, "tmp"), "tmpfs", _PLAIN)
    _mount_kernel(resolve(root, "proc"), resolve(root, "sys"))
    _mount_devices(resolve(root, "dev"))
    if disk:
        own_disk.show(*disk, resolve(root, "dev"), resolve(root, "proc"))
    kernel.mount("tmpfs", resolve(root, "run"), "tmpfs", _PLAIN, "mode=755")
    _make_folder(resolve(root, "run/lock"), 0o1777)
    _make_folder(resolve(root, STAGE), 0o755)


def _make_folder(path: str, mode: int) -> None:
    os.mkdir(path)
    os.chmod(path, mode)


def _mounts_below(root: str) -> list[str]:
    points = (mount.mountpoint for mount in read_mounts())
    below = (point for point in points if point.startswith(f"{root}/"))
    return [point for point in dict.fromkeys(below) if os.path.exists(point)]


def _overlay(root: str) -> bool:
    """Lets a dry run refresh package lists, in memory. Not every root can have one."""
    if _mounts_below(root):
        return False
    lower = os.open(root, os.O_PATH)
    kernel.mount("tmpfs", root, "tmpfs")
    os.chdir(root)
    try:
        _make_folder("upper", 0o755)
        _make_folder("work", 0o700)
        options = f"lowerdir=/proc/self/fd/{lower},upperdir=upper,workdir=work"
        kernel.mount("overlay", root, "overlay", options=options)
    except HostError:
        kernel.unmount(root)
        return False
    finally:
        os.chdir("/")
        os.close(lower)
    return True


def _mount_kernel(proc: str, sys: str) -> None:
    kernel.mount("proc", proc, "proc", _PLAIN | kernel.NO_PROGRAMS)
    for name in _KERNEL_SETTINGS:
        if os.path.exists(path := os.path.join(proc, name)):
            kernel.bind_read_only(path, path)
    kernel.bind_read_only("/sys", sys)
    if os.path.isdir(firmware := f"{sys}/firmware"):  # boot loaders would install for the builder's
        kernel.mount("tmpfs", firmware, "tmpfs", _PLAIN | kernel.READ_ONLY, "mode=755")


def _mount_devices(dev: str) -> None:
    """No disk, console or clock. The nodes are this machine's, so their modes are read-only."""
    kernel.mount("tmpfs", dev, "tmpfs", kernel.NO_SETUID, "mode=755")
    for name in _DEVICES:
        if os.path.exists(f"/dev/{name}"):
            os.close(os.open(f"{dev}/{name}", os.O_CREAT))
            kernel.bind_read_only(f"/dev/{name}", f"{dev}/{name}")
    for name, target in _LINKS.items():
        os.symlink(target, f"{dev}/{name}")
    _make_folder(f"{dev}/shm", 0o1777)
    _make_folder(f"{dev}/pts", 0o755)
    kernel.mount("devpts", f"{dev}/pts", "devpts", options="newinstance,ptmxmode=666,mode=620")
