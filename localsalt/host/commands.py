"""Runs programs."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from localsalt.errors import CommandError, describe
from localsalt.host import accounts

# Cron and sudo often leave the sbin folders out of PATH.
_SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")


class Completed(NamedTuple):
    """Output is text; bytes that are not UTF-8 come back from `encode(errors=ERRORS)`."""

    retcode: int
    stdout: str
    stderr: str
    pid: int
    timed_out: bool = False


ERRORS = "surrogateescape"


def search_path() -> str:
    folders = [folder for folder in os.environ.get("PATH", "").split(":") if folder]
    return ":".join(dict.fromkeys([*folders, *_SYSTEM_PATH]))


def which(program: str) -> str | None:
    import shutil

    return shutil.which(program, path=search_path())


def run(
    argv: Sequence[str],
    *,
    stdin: str | bytes | None = None,
    env: Mapping[str, str] | None = None,
    cwd: str | None = None,
    runas: str | None = None,
    umask: int | None = None,
    timeout: float | None = None,
    merge_stderr: bool = False,
) -> Completed:
    """Run a program in the C locale, with `env` added to ours. No shell is involved."""
    options: dict[str, Any] = {"env": {**os.environ, "PATH": search_path(), "LC_ALL": "C"}}
    if runas:
        _become(runas, options)
    options["env"].update(env or {})
    try:
        process = subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL if stdin is None else subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT if merge_stderr else subprocess.PIPE,
            cwd=cwd,
            umask=-1 if umask is None else umask,
            process_group=0 if timeout else None,
            **options,
        )
    except (OSError, ValueError) as error:
        raise CommandError(f"cannot run {argv[0]}: {describe(error)}") from None
    feed = stdin.encode(errors=ERRORS) if isinstance(stdin, str) else stdin
    timed_out = False
    try:
        out, err = process.communicate(feed, timeout or None)
    except subprocess.TimeoutExpired as expired:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        out, err, timed_out = expired.stdout or b"", expired.stderr or b"", True
    stdout, stderr = (text.decode(errors=ERRORS) for text in (out, err or b""))
    return Completed(process.returncode, stdout, stderr, process.pid, timed_out)


def check(argv: Sequence[str], **options: Any) -> str:
    """The output of a program that must succeed. Takes the options of `run`."""
    done = run(argv, **options)
    if done.timed_out:
        raise CommandError(f"`{' '.join(argv)}` did not finish in {options['timeout']:g} s")
    if done.retcode:
        said = done.stderr.strip() or done.stdout.strip()
        raise CommandError(f"`{' '.join(argv)}` failed with status {done.retcode}: {said}")
    return done.stdout


def _become(name: str, options: dict[str, Any]) -> None:
    user = accounts.user(name)
    options["env"].update(HOME=user.pw_dir, USER=user.pw_name, LOGNAME=user.pw_name)
    if user.pw_uid != os.geteuid():
        groups = os.getgrouplist(user.pw_name, user.pw_gid)
        options.update(user=user.pw_uid, group=user.pw_gid, extra_groups=groups)
