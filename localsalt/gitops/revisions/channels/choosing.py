"""Puts the tip of this host's channel in place of the followed branch's revision.

The followed branch is still fetched, verified and staged, so the host keeps its place in a rollout.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Sequence

from localsalt.core.config import Config
from localsalt.core.errors import LocalsaltError, SourceError
from localsalt.fileserver.configured import ConfiguredSources
from localsalt.fileserver.git.options import Remote
from localsalt.fileserver.git.resolver import Tip
from localsalt.fileserver.manifest import Manifest, read_manifest
from localsalt.fileserver.snapshot import Pin
from localsalt.gitops.revisions import controls, rule
from localsalt.gitops.revisions.candidate import Candidate
from localsalt.gitops.revisions.channels import way_back
from localsalt.gitops.revisions.channels.by_hand import names_another_ref
from localsalt.gitops.revisions.channels.entries import Entry, entries_of
from localsalt.gitops.revisions.channels.floor import raised_floor
from localsalt.gitops.revisions.channels.matching import Matcher
from localsalt.gitops.revisions.channels.record import ChannelRecord, read_channels, write_channels
from localsalt.gitops.revisions.ledger import Ledger, pins_of
from localsalt.gitops.revisions.occasion import Occasion
from localsalt.gitops.revisions.trust import TrustCheck
from localsalt.host.locks import locked_if_possible


def with_watched_refs(config: Config, configured: ConfiguredSources) -> ConfiguredSources:
    """The sources with the refs of this host's channels, so that one request lists them all."""
    record = read_channels(config)
    return configured._replace(watched=record.watched) if record.is_for(configured) else configured


def choose(
    config: Config,
    configured: ConfiguredSources,
    tips: Candidate,
    ledger: Ledger,
    occasion: Occasion,
) -> Candidate:
    """The candidate of a host whose followed branch, opened as `tips`, has channels or had some."""
    main = configured.main
    if main is None:
        return _of_a_folder(config, configured, tips, ledger, occasion)
    if occasion.by_hand and names_another_ref(config):
        return rule.in_turn(config, configured, tips, ledger, occasion)
    records = occasion.record and occasion.fetch
    with contextlib.ExitStack() as stack:
        if records:
            path = os.path.join(config.state_dir, "channel.lock")
            stack.enter_context(locked_if_possible(path, "choosing a channel"))
        before = read_channels(config)
        record = before if before.is_for(configured) else ChannelRecord(main.url, main.base)
        choice = _Choice(config, configured, main, tips, ledger, occasion, record)
        candidate = choice.make()
        if records:
            write_channels(config, choice.record, before)
        return candidate


def _of_a_folder(
    config: Config,
    configured: ConfiguredSources,
    tips: Candidate,
    ledger: Ledger,
    occasion: Occasion,
) -> Candidate:
    if tips.sources and tips.sources.manifest.channels:
        try:
            entries_of(tips.sources.manifest, config)
        except LocalsaltError as error:
            return tips._replace(error=error)
        tips = _warned(tips, "channels are not followed from a folder, which has no branches")
    return rule.in_turn(config, configured, tips, ledger, occasion)


def _warned(candidate: Candidate, warning: str) -> Candidate:
    sources = candidate.sources
    if sources is None or not warning:
        return candidate
    return candidate._replace(sources=sources._replace(warnings=[*sources.warnings, warning]))


