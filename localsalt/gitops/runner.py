"""The one job runner. Every entry point hands it a call and a trigger, and gets a masked return.

It owns what they would otherwise each do in their own way: `unmask=`, the run lock, the choice of
sources, SIGTERM, the history, masking and returners.
"""

from __future__ import annotations

import os
import signal
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from enum import Enum, auto
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from localsalt.core.config import Config
from localsalt.core.context import Context, Run, log
from localsalt.core.data import split_commas
from localsalt.core.errors import describe
from localsalt.core.redact import Secrets
from localsalt.core.trigger import Returning, Trigger
from localsalt.core.tuples import NamedTuple
from localsalt.engine.job import Call, Return, run_job, take_unmask
from localsalt.gitops.calls import ORIGIN, run_recorded, waits_for_the_lock
from localsalt.gitops.minion import Parts, assemble, new_context

if TYPE_CHECKING:
    from localsalt.fileserver.sources import Sources
    from localsalt.gitops.report import Report
    from localsalt.gitops.running import Request


class MaskedReturn(NamedTuple):
    """What a call gave, fit to be shown. Secrets are in it only if a person asked for them."""

    value: Any
    retcode: int
    outputter: str | None


class Stage(Enum):
    """How far a job has come, which decides what SIGTERM does to it."""

    PREPARING = auto()  # queueing, fetching or rendering, so there is nothing to finish
    IN_FUNCTION = auto()  # in a function that is no state run, such as `pkg.upgrade`
    IN_STATES = auto()


# Called on SIGTERM if no state has begun. It ends the process, or returns to let the job go on.
Leave = Callable[[Stage], None]


