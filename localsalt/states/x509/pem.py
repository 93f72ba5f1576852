"""x509.pem_managed."""

from __future__ import annotations

from typing import Any

from localsalt.core.context import Context
from localsalt.core.outcome import Deferred, Outcome
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, named_file
from localsalt.modules.file.arguments import Owner
from localsalt.modules.x509 import loading, output, pem
from localsalt.states.file.writing import Writing
from localsalt.states.x509.target import REFUSED, Target


def _content(ctx: Context, text: Any) -> bytes:
    data = b"".join(pem.required_entries(text))
    if output.holds_private_key(data):
        output.conceal(ctx, text, data)
    return data


def _review(ctx: Context, text: Any) -> bytes | None:
    """The content, unless it is a key or only the host can know it."""
    if loading.PEM_START.decode() not in str(text):
        return None
    data = _content(ctx, text)
    return None if output.holds_private_key(data) else data


@state(refuses=REFUSED, manages=named_file, undo=Undo.FILES, in_image=InImage.RUNS, content=_review)
def pem_managed(
    ctx: Context,
    name: str,
    text: Any,
    *,
    mode: Any = None,
    selinux: Any = None,
    create: bool = True,
    owner: Owner,
    writing: Writing,
) -> Outcome:
    """Write the PEM entries of `text` to the file `name`, with their line breaks mended.

    If one is a private key, an image gets the file only at its first boot.

    Arguments:
        text: The PEM text, or the path of a file that holds it.
        show_changes, show_diff, new_file_diff: Passed over: the content is never shown.
    """
    _review(ctx, text)
    target = Target(ctx, "PEM file", name, owner, mode, writing, selinux)
    if not target.exists and not create:
        return target.not_created()
    try:
        data = _content(ctx, text)
    except loading.MissingFileError as missing:
        return target.awaiting(missing) if ctx.live else Deferred(str(missing))
    if output.holds_private_key(data):
        if not ctx.live:
            return Deferred("it holds a private key, which every clone would share")
        target.keep_private()
    return target.labelled(target.plan(data))
