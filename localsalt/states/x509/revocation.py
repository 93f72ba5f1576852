"""x509.crl_managed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from cryptography import x509

from localsalt.core.context import Context
from localsalt.core.outcome import Changes, Outcome
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Managed, Undo
from localsalt.modules.file.arguments import Owner
from localsalt.modules.x509 import extensions, loading, output, revocation, values
from localsalt.modules.x509.revocation import Draft, Revoking
from localsalt.states.file.writing import Writing
from localsalt.states.x509 import comparing, renewal
from localsalt.states.x509.target import REFUSED, Target, with_inputs

_DAYS_REMAINING = 30
RevocationList = x509.CertificateRevocationList


def _list_and_issuer(ctx: Context, name: str, revoking: Revoking) -> list[Managed]:
    """The list's file, and that of `signing_cert`."""
    return with_inputs(name, revoking.signing_cert)


def _review(ctx: Context, revoking: Revoking, **older: Any) -> None:
    """Check the arguments. Only the host can know the content."""
    revoking.check(ctx, older)


def _draft(revoking: Revoking, old: RevocationList | None, step: int) -> Draft:
    """The list that follows `old`. `cRLNumber: auto` stands for the old number plus `step`."""
    given = revoking.extensions
    if isinstance(given, Mapping) and given.get("cRLNumber") == "auto":
        last = extensions.held(old, x509.CRLNumber)
        number = last.crl_number + step if last else 1
        revoking = revoking._replace(extensions={**given, "cRLNumber": number})
    wanted = revocation.draft(revoking)
    # What was revoked earlier keeps its date.
    for revoked in old or ():
        entry = wanted.entries.get(revoked.serial_number)
        if entry and entry.revocation_date is None:
            dated = entry._replace(revocation_date=revoked.revocation_date_utc)
            wanted.entries[revoked.serial_number] = dated
    return wanted


def _differences(old: RevocationList, wanted: Draft) -> Changes:
    changes = comparing.digest_changes(old, wanted.digest)
    changes |= comparing.name_changes("issuer_name", old.issuer, wanted.issuer)
    if not old.is_signature_valid(wanted.signer.key.public_key()):
        changes["public_key"] = True
    held = {
        values.hex_pairs(it.serial_number): (
            it.revocation_date_utc,
            comparing.by_name(it.extensions),
        )
        for it in old
    }
    asked = {
        values.hex_pairs(serial): (it.revocation_date, comparing.by_name(it.extensions))
        for serial, it in wanted.entries.items()
    }
    changes |= comparing.listed_changes("revocations", held, asked)
    return changes | comparing.extension_changes(old, wanted.extensions)


@state(
    refuses=REFUSED,
    manages=_list_and_issuer,
    undo=Undo.FILES,
    in_image=InImage.NEEDS_LIVE,
    content=_review,
)
def crl_managed(
    ctx: Context,
    name: str,
    revoking: Revoking,
    *,
    days_remaining: Any = None,
    mode: Any = None,
    selinux: Any = None,
    create: bool = True,
    owner: Owner,
    writing: Writing,
    **older: Any,
) -> Outcome:
    """Keep a revocation list in the file `name`, as `pem` or `der`.

    Arguments:
        days_remaining: Renew it when fewer days than this are left. The default is 30, or a third
            of a lifetime that is no longer than that. 0 never renews it.
        show_changes, show_diff, new_file_diff: Passed over: the content is never shown.
    """
    _review(ctx, revoking, **older)
    target = Target(ctx, "revocation list", name, owner, mode, writing, selinux)
    if not target.exists and not create:
        return target.not_created()
    old = target.load(loading.revocation_list)
    try:
        wanted = _draft(revoking, old, step=0)
    except loading.MissingFileError as missing:
        return target.awaiting(missing)
    changes = target.anew()
    if old is not None:
        changes = _differences(old, wanted)
        changes |= renewal.start_changes(ctx, target.path, old.last_update_utc)
        if days_remaining != 0:
            end, lifetime = old.next_update_utc, wanted.lifetime
            changes |= renewal.expiry_changes(ctx, end, lifetime, days_remaining, _DAYS_REMAINING)
    must_sign = bool(changes)
    if must_sign:
        old_start = None if old is None else old.last_update_utc
        renewal.require_sound_clock(wanted.signer.certificate, old_start)
    if old is not None and target.encoding() != revoking.encoding:
        changes["encoding"] = revoking.encoding

    def make() -> bytes:
        signed = revocation.sign(_draft(revoking, old, step=1)) if must_sign else old
        return output.plain_bytes(signed, revoking.encoding)

    return target.outcome(changes, make)
