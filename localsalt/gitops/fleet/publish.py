"""Tells the fleet how this host is doing. Trouble with that never fails a run."""

from __future__ import annotations

import contextlib
import hashlib
import json
import logging
import os
import time
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from localsalt import __version__
from localsalt.core.config import Config
from localsalt.core.config.settings import duration_in_words
from localsalt.core.data import shortened
from localsalt.core.errors import LocalsaltError, describe
from localsalt.core.redact import Secrets, without_credentials
from localsalt.gitops.fleet import recheck
from localsalt.gitops.fleet import report as fleet
from localsalt.gitops.fleet.heartbeat import Heartbeat
from localsalt.gitops.fleet.missed import read_missed
from localsalt.gitops.fleet.notify import notify, receivers
from localsalt.gitops.fleet.outbox import (
    FACTS_NOTE,
    Message,
    read_outbox,
    with_outcome,
    write_outbox,
)
from localsalt.gitops.fleet.receipt import read_receipt
from localsalt.gitops.ledger_rules import Fate
from localsalt.gitops.minion import new_context
from localsalt.gitops.reasons import Reason
from localsalt.gitops.records.status import read_status
from localsalt.gitops.revisions import applied_code
from localsalt.gitops.revisions.controls import is_held_to_dry_runs
from localsalt.gitops.revisions.ledger import Pins, read_ledger
from localsalt.gitops.revisions.rollout.queue import RolloutQueue, read_queue
from localsalt.gitops.revisions.rollout.waves import grains_named, layout_of
from localsalt.host.grains import load_grains
from localsalt.host.locks import locked_if_possible

if TYPE_CHECKING:
    from localsalt.gitops.fleet.facts import Gathered
    from localsalt.gitops.records.dry_run import DryRun

_RESEND_AFTER, _RESEND_FOR, _MOST_UNSENT = 300, 24 * 3600, 30
log = logging.getLogger("localsalt")


def announce(config: Config, secrets: Secrets, revision: Pins, undone: list[Fate]) -> None:
    """Report that this host is about to try `revision`.

    It comes before any of the revision runs, so that later waves know if it is the last they hear.
    """
    with _telling(config, secrets) as publisher:
        taken = publisher.queue.taken
        if set(revision) <= set(taken):
            revision = taken  # with the branches that a compile will pin
        publisher.note(undone)
        if publisher.outbox.attempting != revision:
            # One on probation has no outcome yet, though its run was finished.
            applied = read_ledger(config).applied
            publisher.end_attempt(judged=set(publisher.outbox.attempting) <= set(applied))
            known = publisher.outbox.outcome_of(revision)
            if known is None or known.result == fleet.HEALTHY:  # a retry of a failure is no news
                since = round(time.time())
                publisher.outbox = publisher.outbox._replace(
                    attempting=revision, attempting_since=since
                )
        publisher.save()
        if publisher.outbox.attempting:
            publisher.push()


def withdraw(config: Config, secrets: Secrets, undone: list[Fate]) -> None:
    """Report a run that turned out to be dry, and so has not tried the announced revision."""
    with _telling(config, secrets) as publisher:
        publisher.note(undone)
        publisher.end_attempt(judged=True)
        publisher.save()
        publisher.push()


def publish(
    config: Config,
    secrets: Secrets,
    fates: list[Fate] | None = None,
    drift: int | None = None,
    by_hand: bool = False,
    has_report_section: bool = False,
) -> None:
    """Push the report if it has changed or is lost, or a heartbeat is due.

    `fates` end a whole cycle, after which the host asks whether the server still has its report.
    `drift` comes after any run of states. The facts are then gathered anew, if the revision that
    was offered `has_report_section` or the last one had.
    """
    with _telling(config, secrets) as publisher:
        if fates is not None:
            publisher.note(fates)
            publisher.end_attempt(judged=bool(fates))
        if drift is not None:
            at = time.time() if drift else publisher.outbox.drift_at
            publisher.outbox = publisher.outbox._replace(drift=drift, drift_at=at)
        publisher.save()
        if drift is not None and (has_report_section or publisher.has_facts()):
            publisher.gather_facts()
        if not publisher.push() and publisher.finds_it_lost(fates is not None, by_hand):
            publisher.push()


