"""OpenPGP messages, through the system's gpg and the keyring that Salt used."""

from __future__ import annotations

import os
import re

from localsalt.context import Context
from localsalt.errors import CommandError, PillarError
from localsalt.host import commands

_TIMEOUT = 60


def decrypt_message(ctx: Context, armour: str) -> str:
    keydir = ctx.config["gpg_keydir"] or os.path.join(ctx.config.folder, "gpgkeys")
    if not os.path.isdir(keydir):
        raise PillarError(f"the keyring folder {keydir} does not exist (set gpg_keydir)")
    argv = ["gpg", "--homedir", keydir, "--batch", "--no-tty", "--pinentry-mode", "error"]
    try:
        done = commands.run([*argv, "--status-fd", "2", "-d"], stdin=armour, timeout=_TIMEOUT)
    except CommandError as error:
        raise PillarError(str(error)) from None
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
