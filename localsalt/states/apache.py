"""Config files of the Apache HTTP server, written from data."""

from __future__ import annotations

from typing import Any

from localsalt.core.context import Context
from localsalt.core.outcome import Converged, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, named_file
from localsalt.host import files
from localsalt.modules import _lines, apache


@state(manages=named_file, undo=Undo.FILES, in_image=InImage.RUNS)
def configfile(ctx: Context, name: str, config: Any) -> Outcome:
    """Write the file `name` from `config`, a list of `Directive: value`.

    A list repeats its directive. A mapping is a section, with the text of its opening tag as
    `this`: `VirtualHost: {this: '*:80', ServerName: example.org}`.

    Arguments:
        name: The path of the file.
        config: The list of directives.
    """
    old, new = files.read_text(name) or "", apache.config(ctx, name, config, edit=False)
    if old.strip() == new.strip():
        return Converged(f"{name} is as it should be")
    changes = _lines.discreet(ctx, {"old": old, "new": new})
    return Pending(changes, lambda: files.write(name, f"{new}\n"), f"write {name}")
