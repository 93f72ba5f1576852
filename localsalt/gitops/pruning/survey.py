"""Compares what was made with what states manage, and judges each orphan. It removes nothing."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from localsalt.core.context import Context
from localsalt.core.errors import HostError
from localsalt.engine import making
from localsalt.engine.graph import Graph
from localsalt.gitops.pruning.claims import Claims
from localsalt.gitops.pruning.kind import Kind, cannot_tell
from localsalt.gitops.pruning.packages import Packages
from localsalt.gitops.pruning.paths import Files, Folders
from localsalt.gitops.pruning.policy import NO_STATES, Policy
from localsalt.gitops.pruning.services import Services
from localsalt.gitops.pruning.users import Users
from localsalt.gitops.pruning.watchers import Watchers
from localsalt.host.made import Identity, Record, Thing

_NOT_ADOPTED = "no highstate from Git has managed it"


class Orphan(NamedTuple):
    """Something that a state has made, that is still there, and that no state manages."""

    thing: Thing
    reason: str | None  # why it stays; None if it may go


class Judgement(NamedTuple):
    """The orphans, in the order of their removal."""

    orphans: list[Orphan]
    stopped: str | None = None  # why none may go, though some could


def _kinds_in(record: Record) -> list[type[Kind]]:
    """In the order of removal. A host that has no containers does not load their code."""
    of_containers: list[type[Kind]] = []
    if any(kind in ("container", "project") for kind, _ in record.things):
        from localsalt.gitops.pruning.containers import Containers, Projects

        of_containers = [Containers, Projects]
    return [Services, *of_containers, Files, Users, Packages, Folders]


class Survey:
    """The record beside the graphs of one run, of which the first is the highstate's."""

    def __init__(self, ctx: Context, record: Record, graphs: list[Graph]) -> None:
        self.record = record
        self.claims = Claims(ctx, record, graphs)
        self.watchers = Watchers(graphs[0], record.seals)
        self.kinds: list[Kind] = [kind(ctx, record, self.claims) for kind in _kinds_in(record)]
        self._ctx = ctx
        self._chunks = {step.chunk for step in graphs[0].steps}

    def update_record(self, is_owed: Callable[[Thing], bool] = lambda thing: False) -> None:
        """Adopt what the highstate manages, note who watches it, and forget what has gone.

        A thing that has gone is kept while `is_owed` says that its watchers have yet to hear.
        """
        things = self.record.things.values()
        kept = (thing for thing in things if self.is_there(thing) or is_owed(thing))
        harmless = (thing for thing in kept if making.may_be_recorded(self._ctx, thing.name))
        self.record.replace([self._as_now_managed(thing) for thing in harmless])

    def is_there(self, thing: Thing) -> bool:
        """Whether a thing is on the host. In doubt it is, as is one of a later release's kind."""
        try:
            return all(kind.is_there(thing) for kind in self.kinds if thing.kind in kind.kinds)
        except (HostError, OSError):
            return True

    def _as_now_managed(self, thing: Thing) -> Thing:
        claims = self.claims
        maker = claims.makers.get(thing.identity)
        if maker is None and thing.kind == "folder":
            maker = claims.parents.get(thing.name)
        if maker is not None and maker in self._chunks:
            state, label = self.record.seals.of(maker.tag), making.label_of(self._ctx, maker)
            thing = thing._replace(adopted=True, state=state, label=label)
        managers = [it for it in claims.managers.get(thing.identity, ()) if it in self._chunks]
        if managers and thing.kind in Files.kinds:
            watchers = self.watchers.sealed(managers)
            # A state that merely names the file must not make it forget its maker's watchers.
            earlier = () if maker else thing.watchers
            thing = thing._replace(watchers=tuple(dict.fromkeys((*earlier, *watchers))))
        return thing

    def judge(self, policy: Policy) -> Judgement:
        """Say of each orphan whether `policy` lets it go, and if not then why."""
        things = self.record.things.values()
        unmanaged = [it for it in things if not self.claims.is_managed(it) and self.is_there(it)]
        orphans: list[Orphan] = []
        for kind in self.kinds:
            own = [thing for thing in unmanaged if thing.kind in kind.kinds]
            going = {orphan.thing.identity for orphan in orphans if not orphan.reason}
            reasons = self._reasons(kind, own, going, policy)
            orphans += [Orphan(thing, reasons.get(thing.identity)) for thing in own]
        gone = {orphan.thing.state for orphan in orphans if not orphan.reason}
        stopped = policy.why_too_many(len(gone), len(self._chunks))
        gaps = [*self._ctx.sources.gaps, *self._ctx.run.gaps]
        if gone and gaps:
            stopped = f"{gaps[0]}, which may be why states have gone"
        if gone and not self._chunks:
            stopped = NO_STATES
        return Judgement([it._replace(reason=it.reason or stopped) for it in orphans], stopped)

    def _reasons(
        self, kind: Kind, things: list[Thing], going: set[Identity], policy: Policy
    ) -> dict[Identity, str]:
        if kind.word not in policy.kinds:
            return {it.identity: f"`prune` does not name {kind.word.value}" for it in things}
        strangers = {thing.identity: _NOT_ADOPTED for thing in things if not thing.adopted}
        try:
            return strangers | kind.reasons([thing for thing in things if thing.adopted], going)
        except (HostError, OSError) as error:
            return {thing.identity: cannot_tell(error) for thing in things}
