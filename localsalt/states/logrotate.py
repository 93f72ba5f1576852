"""The settings of logrotate."""

from __future__ import annotations

from typing import Any

from localsalt.core.context import Context
from localsalt.core.outcome import Converged, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import Content, InImage, Managed, Undo
from localsalt.modules import _lines, logrotate


def _edited_file(ctx: Context, key: str, conf_file: str) -> list[Managed]:
    """The file that has the key, or else `conf_file`."""
    return [Content(logrotate.place_of(key, conf_file)[0])]


@state(manages=_edited_file, undo=Undo.FILES, in_image=InImage.RUNS)
def set_(
    ctx: Context,
    name: str,
    key: str,
    value: Any,
    setting: Any = None,
    conf_file: str = logrotate.MAIN_FILE,
) -> Outcome:
    """Set a directive, for all logs or for one.

    True sets a flag, such as `compress`, and False removes a directive. A script, such as
    `postrotate`, is a list of lines.

    Arguments:
        name: Only a label.
        key: The directive or, with `setting`, the path of the log.
        value: The directive's value or, with `setting`, the directive in that log's block.
        setting: The value of that directive in the log's block.
        conf_file: The main file. Of it and the files that it includes, the one that has the key is
            edited.
    """
    if setting is None:
        subject, old, new = (
            key,
            logrotate.get(ctx, key, None, conf_file),
            logrotate.checked(key, value),
        )
    else:
        subject = f"{value} of {key}"
        old = logrotate.get(ctx, key, str(value), conf_file)
        new = logrotate.checked(str(value), setting)
    if (type(old), old) == (type(new), new):  # `rotate 0` is not False
        return Converged(f"{subject} is {new}")

    def apply() -> None:
        logrotate.set_(ctx, key, value, setting, conf_file)

    changes = _lines.discreet(ctx, {"old": old, "new": new})
    return Pending(changes, apply, f"set {subject} to {new}")
