"""What the states of containers, images, networks and volumes share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from localsalt.core.errors import UsageError
from localsalt.core.outcome import Failed, Outcome, Pending
from localsalt.modules.docker import _values as values
from localsalt.modules.docker._client import UnreachableError
from localsalt.modules.docker._settings import converted


def asking(look: Callable[[], Outcome]) -> Outcome:
    """What `look` finds. With no engine, a run fails and a dry run does not.

    An earlier state of the same run may be about to install the engine.
    """
    try:
        return look()
    except UnreachableError as error:
        failure = Failed(str(error))
        return Pending({}, lambda: failure, f"ask the engine, once it is there ({error})")


def subjects(name: str, argument: str, listed: Any) -> list[str]:
    """The names in a state's list, or else its own."""
    found: list[str] = [name] if listed is None else converted(argument, values.words, listed)
    if "" in found:
        raise UsageError(f"{argument!r} has an empty name")
    return found
