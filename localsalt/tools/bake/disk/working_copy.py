"""The copy of a disk that a bake works on. The original is only ever read, or replaced whole.

The copy has no name, its loop device clears itself, and its mounts are in a namespace of this
process. So the kernel takes all of it away when we end, even by SIGKILL.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
from collections.abc import Callable, Iterator

from localsalt.core.errors import HostError, Location, UsageError
from localsalt.host import commands
from localsalt.tools.bake import kernel
from localsalt.tools.bake.disk import growing, image_file, layout, loop
from localsalt.tools.bake.disk.layout import Place
from localsalt.tools.bake.options import Options
from localsalt.tools.bake.root import resolve
from localsalt.tools.bake.volumes import Volume, volumes_on

POINT = "/run/localsalt-disk"  # every bake has its own view of it, and for others it stays empty
_OTHER_SUFFIXES = (".vmdk", ".vdi", ".vhd", ".vhdx", ".gz", ".xz", ".zst")


class WorkingCopy:
    """Making one checks the options, and changes nothing. `say` is told each step."""

    def __init__(self, options: Options, say: Callable[[str], None]) -> None:
        self._options, self._say = options, say
        self._original = options.root
        self._closed: list[str] = []
        self._growth = growing.parse(options.grow)
        self.output = _output_of(options)
        self._folder = os.path.dirname(self.output)
        kind = image_file.format_of(self._original)
        suffix = os.path.splitext(options.output or "")[1].removeprefix(".")
        self._kind = suffix if suffix in (image_file.QCOW2, image_file.RAW) else kind
        if os.geteuid():
            raise UsageError("baking a disk needs root")
        _need_programs(image_file.QCOW2 in (kind, self._kind), bool(self._growth))
        if options.in_place and kind == image_file.QCOW2 and image_file.has_snapshots(self.output):
            raise UsageError("its snapshots would be lost; give --output", Location(options.root))
        may_be_a_base = kind == image_file.QCOW2 and os.path.exists(self.output)
        if may_be_a_base and self.output in image_file.backing_files(self._original):
            cause = f"this is a backing file of {self._original}; give another --output"
            raise UsageError(cause, Location(self.output))

    @contextlib.contextmanager
    def made(self) -> Iterator[int]:
        """The open raw copy."""
        with open(self._original, "rb") as original, image_file.unnamed_file(self._folder) as file:
            self._lock(original.fileno())
            _check_unused(self._original)
            if os.path.exists(self.output):
                _check_unused(self.output)
            image_file.read_into(file, self._original)
            yield file

    def _lock(self, original: int) -> None:
        kind = fcntl.LOCK_EX if self._options.in_place else fcntl.LOCK_SH
        try:
            fcntl.flock(original, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            where = Location(self._original)
            raise UsageError("it is being baked by another process", where) from None

    @contextlib.contextmanager
    def mounted(self, file: int) -> Iterator[str]:
        """The folder of the copy's root, grown as asked, with its other partitions below it."""
        kernel.unshare_mounts()
        os.makedirs(POINT, 0o700, exist_ok=True)
        self._grow_partitions(file)
        with loop.attached(file) as disk, contextlib.ExitStack() as mounts:
            places = self._places(disk)
            for volume in self._to_grow(places):
                growing.grow_unmounted(volume)
            points = [point for place in places if (point := self._mount(place, mounts))]
            yield POINT
            for point in points:  # what was deleted, such as keys, should not stay in free blocks
                commands.run(["sync", "--file-system", point])
                commands.run(["fstrim", point])

    def save(self, file: int) -> None:
        attributes = image_file.attributes_for(self._original, self._options.decrypts)
        image_file.save(file, self.output, self._kind, attributes)

    def _places(self, disk: str) -> list[Place]:
        try:
            return layout.find(volumes_on(disk), POINT, self._options.root_partition)
        except UsageError as error:
            raise UsageError(str(error), Location(self._original)) from None

    def _to_grow(self, places: list[Place]) -> dict[Volume, int]:
        """The bytes to add to each volume."""
        volumes = {place.folder: place.volume for place in places if place.volume}
        added: dict[Volume, int] = {}
        for folder, size in self._growth.items():
            if folder not in volumes:
                cause = f"--grow: it has no partition for {folder}, only for {', '.join(volumes)}"
                raise UsageError(cause, Location(self._original))
            growing.check(volumes[folder])
            added[volumes[folder]] = added.get(volumes[folder], 0) + size
        return added

    def _grow_partitions(self, file: int) -> None:
        if not self._growth:
            return
        with loop.attached(file) as disk:
            wanted = self._to_grow(self._places(disk))
        for volume, added in wanted.items():
            growing.grow_partition(file, volume.number, added, self._folder)
            self._say(f"Grew {volume.in_words} by {added >> 20} MiB")

    def _mount(self, place: Place, mounts: contextlib.ExitStack) -> str | None:
        """The mount point, or None if the place can only be closed."""
        point = resolve(POINT, place.folder)
        if any(place.folder.startswith(f"{closed}/") for closed in self._closed):
            return None
        os.makedirs(point, exist_ok=True)
        if place.volume is None:
            self._close(place, point, "it is on another disk", mounts)
            return None
        try:
            mounts.enter_context(layout.mounted(place, point))
        except HostError as error:
            kind, cause = place.volume.fstype or "no file system", str(error).rpartition(": ")[2]
            problem = f"this machine cannot mount {place.volume.in_words} ({kind}): {cause}"
            if place.folder in layout.NEEDED:
                raise HostError(f"{self._original}: {problem}") from None
            self._close(place, point, problem, mounts)
            return None
        if place.folder in self._growth:
            growing.grow_mounted(place.volume, point)
        self._say(f"Found {place.folder} on {place.volume.in_words}")
        return point

    def _close(self, place: Place, point: str, reason: str, mounts: contextlib.ExitStack) -> None:
        """Files that were put in the bare folder would be hidden at boot, so writing must fail."""
        kernel.mount("tmpfs", point, "tmpfs", kernel.READ_ONLY, "mode=755")
        mounts.callback(kernel.unmount, point)
        self._closed.append(place.folder)
        self._say(f"warning: {place.folder} is empty and read-only in this bake, since {reason}")


