"""`partition.*`, on image files."""

import json
import subprocess

import pytest

from tests.support.needs import need_program


@pytest.fixture
def disk(site):
    need_program("parted")
    path = site.work / "disk.img"
    with open(path, "wb") as stream:
        stream.truncate(16 << 20)
    return path


def table(disk):
    listed = subprocess.check_output([need_program("sfdisk"), "--json", disk])
    return json.loads(listed)["partitiontable"]


def test_a_gpt_disk_is_laid_out(site, disk):
    assert site.function("partition.list", disk)["partitions"] == {}
    site.function("partition.mklabel", disk, "gpt")
    site.function("partition.mkpart", disk, "primary", "ext4", "1MiB", "5MiB")
    site.function("partition.name", disk, 1, "till data")
    site.function("partition.set", disk, 1, "lvm", True)
    site.function("partition.disk_toggle", disk, "pmbr_boot")
    (made,) = table(disk)["partitions"]
    assert (made["start"], made["size"], made["name"]) == (2048, 8192, "till data")

    listed = site.function("partition.list", disk, unit="MiB")
    assert (listed["info"]["partition table"], listed["info"]["disk flags"]) == ("gpt", "pmbr_boot")
    shown = listed["partitions"]["1"]
    assert (shown["size"], shown["name"], shown["flags"]) == ("4.00MiB", "till data", "lvm")
    assert site.function("partition.align_check", disk, "optimal", 1) == ["1 aligned"]
    site.function("partition.rm", disk, 1, force=True)
    assert "partitions" not in table(disk)


def test_the_types_of_an_msdos_disk(site, disk):
    site.function("partition.mklabel", disk, "msdos")
    site.function("partition.mkpart", disk, "primary", start="63s", end="-1s")
    site.function("partition.set_id", disk, 1, "8e")
    assert site.function("partition.get_id", disk, 1) == ["8e"]
    assert site.function("partition.system_types")["8e"] == "Linux LVM"
    assert site.function("partition.align_check", disk, "optimal", 1) == ["1 not aligned"]


def test_nothing_touches_a_partition_without_force(site, disk):
    site.function("partition.mklabel", disk, "gpt")
    site.function("partition.mkpart", disk, "primary", start="1MiB", end="5MiB")
    before = disk.read_bytes()
    for (function, *words), said in {
        ("mklabel", "msdos"): "holds a gpt partition table; set force",
        ("mklabel", "msdos", "force='False'"): "set force",
        ("mkfs", "ext4"): "set force",
        ("rm", 1): "set force",
        ("mkpart", "primary", "start=2MiB", "end=9MiB"): "closest location",
        ("mkpart", "primary", "start=6MiB", "end=9MiB rm 1"): "not a valid end",
        ("name", 1, "a' rm '1"): "not a valid name",
        ("toggle", 1, "lvm rm 1"): "not a valid flag",
    }.items():
        refused = site.call(f"partition.{function}", disk, *words)
        assert refused.status and said in refused.output, refused.output
    assert disk.read_bytes() == before


def test_a_file_system_on_the_whole_disk_gives_way_only_to_force(site, disk):
    site.function("partition.mkfs", disk, "linux-swap")
    before = disk.read_bytes()
    assert "holds swap; set force" in site.call("partition.mklabel", disk, "gpt").output
    added = site.call("partition.mkpart", disk, "primary", "start=1MiB", "end=5MiB")
    assert "holds swap, and no partition table" in added.output
    assert disk.read_bytes() == before
    site.function("partition.mklabel", disk, "gpt", force=True)
    assert table(disk)["label"] == "gpt"
