"""Runs a program that must finish even if it stops the agent that started it."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import IO

from localsalt.core.context import Context
from localsalt.host import commands, tempfiles

# Writing to a pipe whose reader has died would kill the program, so it writes to memory files.
_REDIRECT = 'out=$1 err=$2; shift 2; exec "$@" >>"$out" 2>>"$err"'
# `timeout` leaves our process group, and ends a program that hangs after we are gone.
_OWN_GROUP = ("timeout", "--kill-after=60", "4h")
_OWN_CGROUP = ("systemd-run", "--scope", "--quiet", "--description=localsalt", "--")
_NO_SCOPE = ("Failed to start transient scope", "Failed to connect to", "Failed to create bus")


def systemd_is_running(ctx: Context) -> bool:
    return ctx.live and os.path.isdir("/run/systemd/system")


def run(
    ctx: Context, argv: Sequence[str], env: Mapping[str, str] | None = None
) -> commands.Completed:
    """Run it in a systemd scope of its own, unless the option `systemd.scope` is false."""
    if not ctx.live:
        from localsalt.host.build_overrides import starting_no_daemons

        with starting_no_daemons():
            return commands.run(argv, env=env, shown=ctx.secrets)
    if not systemd_is_running(ctx) or os.geteuid() or not ctx.config.get("systemd.scope", True):
        return commands.run(argv, env=env, shown=ctx.secrets)
    done = _without_pipes(ctx, [*_OWN_CGROUP, *_OWN_GROUP, *argv], env)
    if done.retcode and done.stderr.startswith(_NO_SCOPE):
        return _without_pipes(ctx, [*_OWN_GROUP, *argv], env)
    return done


def _without_pipes(
    ctx: Context, argv: Sequence[str], env: Mapping[str, str] | None
) -> commands.Completed:
    with (
        open(tempfiles.in_memory("stdout"), "rb") as out,
        open(tempfiles.in_memory("stderr"), "rb") as err,
    ):
        paths = [f"/proc/{os.getpid()}/fd/{stream.fileno()}" for stream in (out, err)]
        done = commands.run(["sh", "-c", _REDIRECT, "sh", *paths, *argv], env=env)
        stdout, stderr = _text(ctx, out), _text(ctx, err)
    return done._replace(stdout=stdout, stderr=stderr + done.stderr)


def _text(ctx: Context, stream: IO[bytes]) -> str:
    output = commands.ShownOutput(ctx.secrets)
    while piece := stream.read(1 << 16):
        output.add(piece)
    return output.text()
