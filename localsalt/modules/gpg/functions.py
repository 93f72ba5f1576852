"""The gpg functions. Each works on the file `keyring`, or on `gnupghome` or the home of `user`."""

from __future__ import annotations

import os
from typing import Any

from localsalt.core.api import Context, UsageError, function
from localsalt.core.data import as_list
from localsalt.core.errors import SourceError
from localsalt.fileserver.git.scratch import scratch_folder
from localsalt.modules import _sources
from localsalt.modules.gpg import keychain, keys, keyservers, verifying
from localsalt.modules.gpg.keychain import Place
from localsalt.modules.gpg.keys import Key

Answer = dict[str, Any]
_SHORT_ID = 8  # digits; enough to look a key up, but too few to trust it


def _answer(succeeded: bool, message: Any, **more: Any) -> Answer:
    return {"res": succeeded, "message": message, **more}


def _data(ctx: Context, text: str | None, path: str | None) -> bytes:
    if bool(text) == bool(path):
        raise UsageError("give either the text or a file")
    return text.encode() if text else _sources.open_source(ctx, path).read()


def _named(held: list[Key], keyid: str | None, fingerprint: str | None) -> Key | None:
    if bool(keyid) == bool(fingerprint):
        raise UsageError("give either keyid or fingerprint")
    return keys.find(held, keys.identifier(keyid or fingerprint, _SHORT_ID))


def _several(given: Any) -> list[str]:
    listed = given.split(",") if isinstance(given, str) else as_list(given)
    return [keys.identifier(key, _SHORT_ID) for key in listed]


@function
def list_keys(ctx: Context, place: Place) -> list[Answer]:
    """The public keys in the file `keyring`, or else in `gnupghome` or the home of `user`."""
    with keychain.copy_of(ctx, place) as gpg:
        return [key.described() for key in gpg.listed()]


@function
def list_secret_keys(ctx: Context, place: Place) -> list[Answer]:
    """Those of `gpg.list_keys` whose secret half is here. That is never shown."""
    with keychain.copy_of(ctx, place) as gpg:
        return [key.described() for key in gpg.listed() if gpg.has_secret(key)]


@function
def get_key(
    ctx: Context, keyid: str | None = None, fingerprint: str | None = None, *, place: Place
) -> Any:
    """One of `gpg.list_keys`; False if it is not there."""
    with keychain.copy_of(ctx, place) as gpg:
        key = _named(gpg.listed(), keyid, fingerprint)
    return key.described() if key else False


@function
def get_secret_key(
    ctx: Context, keyid: str | None = None, fingerprint: str | None = None, *, place: Place
) -> Any:
    """One of `gpg.list_secret_keys`; False if it is not there."""
    with keychain.copy_of(ctx, place) as gpg:
        key = _named(gpg.listed(), keyid, fingerprint)
        return key.described() if key and gpg.has_secret(key) else False


@function
def read_key(
    ctx: Context,
    path: str | None = None,
    text: str | None = None,
    fingerprint: str | None = None,
    keyid: str | None = None,
    user: str | None = None,
    gnupghome: str | None = None,
) -> list[Answer]:
    """The keys in a file or a text, or the one that is named. No home is read or changed."""
    with keychain.empty() as gpg:
        found = gpg.show(_data(ctx, text, path))
    if keyid or fingerprint:
        found = as_list(_named(found, keyid, fingerprint))
    return [key.described() for key in found]


@function
def import_key(
    ctx: Context,
    text: str | None = None,
    filename: str | None = None,
    *,
    place: Place,
    select: Any = None,
) -> Answer:
    """Import the keys in `text` or `filename`; with `select`, only these public keys."""
    data = _data(ctx, text, filename)
    if select:
        data = b"".join(keychain.only(data, key) or b"" for key in _several(select))
        if not data:
            return _answer(True, "None of the selected keys is there.", fingerprints=[])
    with keychain.copy_of(ctx, place) as gpg:
        if not any(key.is_secret for key in gpg.show(data)):
            added = gpg.add(data)
            gpg.result().save(ctx)
        elif place.keyring:
            raise UsageError("a keyring holds only public keys; give gnupghome for a secret one")
        else:
            added = keychain.in_place(ctx, place).add(data)
    if not added:
        return _answer(False, "Unable to import key.", fingerprints=[])
    is_new = any(added.values())
    message = "Successfully imported key(s)." if is_new else "Key(s) already exist in keychain."
    return _answer(True, message, fingerprints=list(added))


