"""The `health` checks of localsalt.yaml."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from localsalt.core import targeting
from localsalt.core.config.settings import parse_duration
from localsalt.core.context import Context
from localsalt.core.data import shortened
from localsalt.core.errors import LocalsaltError, UsageError, describe, suggestion

_WITHIN = 5.0
_SHORTEST_TRY = 10.0  # seconds that one try may take, however little is left of `within`
_BETWEEN_TRIES = 0.5


class Check(NamedTuple):
    """A health check, which has `within` seconds to pass.

    `probe` is given seconds, and returns what is wrong or None.
    """

    name: str
    probe: Callable[[float], str | None]
    within: float = 0


class Checked(NamedTuple):
    """The result of a health check. `problem` is None if it passed."""

    name: str
    problem: str | None
    seconds: float

    def __str__(self) -> str:
        return f"{self.name}: {self.problem or 'passed'}"


def checks_of(ctx: Context) -> list[Check]:
    """The health checks that are meant for this host.

    A malformed one is an error for every host.
    """
    manifest = ctx.sources.manifest
    checks = []
    for index, written in enumerate(manifest.health):
        try:
            check = _parse(ctx, written)
            if targeting.matches(ctx, str(written.get("match", "*")), "compound"):
                checks.append(check)
        except (ValueError, UsageError) as error:
            raise manifest.error(f"health: {error}", "health", index) from None
    return checks


def _parse(ctx: Context, written: Any) -> Check:
    known = [*_PROBES, "match", "within"]
    options = written if isinstance(written, dict) else {}
    for key in options:
        if key not in known:
            raise ValueError(f"a check has no option {key!r}{suggestion(str(key), known)}")
    kinds = [kind for kind in _PROBES if kind in options]
    if len(kinds) != 1:
        names = ", ".join(_PROBES)
        raise ValueError(f"each check must be one of {names}, such as `- service: nginx`")
    kind, target = kinds[0], written[kinds[0]]
    if not isinstance(target, str | int) or target == "":
        raise ValueError(f"{kind} needs text, not {target!r}")
    target = str(target).lower() if isinstance(target, bool) else str(target)
    within = parse_duration(written.get("within", _WITHIN))
    return Check(ctx.secrets.mask(f"{kind} {target}"), _PROBES[kind](ctx, target), within)


def run_checks(ctx: Context, checks: list[Check]) -> Iterator[Checked]:
    """Try each check until it passes or its time is up. Ends early if the run is told to stop."""
    for check in checks:
        started = time.monotonic()
        while not ctx.run.stop_requested:
            try:
                problem = check.probe(max(started + check.within - time.monotonic(), _SHORTEST_TRY))
            except (OSError, LocalsaltError) as error:
                problem = describe(error)
            if problem is None or time.monotonic() - started >= check.within:
                said = problem and shortened(" ".join(ctx.secrets.mask(problem).split()), 500)
                yield Checked(check.name, said, round(time.monotonic() - started, 3))
                break
            time.sleep(_BETWEEN_TRIES)


def _cmd(ctx: Context, command: str) -> Callable[[float], str | None]:
    def probe(seconds: float) -> str | None:
        from localsalt.host import commands

        argv = ["/bin/sh", "-c", command]
        done = commands.run(
            argv, cwd="/", timeout=seconds, merge_stderr=True, dies_with_us=True, shown=ctx.secrets
        )
        if done.timed_out:
            return f"it did not finish in {seconds:.0f} s"
        return f"status {done.retcode} {done.stdout}" if done.retcode else None

    return probe


def _http(ctx: Context, url: str) -> Callable[[float], str | None]:
    if not url.startswith(("http://", "https://")):
        raise ValueError(f"http needs a URL that starts with http:// or https://, not {url!r}")

    def probe(seconds: float) -> str | None:
        import urllib.request
        from http.client import HTTPException

        # A proxy's answer would say nothing about this host.
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            opener.open(url, timeout=seconds).close()
        except (OSError, HTTPException, ValueError) as error:
            status = getattr(error, "code", None)
            return f"status {status}" if status else str(getattr(error, "reason", error))
        return None

    return probe


def _tcp(ctx: Context, address: str) -> Callable[[float], str | None]:
    host, _, port = address.rpartition(":")
    if not port.isdecimal() or not 0 < int(port) < 65536:
        raise ValueError(f"tcp needs a port, or host:port, not {address!r}")

    def probe(seconds: float) -> None:
        import socket

        socket.create_connection((host.strip("[]") or "localhost", int(port)), seconds).close()

    return probe


def _service(ctx: Context, name: str) -> Callable[[float], str | None]:
    def probe(seconds: float) -> str | None:
        ctx.forget_facts()
        return None if ctx.call("service.status", name) is True else "it is not running"

    return probe


def _container(ctx: Context, name: str) -> Callable[[float], str | None]:
    def probe(seconds: float) -> str | None:
        from localsalt.modules.docker._health import problem_with

        return problem_with(ctx, name)

    return probe


_PROBES = {"cmd": _cmd, "http": _http, "tcp": _tcp, "service": _service, "container": _container}
