"""The files from which the managers set the network up, whatever writes or removes them.

They are small, so they all go in the network's one entry of the journal: an entry for each would
cost a wait for the disk.
"""

from __future__ import annotations

import contextlib
import glob
import os
import re
import stat
from typing import NamedTuple

from localsalt.host import files

RESOLV_CONF = "/etc/resolv.conf"
# A package brings these. One that the revision has installed stays, and so must its file.
_OF_PACKAGES = (
    "/etc/network/interfaces",
    "/etc/systemd/networkd.conf",
    "/etc/systemd/resolved.conf",
    "/etc/NetworkManager/NetworkManager.conf",
    "/etc/dhcp/dhclient.conf",
    "/etc/dhcpcd.conf",
    "/etc/sysconfig/network",
)
_PATTERNS = (
    "/etc/network/interfaces.d/*",
    "/etc/systemd/networkd.conf.d/*",
    "/etc/systemd/resolved.conf.d/*",
    "/etc/NetworkManager/conf.d/*",
    "/etc/sysconfig/network-scripts/ifcfg-*",
    "/etc/sysconfig/network-scripts/route*-*",
    "/etc/sysconfig/network-scripts/rule*-*",
    "/etc/wpa_supplicant/*.conf",
    "/etc/netplan/*",
    *(
        f"/{top}/{pattern}"
        for top in ("etc", "run")
        for pattern in (
            "systemd/network/*",
            "systemd/network/*.d/*",
            "NetworkManager/system-connections/*",
        )
    ),
)
_LARGEST = 1 << 20


class File(NamedTuple):
    """A file or a symbolic link."""

    text: str  # or the link's target
    mode: int
    uid: int
    gid: int

    @property
    def is_a_link(self) -> bool:
        return stat.S_ISLNK(self.mode)

    @property
    def is_a_note(self) -> bool:
        """Whether NetworkManager wrote it only to describe a link that another program runs."""
        return bool(re.search(r"^\[\.nmmeta\]\n(.+\n)*(external|volatile)=true", self.text, re.M))


def read_files() -> dict[str, File]:
    paths = [*_OF_PACKAGES, *(path for pattern in _PATTERNS for path in glob.glob(pattern))]
    return {path: file for path in paths if (file := read_file(path))}


def read_resolver() -> dict[str, File]:
    """/etc/resolv.conf, and the file that it links to."""
    paths = dict.fromkeys([RESOLV_CONF, os.path.realpath(RESOLV_CONF)])
    return {path: file for path in paths if (file := read_file(path))}


def read_file(path: str) -> File | None:
    with contextlib.suppress(OSError):
        status = os.lstat(path)
        owner = (status.st_mode, status.st_uid, status.st_gid)
        if stat.S_ISLNK(status.st_mode):
            return File(os.readlink(path), *owner)
        if stat.S_ISREG(status.st_mode) and status.st_size <= _LARGEST:
            with open(path, "rb") as stream:
                return File(stream.read().decode(errors="surrogateescape"), *owner)
    return None


def changed(saved: dict[str, File], now: dict[str, File], is_same_boot: bool) -> list[str]:
    """The paths to put back. What was in /run belonged to its own boot."""
    found = []
    for path in sorted({*saved, *now}):
        versions = [it for it in (saved.get(path), now.get(path)) if it]
        is_passing = path.startswith("/run/") and (
            not is_same_boot or any(it.is_a_note for it in versions)
        )
        is_installed = path in _OF_PACKAGES and path not in saved
        if saved.get(path) != now.get(path) and not (is_passing or is_installed):
            found.append(path)
    return found


def put_back(path: str, saved: File | None) -> None:
    if saved is None:
        files.remove(path)
        return
    files.make_folders(os.path.dirname(path))
    if saved.is_a_link:
        files.symlink(path, saved.text)
    else:
        attributes = files.Attributes(saved.uid, saved.gid, stat.S_IMODE(saved.mode))
        content = saved.text.encode(errors="surrogateescape")
        files.write(path, content, attributes, follow_symlinks=False)
