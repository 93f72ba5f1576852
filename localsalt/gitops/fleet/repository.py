"""Reaches the status repository: through the `git` program, or else through libgit2."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import Any

from localsalt.core.config import Config
from localsalt.core.errors import LocalsaltError, SourceError, UsageError, describe
from localsalt.core.redact import Secrets
from localsalt.fileserver.git import program
from localsalt.fileserver.git.address import Access
from localsalt.fileserver.git.fetch import in_child
from localsalt.fileserver.git.options import RemoteReader
from localsalt.fileserver.git.report_program import Slot, SlotProgram, Slots, with_pygit2
from localsalt.fileserver.git.scratch import scratch_folder
from localsalt.fileserver.git.transport import BusyError, UnusableError
from localsalt.host import traffic

# Branches, since some hosted services take no other refs.
PREFIX = "refs/heads/hosts/"
FILE = "report.json"


class StatusRepository:
    """The repository at `url`, or else `status_repo`. Every failure is a masked `SourceError`."""

    def __init__(self, config: Config, secrets: Secrets, url: str | None = None) -> None:
        self._config = config
        self._secrets = secrets
        self._access = _access(config, secrets, url)
        self.url = self._access.address.url
        self.is_a_folder = self._access.address.scheme == "file"
        self.has_program = program.is_usable(self._access)  # until it turns out to be of no use
        self.listed = 0  # how many refs the server lists for `tips_of`, as far as is known
        self.used = 0  # bytes on the line

    def write(self, ref: str, text: str) -> str:
        """Replace what a ref holds, and return its new commit."""
        with self._failing_to("push to"):
            if self.has_program:
                with self._program() as slots:
                    return slots.write(ref, text)
            return str(self._with_libgit2("write", ref, FILE, text))

    def delete(self, ref: str) -> bool:
        """Delete a ref, and say whether there was one."""
        with self._failing_to("push to"):
            if self.has_program:
                with self._program() as slots:
                    return slots.delete(ref)
            return bool(self._with_libgit2("delete", ref))

    def tips_of(self, refs: Collection[str]) -> dict[str, str] | None:
        """The commits of those of `refs` that exist. None if that takes libgit2."""
        with self._failing_to("read"):
            if self.has_program:
                with self._program() as slots:
                    listed = slots.list_refs(refs).refs
                    self.listed = len(listed)
                    return {ref: listed[ref] for ref in refs if ref in listed}
            return None

    def read(self, refs: Collection[str], known: str = "") -> dict[str, Slot]:
        """Those of `refs` that exist. One with the commit `known` comes without its text."""
        prefix = os.path.commonprefix(list(refs))  # noqa: RUF071 - as a server matches names
        return self._read(prefix, lambda ref: ref in refs, known)

    def read_below(self, prefix: str) -> dict[str, Slot]:
        """Every ref that begins with `prefix`."""
        return self._read(prefix, lambda ref: ref.startswith(prefix), known="")

    def _read(self, prefix: str, is_wanted: Callable[[str], bool], known: str) -> dict[str, Slot]:
        with self._failing_to("read"):
            if self.has_program:
                with self._program() as slots:
                    listing = slots.list_refs([prefix])
                    tips = {ref: tip for ref, tip in listing.refs.items() if is_wanted(ref)}
                    found: Slots = {ref: Slot(tip) for ref, tip in tips.items()}
                    news = {ref: tip for ref, tip in tips.items() if tip != known}
                    for step in slots.download(news, listing):
                        found |= step
                    return {ref: slot for ref, slot in found.items() if slot}
            tips, contents = self._with_libgit2("read", prefix, FILE, [known])
            wanted = filter(is_wanted, tips)
            return {ref: Slot(tips[ref], *contents.get(tips[ref], ())) for ref in wanted}

    def changes(self, known: Mapping[str, Slot], refs: Collection[str] | None) -> Iterator[Slots]:
        """How the server differs from `known`, in steps: for at least `refs`, or for all."""
        with self._failing_to("read"):
            if self.has_program:
                with self._program() as slots:
                    yield from self._changes_by_program(slots, known, refs)
                    return
            yield self._changes_by_libgit2(known)

    def _changes_by_program(
        self, slots: SlotProgram, known: Mapping[str, Slot], refs: Collection[str] | None
    ) -> Iterator[Slots]:
        listing = slots.list_refs([PREFIX] if refs is None else refs)
        if not listing.narrows:
            self.listed = len(listing.refs)
        tips = {ref: commit for ref, commit in listing.refs.items() if ref.startswith(PREFIX)}
        before = {ref: slot.commit for ref, slot in known.items()}
        asked = tips.keys() | before.keys() if refs is None else refs
        changed = [ref for ref in asked if tips.get(ref) != before.get(ref)]
        yield {ref: None for ref in changed if ref not in tips}
        yield from slots.download({ref: tips[ref] for ref in changed if ref in tips}, listing)

    def _changes_by_libgit2(self, known: Mapping[str, Slot]) -> Slots:
        by_commit = {slot.commit: slot for slot in known.values()}
        tips, contents = self._with_libgit2("read", PREFIX, FILE, by_commit)
        by_commit |= {commit: Slot(commit, *content) for commit, content in contents.items()}
        now = dict.fromkeys(known) | {ref: by_commit[commit] for ref, commit in tips.items()}
        return {ref: slot for ref, slot in now.items() if slot != known.get(ref)}

    @contextlib.contextmanager
    def _program(self) -> Iterator[SlotProgram]:
        """The program, for one block. If it cannot serve, the code after the block runs."""
        with scratch_folder() as scratch:
            slots = SlotProgram(self._access, scratch, self._config.settings.fetch_timeout, FILE)
            try:
                yield slots
            except UnusableError:
                self.has_program = False
            finally:
                self._count(slots.used)

    def _with_libgit2(self, function: str, *args: Any) -> Any:
        with scratch_folder() as scratch:
            work = partial(with_pygit2, "metered", function, scratch, self._access, *args)
            result, problem, used = in_child(work, self._config.settings.fetch_timeout)
        self._count(used)
        if problem:
            raise SourceError(problem)
        return result

    def _count(self, size: int) -> None:
        self.used += size
        traffic.count(self._config.run_dir, size)

    @contextlib.contextmanager
    def _failing_to(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (LocalsaltError, OSError) as error:
            cause = self._secrets.mask(f"cannot {verb} {self.url}: {describe(error)}")
            if isinstance(error, BusyError):
                raise BusyError(cause, error.retry_after) from None
            raise SourceError(cause) from None


def _access(config: Config, secrets: Secrets, url: str | None) -> Access:
    chosen = url or config.settings.status_repo
    if not chosen:
        raise UsageError(
            "there is no status repository: give --repo URL, or set status_repo in the config that "
            "-c names, or run `git config localsalt.statusRepo URL` in your clone"
        )
    try:
        return RemoteReader(config, secrets, []).status_repo(chosen)
    except ValueError as error:
        if url:
            raise UsageError(f"--repo: {error}") from None
        raise config.error(f"status_repo: {error}", "localsalt", "status_repo") from None
