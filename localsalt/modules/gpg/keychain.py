"""Runs gpg on a copy of a keychain.

gpg writes to its home even when it only reads, starts daemons, and obeys a config that may fetch
keys. With a copy, a dry run changes nothing, and a change is saved in one step that a rollback can
undo.
"""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from localsalt.core.context import Context
from localsalt.core.errors import HostError
from localsalt.fileserver.git.scratch import scratch_folder
from localsalt.host import accounts, commands, files
from localsalt.modules.file.arguments import absolute
from localsalt.modules.gpg import keys
from localsalt.modules.gpg.keys import Key

_TIMEOUT = 300
_ARMOUR = b"-----BEGIN PGP PUBLIC KEY BLOCK-----"
_AS_COLONS = ("--with-colons", "--with-keygrip")
# A host's clock may be far behind, and every key would then be from the future.
_ALWAYS = ("--no-tty", "--no-auto-key-retrieve", "--ignore-time-conflict", "--ignore-valid-from")


class Place(NamedTuple):
    """Where keys are kept.

    Arguments:
        user: The user whose GnuPG home holds the keys. `salt` stands for the keys that open the
            pillar.
        gnupghome: The GnuPG folder, in place of the user's.
        keyring: The path of a file that holds the keys, in place of the one in the GnuPG folder.
    """

    user: str | None = None
    gnupghome: str | None = None
    keyring: str | None = None

    @property
    def account(self) -> str | None:
        """The owner of new files. As in Salt, the user `salt` stands for the pillar's keys."""
        return None if self.user == "salt" else self.user or None

    def home(self, ctx: Context) -> str:
        if self.gnupghome:
            return absolute(self.gnupghome)
        if self.user == "salt":
            return str(ctx.config["gpg_keydir"] or os.path.join(ctx.config.folder, "gpgkeys"))
        if self.user:
            return os.path.join(accounts.user(self.user).pw_dir, ".gnupg")
        return os.environ.get("GNUPGHOME") or os.path.expanduser("~/.gnupg")

    def keys_file(self, ctx: Context) -> str:
        """The file that holds the public keys, which may not exist yet."""
        if self.keyring:
            return absolute(self.keyring)
        home = self.home(ctx)
        for name in ("public-keys.d/pubring.db", "pubring.kbx", "pubring.gpg"):
            if os.path.exists(path := os.path.join(home, name)):
                return path
        return os.path.join(home, "pubring.kbx")

    def trust_file(self, ctx: Context) -> str:
        return os.path.join(self.home(ctx), "trustdb.gpg")


class Gpg:
    """The program, with one home."""

    def __init__(self, home: str, runas: str | None = None, daemons: bool = False) -> None:
        if not commands.which("gpg"):
            raise HostError("the program gpg is not installed")
        self.home, self._runas = home, runas
        self._argv = ["gpg", "--homedir", home, *_ALWAYS, *([] if daemons else ["--no-autostart"])]

    def run(self, *args: str, stdin: bytes | None = None) -> commands.Completed:
        argv = [*self._argv, "--batch", "--yes", *args]
        return commands.run(argv, stdin=stdin, runas=self._runas, timeout=_TIMEOUT)

    def check(self, *args: str, stdin: bytes | None = None) -> str:
        done = self.run(*args, stdin=stdin)
        if done.retcode:
            raise HostError(complaint(done))
        return done.stdout

    def listed(self) -> list[Key]:
        return keys.parse(self.check(*_AS_COLONS, "--list-keys"))

    def show(self, data: bytes) -> list[Key]:
        """The keys in `data`, which is not imported."""
        options = ("--import-options", "show-only", "--import")
        return keys.parse(self.run(*_AS_COLONS, *options, stdin=_clean(data)).stdout)

    def add(self, data: bytes, *options: str) -> dict[str, bool]:
        """Import keys. Gives their fingerprints, each with whether it brought anything new."""
        said = self.run(*options, "--status-fd", "1", "--import", stdin=_clean(data)).stdout
        found: dict[str, bool] = {}
        for news, fingerprint in re.findall(r"^\[GNUPG:\] IMPORT_OK (\d+) (\w+)", said, re.M):
            found[fingerprint] = found.get(fingerprint, False) or news not in ("0", "16")
        return found

    def export(self, *fingerprints: str) -> bytes:
        return self.check("--armor", "--export", "--", *fingerprints).encode()

    def delete(self, key: Key) -> None:
        self.check("--delete-keys", key.fingerprint)

    def trust(self, key: Key, level: str) -> None:
        line = f"{key.fingerprint}:{keys.TRUST_LEVELS[level][0]}:\n"
        self.check("--import-ownertrust", stdin=line.encode())


def complaint(done: commands.Completed) -> str:
    said = [line[5:] for line in done.stderr.splitlines() if line.startswith("gpg: ")]
    return f"gpg says: {'; '.join(said[-2:]) or f'status {done.retcode}'}"


def _clean(data: bytes) -> bytes:
    return data.removeprefix(b"\xef\xbb\xbf")


def content_of(path: str) -> bytes:
    """Empty if there is no such file."""
    return b"".join(files.read_chunks(path)) if os.path.isfile(path) else b""


