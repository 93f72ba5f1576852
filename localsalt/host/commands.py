"""Runs programs, and collects what they print in bounded memory."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from localsalt.core.errors import CommandError, describe
from localsalt.core.limits import MAX_DRAINED_OUTPUT, MAX_READ_OUTPUT, MAX_SHOWN_OUTPUT
from localsalt.core.tuples import NamedTuple
from localsalt.host import accounts, memory

if TYPE_CHECKING:
    from localsalt.core.redact import Secrets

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
_PIECE = 1 << 16  # bytes that one read takes from a pipe
_KEPT = 1 << 19  # bytes at each end of output that is cut


class Output:
    """Collects one stream that is used as data: it is whole, or else an error."""

    most = MAX_READ_OUTPUT

    def __init__(self, program: str) -> None:
        self.program = program
        self.size = 0
        self._held = bytearray()

    def add(self, piece: bytes) -> None:
        self.size += len(piece)
        if self.size <= self.most:
            self._held += piece
        else:
            self._overflow(piece)

    def _overflow(self, piece: bytes) -> None:
        """The program may go on, since to stop it could leave its work half done."""
        self._held.clear()
        if self.size > MAX_DRAINED_OUTPUT:
            raise self._too_much(" and was stopped")

    def text(self, encoding: str = "utf-8", errors: str = ERRORS) -> str:
        if self.size > self.most:
            raise self._too_much()
        return self._held.decode(encoding, errors)

    def _too_much(self, fate: str = "") -> CommandError:
        return CommandError(
            f"{self.program} printed {self.size:,} bytes{fate}; output that is used as data may "
            f"be at most {self.most >> 20} MiB, so filter it or send it to a file"
        )


class ShownOutput(Output):
    """Collects one stream that is only for people to read. If it is long, its middle is cut."""

    most = MAX_SHOWN_OUTPUT

    def __init__(self, secrets: Secrets, sought: Sequence[bytes] = ()) -> None:
        super().__init__("")
        self._secrets = secrets
        self._sought = sought
        self.has_found = False  # once it is cut: whether the whole held any of `sought`

    def _overflow(self, piece: bytes) -> None:
        is_first = self.size - len(piece) <= self.most
        fresh = 0 if is_first else len(self._held)
        self._held += piece
        self.has_found |= any(
            self._held.find(text, max(fresh - len(text), 0)) >= 0 for text in self._sought
        )
        if len(self._held) > 4 * _KEPT:
            del self._held[_KEPT : self._start_of_end()]

    @property
    def is_cut(self) -> bool:
        return self.size > self.most

    def _start_of_end(self) -> int:
        # A multiple of four keeps the units of UTF-16 and UTF-32 whole.
        return (len(self._held) - _KEPT) & ~3

    def text(self, encoding: str = "utf-8", errors: str = ERRORS) -> str:
        if not self.is_cut:
            return super().text(encoding, errors)
        from localsalt.host.cut_output import joined

        ends = self._held[:_KEPT], self._held[self._start_of_end() :]
        start, end = (part.decode(encoding, errors) for part in ends)
        return joined(start, end, self.size, self._secrets)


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
    inherit_env: bool = True,
    cwd: str | None = None,
    runas: str | None = None,
    group: str | None = None,
    umask: int | None = None,
    timeout: float | None = None,
    merge_stderr: bool = False,
    background: bool = False,
    pass_fds: Sequence[int] = (),
    dies_with_us: bool = False,
    shown: Secrets | None = None,
    outputs: tuple[Output, Output] | None = None,
) -> Completed:
    """Run a program in the C locale, with `env` added to ours. No shell is involved.

    Without `inherit_env`, `env` is the whole environment. A `background` program is only started.
    One that `dies_with_us` is killed, with all that it started, if this process ends first.

    Output is taken to be data, and too much of it is a `CommandError`. If it is only `shown`, give
    the run's secrets, and it is cut instead. A caller that gives its own `outputs` reads the text
    from those, and not from the result.
    """
    ours = {**os.environ, "PATH": search_path(), "LC_ALL": "C", **_identity_env(runas)}
    output = subprocess.DEVNULL if background else subprocess.PIPE
    with doomed_group() if dies_with_us and not background else contextlib.nullcontext(0) as tied:
        process = _start(
            argv,
            stdin=subprocess.DEVNULL if stdin is None or background else subprocess.PIPE,
            stdout=output,
            stderr=subprocess.STDOUT if merge_stderr else output,
            env={**ours, **(env or {})} if inherit_env else env or {},
            cwd=cwd,
            umask=-1 if umask is None else umask,
            start_new_session=background,
            process_group=tied if (timeout or tied) and not background else None,
            pass_fds=pass_fds,
            **_credentials(runas, group),
        )
        if background:
            return Completed(0, "", "", process.pid)
        given = stdin.encode(errors=ERRORS) if isinstance(stdin, str) else stdin
        out, err = outputs or (ShownOutput(shown) if shown else Output(argv[0]) for _ in range(2))
        timed_out = _finish(process, given, out, err, timeout, tied or process.pid)
    texts = ("", "") if outputs else (out.text(), err.text())
    return Completed(process.returncode, *texts, process.pid, timed_out)


def _start(argv: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    try:
        with memory.lifted():
            return subprocess.Popen(argv, **options)
    except (OSError, ValueError) as error:
        raise CommandError(f"cannot run {argv[0]}: {describe(error)}") from None


@contextlib.contextmanager
def doomed_group() -> Iterator[int]:
    """A process group whose leader kills it if we end, even by SIGKILL, without an all-clear.

    It is there before the program that joins it, so that the program is never unguarded.
    """
    argv = ["/bin/sh", "-c", "trap '' HUP INT TERM; read -r _ || kill -s KILL 0"]
    quiet = subprocess.DEVNULL
    with _start(argv, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, process_group=0) as guard:
        yield guard.pid
        guard.communicate(b"\n")


def _finish(
    process: subprocess.Popen[bytes],
    stdin: bytes | None,
    out: Output,
    err: Output,
    timeout: float | None,
    group: int,
) -> bool:
    """Collect a program's output and wait for its end. Returns whether it ran out of time."""
    deadline = time.monotonic() + timeout if timeout else None
    try:
        _exchange(process, stdin or b"", out, err, deadline)
        process.wait(_seconds_until(deadline))
    except subprocess.TimeoutExpired:
        _kill(process, group)
        return True
    except CommandError:
        _kill(process, group)
        raise
    finally:
        for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
            pipe.close()
    return False


