"""Keeps the ledger, the saved revisions, the history and the reports in step with a cycle.

The order of the writes is what lets a cycle be killed anywhere: the ledger never names a copy that
is not whole, and the undo journal outlives its attempt. A dry run writes none of them;
only a host that is held to dry runs reports one. If the pillar or a grain holds it, the cycle is
recorded, so that polls stay cheap, but its revision does not count as applied.
"""

from __future__ import annotations

import contextlib
import logging
import os
import time
from typing import Any

from localsalt.core.config import Config
from localsalt.core.config.settings import duration_in_words
from localsalt.core.errors import LocalsaltError, describe
from localsalt.core.redact import Secrets
from localsalt.core.trigger import Trigger
from localsalt.fileserver.git.downloading import under_way
from localsalt.fileserver.git.resolver import Resolver
from localsalt.gitops import ledger_rules
from localsalt.gitops.decision import OFFLINE, Standing
from localsalt.gitops.events import CycleEvents
from localsalt.gitops.fleet.report import HEALTHY
from localsalt.gitops.reasons import IN_DOUBT, Reason
from localsalt.gitops.records import history, metrics, status
from localsalt.gitops.records.codes import read_codes, write_codes
from localsalt.gitops.records.recovery import recovered_ledger
from localsalt.gitops.report import Report, Rollback, counts_of, pins_as_data
from localsalt.gitops.revisions import archive, controls, rule
from localsalt.gitops.revisions.candidate import Candidate
from localsalt.gitops.revisions.ledger import Attempt, Pins, name_of, write_ledger
from localsalt.gitops.running import Request
from localsalt.host import disk_reserve, traffic
from localsalt.host.undo_journal import KEPT_CONTAINERS, UndoJournal

_OUTCOMES = ("converged", "not applied", "failed", "behind")  # by exit status
log = logging.getLogger("localsalt")


