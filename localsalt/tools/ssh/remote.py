"""The run on the host. `bootstrap` starts it, with the connection as its stdin and stdout."""

from __future__ import annotations

import json
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from localsalt.core.config import DEFAULT_DIR, Config
from localsalt.core.context import Context, Run
from localsalt.core.errors import HostError, PillarError, describe
from localsalt.core.logs import start_logging
from localsalt.core.redact import Secrets
from localsalt.core.trigger import Trigger
from localsalt.engine.compat.catalog import UserCatalog
from localsalt.engine.job import Call
from localsalt.fileserver.snapshot import Snapshot
from localsalt.fileserver.sources import Sources
from localsalt.gitops.minion import Parts
from localsalt.gitops.runner import JobRunner, leave_while_preparing
from localsalt.tools.ssh.payload import Enroll, unpack_states

_SOURCE = "ssh"


class _Line:
    """The connection, moved aside so that no command or stray `print` can touch it."""

    def __init__(self, mark: str) -> None:
        self._mark = mark
        self._in, self._out = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)

    def say(self, word: str, value: Any = None) -> None:
        self._out.write(f"\n{self._mark} {word} {json.dumps(_plain(value))}\n".encode())
        self._out.flush()

    def ask(self, word: str, value: Any = None) -> bytes:
        self.say(word, value)
        size = int(self._in.readline() or -1)
        content = self._in.read(max(size, 0))
        if len(content) != size:
            raise HostError("the connection was lost")
        return content


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(_plain(key)): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(item) for item in value]
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value if isinstance(value, str | int | float | None) else repr(value)


class _Catalog(UserCatalog):
    """The pillar that was sent is the one `ext_pillar`, so `pillar=` goes over it as usual."""

    def __init__(self, pillar: Callable[[Context], Mapping[str, Any]]) -> None:
        super().__init__()
        self._pillar = pillar

    def ext_pillar(self, ctx: Context, name: str) -> Callable[..., Mapping[str, Any]]:
        return lambda *_: self._pillar(ctx)


def _context(runner: JobRunner, line: _Line) -> Context:
    """A context whose states and pillar come over the connection."""
    states = unpack_states(line.ask("states"))
    sources = Sources(states, Snapshot(["base"], lambda saltenv: []), lambda *_: [], [])
    sources = sources._replace(manifest=pickle.loads(line.ask("manifest")))

    @cache
    def sent() -> Mapping[str, Any]:
        pillar = pickle.loads(line.ask("pillar", ctx.grains))
        pillar.note_in(runner.secrets)
        return dict(pillar.data)

    def external(asking: Context) -> Mapping[str, Any]:
        if asking.config["pillarenv"] != runner.config["pillarenv"]:
            raise PillarError("over SSH, only the command line or the roster can set pillarenv")
        return sent()

    ctx = runner.context_of(Parts(Run(), _Catalog(external), lambda _: sources))
    _ = ctx.sources  # users' modules count once the sources are open
    return ctx


def _call(call: Call, options: dict[str, Any], secrets: Secrets, line: _Line) -> dict[str, Any]:
    own = {"localsalt": {"repo": _SOURCE}, "ext_pillar": [{_SOURCE: []}], "file_roots": {}}
    options = options | {"reuse_rendering": False}  # the states stay in the host's memory
    folder = Config().state_dir if os.geteuid() else DEFAULT_DIR
    runner = JobRunner(Config(options | own, folder), secrets, Trigger.SSH)
    ctx = _context(runner, line)
    with runner.obeying_sigterm(leave_while_preparing(1)):
        returned = runner.run(call, ctx)
    return returned._asdict() | {"warnings": secrets.mask_data(ctx.run.warnings)}


def main(mark: str, scratch: str) -> None:
    line, secrets = _Line(mark), Secrets()
    tempfile.tempdir = scratch  # a rendered script goes with it, however the run ends
    os.environ.pop("SSH_CLIENT", None)  # with it, the bash of each command would read ~/.bashrc
    start_logging(secrets)
    try:
        task, options = pickle.loads(line.ask("task"))
        if isinstance(task, Enroll):
            from localsalt.tools.ssh.enrolling import enroll_here

            answer = enroll_here(task, options["id"], secrets)
        else:
            answer = _call(task, options, secrets, line)
        line.say("return", answer)
    except Exception as error:  # a traceback could hold a secret
        line.say("refused", secrets.mask(describe(error)))


if __name__ == "__main__":
    main(*sys.argv[1:])