def _check_unused(path: str) -> None:
    """A copy of a disk that is being written would be torn, and to replace one loses the writes."""
    with open(path, "rb") as stream:
        if image_file.is_written_by_qemu(stream.fileno()):
            raise UsageError("it is in use by QEMU; shut that machine down first", Location(path))
    argv = ["losetup", "--noheadings", "--output=NAME", "--associated", path]
    if devices := commands.check(argv).split():
        raise UsageError(f"it is in use as {devices[0]}; detach it first", Location(path))


def _output_of(options: Options) -> str:
    if options.in_place and options.output is not None:
        raise UsageError("give --output or --in-place, not both")
    if options.in_place:
        return os.path.realpath(options.root)
    stem, suffix = os.path.splitext(options.root)
    given = f"{stem}.baked{suffix}" if options.output is None else options.output
    path, where = os.path.realpath(given), Location(given)
    if os.path.exists(path) and os.path.samefile(path, options.root):
        raise UsageError("this is the original; to replace it, give --in-place", where)
    if os.path.exists(path) and not os.path.isfile(path):
        raise UsageError("the output must be a plain file", where)
    if given.lower().endswith(_OTHER_SUFFIXES):
        raise UsageError("a bake writes raw or qcow2; convert that afterwards", where)
    if not os.path.isdir(os.path.dirname(path)):
        raise UsageError("the folder for the output does not exist", where)
    return path


def _need_programs(has_qcow2: bool, grows: bool) -> None:
    packages = {"blkid": "util-linux", "partx": "util-linux", "losetup": "mount"}
    if has_qcow2:
        packages["qemu-img"] = "qemu-utils"
    if grows:
        packages["sfdisk"] = "fdisk"
    for program, package in packages.items():
        if not commands.which(program):
            raise HostError(f"this bake needs {program}, which Debian has in {package}")