class Recorder:
    """Writes the records of one cycle, and holds the ledger as it now stands."""

    def __init__(self, config: Config, secrets: Secrets, request: Request) -> None:
        self.ledger = recovered_ledger(config, mend=not request.test)
        self.codes = read_codes(config)  # of its messages
        self.wanted_failed = False  # the newest revision was tried and did not compile
        self.awaits_packages = False  # and only for want of a download, so it is not judged
        self.on_probation = False  # the applied revision is not called healthy before a boot
        self.events = CycleEvents(config, secrets, request)
        self._config = config
        self._secrets = secrets
        self._request = request
        self._started = time.monotonic()
        self._entry: int | None = None
        self._entry_started: float | None = None
        self.applied_before = self.ledger.applied
        self._verdict = self.ledger.verdict
        self._has_told_of_wait = False
        self._has_report_section = False  # in the localsalt.yaml of a revision that was offered
        self._subjects: dict[str, str] = {}  # of the commits that were offered or have run
        self._undone: list[ledger_rules.Fate] = []

    def note(self, **fields: Any) -> bool:
        """Change the ledger and write it; returns whether it is written."""
        masked: dict[str, Any] = {
            k: self._secrets.mask(v) if isinstance(v, str) else v for k, v in fields.items()
        }
        self.ledger = self.ledger._replace(**masked)
        if self._request.test:
            return False
        is_written = write_ledger(self._config, self.ledger)
        if is_written:
            write_codes(self._config, self.ledger, self.codes)
        return is_written

    @property
    def has_begun(self) -> bool:
        """Whether the cycle has an entry open in the history."""
        return self._entry_started is not None

    def begin(self) -> None:
        """Open the cycle's entry in the history, unless it is open or the run is dry."""
        if self._entry_started is None and not self._request.test:
            self._entry = history.begin(self._config, self._request.trigger, self._request.origin)
            self._entry_started = time.monotonic()

    def nothing_new(self, offer: Candidate) -> Report:
        """Note a poll that found nothing to do, and return its report."""
        self._note_fetch(offer)
        if bool(offer.fetch_problem) != bool(self.ledger.fetch_problem):
            self.note(fetch_problem=offer.fetch_problem)
        return Report(
            self.ledger.applied, offer.pins, fetch_problem=offer.fetch_problem, skipped=True
        )

    def offered(self, offer: Candidate, verdict: rule.Verdict) -> None:
        """Note the candidate, and the rule's verdict on it."""
        self.begin()
        self._note_fetch(offer)
        self._verdict = verdict.kind
        self._has_report_section |= bool(offer.sources and offer.sources.manifest.report)
        if self._entry:
            self._note_subjects(offer.pins, offer.revision)
            facts = {"revision": pins_as_data(verdict.instead or offer.pins)}
            history.update(self._config, self._entry, None, facts)

    def _note_subjects(self, pins: Pins, revision: Resolver) -> None:
        for pin in pins:
            mirror = revision.mirrors.get(pin.url)
            if mirror and mirror.store and pin.commit not in self._subjects:
                with contextlib.suppress(LocalsaltError):  # damage is for the run to report
                    self._subjects[pin.commit] = mirror.store.subject(pin.commit)

    def announce(self, offer: Candidate) -> None:
        """Tell the fleet that this host is about to try a new revision."""
        if offer.pins and self._tells_fleet and not offer.is_at(self.ledger.applied):
            from localsalt.gitops.fleet.publish import announce

            announce(self._config, self._secrets, offer.pins, self._undone)

    @property
    def _tells_fleet(self) -> bool:
        return not self._request.test and status.has_audience(self._config)

    def _note_fetch(self, candidate: Candidate) -> None:
        mirrors = candidate.mirrors.values()
        if candidate.is_fresh and mirrors and not any(mirror.problem for mirror in mirrors):
            status.note_fetch(self._config)

    def ran(self, report: Report, revision: Resolver | None) -> Report:
        """Note that a revision has run and stays, and keep a copy of it."""
        if report.test and not self._request.test:
            return report if report.cause else report._replace(cause=Reason.DRY_RUNS)
        ledger = ledger_rules.after_run(self.ledger, report, time.time())
        if revision and report.revision and not self._request.test:
            self._note_subjects(report.revision, revision)
            try:
                archive.save(self._config, report.revision, revision)
            except (OSError, LocalsaltError) as error:
                log.warning("no copy of %s is kept: %s", name_of(report.revision), describe(error))
                ledger = ledger._replace(healthy=self.ledger.healthy)
        self.ledger = ledger._replace(attempt=None)
        return report

    def judged(self, report: Report) -> None:
        """Have the fleet told how a revision has fared, though it may not be the wanted one."""
        self._undone.append(ledger_rules.fate_of_run(self.ledger, report))

    def go_on_after(self, report: Report) -> None:
        """Close the entry of a run that another is to follow in this cycle."""
        self.note()
        self._close_entry(report)
        self.begin()

    def status_has_changed(self) -> None:
        """Tell the monitors of something that has happened since `end`."""
        self._tell_monitors(None)

    def awaits_remote(self, attempt: Attempt, standing: Standing) -> None:
        """Tell the log, the metrics and the fleet, once, that a revision stays unconfirmed."""
        if self._has_told_of_wait:
            return
        self._has_told_of_wait = True
        left = duration_in_words(standing.confirm_within - standing.silent_for)
        log.warning(
            "%s is unconfirmed, for up to %s: %s", name_of(attempt.revision), left, standing.silence
        )
        history.update(self._config, self._entry, None, {"code": Reason.AWAITING_REMOTE.value})
        self._tell_monitors(None)

    def condemned(self, report: Report) -> None:
        """Close the entry of a run whose revision is to be rolled back."""
        self._close_entry(report, "rolled back")

    def begin_rollback(
        self, reasons: list[str], revision: Pins, code: Reason = Reason.CHECK_FAILED
    ) -> None:
        """Mark the attempt as condemned. With `reasons`, its revision is quarantined too."""
        attempt = self.ledger.attempt
        assert attempt, "only an attempt has a journal to undo"
        self.begin()
        if attempt.condemned_by is None:
            attempt = attempt._replace(revision=revision or attempt.revision, condemned_by=reasons)
            if reasons:
                self.ledger = ledger_rules.quarantined(
                    self.ledger, attempt.revision, reasons, time.time()
                )
                self.codes[self.ledger.quarantine[0].reason] = code
            self.note(attempt=attempt)

    def rolled_back(
        self,
        report: Report,
        reasons: list[str],
        code: Reason = Reason.CHECK_FAILED,
        may_retry: bool = True,
    ) -> Report:
        """Note that the attempt is undone. `report` says how the host is now.

        Without `may_retry`, the revision is blamed even where it may be innocent.
        """
        from localsalt.gitops.confirmation.rehearsing import REMOTE

        now = time.time()
        # The remote is no check of the revision's own: the next fetch tells how it is.
        own = [check for check in report.checks if check.name != REMOTE]
        silence = next((it.problem for it in report.failed_checks if it.name == REMOTE), None)
        if code is Reason.REMOTE_SILENT and silence and may_retry:
            report = self._after_outage(report._replace(checks=own, fetch_problem=silence), now)
        else:
            report = self._after_blame(report, reasons, code, now, may_retry)
        if report.revision:
            self.ledger = ledger_rules.after_run(self.ledger, report._replace(checks=own), now)
        self.note(attempt=None)
        self._close_entry(report, None if report.revision else "rolled back")
        if report.rollback:
            self.events.rolled_back(report.rollback, self.ledger.applied)
        return report

    def _after_outage(self, report: Report, now: float) -> Report:
        self.ledger = ledger_rules.after_outage(self.ledger, now)
        entry = self.ledger.quarantine[0]
        self.codes[entry.reason] = Reason.OUTAGE
        if ledger_rules.is_excused(entry, self.codes):
            self._verdict, reason = OFFLINE, ledger_rules.awaits_the_remote(entry.revision)
        else:
            self._verdict, reason = rule.QUARANTINED, rule.explain(entry)
        assert report.rollback
        rollback = report.rollback._replace(reasons=[entry.reason])
        return report._replace(reason=reason, cause=Reason.OUTAGE, rollback=rollback)

    def _after_blame(
        self, report: Report, reasons: list[str], code: Reason, now: float, may_retry: bool
    ) -> Report:
        if report.rollback:
            self._undone.append(ledger_rules.fate_of_undone(report.rollback))
        if not reasons:
            return report._replace(cause=code)
        still_failing = tuple(f"{check.name}: " for check in report.failed_checks)
        has_not_helped = any(reason.startswith(still_failing) for reason in reasons)
        has_not_helped |= code is Reason.CUT_OFF and report.cause is Reason.ERROR
        if may_retry and (has_not_helped or code in IN_DOUBT):
            self.ledger = ledger_rules.with_retry(self.ledger, now)
        self._verdict = rule.QUARANTINED
        return report._replace(reason=rule.explain(self.ledger.quarantine[0]), cause=code)

    def end(self, report: Report) -> None:
        """Write what is left of the cycle's records, and tell the bus and the monitors."""
        if self._request.test:
            self._tell_of_dry_run(report)
            return
        if report.cause is Reason.AWAITING_REBOOT:  # the cycle that takes it up settles the ledger
            self._close_entry(report, "unconfirmed")
            self._tell_monitors(None)
        elif report.skipped:
            self._tell_monitors(None)
        elif report.test:
            self._settle(report)
            self._close_entry(report, "dry run")
            self._tell_of_held_run(report)
        else:
            self._settle(report)
            self._close_entry(report)
            self._tell_bus(report._replace(seconds=time.monotonic() - self._started))
            self._tell_monitors(report)
            traffic.save(self._config)

    def _tell_of_dry_run(self, report: Report) -> None:
        """Report what is out of line, on a host that its config holds to dry runs."""
        if not (self._config["test"] and self._config.settings.status_repo):
            return
        from localsalt.gitops.fleet.publish import publish
        from localsalt.gitops.records.dry_run import note_dry_run

        if not report.skipped:
            note_dry_run(self._config, self._secrets, report)
        drift, is_asked = None if report.skipped else 0, self._has_report_section
        publish(self._config, self._secrets, drift=drift, has_report_section=is_asked)

    def _tell_of_held_run(self, report: Report) -> None:
        """Report what is out of line, after a run that the pillar or a grain has made dry."""
        from localsalt.gitops.records.dry_run import note_dry_run

        note_dry_run(self._config, self._secrets, report)
        metrics.write_metrics(self._config)
        if self._tells_fleet:
            from localsalt.gitops.fleet.publish import withdraw

            withdraw(self._config, self._secrets, self._undone)
        traffic.save(self._config)

    def _tell_monitors(self, report: Report | None) -> None:
        """Write the metrics and tell the fleet. Without `report`, no revision has been judged."""
        metrics.write_metrics(self._config)
        if self._tells_fleet:
            self._publish(report)

    def _tell_bus(self, report: Report) -> None:
        """Publish the cycle's events.

        Call it after the ledger is written: whoever hears it may read that.
        """
        if left := self._abandoned():
            rollback = Rollback(left, ["an operator asked for it"], (), ())
            self.events.rolled_back(rollback, self.ledger.applied)
        self.events.ended(report, self._kind(report), self.ledger.applied)

    def _abandoned(self) -> Pins:
        """The revision that an operator's rollback has left, if this is one."""
        left = self.applied_before
        is_rollback = self._request.trigger is Trigger.ROLLBACK
        has_left = set(left) != set(self.ledger.applied)
        return left if is_rollback and has_left else ()

    def _publish(self, report: Report | None) -> None:
        from localsalt.gitops.fleet.publish import publish

        if report is None:
            publish(self._config, self._secrets)
            return
        is_repair = self._kind(report) == "drift repair"
        drift = counts_of(report.results)["changed"] if is_repair else 0
        is_asked = self._has_report_section
        is_fetching = report.cause is Reason.UNREADABLE and under_way(self._config)
        is_arriving = is_fetching or self.awaits_packages
        if is_arriving or report.cause in (Reason.OFFLINE, Reason.OUTAGE):  # later waves wait on
            publish(self._config, self._secrets, self._undone or None, drift, False, is_asked)
            return
        fates = self._undone + ledger_rules.fates(self.ledger, report, self.wanted_failed)
        if left := self._abandoned():
            fates.append(ledger_rules.fate_of_abandoned(left))
        told: list[ledger_rules.Fate] | None = fates
        if self.on_probation:  # with no fate, its attempt stays announced
            good_news = ledger_rules.Fate(self.ledger.applied, HEALTHY)
            told = [fate for fate in fates if fate != good_news] or None
        by_hand = not self._request.is_automatic
        publish(self._config, self._secrets, told, drift, by_hand, is_asked)

    def _settle(self, report: Report) -> None:
        ledger = self.ledger
        failed = self.wanted_failed or (not report.reason and report.exit_status in (1, 2))
        earlier = ledger.failures if report.wanted == ledger.wanted else 0
        if text := report.error or report.reason:
            self.codes[self._secrets.mask(text)] = report.code
        written = self.note(
            wanted=report.wanted,
            verdict=self._verdict,
            reason=report.reason,
            error=report.error,
            fetch_problem=report.fetch_problem,
            failures=earlier + 1 if failed else 0,
            last_run=time.time(),
        )
        if not written:  # the ledger on disk still needs its journal and its copies
            return
        if ledger.attempt is None:
            UndoJournal(self._config).drop()
            _drop_kept_containers(self._config)
        try:
            held = controls.read_hold(self._config)
            kept = [ledger.applied, held, *ledger.healthy]
            archive.keep_only(self._config, kept)
            archive.keep_only_their_packages(self._config, kept, report.wanted, bool(report.error))
        except (OSError, LocalsaltError) as error:
            log.warning("old revisions are not removed: %s", describe(error))
        disk_reserve.refill(self._config)

    def _close_entry(self, report: Report, outcome: str | None = None) -> None:
        if self._entry_started is None:
            return
        report = report._replace(seconds=time.monotonic() - self._entry_started)
        facts = self._secrets.mask_data(report._replace(results={}, events=()).as_data())
        facts |= history.state_facts(report.results, self._secrets)
        facts |= {"summary": self._secrets.mask(report.summary()), "kind": self._kind(report)}
        facts |= history.subject_facts(self._subjects, self._secrets)
        history.update(self._config, self._entry, outcome or _OUTCOMES[report.exit_status], facts)
        self._entry = self._entry_started = None

    def _kind(self, report: Report) -> str:
        if report.rollback or self._request.trigger is Trigger.ROLLBACK:
            return "rollback"
        return history.kind_of(report.revision, self.applied_before, report.results)


def _drop_kept_containers(config: Config) -> None:
    """Clear up after a trial, unless its journal is parked until a boot."""
    if not os.path.exists(os.path.join(config.cache_dir, KEPT_CONTAINERS)):
        return
    from localsalt.gitops.reboots.probation import parked_journal
    from localsalt.gitops.rollback.containers import clear_up

    try:
        if not os.path.isdir(parked_journal(config).folder):
            clear_up(config)
    except (OSError, LocalsaltError) as error:
        log.warning("earlier containers are not removed yet: %s", describe(error))
