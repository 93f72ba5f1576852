"""One converge cycle: it looks, has `decide` name a step, and carries that out, until done."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from localsalt.bus.standard_events import jid_of
from localsalt.core.config import Config
from localsalt.core.errors import LocalsaltError, UsageError, describe
from localsalt.core.redact import Secrets
from localsalt.core.trigger import Trigger
from localsalt.fileserver.configured import configured_sources
from localsalt.gitops import baked, ledger_rules
from localsalt.gitops.decision import Action, Outlook, Standing, Step, decide
from localsalt.gitops.health import checks_of
from localsalt.gitops.minion import new_context
from localsalt.gitops.reasons import Reason, Why
from localsalt.gitops.records import history
from localsalt.gitops.records.recorder import Recorder
from localsalt.gitops.records.recovery import recovered_ledger
from localsalt.gitops.report import Report, Rollback
from localsalt.gitops.revisions import archive, controls, rule
from localsalt.gitops.revisions.candidate import Candidate
from localsalt.gitops.revisions.ledger import Attempt, Pins, name_of
from localsalt.gitops.revisions.occasion import Occasion
from localsalt.gitops.running import Request, RevisionRun, Stopped, why_disabled
from localsalt.host.locks import exclusive_run
from localsalt.host.undo_journal import UndoJournal

if TYPE_CHECKING:
    from localsalt.fileserver.git.resolver import Resolver
    from localsalt.fileserver.sources import Sources
    from localsalt.gitops.confirmation.proceedings import Proceedings
    from localsalt.gitops.reboots.rebooting import Rebooting
    from localsalt.gitops.rollback.rolling_back import RollingBack

__all__ = ["Request", "converge"]
log = logging.getLogger("localsalt")


def converge(config: Config, secrets: Secrets, request: Request) -> Report:
    """Run one cycle, under the run lock. What goes wrong is in the report, and is not raised."""
    started = time.monotonic()
    request = request._replace(trigger=Trigger(request.trigger))  # a program may give it as text
    try:
        with exclusive_run(config, f"a highstate ({request.trigger})", request.queue):
            is_on_trial = not request.asks_for_a_dry_run and _is_on_trial(config)
            if is_on_trial:
                config, request = _as_the_trial_began(config, request)
            request = request.with_test_settled(config)
            held_back = _held_back(config, request, is_on_trial)
            report = held_back or _Cycle(config, secrets, request).run()
    except (LocalsaltError, OSError) as error:
        report = Report(error=describe(error))
        request = request.with_test_settled(config)
    return report._replace(seconds=time.monotonic() - started, test=request.test or report.test)


def _is_on_trial(config: Config) -> bool:
    return (
        os.path.isdir(UndoJournal(config).folder) and recovered_ledger(config).attempt is not None
    )


def _as_the_trial_began(config: Config, request: Request) -> tuple[Config, Request]:
    """The config and arguments to go on with: the config on disk may be the revision's work."""
    from localsalt.gitops.confirmation.trial import names_other_sources, saved_setting

    setting = saved_setting(config)
    if setting is None or (not request.is_automatic and names_other_sources(config)):
        return config, request
    return setting.config, request._replace(arguments=setting.arguments)


def _held_back(config: Config, request: Request, is_on_trial: bool) -> Report | None:
    """The report of a cycle that a pause or `state.disable` keeps from running."""
    # The revision on trial may be what has disabled highstates, and then it must be rolled back.
    if not is_on_trial and (disabled := why_disabled(config)):
        if request.is_automatic:
            return Report(skipped=True, reason=disabled, cause=Reason.DISABLED)
        raise UsageError(disabled)
    if pause := controls.read_pause(config):
        if request.is_automatic:
            return Report(skipped=True, reason=str(pause), cause=Reason.PAUSED)
        log.warning("this host is %s", pause)
    return None


