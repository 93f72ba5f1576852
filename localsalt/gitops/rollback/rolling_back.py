"""One rollback: restore the host, apply the last healthy revision, and see how the host then is."""

from __future__ import annotations

import os
from collections.abc import Callable

from localsalt.core.config import Config
from localsalt.core.errors import LocalsaltError
from localsalt.fileserver.configured import ConfiguredSources
from localsalt.gitops.builtin_checks import remote_check
from localsalt.gitops.reasons import Reason
from localsalt.gitops.report import Report, Rollback
from localsalt.gitops.revisions.ledger import Attempt, Pins, name_of
from localsalt.gitops.rollback.undoing import Undoing
from localsalt.gitops.running import RevisionRun
from localsalt.host import agent_pipe
from localsalt.host.run_marker import running_states
from localsalt.host.undo_journal import UndoJournal

_SUPERSEDED = "its run was interrupted, and it is no longer the one to run"


class RollingBack:
    """A rollback under way: call `restore`, and then `finish`."""

    def __init__(self, config: Config, configured: ConfiguredSources, journal: UndoJournal) -> None:
        self._config = config
        self._configured = configured
        self._journal = journal
        self._undoing = Undoing(journal)

    def restore(self) -> None:
        """Put back files, sysctls, services, the network and the firewall."""
        with running_states(self._config):
            self._undoing.restore()

    def finish(
        self, attempt: Attempt, healthy: Pins, start: Callable[[Pins], RevisionRun]
    ) -> Report:
        """Apply `healthy`, unless it is empty, and restart what the revision touched.

        The report's `cause` is `ERROR` if that one cannot be applied either.
        """
        run, report = None, Report()
        try:
            if healthy:
                run = start(healthy)
                report = run.apply()
        except LocalsaltError as error:
            report = Report(healthy, error=str(error))
        with running_states(self._config):
            restored, not_undone = self._undoing.finish()
        if self._has_touched_the_config():  # the agent may have started with what the revision left
            agent_pipe.ring(self._config, agent_pipe.RELOAD)
        if report.error and not report.unmanaged:
            not_undone.append(f"{name_of(report.revision)} could not be applied: {report.error}")
            report = report._replace(succeeded=False, cause=Reason.ERROR)
        elif run and not report.error:
            report = run.checked(
                report, [remote_check(self._config, self._configured, attempt.answered)]
            )
        reasons = attempt.condemned_by or [_SUPERSEDED]
        rollback = Rollback(attempt.revision, reasons, restored, not_undone)
        return report._replace(error=None, rollback=rollback)

    def _has_touched_the_config(self) -> bool:
        folder = os.path.realpath(self._config.folder)
        paths = (entry.facts["path"] for entry in self._journal.entries("file"))
        return any(f"{path}/".startswith(f"{folder}/") for path in paths)