@contextlib.contextmanager
def empty() -> Iterator[Gpg]:
    """A home with no keys, which is thrown away."""
    with scratch_folder() as home:
        yield Gpg(home)


def only(data: bytes, wanted: str) -> bytes | None:
    """One key out of `data`, so that no other is imported with it; None if it is not there."""
    with empty() as gpg:
        gpg.add(data)
        key = keys.find(gpg.listed(), wanted)
        return gpg.export(key.fingerprint) if key else None


def in_place(ctx: Context, place: Place) -> Gpg:
    """gpg on the real home, for what only its daemons can store."""
    _make_home(ctx, place)
    return Gpg(place.home(ctx), place.account, daemons=True)


def _make_home(ctx: Context, place: Place) -> None:
    files.make_folders(place.home(ctx), _attributes(place, 0o700))


def _attributes(place: Place, mode: int) -> files.Attributes:
    if not place.account:
        return files.Attributes(mode=mode)
    user = accounts.user(place.account)
    return files.Attributes(user.pw_uid, user.pw_gid, mode)


class Copy(Gpg):
    """gpg on a copy of a keychain. Nothing lasts unless it is saved."""

    def __init__(self, ctx: Context, place: Place, folder: str) -> None:
        super().__init__(folder)
        self._ctx, self._place = ctx, place
        self._path = place.keys_file(ctx)
        self._in_database = self._path.endswith("public-keys.d/pubring.db")
        self._imported: dict[str, bool] = {}
        held = in_place(ctx, place).export() if self._in_database else content_of(self._path)
        is_keybox = held[8:12] == b"KBXf" or (not held and self._path.endswith(".kbx"))
        self._is_text = _ARMOUR in held if held else self._path.endswith(".asc")
        self._is_keybox, self._held = is_keybox, held
        if held and is_keybox:
            self._write("pubring.kbx", held)
        elif held:  # importing merges a key with its revoked copy
            self._imported = self.add(held, "--import-options", "import-local-sigs")
            if not self._imported:
                raise HostError(f"{self._path} is not a keyring")
        # Only now, since gpg forgets the trust in each key that it imports.
        if trust := content_of(place.trust_file(ctx)):
            self._write("trustdb.gpg", trust)
        self._at_first, self._trust_at_first = self.export(), self._owners_trust()

    def _write(self, name: str, content: bytes) -> None:
        with open(os.path.join(self.home, name), "wb") as stream:
            stream.write(content)

    def _owners_trust(self) -> list[str]:
        if not os.path.exists(os.path.join(self.home, "trustdb.gpg")):
            return []
        return re.findall(r"^\w+:\d+", self.check("--export-ownertrust"), re.MULTILINE)

    def has_secret(self, key: Key) -> bool:
        folder = os.path.join(self._place.home(self._ctx), "private-keys-v1.d")
        return any(os.path.exists(f"{folder}/{it.grip}.key") for it in (key, *key.subkeys))

    def _as_file(self) -> bytes:
        """In the form that it had. A new keyring is a plain row of keys, which apt can read."""
        if self._is_keybox:
            return content_of(os.path.join(self.home, "pubring.kbx"))
        for key in self.show(self._held):
            if key.is_secret or key.fingerprint not in self._imported:
                raise HostError(f"rewriting {self._path} would lose the key {key.keyid}")
        form = "--armor" if self._is_text else "--no-armor"
        exported = self.check(form, "--export-options", "export-local-sigs", "--export")
        return exported.encode(errors=commands.ERRORS)

    def result(self) -> Edited:
        """What has changed, in a form that outlasts the copy."""
        exported, contents = self.export(), {}
        if exported != self._at_first and not self._in_database:
            contents[self._path] = self._as_file()
        if self._owners_trust() != self._trust_at_first:
            trust = content_of(os.path.join(self.home, "trustdb.gpg"))
            contents[self._place.trust_file(self._ctx)] = trust
        return Edited(self._place, contents, exported if self._in_database else None)


class Edited(NamedTuple):
    """A keychain's new content."""

    place: Place
    contents: dict[str, bytes]  # by path
    for_database: bytes | None  # all the keys, if GnuPG's keyboxd keeps them

    def save(self, ctx: Context) -> None:
        if self.for_database is not None:
            gpg = in_place(ctx, self.place)
            kept = gpg.add(self.for_database) if self.for_database else {}
            if self.for_database and not kept:
                raise HostError(f"gpg cannot import keys into {gpg.home}")
            for key in gpg.listed():
                if key.fingerprint not in kept:
                    gpg.delete(key)
        for path, content in self.contents.items():
            is_in_home = os.path.dirname(path) == os.path.normpath(self.place.home(ctx))
            if is_in_home:
                _make_home(ctx, self.place)
            is_new = not os.path.exists(path)
            new = _attributes(self.place, 0o600 if is_in_home else 0o644)
            files.write(path, content, new if is_new else files.KEEP)


@contextlib.contextmanager
def copy_of(ctx: Context, place: Place) -> Iterator[Copy]:
    with scratch_folder() as folder:
        yield Copy(ctx, place, folder)
