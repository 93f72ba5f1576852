"""Takes the master's jobs, has children run them, and sends back what they return.

A target that the id does not decide is first matched in a child of its own. So every job that gets
further is known to be this host's, and is answered whatever becomes of it.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from localsalt.agent.hub import Hub
from localsalt.agent.jobs import Job, Task
from localsalt.agent.logs import log
from localsalt.agent.master import allow, shortcuts
from localsalt.agent.master.grains_sync import GrainsSync
from localsalt.agent.master.publication import (
    FIND_JOB,
    Call,
    Publication,
    Result,
    failure,
    one_line,
)
from localsalt.agent.supervisor import Assignment, Ended
from localsalt.core.errors import UsageError
from localsalt.core.targeting import matches_by_id
from localsalt.core.trigger import Trigger
from localsalt.gitops.calls import LOCKING
from localsalt.gitops.records import job_log
from localsalt.modules import _jobs

Send = Callable[[str, dict[str, Any]], None]
MOST_QUEUED = 100  # in each lane
_MATCHING, _WORKING, _CONTROLLING = "matching", "working", "controlling"
_PLACES = {_MATCHING: 4, _WORKING: 16, _CONTROLLING: 2}
# These have a lane of their own, so that they reach a host whose places are all taken.
_ONE_JOB = ("signal_job", "term_job", "kill_job")
_CONTROLS = frozenset(
    f"saltutil.{name}"
    for name in (*_ONE_JOB, "running", "is_running", "term_all_jobs", "kill_all_jobs")
)
_MATCH_TIMEOUT = 120
_REMEMBERED_JIDS = 1000


class _Taken:
    """A job from when it arrives until it is answered."""

    def __init__(self, job: Publication) -> None:
        self.job = job
        self.lane = _MATCHING
        self.pid: int | None = None  # None while it is queued
        self.started = time.time()


class Dispatcher:
    """Queues the master's jobs in lanes, and answers each that is for this host."""

    def __init__(self, hub: Hub, send: Send) -> None:
        self._hub = hub
        self._send = send
        self._grains_sync = GrainsSync(hub)
        self._taken: dict[str, _Taken] = {}  # by jid, oldest first
        self._seen: dict[str, None] = {}

    def take(self, job: Mapping[str, Any]) -> None:
        """Take a published job, unless it is malformed, repeated or for other hosts."""
        try:
            published = Publication(job)
            is_ours = matches_by_id(self._hub.config, *published.target)
        except (ValueError, UsageError, RecursionError) as error:
            log.warning("a job from the master is left out: %s", one_line(error, 500))
            self._hub.count("malformed jobs")
            return
        if is_ours is False or self._is_repeated(published.jid):
            return
        taken = _Taken(published)
        if is_ours:
            self._accept(taken)
        elif not self._enqueue(taken, _MATCHING):
            self._hub.count("jobs whose target there was no room to match")

    def connected(self) -> None:
        """Note a new connection, whose master must be told the grains."""
        self._grains_sync.connected()

    def step(self) -> float:
        """Start the queued jobs that have room. Returns the seconds until it needs another step."""
        for taken in [taken for taken in self._taken.values() if taken.pid is None]:
            if _jobs.was_signalled(self._hub.config, taken.job.jid):
                self._fail(taken, "the job was taken out of the queue before it started")
            else:
                self._start_if_room(taken)
        return self._grains_sync.step()

    def close(self) -> None:
        """Answer every open job as failed. Call it while `send` still works.

        A child that is left runs on, but nobody hears of its end.
        """
        self._grains_sync.close()
        for taken in list(self._taken.values()):
            when = "before the job started" if taken.pid is None else "while the job was running"
            what = "the agent stopped" if self._hub.supervisor.stopping else "the host detached"
            self._fail(taken, f"{what} {when}")

    def _is_repeated(self, jid: str) -> bool:
        if jid in self._seen or jid in self._taken:
            return True
        self._seen[jid] = None
        if len(self._seen) > _REMEMBERED_JIDS:
            del self._seen[next(iter(self._seen))]
        return False

    def _accept(self, taken: _Taken) -> None:
        """Answer or queue a job that is known to be for this host."""
        calls = taken.job.calls
        at_once = [result for call in calls if (result := self._answer_at_once(call))]
        # Only a child calls returners.
        if len(at_once) == len(calls) and not taken.job.load.get("ret"):
            if not all(result.refused for result in at_once):
                self._tell_of_start(taken)
            self._finish(taken, at_once)
            return
        is_control = all(call.function in _CONTROLS for call in calls)
        if not self._enqueue(taken, _CONTROLLING if is_control else _WORKING):
            self._hub.count("jobs for which the queue had no room")
            text = f"this host is busy: {MOST_QUEUED} jobs are queued already"
            self._finish(taken, [failure(text, refused=True)] * len(calls))

    def _answer_at_once(self, call: Call) -> Result | None:
        config = self._hub.config
        if reason := allow.refusal_of_function(config.settings.master_allow, call.function):
            return failure(reason, refused=True)
        if call.function == FIND_JOB:
            found = self._taken.get(shortcuts.sought_jid(call.items))
            return Result(self._description(found) if found else {})
        if call == Call("test.ping", []) and shortcuts.ping_is_built_in(config):
            return Result(True)
        return None

    def _description(self, taken: _Taken) -> dict[str, Any]:
        described: dict[str, Any] = self._hub.secrets.mask_data(taken.job.description(taken.pid))
        return described

    def _lane(self, lane: str, running: bool) -> list[_Taken]:
        return [it for it in self._taken.values() if it.lane == lane and bool(it.pid) == running]

    def _enqueue(self, taken: _Taken, lane: str) -> bool:
        waiting = self._lane(lane, running=False)
        if len(waiting) >= MOST_QUEUED:
            return False
        taken.lane, taken.pid = lane, None
        self._taken[taken.job.jid] = taken
        if not waiting and self._start_if_room(taken):
            return True
        if lane != _MATCHING:
            _jobs.enter(self._hub.config, self._description(taken))
        return True

    def _start_if_room(self, taken: _Taken) -> bool:
        """Start a child for the job, or fail the job. False if it must wait."""
        config, supervisor = self._hub.config, self._hub.supervisor
        if supervisor.stopping:
            self._fail(taken, "the agent stopped before the job started")
            return True
        if len(self._lane(taken.lane, running=True)) >= self._places(taken.lane):
            return False
        # Its task is no state function, so that the schedule never waits for a master.
        job = Job(f"master:{taken.job.jid}", Task("master.job", [], {}, Trigger.MASTER), None)
        child = supervisor.start(job, config, self._order(taken))
        if child is None:
            self._fail(taken, "no process could be started for the job")
            return True
        taken.pid = child.process.pid
        if taken.lane != _MATCHING:
            _jobs.enter(config, self._description(taken))
            self._record(taken, None)
            self._tell_of_start(taken)
        return True

    def _places(self, lane: str) -> int:
        most = self._hub.config.get("process_count_max")
        if lane == _WORKING and isinstance(most, int) and most > 0:
            return most
        return _PLACES[lane]

    def _order(self, taken: _Taken) -> Assignment:
        config, job = self._hub.config, taken.job
        if taken.lane == _MATCHING:
            on_end = partial(self._on_matched, taken)
            return Assignment(
                f"{__package__}.matcher", (config, job.target), on_end, _MATCH_TIMEOUT
            )
        # A poll holds the run lock for a moment, which is no reason to refuse a state run.
        behind_poll = any(other.task.trigger == Trigger.POLL for other in self._hub.supervisor.jobs)
        # One that will be refused must not hold up repairs and reactions.
        locking = [call.function for call in job.calls if call.function in LOCKING]
        rules = config.settings.master_allow
        return Assignment(
            f"{__package__}.job_worker",
            (config, job, behind_poll),
            partial(self._on_end, taken),
            runs_states=not all(allow.refusal_of_function(rules, name) for name in locking),
        )

    def _on_matched(self, taken: _Taken, ended: Ended) -> None:
        if self._taken.pop(taken.job.jid, None) and ended.answer is True:
            taken.pid = None
            self._accept(taken)

    def _on_end(self, taken: _Taken, ended: Ended) -> None:
        if taken.job.jid not in self._taken:
            return
        answer = ended.answer or {"results": [], "arg": taken.job.load.get("arg")}
        taken.job.load["arg"] = answer["arg"]  # masked
        results = [Result(*result) for result in answer["results"]]
        missing = len(taken.job.calls) - len(results)
        self._finish(taken, results + [failure(self._cause_of(taken, ended))] * missing)

    def _cause_of(self, taken: _Taken, ended: Ended) -> str:
        if ended.killed_because:
            return f"the job was killed because {ended.killed_because}"
        if self._hub.supervisor.stopping:
            return "the agent stopped while the job was running"
        how = f"signal {-ended.status}" if ended.status < 0 else f"status {ended.status}"
        if _jobs.was_signalled(self._hub.config, taken.job.jid):
            return f"the job was killed on request, and ended with {how}"
        return f"the job's process ended unexpectedly, with {how}"

    def _fail(self, taken: _Taken, text: str) -> None:
        if taken.lane == _MATCHING:  # it may not be this host's
            del self._taken[taken.job.jid]
        else:
            self._finish(taken, [failure(text)] * len(taken.job.calls))

    def _tell_of_start(self, taken: _Taken) -> None:
        job = taken.job
        if job.load.get("start_event"):
            self._send("_minion_event", job.start_event(self._hub.config.id))

    def _finish(self, taken: _Taken, results: list[Result]) -> None:
        config, job = self._hub.config, taken.job
        if self._taken.pop(job.jid, None):
            _jobs.remove(config, job.jid)
        if job.functions != FIND_JOB:
            self._note_end(taken, results)
        self._send("_return", job.answer(results, bool(config.get("multifunc_ordered"))))

    def _note_end(self, taken: _Taken, results: list[Result]) -> None:
        """Record and log how a job has ended."""
        reasons = "; ".join(result.value for result in results if result.refused)
        failed = any(result.retcode for result in results)
        more: dict[str, Any] = {"seconds": round(time.time() - taken.started, 3)}
        if reasons:
            outcome = job_log.REFUSED
            more["reason"] = one_line(reasons, 500)
        else:
            outcome = "failed" if failed else "succeeded"
        self._record(taken, outcome, **more)
        if failed:
            level = logging.WARNING
        elif taken.job.functions == "test.ping":
            level = logging.DEBUG
        else:
            level = logging.INFO
        log.log(level, "%s: %s", taken.job, more.get("reason", outcome))

    def _record(self, taken: _Taken, outcome: str | None, **more: Any) -> None:
        job = taken.job
        entry = {"jid": job.jid, "user": job.user, "function": job.functions, "outcome": outcome}
        job_log.note(self._hub.config, entry | {"started": taken.started, **more})
