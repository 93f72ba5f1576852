"""Collects what a container prints, within the limits on a command's output."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from localsalt.core.context import Context
from localsalt.host import commands


def output(ctx: Context) -> commands.Output:
    """An empty collector, which cuts what is only shown and refuses too much data."""
    return commands.ShownOutput(ctx.secrets) if ctx.only_shows else commands.Output("the container")


def log_of(ctx: Context, api: Any, container: str, **choice: Any) -> commands.Output:
    """A container's log. `choice` picks a part of it, by the parameters of the engine's API."""
    collected = output(ctx)
    for piece in _pieces(api, container, {"stdout": True, "stderr": True} | choice):
        collected.add(piece)
    return collected


def _pieces(api: Any, container: str, choice: dict[str, Any]) -> Iterator[bytes]:
    found = api.inspect_container(container)
    if not found["Config"].get("Tty"):
        yield from api.logs(found["Id"], stream=True, follow=False, **choice)
        return
    # The client would read this kind of log one byte at a time.
    url = f"{api.base_url}/v{api.api_version}/containers/{found['Id']}/logs"
    query = {key: int(it) if isinstance(it, bool) else it for key, it in choice.items()}
    with api.get(url, params=query, stream=True, timeout=api.timeout) as response:
        response.raise_for_status()
        yield from response.iter_content(1 << 16)
