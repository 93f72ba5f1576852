"""What the kernel and blkid know of an image's disk and its partitions."""

from __future__ import annotations

import glob
import os
import re
from typing import NamedTuple

from localsalt.host import commands


class Volume(NamedTuple):
    """A partition, or a whole disk. What it lacks is empty, and a whole disk's number is 0."""

    device: str
    number: int
    fstype: str
    uuid: str
    label: str
    partuuid: str
    partlabel: str
    parttype: str

    @property
    def in_words(self) -> str:
        return f"partition {self.number}" if self.number else "the disk"

    @property
    def names(self) -> dict[str, str]:
        """By tag, as an fstab writes it: `UUID=...`."""
        tags = {"UUID": self.uuid, "LABEL": self.label}
        tags |= {"PARTUUID": self.partuuid, "PARTLABEL": self.partlabel}
        return {tag: value for tag, value in tags.items() if value}


def disk_of(device_number: int) -> str | None:
    """The disk that is this device or holds it, such as /dev/loop0."""
    folder = os.path.realpath(f"/sys/dev/block/{os.major(device_number)}:{os.minor(device_number)}")
    if os.path.exists(f"{folder}/partition"):
        folder = os.path.dirname(folder)
    return f"/dev/{os.path.basename(folder)}" if os.path.exists(folder) else None


def volumes_on(disk: str) -> list[Volume]:
    """The partitions in the order of their numbers, or the disk itself if it has none."""
    found = glob.glob(f"/sys/block/{os.path.basename(disk)}/*/partition")
    devices = [f"/dev/{os.path.basename(os.path.dirname(path))}" for path in found]
    return sorted(map(_probe, devices or [disk]), key=lambda volume: volume.number)


def _probe(device: str) -> Volume:
    said = commands.run(["blkid", "--probe", "--output=udev", device]).stdout
    facts = dict(re.findall(r"(?m)^ID_(\w+)=(.*)$", said))
    keys = ["FS_TYPE", "FS_UUID_ENC", "FS_LABEL_ENC"]
    keys += ["PART_ENTRY_UUID", "PART_ENTRY_NAME", "PART_ENTRY_TYPE"]
    values = (decoded(facts.get(key, "")) for key in keys)
    return Volume(device, int(facts.get("PART_ENTRY_NUMBER", 0)), *values)


def decoded(name: str) -> str:
    """Undo the escapes of udev's names."""
    return re.sub(r"\\x([0-9a-f]{2})", lambda code: chr(int(code[1], 16)), name)
