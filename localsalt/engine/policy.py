"""The host's own say in what runs: `test`, `state_runs_disabled` and the global conditions."""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from localsalt.core import targeting
from localsalt.core.context import Context, Key
from localsalt.core.data import as_list
from localsalt.core.errors import LocalsaltError

if TYPE_CHECKING:
    from localsalt.engine.chunks import Chunk

DISABLED_GRAIN = "state_runs_disabled"
# What `held_by` said for the outermost state run; None too if that was given `test`.
HELD_BY = Key[str | None]("what has made this run a dry one")


class DisabledError(LocalsaltError):
    """An operator has switched this run off with `state.disable`."""


def held_by(ctx: Context) -> str | None:
    """`pillar` or `grains`, if `test: True` there holds the host to dry runs; else None."""
    for place, data in (("pillar", ctx.pillar), ("grains", ctx.grains)):
        value = data.get("test")
        if value is True:
            return place
        if isinstance(value, str) and value.lower() == "true":
            ctx.warn(f"`test` in the {place} is text, so it makes no dry run; drop the quotes")
    return ctx.run.modes.held_by


def hold_in_words(place: str) -> str:
    """Why nothing is applied, for what `held_by` has returned."""
    return f"`test: True` in its {place} holds this host to dry runs"


def disabled_patterns(ctx: Context) -> list[str]:
    """The globs that `state.disable` has switched off."""
    return [str(pattern) for pattern in as_list(ctx.grains.get(DISABLED_GRAIN) or None)]


def refuse_disabled(ctx: Context, names: Iterable[str]) -> None:
    """Raise `DisabledError` if `state.disable` has switched off any of `names`.

    `names` are SLS names, state functions or the word `highstate`.
    """
    for pattern in disabled_patterns(ctx):
        for name in names:
            if fnmatchcase(name, pattern):
                raise DisabledError(
                    f"{name} is disabled; to allow it, run `state.enable {pattern}`"
                )


def refuse_disabled_run(ctx: Context, names: Iterable[str]) -> None:
    """`refuse_disabled`, for a run that is about to open its sources.

    Unless the host itself has that grain, only the tree's own code could give it. So the sources
    are opened first, which spares opening the applied revision for its custom grains alone.
    """
    from localsalt.host.grains import Grains

    if isinstance(ctx.grains, Grains) and not ctx.grains.is_static(DISABLED_GRAIN):
        _ = ctx.sources
    refuse_disabled(ctx, names)


def conditions_hold(ctx: Context, chunk: Chunk) -> bool:
    """Whether no global condition concerns the state, or one of those that do matches."""
    conditions = ctx.config["global_state_conditions"]
    keys = ("*", chunk.module, chunk.function)
    targets = [target for key in keys for target in as_list(conditions.get(key))]
    return not targets or any(targeting.matches(ctx, target, "compound") for target in targets)
