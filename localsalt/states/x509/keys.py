"""x509.private_key_managed."""

from __future__ import annotations

from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.core.outcome import Changes, Outcome
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Makes, Undo, named_file
from localsalt.modules.file.arguments import Owner
from localsalt.modules.x509 import keys, loading, output, values
from localsalt.states.file.writing import Writing
from localsalt.states.x509.target import REFUSED, Target


def _review(
    ctx: Context, algo: str, keysize: Any, passphrase: Any, encoding: str, **older: Any
) -> None:
    """Check the arguments. Only the host can know the content."""
    output.conceal(ctx, passphrase)
    values.one_of("encoding", encoding, keys.ENCODINGS)
    _size(ctx, algo, keysize, older)


def _size(ctx: Context, algo: str, keysize: Any, older: dict[str, Any]) -> int | None:
    return keys.wanted_size(algo, keys.take_older_arguments(ctx, keysize, older))


def _open(
    target: Target, passphrase: Any, overwrite: bool
) -> tuple[loading.StoredKey | None, Changes]:
    """The key in the file, if it can be kept, and what has come to light in opening it."""
    try:
        return loading.stored_key(target.path, passphrase, "name"), {}
    except (loading.PassphraseError, loading.UnreadableError) as error:
        fault = error
    try:
        return loading.stored_key(target.path), {"passphrase": True}  # it has none yet
    except (loading.PassphraseError, loading.UnreadableError):
        if not overwrite:
            raise UsageError(f"{fault}; with `overwrite: true`, a new key replaces it") from None
    is_locked = isinstance(fault, loading.PassphraseError)
    return None, {"passphrase": True} if is_locked else target.anew()


@state(
    refuses=REFUSED,
    manages=named_file,
    undo=Undo.FILES,
    in_image=InImage.NEEDS_LIVE,  # or every clone would have the same key
    makes=Makes.NOTHING,  # no later revision could make the same key again
    content=_review,
)
def private_key_managed(
    ctx: Context,
    name: str,
    algo: str = "rsa",
    keysize: Any = None,
    passphrase: str | None = None,
    encoding: str = "pem",
    new: bool = False,
    overwrite: bool = False,
    pkcs12_encryption_compat: bool = False,
    *,
    mode: Any = None,
    selinux: Any = None,
    create: bool = True,
    owner: Owner,
    writing: Writing,
    **older: Any,
) -> Outcome:
    """Keep a private key in a file, which is private from its first byte, as are its backups.

    A key of another kind or size is replaced. A new `encoding` or a first `passphrase` keeps the
    key.

    Arguments:
        algo: `rsa`, `ec`, `ed25519` or `ed448`.
        keysize: For RSA, 2048, 3072 or 4096. For EC, 256, 384 or 521. The default is the smallest.
        passphrase: The passphrase with which the key is encrypted.
        encoding: `pem`, `der` or `pkcs12`.
        new: Make a new key whenever the state runs. Use it with `prereq` on a certificate.
        overwrite: Replace a file that cannot be opened. Otherwise one fails the state.
        pkcs12_encryption_compat: Encrypt a PKCS#12 file with the weak ciphers that old systems
            need.
        mode: The mode of the file. The default is `'0400'`.
        show_changes, show_diff, new_file_diff: Passed over: the content is never shown.
        bits: An older name for `keysize`.
    """
    _review(ctx, algo, keysize, passphrase, encoding, **older)
    size = _size(ctx, algo, keysize, older)
    target = Target(ctx, "private key", name, owner, mode or "0400", writing, selinux)
    target.keep_private()
    if not target.exists and not create:
        return target.not_created()
    stored, changes = None, target.anew()
    # An empty file holds no key to lose.
    if target.exists and not new and target.read():
        stored, changes = _open(target, passphrase, overwrite)
    kept = None
    if stored:
        if keys.algorithm_of(stored.key.public_key()) != algo:
            changes["algo"] = algo
        elif keys.size_of(stored.key) != size:
            changes["keysize"] = size
        else:
            kept = stored.key
        if stored.encoding != encoding:
            changes["encoding"] = encoding
    if kept is None:
        keys.require_makeable(algo, size)

    def make() -> bytes:
        key = kept or keys.generate(algo, size)
        data = keys.key_bytes(key, encoding, passphrase, pkcs12_encryption_compat)
        if encoding == "pem":
            output.conceal(ctx, data)  # a command, such as `check_cmd`, may print it
        return data

    return target.outcome(changes, make)
