"""The agent's beacons. Without `save: True`, a change lasts until the agent stops.

Arguments:
    name: The beacon.
    save: Keep the change after the agent stops.
"""

from __future__ import annotations

from typing import Any

from localsalt.core.context import Context
from localsalt.core.outcome import Converged, Deferred, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.engine.schedule import edits
from localsalt.engine.schedule.editing import Edit, Editor
from localsalt.modules.beacons import plan_deleting, plan_setting, plan_switching
from localsalt.states._postponing import postponed


def _outcome(editor: Editor, name: str, edit: Edit, save: bool) -> Outcome:
    unsaved = edits.unsaved(editor.given, "beacons").entries
    if save and not edit.entries and name in unsaved and not _is_saved(editor, name, unsaved[name]):
        edit = Edit(f"save beacon {name}", {name: unsaved[name]}, {name: "saved"})
    if not edit.entries:
        return Converged(edit.action)
    if not save and not editor.ctx.live:
        return Deferred("without `save: True`, a beacon needs a running system")
    return Pending(edit.changes, lambda: editor.commit(edit.entries, save), edit.action)


def _is_saved(editor: Editor, name: str, entry: Any) -> bool:
    return bool(edits.saved_beacons(editor.given).get(name) == entry)


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.NOTIFIES)
def present(
    ctx: Context, name: str, save: bool = False, enable: bool = True, **options: Any
) -> Outcome:
    """Have the agent run a beacon.

    Arguments:
        enable: With False, the beacon is kept but turned off.
        ...: Any other argument is part of the beacon's config.
    """
    editor = Editor(ctx, "beacons")
    options |= {} if enable else {"enabled": False}
    config = [{key: value} for key, value in options.items()]
    return _outcome(editor, name, plan_setting(editor, name, config), save)


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.NOTIFIES)
def absent(ctx: Context, name: str, save: bool = False) -> Outcome:
    """Have no beacon of this name."""
    editor = Editor(ctx, "beacons")
    return _outcome(editor, name, plan_deleting(editor, name), save)


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.NOTIFIES)
def enabled(ctx: Context, name: str, save: bool = False) -> Outcome:
    """Keep a beacon turned on."""
    return _switched(ctx, name, True, save)


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.NOTIFIES)
def disabled(ctx: Context, name: str, save: bool = False) -> Outcome:
    """Keep a beacon turned off. One that does not exist is off."""
    return _switched(ctx, name, False, save)


def _switched(ctx: Context, name: str, on: bool, save: bool) -> Outcome:
    editor = Editor(ctx, "beacons")

    def plan() -> Outcome:
        return _outcome(editor, name, plan_switching(editor, name, on), save)

    if editor.has(name):
        return plan()
    if on and not ctx.live:
        return Deferred(f"beacon {name} may be one that needs a running system")
    return postponed(plan, f"enable beacon {name}") if on else Converged(f"No beacon {name}")