@function(refuses=dict.fromkeys(("secret", "use_passphrase", "output"), "it returns public keys"))
def export_key(ctx: Context, keyids: Any = None, *, place: Place, bare: bool = False) -> Any:
    """Public keys in armour: under `comment`, or with `bare` as the whole answer."""
    with keychain.copy_of(ctx, place) as gpg:
        text = gpg.export(*_several(keyids)).decode()
    if bare:
        return text or False
    return {"res": True, "comment": text} if text else {"res": False}


@function
def receive_keys(
    ctx: Context, keyserver: str | None = None, keys: Any = None, *, place: Place
) -> Answer:
    """Import `keys` from a keyserver, by default keys.openpgp.org."""
    succeeded, messages = True, []
    with keychain.copy_of(ctx, place) as gpg:
        for wanted in _several(keys):
            try:
                url = keyservers.url_of(keyserver, wanted)
                data = _sources.open_source(ctx, url, skip_verify=True).read()
                if not (key := keychain.only(data, wanted)):
                    raise SourceError(f"the keyserver's answer lacks the key {wanted}")
            except SourceError as error:
                succeeded = False
                messages.append(str(error))
                continue
            for fingerprint, is_new in gpg.add(key).items():
                fate = "added to" if is_new else "already exists in"
                messages.append(f"Key {fingerprint} {fate} keychain")
        gpg.result().save(ctx)
    return _answer(succeeded, messages)


@function(refuses=dict.fromkeys(("delete_secret", "use_passphrase"), "secret keys are kept"))
def delete_key(
    ctx: Context, keyid: str | None = None, fingerprint: str | None = None, *, place: Place
) -> Answer:
    """Delete a public key, unless its secret half is here."""
    with keychain.copy_of(ctx, place) as gpg:
        key = _named(gpg.listed(), keyid, fingerprint)
        if key is None:
            return _answer(False, "Key not available in keychain.")
        if gpg.has_secret(key):
            return _answer(False, f"The secret half of {key.fingerprint} is here, so it is kept.")
        gpg.delete(key)
        gpg.result().save(ctx)
    return _answer(True, f"Public key for {key.fingerprint} deleted")


@function
def trust_key(
    ctx: Context,
    keyid: str | None = None,
    fingerprint: str | None = None,
    trust_level: str | None = None,
    *,
    place: Place,
) -> Answer:
    """Set the trust in a key's owner. The state `gpg.present` lists the levels."""
    keys.require_trust_level(trust_level)
    with keychain.copy_of(ctx, place) as gpg:
        key = _named(gpg.listed(), keyid, fingerprint)
        if key is None:
            return _answer(False, f"Key {keyid or fingerprint} not in GPG keychain")
        gpg.trust(key, str(trust_level))
        gpg.result().save(ctx)
    return _answer(True, f"The owner's trust is now {trust_level}.", fingerprint=key.fingerprint)


@function(refuses={"trustmodel": "any key of the keyring counts; narrow it with signed_by_any"})
def verify(
    ctx: Context,
    text: str | None = None,
    user: str | None = None,
    filename: str | None = None,
    gnupghome: str | None = None,
    signature: Any = None,
    *,
    signed_by_any: Any = None,
    signed_by_all: Any = None,
    keyring: str | None = None,
) -> Answer:
    """Check the inline signature of `text` or `filename`, or the detached one at `signature`.

    `res` says whether it is valid, and `message` why not. An expired or revoked key never counts.
    """
    if bool(text) == bool(filename):
        raise UsageError("give either text or filename")
    detached = [_sources.local_path(ctx, source) for source in as_list(signature or None)]
    signers = verifying.Signers(signed_by_any, signed_by_all)
    with scratch_folder() as folder:
        path = _sources.local_path(ctx, filename) if filename else os.path.join(folder, "text")
        if text:
            with open(path, "wb") as stream:
                stream.write(text.encode())
        verdict = verifying.verify(ctx, Place(user, gnupghome, keyring), path, detached, signers)
    if verdict.problem:
        return _answer(False, f"The signature could not be verified: {verdict.problem}")
    good = [
        {
            "username": found.username,
            "key_id": found.key_id,
            "fingerprint": found.fingerprints[0],
            "trust_level": found.trust_level,
        }
        for found in verdict.signatures
        if not found.fault
    ]
    return _answer(True, "The signature is verified.", signatures=good, **good[0])
