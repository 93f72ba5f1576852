"""A call, and the times at which the agent makes it."""

from __future__ import annotations

import hashlib
from typing import Any, NamedTuple

from localsalt.core.trigger import Returning, Trigger
from localsalt.engine.schedule.timing import Cron, Every, Limits, Moments

HIGHSTATE = "state.highstate"


class Task(NamedTuple):
    """A call for a child process to make."""

    function: str
    args: list[Any]
    kwargs: dict[str, Any]
    trigger: Trigger = Trigger.SCHEDULE

    @property
    def is_highstate(self) -> bool:
        return self.function == HIGHSTATE

    @property
    def runs_states(self) -> bool:
        return self.function.startswith("state.")

    def covers(self, other: Task) -> bool:
        """Whether running this leaves nothing for `other` to do."""
        if self.trigger == Trigger.POLL:  # it applies nothing unless there is a new commit
            return other.trigger == Trigger.POLL
        return self.is_highstate and other.is_highstate and self.kwargs == other.kwargs


class Job(NamedTuple):
    """A task and its times."""

    name: str  # `poll`, `interval`, `startup_states` or `schedule:NAME`
    task: Task
    timing: Every | Cron | Moments | None  # None: only when the agent starts
    offset: float = 0  # this host's share of the splay, in seconds
    run_on_start: bool = False
    maxrunning: int = 1
    limits: Limits = Limits()
    run_after_skip_range: bool = False
    note: str = ""  # added to its line in the log
    metadata: Any = None  # for its event
    return_job: bool = True  # its event is for the master too
    private: bool = False  # from the pillar, where even its times may be secret
    returning: Returning = Returning()

    @property
    def takes_commits(self) -> bool:
        """Whether it is a highstate that really runs, again and again."""
        repeats = self.timing is not None
        return self.task.is_highstate and repeats and not self.task.kwargs.get("test")

    @property
    def times(self) -> str:
        """Its timing as text, by which a record tells whether that is still the same."""
        text = repr(self.timing)
        return hashlib.sha256(text.encode()).hexdigest() if self.private else text


def new_task(function: str, args: list[Any], kwargs: dict[str, Any], trigger: Trigger) -> Task:
    """The task for a call.

    Every way to ask for a highstate becomes `state.highstate` with named arguments.
    """
    if function == "state.apply" and not any(args) and not kwargs.get("mods"):
        named = {key: value for key, value in kwargs.items() if key != "mods"}
        return Task(HIGHSTATE, [], named, trigger)
    if function == HIGHSTATE:
        if len(args) > 2 or not all(isinstance(arg, bool | None) for arg in args):
            raise ValueError(f"give the arguments of {HIGHSTATE} by name, under kwargs")
        named = dict(zip(("test", "queue"), args, strict=False)) | kwargs
        return Task(HIGHSTATE, [], named, trigger)
    return Task(function, args, kwargs, trigger)
