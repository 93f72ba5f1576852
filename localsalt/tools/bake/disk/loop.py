"""Loop devices that detach themselves when their last user ends, however that happens."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import struct
from collections.abc import Iterator

from localsalt.core.errors import HostError
from localsalt.host import commands

# losetup cannot attach a device that clears itself, so these are the calls of <linux/loop.h>.
_GET_FREE, _CONFIGURE = 0x4C82, 0x4C0A
_CLEARS_ITSELF, _HAS_PARTITIONS = 4, 8
_CONFIG = struct.Struct("=I56xI240x")  # of `struct loop_config`, the file and the flags
_TRIES = 100


@contextlib.contextmanager
def attached(file: int) -> Iterator[str]:
    """The path of a device for an open file. On leaving, all that was written is in the file."""
    try:
        device, held = _attach(file)
    except OSError as error:
        raise HostError(
            f"cannot attach a loop device: {error.strerror}. A disk needs Linux 5.8 and the "
            "machine's own root; in a user namespace, bake a folder"
        ) from None
    try:
        _add_partitions(device)
        yield device
        os.close(os.open(device, os.O_RDONLY | os.O_EXCL))  # it fails if a part is still mounted
        os.fsync(held)
    finally:
        os.close(held)


def _attach(file: int) -> tuple[str, int]:
    config = _CONFIG.pack(file, _CLEARS_ITSELF | _HAS_PARTITIONS)
    with open("/dev/loop-control", "rb") as control:
        for _ in range(_TRIES):
            device = f"/dev/loop{fcntl.ioctl(control, _GET_FREE)}"
            held = os.open(device, os.O_RDWR)
            try:
                fcntl.ioctl(held, _CONFIGURE, config)
            except OSError as error:
                os.close(held)
                if error.errno != errno.EBUSY:  # which means that another program took it first
                    raise
            else:
                return device, held
    raise OSError(errno.EBUSY, os.strerror(errno.EBUSY))


def _add_partitions(device: str) -> None:
    """Not every kernel reads partition tables itself."""
    # It fails if there is no table, or the kernel has read it. `--update` would stop at a gap.
    commands.run(["partx", "--add", device])
    name = os.path.basename(device)
    for part in os.listdir(f"/sys/block/{name}"):
        if part.startswith(name) and not os.path.exists(f"/dev/{part}"):
            raise HostError(f"/dev/{part} did not appear; a container needs the machine's /dev")
