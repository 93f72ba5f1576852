"""Finds which partition of a disk is its root, and where the others belong."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from localsalt.core.errors import HostError, UsageError
from localsalt.modules.mount.table import Entry, entries
from localsalt.tools.bake import kernel
from localsalt.tools.bake.root import resolve
from localsalt.tools.bake.volumes import Volume, decoded

_FOR_A_ROOT = ("ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs")
_CLOSED = {"LVM2_member": "LVM", "crypto_LUKS": "encrypted", "linux_raid_member": "RAID"}
NEEDED = ("/", "/boot", "/usr", "/var")  # no bake makes sense without them
_FIRST_DISK = re.compile(r"/dev/(?:(?:[shv]|xv)da|nvme0n1p|mmcblk0p)(\d+)")
_KEPT_OPTIONS = ("subvol=", "subvolid=", "compress")
_EXTENDED_BOOT = ("bc13c2ff-59e6-4262-a352-b275fd6f7172", "0xea")
_EFI = ("c12a7328-f81f-11d2-ba4b-00a0c93ec93b", "0xef")


class Place(NamedTuple):
    """A volume, and the folder where the booted system has it. None is on some other disk."""

    folder: str
    volume: Volume | None
    options: Sequence[str] = ()


def find(volumes: list[Volume], point: str, root_number: int | None) -> list[Place]:
    """The root first, and every folder before those below it. `point` is free to mount on."""
    root = _find_root(volumes, point, root_number)
    with mounted(root, point, kernel.READ_ONLY):
        places = {"/": root}
        for entry in entries(resolve(point, "/etc/fstab")):
            if place := _place_of(entry, volumes):
                places.setdefault(place.folder, place)
        used = {place.volume for place in places.values()}
        for volume in sorted(set(volumes) - used, key=lambda it: it.parttype in _EFI):
            folders = (it for it in _folders_by_type(volume) if it not in places)
            if folder := next((it for it in folders if _is_empty(resolve(point, it))), None):
                places[folder] = Place(folder, volume)
    return sorted(places.values(), key=lambda place: place.folder)


@contextlib.contextmanager
def mounted(place: Place, point: str, flags: int = 0) -> Iterator[None]:
    assert place.volume
    # The builder may run on a clone of this very image.
    options = [*place.options, *(["nouuid"] if place.volume.fstype == "xfs" else [])]
    kernel.mount(place.volume.device, point, place.volume.fstype, flags, ",".join(options))
    try:
        yield
    finally:
        kernel.unmount(point)


def _find_root(volumes: list[Volume], point: str, number: int | None) -> Place:
    roots, notes = [], []
    for volume in (it for it in volumes if number in (None, it.number)):
        if volume.fstype in _CLOSED:
            notes.append(f"{volume.in_words} is {_CLOSED[volume.fstype]}, which no bake opens")
        elif volume.fstype in _FOR_A_ROOT:
            try:
                roots += _roots_in(volume, point)
            except HostError as error:
                cause = str(error).rpartition(": ")[2]
                notes.append(f"{volume.in_words} ({volume.fstype}) does not mount: {cause}")
    if not roots:
        where = "this disk" if number is None else f"partition {number}"
        raise UsageError("; ".join([f"found no root file system on {where}", *notes]))
    if len(roots) > 1:
        numbers = " and ".join(str(root.volume.number) for root in roots if root.volume)
        raise UsageError(f"partitions {numbers} each hold a root; choose with --root-partition")
    return roots[0]


def _roots_in(volume: Volume, point: str) -> list[Place]:
    with mounted(Place("/", volume), point, kernel.READ_ONLY):
        if _is_root(point):
            return [Place("/", volume)]
        for name in ("@", "@rootfs", "root") if volume.fstype == "btrfs" else ():
            if _is_root(resolve(point, name)):
                return [Place("/", volume, [f"subvol={name}"])]
    return []


def _is_root(folder: str) -> bool:
    has_users = os.path.isfile(resolve(folder, "/etc/passwd"))
    return has_users and os.path.isdir(resolve(folder, "/usr"))


def _place_of(entry: Entry, volumes: list[Volume]) -> Place | None:
    """None if the entry is not for a file system on a partition."""
    is_on_disk = entry.device.startswith(("/dev/", "UUID=", "LABEL=", "PARTUUID=", "PARTLABEL="))
    if not is_on_disk or not entry.name.startswith("/") or entry.fstype == "swap":
        return None
    folder = os.path.normpath(entry.name)
    if folder == "/":
        return None  # it has been found by its content
    volume = next((it for it in volumes if _is_named(it, entry.device)), None)
    if volume is None and "noauto" in entry.options:
        return None
    if volume is None and folder in NEEDED:
        raise UsageError(f"its fstab has {folder} on {entry.device}, which is not on this disk")
    return Place(folder, volume, [it for it in entry.options if it.startswith(_KEPT_OPTIONS)])


def _is_named(volume: Volume, device: str) -> bool:
    if numbered := _FIRST_DISK.fullmatch(device):
        return volume.number == int(numbered[1])
    if linked := re.fullmatch(r"/dev/disk/by-(\w+)/(.+)", device):
        tag, value = linked[1].upper(), decoded(linked[2])
    else:
        tag, _, value = device.partition("=")
    return tag in volume.names and volume.names[tag].lower() == value.strip("\"'").lower()


def _folders_by_type(volume: Volume) -> tuple[str, ...]:
    """Where systemd would mount a partition that the fstab leaves out."""
    if volume.parttype in _EXTENDED_BOOT:
        return ("/boot",)
    return ("/boot/efi", "/efi", "/boot") if volume.parttype in _EFI else ()


def _is_empty(folder: str) -> bool:
    return os.path.isdir(folder) and not os.listdir(folder)
