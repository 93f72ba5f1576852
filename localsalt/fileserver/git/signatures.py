"""Checks a commit's signature with the system's ssh-keygen or gpg."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager

from localsalt.core.config.settings import Settings
from localsalt.core.errors import CommandError, TrustError, describe
from localsalt.fileserver.git.early_clock import NotYetValidError, not_yet_valid
from localsalt.host import tempfiles

_SIGNATURE = re.compile(rb"^gpgsig(-sha256)? (.*\n(?: .*\n)*)", re.MULTILINE)
_COMMITTED = re.compile(rb"^committer .*> (\d{1,10}) ", re.MULTILINE)
_VALID_AFTER = re.compile(rb'valid-after="\d+Z?"', re.IGNORECASE)
_TIMEOUT = 30
_GPG_FAULTS = {
    "REVKEYSIG": "its key has been revoked",
    "EXPKEYSIG": "its key has expired",
    "EXPSIG": "its signature has expired",
    "BADSIG": "its signature does not match its content",
    "NO_PUBKEY": "its key is not in the keyring",
}


def check_readable(settings: Settings) -> None:
    """Settings that are there but cannot be read refuse everything."""
    for key in ("allowed_signers", "revoked_keys", "keyring"):
        if path := getattr(settings, key):
            _read(_keyring_file(path) if key == "keyring" else path, key)


def verify(commit: bytes, settings: Settings) -> str:
    """Name who has signed `commit` with a key that is trusted now, or raise a `TrustError`.

    It is a `NotYetValidError` if all that is wrong is a date that has yet to come.
    """
    check_readable(settings)
    signature, payload = _split(commit)
    if signature.startswith(b"-----BEGIN SSH SIGNATURE-----"):
        check = _verify_ssh
    elif signature.startswith(b"-----BEGIN PGP SIGNATURE-----"):
        check = _verify_openpgp
    else:
        raise TrustError("its signature is neither SSH nor OpenPGP")
    try:
        try:
            return check(signature, payload, settings, early=False)
        except TrustError:
            # If this fails too, its cause is the truer one: to gpg, an early key is no key at all.
            check(signature, payload, settings, early=True)
            raise NotYetValidError(not_yet_valid("its key or signature")) from None
    except (CommandError, OSError) as error:
        raise TrustError(f"its signature cannot be checked: {describe(error)}") from None


def _split(commit: bytes) -> tuple[bytes, bytes]:
    headers, gap, message = commit.partition(b"\n\n")
    signatures = [text for other, text in _SIGNATURE.findall(headers + b"\n") if not other]
    if len(signatures) != 1:
        raise TrustError("it has more than one signature" if signatures else "it is not signed")
    payload = _SIGNATURE.sub(b"", headers + b"\n") + gap[1:] + message
    return signatures[0].replace(b"\n ", b"\n"), payload


def _read(path: str, setting: str) -> bytes:
    try:
        with open(path, "rb") as stream:
            return stream.read()
    except OSError as error:
        raise TrustError(f"{setting} cannot be read: {describe(error)}") from None


@contextmanager
def _in_memory(content: bytes) -> Iterator[int]:
    """A file that needs no disk, which may be full."""
    with open(tempfiles.in_memory("signature"), "wb") as stream:
        stream.write(content)
        stream.flush()
        yield stream.fileno()


def _verify_ssh(signature: bytes, payload: bytes, settings: Settings, early: bool) -> str:
    """Check an SSH signature, and name the signer. With `early`, a key counts before its time."""
    from localsalt.host import commands

    if not settings.allowed_signers:
        raise TrustError("it is signed with SSH, and allowed_signers is not set")
    # As an editor on Windows may have saved it.
    signers = _read(settings.allowed_signers, "allowed_signers").removeprefix(b"\xef\xbb\xbf")
    options = []
    if early:
        signers = _VALID_AFTER.sub(b'valid-after="19700103"', signers)
        options = _as_of_its_date(payload)
    with _in_memory(signature) as signed, _in_memory(signers.replace(b"\r\n", b"\n")) as allowed:

        def keygen(*args: str) -> commands.Completed:
            argv = [
                "ssh-keygen",
                "-Y",
                *args,
                *options,
                "-f",
                f"/dev/fd/{allowed}",
                "-s",
                f"/dev/fd/{signed}",
            ]
            return commands.run(argv, stdin=payload, timeout=_TIMEOUT, pass_fds=(signed, allowed))

        principals = keygen("find-principals")
        if principals.retcode or not principals.stdout.strip():
            raise TrustError(f"its key is not in {settings.allowed_signers}, or not valid today")
        for principal in principals.stdout.splitlines():
            check = ("verify", "-n", "git", "-I", principal)
            if not keygen(*check).retcode:
                if settings.revoked_keys and keygen(*check, "-r", settings.revoked_keys).retcode:
                    raise TrustError(f"its key is revoked, or {settings.revoked_keys} is not valid")
                return principal
    raise TrustError("its signature does not match its content, or its key may not sign for git")


def _as_of_its_date(payload: bytes) -> list[str]:
    """Options to check a commit from the future as of then: a certificate has its own dates."""
    committed = _COMMITTED.search(payload)
    if not committed or int(committed[1]) <= time.time():
        return []
    return [time.strftime("-Overify-time=%Y%m%d%H%M%S", time.localtime(int(committed[1])))]


def _keyring_file(path: str) -> str:
    return os.path.join(path, "pubring.kbx") if os.path.isdir(path) else path


def _verify_openpgp(signature: bytes, payload: bytes, settings: Settings, early: bool) -> str:
    """Check an OpenPGP signature, and name the signer. With `early`, a key counts at any time."""
    from localsalt.fileserver.git.scratch import scratch_folder
    from localsalt.host import commands

    if not settings.keyring:
        raise TrustError("it is signed with OpenPGP, and keyring is not set")
    keys = _read(_keyring_file(settings.keyring), "keyring")
    with scratch_folder() as home, _in_memory(signature) as signed:
        gpg = ["gpg", "--homedir", home, "--batch", "--no-autostart", "--disable-dirmngr"]
        gpg += ["--no-auto-key-retrieve", "--trust-model", "always", "--weak-digest", "SHA1"]
        if early:
            gpg += ["--ignore-time-conflict", "--ignore-valid-from"]
        if keys[8:12] == b"KBXf":
            with open(os.path.join(home, "pubring.kbx"), "wb") as stream:
                stream.write(keys)
        else:  # importing merges copies of a key, so a revocation counts wherever it stands
            commands.run([*gpg, "--import"], stdin=keys, timeout=_TIMEOUT)
        argv = [*gpg, "--status-fd", "1", "--verify", f"/dev/fd/{signed}", "-"]
        done = commands.run(argv, stdin=payload, timeout=_TIMEOUT, pass_fds=(signed,))
    said = set(re.findall(r"^\[GNUPG:\] (\w+)", done.stdout, re.MULTILINE))
    for word in said & _GPG_FAULTS.keys():
        raise TrustError(f"{_GPG_FAULTS[word]} ({settings.keyring})")
    # gpg exits with 0, and says VALIDSIG, for a revoked key too.
    if done.retcode or not said >= {"GOODSIG", "VALIDSIG"}:
        raise TrustError(f"gpg does not accept its signature: {done.stderr.strip()}")
    return str(re.findall(r"^\[GNUPG:\] GOODSIG \w+ ?(.*)", done.stdout, re.MULTILINE)[0])
