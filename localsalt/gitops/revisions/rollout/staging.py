"""Puts, in place of the tips, the newest revision whose turn has come on this host."""

from __future__ import annotations

import contextlib
import hashlib
import json
import logging
import os
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

from localsalt.core.config import Config
from localsalt.core.errors import CompileError, LocalsaltError
from localsalt.fileserver.configured import ConfiguredSources
from localsalt.gitops.revisions.candidate import Candidate
from localsalt.gitops.revisions.ledger import Ledger, Pins
from localsalt.gitops.revisions.occasion import Occasion
from localsalt.gitops.revisions.rollout import clock
from localsalt.gitops.revisions.rollout.choice import Choice, choose
from localsalt.gitops.revisions.rollout.earlier import Past, same_source
from localsalt.gitops.revisions.rollout.peers import Peers
from localsalt.gitops.revisions.rollout.queue import (
    QueuedRevision,
    RolloutQueue,
    Waiting,
    drop_queue,
    read_queue,
    thinned,
    write_queue,
)
from localsalt.gitops.revisions.rollout.waves import Waves, layout_of, wave_by_id, wave_of, waves_of
from localsalt.host.locks import locked_if_possible

if TYPE_CHECKING:
    from localsalt.core.context import Context
    from localsalt.core.windows import Window
    from localsalt.gitops.revisions.rollout.timetable import Timetable

_MOST_UNSEEN = 5  # revisions that are tried in place of one that the gate holds
log = logging.getLogger("localsalt")


def stage(
    config: Config, plan: ConfiguredSources, tips: Candidate, ledger: Ledger, occasion: Occasion
) -> Candidate:
    """The candidate that the rollout gives this host now: the tips, or an earlier revision."""
    try:
        waves = waves_of(tips.usable_sources().manifest, config)
    except CompileError as error:
        return tips._replace(error=error)
    if plan.folder or not tips.pins:  # it has no past to stay on
        return tips
    if not occasion.fetch:  # so nothing is new
        taken = (read_queue(config) or RolloutQueue()).taken
        stays = waves and same_source(taken, tips.pins)
        return Past(config, plan, tips, fetch=False).open_applied(taken) if stays else tips
    with contextlib.ExitStack() as stack:
        if occasion.record:
            path = os.path.join(config.state_dir, "rollout.lock")
            stack.enter_context(locked_if_possible(path, "choosing a revision"))
        if waves:
            return _Staging(config, plan, tips, ledger, occasion).run(waves)
        if occasion.record:
            drop_queue(config)
        return tips


