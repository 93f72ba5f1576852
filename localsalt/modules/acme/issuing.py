"""Decides whether a certificate is due, and has certbot get it."""

from __future__ import annotations

import os
import re
from datetime import UTC, datetime, timedelta

from localsalt.core.context import Context
from localsalt.core.errors import HostError
from localsalt.core.outcome import Applied, Changes, Converged, Failed, Outcome, Pending
from localsalt.host import commands, files, records
from localsalt.modules.acme import stored
from localsalt.modules.acme.attempts import Attempts
from localsalt.modules.acme.request import Request, days_of, is_forced
from localsalt.modules.acme.stored import Certificate

_TIMEOUT = 900  # seconds; a DNS plugin waits for its record to spread
_FORCED_EVERY = timedelta(days=2)
_SPARE_NAMES = "it has names that are no longer wanted"
_UNREACHED = re.compile(
    r"Failed to establish a new connection|Failed to resolve|Another instance of Certbot"
    r"|Requesting \S+: (Connection refused|Network is unreachable|No route to host)"
)
_CHATTER = ("Saving debug log", "Ask for help")


class Issuing:
    """One certificate, as it is and as it should be."""

    def __init__(self, ctx: Context, request: Request) -> None:
        self._ctx, self._request = ctx, request
        self._name = request.stored_as
        self._key = stored.path_of(self._name, "privkey")
        self._options = request.options()
        self._permissions = request.permissions()
        self._days = days_of(request.renew)
        self._old = stored.read(self._name)
        self._seen_note = f"acme/seen-{self._name}.json"

    def plan(self, at_once: bool = False) -> Outcome:
        """With `at_once`, a new one is asked for, whatever the dates and earlier tries."""
        reason = "renewal is forced" if at_once else self._reason_to_issue(self._old)
        if reason is None:
            return self._upkeep()
        stored.require_whole_or_absent(self._name)
        attempts = Attempts(self._ctx.config, self._options)
        if not at_once and (wait := attempts.reason_to_wait()):
            return self._not_issued(reason, wait)
        changes: Changes = {"new": {"subject_alt_names": sorted(self._request.names())}}
        if self._old:
            changes["old"] = self._old.summary()
        action = f"{'renew' if self._old else 'obtain'} the certificate {self._name}: {reason}"
        return Pending(changes, lambda: self._issue(reason, attempts, changes), action)

    def _reason_to_issue(self, found: Certificate | None) -> str | None:
        request, now = self._request, datetime.now(UTC)
        if found is None or stored.lacks_a_file(self._name):
            return "there is none"
        if missing := sorted(set(request.names()) - set(found.names)):
            return f"it lacks {', '.join(missing)}"
        if self._is_of_another_authority():
            return "it is from another authority"
        if request.keysize and found.rsa_bits != int(request.keysize):
            return f"its key is not RSA of {request.keysize} bits"
        if now >= found.renewal_date(self._days):
            return f"it is valid until {found.not_after:%Y-%m-%d}"
        if is_forced(request.renew) and now - found.not_before >= _FORCED_EVERY:
            return "renewal is forced"
        return _SPARE_NAMES if set(found.names) != set(request.names()) else None

    def _is_of_another_authority(self) -> bool:
        server = stored.server_of(self._name)
        if server is None:
            return False
        if self._request.server:
            return server != self._request.server
        if self._request.test_cert:
            return "staging" not in server
        return "staging" in server and not stored.has_default_server()

    def _not_issued(self, reason: str, problem: str) -> Converged | Failed:
        comment = f"The certificate {self._name} is due, as {reason}. {problem}"
        if reason != _SPARE_NAMES:
            return Failed(comment)
        # It still serves. This is what a rollback finds, and that must succeed with no network.
        self._ctx.warn(comment)
        return Converged(comment)

    def _upkeep(self) -> Outcome:
        """Mend the key's owner and mode, and report a renewal that certbot's timer has made."""
        found = self._old
        assert found
        changes = self._permissions.differences(self._ctx, os.stat(self._key))
        action = f"set the owner and mode of {self._key}"
        seen = records.read_note(self._ctx.config.cache_dir, self._seen_note, lambda it: it["cert"])
        if seen is None:
            self._note_seen(found)
        elif seen != found.summary():
            changes |= {"old": seen, "new": found.summary()}
            action = f"take up the certificate {self._name}, which was renewed outside this state"
        if not changes:
            due = found.renewal_date(self._days)
            return Converged(f"The certificate {self._name} is not due until {due:%Y-%m-%d}")

        def apply() -> None:
            self._protect_key()
            self._note_seen(found)

        return Pending(changes, apply, action)

    def _note_seen(self, found: Certificate) -> None:
        records.write_note(self._ctx.config.cache_dir, self._seen_note, {"cert": found.summary()})

    def _protect_key(self) -> None:
        wanted = self._permissions.attributes()
        if os.path.isfile(self._key):
            files.set_attributes(os.path.realpath(self._key), wanted)

    def _issue(self, reason: str, attempts: Attempts, changes: Changes) -> Applied:
        certbot = commands.which("certbot")
        if not certbot:
            raise HostError("the program certbot is not installed")
        self._protect_key()  # certbot gives the new key the group and mode of the old one
        attempts.note_failure("it was cut short")
        argv = [certbot, "certonly", "--non-interactive", "--agree-tos", "--force-renewal"]
        done = commands.run([*argv, *self._options], timeout=_TIMEOUT, umask=0o022)
        new = stored.read(self._name)
        if done.retcode or new is None or new == self._old:
            problem = self._ctx.secrets.mask(_problem_of(done))
            if _UNREACHED.search(problem):
                attempts.take_back()
            else:
                attempts.note_failure(problem)
            return self._not_issued(reason, problem)
        attempts.note_success()
        self._protect_key()
        self._note_seen(new)
        return changes | {"new": new.summary()}


def _problem_of(done: commands.Completed) -> str:
    if done.timed_out:
        return f"certbot did not finish in {_TIMEOUT} s"
    if not done.retcode:
        return f"certbot has left no new certificate in {stored.LIVE}; does cli.ini move it?"
    lines = [line.strip() for line in f"{done.stdout}\n{done.stderr}".splitlines()]
    said = [line for line in lines if line and not line.startswith(_CHATTER)]
    return "certbot says:\n" + "\n".join(said[-20:])
