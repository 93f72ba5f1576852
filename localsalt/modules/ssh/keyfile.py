"""A file that root reads and writes in a folder that a user may own."""

from __future__ import annotations

import os
import pwd
import stat

from localsalt.core.errors import HostError
from localsalt.host import files
from localsalt.modules import _lines

_LARGEST = 64 << 20


def find_user(name: str) -> pwd.struct_passwd | None:
    try:
        return pwd.getpwnam(str(name))
    except (KeyError, ValueError):
        return None


class KeyFile:
    """Read when it is made. A link that leads out of what its owner has is an error."""

    def __init__(self, path: str, owner: pwd.struct_passwd | None) -> None:
        self.path = path
        self.owner = owner
        self.lines: list[str] = []
        self._saved = ""
        # Taken from the file that was read, so that its text never gets a wider audience.
        self._attributes: files.Attributes | None = None
        self._read()

    @property
    def exists(self) -> bool:
        return self._attributes is not None

    def _read(self) -> None:
        descriptor = _open_without_links(files.resolve(self.path))
        if descriptor is None:
            return
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode) or status.st_size > _LARGEST:
                raise HostError(f"{self.path} is not a regular file of at most {_LARGEST >> 20} MB")
            with open(descriptor, "rb", closefd=False) as stream:
                text = stream.read(_LARGEST).decode(errors="surrogateescape")
        finally:
            os.close(descriptor)
        self._saved = text
        self.lines = _lines.split(text.removeprefix("\ufeff"))
        self._attributes = files.attributes_of(status)

    def write(self, lines: list[str]) -> None:
        if not self.exists:
            self._make_folder()
        text = _lines.saved_like(self._saved, lines)
        files.write(
            self.path, text, self._attributes or self._owned(0o600 if self.owner else 0o644)
        )
        self.lines = lines

    def _owned(self, mode: int) -> files.Attributes:
        if self.owner is None or os.geteuid() != 0:
            return files.Attributes(mode=mode)
        return files.Attributes(self.owner.pw_uid, self.owner.pw_gid, mode)

    def _make_folder(self) -> None:
        folder = os.path.dirname(self.path)
        if os.path.isdir(folder):
            return
        if self.owner and f"{folder}/".startswith(f"{os.path.normpath(self.owner.pw_dir)}/"):
            if not os.path.isdir(self.owner.pw_dir):
                raise HostError(f"the home folder {self.owner.pw_dir} does not exist")
            files.make_folders(folder, self._owned(0o700))
        else:
            # A folder such as /etc/ssh/keys serves other users too, and must not be this one's.
            own = self.owner and os.path.basename(folder) == self.owner.pw_name
            files.make_folders(os.path.dirname(folder), files.Attributes(mode=0o755))
            files.make_folders(folder, self._owned(0o700) if own else files.Attributes(mode=0o755))


def _open_without_links(resolved: str) -> int | None:
    """One folder at a time, in case one has been swapped for a link since it was resolved."""
    *folders, name = resolved.split("/")
    flags = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW
    folder = os.open("/", flags)
    try:
        for part in folders[1:]:
            above, folder = folder, os.open(part, flags, dir_fd=folder)
            os.close(above)
        return os.open(name, os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=folder)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise HostError(f"cannot read {resolved}: {error.strerror}") from None
    finally:
        os.close(folder)
