"""Tar and zip archives, unpacked into a folder."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.core.errors import SourceError, UsageError
from localsalt.core.outcome import Changes, Converged, Failed, Outcome, Pending
from localsalt.core.redact import without_credentials
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.host import accounts, files
from localsalt.modules import _checksums, _sources
from localsalt.modules._sources import Fetching
from localsalt.modules.archive import functions, options, reading, unpacking
from localsalt.modules.cmd.execute import split_words
from localsalt.states._postponing import lacks_user, postponed


class Wanted(NamedTuple):
    """Which archive is unpacked, when, and how.

    Arguments:
        source: The URL or path of the archive. Of a list, the first that exists is used.
        archive_format: `tar` or `zip`. By default it is told from the source's name.
        options: For tar: `--strip-components`, `--exclude`, `--transform`, `--wildcards`,
            `--no-same-owner`, `--no-same-permissions`, `--numeric-owner`, `-k`, `-m`, `-p`, `-I`
            and the compression flags. For zip: `-j`, `-n`, `-o`, `-q`, `-D` and `-x`. Both take
            names of members. Any other option is an error.
        tar_options: An older name for `options`.
        list_options: A command that decompresses the archive, for a compression that is not known
            here.
        password: The password of a zip archive.
        use_cmd_unzip: Drop setuid bits from a zip archive's files, as the program unzip does.
        extract_perms: Give a zip archive's files the modes that it records.
        source_hash_update: Unpack again whenever `source_hash` has changed.
        skip_files_list_verify: If `source_hash` has not changed and the folder exists, neither
            fetch the archive nor look for its members.
        if_missing: Do nothing if this path exists.
        enforce_toplevel: Fail if the archive has files, or more than one folder, at its top.
        force: Replace what is of another type than in the archive, such as a file where a folder
            belongs.
        overwrite: Unpack in every run.
        clean: Before unpacking, remove the archive's top-level entries from the folder.
        clean_parent: Before unpacking, remove the whole folder.
        user: The owner of all that is unpacked.
        group: The group of all that is unpacked.
        enforce_ownership_on: Apply `user` and `group` to this path in the folder, and all below it,
            instead.
        trim_output: The most names to list in the changes. True means 100.
        keep_source: A download stays in the cache unless this is False. True keeps a `salt://`
            source there too.
        keep: An older name for `keep_source`.
    """

    source: Any
    archive_format: str | None = None
    options: str | None = None
    tar_options: str | None = None  # what Salt once called `options`
    list_options: str | None = None
    password: str | None = None
    use_cmd_unzip: bool | None = None
    extract_perms: bool = True
    source_hash_update: bool = False
    skip_files_list_verify: bool = False
    if_missing: str | None = None
    enforce_toplevel: bool = True
    force: bool = False
    overwrite: bool = False
    clean: bool = False
    clean_parent: bool = False
    user: str | None = None
    group: str | None = None
    enforce_ownership_on: str | None = None
    trim_output: Any = False
    keep_source: bool | None = None
    keep: bool = True  # what Salt once called `keep_source`


def _unpacked(ctx: Context, name: str, wanted: Wanted, fetching: Fetching) -> list[str]:
    """The places of the members or, rather than download the archive to learn them, the folder."""
    job = _Extraction(ctx, os.path.normpath(name), wanted, fetching)
    return job.places() if _at_hand(ctx, job.first_url) else [name]


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS, trees=_unpacked)
def extracted(ctx: Context, name: str, *, wanted: Wanted, fetching: Fetching) -> Outcome:
    """Unpack a tar or zip archive into the folder `name`, unless all its members are there.

    Nothing is ever written outside that folder. The compression is told from the content. gzip,
    bzip2, xz and lzma are built in, while zstd, lz4, lzip and lzop need their programs.

    Arguments:
        name: The absolute path of the folder.

    Example:
        /opt/printer:
          archive.extracted:
            - source: salt://shop/printer-1.4.tar.gz
            - user: root
            - group: root
    """
    _check(name, wanted, fetching)
    if wanted.if_missing and os.path.exists(wanted.if_missing):
        return Converged(f"{wanted.if_missing} exists")
    if wanted.source_hash_update and not fetching.source_hash:
        ctx.warn(f"state {ctx.state_id!r}: source_hash_update has no effect without source_hash")
    job = _Extraction(ctx, os.path.normpath(name), wanted, fetching)
    if wanted.skip_files_list_verify and os.path.isdir(name) and job.same_checksum():
        return Converged("This archive has been unpacked before")
    no_group = wanted.group and accounts.find_gid(wanted.group) is None
    if lacks_user(wanted.user) or no_group or not _at_hand(ctx, job.first_url):
        return postponed(job.plan, f"unpack {without_credentials(job.first_url)} if need be")
    return job.plan()


def _check(name: str, wanted: Wanted, fetching: Fetching) -> None:
    for path in filter(None, (wanted.if_missing, wanted.enforce_ownership_on)):
        if not os.path.isabs(path):
            raise UsageError(f"{path!r} is not an absolute path")
    if not os.path.isabs(name):
        raise UsageError(f"{name!r} is not an absolute path")
    if os.path.isfile(name.rstrip("/")):
        raise UsageError(f"{name} is a file, not a folder")
    if os.path.relpath(wanted.enforce_ownership_on or name, name).split("/")[0] == "..":
        raise UsageError(f"enforce_ownership_on must be inside {name}")
    if wanted.clean and wanted.clean_parent:
        raise UsageError("give only one of clean and clean_parent")
    if wanted.skip_files_list_verify and fetching.skip_verify:
        raise UsageError("give only one of skip_files_list_verify and skip_verify")
    if not as_list(wanted.source):
        raise UsageError("archive.extracted needs a source")
    fetching.check_signing(wanted.source)
    unpacking.trimmed([], wanted.trim_output, noted=False)


def _at_hand(ctx: Context, url: str) -> bool:
    if _sources.is_remote(url):
        return os.path.exists(_sources.cache_path(ctx, url))
    path = url.removeprefix("file://")
    return not path.startswith("/") or os.path.exists(path)


class _Extraction:
    def __init__(self, ctx: Context, target: str, wanted: Wanted, fetching: Fetching) -> None:
        self.ctx, self.target, self.wanted, self.fetching = ctx, target, wanted, fetching
        first = as_list(wanted.source)[0]
        self.first_url = str(next(iter(first), "") if isinstance(first, Mapping) else first)
        self.options = wanted.options or wanted.tar_options
        # A new version may come with another URL, another state ID or other members, and one
        # folder may take several archives. So the last checksum is noted under all three.
        self._notes = [self._note(self.first_url), self._note(f"state\0{ctx.state_id}")]

    def _note(self, subject: str) -> str:
        key = _checksums.digest_of([os.fsencode(f"{self.target}\0{subject}")])
        return os.path.join(self.ctx.config.cache_dir, "unpacked", key)

    def _checksum(self) -> str | None:
        if not self.fetching.source_hash or self.fetching.skip_verify:
            return None
        try:
            return "=".join(_sources.expected_checksum(self.ctx, self.first_url, self.fetching))
        except (SourceError, UsageError):
            if self.wanted.source_hash_update or self.wanted.skip_files_list_verify:
                raise
            return None  # a salt:// source is unpacked all the same, with a warning

    def same_checksum(self) -> bool | None:
        """Whether `source_hash` is that of the last unpacking; None if that is unknown."""
        noted = set(filter(None, map(files.read_text, self._notes)))
        checksum = self._checksum() if noted else None
        return noted == {checksum} if checksum else None

    def _note_checksum(self) -> None:
        """Outside the undo journal: a rollback leaves the files, so the note must stay too."""
        checksum = self._checksum()
        for note in self._notes:
            if checksum and checksum != files.read_text(note):
                os.makedirs(os.path.dirname(note), exist_ok=True)
                files.write_own(note, checksum)

    def _finish(self, unpacked: bool) -> None:
        if unpacked or self.wanted.source_hash_update or self.wanted.skip_files_list_verify:
            self._note_checksum()
        if not (self.wanted.keep if self.wanted.keep_source is None else self.wanted.keep_source):
            _sources.drop_cached(self.ctx, self.found.url)
        elif self.wanted.keep_source:
            _sources.cache(self.ctx, self.found)

    def _open(self) -> None:
        wanted = self.wanted
        found = _sources.find_source(self.ctx, wanted.source, self.fetching, reuse=True)
        self.found = found
        kind = reading.format_of(found.url, wanted.archive_format)
        if wanted.password and kind != "zip":
            raise UsageError("only a zip archive takes a password")
        self.how = options.parse(kind, self.options)
        if kind == "zip":
            self.how = self.how._replace(
                modes=wanted.extract_perms, setuid=not (wanted.use_cmd_unzip or self.options)
            )
        decompress = (*split_words(wanted.list_options or ""),) or self.how.decompress
        path = _sources.local_path(self.ctx, found.url) if found.url.startswith("salt://") else None
        label = without_credentials(found.url)
        self.archive = reading.Archive(
            path or found.file.origin, label, kind, wanted.password, decompress
        )
        self.members = unpacking.contents(self.archive, self.how)
        self._notes.append(self._note("\0".join(["members", *sorted(self.members)])))
        self.tops = sorted({path.partition("/")[0] for path in self.members} - {"."})

    def places(self) -> list[str]:
        """Where the members go, other than the folders that hold some."""
        self._open()
        folders = {os.path.dirname(path) or "." for path in self.members}
        return [os.path.join(self.target, path) for path in self.members if path not in folders]

    def plan(self) -> Outcome:
        wanted = self.wanted
        self.owner = files.Attributes(
            accounts.uid(wanted.user) if wanted.user else None,
            accounts.gid(wanted.group) if wanted.group else None,
        )
        self._open()
        if not self.members:
            return Failed(f"{self.archive.label} holds nothing to unpack")
        if wanted.enforce_toplevel and self._scatters():
            return Failed(
                f"{self.archive.label} has more than one folder at its top; "
                f"set enforce_toplevel to False to unpack it into {self.target} all the same"
            )
        missing, misfits = self._compare()
        if misfits and not (wanted.force or wanted.clean or wanted.clean_parent):
            return Failed(
                f"these have another type in {self.target} than in the archive: "
                f"{', '.join(misfits)}; set force to replace them"
            )
        renewed = wanted.source_hash_update and self.same_checksum() is False
        if missing or misfits or renewed or wanted.overwrite:
            action = f"unpack {self.archive.label} into {self.target}"
            return Pending({}, lambda: self._unpack(misfits), action)
        self._finish(unpacked=False)
        if any(self._misowned()):
            return Pending({"updated ownership": True}, self._own, "set the owner of the files")
        return Converged(f"All of {self.archive.label} is in {self.target}")

    def _scatters(self) -> bool:
        named = [(self.how.renamed(one.name), one.kind) for one in self.members.values()]
        layout = functions.layout(self.archive.format, named)
        return len(layout["top_level_dirs"]) > 1 or bool(layout["top_level_files"])

    def _compare(self) -> tuple[bool, list[str]]:
        """Whether any member is missing, and those that have the wrong type."""
        missing, misfits = not os.path.isdir(self.target), []
        for path, member in self.members.items():
            found = files.status(os.path.join(self.target, path), follow_symlinks=False)
            if found is None:
                missing = True
            elif stat.S_IFMT(found.st_mode) != member.kind:
                misfits.append(f"{path}/" if member.kind == stat.S_IFDIR else path)
        outermost = [
            path
            for path in sorted(misfits)
            if not any(
                path.startswith(f"{other.rstrip('/')}/") for other in misfits if other != path
            )
        ]
        return missing, outermost

    def _clear(self, misfits: list[str]) -> Changes:
        if self.wanted.clean_parent:
            files.remove(self.target)
            return {"removed": f"Directory {self.target}/ was removed prior to the extraction"}
        if self.wanted.clean:
            misfits = [top if self._is_leaf(top) else f"{top}/" for top in self.tops]
            misfits.sort(key=lambda path: not path.endswith("/"))
        doomed = tuple(f"{path.rstrip('/')}/" for path in misfits)
        unpacking.check_places(
            self.target, (path for path in self.members if not path.startswith(doomed))
        )
        for path in misfits:
            files.remove(unpacking.inside(self.target, path))
        return {"removed": [os.path.join(self.target, path) for path in misfits]} if misfits else {}

    def _is_leaf(self, path: str) -> bool:
        return path in self.members and self.members[path].kind != stat.S_IFDIR

    def _unpack(self, misfits: list[str]) -> Changes:
        if self.archive.format == "zip":  # a wrong password must not cost what `clean` removes
            with reading.opened(self.archive) as entries:
                for _, chunks in entries:
                    for _ in chunks:
                        pass
        changes = self._clear(misfits)
        if not os.path.isdir(self.target):
            files.make_folders(self.target, files.Attributes(uid=self.owner.uid))
            changes["directories_created"] = [os.path.join(self.target, "")]
        names = unpacking.unpack(self.archive, self.target, self.how)
        zipped = self.archive.format == "zip"
        if not zipped and not self.options:
            names = [name.rstrip("/") for name in names]
        changes["extracted_files"] = unpacking.trimmed(names, self.wanted.trim_output, zipped)
        changes |= self._own()
        self._finish(unpacked=True)
        return changes

    def _misowned(self) -> Iterator[str]:
        uid, gid, _ = self.owner
        if self.owner == files.KEEP:
            return
        tops = ["."] if "." in self.members else self.tops
        if self.wanted.enforce_ownership_on:
            tops = [os.path.relpath(self.wanted.enforce_ownership_on, self.target)]
        for top in tops:
            place = unpacking.inside(self.target, top)
            for path, found in ((place, os.lstat(place)), *files.walk(place)):
                if uid not in (None, found.st_uid) or gid not in (None, found.st_gid):
                    yield path

    def _own(self) -> Changes:
        paths = list(self._misowned())
        for path in paths:
            found = os.lstat(path)
            # A setuid program must not come to run as its new owner.
            plain = stat.S_IMODE(found.st_mode) & 0o1777 if stat.S_ISREG(found.st_mode) else None
            files.set_attributes(path, self.owner._replace(mode=plain), follow_symlinks=False)
        return {"updated ownership": True} if paths else {}
