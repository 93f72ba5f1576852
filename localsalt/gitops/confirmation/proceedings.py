"""One cycle's part in a trial: it keeps the record, and tells `decide` how things stand."""

from __future__ import annotations

import time
from collections.abc import Callable

from localsalt.core.config import Config
from localsalt.core.context import Context
from localsalt.core.redact import Secrets
from localsalt.gitops.confirmation import timer
from localsalt.gitops.confirmation.lifeline import lifeline_of
from localsalt.gitops.confirmation.rehearsing import CONFIG, NEXT_CYCLE, REMOTE, Finding, rehearse
from localsalt.gitops.confirmation.terms import Terms
from localsalt.gitops.confirmation.trial import Trial, read_trial, save_setting, write_trial
from localsalt.gitops.decision import MOST_INTERRUPTIONS, Standing
from localsalt.gitops.health import Checked
from localsalt.gitops.ledger_rules import HANGS
from localsalt.gitops.reasons import Reason, Why
from localsalt.gitops.records import history
from localsalt.gitops.revisions.ledger import Attempt
from localsalt.gitops.revisions.rollout import clock
from localsalt.gitops.rollback.undoing import capture_host
from localsalt.gitops.running import Request
from localsalt.host import agent_unit
from localsalt.host.reboots import pending_shutdown
from localsalt.host.undo_journal import UndoJournal

_SHORTEST_REST, _LONGEST_REST = 2.0, 15.0  # seconds between two questions to a silent remote
_CUT_SHORT = f"its run was cut short {MOST_INTERRUPTIONS} times, by kills, timeouts or reboots"


