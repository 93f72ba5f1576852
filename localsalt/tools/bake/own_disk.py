"""Shows an image the disk that it lies on, which its boot loader's tools must read and write."""

from __future__ import annotations

import os
import re

from localsalt.host.mounts import read_mounts
from localsalt.tools.bake import kernel
from localsalt.tools.bake.volumes import Volume, disk_of, volumes_on

ALIAS = "/dev/image"  # for states, which cannot know the number of the loop device
_MADE_OF_A_FILE = re.compile(r"/dev/(loop|nbd)\d+")


def find(root: str) -> tuple[str, str] | None:
    """The disk and the device that `root` is mounted from, if they are the image's alone."""
    mounts = read_mounts()
    top = next((it for it in reversed(mounts) if it.mountpoint == root), None)
    if top is None or (top.root != "/" and top.fstype != "btrfs"):
        return None  # a folder of some larger file system
    disk = _disk_behind(top.device)
    if not disk or not _MADE_OF_A_FILE.fullmatch(disk):
        return None  # a real disk may be the builder's
    if any(it.mountpoint == "/" and _disk_behind(it.device) == disk for it in mounts):
        return None
    return disk, os.path.realpath(top.device)


def _disk_behind(device: str) -> str | None:
    is_device = device.startswith("/dev/") and os.path.exists(device)
    return disk_of(os.stat(device).st_rdev) if is_device else None


def show(disk: str, root_device: str, dev: str, proc: str) -> None:
    """Add the disk and its partitions to the image's `dev`, with the names that udev would give."""
    volumes = volumes_on(disk)
    name, alias = os.path.basename(disk), os.path.basename(ALIAS)
    # GRUB writes an empty menu for a root on a whole loop device, so that gets another name.
    node, link = (alias, name) if root_device == disk else (name, alias)
    _add_node(disk, f"{dev}/{node}")
    os.symlink(node, f"{dev}/{link}")
    for volume in volumes:
        if volume.device != disk:
            _add_node(volume.device, f"{dev}/{os.path.basename(volume.device)}")
        _add_links(volume, dev)
        if volume.device == root_device and volume.uuid:
            _replace_command_line(f"root=UUID={volume.uuid} ro", dev, proc)


def _add_node(device: str, path: str) -> None:
    os.close(os.open(path, os.O_CREAT))
    kernel.bind_read_only(device, path)  # its mode is read-only, and its content is not


def _add_links(volume: Volume, dev: str) -> None:
    """Without them, GRUB names the root by its device."""
    for tag, value in volume.names.items():
        folder = f"{dev}/disk/by-{tag.lower()}"
        link = os.path.join(folder, re.sub(r"[ /\\]", lambda it: f"\\x{ord(it[0]):02x}", value))
        os.makedirs(folder, exist_ok=True)
        if not os.path.lexists(link):
            os.symlink(f"../../{os.path.basename(volume.device)}", link)


def _replace_command_line(line: str, dev: str, proc: str) -> None:
    """kernel-install copies /proc/cmdline into a new kernel's entry, with the builder's root."""
    with open(path := f"{dev}/.cmdline", "w") as stream:
        stream.write(f"{line}\n")
    kernel.bind_read_only(path, f"{proc}/cmdline")
