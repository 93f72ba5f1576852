"""OpenPGP messages, with the keyring that Salt used.

gpg hands over the keys once a run, and Sequoia decrypts in this process. Whatever that cannot open
(a key with a passphrase or on a card, an old cipher, a damaged message) is left to gpg to judge.
"""

from __future__ import annotations

import contextlib
import os
import re
from typing import TYPE_CHECKING

from localsalt.core.context import Context, Key
from localsalt.core.errors import CommandError, PillarError
from localsalt.host import commands

if TYPE_CHECKING:
    from pysequoia import PyDecryptor

_TIMEOUT = 60
_DECRYPTORS: Key[list[PyDecryptor]] = Key("the secret keys of a keyring")


def decrypt_message(ctx: Context, armour: str) -> str:
    keydir = ctx.config["gpg_keydir"] or os.path.join(ctx.config.folder, "gpgkeys")
    if not os.path.isdir(keydir):
        raise PillarError(f"the keyring folder {keydir} does not exist (set gpg_keydir)")
    for decryptor in ctx.once(_DECRYPTORS, lambda: _decryptors(ctx, keydir), keydir):
        if (plain := _in_process(armour, decryptor)) is not None:
            return plain.decode(errors="surrogateescape")
    return _by_gpg(keydir, armour)


def _gpg(keydir: str, *args: str, stdin: str = "") -> commands.Completed:
    argv = ["gpg", "--homedir", keydir, "--batch", "--no-tty", "--pinentry-mode", "error", *args]
    try:
        return commands.run(argv, stdin=stdin, timeout=_TIMEOUT)
    except CommandError as error:
        raise PillarError(str(error)) from None


def _decryptors(ctx: Context, keydir: str) -> list[PyDecryptor]:
    from pysequoia import Tsk

    exported = _gpg(keydir, "--armor", "--export-secret-keys").stdout
    ctx.secrets.add_private_key(exported.encode())
    found = []
    with contextlib.suppress(RuntimeError):
        for key in Tsk.split_bytes(exported.encode()):
            with contextlib.suppress(RuntimeError):
                found.append(key.decryptor())
    return found


def _in_process(armour: str, decryptor: PyDecryptor) -> bytes | None:
    from pysequoia import decrypt

    try:
        plain = decrypt(armour.encode(errors="replace"), decryptor).bytes
    except RuntimeError:
        return None
    # gpg drops these from a message that is marked as text, and we cannot see the mark.
    return None if plain is None or b"\r" in plain else plain


def _by_gpg(keydir: str, armour: str) -> str:
    done = _gpg(keydir, "--status-fd", "2", "-d", stdin=armour)
    # gpg also exits non-zero for a message that it decrypted but whose signer it does not know.
    intact = "[GNUPG:] DECRYPTION_OKAY" in done.stderr and "DECRYPTION_FAILED" not in done.stderr
    if not done.timed_out and (done.retcode == 0 or intact):
        return done.stdout
    raise PillarError(_cause(done, keydir))


def _cause(done: commands.Completed, keydir: str) -> str:
    if done.timed_out:
        return f"gpg did not answer in {_TIMEOUT} s"
    if missing := re.findall(r"NO_SECKEY (\w+)", done.stderr):
        return f"it is encrypted for {', '.join(missing)}, and {keydir} has no such secret key"
    said = [line[5:] for line in done.stderr.splitlines() if line.startswith("gpg: ")]
    return f"gpg says: {'; '.join(said[-2:]) or f'status {done.retcode}'}"
