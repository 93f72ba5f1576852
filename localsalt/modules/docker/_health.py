"""The `container` health check."""

from __future__ import annotations

import time
from datetime import datetime

from localsalt.core.context import Context
from localsalt.modules.docker._client import look_up
from localsalt.modules.docker._lifecycle import Container, state_of

# Seconds for which it must have run. One that crashes in a loop is running for much of the time.
_STEADY = 3
_STEADY_AFTER_A_CRASH = 10


def problem_with(ctx: Context, name: str) -> str | None:
    """What is wrong with a container, if anything. Waits while it is too early to tell."""
    first = now = look_up(ctx, "container", name)
    if first is None:
        return "there is no such container"
    steady = _STEADY_AFTER_A_CRASH if first.get("RestartCount") else _STEADY
    age = time.time() - datetime.fromisoformat(first["State"]["StartedAt"]).timestamp()
    started = time.monotonic() - max(age, 0)  # the clock may have been set back since

    while now and state_of(now) == "running":
        if now["State"]["StartedAt"] != first["State"]["StartedAt"]:
            return "it keeps restarting"
        health = (now["State"].get("Health") or {}).get("Status")
        waited = time.monotonic() - started
        if health == "unhealthy":
            return "its own health check fails"
        if health != "starting" and waited >= steady:
            return None
        if ctx.run.stop_requested or waited > steady + _time_for_a_verdict(now):
            return "it is still starting"
        time.sleep(0.25)
        now = look_up(ctx, "container", name)

    if now is None:
        return "it has gone"
    if state_of(now) == "stopped":
        return f"it has stopped, with status {now['State']['ExitCode']}"
    return "it is paused" if state_of(now) == "paused" else "it keeps restarting"


def _time_for_a_verdict(container: Container) -> float:
    """The most seconds that the engine can take to call a container healthy or unhealthy."""
    check = container["Config"].get("Healthcheck") or {}
    one_try = (check.get("Interval") or 30e9) + (check.get("Timeout") or 30e9)
    return float((check.get("StartPeriod") or 0) + one_try * (check.get("Retries") or 3)) / 1e9
