"""Leaves an image's boot menu with its kernels, and with no device of the building machine."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator

from localsalt.host import commands, files
from localsalt.tools.bake.own_disk import ALIAS

_GRUB = "/boot/grub/grub.cfg"
_MENUS = (_GRUB, "/boot/grub2/grub.cfg", "/boot/loader/entries/*.conf")


def kernels() -> set[str]:
    return {os.path.basename(path) for path in glob.glob("/boot/vmlinu[xz]-*")}


def settle(kernels_before: set[str]) -> Iterator[str]:
    """Inside the image, once the states have run."""
    if not os.path.exists(ALIAS):
        return
    # A kernel's package skips update-grub wherever systemd sees a container.
    if _is_outdated(kernels_before) and commands.which("update-grub"):
        commands.check(["update-grub"])
        yield "Ran update-grub, since the kernels have changed"
    for path in (path for pattern in _MENUS for path in glob.glob(pattern)):
        text = files.read_text(path) or ""
        mended = re.sub(r"(?<=\broot=)/dev/\w+", lambda device: _lasting_name(device[0]), text)
        if mended != text:
            files.write(path, mended)
            yield f"Named the root by its id in {path}"


def _is_outdated(kernels_before: set[str]) -> bool:
    menu, now = files.read_text(_GRUB), kernels()
    if menu is None:
        return False
    listed = set(re.findall(r"vmlinu[xz]-\S+", menu))
    return bool((now - kernels_before - listed) or ((kernels_before - now) & listed))


def _lasting_name(device: str) -> str:
    """A kernel finds a PARTUUID by itself, and a UUID only with an initrd."""
    for tag in ("PARTUUID", "UUID"):
        for link in glob.glob(f"/dev/disk/by-{tag.lower()}/*"):
            if os.path.realpath(link) == os.path.realpath(device):
                return f"{tag}={os.path.basename(link)}"
    return device
