"""x509.certificate_managed."""

from __future__ import annotations

from functools import partial
from typing import Any

from cryptography import x509

from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.core.outcome import Changes, Outcome
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Managed, Undo
from localsalt.modules.file.arguments import Owner
from localsalt.modules.x509 import certificates, loading, output, signatures, values
from localsalt.modules.x509.certificates import Draft, Issuing, Packing
from localsalt.modules.x509.loading import StoredCertificate
from localsalt.states.file.writing import Writing
from localsalt.states.x509 import comparing, renewal
from localsalt.states.x509.target import REFUSED, Target, with_inputs

_DAYS_REMAINING = 90


def _certificate_and_inputs(
    ctx: Context, name: str, issuing: Issuing, packing: Packing
) -> list[Managed]:
    """The certificate's file, and those of the keys and certificates that it is made from."""
    keys = (issuing.private_key, issuing.public_key, issuing.csr, issuing.signing_private_key)
    return with_inputs(name, *keys, issuing.signing_cert, *as_list(packing.append_certs))


def _review(
    ctx: Context, signing_policy: str | None, issuing: Issuing, packing: Packing, **more: Any
) -> None:
    """Check the arguments. Only the host can know the content, or a policy in its config."""
    output.conceal(ctx, packing.pkcs12_passphrase)
    certificates.order_of(ctx, issuing, None, more)
    packing.check(has_key=True)


def _differences(old: x509.Certificate, wanted: Draft) -> Changes:
    """What can change only with a new signature."""
    changes = comparing.digest_changes(old, wanted.digest)
    if wanted.serial_number not in (None, old.serial_number):
        changes["serial_number"] = wanted.serial_number
    if old.public_key() != wanted.public_key:
        changes["private_key"] = True
    signer = wanted.signer
    if signer.certificate and not signatures.is_signed_by(old, signer.key.public_key()):
        changes["signing_private_key"] = True
    if wanted.not_before and wanted.not_before != old.not_valid_before_utc:
        changes["not_before"] = values.time_text(wanted.not_before)
    if wanted.not_after and wanted.not_after != old.not_valid_after_utc:
        changes["not_after"] = values.time_text(wanted.not_after)
    changes |= comparing.name_changes("subject_name", old.subject, wanted.subject)
    changes |= comparing.name_changes("issuer_name", old.issuer, wanted.issuer)
    return changes | comparing.extension_changes(old, wanted.extensions)


def _due(
    ctx: Context, path: str, old: x509.Certificate, wanted: Draft, days_remaining: Any
) -> Changes:
    """What the passing of time has changed. A date that is fixed would only be signed again."""
    changes: Changes = {}
    if wanted.not_after is None:
        end, lifetime = old.not_valid_after_utc, wanted.lifetime
        changes |= renewal.expiry_changes(ctx, end, lifetime, days_remaining, _DAYS_REMAINING)
    if wanted.not_before is None:
        changes |= renewal.start_changes(ctx, path, old.not_valid_before_utc)
    return changes


def _leaf_first(stored: StoredCertificate, wanted: Draft) -> StoredCertificate:
    """PKCS#7 holds a set, in which ours need not come first."""
    held = [stored.certificate, *stored.chain]
    if stored.encoding.startswith("pkcs7"):
        held.sort(key=lambda certificate: certificate.public_key() != wanted.public_key)
    return stored._replace(certificate=held[0], chain=held[1:])


def _packing_differences(
    stored: StoredCertificate, packing: Packing, chain: list[x509.Certificate]
) -> Changes:
    changes: Changes = {}
    if stored.encoding != packing.encoding:
        changes["encoding"] = packing.encoding
    elif stored.encoding == "pkcs12" and stored.friendly_name != packing.friendly_name():
        changes["pkcs12_friendlyname"] = packing.pkcs12_friendlyname
    is_a_set = stored.encoding.startswith("pkcs7")
    if stored.chain != chain and not (is_a_set and set(stored.chain) == set(chain)):
        changes["additional_certs"] = True
    return changes


