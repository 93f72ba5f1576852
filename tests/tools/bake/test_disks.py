"""Baking disks. They are files of the test's own, and a bake changes nothing outside its image."""

import json
import re
import signal
import subprocess
from pathlib import Path

import pytest

from localsalt.core.errors import UsageError
from localsalt.tools.bake.disk import growing, loop
from localsalt.tools.bake.disk.working_copy import WorkingCopy
from localsalt.tools.bake.options import Options
from tests.support.disk_images import (
    MIB,
    as_raw,
    file_system,
    make_disk,
    partitions,
    read_file,
    sh,
    tiny_root,
    write_files,
)
from tests.support.host import wait_for
from tests.support.needs import need_program, need_root
from tests.support.target import BIN

ONE_PARTITION = "label: dos\nlabel-id: 0x0badcafe\n,,L,*\n"
WRITES = "/etc/motd: {file.managed: [contents: baked]}"


@pytest.fixture(autouse=True)
def _as_root():
    need_root()


def command(top, disk, states, *options):
    repo = write_files(top / "repo", {"top.sls": "base: {'*': [main]}", "main.sls": states})
    return ["unshare", "--net", BIN / "localsalt", "bake", disk, repo, *options]


def bake(top, disk, states, *options, status=0):
    argv = command(top, disk, states, "--json", *options)
    done = subprocess.run(argv, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout) if done.stdout else done.stderr


def plain_disk(top, files=None, programs=()):
    root = tiny_root(top / "root", files, programs)
    (top / "disks").mkdir()
    return make_disk(top / "disks/disk.img", 16, ONE_PARTITION, {1: ("root", root)})


def loops_on(folder):
    listed = sh("losetup", "--list", "--output=NAME,BACK-FILE").splitlines()
    return [line.split()[0] for line in listed if f"{folder}/" in line]


def size_of_file_system(disk, number):
    sh("e2fsck", "-fn", file_system(disk, number))
    header = sh("dumpe2fs", "-h", file_system(disk, number))
    count, size = (re.search(rf"Block {word}: +(\d+)", header)[1] for word in ("count", "size"))
    return int(count) * int(size)


