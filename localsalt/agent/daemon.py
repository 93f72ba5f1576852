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

from localsalt.agent import records
from localsalt.agent.gatekeeper import Gatekeeper
from localsalt.agent.hub import Hub
from localsalt.agent.jobs import Exit, Job
from localsalt.agent.journal import log, start_journal
from localsalt.agent.notify import Notifier
from localsalt.agent.parts import Parts
from localsalt.agent.schedule import read_jobs
from localsalt.agent.supervisor import Order
from localsalt.agent.timetable import Now, Timetable
from localsalt.agent.whens import Whens
from localsalt.config import Config
from localsalt.config.load import load_config
from localsalt.errors import LocalsaltError, describe
from localsalt.host.locks import locked
from localsalt.redact import Secrets
from localsalt.revisions.ledger import has_converged

STOP_GRACE = 60.0
# A sleep notices neither a change of the clock or zone, nor that the host was suspended.
_LONGEST_SLEEP = 30.0
_BETWEEN_STATUSES = 0.25  # so that a storm of events is not a storm of writes
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


def run(config_dir: str | None, **overrides: Any) -> int:
    """Run until SIGTERM or SIGINT. Whatever prevents a start is raised as a `LocalsaltError`."""
    notifier = Notifier()
    load = partial(load_config, config_dir, **overrides)
    with _signal_pipe() as signals:
        config = load()
        memory = records.read_memory(records.memory_path(config))
        setup = _prepare(config, memory.whens)
        with locked(os.path.join(config.run_dir, "agent.lock"), "the agent"):
            timetable = Timetable(setup.jobs, _now(), memory.progress, has_converged(config))
            Agent(load, setup, timetable, notifier).serve(signals)
    return 0


class Setup(NamedTuple):
    """A config that has been checked, and what it asks for."""

    config: Config
    jobs: list[Job]
    whens: dict[str, str]


def _prepare(config: Config, remembered_whens: dict[str, str]) -> Setup:
    whens = Whens(config, remembered_whens)
    jobs = read_jobs(config, whens.meaning)
    start_journal(config, Secrets())
    if not jobs:
        log.warning("there is nothing to run: set localsalt: repo, schedule or startup_states")
    return Setup(config, jobs, whens.used)


