"""The agent's main loop: one thread that sleeps until a job is due, or input or a signal comes."""

from __future__ import annotations

import contextlib
import math
import os
import select
import signal
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from localsalt.agent import pillar_refresh, records
from localsalt.agent.cheap_poll import CheapPoll
from localsalt.agent.hub import Hub
from localsalt.agent.jobs import Exit, Job
from localsalt.agent.logs import log, mask_learned, start_logs
from localsalt.agent.notify import Notifier
from localsalt.agent.parts import Parts
from localsalt.agent.pause_filter import PauseFilter
from localsalt.agent.scheduler import Now, Scheduler
from localsalt.agent.setup import Learned, checked, prepare
from localsalt.agent.supervisor import Assignment, Ended
from localsalt.agent.upgrading import Installation, Upgrader
from localsalt.agent.window_alarm import WindowAlarm
from localsalt.bus.event import Event
from localsalt.bus.standard_events import start_event
from localsalt.core.agent_status import status_path
from localsalt.core.config import Config
from localsalt.core.config.load import load_config
from localsalt.core.config.settings import is_attached
from localsalt.core.errors import LocalsaltError, describe
from localsalt.core.gc_tuning import collect_often
from localsalt.core.redact import Secrets
from localsalt.core.trigger import Trigger
from localsalt.engine.schedule import edits
from localsalt.engine.schedule.reading import any_phrase, read_job
from localsalt.fileserver.git import downloading
from localsalt.gitops.records import last_fetch, metrics_file
from localsalt.gitops.revisions.ledger import Pins, has_converged, read_ledger
from localsalt.host import agent_pipe, files, traffic
from localsalt.host.budget import Allowance, read_allowance
from localsalt.host.locks import locked

STOP_GRACE = 60.0
# A sleep notices neither a change of the clock or zone, nor that the host was suspended.
_LONGEST_SLEEP = 30.0
_BETWEEN_STATUSES = 0.25  # so that a storm of events is not a storm of writes
_OF_PARTS = ("beacons", "reactor")
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


def run(config_dir: str | None, **overrides: Any) -> int:
    """Run until SIGTERM or SIGINT. Whatever prevents a start is raised as a `LocalsaltError`."""
    installation = Installation()  # before the notifier takes its variables
    notifier = Notifier()
    load = partial(load_config, config_dir, **overrides)
    with _signal_pipe() as signals:
        config = checked(load())
        start_logs(config, Secrets())
        with (
            locked(os.path.join(config.run_dir, "agent.lock"), "the agent"),
            contextlib.closing(agent_pipe.AgentPipe(config)) as bell,
        ):
            agent = Agent(load, config, notifier, Upgrader(installation))
            agent.serve(signals, bell)
        if agent.upgrading and not _asked_to_stop(signals):
            installation.take_over()
    return 0


class _Dial(NamedTuple):
    """How things stood when a job that fetches was started."""

    began: Now
    allowance: Allowance
    wanted: Pins


