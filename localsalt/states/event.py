"""Sends events to the agent's bus during a run.

Arguments:
    name: The event's tag.
    data: A mapping to send with it.
    ...: `with_env`, `with_grains` and `with_pillar` add those to the data: all with True, or a list
        of keys. `with_env_opts` adds `saltenv` and `pillarenv`. Other arguments are as for the
        function `event.send`, and join the data.
"""

from __future__ import annotations

from typing import Any

from localsalt.bus.event import NoAgentError
from localsalt.core.context import Context
from localsalt.core.outcome import Applied, Changed, Converged, Deferred, Outcome, Pending
from localsalt.core.registry import on_watch, state
from localsalt.core.traits import InImage, Undo, nothing


@state(
    aliases=("fire_master",),
    manages=nothing,
    undo=Undo.IMPOSSIBLE,
    in_image=InImage.NOTIFIES,
    harmless=True,
)
def send(
    ctx: Context, /, name: str, data: Any = None, show_changed: bool = True, **arguments: Any
) -> Outcome:
    """Send an event, in every run.

    With no agent to take it, the state warns and changes nothing: a failure would have a good
    commit rolled back.

    Arguments:
        show_changed: Report the event as a change.
    """
    if not ctx.live:
        return Deferred("no agent runs in an image")
    changes = {"tag": name, "data": data} if show_changed else {}

    def apply() -> Applied:
        try:
            ctx.call("event.send", name, data, **arguments)
        except NoAgentError as error:
            ctx.warn(f"the event {name} is not sent: {error}")
            return Converged(f"Not sent: {error}")
        return Changed(f"Sent the event {name}", changes)

    return Pending(changes, apply, f"send the event {name}")


@state(
    manages=nothing,
    undo=Undo.IMPOSSIBLE,
    in_image=InImage.NOTIFIES,
    harmless=True,
    only_reacts=True,
)
def wait(ctx: Context, /, name: str, data: Any = None, **arguments: Any) -> Outcome:
    """As `event.send`, but only when something that it watches has changed."""
    return Converged("Waiting for a change")


@on_watch(wait)
def _send_on_change(ctx: Context, /, name: str, sfun: Any = None, **arguments: Any) -> Outcome:
    return send(ctx, name, **arguments)