class _Cycle:
    """The one executor. Each step returns the cycle's report, or None if another step follows."""

    def __init__(self, config: Config, secrets: Secrets, request: Request) -> None:
        self._config = config
        self._secrets = secrets
        self._request = request
        self._configured = configured_sources(config, secrets, request.bundle)
        self._journal = UndoJournal(config)
        self._record = Recorder(config, secrets, request)
        self._broken: Why | None = None  # why the candidate did not compile
        self._proceedings: Proceedings | None = None
        self._tried: tuple[RevisionRun, Report] | None = None  # this cycle's run of a trial
        self._rolling_back: RollingBack | None = None  # once the host is restored
        self._rollback: Rollback | None = None
        self._last_run: RevisionRun | None = None
        self._is_confirmed = False  # this cycle has ended a trial, and the revision stays
        self._rebooting: Rebooting | None = None  # only on a host that has to do with `reboot`
        if not request.test and controls.has_reboot_records(config):
            self._reboots()

    def run(self) -> Report:
        try:
            report = self._converge()
        except Stopped:
            error = "the run was told to stop; the next one takes it up"
            return Report(error=error, cause=Reason.INTERRUPTED)
        except (LocalsaltError, OSError) as error:
            report = Report(error=describe(error))
        if self._rebooting and controls.read_dry_runs(self._config):
            self._rebooting = None  # a reboot is a change too
        if not report.test or self._request.test:
            self._plan_any_reboot(report)
        self._record.end(report)
        if self._proceedings and not self._record.ledger.attempt:
            self._proceedings.end()
        reboot = self._rebooting.finish() if self._rebooting else None
        return report._replace(rollback=self._rollback, reboot=reboot)

    def _converge(self) -> Report:
        if not self._request.trigger.traits.only_if_due:  # a poll that finds nothing has no entry
            self._record.begin()
        self._take_up_any_trial()
        self._candidate = self._fetch()
        steps = {
            Action.SKIP: self._skip,
            Action.WAIT: self._wait,
            Action.TRY: self._try,
            Action.ENFORCE: self._enforce,
            Action.CONFIRM: self._confirm,
            Action.UNDO: self._undo,
        }
        report = None
        while report is None:
            step = decide(self._record.ledger, self._outlook(), self._request, time.time())
            log.debug("next step: %s (%s)", step.action.name.lower(), step.why.code)
            report = steps[step.action](step)
        candidate = self._candidate
        fetch_problem = report.fetch_problem or candidate.fetch_problem
        waiting = None if report.skipped else candidate.waiting
        return report._replace(wanted=candidate.pins, fetch_problem=fetch_problem, waiting=waiting)

    # Looking.

    def _take_up_any_trial(self) -> None:
        attempt = self._record.ledger.attempt
        if attempt is None and self._rebooting:
            self._proceedings = self._rebooting.reopen_any_trial(self._can_return_to)
        if attempt is None or self._request.test:
            return
        from localsalt.gitops.confirmation.proceedings import Proceedings

        self._proceedings = Proceedings.taken_up(self._config)
        if attempt.condemned_by is not None:  # before the fetch: it may bring the network back
            self._record.begin()
            self._rolling_back = self._restore()

    def _fetch(self) -> Candidate:
        config, request = self._config, self._request
        occasion = Occasion(
            lambda sources: new_context(config, self._secrets, chosen=sources),
            record=not request.test,
            is_poll=request.trigger is Trigger.POLL,
            by_hand=not request.is_automatic,
            held=bool(controls.read_hold(config)),
            skip_wait=request.skip_wait,
            retry=request.retry,
        )
        ledger = self._record.ledger
        if not request.may_dial and ledger.last_run and not ledger.attempt:
            unasked = occasion._replace(fetch=False)
            cached = rule.candidate_in_turn(config, self._configured, ledger, unasked)
            if self._is_as_last_seen(cached):
                return cached._replace(is_fresh=False)
        fetching = config if ledger.last_run else baked.for_first_fetch(config)
        return rule.candidate_in_turn(fetching, self._configured, ledger, occasion)

    def _is_as_last_seen(self, cached: Candidate) -> bool:
        """Whether a cycle on the cache would only repeat the last. All else needs the remotes."""
        ledger = self._record.ledger
        if not cached.pins or not cached.is_at(ledger.wanted):
            return False
        if bool(cached.fetch_problem) != bool(ledger.fetch_problem):
            return False
        self._candidate = cached
        step = decide(ledger, self._outlook(), self._request, time.time())
        starts_anew = step.action is Action.TRY and not cached.is_at(ledger.applied)
        return step.verdict.kind == ledger.verdict and not starts_anew

    def _outlook(self) -> Outlook:
        candidate, config = self._candidate, self._config
        silent = frozenset(url for url, mirror in candidate.mirrors.items() if mirror.is_silent)
        silent -= self._bundled()
        has_acted = self._record.has_begun or self._rollback is not None
        owes_a_run = self._rebooting is not None and self._rebooting.owes_a_run
        return Outlook(
            candidate.pins,
            candidate.is_at,
            self._can_return_to,
            error=candidate.error,
            broken=self._broken,
            fetch_problem=candidate.fetch_problem,
            answered=frozenset(remote.url for remote in self._configured.remotes) - silent,
            silent=silent,
            held=controls.read_hold(config),
            codes=self._record.codes,
            standing=self._proceedings.standing if self._proceedings else Standing(),
            poll=config.settings.poll,
            is_owed=has_acted or owes_a_run or history.was_interrupted(config),
        )

    def _bundled(self) -> set[str]:
        """The remotes that a bundle stands in for. No trial waits for them, or asks for them."""
        bundle, mirrors = self._configured.bundle, self._candidate.mirrors
        return {url for url, mirror in mirrors.items() if bundle and bundle.serves(mirror)}

    def _can_return_to(self, pins: Pins) -> bool:
        """Whether the config still names the sources of a revision. A folder has no past."""
        urls = {pin.url for pin in pins}
        main = [self._configured.repo] if self._configured.repo else self._configured.remotes
        return not self._configured.folder and any(remote.url in urls for remote in main)

    # The steps.

    def _skip(self, step: Step) -> Report:
        if self._request.on_idle:
            self._request.on_idle(self._candidate)
        return self._record.nothing_new(self._candidate)

    def _try(self, step: Step) -> Report | None:
        """Run the candidate."""
        candidate, record = self._candidate, self._record
        if self._is_overtaken_after_a_boot():
            return self._try_the_applied()
        record.offered(candidate, step.verdict)
        run = self._run_of(candidate.usable_sources(), candidate.revision)
        record.awaits_packages = run.awaits_packages()
        held = controls.read_dry_runs(self._config)
        is_likely_dry = held and candidate.is_at(held.revision)
        if not (is_likely_dry or record.awaits_packages):
            record.announce(candidate)
        if self._rebooting and not candidate.is_at(record.ledger.applied):
            self._rebooting.before_a_new_revision()
        if step.on_trial:
            return self._put_on_trial(run)
        stands_in = bool(candidate.waiting) and candidate.is_at(record.ledger.applied)
        report = self._checked(run, run.apply_unless_held(stands_in=stands_in))
        if report.error:
            return self._did_not_compile(run, report)
        return record.ran(report, run.revision)

    def _try_the_applied(self) -> Report | None:
        """Go on with the trial of the applied revision, from its kept copy."""
        attempt, proceedings = self._on_trial()
        self._record.begin()
        try:
            run = self._kept_run(attempt.revision)
        except LocalsaltError as error:
            proceedings.no_longer_runs(str(error))
            return None
        return self._put_on_trial(run)

    def _did_not_compile(self, run: RevisionRun, report: Report) -> Report | None:
        if report.unmanaged:  # it counts as healthy, or a fallback would bring old states back
            return self._record.ran(report, run.revision)
        self._broken = Why(report.code, (report.error or "",))
        self._record.wanted_failed = True
        return None

    def _put_on_trial(self, run: RevisionRun) -> Report | None:
        from localsalt.gitops.confirmation.proceedings import Proceedings

        outlook, attempt = self._outlook(), self._record.ledger.attempt
        if attempt and self._proceedings:
            self._proceedings.start_again(is_silent=not outlook.silent.isdisjoint(attempt.answered))
        else:
            self._proceedings = Proceedings.begun(self._config, self._request, self._journal)
            answered = sorted(outlook.answered - self._bundled())
            self._record.note(attempt=Attempt(outlook.pins, answered))
        proceedings = self._proceedings
        journalling = self._journalling(run, proceedings)
        if attempt and (proceedings.standing.after_boot or self._journal.entries("state")):
            report = run.apply(journalling)  # it has changed the host, so it must be judged
        else:
            report = run.apply_unless_held(journalling)
        if report.test:
            self._record.note(attempt=None)
            return self._record.ran(report, run.revision)
        if report.error and not attempt:  # nothing ran, so there is nothing to undo
            self._record.note(attempt=None)
            return self._did_not_compile(run, report)
        if report.error:  # it compiled before it ran
            proceedings.no_longer_runs(report.error)
            return None
        proceedings.states_ran()
        if not proceedings.standing.awaits_boot:
            report = self._checked(run, report)
            if reasons := ledger_rules.condemning(self._record.ledger, report):
                proceedings.fail(Why(Reason.CHECK_FAILED, tuple(reasons)))
        self._tried = run, report
        return None

    @contextmanager
    def _journalling(self, run: RevisionRun, proceedings: Proceedings) -> Iterator[None]:
        from localsalt.gitops.rollback.replay import JournalledReplay
        from localsalt.gitops.rollback.undoing import journalling

        proceedings.agree_to(run.terms)
        run.ctx.run.replay = JournalledReplay(self._journal)
        with journalling(self._journal, run.ctx):
            if proceedings.standing.after_boot:  # its run was finished, and so was every reaction
                run.ctx.run.changed_earlier = set()
            yield

    def _confirm(self, step: Step) -> Report | None:
        """Keep the revision on trial if a new process could take the next one."""
        attempt, proceedings = self._on_trial()
        if self._tried is None:  # it has let this host go, and so can no longer be opened
            self._record.begin()
            return self._record.ran(Report(attempt.revision), self._candidate.revision)
        run, report = self._tried
        is_a_repeat = ledger_rules.is_a_repeat(self._record.ledger, report)
        if is_a_repeat and not proceedings.standing.after_boot:
            return self._record.ran(report, run.revision)
        checks = proceedings.confirm(
            attempt._replace(revision=report.revision), run.ctx, self._request
        )
        run.stop_if_told()
        if checks is None:
            return None
        is_overtaken = self._is_overtaken_after_a_boot()
        report = self._record.ran(report._replace(checks=[*report.checks, *checks]), run.revision)
        if not is_overtaken:
            self._is_confirmed = True
            return report
        self._record.judged(report)
        self._record.go_on_after(report)
        self._reboots().ran_on_the_new_boot()
        proceedings.end()
        self._proceedings = self._tried = None
        return None

    def _wait(self, step: Step) -> Report | None:
        """Wait for the remote here. A reboot is waited for by ending the cycle."""
        attempt, proceedings = self._on_trial()
        if step.why.code is Reason.AWAITING_REBOOT:
            idle = Report(attempt.revision, skipped=not self._record.has_begun)
            report = self._tried[1] if self._tried else idle
            return report._replace(cause=step.why.code)
        assert self._tried
        run = self._tried[0]
        self._record.awaits_remote(attempt, proceedings.standing)
        proceedings.rest(lambda: run.ctx.run.stop_requested)
        run.stop_if_told()
        return None

    def _enforce(self, step: Step) -> Report:
        """Run the held, the applied or the last healthy revision in place of the candidate."""
        verdict, code = step.verdict, step.why.code
        if verdict.kind == rule.UNUSABLE and rule.keeps_to_a_window(
            self._config, self._record.ledger
        ):
            verdict = verdict._replace(instead=self._record.ledger.applied)
        self._record.offered(self._candidate, verdict)
        nothing = Report(
            self._candidate.pins, reason=verdict.reason, error=verdict.reason, cause=code
        )
        if not verdict.instead:
            return nothing
        if verdict.kind != rule.HELD and not self._can_return_to(verdict.instead):
            return nothing
        try:
            run = self._kept_run(verdict.instead)
            stands_in = verdict.kind != rule.HELD  # an operator's choice speaks for itself
            report = self._checked(run, run.apply_unless_held(stands_in=stands_in))
        except LocalsaltError as error:
            report = Report(error=str(error))
        if report.error is None:
            return self._record.ran(
                report._replace(reason=verdict.reason, cause=code), run.revision
            )
        if report.error == verdict.reason:
            return nothing
        both = f"{verdict.reason}; and {name_of(verdict.instead)} cannot run: {report.error}"
        return nothing._replace(error=both)

    def _undo(self, step: Step) -> Report | None:
        """Roll the revision on trial back. If an earlier cycle ran it, this one then goes on."""
        attempt, proceedings = self._on_trial()
        record, tried = self._record, self._tried
        why = proceedings.condemn(step.why, attempt, self._secrets)
        if tried:
            record.condemned(
                tried[1]._replace(
                    checks=[*tried[1].checks, *proceedings.failed_checks], cause=why.code
                )
            )
        if self._rolling_back is None:
            record.begin_rollback(list(why.texts), tried[1].revision if tried else (), why.code)
            self._rolling_back = self._restore()
        attempt, _ = self._on_trial()
        healthy = record.ledger.fallback
        if not (step.apply_healthy and self._can_return_to(healthy)):
            healthy = ()
        report = self._rolling_back.finish(attempt, healthy, self._kept_run)
        would_loop = proceedings.standing.after_boot and self._reboots().would_ask_again()
        report = record.rolled_back(report, list(why.texts), why.code, may_retry=not would_loop)
        self._rollback, self._rolling_back, self._tried = report.rollback, None, None
        if tried:
            return report
        if self._candidate.fetch_problem or self._candidate.error:
            self._candidate = self._fetch()  # the rollback may have mended it
        return None

    # Reboots.

    def _reboots(self) -> Rebooting:
        from localsalt.gitops.reboots.rebooting import Rebooting

        if self._rebooting is None:
            self._rebooting = Rebooting(self._config, self._request, self._record, self._journal)
        return self._rebooting

    def _checked(self, run: RevisionRun, report: Report) -> Report:
        """The report with its health checks, less those that may well need the reboot to pass."""
        report = run.checked(report)
        if not (report.failed_checks and run.terms.reboot):
            return report
        return self._reboots().excuse_checks(report, self._checks_of_the_applied)

    def _checks_of_the_applied(self) -> list[str]:
        sources, _ = archive.open_saved(self._config, self._configured, self._record.ledger.applied)
        ctx = new_context(self._config, self._secrets, chosen=sources)
        return [check.name for check in checks_of(ctx)]

    def _is_overtaken_after_a_boot(self) -> bool:
        """Whether the revision on trial has waited for a boot, and is no longer the candidate."""
        attempt = self._record.ledger.attempt
        if not (attempt and self._proceedings and self._proceedings.standing.after_boot):
            return False
        return bool(self._candidate.error) or not self._candidate.is_at(attempt.revision)

    def _plan_any_reboot(self, report: Report) -> None:
        run = self._last_run
        if run and not run.ctx.live:  # an image has a boot ahead of it in any case
            return
        has_run = run is not None and (report.unmanaged or not report.error)
        # A rollback may end with no revision run after the bad one.
        is_applied = has_run and set(report.revision) == set(self._record.ledger.applied)
        terms = run.terms if run and is_applied else None
        if not self._request.test and (self._rebooting or (terms and terms.reboot)):
            self._reboots().plan(report, terms, self._is_confirmed)
        elif self._request.may_reboot and terms and not terms.reboot:
            log.warning("--reboot does nothing, since localsalt.yaml has no `reboot`")

    # What the steps share.

    def _on_trial(self) -> tuple[Attempt, Proceedings]:
        attempt = self._record.ledger.attempt
        assert attempt and self._proceedings, "`decide` names this step only during a trial"
        return attempt, self._proceedings

    def _restore(self) -> RollingBack:
        from localsalt.gitops.rollback.rolling_back import RollingBack

        rolling_back = RollingBack(self._config, self._configured, self._journal)
        rolling_back.restore()
        return rolling_back

    def _kept_run(self, pins: Pins) -> RevisionRun:
        return self._run_of(*archive.open_saved(self._config, self._configured, pins))

    def _run_of(self, sources: Sources, revision: Resolver | None) -> RevisionRun:
        run = RevisionRun(self._config, self._secrets, self._request, sources, revision)
        jid_of(run.ctx, self._record.events.jid)
        self._last_run = run
        return run
