"""Imports that a job is going to need, made while it would only wait for a server.

Imports are most of a short run's time, and a round trip to the server is most of the rest.
"""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module

from localsalt.core.gc_tuning import spare_what_is_imported

_expected: list[str] = []


def expect_states(with_templates: bool) -> None:
    """Say that this process is going to render and run states, whatever a fetch finds."""
    _expected[:] = [
        "localsalt.modules.state",
        "localsalt.pillar.compile",
        "localsalt.states.file.managed",  # nearly every tree manages a file
    ]
    if with_templates:  # last, since every rendering may be reused
        _expected.append("localsalt.render.jinja")


def import_what_is_expected(is_waiting: Callable[[], bool]) -> None:
    """Import one module after another, for as long as the time would be lost anyway."""
    while _expected and is_waiting():
        import_module(_expected.pop(0))
    spare_what_is_imported()
