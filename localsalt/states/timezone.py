"""The system's time zone."""

from __future__ import annotations

from localsalt.core.context import Context
from localsalt.core.outcome import Changes, Converged, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules import timezone


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def system(ctx: Context, name: str, utc: bool = True) -> Outcome:
    """Set the time zone.

    Arguments:
        name: The zone, such as `Europe/Oslo`.
        utc: Have the hardware clock keep UTC. With False, it is left as it is.
    """
    changes: Changes = {} if timezone.zone_compare(ctx, name) else {"timezone": name}
    if utc and timezone.get_hwclock(ctx) != "UTC":
        changes["utc"] = utc
    if not changes:
        return Converged(f"The time zone is {name}")

    def apply() -> Changes:
        if "timezone" in changes:
            timezone.set_zone(ctx, name)
        if "utc" in changes:
            timezone.set_hwclock(ctx, "UTC")
        return changes

    steps = {"timezone": f"the time zone to {name}", "utc": "the hardware clock to UTC"}
    return Pending({}, apply, f"set {' and '.join(steps[key] for key in changes)}")
