"""The agent's schedule. A running agent takes each change at once, and none is needed.

`persist=False` keeps a change only until the agent stops. `offline` is accepted and not needed.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.core.registry import function
from localsalt.engine.schedule import changes, edits
from localsalt.engine.schedule.editing import (
    Edit,
    Editor,
    agent_status,
    as_yaml,
    refusal,
    tell_agent,
)
from localsalt.engine.schedule.jobs import Job
from localsalt.engine.schedule.reading import PREFIX, any_phrase, read_job
from localsalt.host import agent_pipe

_TIME_FORMAT = "%Y-%m-%dT%H:%M:%S"


class How(NamedTuple):
    test: bool = False
    persist: bool = True
    offline: bool = False


def _change(ctx: Context, how: How, plan: Callable[[Editor], Edit]) -> dict[str, Any]:
    editor = Editor(ctx, "schedule")
    try:
        return editor.carry_out(plan(editor), how.test, how.persist)
    except UsageError as error:
        return refusal(error)


@function
def list_(
    ctx: Context,
    show_all: bool = False,
    show_disabled: bool = True,
    where: str | None = None,
    return_yaml: bool = True,
    offline: bool = False,
) -> Any:
    """The jobs, as YAML or as data. `where` is `opts` or `pillar`, for only those."""
    if where not in (None, "opts", "pillar"):
        raise UsageError(f"where must be opts or pillar, not {where!r}")
    editor = Editor(ctx, "schedule")
    entries = {} if where == "opts" else dict(editor.in_pillar)
    entries |= {} if where == "pillar" else editor.own
    unsaved = edits.unsaved(ctx.config, "schedule").entries
    listed = {}
    for name, job in entries.items():
        if name in edits.SHARED or not isinstance(job, dict):
            listed[name] = job
        elif show_disabled or job.get("enabled", True):
            saved = {"saved": name not in unsaved} if return_yaml and name in editor.own else {}
            listed[name] = {"enabled": True} | job | saved
    if not listed:
        return as_yaml("schedule", {}) if return_yaml else {"schedule": {}}
    # Masked first: once it is text, a short secret can no longer be recognised.
    return as_yaml("schedule", ctx.secrets.mask_data(listed)) if return_yaml else listed


@function
def is_enabled(ctx: Context, name: str | None = None) -> Any:
    """Whether the schedule is on; with `name`, that job, or nothing if there is none."""
    editor = Editor(ctx, "schedule")
    if name is None:
        return bool(editor.entry("enabled")) if editor.has("enabled") else True
    return {"enabled": True} | changes.job_of(editor, name) if editor.has(name) else {}


@function
def build_schedule_item(ctx: Context, name: str, **options: Any) -> dict[str, Any]:
    """The job that `schedule.add` would add."""
    try:
        return changes.build(Editor(ctx, "schedule"), name, options)
    except UsageError as error:
        return refusal(error)


@function
def add(ctx: Context, name: str, *, how: How, **options: Any) -> dict[str, Any]:
    """Add a job. It takes a job's options, with `job_args` and `job_kwargs` for its arguments."""
    return _change(ctx, how, lambda editor: changes.add(editor, name, options))


@function
def modify(ctx: Context, name: str, *, how: How, **options: Any) -> dict[str, Any]:
    """Change some options of a job. New times replace the old, and None drops an option."""
    return _change(ctx, how, lambda editor: changes.modify(editor, name, options))


@function
def delete(ctx: Context, name: str, *, how: How) -> dict[str, Any]:
    """Delete a job."""
    return _change(ctx, how, lambda editor: changes.delete(editor, name))


@function
def purge(ctx: Context, *, how: How) -> dict[str, Any]:
    """Delete every job but the pillar's."""

    def plan(editor: Editor) -> Edit:
        names = [name for name in editor.own if name not in edits.SHARED]
        action = f"delete {', '.join(map(str, names))}" if names else "There is no job to delete"
        return Edit(action, dict.fromkeys(names), dict.fromkeys(names, "removed"))

    returned = _change(ctx, how, plan)
    return returned | {"comment": [returned["comment"]]}


@function
def enable(ctx: Context, *, how: How) -> dict[str, Any]:
    """Turn the schedule on."""
    return _change(ctx, how, lambda editor: editor.switch(True))


