"""What the states of containers, images, networks and volumes share."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from localsalt.core.errors import UsageError
from localsalt.core.outcome import Failed, Outcome, Pending
from localsalt.core.traits import Managed, Presence
from localsalt.modules.docker import _values as values
from localsalt.modules.docker._client import NotReadyError, UnreachableError
from localsalt.modules.docker._settings import converted

# Where runtimes have a folder for each container that runs.
_RUNTIMES = ("/run/docker/runtime-runc/moby", "/run/runc", "/run/crun")


def signs_of_life(identity: str) -> list[Managed]:
    """What is there only while a container runs, for `watch`."""
    return [Presence(f"{folder}/{identity}") for folder in _RUNTIMES if os.path.isdir(folder)]


def asking(look: Callable[[], Outcome]) -> Outcome:
    """What `look` finds. With no engine, a run fails and a dry run does not.

    An earlier state of the same run may be about to install the engine.
    """
    try:
        return look()
    except (UnreachableError, NotReadyError) as error:
        failure = Failed(str(error))
        return Pending({}, lambda: failure, f"ask the engine, once it is there ({error})")


def subjects(name: str, argument: str, listed: Any) -> list[str]:
    """The names in a state's list, or else its own."""
    found: list[str] = [name] if listed is None else converted(argument, values.words, listed)
    if "" in found:
        raise UsageError(f"{argument!r} has an empty name")
    return found