@contextlib.contextmanager
def _telling(config: Config, secrets: Secrets) -> Iterator[_Publisher]:
    # A full disk must not silence the host.
    with locked_if_possible(os.path.join(config.state_dir, "report.lock"), "a report"):
        publisher = _Publisher(config, secrets)
        try:
            yield publisher
            publisher.notify()
        except Exception as error:
            log.debug("traceback", exc_info=True)
            log.warning("this host's report is not sent: %s", secrets.mask(describe(error)))


class _Publisher:
    def __init__(self, config: Config, secrets: Secrets) -> None:
        self.outbox = self._saved = read_outbox(config)
        self._config = config
        self._secrets = secrets
        self.queue = read_queue(config) or RolloutQueue()

    def note(self, fates: list[Fate]) -> None:
        for revision, result, reason in fates:
            commits = tuple(dict.fromkeys(pin.commit for pin in revision))
            outcome = fleet.RevisionOutcome(
                commits, result, round(time.time()), shortened(self._masked(reason), 400)
            )
            outbox = with_outcome(self.outbox, outcome, self.queue)
            if outbox is not self.outbox and result != fleet.HEALTHY:
                new = tuple(Message(receiver, outcome) for receiver in receivers(self._config))
                outbox = outbox._replace(unsent=(*outbox.unsent, *new)[-_MOST_UNSENT:])
            self.outbox = outbox

    def end_attempt(self, judged: bool = False) -> None:
        attempted = self.outbox.attempting
        if attempted and not judged and self.outbox.outcome_of(attempted) is None:
            self.note([Fate(attempted, fleet.FAILED, "its run was never finished")])
        self.outbox = self.outbox._replace(attempting=(), attempting_since=0)

    def save(self) -> None:
        if self.outbox != self._saved:
            write_outbox(self._config, self.outbox)
            self._saved = self.outbox

    def has_facts(self) -> bool:
        return os.path.exists(os.path.join(self._config.cache_dir, FACTS_NOTE))

    def gather_facts(self) -> None:
        from localsalt.gitops.fleet.facts import gather

        if self._config.settings.status_repo:
            ledger = read_ledger(self._config)
            dry_run = self._dry_run()
            asking = ledger.applied or (dry_run.revision if dry_run else ledger.wanted)
            gather(self._config, self._secrets, asking)

    def finds_it_lost(self, after_cycle: bool, by_hand: bool) -> bool:
        """Whether the server lacks the last report. It is asked only when that is worth it."""
        config, now = self._config, time.time()
        if not config.settings.status_repo:
            return False
        is_due = recheck.seconds_until_recheck(config, self.outbox, self.queue, now) <= 0
        if by_hand or is_due or (after_cycle and recheck.is_affordable(config, self.queue)):
            self._ask_server(by_hand, now)
        receipt = read_receipt(config)
        if receipt is None or receipt.commit:
            return False
        self.outbox = self.outbox._replace(digest="")
        return True

    def _ask_server(self, by_hand: bool, now: float) -> None:
        from localsalt.gitops.fleet.own_report import check_own_report
        from localsalt.gitops.fleet.repository import StatusRepository
        from localsalt.gitops.fleet.retry import Retry

        recheck.note_recheck(self._config, now)
        retry = Retry(self._config, "recheck")
        try:
            repository = StatusRepository(self._config, self._secrets)
            # libgit2 lists every ref, which costs as much as a push.
            is_cheap = repository.has_program or repository.is_a_folder
            if by_hand or (is_cheap and not retry.must_wait()):
                check_own_report(self._config, repository)
                retry.succeeded()
        except LocalsaltError as error:
            log.debug("this host's report is not checked: %s", describe(error))
            retry.failed(error, describe(error))

    def push(self) -> bool:
        """Push the report if it is news or a heartbeat is due, and say whether it was either."""
        if not self._config.settings.status_repo:
            return False
        report = self._report()
        digest = self._digest(report)
        if self._config.settings.operators:
            from localsalt.gitops.orders.kept_answers import answers_to_report, last_answered

            digest += last_answered(self._config)
            report = report._replace(answers=answers_to_report(self._config))
        is_fresh = 0 <= report.time - self.outbox.pushed_at < self._heartbeat.due_after
        if digest == self.outbox.digest and is_fresh:
            return False
        self._send(report, digest)
        return True

    def _send(self, report: fleet.HostReport, digest: str) -> None:
        """Push, unless the last try was too recent.

        What is not pushed stays in the outbox, and the next report carries it.
        """
        from localsalt.gitops.fleet.details import with_details
        from localsalt.gitops.fleet.retry import Retry
        from localsalt.gitops.fleet.store import push_report

        retry = Retry(self._config, "push")
        if retry.must_wait(digest):
            return
        report = with_details(self._config, self._secrets, report._replace(grains=self._grains()))
        try:
            cost = push_report(self._config, self._secrets, report)
        except (LocalsaltError, OSError) as error:
            problem = self._secrets.mask(describe(error))
            wait = retry.failed(error, problem, digest)
            when = f"a poll after {duration_in_words(wait)}" if wait else "the next poll"
            log.warning("this host's report is not pushed; %s tries again: %s", when, problem)
            # No digest: a push that timed out may have landed all the same.
            self.outbox = self.outbox._replace(digest="", problem=problem)
        else:
            retry.succeeded()
            self._heartbeat.note_push(cost)
            self.outbox = self.outbox._replace(digest=digest, pushed_at=report.time, problem=None)
        self.save()

    def _digest(self, report: fleet.HostReport) -> str:
        """A digest of what counts as news.

        Times, the traffic and states' comments wait for the next report, as the details do.
        """
        settings = self._config.settings
        findings = zip(report.reason_codes, report.reasons, strict=False)
        reasons = tuple(f"{code}: {text}" for code, text in findings if code != Reason.OVER_BUDGET)
        next_window = report.waiting_until if report.waiting_window else 0  # one was missed
        steady = report._replace(time=0, drift_at=0, waiting_until=next_window)._replace(
            heartbeat=settings.heartbeat,
            bytes_used=None,
            over_budget=False,
            status=report.status if reasons else "ok",
            reasons=reasons,
            reason_codes=(),
            dry_run_at=0,
            out_of_line=tuple(state._replace(comment="") for state in report.out_of_line),
        )
        timers = (settings.poll, settings.interval, settings.splay)
        details = (self._gathered().edition if self.has_facts() else 0, self._key_stamp())
        text = f"{settings.status_repo}{timers}{details}{steady.to_json()}"
        return hashlib.sha256(text.encode()).hexdigest()

    def _gathered(self) -> Gathered:
        from localsalt.gitops.fleet.facts import read_gathered

        return read_gathered(self._config)

    def _key_stamp(self) -> tuple[int, int] | None:
        """What changes when the host's key does. To read the key would slow every poll."""
        try:
            found = os.stat(self._config.settings.age_identity or "")
        except OSError:
            return None
        return found.st_mtime_ns, found.st_size

    def _dry_run(self) -> DryRun | None:
        if not is_held_to_dry_runs(self._config):
            return None
        from localsalt.gitops.records.dry_run import read_dry_run

        return read_dry_run(self._config)

    @cached_property
    def _heartbeat(self) -> Heartbeat:
        return Heartbeat(self._config)

    def notify(self) -> None:
        """Send the notifications that wait.

        A receiver that is down is tried once a call, and each wait is twice the last.
        """
        now, down, kept = time.time(), set(), []
        for message in self.outbox.unsent:
            receiver, outcome, tried_at = message
            if tried_at and now - outcome.at > _RESEND_FOR:
                continue
            has_news = any(it.receiver == receiver and not it.tried_at for it in self.outbox.unsent)
            if not has_news and 0 <= now - tried_at < max(_RESEND_AFTER, tried_at - outcome.at):
                kept.append(message)
            elif receiver in down or not notify(
                self._config, self._secrets, self._report(), outcome, only=receiver
            ):
                down.add(receiver)
                kept.append(message._replace(tried_at=now))
        self.outbox = self.outbox._replace(unsent=tuple(kept))
        self.save()

    def _report(self) -> fleet.HostReport:
        config, outbox = self._config, self.outbox
        status, ledger = read_status(config), read_ledger(config)
        waiting = self.queue.waiting if status["waiting"] else None
        channel = status["channel"] or {}
        is_unjudged = status["on_probation"] and outbox.outcome_of(ledger.applied) is None
        on_probation = ledger.applied if is_unjudged else ()
        reasons = (shortened(self._masked(text), fleet.LONGEST_TEXT) for text in status["reasons"])
        report = fleet.HostReport(
            id=config.id,
            time=round(time.time(), 3),
            heartbeat=self._heartbeat.promised,
            status=status["status"],
            reasons=tuple(reasons),
            reason_codes=tuple(status["reason_codes"]),
            applied=self._revision(ledger.applied),
            wanted=self._revision(
                waiting.revision if waiting else outbox.attempting or ledger.wanted
            ),
            attempting=self._revision(outbox.attempting or on_probation),
            attempting_since=outbox.attempting_since,
            outcomes=outbox.outcomes,
            wave=self.queue.wave,
            layout=layout_of(self.queue.waves),
            max_failures=self._max_failures(),
            lost_reports=tuple(read_missed(config)) if waiting else (),
            waiting=waiting.reason if waiting else "",
            waiting_until=(waiting.until or 0) if waiting else 0,
            waiting_window=waiting.window if waiting else "",
            paused=bool(status["paused"] or status["held"] or status["disabled"]),
            awaiting_rekey=status["awaiting_rekey"],
            drift=outbox.drift,
            drift_at=outbox.drift_at,
            version=__version__,
            bytes_used=status["traffic"]["used"],
            data_budget=status["traffic"]["budget"],
            over_budget=status["traffic"]["over_budget"],
            channel=channel.get("ref", ""),
            channel_until=channel.get("until") or 0,
            failing=tuple(state["id"] for state in status["failed_states"]),
        )
        if dry_run := self._dry_run():
            return report._replace(
                wanted=self._revision(dry_run.revision),
                paused=True,  # so that no gate waits for it, in the first release either
                dry_runs=True,
                dry_run_at=dry_run.at,
                out_of_line=dry_run.states,
                out_of_line_count=dry_run.total,
            )
        return report

    def _max_failures(self) -> int | str:
        waves, number = self.queue.waves, self.queue.wave
        return waves[number - 1].max_failures if 0 < number <= len(waves) else 0

    def _masked(self, text: str) -> str:
        return without_credentials(self._secrets.mask(text))

    def _revision(self, pins: Pins) -> fleet.Revision:
        return tuple(fleet.Source(self._masked(pin.url), pin.ref, pin.commit) for pin in pins)

    def _grains(self) -> dict[str, Any]:
        """The report's grains. Custom ones come from an applied revision: no other may run yet."""
        for_waves = grains_named(self.queue.waves)
        names = [*for_waves, *fleet.MAIN_GRAINS, *self._gathered().grains]
        if applied := read_ledger(self._config).applied:
            try:
                return dict(applied_code.ask(applied, self._secrets, lambda: self._custom(names)))
            except applied_code.NoAnswerError as error:
                log.warning("this host's report has no custom grains: %s", error)
                # Peers would take a grain that is named but empty for the truth about our wave.
                names = [name for name in names if name not in for_waves]
        try:
            return self._picked(load_grains(self._config), names)
        except LocalsaltError as error:
            log.debug("the report has no grains: %s", error)
            return {}

    def _custom(self, names: list[str]) -> dict[str, Any]:
        return self._picked(new_context(self._config, self._secrets, fetch=False).grains, names)

    def _picked(self, grains: Mapping[str, Any], names: list[str]) -> dict[str, Any]:
        """Some of the grains, masked, and in the types of JSON."""
        masked = self._secrets.mask_data({name: grains.get(name) for name in names})
        text = json.dumps(masked, default=lambda it: self._secrets.mask(str(it)), skipkeys=True)
        return dict(json.loads(text))