class Agent:
    def __init__(
        self, load: Callable[[], Config], setup: Setup, timetable: Timetable, notifier: Notifier
    ) -> None:
        self._load = load
        self._setup = setup
        self._timetable = timetable
        self._notifier = notifier
        self._hub = Hub(setup.config)
        self._supervisor = self._hub.supervisor
        self._parts = Parts(self._hub)
        self._gatekeeper = Gatekeeper()
        self._memory = records.JsonFile(records.memory_path(setup.config))
        self._status = records.JsonFile(records.status_path(setup.config))
        self._stopping = False
        self._schedule_status: dict[str, Any] = {}
        self._status_written = -math.inf

    def serve(self, signals: int) -> None:
        self._parts.configure(self._setup.config)
        self._publish(_now())
        log.info("started; jobs: %s", self._job_names())
        self._notifier.ready()
        wait = schedule_due = 0.0
        while not self._stopping or self._supervisor.jobs:
            self._notifier.alive()
            limits = (self._supervisor.wait(), self._notifier.watchdog_period)
            readable = _sleep([signals, *self._parts.descriptors()], min(wait, *limits))
            if signals in readable:
                self._obey(os.read(signals, 4096))
            # The schedule goes first, so that reactions that never let up cannot starve it.
            if self._collect() or signals in readable or time.monotonic() >= schedule_due:
                wait = _LONGEST_SLEEP if self._stopping else self._start_due_jobs()
                schedule_due = time.monotonic() + min(wait, _LONGEST_SLEEP)
            wait = min(self._parts.turn(readable), schedule_due - time.monotonic())
            wait = min(wait, self._write_status_soon())
        self._parts.close()
        self._status.remove()
        log.info("stopped")

    def _obey(self, received: bytes) -> None:
        for number in received:
            if number in _STOP_SIGNALS:
                self._notifier.stopping()
                if not self._stopping and (running := self._supervisor.jobs):
                    log.info("stopping; waiting for %s", ", ".join(job.name for job in running))
                # To ask twice is to insist.
                self._supervisor.stop(0 if self._stopping else STOP_GRACE)
                self._stopping = True
        if signal.SIGHUP in received and not self._stopping:
            self._reload()

    def _reload(self) -> None:
        self._notifier.reloading()
        self._notifier.alive()
        try:
            config = self._load()
            if config.run_dir != self._setup.config.run_dir:
                raise config.error("a change to root_dir needs a restart", "root_dir")
            self._setup = _prepare(config, self._setup.whens)
        except (LocalsaltError, OSError) as error:
            log.error("keeping the old config: %s", describe(error))
        else:
            for warning in config.warnings:
                log.warning("%s", warning)
            self._timetable.replace(self._setup.jobs, _now())
            self._parts.configure(config)
            self._publish(_now())
            log.info("reloaded; jobs: %s", self._job_names())
        self._notifier.ready()

    def _collect(self) -> bool:
        """Whether a child has ended, or been killed."""
        before = len(self._supervisor.jobs)
        ended = list(self._supervisor.collect())
        for job, status in ended:
            if job.task.is_highstate and status in list(Exit):
                self._timetable.note_fetch(job, status == Exit.NOT_FETCHED, _now())
        return bool(ended) or len(self._supervisor.jobs) < before

    def _start_due_jobs(self) -> float:
        """Returns the seconds until more are due."""
        now = _now()
        due = self._timetable.take_due(now, self._supervisor.jobs)
        # Before they start: a job that reboots the host must not run again afterwards.
        memory = records.Memory(self._timetable.progress(), self._setup.whens)
        self._memory.write(records.memory_fields(memory))
        for job in self._gatekeeper.admit(self._setup.config, due, self._supervisor.jobs):
            config = self._setup.config
            order = Order("localsalt.agent.worker", (config, job, self._must_fetch(job)))
            self._supervisor.start(job, config, order)
        waits = self._publish(now)
        # Jobs that are due already are queued behind a child, whose end wakes the loop.
        floor = 0 if self._supervisor.jobs else -float("inf")
        soonest = min((wait for wait in waits if wait > floor), default=_LONGEST_SLEEP)
        return soonest - (_now().uptime - now.uptime)

    def _must_fetch(self, job: Job) -> bool:
        """Other jobs use what a highstate fetched, unless there is none to do it for them."""
        if job.task.is_highstate or not job.task.runs_states:
            return False
        fetchers = (other for other in self._setup.jobs if other.task.is_highstate and other.timing)
        return not any(fetchers) or not has_converged(self._setup.config)

    def _publish(self, now: Now) -> list[float]:
        """Tell systemd and the status file what runs next. Returns each job's wait."""
        waits = self._timetable.waits(now)
        times = {name: round(now.wall + wait) for name, wait in waits.items()}
        first = min(waits, key=waits.__getitem__, default=None)
        running = [job.name for job in self._supervisor.jobs]
        next_run = first and {"job": first, "at": times[first]}
        self._schedule_status = {"pid": os.getpid(), "next_run": next_run, "jobs": times}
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
        running = {"running": [job.name for job in self._supervisor.jobs]}
        self._status.write(self._schedule_status | running | self._parts.status())
        self._status_written = time.monotonic()

    def _write_status_soon(self) -> float:
        """Returns the seconds until it should be asked again."""
        wait = self._status_written + _BETWEEN_STATUSES - time.monotonic()
        if wait > 0:
            return wait
        self._write_status()
        return math.inf

    def _job_names(self) -> str:
        return ", ".join(job.name for job in self._setup.jobs) or "none"


def _sleep(descriptors: list[int], seconds: float) -> set[int]:
    """Returns those that have input."""
    poller = select.poll()
    for descriptor in descriptors:
        poller.register(descriptor, select.POLLIN)
    return {descriptor for descriptor, _ in poller.poll(max(seconds, 0) * 1000)}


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