class Proceedings:
    """The trial under way. What a later cycle must know goes in its record at once."""

    def __init__(self, config: Config, trial: Trial) -> None:
        self.trial = trial
        self._config = config
        self.failed_checks: list[Checked] = []  # the built-in one that the last rehearsal failed
        self._failure: Why | None = None
        self._has_run = self._has_rested = self._awaits_boot = False

    @classmethod
    def begun(cls, config: Config, request: Request, journal: UndoJournal) -> Proceedings:
        """Note how the host is, and arm the timer. No state of the revision has run yet."""
        journal.drop()
        trial = Trial(lifeline_of(config, request.trigger), shutdown_before=_shutdown(config))
        save_setting(journal, config, request.arguments)
        write_trial(config, trial)
        if trial.lifeline.service_command:
            timer.arm(config)  # before the services are noted, so that a rollback leaves it on
        capture_host(journal)
        return cls(config, trial)

    @classmethod
    def taken_up(cls, config: Config) -> Proceedings:
        """The proceedings of a trial that an earlier cycle began."""
        trial = read_trial(config)
        proceedings = cls(config, trial)
        if trial.reboots_from and trial.reboots_from == clock.now().boot:
            proceedings._awaits_boot = proceedings._shutdown_is_new()
        if trial.condemned_for in set(Reason):
            proceedings._failure = Why(Reason(trial.condemned_for))
        return proceedings

    @classmethod
    def reopened(cls, config: Config, request: Request, journal: UndoJournal) -> Proceedings:
        """Begin a trial again after the boot that it has waited for. Its journal is back."""
        earlier = read_trial(config)
        trial = Trial(earlier.lifeline, 0, shutdown_before=_shutdown(config), after_boot=True)
        save_setting(journal, config, request.arguments)
        write_trial(config, trial)
        if trial.lifeline.service_command:
            timer.arm(config)
        return cls(config, trial)

    @property
    def standing(self) -> Standing:
        trial = self.trial
        return Standing(
            starts=trial.starts,
            has_run=self._has_run,
            failure=self._failure,
            awaits_boot=self._awaits_boot,
            silence=trial.silence,
            silent_for=clock.now().since(trial.silent_since) if trial.silence else 0,
            confirm_within=trial.confirm_within,
            has_rested=self._has_rested,
            let_go=trial.let_go,
            after_boot=trial.after_boot,
        )

    def start_again(self, is_silent: bool) -> None:
        """Count one more start. A wait for the remote goes on instead, if that is still silent."""
        if not (is_silent and self.trial.silence):
            self._note(
                self.trial._replace(starts=self.trial.starts + 1, silence="", reboots_from="")
            )

    def agree_to(self, terms: Terms) -> None:
        """Record the revision's terms, before any of its states can cut the host off."""
        self._note(self.trial._replace(confirm_within=terms.confirm_within, let_go=terms.let_go))

    def states_ran(self) -> None:
        self._has_run = True
        self._note_any_reboot()

    def no_longer_runs(self, error: str) -> None:
        """Note that the revision, which compiled when its trial began, does not now."""
        self._has_run = True
        if not self.trial.let_go:
            self._failure = Why(Reason.CUT_OFF, (str(Finding(Reason.CUT_OFF, NEXT_CYCLE, error)),))

    def fail(self, why: Why) -> None:
        """Condemn the revision, unless the host is going down, which would explain anything."""
        if not self._note_any_reboot():
            self._failure = why

    def confirm(self, attempt: Attempt, ctx: Context, request: Request) -> list[Checked] | None:
        """Rehearse the next cycle. Returns the checks if all pass; else `standing` says more."""
        if self.trial.let_go or not ctx.live:
            return []
        started = time.monotonic()
        finding = rehearse(self._config, attempt, self.trial.lifeline, request.arguments)
        seconds = round(time.monotonic() - started, 3)
        if finding is None:
            return [
                Checked(CONFIG, None, 0),
                Checked(REMOTE, None, 0),
                Checked(NEXT_CYCLE, None, seconds),
            ]
        problem = " ".join(ctx.secrets.mask(finding.problem).split())[:500]
        reason = str(finding._replace(problem=problem))
        self.failed_checks, self._has_rested = [Checked(finding.check, problem, seconds)], False
        if finding.code is not Reason.REMOTE_SILENT:
            self.fail(Why(finding.code, (reason,)))
        elif not self._note_any_reboot() and not self.trial.silence:
            self._note(self.trial._replace(silence=reason, silent_since=clock.now()))
        return None

    def condemn(self, why: Why, attempt: Attempt, secrets: Secrets) -> Why:
        """Record why the rollback begins, for a cycle that has to finish it. Returns it masked."""
        self._note(self.trial._replace(condemned_for=why.code))
        if why.code is Reason.INTERRUPTED and not why.texts:
            outcomes = history.last_outcomes(self._config, MOST_INTERRUPTIONS, attempt.revision)
            hangs = outcomes == [history.TIMED_OUT] * MOST_INTERRUPTIONS
            return Why(why.code, (HANGS if hangs else _CUT_SHORT,))
        return Why(why.code, tuple(map(secrets.mask, why.texts)))

    def rest(self, is_stopped: Callable[[], bool]) -> None:
        """Let some time pass before the remote is asked again, but not past the deadline."""
        standing = self.standing
        seconds = min(max(standing.silent_for / 4, _SHORTEST_REST), _LONGEST_REST)
        until = time.monotonic() + min(seconds, standing.confirm_within - standing.silent_for)
        while time.monotonic() < until and not is_stopped():
            time.sleep(0.1)
        self._has_rested = True

    def end(self) -> None:
        if self.trial.lifeline.service_command:
            timer.disarm()

    def _note_any_reboot(self) -> bool:
        """Whether the revision has asked for a reboot. If so, its checks belong after that."""
        self._awaits_boot = self._shutdown_is_new()
        if self._awaits_boot:
            self._note(self.trial._replace(reboots_from=clock.now().boot))
        return self._awaits_boot

    def _shutdown_is_new(self) -> bool:
        return _shutdown(self._config) not in ("", self.trial.shutdown_before)

    def _note(self, trial: Trial) -> None:
        if trial != self.trial:
            self.trial = trial
            write_trial(self._config, trial)


def _shutdown(config: Config) -> str:
    """The shutdown that is pending, as text; empty if there is none.

    A config under `root_dir` is not the whole machine's, and neither are its reboots.
    """
    return "" if agent_unit.obstacle(config) else pending_shutdown()
