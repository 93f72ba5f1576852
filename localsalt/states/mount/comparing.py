"""Whether a mount is the one that is wanted. The kernel hides some options and respells others."""

from __future__ import annotations

import os
import re
import stat
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.data import as_list, as_mapping, split_commas
from localsalt.host import accounts, files
from localsalt.modules import _checksums, _lines, _proc
from localsalt.modules.mount import running
from localsalt.modules.mount.running import Mount
from localsalt.modules.mount.table import Entry

# Read by mount(8), its helpers or the boot, and never shown by the kernel.
_HIDDEN = re.compile(
    r"[xX]-.*|defaults|(no)?(auto|user|intr)|users|owner|group|nofail|nobootwait|_netdev|remount"
    r"|r?(bind|shared|slave|private|unbindable)|bg|fg|soft|nonempty|reconnect|delay_connect"
    r"|transform_symlinks|(loop|offset|comment|actimeo|retry|port|password|credentials|secretfile"
    r"|direct-io-mode|backup-volfile-servers)(=.*)?"
)
# Each is in force unless the kernel shows its opposite.
_OPPOSITES = {"exec": "noexec", "suid": "nosuid", "dev": "nodev", "async": "sync"}
_OPPOSITES |= {"atime": "noatime", "diratime": "nodiratime", "strictatime": "relatime"}
_SPELLINGS = {"tcp": "proto=tcp", "udp": "proto=udp"}
_TMPFS_DEFAULTS = ("mode=1777", "uid=0", "gid=0")


class Tolerance(NamedTuple):
    """Differences that cause no remount.

    Arguments:
        device_name_regex: Regular expressions for other names under which the kernel may show the
            device.
        hidden_opts, extra_mount_invisible_options: Options that the kernel does not show, and that
            so never cause a remount.
        extra_mount_invisible_keys: The keys of `key=value` options that never cause a remount.
        extra_mount_ignore_fs_keys: A mapping of types of file system to such keys.
        extra_mount_translate_options: A mapping of options to the kernel's spelling of them.
    """

    device_name_regex: Any = None
    hidden_opts: Any = None
    extra_mount_invisible_options: Any = None
    extra_mount_invisible_keys: Any = None
    extra_mount_ignore_fs_keys: Any = None
    extra_mount_translate_options: Any = None

    def hides(self, option: str, fstype: str) -> bool:
        by_type = {"ramfs": ["size"]} | as_mapping(self.extra_mount_ignore_fs_keys)
        keys = split_commas(self.extra_mount_invisible_keys) + as_list(by_type.get(fstype))
        whole = split_commas(self.hidden_opts) + split_commas(self.extra_mount_invisible_options)
        return bool(_HIDDEN.fullmatch(option)) or option in whole or option.split("=")[0] in keys

    def spelling(self, option: str, fstype: str) -> str:
        option = str(
            (_SPELLINGS | as_mapping(self.extra_mount_translate_options)).get(option, option)
        )
        return _normal(re.sub("^user=", "username=", option) if fstype == "cifs" else option)


def _normal(option: str) -> str:
    key, _, value = option.partition("=")
    if key in ("size", "nr_inodes") and (size := re.fullmatch(r"(\d+)([kmgt]?)", value.lower())):
        return f"{key}={int(size[1]) * 1024 ** ('.kmgt'.index(size[2]))}"
    if key in ("uid", "gid") and value:
        return f"{key}={(accounts.find_uid if key == 'uid' else accounts.find_gid)(value)}"
    if key.endswith(("mode", "mask")) and value.isdecimal():
        return f"{key}={int(value)}"
    return option


def is_bind(entry: Entry) -> bool:
    return bool({"bind", "rbind"} & set(entry.options))


def is_same_device(ctx: Context, entry: Entry, found: Mount, tolerance: Tolerance) -> bool:
    patterns = [_proc.regex(str(pattern)) for pattern in as_list(tolerance.device_name_regex)]
    names = (found.device, os.path.realpath(found.device))
    if any(pattern.match(name) for pattern in patterns for name in names):
        return True
    if is_bind(entry):
        return os.path.exists(entry.device) and os.path.samefile(entry.device, entry.name)
    # FUSE devices may be written as `sshfs#host:path`.
    if re.sub(r"^\w+#", "", entry.device).rstrip("/") == found.device.rstrip("/"):
        return True
    paths = running.device_paths(ctx, entry.device) if is_local(entry) else []
    return any(_is_behind(path, found) for path in paths)


def is_local(entry: Entry) -> bool:
    return running.is_tag(entry.device) or bool(re.match("/[^/]", entry.device))


def _is_behind(path: str, found: Mount) -> bool:
    """By number too: the kernel may call a disk /dev/root, and an image /dev/loop0."""
    status = os.stat(path)
    number = os.makedev(int(found.major), int(found.minor))
    image = _lines.read(f"/sys/dev/block/{found.major}:{found.minor}/loop/backing_file")
    is_block = stat.S_ISBLK(status.st_mode)
    return path in (os.path.realpath(found.device), *image) or (
        is_block and status.st_rdev == number
    )


def differing_options(
    ctx: Context, entry: Entry, found: Mount, earlier: list[str], tolerance: Tolerance
) -> list[str]:
    """Those that are wanted and not in force, and those of `earlier` that should no longer be."""
    shown = {_normal(option) for option in found.opts + found.superopts}
    shown -= {"rw"} if "ro" in shown else set()
    wanted = {
        tolerance.spelling(option, entry.fstype): option
        for option in entry.options
        if option and not tolerance.hides(option, entry.fstype)
    }
    keys = {option.split("=")[0] for option in wanted}
    dropped = [x for x in earlier if x.split("=")[0] not in {*keys, "rw", "relatime"}]
    dropped = [x for x in dropped if tolerance.spelling(x, entry.fstype) in shown]
    missing = [given for option, given in wanted.items() if not _holds(option, shown, found)]
    if missing and files.read_text(_note(ctx, entry)) == _fingerprint(entry, found):
        missing = []
    return sorted(missing + dropped)


def _holds(option: str, shown: set[str], found: Mount) -> bool:
    if option in _OPPOSITES:
        return _OPPOSITES[option] not in shown
    if found.fstype == "tmpfs" and option in _TMPFS_DEFAULTS:
        return not any(each.startswith(option[:4]) for each in shown)
    return option in shown


def remember(ctx: Context, entry: Entry) -> None:
    """Note what the kernel made of these options, so that `size=10%` does not remount each run."""
    if found := running.mounted_at(ctx, entry.name):
        files.make_folders(os.path.dirname(ctx.config.cache_dir))
        files.make_folders(os.path.dirname(_note(ctx, entry)), files.Attributes(mode=0o700))
        files.write(_note(ctx, entry), _fingerprint(entry, found))


def _note(ctx: Context, entry: Entry) -> str:
    return os.path.join(ctx.config.cache_dir, "mounts", _digest(entry.name))


def _fingerprint(entry: Entry, found: Mount) -> str:
    """Whatever holds a password is left out: even its digest could be guessed at."""
    asked = sorted(option for option in entry.options if not _HIDDEN.fullmatch(option))
    return _digest([asked, found.device, found.opts, found.superopts])


def _digest(value: Any) -> str:
    return _checksums.digest_of([ascii(value).encode()])
