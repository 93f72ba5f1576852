"""Puts a new container in the place of another, or leaves the other running."""

from __future__ import annotations

import contextlib

from localsalt.core.context import Context
from localsalt.core.errors import LocalsaltError
from localsalt.modules.docker import _earlier as earlier
from localsalt.modules.docker import _keeping as keeping
from localsalt.modules.docker import _lifecycle as lifecycle
from localsalt.modules.docker import _unnamed_volumes as unnamed_volumes
from localsalt.modules.docker._client import EngineError, engine, look_up
from localsalt.modules.docker._lifecycle import Container, name_of, state_of
from localsalt.modules.docker._settings import Settings

_NEVER = "0001-"  # how the time of a start that has not happened begins


def replace(
    ctx: Context, old: Container, image: str, settings: Settings, start: bool, timeout: int | None
) -> str:
    """Returns the new container's id. `timeout` is how long the old one may take to stop."""
    name = name_of(old)
    # It is made first, so that settings which the engine refuses interrupt nothing.
    draft = _draft_of(name)
    volumes = unnamed_volumes.inherited(ctx, old, image, settings)
    lifecycle.remove(ctx, draft)  # a run that was cut short may have left one
    try:
        new = lifecycle.create(ctx, draft, image, settings, volumes)
    except EngineError as error:
        raise EngineError(f"cannot create the new {name}, so the old one stays: {error}") from None

    try:
        earlier.set_aside(ctx, old, timeout)
        with engine(ctx) as api:
            api.rename(new, name)
        # After a power cut from here on, a boot would start both on the same data.
        earlier.keep_stopped(ctx, old)
        if start:
            lifecycle.start(ctx, new)
    except LocalsaltError as error:
        outcome = _go_back(ctx, old, new)
        raise EngineError(f"cannot start the new {name}: {error}; {outcome}") from None
    unnamed_volumes.warn_of_the_rest(ctx, old, volumes)
    earlier.let_go(ctx, old)
    return new


def _draft_of(name: str) -> str:
    return f"{name}.localsalt-new"


def _go_back(ctx: Context, old: Container, new: str) -> str:
    try:
        lifecycle.remove(ctx, new)
        earlier.bring_back(ctx, old)
    except EngineError as error:
        return f"the old one cannot be brought back either: {error}"
    return "the old one is back"


def left_aside(ctx: Context, name: str) -> Container | None:
    """The earlier container of this name, if its replacement or removal was cut short."""
    with engine(ctx) as api:
        alike = api.containers(all=True, filters={"name": f"{name}.localsalt-"})
    for each in alike:  # the newest comes first
        if keeping.listed_name(each) != earlier.aside_name(name, each["Id"]):
            continue
        aside = lifecycle.existing(ctx, each["Id"])
        if state_of(aside) != "stopped" or _is_half_swapped(ctx, name):
            return aside
        is_for_a_rollback = keeping.is_on_trial() or keeping.kept_report(ctx, each["Id"])
        if not (is_for_a_rollback or earlier.is_shared(ctx, aside)):
            return aside
    return None


def _is_half_swapped(ctx: Context, name: str) -> bool:
    return not look_up(ctx, "container", name) and bool(look_up(ctx, "container", _draft_of(name)))


def tidy_up(ctx: Context, name: str, aside: Container, start: bool) -> None:
    """Let `left_aside`'s container go if its successor has started, and else put it back."""
    lifecycle.remove(ctx, _draft_of(name))
    successor = look_up(ctx, "container", name)
    if successor and not successor["State"]["StartedAt"].startswith(_NEVER):
        lifecycle.stop(ctx, aside)
        earlier.let_go(ctx, aside)
        return
    lifecycle.remove(ctx, name)
    with engine(ctx) as api:
        api.rename(aside["Id"], name)
    if start:  # so that it is the one to go back to, if the next successor fails
        with contextlib.suppress(EngineError), engine(ctx) as api:
            api.start(name)