class _Staging:
    def __init__(
        self,
        config: Config,
        configured: ConfiguredSources,
        tips: Candidate,
        ledger: Ledger,
        occasion: Occasion,
    ) -> None:
        self._config = config
        self._secrets = configured.secrets
        self._tips = tips
        self._ledger = ledger
        self._occasion = occasion
        self._now = clock.now()
        self._past = Past(config, configured, tips, fetch=True)
        self._stored = read_queue(config)
        self._queue = (self._stored or RolloutQueue()).at(self._now)
        self._has_chosen = False  # a revision's turn has come in this very run
        self._placed: dict[Waves, int] = {}
        self._unplaced: set[Waves] = set()  # in which this host's wave could not be checked
        # A host that only ever runs `salt-call` has no ledger.
        self._tracks_calls = not (occasion.in_cycle or ledger.applied)
        known = [self._queue.taken] if self._tracks_calls else [ledger.applied, *ledger.healthy]
        self._base = next((pins for pins in known if same_source(pins, tips.pins)), ())
        watches = bool(self._base) and not occasion.by_hand
        entries = tips.usable_sources().manifest.channels
        channels = [str(entry.get("ref")) for entry in entries if isinstance(entry, dict)]
        commits_of = partial(self._past.commits_since, self._base)
        self._peers = Peers(config, self._secrets, self._now.wall, watches, channels, commits_of)

    def run(self, waves: Waves) -> Candidate:
        before = self._queue
        # Compiling it may have pinned more branches.
        for compiled in (self._ledger.wanted, self._base):
            if before.taken and set(before.taken) <= set(compiled):
                self._queue = before._replace(taken=compiled)
                break
        self._observe(waves)
        if self._occasion.held or not self._queue.candidates:
            candidate, waiting = self._tips, None
        elif self._occasion.skip_wait:
            candidate, waiting = self._take(self._tips, len(self._queue.candidates)), None
        elif self._occasion.is_poll and before.rest and self._queue == before:
            candidate, waiting = self._current(), before.waiting
        elif before.waiting and self._peers.is_still_shut(self._question()):
            candidate, waiting = self._current(), before.waiting
            self._queue = self._queue._replace(rest=self._peers.rest)
        else:
            candidate, waiting = self._choose() if self._base else self._start()
            self._queue = self._queue._replace(rest=self._peers.rest if waiting else 0)
            if self._occasion.record:
                self._peers.keep_watch(self._question())
        if missed := self._missed_window(candidate):
            candidate, waiting = self._applied, waiting or missed
        window = self._tips_window() if waiting or self._is_yet_to_start(candidate) else None
        after = self._queue._replace(waiting=waiting, window=window)
        if waiting and before.waiting and _is_the_same_wait(waiting, before.waiting):
            after = after._replace(waiting=before.waiting)
        steady = self._stored and (
            not after.candidates or self._now.agrees_with(self._stored.counted)
        )
        if self._occasion.record and (after != before or not steady):
            write_queue(self._config, after)
        return candidate._replace(waiting=waiting)

    def _question(self) -> str:
        """A digest of all that the gate's answer depends on, but for the reports and the time."""
        config, queue = self._config, self._queue
        candidates = [
            (one.revision, layout_of(one.waves), one.wave, one.urgent, self._is_due(one))
            for one in queue.candidates
        ]
        facts = [config.id, config.settings.status_repo, self._base, queue.taken, candidates]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()

    def _is_due(self, queued: QueuedRevision) -> bool:
        return queued.left <= 0 and self._wait_for_window(queued) is None

    def _observe(self, waves: Waves) -> None:
        """Make the tips the last candidate, unless they are taken already."""
        queue, tips = self._queue, self._tips
        urgent = tips.usable_sources().manifest.urgent
        taken = next((p for p in (queue.taken, self._base) if p and tips.is_at(p)), None)
        if taken:
            candidates: tuple[QueuedRevision, ...] = ()
        elif queue.candidates and tips.is_at(queue.candidates[-1].revision):
            *older, last = queue.candidates
            taken, candidates = queue.taken, (*older, last._replace(waves=waves))
        else:
            newest = self._newest()
            taken = queue.taken if self._past.leads_to(queue.taken, newest) else ()
            candidates = tuple(
                one for one in queue.candidates if self._past.leads_to(one.revision, newest)
            )
            if not (candidates and tips.is_at(candidates[-1].revision)):
                # Left in the file, the override is no news, and so does nothing.
                is_urgent = bool(urgent and self._base) and urgent != self._urgent_before()
                inherited = is_urgent and urgent == self._past.urgent_of_parent(tips.pins)
                candidates += (
                    QueuedRevision(newest, waves, urgent=is_urgent, inherited=inherited),
                )
        if candidates:
            self._place([waves, *(one.waves for one in candidates)])
        placed = tuple(one._replace(wave=self._wave(one.waves)) for one in candidates)
        is_known = self._occasion.is_poll and not candidates and waves == queue.waves
        self._queue = queue._replace(
            candidates=thinned(placed),
            taken=taken,
            waves=waves,
            wave=queue.wave if is_known else self._wave(waves),
            urgent=urgent,
        )

    def _newest(self) -> Pins:
        """The tips, with those of the branches that only a compile would pin."""
        pins = {pin[:2]: pin for pin in self._tips.pins}
        for pin in (*self._base, *self._queue.taken):
            if pin.ref != pin.commit and (tip := self._tips.revision.commit_at(pin.url, pin.ref)):
                pins.setdefault(pin[:2], pin._replace(commit=tip))
        return tuple(pins.values())

    def _urgent_before(self) -> str:
        if self._stored:
            return self._stored.urgent
        return self._applied.sources.manifest.urgent if self._applied.sources else ""

    @cached_property
    def _applied(self) -> Candidate:
        return self._past.open_applied(self._base)

    def _wave(self, waves: Waves) -> int:
        self._place([waves])
        return self._placed[waves]

    def _place(self, rollouts: Iterable[Waves]) -> None:
        """Find this host's wave in each, with at most one run of its grains and pillar."""
        by_data = []
        for waves in set(rollouts) - self._placed.keys():
            if number := wave_by_id(waves, self._config):
                self._placed[waves] = number
            else:
                by_data.append(waves)
        if not by_data:
            return
        from localsalt.gitops.revisions import applied_code  # an idle poll needs none of it

        revision = self._base or self._tips.pins
        try:
            numbers = applied_code.ask(revision, self._secrets, lambda: self._matched(by_data))
        except applied_code.NoAnswerError as error:
            numbers = [self._last_known_wave(waves, str(error)) for waves in by_data]
            self._unplaced.update(by_data)
        self._placed.update(zip(by_data, numbers, strict=True))

    def _matched(self, rollouts: list[Waves]) -> list[int]:
        ctx = self._applied_context()
        return [wave_of(waves, ctx, self._config.id) for waves in rollouts]

    def _applied_context(self) -> Context:
        """What targets are matched against: no code of a commit may run here before its turn."""
        past = self._past
        candidate = past.open_applied(self._base) if self._base else past.open(self._tips.pins)
        assert self._occasion.context_of
        return self._occasion.context_of(candidate.usable_sources())

    def _last_known_wave(self, waves: Waves, cause: str) -> int:
        """The wave that this host had when hosts were last sorted alike; or else the last."""
        stored = self._stored or RolloutQueue()
        known = [(stored.waves, stored.wave), *((one.waves, one.wave) for one in stored.candidates)]
        for earlier, number in known:
            if number and layout_of(earlier) == layout_of(waves):
                log.warning(
                    "this host stays in wave %d, which cannot be checked: %s", number, cause
                )
                return number
        log.warning("this host goes last, since its wave cannot be told: %s", cause)
        return len(waves) + 1

    @cached_property
    def _timetable(self) -> Timetable:
        from localsalt.gitops.revisions.rollout.timetable import Timetable  # only with a window

        # Whatever else runs a host, be it cron or a person, has chosen its own moment.
        spreads = self._occasion.in_cycle and not self._occasion.by_hand
        return Timetable(self._config, self._secrets, self._base, self._applied_context, spreads)

    def _window_of(self, waves: Waves, number: int) -> Window | None:
        """The window of this host's wave, if that binds it."""
        if number <= len(waves):
            windows = [waves[number - 1].window]
        elif waves in self._unplaced:  # it may belong in any wave
            windows = [wave.window for wave in reversed(waves)]
        else:
            windows = []
        return next((it for it in windows if it and self._timetable.binds(it)), None)

    def _tips_window(self) -> Window | None:
        return self._window_of(self._queue.waves, self._queue.wave) if self._base else None

    def _wait_for_window(self, queued: QueuedRevision) -> Waiting | None:
        """A queued revision's wait for its own window, or for that of the tips.

        The tips' counts too, so that a commit which mends a wrong window holds the ones before it.
        It does not replace their own, because the tips have yet to pass the gate.
        """
        if queued.urgent or not self._base:
            return None
        due = self._now.wall + max(queued.left, 0)
        for window in (self._window_of(queued.waves, queued.wave), self._tips_window()):
            if window and (waiting := self._timetable.wait(window, queued.revision, due)):
                return waiting
        return None

    def _is_yet_to_start(self, candidate: Candidate) -> bool:
        """Whether a run of the candidate would bring a new revision, and a window may forbid it."""
        occasion, queue = self._occasion, self._queue
        if not self._base or not any(wave.window for wave in queue.waves):
            return False
        if occasion.held or occasion.skip_wait or occasion.retry or queue.is_taken_urgently:
            return False
        if self._tracks_calls or candidate.error or candidate.is_at(self._base):
            return False
        from localsalt.gitops.revisions.rollout.timetable import would_start

        return would_start(candidate, self._ledger, self._now.wall)

    def _missed_window(self, candidate: Candidate) -> Waiting | None:
        """The wait of a revision whose turn came in a window, and which has not run by its end."""
        if self._has_chosen or not self._is_yet_to_start(candidate):
            return None
        window = self._tips_window()
        if window is None:
            return None
        waiting = self._timetable.wait_again(window, candidate, self._ledger, self._now.wall)
        earlier = self._queue.waiting
        if waiting and earlier and earlier.window and earlier.revision == waiting.revision:
            # The ledger has since gone on to speak of the applied revision.
            return waiting._replace(detail=waiting.detail or earlier.detail)
        return waiting

    def _start(self) -> tuple[Candidate, Waiting | None]:
        """Choose the first revision of a host that has none.

        A host with no revision waits for nothing, but avoids one that is known to be bad.
        """
        candidates = self._queue.candidates
        newest, last = candidates[-1], len(candidates) - 1
        hold = self._peers.ask(newest, []) if newest.wave > 1 else None
        if hold and hold.is_known_bad:
            candidate = self._unseen((), newest, hurry=True)
            if candidate:
                waiting = Waiting(newest.revision, hold.reason, None, hold.detail)
                return self._take(candidate, last), waiting
        return self._take(self._tips, last + 1), None

    def _choose(self) -> tuple[Candidate, Waiting | None]:
        candidates = self._queue.candidates
        choice = self._choice_among(candidates, hurry=False)
        if choice.chosen == len(candidates) - 1:
            return self._take(self._tips, len(candidates)), None
        if choice.chosen is not None:
            candidate = self._past.open(candidates[choice.chosen].revision)
            if candidate.error is None:
                return self._take(candidate, choice.chosen + 1), choice.waiting
            log.warning("passing over an earlier commit: %s", candidate.error)
            others = candidates[: choice.chosen] + candidates[choice.chosen + 1 :]
            self._queue = self._queue._replace(candidates=others)
            return self._choose()
        for index in choice.gated:
            if candidates[index].left > 0:
                continue
            older = candidates[index - 1].revision if index else (self._queue.taken or self._base)
            if unseen := self._unseen(older, candidates[index]):
                return self._take(unseen, index), choice.waiting
        return self._current(), choice.waiting

    def _choice_among(self, candidates: Sequence[QueuedRevision], hurry: bool) -> Choice:
        return choose(candidates, self._peers.ask, self._now.wall, hurry, self._wait_for_window)

    def _unseen(self, older: Pins, held: QueuedRevision, hurry: bool = False) -> Candidate | None:
        """A revision between `older` and `held` that this host never saw, and may take now.

        Hosts poll at different moments, so earlier waves may have run other tips than ours.
        """
        try:
            found = self._past.healthy_between(older, held.revision, self._peers.news_for(held))
        except LocalsaltError:
            return None
        for pins in found[:_MOST_UNSEEN]:
            with contextlib.suppress(LocalsaltError):
                opened = self._past.open(pins)
                waves = waves_of(opened.usable_sources().manifest, self._config)
                # It is older than `held`, so it has waited at least as long.
                candidate = QueuedRevision(pins, waves, self._wave(waves), waited=held.waited)
                if self._choice_among([candidate], hurry).chosen == 0:
                    return opened
        return None

    def _take(self, candidate: Candidate, passed: int) -> Candidate:
        """Note `candidate` as taken, and drop the first `passed` of the queue.

        Beside cycles, a call only looks.
        """
        candidates = self._queue.candidates
        last = candidates[passed - 1] if passed else None
        if last and not candidate.is_at(last.revision):
            last = None
        self._has_chosen = True
        if self._occasion.in_cycle or self._tracks_calls:
            self._queue = self._queue._replace(
                candidates=candidates[passed:],
                taken=last.revision if last else candidate.pins,
                is_taken_urgently=bool(last and last.urgent),
            )
        return candidate

    def _current(self) -> Candidate:
        """What was taken last, even if it failed: it is still quarantined, or to be retried."""
        taken = self._queue.taken
        if taken and not set(taken) <= set(self._base):
            candidate = self._past.open(taken)
            if candidate.error is None:
                return candidate
        return self._applied


def _is_the_same_wait(new: Waiting, old: Waiting) -> bool:
    close = abs((new.until or 0) - (old.until or 0)) < 60
    return close and new._replace(until=None) == old._replace(until=None)
