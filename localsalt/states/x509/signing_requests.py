"""x509.csr_managed."""

from __future__ import annotations

from typing import Any

from cryptography import x509

from localsalt.core.context import Context
from localsalt.core.outcome import Changes, Outcome
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Managed, Undo
from localsalt.modules.file.arguments import Owner
from localsalt.modules.x509 import loading, output, signing_requests
from localsalt.modules.x509.signing_requests import Draft, Requesting
from localsalt.states.file.writing import Writing
from localsalt.states.x509 import comparing
from localsalt.states.x509.target import REFUSED, Target, with_inputs


def _request_and_key(ctx: Context, name: str, requesting: Requesting) -> list[Managed]:
    """The request's file, and that of its key."""
    return with_inputs(name, requesting.private_key)


def _review(ctx: Context, requesting: Requesting, **more: Any) -> None:
    """Check the arguments. Only the host can know the content."""
    signing_requests.checked(ctx, requesting, more)


def _differences(old: x509.CertificateSigningRequest, wanted: Draft) -> Changes:
    changes = comparing.digest_changes(old, wanted.digest)
    if old.public_key() != wanted.key.public_key():
        changes["private_key"] = True
    changes |= comparing.name_changes("subject_name", old.subject, wanted.subject)
    return changes | comparing.extension_changes(old, wanted.extensions)


@state(
    refuses=REFUSED | signing_requests.REFUSED,
    manages=_request_and_key,
    undo=Undo.FILES,
    in_image=InImage.NEEDS_LIVE,
    content=_review,
)
def csr_managed(
    ctx: Context,
    name: str,
    requesting: Requesting,
    *,
    mode: Any = None,
    selinux: Any = None,
    create: bool = True,
    owner: Owner,
    writing: Writing,
    **more: Any,
) -> Outcome:
    """Keep a signing request for `private_key` in the file `name`, as `pem` or `der`.

    Arguments:
        show_changes, show_diff, new_file_diff: Passed over: the content is never shown.
        ...: The parts of the subject and the extensions, as for `x509.certificate_managed`. Those
            that speak of the issuer are passed over, with a warning.
    """
    _review(ctx, requesting, **more)
    given = signing_requests.checked(ctx, requesting, more)
    target = Target(ctx, "signing request", name, owner, mode, writing, selinux)
    if not target.exists and not create:
        return target.not_created()
    try:
        wanted = signing_requests.draft(given)
    except loading.MissingFileError as missing:
        return target.awaiting(missing)
    old = target.load(loading.request)
    changes = target.anew() if old is None else _differences(old, wanted)
    kept = None if changes else old
    if old is not None and target.encoding() != requesting.encoding:
        changes["encoding"] = requesting.encoding

    def make() -> bytes:
        return output.plain_bytes(kept or signing_requests.sign(wanted), requesting.encoding)

    return target.outcome(changes, make)
