"""One host's turn. Whatever the host says is data, and it is sent nothing that it names."""

from __future__ import annotations

import contextlib
import json
import logging
import pickle
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from localsalt.core.config import Config
from localsalt.core.errors import HostError, PillarError, describe
from localsalt.core.limits import MAX_NESTING
from localsalt.core.redact import Secrets
from localsalt.engine.job import Call
from localsalt.fileserver.sources import Sources
from localsalt.fileserver.windows import only_windows
from localsalt.tools.ssh.connection import Connection, new_mark, ssh_command
from localsalt.tools.ssh.payload import Enroll
from localsalt.tools.ssh.pillar import compile_for
from localsalt.tools.ssh.roster import Entry
from localsalt.tools.ssh.tarball import Tarball

log = logging.getLogger("localsalt")
# Of this machine's config, a host gets only what says how the tree is read and run.
_SHARED_OPTIONS = """renderer renderer_blacklist renderer_whitelist jinja_env jinja_sls_env
    jinja_trim_blocks jinja_lstrip_blocks allow_undefined saltenv lock_saltenv state_top
    state_top_saltenv top_file_merging_strategy env_order default_top state_auto_order state_queue
    state_max_parallel disabled_requisites global_state_conditions failhard test nodegroups
    hash_type pillarenv pillar_source_merging_strategy pillar_merge_lists pillar_raise_on_missing
    disable_modules disable_states whitelist_state_modules grains_deep_merge"""
_STUB = (
    "import sys;i=sys.stdin.buffer;print();print(*sys.argv[1:]);sys.stdout.flush();"
    "exec(i.read(int(i.readline())))"
)
_START_PYTHON = (
    "for p in /usr/bin/python{python} python{python} python3; do command -v $p >/dev/null && "
    'exec $p -I -c "{stub}" {mark} start; done; '
)
# On a host with no Python, a build's own runs the bootstrap: the one that an earlier call left in
# the cache, or else one that is unpacked for this call.
_START_OWN_PYTHON = (
    "if [ $(uname -m) = {machine} ]; then "
    "cache=~/.cache; [ $(id -u) = 0 ] && cache=/var/cache; "
    "tree=$cache/localsalt-ssh/runtime-{id}; "
    '[ -O "$tree" ] && [ -O "$tree/runtime.json" ] && '
    'exec "$tree/bin/localsalt-python" -c "{stub}" {mark} start; '
    "tree=$(mktemp -d ~/.localsalt-XXXXXX) || exit; "
    'tidy() {{ rm -rf "$tree"; }}; trap tidy EXIT; trap exit HUP PIPE TERM; '
    'echo; echo {mark} tarball; read size; head -c "$size" >"$tree/.tar"; '
    'tar -xof "$tree/.tar" -C "$tree" && rm "$tree/.tar" || exit; '
    'for p in "$tree"/bin/localsalt-python "$tree"/*/bin/localsalt-python; do '
    '[ -f "$p" ] && break; done; "$p" -c "{stub}" {mark} start; exit; fi; '
)
_NO_PYTHON = "echo; echo {mark} nopython"
_START_SHELL = 'for to in 2 1; do (echo; echo {mark} start) >&$to; done; exec sh -c "$(cat)"'


class Answer(NamedTuple):
    """`value` is masked. With `is_error`, it says why the host gave no return."""

    value: Any
    retcode: int = 0
    outputter: str | None = None
    warnings: tuple[str, ...] = ()
    is_error: bool = False


def failure(cause: str) -> Answer:
    return Answer(cause, 1, is_error=True)


class SshJob(NamedTuple):
    """What is the same for every host. A task that is text is a shell command."""

    config: Config
    secrets: Secrets
    task: Call | Enroll | str
    ssh_config: str | None = None
    shipment: Tarball | None = None
    sources: Sources | None = None
    states: bytes = b""


def run_session(mission: SshJob, entry: Entry) -> Answer:
    """For a process of its own, since the mission's secrets gain those of the host's pillar."""
    try:
        if isinstance(mission.task, str):
            answer = _run_raw(mission, entry, mission.task)
        else:
            answer = _converse(mission, entry)
    except PillarError as error:
        answer = failure(f"its pillar cannot be compiled: {error}")
    except Exception as error:
        answer = failure(describe(error))
    masked = mission.secrets.mask_data
    unmask = isinstance(mission.task, Call) and mission.task.shows_secrets and not answer.is_error
    value = answer.value if unmask else masked(answer.value)
    return answer._replace(value=value, warnings=tuple(masked(answer.warnings)))