def test_a_gpt_qcow2_is_grown_and_baked_into_a_copy(tmp_path):
    fstab = 'LABEL=root / ext4 rw\nPARTLABEL="efi" /boot/efi auto rw\nLABEL=my\\040boot /boot ext4'
    fstab += "\n/dev/vdb1 /data ext4 nofail\n/dev/sr0 /cdrom iso9660 noauto\ntmpfs /tmp tmpfs rw\n"
    contents = {
        2: ("efi", write_files(tmp_path / "efi", {"old": "of efi"})),
        3: ("my boot", write_files(tmp_path / "boot", {"old": "of boot"})),
        1: ("root", tiny_root(tmp_path / "root", {"etc/fstab": fstab})),
    }
    table = """label: gpt
        p14: start=1MiB, size=1MiB, type=21686148-6449-6E6F-744E-656564454649
        p2: start=2MiB, size=4MiB, type=uefi, name=efi
        p3: start=6MiB, size=4MiB, attrs=LegacyBIOSBootable
        p1: start=10MiB, size=12MiB
    """
    raw = make_disk(tmp_path / "made.raw", 23, table, contents)
    with open(raw, "r+b") as stream:
        stream.write(b"boot code")
    sh("qemu-img", "convert", "-O", "qcow2", raw, disk := tmp_path / "disk.qcow2")
    before = disk.read_bytes()
    states = """
        new: {file.managed: [names: [/etc/new, /boot/new, /boot/efi/new], contents: baked]}
        '! echo hidden >/data/file': cmd.run
    """
    report = bake(tmp_path, disk, states, "--grow", "20M", "--grow", "/boot=8MiB")

    assert report["output"] == str(tmp_path / "disk.baked.qcow2")
    assert [step for step in report["steps"] if "warning" in step] == [
        "warning: /data is empty and read-only in this bake, since it is on another disk"
    ]
    assert disk.read_bytes() == before
    baked = as_raw(Path(report["output"]))
    for number, path in {1: "/etc/new", 2: "/new", 3: "/new"}.items():
        assert read_file(baked, number, path) == "baked\n"
    assert read_file(baked, 3, "/old") == "of boot"
    assert [size_of_file_system(baked, number) // MIB for number in (1, 2, 3)] == [32, 4, 12]
    assert "No errors detected" in sh("sfdisk", "--verify", baked)
    assert baked.read_bytes().startswith(b"boot code")
    ids = [sh("partx", "--output=NR,UUID,NAME,TYPE,FLAGS", it) for it in (raw, baked)]
    assert ids[0] == ids[1]


def test_an_mbr_with_logical_partitions_is_grown_in_place(tmp_path):
    contents = {
        1: ("boot", write_files(tmp_path / "boot", {})),
        5: ("root", tiny_root(tmp_path / "root", {"etc/fstab": "/dev/sda1 /boot ext4 rw 0 2"})),
        6: ("other", write_files(tmp_path / "other", {"old": "kept"})),
    }
    table = "label: dos\n1MiB,4MiB,L,*\n5MiB,,E\n6MiB,12MiB\n19MiB,4MiB\n"
    disk = make_disk(tmp_path / "disk.img", 24, table, contents)
    disk.chmod(0o640)
    states = "/boot/new: {file.managed: [contents: baked]}"
    assert bake(tmp_path, disk, states, "--in-place", "--grow", "8M")["output"] == str(disk)
    assert (read_file(disk, 1, "/new"), read_file(disk, 6, "/old")) == ("baked\n", "kept")
    assert size_of_file_system(disk, 5) == 20 * MIB and partitions(disk)[6][0] == 27 * MIB
    assert disk.stat().st_mode & 0o777 == 0o640


def test_a_failure_and_a_dry_run_write_no_disk(tmp_path):
    disk = plain_disk(tmp_path)
    before = disk.read_bytes()
    assert (
        bake(tmp_path, disk, f"{WRITES}\nexit 1: cmd.run", "--in-place", status=2)["output"] is None
    )
    assert bake(tmp_path, disk, WRITES, "--test")["counts"]["changed"] == 1
    assert disk.read_bytes() == before and list(disk.parent.iterdir()) == [disk]
    wait_for(lambda: not loops_on(disk.parent))


def test_a_kill_leaves_the_original_and_nothing_else(tmp_path):
    disk = plain_disk(tmp_path, programs=["sleep"])
    before, sleeper = disk.read_bytes(), f"sleep 600.{abs(hash(tmp_path))}"

    def is_asleep():
        return subprocess.run(["pgrep", "-xf", sleeper], capture_output=True).returncode == 0

    argv = command(tmp_path, disk, f"{WRITES}\n{sleeper}: cmd.run", "--in-place")
    with subprocess.Popen(argv) as baking:
        try:
            wait_for(is_asleep)
            assert len(loops_on(disk.parent)) == 1
            assert "localsalt-disk" not in Path("/proc/self/mounts").read_text()
        finally:
            baking.send_signal(signal.SIGKILL)
    wait_for(lambda: not loops_on(disk.parent) and not is_asleep())
    assert disk.read_bytes() == before and list(disk.parent.iterdir()) == [disk]


def test_the_menu_gets_a_new_kernel_and_names_no_device_of_the_builder(tmp_path):
    # It names the root as GRUB does for a kernel with no initrd.
    update_grub = """#!/bin/sh
        while read -r source point _; do [ "$point" != / ] || device=$source; done </proc/mounts
        [ -b "$device" ] && echo linux /boot/vmlinuz-* "root=$device ro" >/boot/grub/grub.cfg
    """
    files = {"usr/sbin/update-grub": update_grub, "boot/grub/grub.cfg": "linux /boot/vmlinuz-1\n"}
    disk = plain_disk(tmp_path, files, programs=["find", "cat"])
    states = """
        /boot/vmlinuz-2: file.managed
        look: {cmd.run: [name: 'find -L /dev/* /sys/firmware -maxdepth 0 -type b >/seen;
            echo /dev/disk/*/* /sys/firmware/* >/names; cat /proc/cmdline >/cmdline']}
    """
    bake(tmp_path, disk, states, "--output", baked := tmp_path / "out.raw")
    menu = read_file(baked, 1, "/boot/grub/grub.cfg")
    assert menu == "linux /boot/vmlinuz-2 root=PARTUUID=0badcafe-01 ro\n"
    assert re.fullmatch(r"/dev/image\n(/dev/loop\d+)\n\1p1\n", read_file(baked, 1, "/seen"))
    uuid = sh("blkid", "-p", "-O", MIB, "-s", "UUID", "-o", "value", disk).strip()
    assert read_file(baked, 1, "/names").split() == [
        *("/dev/disk/by-label/root", "/dev/disk/by-partuuid/0badcafe-01"),
        *(f"/dev/disk/by-uuid/{uuid}", "/sys/firmware/*"),
    ]
    assert read_file(baked, 1, "/cmdline") == f"root=UUID={uuid} ro\n"


def test_a_disk_with_two_roots_needs_a_choice(tmp_path):
    root = tiny_root(tmp_path / "root", {"efi": None})
    table = "label: gpt\n,10MiB\n,10MiB\n,2MiB,uefi\n"
    disk = make_disk(tmp_path / "ab.img", 24, table, {1: ("a", root), 2: ("b", root)})
    assert f"{disk}: partitions 1 and 2 each hold a root" in bake(tmp_path, disk, WRITES, status=1)
    report = bake(tmp_path, disk, WRITES, "--root-partition", "2", "--in-place")
    assert [read_file(disk, number, "/etc/motd") for number in (1, 2)] == ["", "baked\n"]
    assert "/efi is empty and read-only in this bake" in report["steps"][1]


def test_a_bare_file_system_is_a_disk_too(tmp_path):
    sh("mkfs.ext4", "-q", "-d", tiny_root(tmp_path / "root"), disk := tmp_path / "fs.img", "12M")
    baked = tmp_path / "out.qcow2"
    bake(tmp_path, disk, f"{WRITES}\ntest -b /dev/image: cmd.run", "--grow=4M", "--output", baked)
    assert sh("debugfs", "-R", "cat /etc/motd", raw := as_raw(baked)) == "baked\n"
    assert raw.stat().st_size == 16 * MIB


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (b"\xfd7zXZ\0", {}, "disk.img: this is xz"),
        (b"", {"output": "disk.img"}, "give --in-place"),
        (b"", {"output": "."}, "must be a plain file"),
        (b"", {"output": "out.vmdk"}, "out.vmdk: a bake writes raw or qcow2"),
        (b"", {"output": "nowhere/out.img"}, "does not exist"),
        (b"", {"output": "out.img", "in_place": True}, "not both"),
        (b"", {"grow": ["2"]}, "is not a size"),
        (b"", {"grow": ["1G", "/=2G"]}, "names / twice"),
    ],
)
def test_mistaken_options(tmp_path, monkeypatch, content, options, cause):
    monkeypatch.chdir(tmp_path)
    Path("disk.img").write_bytes(content)
    with pytest.raises(UsageError, match=cause):
        WorkingCopy(Options("disk.img", **options), print)


