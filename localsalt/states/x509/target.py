"""The file that an x509 state keeps. It is written as by file.managed, and never shown."""

from __future__ import annotations

import stat
from collections.abc import Callable
from typing import Any, TypeVar

from localsalt.core.context import Context
from localsalt.core.outcome import Applied, Changes, Converged, Failed, Outcome, Pending
from localsalt.core.traits import Content, Managed
from localsalt.host import files
from localsalt.modules.file.arguments import Owner, absolute
from localsalt.modules.x509 import loading, output
from localsalt.states.file.common import WINDOWS
from localsalt.states.file.labelling import with_label
from localsalt.states.file.writing import Wanted, Writing, plan_file

T = TypeVar("T")

REFUSED = {
    **WINDOWS,
    **dict.fromkeys(("file_encoding", "encoding_errors"), "PEM is always written as ASCII"),
}


def with_inputs(name: str, *inputs: Any) -> list[Managed]:
    """A file and those that it is made from, so that it follows when one of them is repaired."""
    return [Content(path) for path in (name, *inputs) if isinstance(path, str)]


class Target:
    """One file, with the owner, mode and label that are asked for. `what` names it in comments."""

    def __init__(
        self,
        ctx: Context,
        what: str,
        name: str,
        owner: Owner,
        mode: Any,
        writing: Writing,
        selinux: Any,
    ) -> None:
        self._ctx = ctx
        self._what = what
        self._selinux = selinux
        self.path = absolute(name)
        self._permissions = owner.with_mode(mode)
        self._writing = writing._replace(show_changes=False, new_file_diff=False)
        self._status = files.status(self.path, writing.follow_symlinks)
        self._is_secret = False
        self.exists = self._status is not None and stat.S_ISREG(self._status.st_mode)

    def keep_private(self) -> None:
        """Say that it holds a private key. With no mode given, others then get no access."""
        self._is_secret = True
        if self._permissions.mode is None:
            found = self._status if self.exists else None
            mode = stat.S_IMODE(found.st_mode) & ~stat.S_IRWXO if found else 0o600
            self._permissions = self._permissions._replace(mode=mode)

    def read(self) -> bytes:
        return loading.data_of(self.path, "name")

    def load(self, parse: Callable[[bytes], T]) -> T | None:
        """What the file holds. None if there is no file, or if it holds something else."""
        try:
            return parse(self.read()) if self.exists else None
        except loading.UnreadableError:
            return None

    def encoding(self) -> str:
        """Of a request or a revocation list."""
        return "pem" if loading.PEM_START in self.read() else "der"

    def anew(self) -> Changes:
        """The changes when nothing of the old file, if there is one, can be compared."""
        return {"created" if self._status is None else "replaced": self.path}

    def not_created(self) -> Outcome:
        return Converged(f"{self.path} does not exist, and create is off")

    def plan(self, content: bytes | None) -> Outcome:
        """What file.managed would do. With None, only for the owner and the mode."""
        return plan_file(self._ctx, Wanted(self.path, content, self._permissions, self._writing))

    def labelled(self, outcome: Outcome) -> Outcome:
        if self._selinux is None:
            return outcome
        return with_label(self._ctx, outcome, self.path, self._selinux)

    def awaiting(self, missing: loading.MissingFileError) -> Outcome:
        """The outcome while an input is missing, which in a dry run an earlier state may make."""
        # A `prereq` must not replace a key that is in use while nothing can certify the new one.
        triggers = not self.exists or missing.argument == "private_key"
        return Pending(self.anew(), lambda: Failed(str(missing)), self._action(), triggers=triggers)

    def outcome(self, changes: Changes, make: Callable[[], bytes]) -> Outcome:
        """Write what `make` returns if there are `changes`, and mend the file's attributes."""
        return self.labelled(self._unlabelled(changes, make))

    def _unlabelled(self, changes: Changes, make: Callable[[], bytes]) -> Outcome:
        attributes = self.plan(None)
        if isinstance(attributes, Failed):
            return attributes
        if not changes:
            if isinstance(attributes, Pending):
                return attributes._replace(triggers=False)  # as in Salt, nothing restarts for it
            return Converged(f"The {self._what} is in the correct state")
        if self.exists and not self._is_secret and output.holds_private_key(self.read()):
            return Failed(f"{self.path} holds a private key, which a {self._what} would destroy")
        if self.exists and isinstance(attributes, Pending):
            changes = changes | attributes.changes

        def apply() -> Applied:
            writing = self.plan(make())
            if isinstance(writing, Failed):
                return writing
            if isinstance(writing, Pending):
                writing.apply()
            return None

        return Pending(changes, apply, self._action())

    def _action(self) -> str:
        return f"{'replace' if self.exists else 'create'} the {self._what} {self.path}"
