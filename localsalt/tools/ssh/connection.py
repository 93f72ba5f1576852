"""One ssh process. The host asks and we answer, so nothing is sent before it is being read.

Its messages are lines of `MARK word json`; other output, such as a profile's, is passed over. Ours
are a length on a line, and that many bytes.
"""

from __future__ import annotations

import math
import os
import select
import shlex
import subprocess
import time

from localsalt.core.errors import HostError
from localsalt.tools.ssh.roster import ACCEPT_NEW, Entry

LARGEST_ANSWER = 64 << 20
_KEPT_OF_STDERR = 4096
_SSH_FAILED = 255
# ssh takes the first value that it meets, so no roster or config file overrules these.
_FIXED = """BatchMode=yes StrictHostKeyChecking=yes NoHostAuthenticationForLocalhost=no
    ForwardAgent=no ForwardX11=no ClearAllForwardings=yes PermitLocalCommand=no RemoteCommand=none
    ControlMaster=no ControlPath=none LogLevel=ERROR"""
_USUAL = "ServerAliveInterval=15 ServerAliveCountMax=4"


def ssh_command(entry: Entry, script: str, ssh_config: str | None = None) -> list[str]:
    """`script` is one line with no `'`, `!` or backslash, which any login shell then passes on."""
    options = [ACCEPT_NEW] if ACCEPT_NEW in entry.ssh_options else []
    options += [*_FIXED.split(), f"ConnectTimeout={math.ceil(entry.timeout)}"]
    options += ["IdentitiesOnly=yes"] * entry.identities_only
    options += [*entry.ssh_options, *_USUAL.split()]
    argv = ["ssh", "-T", *(word for option in options for word in ("-o", option))]
    for flag, value in {"-F": ssh_config, "-p": entry.port, "-i": entry.priv}.items():
        argv += [flag, str(value)] if value else []
    remote = ["sh", "-c", script]
    if entry.sudo:
        remote = ["sudo", "-n", "-H", "-u", entry.sudo_user or "root", "--", *remote]
    return [*argv, "-l", entry.user, "--", entry.host, shlex.join(remote)]


def new_mark() -> str:
    return f"localsalt-{os.urandom(8).hex()}"


class Connection:
    def __init__(self, entry: Entry, argv: list[str], mark: str) -> None:
        self._entry = entry
        self._mark = f"\n{mark} ".encode()
        self._parent = os.getppid()
        self._start_by: float | None = time.monotonic() + entry.timeout + 1  # after ssh's own
        self._unsent = memoryview(b"")
        self._out, self._err = bytearray(b"\n"), bytearray()
        self._searched = 0
        pipe = subprocess.PIPE
        environment = os.environ | {"SSH_ASKPASS_REQUIRE": "never"}  # for a jump host too
        self._ssh = subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=pipe, env=environment)
        assert self._ssh.stdin
        assert self._ssh.stdout
        assert self._ssh.stderr
        self._stdin = self._ssh.stdin
        self._open = {self._ssh.stdout.fileno(): self._out, self._ssh.stderr.fileno(): self._err}
        os.set_blocking(self._stdin.fileno(), False)

    def close(self) -> None:
        self._ssh.terminate()
        self._ssh.wait()

    def send(self, content: bytes) -> None:
        self._unsent = memoryview(b"%d\n%b" % (len(content), content))

    def receive(self) -> tuple[str, bytes]:
        while (line := self._next_line()) is None:
            if not self._open:
                raise HostError(self._why_it_ended())
            self._exchange()
            del self._err[:-_KEPT_OF_STDERR]
        self._start_by = None
        word, _, rest = line.partition(b" ")
        return word.decode(errors="replace"), rest

    def finish(self, stdin: bytes) -> tuple[int, bytes, bytes]:
        """For a raw command: send all its input. Gives its status, and the rest of its output."""
        self._unsent = memoryview(stdin)
        while self._open:
            if not self._unsent:
                self._stdin.close()
            self._exchange()
        errors = bytes(self._err).rpartition(self._mark + b"start\n")[2]
        return self._ssh.wait(), bytes(self._out[1:]), errors

    def _next_line(self) -> bytes | None:
        start = self._out.find(self._mark)
        if start < 0:
            del self._out[: -len(self._mark)]
            return None
        del self._out[:start]
        end = self._out.find(b"\n", max(self._searched, 1))
        if end < 0:
            self._searched = len(self._out)
            return None
        line, self._searched = bytes(self._out[len(self._mark) : end]), 0
        del self._out[:end]
        return line

    def _exchange(self) -> None:
        if self._start_by and time.monotonic() > self._start_by:
            raise HostError(f"it did not log in and answer within {self._entry.timeout:g} s")
        if os.getppid() != self._parent:
            raise HostError("the command has ended")
        poll = select.poll()
        for descriptor in self._open:
            poll.register(descriptor, select.POLLIN)
        if self._unsent:
            poll.register(self._stdin, select.POLLOUT)
        for descriptor, _ in poll.poll(500):
            if descriptor not in self._open:
                self._write(descriptor)
            elif chunk := os.read(descriptor, 1 << 16):
                self._open[descriptor] += chunk
            else:
                del self._open[descriptor]
        if len(self._out) + len(self._err) > LARGEST_ANSWER:
            raise HostError(f"its answer is larger than {LARGEST_ANSWER >> 20} MiB")

    def _write(self, descriptor: int) -> None:
        try:
            self._unsent = self._unsent[os.write(descriptor, self._unsent) :]
        except BrokenPipeError:  # its output says why
            self._unsent = memoryview(b"")

    def _why_it_ended(self) -> str:
        status, said = self._ssh.wait(), self._err.decode(errors="replace")
        last = "; ".join([line.strip() for line in said.splitlines() if line.strip()][-4:])
        if self._start_by is None:
            what = "the connection was lost" if status == _SSH_FAILED else "the run ended early"
            return f"{what}, so the result is not known: {last or f'status {status}'}"
        if status == _SSH_FAILED and "Host key verification failed" in said:
            return self._about_the_key(said)
        if "sudo: a password is required" in said:
            return f"sudo wants a password; give {self._entry.user} NOPASSWD in the host's sudoers"
        if "sudo: sorry, you must have a tty" in said:
            return "sudo wants a terminal, which would echo the pillar; turn `requiretty` off"
        what = "cannot connect" if status == _SSH_FAILED else "cannot start a shell"
        return f"{what}: {last or f'ssh ended with status {status}'}"

    def _about_the_key(self, said: str) -> str:
        entry = self._entry
        if "IDENTIFICATION HAS CHANGED" in said or "REVOKED" in said:
            lines = [line.strip() for line in said.splitlines() if line.startswith("Offending")]
            return (
                "its host key has changed or is revoked, so nothing was sent; if you expect that, "
                f"replace the key in known_hosts{''.join(f' ({line})' for line in lines[:1])}"
            )
        port = f"-p {entry.port} " if entry.port else ""
        return (
            "its host key is not known, so nothing was sent; check its fingerprint and add it to "
            f"known_hosts, as `ssh {port}{entry.user}@{entry.host}` offers to, "
            "or give --accept-host-key"
        )