def test_the_output_cannot_be_a_backing_file_of_the_original(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sh("qemu-img", "create", "-f", "qcow2", "base", "1M")
    for name, below in (("middle", "base"), ("top", "middle")):
        sh("qemu-img", "create", "-f", "qcow2", "-F", "qcow2", "-b", below, name)
    with pytest.raises(UsageError, match="base: this is a backing file of top"):
        WorkingCopy(Options("top", output="base"), print)
    assert WorkingCopy(Options("top", in_place=True), print).output == str(tmp_path / "top")


@pytest.mark.parametrize("used", ["original", "output"])
def test_a_disk_that_is_in_use_is_refused(tmp_path, used):
    original, output = (tmp_path / name for name in ("original", "output"))
    original.touch()
    disk = make_disk(tmp_path / used, 2, ONE_PARTITION, {})
    copy = WorkingCopy(Options(str(original), output=str(output)), print)
    argv = [need_program("qemu-io"), "-f", "raw", disk]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as qemu:
        qemu.stdout.read(1)  # its prompt
        with pytest.raises(UsageError, match="in use by QEMU"), copy.made():
            pass
    with (
        open(disk, "r+b") as stream,
        loop.attached(stream.fileno()) as device,
        pytest.raises(UsageError, match=f"in use as {device}"),
        copy.made(),
    ):
        pass


def test_grub_is_not_moved_from_where_the_mbr_looks_for_it(tmp_path):
    table = "label: gpt\n,1MiB\n,1MiB,21686148-6449-6E6F-744E-656564454649\n"
    disk = make_disk(tmp_path / "disk.img", 4, table, {})
    with open(disk, "r+b") as stream, pytest.raises(UsageError, match="GRUB would not find it"):
        growing.grow_partition(stream.fileno(), 1, MIB, str(tmp_path))


@pytest.mark.release
@pytest.mark.parametrize("kind", ["xfs", "btrfs"])
def test_other_file_systems_grow(tmp_path, kind):
    """The Btrfs root is a subvolume, as Fedora's is."""
    root, part, point = (
        tiny_root(tmp_path / "root", programs=["df"]),
        tmp_path / "fs",
        tmp_path / "m",
    )
    sh("truncate", "-s", "320M", part)
    sh(f"mkfs.{kind}", "-q", part)
    fill = 'btrfs subvolume create "$2/root"; cp -a "$3/." "$2/root"'
    script = f"""mkdir "$2"; mount "$1" "$2"; {fill if kind == "btrfs" else 'cp -a "$3/." "$2"'}"""
    sh("unshare", "--mount", "sh", "-ec", f'{script}; umount "$2"', "sh", part, point, root)
    disk = make_disk(tmp_path / "disk.img", 321, ONE_PARTITION, {})
    sh("dd", f"if={part}", f"of={disk}", "bs=1M", "seek=1", "conv=sparse,notrunc")
    bake(tmp_path, disk, WRITES, "--grow", "1G", "--in-place")
    check = "'test -s /etc/motd && set -- $(df -m --output=size /) && test $2 -gt 1200': cmd.run"
    bake(tmp_path, disk, check)
