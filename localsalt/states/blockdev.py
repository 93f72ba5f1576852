"""File systems on block devices."""

from __future__ import annotations

import os

from localsalt.core.context import Context
from localsalt.core.outcome import Applied, Converged, Deferred, Failed, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules import blockdev
from localsalt.modules.blockdev import Layout


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.HOLDS_BACK)
def formatted(ctx: Context, name: str, *, layout: Layout) -> Outcome:
    """Have a file system of `fs_type` on a device, or in an image file.

    Arguments:
        name: The path of the device or the image file.
    """
    layout.command()
    if not ctx.live and name.startswith("/dev/"):
        return Deferred(f"formatting {name} needs the machine's own disks")
    found = blockdev.contents(name) if os.path.exists(name) else ""
    if found == layout.probed_type:
        return Converged(f"{name} holds {found}")
    blockdev.refuse_to_overwrite(name, found, layout)

    def apply() -> Applied:
        blockdev.format_(ctx, name, layout)
        if (made := blockdev.contents(name)) != layout.probed_type:
            return Failed(f"mkfs succeeded, but {name} holds {made or 'nothing'}")
        return {"old": found, "new": layout.fs_type}

    return Pending({}, apply, f"make {layout.fs_type} on {name}")
