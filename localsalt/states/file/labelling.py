"""The `selinux` argument of file.managed."""

from __future__ import annotations

import os
from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.core.outcome import Applied, Changes, Converged, Outcome, Pending
from localsalt.host import files
from localsalt.modules.file import labelling

# In the order of a label's parts, with the word for each in the changes.
_PARTS = {"seuser": "User", "serole": "Role", "setype": "Type", "serange": "Range"}


def with_label(ctx: Context, outcome: Outcome, path: str, selinux: Any) -> Outcome:
    """`outcome`, and then the file gets the parts of its label that `selinux` names."""
    wanted = _checked(selinux)
    if not files.has_selinux() or not ctx.live:
        ctx.warn(f"SELinux is off, so {path} does not get its label")
        return outcome
    if not isinstance(outcome, Converged | Pending):
        return outcome
    predicted = _differences(path, wanted)
    if isinstance(outcome, Converged) and not predicted:
        return outcome
    first = outcome if isinstance(outcome, Pending) else Pending({}, lambda: None, f"label {path}")

    def apply() -> Applied:
        done = first.apply()
        if not isinstance(done, dict | None):
            return done
        if changes := _differences(path, wanted):
            user, role, kind, levels = map(wanted.get, _PARTS)
            labelling.set_selinux_context(ctx, path, user, role, kind, levels)
        return (first.changes if done is None else done) | changes

    triggers = first.triggers or bool(predicted)
    return first._replace(changes=first.changes | predicted, apply=apply, triggers=triggers)


def _checked(selinux: Any) -> dict[str, str]:
    if not isinstance(selinux, dict) or selinux.keys() - _PARTS.keys():
        raise UsageError(f"selinux is a mapping with any of {', '.join(_PARTS)}, not {selinux!r}")
    return {key: str(selinux[key]) for key in _PARTS if selinux.get(key)}


def _differences(path: str, wanted: dict[str, str]) -> Changes:
    if not os.path.exists(path):
        return {}
    now = dict(zip(_PARTS, labelling.parts_of(path), strict=False))
    keys = [key for key in wanted if wanted[key] != now.get(key)]

    def shown(parts: dict[str, str]) -> str:
        return " ".join(f"{_PARTS[key]}: {parts.get(key)}" for key in keys)

    return {"selinux": {"Old": shown(now), "New": shown(wanted)}} if keys else {}