def _exchange(
    process: subprocess.Popen[bytes], stdin: bytes, out: Output, err: Output, deadline: float | None
) -> None:
    """Feed and read a program until its pipes close. `communicate` would keep all that it read."""
    poller, unsent = select.poll(), memoryview(stdin)
    pipes = ((process.stdout, out), (process.stderr, err))
    readers = {pipe.fileno(): output for pipe, output in pipes if pipe}
    for descriptor in readers:
        poller.register(descriptor, select.POLLIN)
    if feed := process.stdin:
        poller.register(feed, select.POLLOUT)
    while readers or feed:
        seconds = _seconds_until(deadline)
        if seconds == 0:
            raise subprocess.TimeoutExpired(process.args, 0)
        for descriptor, _ in poller.poll(seconds and min(seconds, 3600) * 1000):
            if descriptor not in readers:
                unsent = _send(descriptor, unsent)
            elif piece := os.read(descriptor, _PIECE):
                readers[descriptor].add(piece)
            else:
                poller.unregister(descriptor)
                del readers[descriptor]
        if feed and not unsent:
            poller.unregister(feed)
            feed.close()
            feed = None


def _send(descriptor: int, unsent: memoryview) -> memoryview:
    """Write as much as cannot block. Returns the rest, which is nothing if nobody reads."""
    try:
        return unsent[os.write(descriptor, unsent[: select.PIPE_BUF]) :]
    except BrokenPipeError:
        return unsent[:0]


def _seconds_until(deadline: float | None) -> float | None:
    return None if deadline is None else max(deadline - time.monotonic(), 0)


def _kill(process: subprocess.Popen[bytes], group: int) -> None:
    for leader in (group, process.pid):  # it may have made a group of its own
        with contextlib.suppress(ProcessLookupError):
            os.killpg(leader, signal.SIGKILL)
    process.kill()
    process.wait()


def check(argv: Sequence[str], **options: Any) -> str:
    """The output of a program that must succeed. Takes the options of `run`."""
    done = run(argv, **options)
    if done.timed_out:
        raise CommandError(f"`{' '.join(argv)}` did not finish in {options['timeout']:g} s")
    if done.retcode:
        said = done.stderr.strip() or done.stdout.strip()
        raise CommandError(f"`{' '.join(argv)}` failed with status {done.retcode}: {said}")
    return done.stdout


def _identity_env(runas: str | None) -> dict[str, str]:
    if not runas:
        return {}
    user = accounts.user(runas)
    return {"HOME": user.pw_dir, "USER": user.pw_name, "LOGNAME": user.pw_name}


def _credentials(runas: str | None, group: str | None) -> dict[str, Any]:
    options: dict[str, Any] = {}
    if runas and (user := accounts.user(runas)).pw_uid != os.geteuid():
        groups = os.getgrouplist(user.pw_name, user.pw_gid)
        options.update(user=user.pw_uid, group=user.pw_gid, extra_groups=groups)
    if group:
        options["group"] = accounts.gid(group)
    return options
