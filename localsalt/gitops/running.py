"""Runs one revision: compile, apply, check."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple

from localsalt.core.config import Config
from localsalt.core.context import Context, Lazy
from localsalt.core.errors import CompileError, LocalsaltError, describe
from localsalt.core.redact import Secrets
from localsalt.core.registry import Function, functions_of
from localsalt.core.state_tag import NO_STATES
from localsalt.core.trigger import Trigger
from localsalt.engine.policy import HELD_BY, DisabledError, refuse_disabled
from localsalt.fileserver.git.resolver import Resolver
from localsalt.fileserver.sources import Sources
from localsalt.gitops import baked
from localsalt.gitops.confirmation.terms import Terms, terms_of
from localsalt.gitops.health import Check, checks_of, run_checks
from localsalt.gitops.minion import new_context
from localsalt.gitops.reasons import Reason, code_of
from localsalt.gitops.report import Report, Results
from localsalt.gitops.revisions import controls
from localsalt.gitops.revisions.ledger import pins_of

if TYPE_CHECKING:
    from localsalt.fileserver.bundles.held import Bundle
    from localsalt.gitops.revisions.candidate import Candidate

log = logging.getLogger("localsalt")


class Request(NamedTuple):
    """What is asked of one cycle."""

    trigger: Trigger = Trigger.APPLY
    test: bool = False
    arguments: Mapping[str, Any] = {}  # for `state.highstate`
    on_context: Callable[[Context], object] | None = None  # called for each revision that is tried
    queue: bool = True
    retry: bool = False  # run the newest revision even if it is quarantined
    skip_wait: bool = False  # take the newest revision before its wave's turn
    origin: Mapping[str, str] = {}  # the `user` and `jid`, if the trigger is `master`
    bundle: Bundle | None = None  # the one that `apply FILE` has just checked
    may_dial: bool = True  # else it fetches only if the cache cannot serve for a repeat run
    on_idle: Callable[[Candidate], object] | None = None  # called if a poll finds nothing to do
    may_reboot: bool = False  # as the agent's cycles may, if `reboot` finds that one is due

    @property
    def is_automatic(self) -> bool:
        return Trigger(self.trigger).traits.obeys_pause

    @property
    def asks_for_a_dry_run(self) -> bool:
        """Whether the caller has asked for one, by `--test`, `test=True` or `mock=True`."""
        return bool(self.test or self.arguments.get("test") or self.arguments.get("mock"))

    def with_test_settled(self, config: Config) -> Request:
        """The request with `test` set if the caller or the config makes the run a dry one."""
        by_config = self.arguments.get("test") is None and bool(config["test"])
        return self._replace(test=self.asks_for_a_dry_run or by_config)


def why_disabled(config: Config) -> str | None:
    """Why no cycle may run, after `state.disable highstate`; None if one may.

    Custom grains have no say: they would lock a fix out.
    """
    from localsalt.host.grains import load_grains

    ctx = new_context(config, Secrets(), fetch=False)
    ctx = ctx._replace(lazy_grains=Lazy(lambda: load_grains(config)))
    try:
        refuse_disabled(ctx, ["highstate"])
    except DisabledError as error:
        return str(error)
    except LocalsaltError:
        pass  # the run reports a broken grains file, and a rollback may mend it
    return None


class Stopped(Exception):
    """The run was told to stop. What it leaves is resumed as after a kill."""


class RevisionRun:
    """One run of one revision."""

    def __init__(
        self,
        config: Config,
        secrets: Secrets,
        request: Request,
        sources: Sources,
        revision: Resolver | None,
    ) -> None:
        self.ctx = new_context(config, secrets, chosen=sources)
        self.revision = revision
        self._config = config
        self._request = request
        self._checks: list[Check] = []
        self.terms = Terms()  # known once it has been applied
        # Whether `test: True` in the pillar or a grain makes it dry. A rollback is never held up.
        self._minds_a_hold = False
        if request.on_context:
            request.on_context(self.ctx)

    @property
    def held_by(self) -> str | None:
        """`pillar` or `grains`, once `test: True` there has made this run a dry one."""
        return self.ctx.run.cache.get(HELD_BY)

    @property
    def is_dry(self) -> bool:
        return self._request.test or bool(self.held_by)

    def apply(self, around: AbstractContextManager[None] | None = None) -> Report:
        """Compile and run. If it does not compile, no state runs and the report has an `error`."""
        ctx = self.ctx
        report = Report(warnings=ctx.run.warnings, events=ctx.run.events)
        try:
            self._take_packages()
            self._checks, self.terms = checks_of(ctx), terms_of(ctx)
            _check_prune(ctx)
            with around or nullcontext():
                ctx.run.changed_earlier |= baked.unheard_changes(ctx.config)
                results = self._pruned(self._highstate())
        except Exception as error:  # whatever a commit provokes, the last healthy one must run
            log.debug("traceback", exc_info=True)
            report = self._not_run(report, error)
        else:
            report = report._replace(
                results=results, succeeded=not ctx.run.retcode, test=self.is_dry
            )
        self.stop_if_told()
        if not (report.error or self.is_dry):
            baked.forget_changes(ctx.config)
        return report._replace(revision=pins_of(ctx.sources.revision))

    def apply_unless_held(
        self, around: AbstractContextManager[None] | None = None, stands_in: bool = False
    ) -> Report:
        """Apply the revision, or only try it out if its pillar or a grain has `test: True`.

        One that `stands_in` for a newer revision cannot lift the hold that this has brought.
        """
        config, request = self._config, self._request
        if request.test or request.arguments.get("test") is not None:
            return self.apply(around)
        self._minds_a_hold = True
        if stands_in and (place := controls.held_by_a_newer_revision(config)):
            self.ctx.run.modes.held_by = place
            return self.apply(around)
        report = self.apply(around)
        if self.held_by:
            controls.write_dry_runs(config, controls.DryRuns(self.held_by, report.revision))
        elif report.unmanaged or not report.error:
            controls.write_dry_runs(config, None)
        return report

    def awaits_packages(self) -> bool:
        """Install its Python packages, and say whether the line or the index has kept any back.

        No code of the revision runs. `apply` reports this failure and any other.
        """
        try:
            self._take_packages()
        except Exception as error:
            from localsalt.engine.compat.packages.errors import NotYetError

            return isinstance(error, NotYetError)
        return False

    def _take_packages(self) -> None:
        """Have the revision's own Python packages, and none of a revision that ran before it."""
        listed, request = self.ctx.sources.states.packages, self._request
        if listed or "localsalt.engine.compat.packages.using" in sys.modules:
            from localsalt.engine.compat.packages.using import use_no_packages, use_packages

            if listed:
                use_packages(self.ctx, listed, at_once=request.retry or not request.is_automatic)
            else:
                use_no_packages()

    def _highstate(self) -> Results:
        from localsalt.modules.state.applying import run_highstate

        test = None if self._minds_a_hold else self._request.test
        arguments = {**self._request.arguments, "test": test}
        function = self.ctx.lookup("modules", "state.highstate")
        if function is not functions_of("modules", "state")["highstate"]:
            return _results_of_own_highstate(function(self.ctx, **arguments))
        raising = Function(
            function.name, run_highstate, function.refuses, is_risky=function.is_risky
        )
        results: Results = raising(self.ctx, **arguments)
        return results

    def _pruned(self, results: Results) -> Results:
        """Bring the record of what was made up to date, and add the results of any pruning."""
        ctx, request = self.ctx, self._request
        if self.is_dry:
            is_due = bool(ctx.sources.manifest.prune)
        else:  # only a revision on trial has a replay
            is_due = bool(ctx.run.replay) or os.path.exists(f"{ctx.config.state_dir}/made.log")
        if not is_due:
            return results
        from localsalt.gitops.pruning.revision import after_states

        return after_states(ctx._replace(test=self.is_dry), request.arguments, results)

    def _not_run(self, report: Report, error: Exception) -> Report:
        from localsalt.engine.highstate import NoStatesError
        from localsalt.render.topfile import top_path

        ctx = self.ctx
        if isinstance(error, NoStatesError) and ctx.files.find(top_path(ctx), ctx.saltenv):
            return report._replace(error=str(error), unmanaged=True, cause=Reason.UNMANAGED)
        cause = describe(error)
        if isinstance(error, NoStatesError) and ctx.config.settings.repo and ctx.sources.top:
            from localsalt.fileserver.unused_tops import states_advice

            cause += states_advice(ctx.sources.top, top_path(ctx))
        return report._replace(error=cause, cause=code_of(error))

    def checked(self, report: Report, built_in: list[Check] | None = None) -> Report:
        """The report, with the results of the revision's health checks."""
        if report.error or self.is_dry or not self.ctx.live:
            return report
        checks = list(run_checks(self.ctx, self._checks + (built_in or [])))
        self.stop_if_told()
        return report._replace(checks=checks)

    def stop_if_told(self) -> None:
        """Raise `Stopped` if the run has been told to stop."""
        if self.ctx.run.stop_requested:
            raise Stopped


def _check_prune(ctx: Context) -> None:
    """A mistake in `prune` is an error of the commit, so it is raised before any state runs."""
    if ctx.sources.manifest.prune:
        from localsalt.gitops.pruning.policy import policy_of

        policy_of(ctx.sources.manifest)


def _results_of_own_highstate(returned: Any) -> Results:
    """The results in what a user's `state.highstate` returned. Raises if that is an error.

    A tree's `_modules/state.py` may replace `state.highstate`, and answers as Salt's does.
    """
    from localsalt.engine.highstate import NoStatesError

    if isinstance(returned, list):
        raise CompileError("; ".join(returned))
    if NO_STATES in returned:
        raise NoStatesError(returned[NO_STATES]["comment"])
    return dict(returned)