class _Choice:
    """Chooses one run's candidate, and leaves in `record` what the host must remember of that."""

    def __init__(
        self,
        config: Config,
        configured: ConfiguredSources,
        main: Remote,
        tips: Candidate,
        ledger: Ledger,
        occasion: Occasion,
        record: ChannelRecord,
    ) -> None:
        self.record = record
        self._config = config
        self._configured = configured
        self._main = main
        self._tips = tips
        self._ledger = ledger
        self._occasion = occasion
        self._branch = ""  # the followed one, if its name can be told
        self._manifest: Manifest | None = None  # of its tip, if that is trusted and can be read

    def make(self) -> Candidate:
        entries = self._read_entries()
        if self._branch:
            home = way_back.home_of(self._ledger, self.record, self._branch)
            self.record = self.record._replace(home=home)
        at_home = way_back.as_if_at_home(self._ledger, self.record)
        in_turn = rule.in_turn(self._config, self._configured, self._tips, at_home, self._occasion)
        tip = self._settle_on(self._matching(entries, in_turn))
        self._forget_what_is_over()
        if not self.record.ref:
            candidate = in_turn
        elif tip and self._manifest:
            candidate = self._open(tip, in_turn)
        else:  # the entries or the branch cannot be read, so the host stays, and says why
            cause = f"the channel {self.record.ref} cannot be read: {self._tips.fetch_problem}"
            error = self._tips.error or SourceError(cause)
            candidate = self._tips._replace(sources=None, error=error)
        return _warned(self._or_home(candidate), self.record.problem)

    def _read_entries(self) -> Sequence[Entry]:
        """The entries of the followed tip, even if other parts of its revision cannot be opened."""
        main, revision = self._main, self._tips.revision
        try:
            tip = revision.tip(main, main.all_saltenvs or main.base, main.fallback)
            self._branch = tip.ref if tip else ""
            if tip is None or not revision.is_pinned(main, tip):
                return ()
            sources = self._tips.sources
            manifest = (
                sources.manifest if sources else read_manifest(revision.pin(main, tip).tree())
            )
            entries = entries_of(manifest, self._config)
        except LocalsaltError as error:
            self._tips = self._tips._replace(sources=None, error=self._tips.error or error)
            return ()
        self._manifest = manifest
        self.record = self.record._replace(named_by=tip.commit)
        return entries

    def _matching(self, entries: Sequence[Entry], in_turn: Candidate) -> list[Entry]:
        """The entries that match this host and have not expired."""
        record, now = self.record, time.time()
        if self._manifest is None:
            last = Entry("*", record.ref, record.until)
            return [last] if last.ref and not last.has_expired(now) else []
        matcher = Matcher(self._config, [one for one in entries if not one.has_expired(now)])
        if not matcher.targets_on_data:
            self.record = record._replace(asked="", matched=())
        elif self._occasion.fetch and (revision := self._revision_for_targets(in_turn)):
            self.record = matcher.asked(record, revision, self._configured.secrets, self._occasion)
        return matcher.matching(self.record)

    def _revision_for_targets(self, in_turn: Candidate) -> Candidate | None:
        """The revision that the host would run if there were no channels."""
        if self._occasion.held or rule.judge(in_turn, self._ledger, (), now=0).kind:
            return way_back.open_home(self._config, self._configured, self.record.home)
        return in_turn

    def _settle_on(self, entries: Sequence[Entry]) -> Tip | None:
        """Record the first entry whose ref exists as the channel, and return that ref's tip."""
        before = self.record
        watched, problems = [], []
        chosen, tip = Entry("", ""), None
        for entry in entries:
            if entry.ref == self._branch:  # it keeps the host out of later entries
                break
            watched.append(entry.ref)
            if self._is_bundled():
                problems.append(f"the channel {entry.ref} is not followed while a bundle stands in")
                break
            tip, is_certain = self._tip_of(entry.ref)
            if (tip and not tip.deleted) or (not (tip or is_certain) and entry.ref == before.ref):
                chosen = entry
                break
            if tip is None and is_certain:
                absence = self._tips.revision.absence(self._remote(), entry.ref)
                problems.append(f"the channel {entry.ref} is not followed: {absence}")
            tip = None
        self.record = before._replace(
            ref=chosen.ref, until=chosen.until, watched=tuple(watched), problem="; ".join(problems)
        )
        return tip

    def _remote(self) -> Remote:
        """The followed remote, in which a name such as `added` is never taken for a commit."""
        lookup = self._main.lookup
        kinds = tuple(kind for kind in lookup.ref_types if kind != "sha")
        return self._main._replace(lookup=lookup._replace(ref_types=kinds))

    def _tip_of(self, ref: str) -> tuple[Tip | None, bool]:
        """Where a ref is or was, and whether the remote itself has just said so."""
        revision = self._tips.revision
        try:
            tip = revision.tip(self._remote(), ref)
        except SourceError as error:
            mirror = revision.mirrors[self._main.url]
            revision.mirrors[self._main.url] = mirror._replace(problem=mirror.problem or str(error))
            return None, False
        return tip, self._occasion.fetch and not revision.mirrors[self._main.url].problem

    def _is_bundled(self) -> bool:
        bundle = self._configured.bundle
        return bundle is not None and bundle.serves(self._tips.mirrors[self._main.url])

    def _forget_what_is_over(self) -> None:
        """A floor lasts as long as its entry, and a channel's name as long as a revision of it."""
        record, ledger = self.record, self._ledger
        kept = [ledger.applied, *ledger.healthy, controls.read_hold(self._config)]
        kept += [ledger.attempt.revision] if ledger.attempt else []
        visited = {record.ref, *map(record.channel_of, kept)} - {""}
        floors = {ref: floor for ref, floor in record.floors.items() if ref in record.watched}
        self.record = record._replace(
            visited=tuple(sorted(visited)),
            floors=floors if self._manifest else record.floors,
            home=record.home if visited else (),
            named_by=record.named_by if record.ref else "",
        )

    def _open(self, tip: Tip, in_turn: Candidate) -> Candidate:
        """Verify the channel's tip, and open it. Other sources stay as the rollout has them."""
        from localsalt.gitops.revisions.rollout.earlier import Past

        config, tips, floors = self._config, self._tips, self.record.floors
        pin, store = Pin(self._main.url, tip.ref, tip.commit), tips.mirrors[self._main.url].store
        assert store
        try:
            floor = raised_floor(config, pin, store, floors.get(tip.ref))
        except LocalsaltError as error:
            trust = TrustCheck(config)
            trust.seen = [pin]
            return Candidate(tips.revision, trust, error=error, tips=tips, is_channel=True)
        self.record = self.record._replace(floors={**floors, tip.ref: floor})
        staged = in_turn.pins if in_turn.tips and not in_turn.error else ()
        pins = pins_of([pin, *(other for other in staged if other[:2] != pin[:2])])
        past = Past(config, self._configured.on_ref(tip.ref), tips, self._occasion.fetch)
        candidate = past.open(pins, applied=True)._replace(is_channel=True)
        if candidate.sources is None:
            return candidate
        # A host that is let go skips confirmation, and could be cut off from its way back.
        manifest = candidate.sources.manifest._replace(let_go="")
        return candidate._replace(sources=candidate.sources._replace(manifest=manifest))

    def _or_home(self, candidate: Candidate) -> Candidate:
        """The candidate; or the way home, if it would leave the host on an ended channel."""
        ledger, was_offline = self._ledger, self.record.returns_offline
        self.record = record = self.record._replace(returns_offline=False)
        if self._occasion.held or self._occasion.retry or not record.is_left_over(ledger.applied):
            return candidate
        attempt = ledger.attempt
        if attempt and candidate.is_at(attempt.revision) and not was_offline:
            return candidate
        is_silent = self._tips.mirrors[self._main.url].is_silent and not self._is_bundled()
        if not (is_silent or way_back.is_barred(candidate, ledger)):
            return candidate
        home = way_back.open_home(self._config, self._configured, record.home)
        if home is None:
            return candidate
        if not is_silent:
            return home._replace(tips=self._tips)
        # It has been confirmed here before, so it does not wait for the remote as a new one would.
        self.record = record._replace(returns_offline=True)
        return home._replace(is_fresh=False, outage=self._tips.fetch_problem)