@state(
    refuses=REFUSED | certificates.REFUSED,
    manages=_certificate_and_inputs,
    undo=Undo.FILES,
    in_image=InImage.NEEDS_LIVE,
    content=_review,
)
def certificate_managed(
    ctx: Context,
    name: str,
    days_remaining: Any = None,
    *,
    signing_policy: str | None = None,
    issuing: Issuing,
    packing: Packing,
    mode: Any = None,
    selinux: Any = None,
    create: bool = True,
    owner: Owner,
    writing: Writing,
    **more: Any,
) -> Outcome:
    """Keep a certificate in the file `name`, and sign a new one when it differs or runs out.

    An extension is written in openssl's notation, or as a list or mapping.

    Arguments:
        days_remaining: Renew it when fewer days than this are left. The default is 90, or a third
            of a lifetime that is no longer than that.
        signing_policy: The name of a set of arguments under `x509_signing_policies` in the pillar
            or the config. They override the state's.
        show_changes, show_diff, new_file_diff: Passed over: the content is never shown.
        CN: The common name in the subject. This and the next are used if there is no `subject`.
        C, ST, L, STREET, O, OU, MAIL, SN, GN, UID, SERIALNUMBER: The subject's country, state,
            town, street, organisation, unit, email address, surname, given name, user ID and serial
            number.
        subjectAltName: The names that it is valid for, like
            `['DNS:shop.example.org', 'IP:192.0.2.10']`.
        basicConstraints: Whether it is a CA's, like `critical, CA:false`.
        keyUsage: What its key may do, like `critical, keyCertSign, cRLSign`.
        extendedKeyUsage: What it may be used for, like `serverAuth, clientAuth`.
        subjectKeyIdentifier: An identifier of its key; `hash` derives one.
        authorityKeyIdentifier: How it identifies the key that signs, like `keyid`.
        issuerAltName: Other names of the issuer.
        authorityInfoAccess: Where the issuer's certificate and its OCSP service are.
        crlDistributionPoints: Where the issuer's revocation lists are.
        nameConstraints: The names for which a CA may and may not sign.
        certificatePolicies, policyConstraints, inhibitAnyPolicy: The policies under which it is
            issued, and the limits on those of the certificates below it.
        noCheck: Mark an OCSP responder's certificate as one whose revocation is not checked.
        tlsfeature: TLS features that a server must offer with it, such as `status_request`.
    """
    _review(ctx, signing_policy, issuing, packing, **more)
    order = certificates.order_of(ctx, issuing, signing_policy, more)
    target = Target(ctx, "certificate", name, owner, mode, writing, selinux)
    if not target.exists and not create:
        return target.not_created()
    try:
        wanted, chain = certificates.draft(ctx, order), packing.chain()
    except loading.MissingFileError as missing:
        return target.awaiting(missing)
    packing.check(has_key=wanted.private_key is not None)
    if packing.encoding == "pkcs12":
        target.keep_private()

    changes, stored, passphrase = target.anew(), None, packing.pkcs12_passphrase
    try:
        stored = target.load(partial(loading.stored_certificate, passphrase=passphrase))
    except loading.PassphraseError:
        changes = {"pkcs12_passphrase": True}
    kept, old_start = None, None
    if stored:
        stored = _leaf_first(stored, wanted)
        old, old_start = stored.certificate, stored.certificate.not_valid_before_utc
        changes = _differences(old, wanted) | _due(ctx, target.path, old, wanted, days_remaining)
        kept = None if changes else old
        changes |= _packing_differences(stored, packing, chain)
    if kept is None and wanted.not_before is None:
        renewal.require_sound_clock(wanted.signer.certificate, old_start)

    def make() -> bytes:
        certificate = kept or certificates.sign(wanted)
        if kept is None:
            certificates.keep_copy(ctx, order.issuing, certificate)
        return packing.pack(certificate, wanted.private_key)

    return target.outcome(changes, make)
