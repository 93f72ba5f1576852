"""Makes a partition and its file system larger. The partitions behind it move."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from localsalt.core.config.settings import parse_size
from localsalt.core.errors import HostError, UsageError
from localsalt.host import commands
from localsalt.tools.bake.disk.image_file import path_of, run_on, unnamed_file
from localsalt.tools.bake.volumes import Volume

_SECTOR, _MIB = 512, 1 << 20
_EXT = ("ext2", "ext3", "ext4")
_WHILE_MOUNTED = {"xfs": ["xfs_growfs"], "btrfs": ["btrfs", "filesystem", "resize", "max"]}
_ROW = re.compile(r"(?m)^\S*?(\d+) : start= *(\d+), size= *(\d+), type=([\w-]+)")
_CONTAINERS = ("5", "f", "85")  # the types of an MBR's extended partition
_BIOS_BOOT = "21686148-6449-6E6F-744E-656564454649"
_BOOT_FLAG = 446  # its place in the MBR; some firmware wants it on a GPT disk too
_MOST_FOR_MBR = 2**32 * _SECTOR


def parse(given: Sequence[str]) -> dict[str, int]:
    """By folder, the bytes to add, from `2G` or `/boot=500M`. Whole MiB keep all aligned."""
    wanted = {}
    for text in given:
        folder, _, size = text.rpartition("=")
        folder = os.path.normpath(folder or "/")
        if folder in wanted:
            raise UsageError(f"--grow names {folder} twice")
        try:
            # As in qemu-img, a bare letter is a power of 1024.
            added = parse_size(re.sub(r"(?i)(?<=\d)([KMG])$", r"\1iB", size.removeprefix("+")))
        except ValueError:
            raise UsageError(f"--grow: {text!r} is not a size such as 2G or /boot=500M") from None
        wanted[folder] = -(-added // _MIB) * _MIB
    return wanted


def check(volume: Volume) -> None:
    if volume.fstype not in (*_EXT, *_WHILE_MOUNTED):
        kind = volume.fstype or "empty"
        raise UsageError(f"{volume.in_words} is {kind}; only ext2 to ext4, XFS and Btrfs can grow")


def grow_partition(file: int, number: int, added: int, scratch: str) -> None:
    """In a raw disk that is not attached. `scratch` is a folder with room for what must move."""
    size = os.fstat(file).st_size
    if not number:
        os.ftruncate(file, size + added)
        return
    table = run_on(["sfdisk", "--dump", path_of(file)], file)
    if "label: dos" in table and size + added > _MOST_FOR_MBR:
        raise UsageError("a disk with an MBR cannot be larger than 2 TiB")
    end = next(int(it[2]) + int(it[3]) for it in _ROW.finditer(table) if int(it[1]) == number)
    table = _ROW.sub(lambda row: _new_row(row, end, added // _SECTOR), table)
    table = re.sub(r"(?m)^last-lba:.*\n", "", table)
    flag = os.pread(file, 1, _BOOT_FLAG)
    _insert(file, end * _SECTOR, added, scratch)
    options = ["--no-reread", "--no-tell-kernel", "--wipe=never", "--wipe-partitions=never"]
    run_on(["sfdisk", *options, path_of(file)], file, stdin=table)
    os.pwrite(file, flag, _BOOT_FLAG)


def _new_row(row: re.Match[str], end: int, added: int) -> str:
    """The start of a partition's row, once `added` sectors are inserted at `end`."""
    number, start, size, kind = int(row[1]), int(row[2]), int(row[3]), row[4]
    if start >= end and kind == _BIOS_BOOT:
        raise UsageError(f"partition {number} would have to move, and GRUB would not find it")
    if start >= end:
        start += added
    elif start + size == end or (kind in _CONTAINERS and start + size > end):
        size += added
    return f"{row[0].partition(' : ')[0]} : start={start}, size={size}, type={kind}"


def _insert(file: int, place: int, added: int, scratch: str) -> None:
    """Put a hole of `added` bytes at `place`."""
    size = os.fstat(file).st_size
    dd = ["dd", "bs=1M", "conv=sparse,notrunc", "iflag=skip_bytes", "oflag=seek_bytes"]
    with unnamed_file(scratch) as tail:
        ours, theirs = path_of(file), path_of(tail)
        run_on([*dd, f"if={ours}", f"of={theirs}", f"skip={place}"], file, tail)
        os.ftruncate(file, place)
        os.ftruncate(file, size + added)
        run_on([*dd, f"if={theirs}", f"of={ours}", f"seek={place + added}"], file, tail)


def grow_unmounted(volume: Volume) -> None:
    """Fill the partition, if the file system is of a kind that does so before it is mounted."""
    if volume.fstype in _EXT:
        checked = commands.run(["e2fsck", "-f", "-p", volume.device], dies_with_us=True)
        if checked.retcode > 1:  # 1 says that it has mended something
            said = (checked.stderr + checked.stdout).strip()
            raise HostError(f"{volume.in_words} cannot grow: {said}")
        run_on(["resize2fs", volume.device])


def grow_mounted(volume: Volume, point: str) -> None:
    if volume.fstype in _WHILE_MOUNTED:
        run_on([*_WHILE_MOUNTED[volume.fstype], point])