@function
def disable(ctx: Context, *, how: How) -> dict[str, Any]:
    """Turn the schedule off, with the pillar's jobs. `poll` and `interval` go on."""
    return _change(ctx, how, lambda editor: editor.switch(False))


@function
def enable_job(ctx: Context, name: str, *, how: How) -> dict[str, Any]:
    """Turn one job on."""
    return _change(ctx, how, lambda editor: changes.switch(editor, name, True))


@function
def disable_job(ctx: Context, name: str, *, how: How) -> dict[str, Any]:
    """Turn one job off."""
    return _change(ctx, how, lambda editor: changes.switch(editor, name, False))


@function
def save(ctx: Context, test: bool = False) -> dict[str, Any]:
    """Keep the changes that were made with `persist=False`."""
    entries = edits.unsaved(ctx.config, "schedule").entries
    edit = Edit("save the schedule" if entries else "The schedule is saved", entries, {})
    returned = Editor(ctx, "schedule").carry_out(edit, test, save=True)
    return {key: returned[key] for key in ("result", "comment")}


@function
def reload_(ctx: Context) -> dict[str, Any]:
    """Have the agent read the schedule again, from the config and from the pillar."""
    told = tell_agent(ctx, agent_pipe.EDITED) and tell_agent(ctx, agent_pipe.REFRESH)
    comment = "The agent reloads its schedule" if told else "No agent is running"
    return {"result": True, "comment": [comment]}


@function
def run_job(ctx: Context, name: str, force: bool = False) -> dict[str, Any]:
    """Have the agent start a job now; with no agent, run it here. `force` if it is disabled."""
    editor = Editor(ctx, "schedule")
    try:
        job = changes.job_of(editor, name)
    except UsageError as error:
        return refusal(error)
    if not job.get("enabled", True) and not force:
        return {"result": False, "comment": f"Job {name} is disabled; force=True runs it anyway"}
    scheduled = read_job(editor.given.overridden(schedule={name: job}), name, any_phrase)
    task = scheduled.task
    if tell_agent(ctx, agent_pipe.RUN_JOB, name):
        return {"result": True, "comment": f"The agent is asked to run job {name}"}
    # As the agent would: a scheduled command gets a shell.
    parameters = ctx.lookup("modules", task.function).signature.parameters
    shell = task.function.startswith("cmd.") and "python_shell" in parameters
    kwargs = ({"python_shell": True} if shell else {}) | task.kwargs
    value = ctx.lookup("modules", task.function).shown(ctx, *task.args, **kwargs)
    _tell_returners(ctx, scheduled, value)
    comment = f"No agent is running, so job {name} ran here"
    return {"result": not ctx.run.retcode, "comment": comment, "return": value}


def _tell_returners(ctx: Context, job: Job, value: Any) -> None:
    from localsalt.bus.standard_events import JobReturn, jid_of, return_fields
    from localsalt.engine import returners

    name, args, kwargs, _ = job.task
    value = ctx.secrets.mask_pillar(name, [*args, *kwargs.values()], value)
    ended = JobReturn(jid_of(ctx), name, args, kwargs, value, ctx.run.retcode)
    fields = return_fields(ctx.config, ended) | dict(job.returning.fields or {})
    returners.send(ctx, list(job.returning.names), fields)


@function
def show_next_fire_time(ctx: Context, name: str, time_fmt: str = _TIME_FORMAT) -> dict[str, Any]:
    """When the running agent will next start a job."""
    status = agent_status(ctx.config)
    if due := status.get("jobs", {}).get(f"{PREFIX}{name}"):
        return {"result": True, "next_fire_time": time.strftime(time_fmt, time.localtime(due))}
    if not Editor(ctx, "schedule").has(name):
        return {"result": False, "comment": f"there is no job {name!r}"}
    comment = f"Job {name} has no next run" if status else "No agent is running"
    return {"result": bool(status), "comment": comment}


@function
def job_status(ctx: Context, name: str, time_fmt: str = _TIME_FORMAT) -> dict[str, Any]:
    """A job, with `_next_fire_time` and `_last_run` if the running agent knows them."""
    job, status = dict(is_enabled(ctx, name)), agent_status(ctx.config)
    for key, field in (("_next_fire_time", "jobs"), ("_last_run", "last_runs")):
        if job and (instant := status.get(field, {}).get(f"{PREFIX}{name}")):
            job[key] = time.strftime(time_fmt, time.localtime(instant))
    return job