class Agent:
    """The daemon: it starts the schedule's jobs, steps its parts, and obeys signals."""

    def __init__(
        self, load: Callable[[], Config], config: Config, notifier: Notifier, upgrader: Upgrader
    ) -> None:
        memory = records.read_memory(records.memory_path(config))
        self._load = load
        self._edits = edits.signature(config)
        self._setup = setup = prepare(config, Learned(), memory.whens)
        self._scheduler = Scheduler(setup.jobs, _now(), memory.progress, has_converged(config))
        self._notifier = notifier
        self._hub = Hub(setup.config)
        self._supervisor = self._hub.supervisor
        self._parts = Parts(self._hub)
        self._pillar_refresh = pillar_refresh.PillarRefresh(self._supervisor, self._on_learned)
        self._pause_filter = PauseFilter()
        self._cheap_poll = CheapPoll()
        self._window_alarm = WindowAlarm()
        self._memory = records.JsonFile(records.memory_path(setup.config), records.MEMORY_ENTRIES)
        self._status = records.JsonFile(status_path(setup.config))
        self._upgrader = upgrader
        self.upgrading = False  # why it is stopping
        self._stopping = False
        self._schedule_status: dict[str, Any] = {}
        self._status_written = -math.inf
        self._last_runs: dict[str, int] = {}
        self._last_ring = 0

    def serve(self, signals: int, bell: agent_pipe.AgentPipe) -> None:
        """Loop until it is told to stop or to upgrade, and its last job has ended."""
        start_logs(self._setup.given, self._hub.secrets)
        for problem in self._setup.problems:
            log.error("%s", problem)
        self._parts.configure(self._setup.config)
        self._hub.publish(start_event(self._setup.config))
        self._publish(_now())
        log.info("started; jobs: %s", self._job_names())
        self._notifier.ready()
        collect_often()
        wait = schedule_due = 0.0
        while not self._stopping or self._supervisor.jobs:
            self._notifier.alive()
            limits = (
                self._supervisor.wait(),
                self._cheap_poll.wait(),
                self._notifier.watchdog_period,
            )
            bells = {signals, bell.descriptor}
            readable = _sleep([*bells, *self._parts.descriptors()], min(wait, *limits))
            if signals in readable:
                self._obey(os.read(signals, 4096))
            if bell.descriptor in readable:
                self._answer(bell.rings())
            # The schedule goes first, so that reactions that never let up cannot starve it.
            has_ended = [self._collect(), self._collect_cheap_poll()]
            if any(has_ended) or bells & readable or time.monotonic() >= schedule_due:
                wait = _LONGEST_SLEEP if self._stopping else self._start_due_jobs()
                schedule_due = time.monotonic() + min(wait, _LONGEST_SLEEP)
            wait = min(self._parts.turn(readable), schedule_due - time.monotonic())
            wait = min(wait, self._pillar_refresh.step(self._setup), self._write_status_soon())
            wait = min(wait, self._upgrade_when_idle())
            files.written.clear()  # only a state run reads these, and here they would pile up
        self._close()

    def _close(self) -> None:
        self._upgrader.close()
        self._cheap_poll.close()
        self._parts.close()
        for kind in ("schedule", "beacons"):
            with contextlib.suppress(OSError):
                edits.forget_unsaved(self._setup.given, kind)
        traffic.save(self._setup.config)
        last_fetch.save(self._setup.config)
        self._status.remove()
        log.info("restarting, to run the localsalt on disk" if self.upgrading else "stopped")

    def _upgrade_when_idle(self) -> float:
        """Begin to stop if an upgrade is due.

        Returns the seconds until it should be asked again.
        """
        if self._stopping:
            return math.inf
        problem = self._upgrader.problem
        wait = self._upgrader.step(self._setup.config.folder)
        idle = not self._supervisor.jobs and not self._hub.undelivered
        if self._upgrader.is_due(idle, self._supervisor.runs_states):
            self._notifier.reloading()
            self._supervisor.stop(STOP_GRACE)
            self._stopping = self.upgrading = True
        return wait if problem == self._upgrader.problem else 0

    def _obey(self, received: bytes) -> None:
        for number in received:
            if number in _STOP_SIGNALS:
                self._notifier.stopping()
                if not self._stopping and (running := self._running_names()):
                    log.info("stopping; waiting for %s", ", ".join(running))
                # To ask twice is to insist.
                insists = self._stopping and not self.upgrading
                self._supervisor.stop(0 if insists else STOP_GRACE)
                self._stopping, self.upgrading = True, False
        if signal.SIGHUP in received and not self._stopping:
            self._reload()

    def _reload(self) -> None:
        self._notifier.reloading()
        self._notifier.alive()
        self._upgrader.look_soon()
        try:
            config = checked(self._load())
            if config.run_dir != self._setup.config.run_dir:
                raise config.error("a change to root_dir needs a restart", "root_dir")
            start_logs(config, self._hub.secrets)
        except (LocalsaltError, OSError) as error:
            log.error("keeping the old config: %s", describe(error))
        else:
            for warning in config.warnings:
                log.warning("%s", warning)
            self._rearrange(config, reloaded=True)
            self._pillar_refresh.refresh()
            log.info("reloaded; jobs: %s", self._job_names())
        self._notifier.ready()

    def _rearrange(self, given: Config, reloaded: bool = False) -> None:
        """Take a change to the config, to its edits or to the pillar."""
        old, learned = self._setup, self._pillar_refresh.learned
        self._edits = edits.signature(given)
        self._setup = new = prepare(given, learned, old.whens)
        mask_learned(new.config, self._hub.secrets)
        for problem in new.problems:
            if reloaded or problem not in old.problems:
                log.error("%s", problem)
        self._scheduler.replace(new.jobs, _now())
        if learned.blocks is not None:
            self._scheduler.forget_absent()
        self._hub.config = new.config
        if reloaded or any(new.config.get(key) != old.config.get(key) for key in _OF_PARTS):
            self._parts.configure(new.config)
        if not reloaded and new.jobs != old.jobs:
            log.info("the schedule has changed; jobs: %s", self._job_names())
        self._publish(_now())

    def _on_learned(self) -> None:
        self._hub.changes += 1
        self._rearrange(self._setup.given)
        config = self._setup.config
        if not (self._setup.jobs or any(map(config.get, _OF_PARTS)) or is_attached(config)):
            log.warning("there is nothing to run: set localsalt: repo, schedule or startup_states")

    def _take_edits(self) -> None:
        """Read the schedule and the beacons from disk again.

        Other options wait for a reload.
        """
        given = self._setup.given
        try:
            fresh = checked(self._load())
            given = given.overridden(schedule=fresh["schedule"], beacons=fresh.get("beacons"))
        except (LocalsaltError, OSError) as error:
            log.error("keeping the old config: %s", describe(error))
        self._rearrange(given)

    def _answer(self, rings: list[agent_pipe.Ring]) -> None:
        wishes = {ring.wish for ring in rings}
        if agent_pipe.RELOAD in wishes and not self._stopping:
            self._reload()
        if agent_pipe.EDITED in wishes:
            self._take_edits()
        if agent_pipe.REFRESH in wishes:
            self._hub.refreshes += 1
            self._pillar_refresh.refresh()
        if agent_pipe.RAN in wishes:
            self._after_states(in_full=True)
        for ring in rings:
            self._last_ring = max(self._last_ring, ring.time)
            if ring.wish == agent_pipe.RUN_JOB:
                self._run_now(ring.subject)

    def _after_states(self, in_full: bool) -> None:
        if in_full:
            self._hub.changes += 1
        self._upgrader.look_soon()
        self._pillar_refresh.note_run(self._setup.given, in_full)
        if edits.signature(self._setup.given) != self._edits:  # as by a rollback
            self._take_edits()

    def _run_now(self, name: str) -> None:
        config = self._setup.config
        entry = next((key for key in config["schedule"] if str(key) == name), name)
        try:
            job = read_job(config, entry, any_phrase)
        except Exception as error:  # whatever a pillar holds, the agent goes on
            log.error("cannot run %s: %s", name, describe(error))
            return
        if self._running_names().count(job.name) < job.maxrunning:
            self._start(job)
        else:
            log.warning("%s: skipped because of maxrunning", job.name)

    def _collect(self) -> bool:
        """Reap the children, and say whether one has ended or been killed."""
        before = len(self._supervisor.jobs)
        tasks = [job.task for job, _ in self._supervisor.collect()]
        if any(task.runs_states or task.trigger == Trigger.SCHEDULE for task in tasks):
            self._after_states(
                any(task.is_highstate and task.trigger != Trigger.POLL for task in tasks)
            )
        return bool(tasks) or len(self._supervisor.jobs) < before

    def _collect_cheap_poll(self) -> bool:
        """Act on what a cheap poll has found, and say whether one has ended."""
        config = self._setup.config
        found = self._cheap_poll.collect(config)
        if found is None:
            return False
        if found.is_quiet:
            log.debug("poll: git has found no news")
            self._scheduler.pacer.note_dial(found.began, found.cost, found_news=False)
            self._hub.quiet_polls += 1
            last_fetch.note_in_memory(config)
            metrics_file.note_cheap_poll(config)
        else:
            self._scheduler.poll_again(_now())
        return True

    def _poll(self, job: Job, now: Now) -> None:
        """Poll with `git` alone if that will do, and else with a worker."""
        config = self._setup.config
        if self._cheap_poll.is_asking:
            log.debug("%s: skipped because of maxrunning", job.name)
        elif self._cheap_poll.start(config, now):
            self._last_runs[job.name] = round(now.wall)
        else:
            self._cheap_poll.before_full_poll(config, now)
            self._start(job)

    def _start(self, job: Job, may_dial: bool = True) -> None:
        config, dial = self._setup.config, None
        if may_dial and job.takes_commits:
            dial = _Dial(_now(), read_allowance(config), read_ledger(config).wanted)
        payload = (config, job, self._must_fetch(job), may_dial, job.task.trigger == Trigger.POLL)
        assignment = Assignment("localsalt.agent.worker", payload, partial(self._on_end, job, dial))
        if self._supervisor.start(job, config, assignment):
            self._last_runs[job.name] = round(time.time())

    def _on_end(self, job: Job, dial: _Dial | None, ended: Ended) -> None:
        """Note how a job's fetch went, and publish its event.

        It is only for the scheduler's jobs: a reaction's highstate says nothing about fetching.
        """
        failed = ended.status == Exit.NOT_FETCHED
        # Neither back-off nor the budget may keep a download waiting once it is complete.
        is_downloading = failed and bool(downloading.under_way(self._setup.config))
        if job.task.is_highstate and ended.status in list(Exit):
            self._scheduler.note_fetch(job, failed and not is_downloading, _now())
        if dial and not is_downloading:
            self._note_cost(dial, failed)
        if job.task.trigger == Trigger.POLL:
            self._cheap_poll.after_full_poll(ended.answer)
        elif ended.answer:
            self._hub.publish(Event(*ended.answer))

    def _note_cost(self, dial: _Dial, failed: bool) -> None:
        config = self._setup.config
        cost = max(traffic.used_this_month(config, dial.allowance.now) - dial.allowance.used, 0)
        if failed:  # it may have got part of a commit, which is no reason to wait longer
            cost = min(cost, self._scheduler.pacer.usual_cost)
        found_news = read_ledger(config).wanted != dial.wanted
        self._scheduler.pacer.note_dial(dial.began, cost, found_news)

    def _start_due_jobs(self) -> float:
        """Start the jobs that are due. Returns the seconds until more are."""
        now = _now()
        self._scheduler.pacer.allowance = read_allowance(self._setup.config)
        due = self._scheduler.take_due(now, self._supervisor.jobs)
        due = self._with_window_job(due, now)
        # Before they start: a job that reboots the host must not run again afterwards.
        memory = records.Memory(self._scheduler.progress(), self._setup.whens)
        self._memory.write(records.memory_fields(memory))
        for job in self._pause_filter.admit(self._setup.config, due, self._supervisor.jobs):
            if job.task.trigger == Trigger.POLL:
                self._poll(job, now)
            else:
                self._start(job, self._scheduler.may_dial(job, now))
        waits = [*self._publish(now), self._window_alarm.wait]
        # Jobs that are due already are queued behind a child, whose end wakes the loop.
        floor = 0 if self._supervisor.jobs else -float("inf")
        soonest = min((wait for wait in waits if wait > floor), default=_LONGEST_SLEEP)
        return soonest - (_now().uptime - now.uptime)

    def _with_window_job(self, due: list[Job], now: Now) -> list[Job]:
        """The jobs that are due, with any that a window calls for in place of the poll."""
        others = [job for job in due if job.task.trigger != Trigger.POLL]
        runs_states = any(job.task.runs_states for job in (*others, *self._supervisor.jobs))
        is_busy = runs_states or self._cheap_poll.is_asking
        job = self._window_alarm.take(self._setup.config, self._setup.jobs, now.wall, is_busy)
        return [*others, job] if job else due

    def _must_fetch(self, job: Job) -> bool:
        """Whether a job that runs states, and is no highstate, must fetch for itself.

        Other jobs use what a highstate fetched, unless there is none to do it for them.
        """
        if job.task.is_highstate or not job.task.runs_states:
            return False
        fetchers = (other for other in self._setup.jobs if other.task.is_highstate and other.timing)
        return not any(fetchers) or not has_converged(self._setup.config)

    def _publish(self, now: Now) -> list[float]:
        """Tell systemd and the status file what runs next. Returns each job's wait."""
        waits = self._scheduler.waits(now)
        times = {name: round(now.wall + wait) for name, wait in waits.items()}
        first = min(waits, key=waits.__getitem__, default=None)
        running = self._running_names()
        next_run = first and {"job": first, "at": times[first]}
        self._schedule_status = {
            "pid": os.getpid(),
            "next_run": next_run,
            "jobs": times,
            "takes_commits": any(job.takes_commits for job in self._setup.jobs),
            "between_polls": self._scheduler.stretched_period(),
            "last_runs": dict(self._last_runs),
            "last_ring": self._last_ring,
        }
        self._write_status()
        if running:
            self._notifier.status(f"running {', '.join(running)}")
        elif first:
            shown = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(times[first]))
            self._notifier.status(f"next: {first} at {shown}")
        else:
            self._notifier.status("nothing is scheduled")
        return list(waits.values())

    def _write_status(self) -> None:
        running = {"running": self._running_names()}
        parts = self._parts.status()
        own = {
            "pillar": self._pillar_refresh.problem,
            "schedule": "; ".join(self._setup.problems),
            "upgrade": self._upgrader.problem,
        }
        mask = self._hub.secrets.mask
        parts["problems"] |= {key: mask(problem) for key, problem in own.items() if problem}
        self._status.write(self._schedule_status | running | parts)
        self._status_written = time.monotonic()

    def _write_status_soon(self) -> float:
        """Write the status, unless it was only just written.

        Returns the seconds until it should be asked again.
        """
        wait = self._status_written + _BETWEEN_STATUSES - time.monotonic()
        if wait > 0:
            return wait
        self._write_status()
        return math.inf

    def _running_names(self) -> list[str]:
        names = [job.name for job in self._supervisor.jobs if job is not pillar_refresh.JOB]
        return [*names, "poll"] if self._cheap_poll.is_asking else names

    def _job_names(self) -> str:
        return ", ".join(job.name for job in self._setup.jobs) or "none"


def _sleep(descriptors: list[int], seconds: float) -> set[int]:
    """Wait for input, for at most `seconds`. Returns the descriptors that have some."""
    poller = select.poll()
    for descriptor in descriptors:
        poller.register(descriptor, select.POLLIN)
    return {descriptor for descriptor, _ in poller.poll(max(seconds, 0) * 1000)}


def _asked_to_stop(signals: int) -> bool:
    if not _sleep([signals], 0):
        return False
    return any(number in _STOP_SIGNALS for number in os.read(signals, 4096))


def _now() -> Now:
    time.tzset()  # a state may have changed the host's zone
    return Now(time.time(), time.clock_gettime(time.CLOCK_BOOTTIME))


@contextlib.contextmanager
def _signal_pipe() -> Iterator[int]:
    """A descriptor from which each signal can be read as one byte."""
    reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    old_descriptor = signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    numbers = (*_STOP_SIGNALS, signal.SIGHUP, signal.SIGCHLD)
    old_handlers = {number: signal.signal(number, lambda *_: None) for number in numbers}
    try:
        yield reader
    finally:
        for number, handler in old_handlers.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(old_descriptor)
        os.close(reader)
        os.close(writer)
