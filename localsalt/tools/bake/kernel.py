"""The system calls for namespaces, mounts and capabilities, which `os` lacks."""

from __future__ import annotations

import ctypes
import os

from localsalt.core.errors import HostError

READ_ONLY, NO_SETUID, NO_DEVICES, NO_PROGRAMS = 1, 2, 4, 8
_REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 32, 4096, 16384, 1 << 18
_DETACH = 2
_NAMESPACES = {"mount": 0x20000, "uts": 0x4000000, "ipc": 0x8000000, "pid": 0x20000000}
_NEEDS = "make namespaces (a container needs CAP_SYS_ADMIN for that)"
_MOUNT_SETATTR, _HERE, _WHOLE_TREE = 442, -100, 0x8000  # the call has one number on all processors
_DROP_FROM_BOUNDING_SET = 24
_CAPABILITY_VERSION = 0x20080522
# Those that act on files and on the bake's own processes. The rest act on the whole machine.
_KEPT_CAPABILITIES = {
    "chown": 0,
    "dac_override": 1,
    "fowner": 3,
    "fsetid": 4,
    "kill": 5,
    "setgid": 6,
    "setuid": 7,
    "setpcap": 8,
    "linux_immutable": 9,
    "net_bind_service": 10,
    "ipc_lock": 14,
    "sys_chroot": 18,
    "sys_ptrace": 19,
    "sys_resource": 24,
    "audit_write": 29,
    "setfcap": 31,
}
_libc = ctypes.CDLL(None, use_errno=True)


def _check(status: int, action: str) -> None:
    if status:
        raise HostError(f"cannot {action}: {os.strerror(ctypes.get_errno())}")


def unshare() -> None:
    """The next child is process 1. No mount made from now on is seen by anyone else."""
    _check(_libc.unshare(sum(_NAMESPACES.values())), _NEEDS)
    unshare_mounts()


def unshare_mounts() -> None:
    """No mount that this process makes from now on is seen by anyone else, or outlives it."""
    _check(_libc.unshare(_NAMESPACES["mount"]), _NEEDS)
    mount("none", "/", flags=_RECURSIVE | _PRIVATE)


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    names = map(os.fsencode, (source, target, kind))
    _check(_libc.mount(*names, ctypes.c_ulong(flags), os.fsencode(options)), f"mount {target}")


def bind_tree(source: str, target: str) -> None:
    mount(source, target, flags=_BIND | _RECURSIVE)


def bind_read_only(source: str, target: str) -> None:
    try:
        mount(source, target, flags=_BIND)
    except HostError:
        # A user namespace may not uncover what lies under a mount, so those below come along.
        bind_tree(source, target)
        _make_tree_read_only(target)
    else:
        make_read_only(target)


def _make_tree_read_only(target: str) -> None:
    change = (ctypes.c_uint64 * 4)(READ_ONLY)
    call, here, flags, size = map(
        ctypes.c_long, (_MOUNT_SETATTR, _HERE, _WHOLE_TREE, ctypes.sizeof(change))
    )
    status = _libc.syscall(call, here, os.fsencode(target), flags, change, size)
    _check(status, f"make {target} read-only (a user namespace needs Linux 5.12)")


def make_read_only(target: str) -> None:
    """This mount alone, not its file system."""
    had = os.statvfs(target).f_flag & (NO_SETUID | NO_DEVICES | NO_PROGRAMS)
    mount("none", target, flags=_REMOUNT | _BIND | READ_ONLY | had)


def unmount(target: str) -> None:
    _check(_libc.umount2(os.fsencode(target), _DETACH), f"unmount {target}")


def pivot_root(root: str) -> None:
    """Unlike after a chroot, the old root is then nowhere in the namespace."""
    os.chdir(root)
    _check(_libc.pivot_root(b".", b"."), f"make {root} the root")
    unmount(".")
    os.chdir("/")


def drop_capabilities() -> None:
    """For this process and all that it runs: no clock, network settings, modules or mounts."""
    kept = _KEPT_CAPABILITIES.values()
    for number in set(range(64)).difference(kept):
        if _libc.prctl(_DROP_FROM_BOUNDING_SET, ctypes.c_ulong(number), 0, 0, 0):
            is_unknown = ctypes.get_errno() == 22  # EINVAL: newer than this kernel
            _check(not is_unknown, "give up capabilities")
    header, sets = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()
    _check(_libc.capget(header, sets), "read capabilities")
    mask = sets[1] & sum(1 << number for number in kept)
    _check(_libc.capset(header, (ctypes.c_uint32 * 6)(mask, mask)), "give up capabilities")


def look_names_up_in_files() -> None:
    """Our C library is this machine's: it must ask no nscd, and load no module of the image."""
    if configure := getattr(_libc, "__nss_configure_lookup", None):
        for database in (b"passwd", b"group", b"shadow", b"initgroups", b"services"):
            configure(database, b"files")
        configure(b"hosts", b"files dns")
