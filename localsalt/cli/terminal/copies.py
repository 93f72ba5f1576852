"""What `formula` says of the formulas that come with localsalt."""

from __future__ import annotations

from collections.abc import Sequence

from localsalt.tools.repo.copies import Copies, Copy, shipped_names


def added(copies: Copies, names: Sequence[str]) -> list[str]:
    lines = []
    for name in names:
        lines.append(f"{name}: copied to formulas/{name}, whose README.md has its pillar keys")
        if own := copies.hidden_by(name):
            lines.append(f"  Your {own} hides it: rename that, or hosts will not get the formula.")
    return [*lines, "Name what you have added in the top file, and commit."]


def updated(copy: Copy) -> str:
    if not copy.outdated:
        return f"{copy.name}: this localsalt has no newer one{_edits(copy)}"
    if copy.edited:
        return f"{copy.name}: there is a newer one, but yours is kept{_edits(copy)}"
    return f"{copy.name}: updated; `git diff` shows what has changed"


def listed(copies: Copies, pinned: Sequence[str]) -> list[str]:
    lines, names, folders = [], copies.names(), copies.folders()
    for name in folders:
        if name in names:
            copy = copies.look_at(name)
            newer = "; there is a newer one" if copy.outdated else ""
            lines.append(f"{name}: copied from localsalt {copy.version}{newer}{_edits(copy)}")
        else:
            lines.append(f"{name}: your own, in formulas/{name}")
    if spare := [name for name in shipped_names() if name not in (*folders, *pinned)]:
        lines.append(f"`localsalt formula add NAME` copies any of these: {', '.join(spare)}")
    return lines


def _edits(copy: Copy) -> str:
    return f"; edited: {', '.join(copy.edited)}" if copy.edited else ""