def die_of_sigterm(stage: Stage) -> None:
    """End as any program would, which is what a person at a terminal expects."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.kill(os.getpid(), signal.SIGTERM)


def leave_while_preparing(status: int) -> Leave:
    """Exit with `status`, but let a function finish: nobody is there to mend half an upgrade."""

    def leave(stage: Stage) -> None:
        if stage is Stage.PREPARING:
            raise SystemExit(status)

    return leave


class JobRunner:
    """Runs the calls of one job.

    `fetch` overrules the trigger. `origin` is the `user` and `jid` of a master's job.
    """

    def __init__(
        self,
        config: Config,
        secrets: Secrets,
        trigger: Trigger,
        *,
        fetch: bool | None = None,
        origin: Mapping[str, str] | None = None,
        returning: Returning | None = None,
    ) -> None:
        self.trigger = Trigger(trigger)  # an older agent hands its children plain text
        self._traits = self.trigger.traits
        self.config = config.overridden(state_queue=True) if self._traits.queues else config
        self.secrets = secrets
        self.latest: Context | None = None  # the context that was adopted last
        self.stopping = False
        self._fetch = self._traits.fetches if fetch is None else fetch
        self._origin = origin or {}
        self._returning = returning or Returning()
        self._runs: WeakSet[Run] = WeakSet()
        self._stage = Stage.PREPARING
        self._leave: Leave = die_of_sigterm

    def run(self, call: Call, ctx: Context | None = None, queue: bool = False) -> MaskedReturn:
        """Make one call, in a new context or in `ctx`. Errors are raised, and are not masked.

        With `queue`, a state run waits for another whatever its arguments say.
        """
        self._begin(Stage.PREPARING if call.function.startswith("state.") else Stage.IN_FUNCTION)
        queueing = {**call.kwargs, "queue": True} if queue else call.kwargs
        unmask = call.shows_secrets and self._may_unmask()
        waits = waits_for_the_lock(self.config, call.function, queueing)
        # The lock comes before the revision, which may be another by the time its turn comes.
        try:
            with self.lock("states") if waits else nullcontext():
                returned = self._call(ctx or self.context(), call)
        except Exception as error:
            self._tell_returners(call, describe(error), 1)
            raise
        given = [*call.args, *call.kwargs.values()]
        value = self.secrets.mask_pillar(call.function, given, returned.value)
        self._tell_returners(call, value, returned.retcode)
        if unmask:
            return MaskedReturn(*returned)
        return MaskedReturn(self.secrets.mask_data(value), returned.retcode, returned.outputter)

    def _tell_returners(self, call: Call, value: Any, retcode: int) -> None:
        names = [*self._returning.names, *split_commas(self.config.get("return"))]
        if not (names and self._traits.for_this_host):
            return
        from localsalt.bus.standard_events import JobReturn, jid_of, return_fields
        from localsalt.engine import returners

        ctx = self.latest or new_context(self.config, self.secrets, False)
        job = JobReturn(jid_of(ctx), call.function, call.args, call.kwargs, value, retcode)
        fields = return_fields(self.config, job) | dict(self._returning.fields or {})
        returners.send(ctx, names, fields)

    def _may_unmask(self) -> bool:
        """Whether a request to see secrets is obeyed. If not, a warning says so."""
        if not self._traits.may_unmask:
            log.warning("unmask=True is not obeyed: the return of a %s is logged", self.trigger)
        return self._traits.may_unmask

    def _call(self, ctx: Context, call: Call) -> Return:
        function = ctx.lookup("modules", call.function)
        kwargs = dict(call.kwargs)
        if "unmask" not in function.signature.parameters:
            take_unmask(call.function, kwargs, call.args)
        if not self._traits.for_this_host:
            return run_job(ctx, call.function, call.args, kwargs)
        if self._traits.rolls_back and function.outputter == "highstate":
            from localsalt.gitops.cycle_call import cycle_arguments, run_cycle

            arguments = cycle_arguments(ctx, function, call.args, kwargs)
            if arguments is not None:
                return run_cycle(ctx, arguments, self._origin, self.adopt, self.trigger)
        if not self._fetch and function.outputter == "highstate":  # it has the applied revision
            from localsalt.gitops.revisions.controls import held_by_a_newer_revision

            ctx.run.modes.held_by = held_by_a_newer_revision(self.config)
        return run_recorded(ctx, self.trigger, call.function, call.args, kwargs)

    def converge(self, request: Request) -> Report:
        """Run a whole cycle. Its report is large, so whoever shows a part of it masks that."""
        from localsalt.gitops.cycle import converge

        arguments = dict(request.arguments)
        if take_unmask("state.highstate", arguments):
            self._may_unmask()  # for its warning

        def on_context(ctx: Context) -> None:
            if request.on_context:
                request.on_context(ctx)
            self.adopt(ctx)

        self._begin(Stage.PREPARING)
        ours = request._replace(trigger=self.trigger, arguments=arguments, on_context=on_context)
        report = converge(self.config, self.secrets, ours)
        call = Call("state.highstate", [], arguments)
        if report.error:
            self._tell_returners(call, [report.error], 1)
        elif not report.skipped:
            self._tell_returners(call, dict(report.results), 0 if report.succeeded else 2)
        return report

    def context(self, sources: Sources | None = None) -> Context:
        """A context for this job, on `sources` or else on those that its trigger gets."""
        if sources is None and not self._traits.for_this_host:
            from localsalt.gitops.revisions.candidate import newest_trusted

            sources = newest_trusted(self.config, self.secrets)
        return self.adopt(new_context(self.config, self.secrets, self._fetch, sources))

    def context_of(self, parts: Parts) -> Context:
        """A context for a job whose grains, pillar or functions are not this host's own."""
        return self.adopt(assemble(self.config, self.secrets, parts))

    def adopt(self, ctx: Context) -> Context:
        """Make the run of `ctx` a part of this job, so that it stops when the job is told to."""
        run, observer = ctx.run, ctx.run.on_progress

        def on_progress(done: int, total: int, tag: str, result: dict[str, Any] | None) -> None:
            self._stage = Stage.IN_STATES
            if observer:
                observer(done, total, tag, result)

        run.on_progress = on_progress
        self._runs.add(run)
        run.stop_requested = self.stopping
        if self._origin:
            from localsalt.bus.standard_events import jid_of

            run.cache.put(ORIGIN, self._origin)
            jid_of(ctx, self._origin["jid"])
        self.latest = ctx
        return ctx

    def lock(self, purpose: str) -> AbstractContextManager[None]:
        """The run lock, which is waited for if another run has it."""
        from localsalt.host.locks import exclusive_run

        self._begin(Stage.PREPARING)
        return exclusive_run(self.config, purpose, queue=True)

    def is_paused(self) -> bool:
        """Whether an operator's pause holds this job back."""
        from localsalt.gitops.revisions.controls import read_pause

        return self._traits.obeys_pause and read_pause(self.config) is not None

    @contextmanager
    def obeying_sigterm(self, leave: Leave = die_of_sigterm) -> Iterator[None]:
        """Within the block, SIGTERM lets the state at work finish, and no other starts.

        If no state has begun, `leave` is called.
        """
        self._leave = leave
        previous = signal.signal(signal.SIGTERM, self._on_sigterm)
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, previous)

    def _on_sigterm(self, *signal_and_frame: Any) -> None:
        self.stopping = True
        for run in self._runs:
            run.stop_requested = True
        if self._stage is not Stage.IN_STATES:
            self._leave(self._stage)

    def _begin(self, stage: Stage) -> None:
        self._stage = stage
        if self.stopping:  # the signal came while an earlier call had something to finish
            self._leave(stage)
