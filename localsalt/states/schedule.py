"""Jobs in the agent's schedule.

Arguments:
    name: The job's name.
    persist: With False, the change lasts only until the agent stops.
    offline: Passed over: the state works whether or not the agent runs.
"""

from __future__ import annotations

from typing import Any

from localsalt.core.context import Context
from localsalt.core.outcome import Converged, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.engine.schedule import changes
from localsalt.engine.schedule.editing import Edit, Editor
from localsalt.states._postponing import postponed


def _outcome(editor: Editor, edit: Edit, persist: bool) -> Outcome:
    if not edit.entries:
        return Converged(edit.action)
    return Pending(edit.changes, lambda: editor.commit(edit.entries, persist), edit.action)


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def present(
    ctx: Context, name: str, persist: bool = True, offline: bool = False, **options: Any
) -> Outcome:
    """Have a job in the schedule.

    Arguments:
        function: The execution function that the job calls.
        job_args: A list of its positional arguments.
        job_kwargs: A mapping of its keyword arguments.
        seconds, minutes, hours, days: The time between two runs.
        cron: When it runs, as the five fields of a crontab.
        ...: Any other option that a job has under `schedule` in the config, such as `when`, `splay`
            or `run_on_start`.
    """
    editor = Editor(ctx, "schedule")
    plan = changes.replace if editor.has(name) else changes.add
    return _outcome(editor, plan(editor, name, options), persist)


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def absent(ctx: Context, name: str, persist: bool = True, offline: bool = False) -> Outcome:
    """Have no job of this name."""
    editor = Editor(ctx, "schedule")
    if not editor.has(name):
        return Converged(f"There is no job {name}")
    return _outcome(editor, changes.delete(editor, name), persist)


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def enabled(ctx: Context, name: str, persist: bool = True, offline: bool = False) -> Outcome:
    """Keep a job turned on."""
    return _switched(ctx, name, True, persist)


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def disabled(ctx: Context, name: str, persist: bool = True, offline: bool = False) -> Outcome:
    """Keep a job turned off. One that does not exist is off."""
    return _switched(ctx, name, False, persist)


def _switched(ctx: Context, name: str, on: bool, persist: bool) -> Outcome:
    editor = Editor(ctx, "schedule")

    def plan() -> Outcome:
        return _outcome(editor, changes.switch(editor, name, on), persist)

    if editor.has(name):
        return plan()
    return postponed(plan, f"enable job {name}") if on else Converged(f"There is no job {name}")