def _connect(
    job: SshJob, entry: Entry, script: str, **fields: str
) -> contextlib.closing[Connection]:
    mark = new_mark()
    argv = ssh_command(entry, script.format(mark=mark, **fields), job.ssh_config)
    return contextlib.closing(Connection(entry, argv, mark))


def _run_raw(job: SshJob, entry: Entry, command: str) -> Answer:
    with _connect(job, entry, _START_SHELL) as connection:
        connection.receive()
        status, *streams = connection.finish(command.encode(errors="surrogateescape"))
    stdout, stderr = (stream.decode(errors="backslashreplace") for stream in streams)
    return Answer({"retcode": status, "stdout": stdout, "stderr": stderr}, status)


def _converse(job: SshJob, entry: Entry) -> Answer:
    assert job.shipment
    built = job.shipment.runtime
    offers, answer = _offers(job, entry), None
    script = _START_PYTHON + (_START_OWN_PYTHON if built.has_python else "") + _NO_PYTHON
    fields = {"python": built.python, "machine": built.machine, "id": built.id, "stub": _STUB}
    with _connect(job, entry, script, **fields) as connection:
        while True:
            word, text = connection.receive()
            value = _parsed(text)
            if word in offers:
                log.info("%s: sending the %s", entry.id, word.replace("start", "bootstrap"))
                connection.send(offers.pop(word)(value))  # each is given once
            elif word == "nopython":
                raise HostError(f"it has no python3, and this build needs {built.needs}")
            elif word == "unfit":
                raise HostError(str(value))
            elif word in ("return", "refused") and answer is None:
                answer = _answer(value) if word == "return" else failure(str(value))
            elif word == "done" and answer:  # it has cleared up
                return answer
            else:
                raise HostError(f"its message {word[:20]!r} is out of turn")


def _offers(job: SshJob, entry: Entry) -> dict[str, Callable[[Any], bytes]]:
    shipment, sources, options = job.shipment, job.sources, host_options(job, entry)
    assert shipment

    def pillar(grains: Any) -> bytes:
        if not (sources and isinstance(grains, dict)):
            raise HostError("it asked for a pillar, and sent no grains or needs none")
        own = {key: options.get(key) for key in ("id", "grains", "saltenv", "pillarenv")}
        config = job.config.overridden(**own)
        return pickle.dumps(compile_for(config, job.secrets, sources, grains), 4)

    return {
        "start": lambda _: Path(__file__).with_name("bootstrap.py").read_bytes(),
        "runtime": lambda _: shipment.description(),
        "tarball": lambda _: Path(shipment.path).read_bytes(),
        "task": lambda _: pickle.dumps((job.task, options), 4),
        "states": lambda _: job.states,
        "manifest": lambda _: pickle.dumps(sources and only_windows(sources.manifest), 4),
        "pillar": pillar,
    }


def host_options(mission: SshJob, entry: Entry) -> dict[str, Any]:
    given = mission.config.given
    options = {key: given[key] for key in _SHARED_OPTIONS.split() if key in given}
    options |= entry.minion_opts
    if isinstance(mission.task, Call):
        options |= named_environments(mission.task)
    grains = {**entry.minion_opts.get("grains", {}), **entry.grains}
    return options | {"id": entry.id, "grains": grains}


def named_environments(call: Call) -> dict[str, Any]:
    return {key: call.kwargs[key] for key in ("saltenv", "pillarenv") if call.kwargs.get(key)}


def _parsed(text: bytes) -> Any:
    try:
        value = json.loads(text or b"null")
    except (ValueError, RecursionError):
        raise HostError("its answer is not valid JSON") from None
    level = [value]
    for _ in range(MAX_NESTING):
        holders = (it for it in level if isinstance(it, dict | list))
        level = [item for it in holders for item in (it.values() if isinstance(it, dict) else it)]
    if level:
        raise HostError(f"its answer is nested more than {MAX_NESTING} levels deep")
    return value


def _answer(said: Any) -> Answer:
    if not (isinstance(said, Mapping) and isinstance(said.get("retcode"), int)):
        raise HostError("its answer is no function's return")
    listed = said.get("warnings")
    warnings = tuple(map(str, listed)) if isinstance(listed, list) else ()
    # The host does not choose the outputter: `quiet` would hide its failure.
    outputter = said.get("outputter") if said.get("outputter") in ("highstate", "txt") else None
    return Answer(said.get("value"), said["retcode"], outputter, warnings)
