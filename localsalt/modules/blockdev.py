"""Makes file systems, on block devices or in image files."""

from __future__ import annotations

import os
from typing import NamedTuple

from localsalt.core.context import Context
from localsalt.core.errors import CommandError, HostError, UsageError
from localsalt.core.registry import function
from localsalt.host import commands
from localsalt.modules import _lines

_NOTHING_FOUND = 2  # a status of blkid
# By kind of file system, what mkfs calls each setting.
_FLAGS = {
    "ext": {"force": "-F", "inode_size": "-i {}", "lazy_itable_init": "-E lazy_itable_init={}"},
    "xfs": {"force": "-f", "inode_size": "-i size={}"},
    "btrfs": {"force": "-f"},
    "vfat": {"force": "-I", "fat": "-F {}"},
}


class Layout(NamedTuple):
    """Which file system is made.

    Arguments:
        fs_type: The type of the file system, such as `xfs` or `vfat`.
        force: Destroy another file system or a partition table. Otherwise one fails the state.
        inode_size: On ext, the bytes for each inode. On xfs, the size of an inode.
        lazy_itable_init: On ext, 1 leaves the inode tables for the kernel to clear.
        fat: On vfat, the size of the table's entries: 12, 16 or 32.
    """

    fs_type: str = "ext4"
    force: bool = False
    inode_size: int | None = None
    lazy_itable_init: int | None = None
    fat: int | None = None

    @property
    def probed_type(self) -> str:
        """As blkid names it."""
        return "vfat" if self.fs_type in ("fat", "msdos") else self.fs_type

    def command(self) -> list[str]:
        flags = _FLAGS.get(self.probed_type.rstrip("234"), {})
        words = [flags["force"]] if self.force and "force" in flags else []
        for key in ("inode_size", "lazy_itable_init", "fat"):
            if (value := getattr(self, key)) is None:
                continue
            if key not in flags:
                raise UsageError(f"{self.fs_type} has no setting {key}")
            if not isinstance(value, int) and not str(value).isdecimal():
                raise UsageError(f"{key} is a number, not {value!r}")
            words += flags[key].format(int(value)).split()
        return [f"mkfs.{_lines.word('fs_type', self.fs_type, '/')}", *words]


def contents(device: str) -> str:
    """The type of its file system or partition table, read afresh; empty if it has none."""
    path = os.path.abspath(device)
    os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))  # blkid calls what it cannot read empty
    done = commands.run(["blkid", "--probe", "--output=export", path])
    if done.retcode not in (0, _NOTHING_FOUND):
        raise CommandError(f"cannot tell what is on {device}: {done.stderr.strip()}")
    tags = dict(line.partition("=")[::2] for line in done.stdout.splitlines())
    return tags.get("TYPE") or (f"a {tags['PTTYPE']} partition table" if "PTTYPE" in tags else "")


def refuse_to_overwrite(device: str, found: str, layout: Layout) -> None:
    if found and not layout.force:
        raise HostError(f"{device} holds {found}; set force to destroy it")


@function
def format_(ctx: Context, device: str, layout: Layout) -> bool:
    """Make a file system. The arguments are those of the state blockdev.formatted."""
    refuse_to_overwrite(device, contents(device), layout)
    commands.check([*layout.command(), os.path.abspath(device)])
    ctx.forget_facts()
    return True
