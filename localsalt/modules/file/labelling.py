"""The SELinux labels of files."""

from __future__ import annotations

import re

from localsalt.core.context import Context
from localsalt.core.errors import HostError
from localsalt.core.registry import function
from localsalt.host import files, selinux
from localsalt.modules.file.arguments import absolute


def parts_of(path: str) -> list[str]:
    """The user, role, type and, if the policy has them, range of what `path` leads to."""
    from localsalt.host import labels

    return labels.of(files.resolve(path)).split(":", 3)


@function(needs_live=True)
def restorecon(ctx: Context, path: str, recursive: bool = False) -> bool:
    """Give a path, and with `recursive` all below it, the label that the policy has for it."""
    from localsalt.modules.selinux import contexts

    contexts.relabel(absolute(path), recursive, "-F")
    return True


@function
def get_selinux_context(ctx: Context, path: str) -> str:
    """A file's SELinux label, or a sentence which says that it has none."""
    try:
        return ":".join(parts_of(absolute(path)))
    except OSError:
        return f"No selinux context information is available for {path}"


@function(needs_live=True)
def set_selinux_context(
    ctx: Context,
    path: str,
    user: str | None = None,
    role: str | None = None,
    type_: str | None = None,
    range_: str | None = None,
    persist: bool = False,
) -> str | bool:
    """Change parts of a file's label, and return the new one; False if no part is given.

    With `persist` the policy gets a rule for the path, so that the label outlasts restorecon.
    """
    path, given = absolute(path), (user, role, type_, range_)
    if not any(given):
        return False
    selinux.require_on()
    parts = [new or old for new, old in zip(given, [*parts_of(path), ""], strict=False)]
    label = ":".join(filter(None, parts))
    try:
        files.set_label(path, label)
    except OSError as error:
        raise HostError(f"cannot label {path} as {label}: {error.strerror}") from None
    if persist:
        from localsalt.modules.selinux import contexts

        # A rule is a pattern, in which semanage takes no space.
        pattern = re.escape(files.resolve(path)).replace("\\ ", r"\x20")
        contexts.fcontext_add_policy(ctx, pattern, "a", contexts.Label(parts[2], user, range_))
    return ":".join(parts_of(path))
