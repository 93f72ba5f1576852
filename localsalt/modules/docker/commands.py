"""Running a command in a container, or in a new one."""

from __future__ import annotations

import time
from contextlib import closing
from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.core.registry import function
from localsalt.core.traits import COMMAND_STUB
from localsalt.core.tuples import NamedTuple
from localsalt.modules.docker import _lifecycle as lifecycle
from localsalt.modules.docker import _printing as printing
from localsalt.modules.docker import _values as values
from localsalt.modules.docker._client import engine, look_up
from localsalt.modules.docker._registries import at_hand
from localsalt.modules.docker._settings import REFUSED, Reading, Settings, converted, settings_of

_NOT_FOR_EXEC = {
    "exec_driver": "commands go through the engine",
    "keep_env": "a command has the container's environment",
    "stdin": "put it in the command, or in a file that is bound",
}


class Command(NamedTuple):
    name: str
    cmd: Any
    python_shell: bool = True
    ignore_retcode: bool = False


def _execute(ctx: Context, command: Command) -> dict[str, Any]:
    if command.python_shell and isinstance(command.cmd, str):
        argv = ["/bin/sh", "-c", command.cmd]
    else:
        argv = converted("cmd", values.command, command.cmd)
    stdout, stderr = printing.output(ctx), printing.output(ctx)
    with engine(ctx) as api:
        started = api.exec_create(lifecycle.existing(ctx, command.name)["Id"], argv)
        with closing(api.exec_start(started, stream=True, demux=True)) as printed:
            for out, err in printed:
                stdout.add(out or b"")
                stderr.add(err or b"")
        while (ended := api.exec_inspect(started))["Running"]:
            time.sleep(0.05)
    ctx.run.retcode = 0 if command.ignore_retcode else ended["ExitCode"]
    return {
        "pid": ended["Pid"],
        "retcode": ended["ExitCode"],
        "stdout": stdout.text(errors="replace").rstrip(),
        "stderr": stderr.text(errors="replace").rstrip(),
    }


@function(needs_live=True, refuses=_NOT_FOR_EXEC, stub=COMMAND_STUB, returns_output=True)
def run_all(ctx: Context, command: Command) -> dict[str, Any]:
    """Run `cmd` in the container `name`, and return its `retcode`, `stdout` and `stderr`.

    It goes through the container's /bin/sh, unless it is a list or `python_shell` is false.
    """
    return _execute(ctx, command)


@function(needs_live=True, refuses=_NOT_FOR_EXEC, returns_output=True)
def run(ctx: Context, command: Command) -> str:
    """As `docker.run_all`, and return what it has printed: its output, then its errors."""
    done = _execute(ctx, command)
    return "\n".join(filter(None, (done["stdout"], done["stderr"])))


@function(needs_live=True, refuses=_NOT_FOR_EXEC, returns_output=True)
def run_stdout(ctx: Context, command: Command) -> str:
    """As `docker.run_all`, and return its output."""
    return str(_execute(ctx, command)["stdout"])


@function(needs_live=True, refuses=_NOT_FOR_EXEC, returns_output=True)
def run_stderr(ctx: Context, command: Command) -> str:
    """As `docker.run_all`, and return its errors."""
    return str(_execute(ctx, command)["stderr"])


@function(needs_live=True, refuses=_NOT_FOR_EXEC, returns_output=True)
def retcode(ctx: Context, command: Command) -> int:
    """As `docker.run_all`, and return its exit status."""
    return int(_execute(ctx._replace(only_shows=True), command)["retcode"])


class Running(NamedTuple):
    """How a container is run to its end.

    Arguments:
        bg: Start it, and do not wait for it.
        replace: Remove an earlier container of that name. Otherwise one is an error.
        force: With `replace`, remove that container even if it still runs.
        client_timeout: The most seconds for which a pull may be silent. The default is 600.
    """

    bg: bool = False
    replace: bool = False
    force: bool = False
    client_timeout: float | None = None


@function(needs_live=True, refuses=REFUSED, returns_output=True)
def run_container(
    ctx: Context,
    image: str,
    name: str | None = None,
    *,
    how: Running,
    reading: Reading,
    **options: Any,
) -> dict[str, Any]:
    """Run a new container to its end, as `docker_container.run` does."""
    return run_once(ctx, name, image, settings_of(options, reading), how)


def check_name_is_free(ctx: Context, name: str, how: Running) -> None:
    state = lifecycle.state_of(look_up(ctx, "container", name))
    if state and not how.replace:
        raise UsageError(f"there is a container {name} already; 'replace: True' would remove it")
    if state not in (None, "stopped") and not how.force:
        raise UsageError(f"the container {name} is {state}; 'force: True' would replace it anyway")


def run_once(
    ctx: Context, name: str | None, image: str, settings: Settings, how: Running
) -> dict[str, Any]:
    """Its `Id` and `Name`; and unless it is left to run, its `ExitCode` and `Logs`."""
    if name:
        check_name_is_free(ctx, name, how)
    at_hand(ctx, image, how.client_timeout)
    if name:
        lifecycle.remove(ctx, name)
    # The engine would remove it before its logs could be read.
    is_ours_to_remove = "AutoRemove" in settings and not how.bg
    if is_ours_to_remove:
        settings = {key: value for key, value in settings.items() if key != "AutoRemove"}
    made = lifecycle.create(ctx, name, image, settings)
    result = {"Id": made, "Name": lifecycle.name_of(lifecycle.existing(ctx, made))}
    began = time.monotonic()
    try:
        with engine(ctx) as api:
            api.start(made)
            if how.bg:
                return result
            status = api.wait(made, timeout=None)["StatusCode"]
            logs = printing.log_of(ctx, api, made)
    finally:
        if is_ours_to_remove:
            lifecycle.remove(ctx, made, volumes=True)
    elapsed = round(time.monotonic() - began, 2)
    return result | {
        "ExitCode": status,
        "Logs": logs.text(errors="replace"),
        "Time_Elapsed": elapsed,
    }
